//! Memory for large results. The system clears each new page, which can take longer than the call that fills it, so a
//! device keeps the last block that was freed.

use std::sync::{Arc, Weak};

use numpy::PyArrayDyn;
use numpy::ndarray::ArrayViewD;
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::calls::exception;
use crate::device::Device;

/// Allocators keep smaller blocks themselves.
const MIN_KEPT_BYTES: usize = 32 << 20;
const MAX_KEPT_BYTES: usize = 512 << 20;

pub type Spare = Arc<Mutex<Vec<u64>>>;

#[pyclass(frozen, module = "lanner._lanner")]
struct Block {
    words: Vec<u64>,
    spare: Weak<Mutex<Vec<u64>>>,
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Some(spare) = self.spare.upgrade() {
            std::mem::swap(&mut *spare.lock(), &mut self.words);
        }
    }
}

/// A writable array whose content is unspecified.
pub fn empty<'py, T: numpy::Element + bytemuck::Pod>(
    device: &Bound<'py, Device>,
    shape: &[usize],
) -> PyResult<Bound<'py, PyArrayDyn<T>>> {
    let (py, spare) = (device.py(), &device.get().1);
    let bytes = shape.iter().fold(size_of::<T>(), |bytes, &side| bytes.saturating_mul(side));
    if bytes < MIN_KEPT_BYTES {
        // SAFETY: any bits are a `T`, and the callers write every value.
        return Ok(unsafe { PyArrayDyn::new(py, shape, false) });
    }
    let mut words = std::mem::take(&mut *spare.lock());
    if words.len() != bytes.div_ceil(8) {
        words = lanner_gpu::zeroed_vec(bytes.div_ceil(8)).map_err(|error| exception(error.into()))?;
    }
    let (start, spare) = (words.as_mut_ptr().cast::<T>(), (bytes < MAX_KEPT_BYTES).then(|| Arc::downgrade(spare)));
    let block = Bound::new(py, Block { words, spare: spare.unwrap_or_default() })?;
    // SAFETY: the array keeps the block alive, which neither moves nor reads its words until it is dropped.
    Ok(unsafe { PyArrayDyn::borrow_from_array(&ArrayViewD::from_shape_ptr(shape, start), block.into_any()) })
}
