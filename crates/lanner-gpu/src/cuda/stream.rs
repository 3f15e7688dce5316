use std::ffi::c_void;
use std::sync::Arc;

use cudarc::driver::{DriverError, result, sys};

use super::Memory;
use super::context::{Context, Owned};
use super::graph::{Call, Graphs};
use crate::backend::{Launch, Piece, Stream, downcast, staging_loads};
use crate::{Buffer, Result};

/// Copies pass through a ring of pinned slots, so that the CPU fills or drains one while the card works on another.
const SLOTS: usize = 8;
const SLOT_BYTES: usize = 256 << 10;

type Driver<T> = std::result::Result<T, DriverError>;

pub struct CudaStream {
    context: Arc<Context>,
    stream: Owned<sys::CUstream>,
    staging: Owned<*mut c_void>,
    /// For each slot, the end of the last upload from it or download to it.
    slot_free: Vec<Owned<sys::CUevent>>,
    next_slot: usize,
    graphs: Graphs,
}

pub fn address(buffer: &Buffer) -> sys::CUdeviceptr {
    downcast::<Memory>(buffer.handle()).raw + buffer.offset() as u64
}

impl CudaStream {
    pub fn open(context: &Arc<Context>) -> Result<Self> {
        context.run(|| {
            let stream = result::stream::create(result::stream::StreamKind::NonBlocking)?;
            let stream = Owned::new(context, stream, sys::cuStreamDestroy_v2);
            // SAFETY: the memory is owned from here on, and zeroed before anything reads it.
            let staging = unsafe {
                let staging = result::malloc_host(SLOTS * SLOT_BYTES, 0)?;
                staging.cast::<u8>().write_bytes(0, SLOTS * SLOT_BYTES);
                Owned::new(context, staging, sys::cuMemFreeHost)
            };
            let event = |_| {
                let event = result::event::create(sys::CUevent_flags::CU_EVENT_DISABLE_TIMING)?;
                Ok(Owned::new(context, event, sys::cuEventDestroy_v2))
            };
            let slot_free = (0..SLOTS).map(event).collect::<Driver<_>>()?;
            Ok(Self { context: context.clone(), stream, staging, slot_free, next_slot: 0, graphs: Graphs::default() })
        })
    }

    fn slot_memory(&self, slot: usize) -> *mut u8 {
        self.staging.raw.cast::<u8>().wrapping_add(slot % SLOTS * SLOT_BYTES)
    }

    /// Waits until the card is done with a slot, and lends it to the CPU.
    fn wait_for_slot(&mut self, slot: usize) -> Driver<&mut [u8]> {
        // SAFETY: after the event no copy touches the slot, and none is queued while `self` is borrowed.
        unsafe {
            result::event::synchronize(self.slot_free[slot % SLOTS].raw)?;
            Ok(std::slice::from_raw_parts_mut(self.slot_memory(slot), SLOT_BYTES))
        }
    }

    fn mark_slot_busy(&self, slot: usize) -> Driver<()> {
        // SAFETY: the event and the stream are alive.
        unsafe { result::event::record(self.slot_free[slot % SLOTS].raw, self.stream.raw) }
    }

    fn queue_download(&self, slot: usize, load: &[Piece], reads: &[(&Buffer, &mut [u8])]) -> Driver<()> {
        for piece in load {
            let source = address(reads[piece.read].0) + piece.offset as u64;
            let target = self.slot_memory(slot).wrapping_add(piece.staged_at).cast();
            // SAFETY: a piece lies inside its buffer and its slot, and the stream orders it after uploads from the slot.
            unsafe { sys::cuMemcpyDtoHAsync_v2(target, source, piece.bytes, self.stream.raw).result()? };
        }
        self.mark_slot_busy(slot)
    }
}

impl Stream for CudaStream {
    fn upload(&mut self, target: &Buffer, fill: &mut dyn FnMut(usize, &mut [u8])) -> Result<()> {
        self.context.clone().run(|| {
            for offset in (0..target.bytes()).step_by(SLOT_BYTES) {
                let (slot, stream) = (self.next_slot, self.stream.raw);
                self.next_slot = (slot + 1) % SLOTS;
                let chunk = &mut self.wait_for_slot(slot)?[..SLOT_BYTES.min(target.bytes() - offset)];
                fill(offset, chunk);
                // SAFETY: the chunk fits the buffer, and its slot is left alone until the event recorded next.
                unsafe { result::memcpy_htod_async(address(target) + offset as u64, chunk, stream)? };
                self.mark_slot_busy(slot)?;
            }
            Ok(())
        })
    }

    fn submit(&mut self, launches: &[Launch]) -> Result<()> {
        self.context.run(|| {
            if !self.graphs.try_launch(&self.context, self.stream.raw, launches)? {
                launches.iter().try_for_each(|launch| Call::new(launch).launch(self.stream.raw))?;
            }
            Ok(())
        })
    }

    fn finish(&mut self, reads: &mut [(&Buffer, &mut [u8])]) -> Result<()> {
        let loads = staging_loads(reads, SLOT_BYTES);
        self.context.clone().run(|| {
            for (slot, load) in loads.iter().enumerate().take(SLOTS) {
                self.queue_download(slot, load, reads)?;
            }
            for (slot, load) in loads.iter().enumerate() {
                let staged = self.wait_for_slot(slot)?;
                for piece in load {
                    reads[piece.read].1[piece.offset..][..piece.bytes]
                        .copy_from_slice(&staged[piece.staged_at..][..piece.bytes]);
                }
                if let Some(next) = loads.get(slot + SLOTS) {
                    self.queue_download(slot, next, reads)?;
                }
            }
            // SAFETY: the stream is alive.
            unsafe { result::stream::synchronize(self.stream.raw) }
        })
    }
}
