//! Arrays that other CUDA libraries own or read.

use lanner_gpu::{BORROW_ALIGNMENT, CudaMemory};

use super::{Array, ElementType, Shape};
use crate::error::require;
use crate::{Device, Result};

/// Packed rows on a CUDA card.
#[derive(Clone, Copy, Debug)]
pub struct CudaRows {
    /// The device pointer, a multiple of [`ALIGNMENT`](Self::ALIGNMENT).
    pub address: u64,
    /// Pixels in a row, or values in a descriptor.
    pub width: usize,
    /// The number of rows.
    pub height: usize,
    /// Values in a pixel, 1 to 4.
    pub channels: usize,
    /// The type of the values.
    pub element_type: ElementType,
}

impl CudaRows {
    /// In bytes.
    pub const ALIGNMENT: u64 = BORROW_ALIGNMENT;
}

impl Array {
    /// Another library's memory as an input, without a copy. It does not count against the memory limit.
    ///
    /// # Safety
    /// The rows are on the card of `device`, all work that writes them has ended, and they stay as they are while
    /// `owner` lives.
    pub unsafe fn from_cuda(device: &Device, rows: CudaRows, owner: impl Send + Sync + 'static) -> Result<Self> {
        let CudaRows { address, width, height, channels, element_type: element } = rows;
        let (gpu, shape) = (device.cuda()?, Shape::checked(width, height, channels, element)?);
        require!(
            address.is_multiple_of(BORROW_ALIGNMENT),
            "the address {address:#x} is not aligned to {BORROW_ALIGNMENT} bytes"
        );
        // SAFETY: the caller's. The rest of the last word lies in the same page as its first byte.
        let buffer = unsafe { gpu.borrow(address, shape.bytes().next_multiple_of(4), Box::new(owner))? };
        Ok(Self::resident(shape, gpu, buffer))
    }

    /// The packed rows for another library, if they are on a CUDA card.
    pub fn cuda_memory(&self) -> Option<CudaMemory> {
        self.words.cuda_memory()
    }
}
