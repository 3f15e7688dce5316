//! The CPU's runtime: worker threads, scratch memory under a limit, progress and cancellation.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use bytemuck::{Pod, Zeroable};
use lanner_gpu::{Buffer, Error, Pool, Reporter, Reservation, Result, Stats, with_helpers};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use super::{DeviceOptions, Instructions};

/// Scratch is made of cache lines, so that vector loads do not straddle two.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Line([u8; 64]);

type Block = Mutex<Vec<u8>>;

pub struct Cpu {
    pub instructions: Instructions,
    threads: usize,
    /// The threads that help callers, with the process that started them: a forked child must start its own.
    helpers: Mutex<Option<(u32, Arc<rayon::ThreadPool>)>>,
    /// Helpers that calls have asked for and not yet got.
    wanted_helpers: AtomicUsize,
    pub pool: Arc<Pool>,
    stats: Mutex<Stats>,
}

fn system_memory() -> System {
    System::new_with_specifics(RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()))
}

/// Refuses a result of more than three quarters of the system's, or the container's, memory.
pub fn check_host_fits(needed: usize) -> Result<()> {
    const SURELY_FITS: usize = 256 << 20;
    static BYTES: LazyLock<u64> = LazyLock::new(|| {
        let system = system_memory();
        system.total_memory().min(system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory))
    });
    let allowed =
        if needed > SURELY_FITS { usize::try_from(*BYTES / 4 * 3).unwrap_or(usize::MAX) } else { SURELY_FITS };
    if needed > allowed { Err(Error::OutOfMemory { needed, allowed }) } else { Ok(()) }
}

/// Three quarters of what the system, or the container, has left.
fn default_memory_limit() -> usize {
    let system = system_memory();
    let container = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
    usize::try_from(system.available_memory().min(container) / 4 * 3).unwrap_or(usize::MAX).max(256 << 20)
}

impl Cpu {
    pub fn new(instructions: Instructions, options: &DeviceOptions) -> Self {
        let allocate = |bytes: usize| {
            // Plain bytes, aligned on use: the allocator can then hand out untouched zero pages.
            let block = bytemuck::try_zeroed_vec::<u8>(bytes + size_of::<Line>());
            Ok(Box::new(Block::new(block.map_err(|()| Error::OutOfMemory { needed: bytes, allowed: 0 })?)) as _)
        };
        Self {
            instructions,
            threads: options.thread_count(),
            helpers: Mutex::default(),
            wanted_helpers: AtomicUsize::new(0),
            pool: Pool::new(Box::new(allocate), options.memory_limit.unwrap_or_else(default_memory_limit), usize::MAX),
            stats: Mutex::default(),
        }
    }

    pub fn job(&self, reporter: Reporter, is_alone: bool) -> CpuJob<'_> {
        CpuJob { cpu: self, threads: if is_alone { 1 } else { self.threads }, reporter, reservation: None }
    }

    pub fn memory_limit(&self) -> usize {
        self.pool.limit()
    }

    pub fn stats(&self) -> Stats {
        Stats { peak_bytes: self.pool.peak(), ..*self.stats.lock() }
    }

    fn helpers(&self) -> Result<Arc<rayon::ThreadPool>> {
        let mut helpers = self.helpers.lock();
        if let Some((process, pool)) = &*helpers
            && *process == std::process::id()
        {
            return Ok(pool.clone());
        }
        // The parent's threads do not exist here, so its pool cannot be shut down.
        std::mem::forget(helpers.take());
        let pool = rayon::ThreadPoolBuilder::new().num_threads(self.threads - 1).thread_name(|i| format!("lanner-{i}"));
        let pool = Arc::new(pool.build().map_err(|error| Error::Driver(format!("cannot start threads: {error}")))?);
        Ok(helpers.insert((std::process::id(), pool)).1.clone())
    }
}

/// Scratch memory with unspecified content.
pub struct Scratch(Buffer);

impl Scratch {
    /// Borrows the memory, aligned to a cache line.
    pub fn values<T: Pod>(&self) -> MappedMutexGuard<'_, [T]> {
        let block: &Block = self.0.handle().downcast_ref().expect("the CPU's pool makes blocks of this type");
        MutexGuard::map(block.lock(), |bytes| {
            let lines = bytemuck::pod_align_to_mut::<u8, Line>(bytes).1;
            let whole_values = self.0.bytes() / size_of::<T>() * size_of::<T>();
            bytemuck::cast_slice_mut(&mut bytemuck::cast_slice_mut::<Line, u8>(lines)[..whole_values])
        })
    }
}

/// One call's use of the CPU.
pub struct CpuJob<'a> {
    cpu: &'a Cpu,
    threads: usize,
    reporter: Reporter,
    reservation: Option<Reservation>,
}

