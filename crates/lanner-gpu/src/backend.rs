//! What an API must provide. Everything else in the runtime is written once, on top of this.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use crate::pace::Rate;
use crate::{Buffer, Result, Variant};

/// A back end's own allocation or loaded kernel.
pub type Handle = Box<dyn Any + Send + Sync>;

/// Recovers a back end's type from a handle that it made.
pub fn downcast<T: 'static>(handle: &Handle) -> &T {
    handle.downcast_ref().expect("a job checks that its buffers and kernels come from its own device")
}

/// Reads up to this size share the wait for the launches before them.
pub const SMALL_READ_BYTES: usize = 256 << 10;

/// Fixed facts about an open device.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The memory limit when the caller sets none.
    pub default_memory: usize,
    /// The largest single buffer.
    pub buffer_bytes: usize,
    /// The most cubes in one launch.
    pub cubes: u32,
    /// Multiprocessors, or a typical count where the API does not tell.
    pub processors: u32,
}

pub trait Backend: Send + Sync {
    fn limits(&self) -> Limits;
    fn allocate(&self, bytes: usize) -> Result<Handle>;
    fn load(&self, name: &str, buffers: usize, variant: &Variant) -> Result<Handle>;
    fn open_stream(&self) -> Result<Box<dyn Stream>>;
    fn as_cuda(&self) -> Option<&crate::cuda::Cuda> {
        None
    }
    /// Runs `copy` on up to `threads` threads, if copies gain by that. One run must be able to do all the work.
    fn share(&self, _threads: usize, copy: &(dyn Fn() -> Result<()> + Sync)) -> Result<()> {
        copy()
    }
}

/// `fill(offset, chunk)` writes an upload's bytes from `offset` into staging memory.
pub type Fill<'a> = dyn Fn(usize, &mut [u8]) + Sync + 'a;

/// `drain(offset, chunk)` takes a download's bytes from `offset` out of staging memory.
pub type Drain<'a> = dyn Fn(usize, &[u8]) + Sync + 'a;

/// An ordered queue of work, used by one call at a time.
pub trait Stream: Send {
    /// Queues a copy to the device.
    fn upload(&mut self, target: &Buffer, fill: &Fill) -> Result<()>;
    /// Queues launches.
    fn submit(&mut self, launches: &[Launch]) -> Result<()>;
    /// Makes sure that the device has begun on what is queued.
    fn flush(&mut self) {}
    /// Waits for all queued work, and copies a buffer from the device.
    fn download(&mut self, source: &Buffer, drain: &Drain) -> Result<()>;
    /// Waits for all queued work, and copies the start of each buffer into its slice. Together they have at most
    /// [`SMALL_READ_BYTES`], each counted in whole 16 bytes.
    fn finish(&mut self, reads: &mut [(&Buffer, &mut [u8])]) -> Result<()>;
}

/// A kernel loaded on a device.
pub struct Program {
    pub handle: Handle,
    pub writes: Vec<bool>,
    pub rate: Rate,
}

/// One launch of a one-dimensional grid.
#[derive(Clone)]
pub struct Launch {
    pub program: Arc<Program>,
    pub cubes: u32,
    pub buffers: Vec<Buffer>,
    /// CubeCL's argument block; word 0 is the index of the first cube.
    pub words: Vec<u32>,
}

impl Launch {
    /// Whether the two launches must keep their order: they share bytes that one of them writes.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        self.buffers.iter().zip(&self.program.writes).any(|(mine, &i_write)| {
            let mut theirs = other.buffers.iter().zip(&other.program.writes);
            theirs.any(|(theirs, &they_write)| (i_write || they_write) && mine.overlaps(theirs))
        })
    }
}

/// Where each of some small reads lies in staging memory.
pub fn staged_ranges(reads: &[(&Buffer, &mut [u8])]) -> Vec<Range<usize>> {
    let mut end = 0usize;
    let mut place = |bytes| {
        let start = end.next_multiple_of(16);
        end = start + bytes;
        start..end
    };
    reads.iter().map(|(_, target)| place(target.len())).collect()
}
