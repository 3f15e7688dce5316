//! Memory under a limit, for a GPU's buffers or the CPU's scratch.
//!
//! A job reserves all that it will allocate before it starts, waiting its turn if other jobs hold the memory. As no
//! job waits while it holds a reservation, a tight limit makes jobs queue and cannot deadlock them.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::{Error, Handle, Result, Tripwire};

/// A slice of a buffer starts at a multiple of this many bytes.
pub const ALIGNMENT: usize = 256;

/// Freed blocks are kept for reuse up to the most that was ever in use at once, or this much if that is more.
const MIN_CACHE_BYTES: usize = 64 << 20;

/// What a buffer of this size counts against the limit. There are eight sizes per octave, so that similar jobs reuse
/// each other's blocks.
pub fn footprint(bytes: usize) -> usize {
    bytes.max(1).next_multiple_of((bytes.next_power_of_two() / 16).max(ALIGNMENT))
}

pub(crate) fn total_footprint(sizes: &[usize]) -> usize {
    sizes.iter().map(|&bytes| footprint(bytes)).sum()
}

type Allocator = Box<dyn Fn(usize) -> Result<Handle> + Send + Sync>;

/// Hands out and reuses blocks, and keeps their sum under a limit.
pub struct Pool {
    allocator: Allocator,
    largest_block: usize,
    limit: usize,
    state: Mutex<State>,
    freed: Condvar,
    /// Refuses an allocation, as a driver would.
    pub tripwire: Tripwire,
}

#[derive(Default)]
struct State {
    /// Bytes in blocks that are in use.
    live: usize,
    /// Bytes reserved but not yet allocated.
    promised: usize,
    /// Bytes of all open reservations, allocated or not.
    reserved: usize,
    /// Freed blocks with their sizes, oldest first.
    cache: Vec<(usize, Handle)>,
    cached: usize,
    peak_live: usize,
    peak: usize,
}

impl State {
    /// Takes the oldest blocks out of the cache until it holds at most `keep` bytes.
    fn evict(&mut self, keep: usize) -> Vec<(usize, Handle)> {
        let mut count = 0;
        while self.cached > keep {
            self.cached -= self.cache[count].0;
            count += 1;
        }
        self.cache.drain(..count).collect()
    }
}

impl Pool {
    /// A pool whose blocks come from `allocator`.
    pub fn new(allocator: Allocator, limit: usize, largest_block: usize) -> Arc<Self> {
        Arc::new(Self {
            allocator,
            largest_block,
            limit,
            state: Mutex::default(),
            freed: Condvar::new(),
            tripwire: Tripwire::default(),
        })
    }

    /// The limit on all blocks together.
    pub fn limit(&self) -> usize {
        self.limit
    }

    /// The most bytes ever taken from the driver at once.
    pub fn peak(&self) -> usize {
        self.state.lock().peak
    }

    /// What a job can reserve once running jobs end: the limit less the results that callers hold.
    pub fn budget(&self) -> usize {
        let state = self.state.lock();
        self.limit - (state.live + state.promised).saturating_sub(state.reserved)
    }

    /// Whether buffers of these sizes fit the budget and a further `ceiling`.
    pub fn check_fits(&self, sizes: &[usize], ceiling: usize) -> Result<()> {
        let largest = sizes.iter().map(|&bytes| footprint(bytes)).max().unwrap_or(0);
        for (needed, allowed) in [(total_footprint(sizes), self.budget().min(ceiling)), (largest, self.largest_block)] {
            if needed > allowed {
                return Err(Error::OutOfMemory { needed, allowed });
            }
        }
        Ok(())
    }

    /// Reserves room for buffers of these sizes. While other jobs hold the memory it waits, calling `on_wait` now
    /// and then.
    pub fn reserve(self: &Arc<Self>, sizes: &[usize], mut on_wait: impl FnMut() -> Result<()>) -> Result<Reservation> {
        let bytes = total_footprint(sizes);
        loop {
            let mut state = self.state.lock();
            let free = self.limit - state.live - state.promised;
            if bytes <= free {
                state.promised += bytes;
                state.reserved += bytes;
                return Ok(Reservation { pool: self.clone(), total: bytes, left: bytes });
            }
            if state.reserved == 0 || bytes > self.limit {
                return Err(Error::OutOfMemory {
                    needed: bytes,
                    allowed: free + state.reserved.min(self.limit - free),
                });
            }
            self.freed.wait_for(&mut state, Duration::from_millis(20));
            drop(state);
            on_wait()?;
        }
    }
}

/// Memory promised to one job.
pub struct Reservation {
    pool: Arc<Pool>,
    total: usize,
    left: usize,
}

