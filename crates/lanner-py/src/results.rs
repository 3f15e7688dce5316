//! Memory for large results. The system clears each new page, which can take longer than the call that fills it, so a
//! device keeps the last block that was freed.

use std::sync::{Arc, Weak};

use numpy::PyArray1;
use numpy::ndarray::ArrayView1;
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::calls::exception;
use crate::device::Device;

/// Allocators keep smaller blocks themselves.
const KEPT_BYTES: std::ops::Range<usize> = 32 << 20..512 << 20;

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
#[pyfunction]
pub fn empty<'py>(
    device: &Bound<'py, Device>,
    shape: Vec<usize>,
    dtype: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, spare) = (device.py(), &device.get().1);
    let bytes = shape
        .iter()
        .fold(numpy::PyArrayDescr::new(py, dtype)?.getattr("itemsize")?.extract()?, |bytes: usize, &side| {
            bytes.saturating_mul(side)
        });
    if !KEPT_BYTES.contains(&bytes) {
        return py.import("numpy")?.call_method1("empty", (shape, dtype));
    }
    let mut words = std::mem::take(&mut *spare.lock());
    if words.len() != bytes.div_ceil(8) {
        words = lanner_gpu::zeroed_vec(bytes.div_ceil(8)).map_err(|error| exception(error.into()))?;
    }
    let start = words.as_mut_ptr().cast::<u8>();
    let block = Bound::new(py, Block { words, spare: Arc::downgrade(spare) })?;
    // SAFETY: the array keeps the block alive, which neither moves nor reads its words until it is dropped.
    let array = unsafe { PyArray1::borrow_from_array(&ArrayView1::from_shape_ptr(bytes, start), block.into_any()) };
    array.call_method1("view", (dtype,))?.call_method1("reshape", (shape,))
}
