//! Memory that other CUDA libraries own or read. They all use a card's primary context, so addresses carry over.

use std::sync::Arc;

use cudarc::driver::{result, sys};

use super::context::{Context, Owned};
use super::{Cuda, Memory, stream};
use crate::pool::Origin;
use crate::{Buffer, Error, Gpu, Handle, Result};

/// Borrowed memory starts at a multiple of this many bytes, which is the widest load of a kernel.
pub const BORROW_ALIGNMENT: u64 = 16;

/// Values on a CUDA card that another library may read while this lives. All work on them has ended.
///
/// Once its address has been taken, dropping it waits for the card, as `cudaFree` does: work on it may still be queued.
pub struct CudaMemory {
    card: usize,
    context: Arc<Context>,
    buffer: Buffer,
    is_known: bool,
}

impl CudaMemory {
    /// CUDA's number of the card.
    pub fn card(&self) -> usize {
        self.card
    }

    /// The device pointer.
    pub fn address(&mut self) -> u64 {
        self.is_known = true;
        stream::address(&self.buffer)
    }
}

impl Drop for CudaMemory {
    fn drop(&mut self) {
        if self.is_known {
            // A failure means a lost context, which runs nothing any more.
            let _ = self.context.run(result::ctx::synchronize);
        }
    }
}

impl Gpu {
    /// CUDA's number of the card, if this GPU is reached through CUDA.
    pub fn cuda_card(&self) -> Option<usize> {
        self.backend.as_cuda().map(|cuda| cuda.card)
    }

    fn cuda(&self) -> Result<&Cuda> {
        self.backend.as_cuda().ok_or_else(|| Error::Unavailable("only a CUDA device can share its memory".into()))
    }

    /// A buffer of this GPU for another library, if this is CUDA.
    pub fn lend(&self, buffer: &Buffer) -> Option<CudaMemory> {
        let cuda = self.backend.as_cuda()?;
        Some(CudaMemory { card: cuda.card, context: cuda.context.clone(), buffer: buffer.clone(), is_known: false })
    }

    /// Gives `order` a new `CUstream`, and waits for whatever it has made that wait for.
    pub fn wait_for<T>(&self, order: impl FnOnce(usize) -> T) -> Result<T> {
        let context = &self.cuda()?.context;
        let raw = context.run(|| result::stream::create(result::stream::StreamKind::NonBlocking))?;
        let (stream, outcome) = (Owned::new(context, raw, sys::cuStreamDestroy_v2), order(raw as usize));
        // SAFETY: the stream is alive.
        context.run(|| unsafe { result::stream::synchronize(stream.raw) }).map(|()| outcome)
    }

    /// Another library's memory as a buffer for reading, which every GPU that is open on this card owns.
    ///
    /// # Safety
    /// The bytes are on this card, start at a multiple of [`BORROW_ALIGNMENT`], and stay as they are while `owner` lives.
    pub unsafe fn borrow(&self, address: u64, bytes: usize, owner: Handle) -> Result<Buffer> {
        let cuda = self.cuda()?;
        let memory = Memory::new(&cuda.context, address, |_| sys::CUresult::CUDA_SUCCESS);
        Ok(Buffer::new(Origin::Foreign { card: cuda.card, _owner: owner }, Box::new(memory), bytes))
    }
}