impl Reservation {
    /// Takes a buffer out of the reservation.
    pub fn allocate(&mut self, bytes: usize) -> Result<Buffer> {
        let pool = &self.pool;
        let size = footprint(bytes);
        let allowed = if pool.tripwire.trips() { 0 } else { self.left.min(pool.largest_block) };
        if size > allowed {
            return Err(Error::OutOfMemory { needed: size, allowed });
        }
        // The lock covers the driver call, so that what the driver holds never passes the limit.
        let mut state = pool.state.lock();
        let handle = if let Some(index) = state.cache.iter().rposition(|block| block.0 == size) {
            state.cached -= size;
            state.cache.remove(index).1
        } else {
            let keep = (pool.limit - state.live - size).min(state.peak_live.max(MIN_CACHE_BYTES));
            drop(state.evict(keep));
            (pool.allocator)(size).or_else(|_| {
                drop(state.evict(0));
                (pool.allocator)(size)
            })?
        };
        self.left -= size;
        state.promised -= size;
        state.live += size;
        state.peak_live = state.peak_live.max(state.live);
        state.peak = state.peak.max(state.live + state.cached);
        Ok(Buffer::new(Origin::Pool { pool: pool.clone(), size }, handle, bytes))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut state = self.pool.state.lock();
        state.promised -= self.left;
        state.reserved -= self.total;
        self.pool.freed.notify_all();
    }
}

pub(crate) enum Origin {
    Pool {
        pool: Arc<Pool>,
        size: usize,
    },
    /// Memory of another library on a CUDA card, which lives as long as its owner.
    Foreign {
        card: usize,
        _owner: Handle,
    },
}

struct Block {
    origin: Origin,
    handle: Option<Handle>,
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Origin::Pool { ref pool, size } = self.origin {
            let mut state = pool.state.lock();
            state.live -= size;
            state.cached += size;
            state.cache.extend(self.handle.take().map(|handle| (size, handle)));
        }
    }
}

/// Bytes on a device, with unspecified content until written. Clones and slices share them.
#[derive(Clone)]
pub struct Buffer {
    block: Arc<Block>,
    offset: usize,
    bytes: usize,
}

impl Buffer {
    pub(crate) fn new(origin: Origin, handle: Handle, bytes: usize) -> Self {
        Self { block: Arc::new(Block { origin, handle: Some(handle) }), offset: 0, bytes }
    }

    /// The length in bytes.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// A part of this buffer.
    ///
    /// # Panics
    /// If the range is out of bounds or does not start at a multiple of [`ALIGNMENT`].
    pub fn slice(&self, range: Range<usize>) -> Self {
        assert!(range.start.is_multiple_of(ALIGNMENT) && range.start <= range.end && range.end <= self.bytes);
        Self { block: self.block.clone(), offset: self.offset + range.start, bytes: range.len() }
    }

    /// An empty slice, to bind where a kernel will not use a buffer.
    pub fn unused(&self) -> Self {
        self.slice(0..0)
    }

    /// What the pool's allocator made for the block.
    pub fn handle(&self) -> &Handle {
        self.block.handle.as_ref().expect("a block has its handle until it is dropped")
    }

    pub(crate) fn offset(&self) -> usize {
        self.offset
    }

    pub(crate) fn origin(&self) -> &Origin {
        &self.block.origin
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        let end = (self.offset + self.bytes).min(other.offset + other.bytes);
        Arc::ptr_eq(&self.block, &other.block) && self.offset.max(other.offset) < end
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pool() -> Arc<Pool> {
        Pool::new(Box::new(|_| Ok(Box::new(()))), 4096, usize::MAX)
    }

    #[test]
    fn footprint_wastes_at_most_an_eighth() {
        for bytes in (4096..1 << 24).step_by(4099) {
            assert!((bytes..=bytes + bytes / 8).contains(&footprint(bytes)));
        }
    }

    #[test]
    fn cached_blocks_give_way_to_new_sizes() {
        let pool = pool();
        for bytes in [3072, 2048, 4096, 1024] {
            pool.reserve(&[bytes], || Ok(())).unwrap().allocate(bytes).unwrap();
        }
        assert_eq!(pool.peak(), 4096);
    }

    #[test]
    fn held_results_shrink_the_budget_and_name_it_in_the_error() {
        let pool = pool();
        let _result = pool.reserve(&[2048], || Ok(())).unwrap().allocate(1024).unwrap();
        assert_eq!(pool.budget(), 3072);
        assert!(matches!(pool.reserve(&[4000], || Ok(())), Err(Error::OutOfMemory { needed: 4096, allowed: 3072 })));
    }

    #[test]
    fn a_job_waits_for_a_running_one() {
        let pool = pool();
        let mut running = Some(pool.reserve(&[4096], || Ok(())).unwrap());
        assert_eq!(pool.budget(), 4096);
        let waited = pool.reserve(&[4096], || running.take().map(drop).ok_or(Error::Cancelled));
        assert!(waited.is_ok() && running.is_none());
    }
}
