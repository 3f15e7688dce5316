use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use crate::backend::{Backend, Program, Stream};
use crate::copiers::Copiers;
use crate::host::HUGE_PAGE;
use crate::pool::{Origin, Pool};
use crate::{Buffer, Compiled, Error, Job, Reporter, Result, Target, Tripwire, cuda, portable, probe};

/// A way to reach GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    /// NVIDIA's driver API.
    Cuda,
    /// Vulkan, Metal or DX12.
    Wgpu,
}

/// A device that an [`Api`] offers.
#[derive(Clone, Debug)]
pub struct Adapter {
    /// The product name.
    pub description: String,
    /// The device's memory, where the API tells.
    pub memory_bytes: Option<usize>,
    /// Whether it is a CPU posing as a GPU, such as lavapipe.
    pub is_software: bool,
    /// The latest kernels that it runs.
    pub target: Target,
}

impl Api {
    /// The API's devices, in the order of their indices. Fails with the reason if there is no usable driver.
    pub fn adapters(self) -> Result<Vec<Adapter>> {
        check_not_forked()?;
        match self {
            Self::Cuda => cuda::adapters(),
            Self::Wgpu => Ok(portable::adapters()),
        }
    }
}

/// The process that started a driver. A child made by `fork` inherits the driver's state but not its threads.
static DRIVER_PROCESS: OnceLock<u32> = OnceLock::new();

pub(crate) fn note_driver_start() {
    DRIVER_PROCESS.get_or_init(std::process::id);
}

pub(crate) fn check_not_forked() -> Result<()> {
    match DRIVER_PROCESS.get() {
        Some(&process) if process != std::process::id() => Err(Error::Forked),
        _ => Ok(()),
    }
}

/// What a device has done since it was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Stats {
    /// The most memory held at once: on a GPU all of it, on the CPU the scratch.
    pub peak_bytes: usize,
    /// Kernel launches, or tasks on the CPU.
    pub launches: u64,
    /// The longest time from submitting a batch of launches to its end, or the longest CPU task.
    pub longest_launch_ms: f64,
    /// Bytes copied to the GPU.
    pub uploaded_bytes: u64,
    /// Bytes copied from the GPU.
    pub downloaded_bytes: u64,
}

type ProgramSlot = Arc<Mutex<Option<Arc<Program>>>>;

/// An open GPU. Any number of threads may run jobs on it at once.
pub struct Gpu {
    adapter: Adapter,
    pub(crate) backend: Arc<dyn Backend>,
    pub(crate) copiers: Arc<Copiers>,
    pub(crate) pool: Arc<Pool>,
    programs: Mutex<HashMap<&'static str, ProgramSlot>>,
    pub(crate) idle_streams: Mutex<Vec<Box<dyn Stream>>>,
    pub(crate) speed: OnceLock<probe::Speed>,
    pub(crate) stats: Mutex<Stats>,
    /// Batches begun and ended, which tell a job whether it had the device to itself.
    batches: [AtomicU64; 2],
    tripwire: Tripwire,
}

impl Gpu {
    /// Opens device `index` of an API. `newest` holds it to the kernels of an older target, and an upload may use
    /// `threads` threads.
    pub fn open(
        api: Api,
        index: usize,
        memory_limit: Option<usize>,
        threads: usize,
        newest: Option<Target>,
    ) -> Result<Arc<Self>> {
        check_not_forked()?;
        let copiers = Arc::new(Copiers::new(threads));
        let (mut adapter, backend): (Adapter, Arc<dyn Backend>) = match api {
            Api::Cuda => cuda::open(index, copiers.clone())?,
            Api::Wgpu => portable::open(index)?,
        };
        if let Some(target) = newest {
            if target > adapter.target || (target == Target::Wgsl) != (api == Api::Wgpu) {
                return Err(Error::Unavailable(format!("{} cannot run {target:?} kernels", adapter.description)));
            }
            adapter.target = target;
        }
        let (limits, allocator) = (backend.limits(), backend.clone());
        let limit = memory_limit.unwrap_or(limits.default_memory);
        let pool = Pool::new(Box::new(move |bytes| allocator.allocate(bytes)), limit, limits.buffer_bytes);
        let gpu = Arc::new(Self {
            adapter,
            backend,
            copiers,
            pool,
            programs: Mutex::default(),
            idle_streams: Mutex::default(),
            speed: OnceLock::new(),
            stats: Mutex::default(),
            batches: Default::default(),
            tripwire: Tripwire::default(),
        });
        let speed = probe::measure(&mut gpu.job(Reporter::new("probe", None))?)?;
        gpu.speed.get_or_init(|| speed);
        *gpu.stats.lock() = Stats::default();
        Ok(gpu)
    }

