use std::collections::VecDeque;
use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cudarc::driver::{DriverError, result, sys};

use super::Memory;
use super::context::{Context, Owned};
use super::graph::{Call, Graphs};
use crate::backend::{Drain, Fill, Launch, SMALL_READ_BYTES, Stream, downcast, staged_ranges};
use crate::copiers::{Copiers, MAX_COPIERS};
use crate::{Buffer, Result};

/// Copies pass through a ring of pinned slots, so that the CPU fills or drains one while the card works on another.
const SLOTS: usize = 2 * MAX_COPIERS;
const SLOT_BYTES: usize = 2 * SMALL_READ_BYTES;
/// Copiers that fill the same huge page of a new result would each clear it first.
const MAX_SPAN_BYTES: usize = 4 << 20;
/// Less does not repay waking a thread.
const BYTES_PER_COPIER: usize = 640 << 10;

type Driver<T> = std::result::Result<T, DriverError>;

pub struct CudaStream {
    context: Arc<Context>,
    stream: Owned<sys::CUstream>,
    staging: Owned<*mut c_void>,
    /// For each slot, the end of the last upload from it or download to it.
    slot_free: Vec<Owned<sys::CUevent>>,
    next_slot: usize,
    graphs: Graphs,
    copiers: Arc<Copiers>,
}

pub fn address(buffer: &Buffer) -> sys::CUdeviceptr {
    downcast::<Memory>(buffer.handle()).raw + buffer.offset() as u64
}

impl CudaStream {
    pub fn open(context: &Arc<Context>, copiers: Arc<Copiers>) -> Result<Self> {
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
            Ok(Self {
                context: context.clone(),
                stream,
                staging,
                slot_free,
                next_slot: 0,
                graphs: Graphs::default(),
                copiers,
            })
        })
    }

    fn slot_memory(&self, slot: usize) -> *mut u8 {
        self.staging.raw.cast::<u8>().wrapping_add(slot % SLOTS * SLOT_BYTES)
    }

    /// Waits until the card is done with a slot, which is then the CPU's until another copy is queued.
    fn wait_for_slot(&self, slot: usize) -> Driver<*mut [u8]> {
        // SAFETY: the event is alive.
        unsafe { result::event::synchronize(self.slot_free[slot % SLOTS].raw)? };
        Ok(std::ptr::slice_from_raw_parts_mut(self.slot_memory(slot), SLOT_BYTES))
    }

    fn mark_slot_busy(&self, slot: usize) -> Driver<()> {
        // SAFETY: the event and the stream are alive.
        unsafe { result::event::record(self.slot_free[slot % SLOTS].raw, self.stream.raw) }
    }

    /// The threads for a copy, and the size of its chunks. Each costs three calls of the driver, which takes them one at
    /// a time, but nothing overlaps the first and the last.
    fn shares(&self, buffer: &Buffer) -> (usize, usize) {
        let count = (buffer.bytes() / BYTES_PER_COPIER).clamp(1, self.copiers.most());
        (count, if buffer.bytes() < 16 * SLOT_BYTES { SLOT_BYTES / 2 } else { SLOT_BYTES })
    }

    /// # Safety
    /// The bytes lie inside the buffer and inside staging memory that no other thread uses.
    unsafe fn queue_download(&self, source: &Buffer, offset: usize, target: *mut u8, bytes: usize) -> Driver<()> {
        let source = address(source) + offset as u64;
        // SAFETY: the caller's. The stream orders the copy after uploads from that memory.
        unsafe { sys::cuMemcpyDtoHAsync_v2(target.cast(), source, bytes, self.stream.raw).result() }
    }
}