impl CpuJob<'_> {
    pub fn instructions(&self) -> Instructions {
        self.cpu.instructions
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    pub fn memory_limit(&self) -> usize {
        self.cpu.memory_limit()
    }

    /// Says which part of the call the next [`for_each`](Self::for_each) covers.
    pub fn begin_step(&mut self, step: Range<f64>) {
        self.reporter.begin_step(step);
    }

    pub fn report(&mut self, share: f64) -> Result<()> {
        self.reporter.reach(share)
    }

    pub fn check_fits(&self, sizes: &[usize]) -> Result<()> {
        self.cpu.pool.check_fits(sizes, usize::MAX)
    }

    /// Takes scratch of the `shared` sizes, and `per_worker` bytes for as many of `workers` as the limit allows, at
    /// least one. It waits while other calls hold the memory.
    pub fn scratch(
        &mut self,
        shared: &[usize],
        per_worker: usize,
        workers: usize,
    ) -> Result<(Vec<Scratch>, Vec<Scratch>)> {
        let mut sizes = [shared, &vec![per_worker; workers.clamp(1, self.threads)]].concat();
        while sizes.len() > shared.len() + 1 && self.check_fits(&sizes).is_err() {
            sizes.pop();
        }
        self.reservation = None;
        let reservation = self.reservation.insert(self.cpu.pool.reserve(&sizes, || self.reporter.report(0.0))?);
        let mut blocks =
            sizes.iter().map(|&bytes| reservation.allocate(bytes).map(Scratch)).collect::<Result<Vec<_>>>()?;
        let for_workers = blocks.split_off(shared.len());
        Ok((blocks, for_workers))
    }

    /// Zeros for a result. An allocator clears blocks of middling size on one thread, which can take longer than the call.
    pub fn zeroed_vec<T: Pod + Send>(&mut self, count: usize) -> Result<Vec<T>> {
        const TASK_BYTES: usize = 256 << 10;
        if !(1 << 20..32 << 20).contains(&count.saturating_mul(size_of::<T>())) || self.threads() < 4 {
            return lanner_gpu::zeroed_vec(count);
        }
        let mut values = Vec::with_capacity(count);
        self.begin_step(0.0..0.0);
        let pieces = values.spare_capacity_mut()[..count].chunks_mut(TASK_BYTES / size_of::<T>());
        self.map(pieces, |piece| piece.fill(MaybeUninit::zeroed()))?;
        self.begin_step(0.0..1.0);
        // SAFETY: every task has run, so all values are zeros, which any `Pod` may be.
        unsafe { values.set_len(count) };
        Ok(values)
    }

    /// Runs `task(index, worker)` for each index below `tasks`. No two tasks have the same worker at once.
    ///
    /// The calling thread works too, and reports progress between its tasks. Helpers step aside when another call
    /// wants one, so a short call does not wait for the end of a long one.
    pub fn for_each<W: Send>(
        &mut self,
        tasks: usize,
        workers: &mut [W],
        task: impl Fn(usize, &mut W) + Sync,
    ) -> Result<()> {
        self.try_for_each(tasks, workers, |index, worker| {
            task(index, worker);
            Ok(())
        })
    }

    /// Runs a task for each item, and gives their results in order.
    pub fn map<T: Send, R: Send>(
        &mut self,
        items: impl Iterator<Item = T>,
        task: impl Fn(T) -> R + Sync,
    ) -> Result<Vec<R>> {
        let slots: Vec<_> = items.map(|item| Mutex::new((Some(item), None))).collect();
        self.for_each(slots.len(), &mut vec![(); self.threads], |index, ()| {
            let mut slot = slots[index].lock();
            slot.1 = slot.0.take().map(&task);
        })?;
        Ok(slots.into_iter().filter_map(|slot| slot.into_inner().1).collect())
    }

    /// As [`for_each`](Self::for_each), but no task starts after one has failed.
    pub fn try_for_each<W: Send, E: Send + From<Error>>(
        &mut self,
        tasks: usize,
        workers: &mut [W],
        task: impl Fn(usize, &mut W) -> std::result::Result<(), E> + Sync,
    ) -> std::result::Result<(), E> {
        let cpu = self.cpu;
        let (next, failure) = (AtomicUsize::new(0), Mutex::new(None));
        let run_next = |worker: &mut W| {
            let (index, start) = (next.fetch_add(1, Relaxed), Instant::now());
            (index < tasks).then(|| {
                if let Err(error) = task(index, worker) {
                    next.store(tasks, Relaxed);
                    *failure.lock() = Some(error);
                }
                let mut stats = cpu.stats.lock();
                stats.launches += 1;
                stats.longest_launch_ms = stats.longest_launch_ms.max(start.elapsed().as_secs_f64() * 1e3);
                (index + 1) as f64 / tasks as f64
            })
        };
        let (own, others) = workers.split_first_mut().expect("there is a worker");
        let idle = Mutex::new(others.iter_mut().take(tasks.min(self.threads).saturating_sub(1)).collect::<Vec<_>>());
        let mut lead = |call_helpers: &dyn Fn()| -> Result<()> {
            let mut share = Some(0.0);
            while let Some(done) = share {
                self.reporter.report(done).inspect_err(|_| next.store(tasks, Relaxed))?;
                call_helpers();
                share = run_next(own);
            }
            Ok(())
        };
        if idle.lock().is_empty() {
            lead(&|| ())?;
        } else {
            let (idle, run_next) = (&idle, &run_next);
            with_helpers(&*cpu.helpers()?, |send| {
                lead(&|| {
                    let free =
                        if next.load(Relaxed) + 1 < tasks { std::mem::take(&mut *idle.lock()) } else { Vec::new() };
                    for worker in free {
                        cpu.wanted_helpers.fetch_add(1, Relaxed);
                        send(Box::new(move || {
                            cpu.wanted_helpers.fetch_sub(1, Relaxed);
                            let start = Instant::now();
                            let may_stay = || cpu.wanted_helpers.load(Relaxed) == 0 || start.elapsed().as_millis() < 10;
                            while run_next(worker).is_some() && may_stay() {}
                            idle.lock().push(worker);
                        }));
                    }
                })
            })?;
        }
        failure.into_inner().map_or_else(|| Ok(self.reporter.report(1.0)?), Err)
    }
}

/// Asks for the values `distance` bytes on from these, wherever that is. Short pieces of rows end before the hardware
/// has seen a pattern in them.
#[inline(always)]
pub fn prefetch<T>(_values: &[T], _distance: usize) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0..size_of_val(_values)).step_by(size_of::<Line>()) {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        // SAFETY: a prefetch reads nothing, so any address will do.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(_values.as_ptr().cast::<i8>().wrapping_add(_distance + offset)) };
    }
}