    /// Starts a job on a stream of its own.
    pub fn job(self: &Arc<Self>, reporter: Reporter) -> Result<Job<'_>> {
        check_not_forked()?;
        let idle = self.idle_streams.lock().pop();
        Ok(Job::new(self, idle.map_or_else(|| self.backend.open_stream(), Ok)?, reporter))
    }

    /// Runs a task of the host for each item, on the threads that otherwise copy, and gives their results in order.
    pub fn map<T: Send, R: Send>(
        &self,
        items: impl Iterator<Item = T>,
        task: impl Fn(T) -> R + Sync,
    ) -> Result<Vec<R>> {
        let items: Vec<_> = items.collect();
        let mut results: Vec<_> = items.iter().map(|_| None).collect();
        let (count, queue) = (items.len(), Mutex::new(items.into_iter().zip(&mut results)));
        self.copiers.run(count, |_| {
            std::iter::from_fn(|| queue.lock().next()).for_each(|(item, result)| *result = Some(task(item)));
            Ok(())
        })?;
        Ok(results.into_iter().flatten().collect())
    }

    /// Has all threads take the page faults of new host memory, which would otherwise hold up one small download after
    /// another. The memory must be zeros.
    pub fn touch<'m>(&self, memory: impl IntoIterator<Item = &'m mut [u8]>) -> Result<()> {
        let pieces = memory.into_iter().flat_map(|bytes| {
            let (head, pages) = bytes.split_at_mut(bytes.as_ptr().align_offset(HUGE_PAGE).min(bytes.len()));
            let (pages, tail) = pages.split_at_mut(pages.len() / HUGE_PAGE * HUGE_PAGE);
            // Small pages take several times as long.
            pages.chunks_mut(HUGE_PAGE).chain(head.chunks_mut(HUGE_PAGE / 8)).chain(tail.chunks_mut(HUGE_PAGE / 8))
        });
        self.map(pieces, |piece| piece.iter_mut().step_by(4096).for_each(|byte| *byte = std::hint::black_box(0)))
            .map(drop)
    }

    /// What this device is.
    pub fn adapter(&self) -> &Adapter {
        &self.adapter
    }

    /// Multiprocessors, for sizing a grid that fills the device.
    pub fn processors(&self) -> usize {
        self.backend.limits().processors as usize
    }

    /// The limit on all buffers together.
    pub fn memory_limit(&self) -> usize {
        self.pool.limit()
    }

    /// The limit less the results that callers hold.
    pub fn budget(&self) -> usize {
        self.pool.budget()
    }

    /// Whether the buffer is on this device.
    pub fn owns(&self, buffer: &Buffer) -> bool {
        match buffer.origin() {
            Origin::Pool { pool, .. } => Arc::ptr_eq(pool, &self.pool),
            Origin::Foreign { card, .. } => self.cuda_card() == Some(*card),
        }
    }

    /// That of allocations, and that of batches of launches.
    pub fn tripwires(&self) -> [&Tripwire; 2] {
        [&self.pool.tripwire, &self.tripwire]
    }

    /// What the device has done so far.
    pub fn stats(&self) -> Stats {
        Stats { peak_bytes: self.pool.peak(), ..*self.stats.lock() }
    }

    /// Loads a kernel on first use. Only callers of the same kernel wait for the driver's compiler.
    pub(crate) fn program(&self, name: &'static str, compiled: &[u8]) -> Result<Arc<Program>> {
        let slot = self.programs.lock().entry(name).or_default().clone();
        let mut slot = slot.lock();
        if let Some(program) = &*slot {
            return Ok(program.clone());
        }
        let broken = |cause: String| Error::Driver(format!("the embedded code of kernel {name} is unusable: {cause}"));
        let Compiled { writes, variants, .. } =
            Compiled::decode(compiled).map_err(|error| broken(error.to_string()))?;
        let variant = variants.into_iter().rfind(|variant| variant.target <= self.adapter.target);
        let variant = variant.ok_or_else(|| broken("no variant for this device".into()))?;
        let handle = self.backend.load(name, writes.len(), &variant)?;
        Ok(slot.insert(Arc::new(Program { handle, writes, rate: Default::default() })).clone())
    }

    /// Runs `batch`, and tells whether no other job's batch overlapped it.
    pub(crate) fn track_batch(&self, batch: impl FnOnce() -> Result<()>) -> Result<bool> {
        let [begun, ended] = &self.batches;
        let ticket = begun.fetch_add(1, Relaxed);
        let was_idle = ended.load(Relaxed) == ticket;
        let result =
            if self.tripwire.trips() { Err(Error::Driver("a test has failed this launch".into())) } else { batch() };
        ended.fetch_add(1, Relaxed);
        result.map(|()| was_idle && begun.load(Relaxed) == ticket + 1)
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        // In a forked child, freeing anything would wait for driver threads that do not exist there.
        if check_not_forked().is_err() {
            let (programs, streams) =
                (std::mem::take(self.programs.get_mut()), std::mem::take(self.idle_streams.get_mut()));
            std::mem::forget((self.backend.clone(), self.copiers.clone(), self.pool.clone(), programs, streams));
        }
    }
}