impl Stream for CudaStream {
    fn upload(&mut self, target: &Buffer, fill: &Fill) -> Result<()> {
        let next = AtomicUsize::new(0);
        let (count, chunk_bytes) = self.shares(target);
        // Each copier has its own slots, and takes the next chunk that no other has.
        let copy = |first_slot: usize| {
            self.context.run(|| {
                for slot in
                    (0..SLOTS).map(|slot| (self.next_slot + slot) % SLOTS).skip(first_slot).step_by(count).cycle()
                {
                    let offset = next.fetch_add(chunk_bytes, Relaxed);
                    let Some(left) = target.bytes().checked_sub(offset).filter(|&left| left > 0) else { break };
                    // SAFETY: only this copier uses the slot. The chunk fits the buffer, and is left alone until the
                    // event recorded next.
                    unsafe {
                        let staging = &mut *self.wait_for_slot(slot)?;
                        let chunk = &mut staging[..chunk_bytes.min(left)];
                        fill(offset, chunk);
                        result::memcpy_htod_async(address(target) + offset as u64, chunk, self.stream.raw)?;
                    }
                    self.mark_slot_busy(slot)?;
                }
                Ok(())
            })
        };
        self.copiers.run(count, copy)?;
        self.next_slot = (self.next_slot + target.bytes().div_ceil(chunk_bytes)) % SLOTS;
        Ok(())
    }

    fn submit(&mut self, launches: &[Launch]) -> Result<()> {
        self.context.run(|| {
            if !self.graphs.try_launch(&self.context, self.stream.raw, launches)? {
                launches.iter().try_for_each(|launch| Call::new(launch).launch(self.stream.raw))?;
            }
            Ok(())
        })
    }

    fn download(&mut self, source: &Buffer, drain: &Drain) -> Result<()> {
        let (next, (count, chunk_bytes)) = (AtomicUsize::new(0), self.shares(source));
        let span = source.bytes().div_ceil(count).next_multiple_of(chunk_bytes).clamp(chunk_bytes, MAX_SPAN_BYTES);
        // Each copier takes the next span that no other has, and keeps a chunk on its way to each of its slots.
        let copy = |first_slot: usize| {
            self.context.run(|| {
                let starts = std::iter::repeat_with(|| next.fetch_add(span, Relaxed));
                let mut offsets = starts.flat_map(|start| (start..start + span).step_by(chunk_bytes));
                let mut queue = |slot: usize| {
                    let Some(offset) = offsets.next().filter(|&offset| offset < source.bytes()) else {
                        return Ok(None);
                    };
                    let bytes = chunk_bytes.min(source.bytes() - offset);
                    // SAFETY: the chunk fits the buffer and the slot, which only this copier uses.
                    unsafe { self.queue_download(source, offset, self.slot_memory(slot), bytes)? };
                    self.mark_slot_busy(slot).map(|()| Some((slot, offset, bytes)))
                };
                let mut queued = VecDeque::new();
                for slot in (first_slot..SLOTS).step_by(count).take(4) {
                    queued.extend(queue(slot)?);
                }
                while let Some((slot, offset, bytes)) = queued.pop_front() {
                    // SAFETY: the slot's next copy is queued only after this use.
                    drain(offset, &unsafe { &*self.wait_for_slot(slot)? }[..bytes]);
                    queued.extend(queue(slot)?);
                }
                Ok(())
            })
        };
        self.copiers.run(count, copy)
    }

    fn finish(&mut self, reads: &mut [(&Buffer, &mut [u8])]) -> Result<()> {
        let (ranges, staging) = (staged_ranges(reads), self.slot_memory(0));
        assert!(ranges.last().is_none_or(|last| last.end <= SLOT_BYTES));
        // SAFETY: each read fits its buffer, and all fit the slot, which is read only once the stream has ended.
        self.context.run(|| unsafe {
            for ((source, _), range) in reads.iter().zip(&ranges).filter(|(_, range)| !range.is_empty()) {
                self.queue_download(source, 0, staging.add(range.start), range.len())?;
            }
            result::stream::synchronize(self.stream.raw)?;
            for ((_, target), range) in reads.iter_mut().zip(ranges) {
                target.copy_from_slice(std::slice::from_raw_parts(staging.add(range.start), range.len()));
            }
            Ok(())
        })
    }
}
