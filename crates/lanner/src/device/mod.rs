//! Where work runs.

pub(crate) mod cpu;
pub(crate) mod dot;
mod instructions;
pub(crate) mod latch;
mod names;

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use lanner_gpu::{Gpu, Monitor, Reporter};

use self::cpu::{Cpu, CpuJob};
pub(crate) use self::instructions::Instructions;
pub use self::names::{DeviceInfo, devices};
use crate::error::require;
use crate::{Array, ArrayView, Error, Progress, Result, Stats};

/// A smaller limit is most likely a size in the wrong unit.
const MIN_MEMORY_LIMIT: usize = 1_000_000;
const MAX_THREADS: usize = 4096;

/// How to open a [`Device`].
#[derive(Clone, Copy, Debug, Default)]
pub struct DeviceOptions {
    /// Bytes that the library may hold: on a GPU all its buffers, on the CPU its scratch. The default follows free
    /// memory.
    pub memory_limit: Option<usize>,
    /// CPU threads that one call may use. The default is all cores.
    pub threads: Option<usize>,
}

impl DeviceOptions {
    fn thread_count(&self) -> usize {
        self.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from))
    }
}

/// Reads a size such as `"256MB"` or `"1.5 GiB"`. MB is 10^6 bytes and MiB 2^20.
pub fn parse_bytes(text: &str) -> Result<usize> {
    let bytes = parse_size::parse_size(text.trim()).ok().and_then(|bytes| usize::try_from(bytes).ok());
    bytes.ok_or_else(|| Error::InvalidInput(format!("{text:?} is not a size; write it like 256MB or 2GiB")))
}

#[derive(Clone)]
enum Engine {
    Cpu(Arc<Cpu>),
    Gpu(Arc<Gpu>),
}

/// One call's hold on a device.
pub(crate) enum Job<'a> {
    Cpu(CpuJob<'a>),
    Gpu(lanner_gpu::Job<'a>),
}

impl Job<'_> {
    /// Says that this share of the call is done.
    pub fn report(&mut self, share: f64) -> lanner_gpu::Result<()> {
        match self {
            Self::Cpu(job) => job.report(share),
            Self::Gpu(job) => job.report(share),
        }
    }

    /// Runs a task of the host for each item, and gives their results in order.
    pub fn map<T: Send, R: Send>(
        &mut self,
        items: impl Iterator<Item = T>,
        task: impl Fn(T) -> R + Sync,
    ) -> lanner_gpu::Result<Vec<R>> {
        match self {
            Self::Cpu(job) => job.map(items, task),
            Self::Gpu(job) => job.gpu().map(items, task),
        }
    }
}

/// The CPU or a GPU, with its memory pool. Clones share it, and any number of threads may use it at once.
#[derive(Clone)]
pub struct Device {
    name: Arc<str>,
    engine: Engine,
    monitor: Option<Monitor>,
    thread_count: usize,
    /// Whether calls on the CPU take no helpers.
    is_alone: bool,
}

impl Device {
    /// Opens `auto`, `cpu`, `cuda[:N]` or `wgpu[:N]`.
    ///
    /// `auto` takes CUDA, then a hardware GPU through wgpu, then the CPU. A suffix from [`DeviceInfo::variants`], as
    /// in `cpu/avx2` or `cuda/sm80`, holds the device to an older instruction set.
    pub fn new(name: &str) -> Result<Self> {
        Self::with_options(name, &DeviceOptions::default())
    }

    /// Opens a device with a memory limit or a thread count.
    pub fn with_options(name: &str, options: &DeviceOptions) -> Result<Self> {
        if let Some(limit) = options.memory_limit {
            require!(limit >= MIN_MEMORY_LIMIT, "the memory limit is {limit} bytes, but must be at least 1MB");
        }
        if let Some(threads) = options.threads {
            require!((1..=MAX_THREADS).contains(&threads), "threads is {threads}, but must be 1 to {MAX_THREADS}");
        }
        let options = &DeviceOptions { threads: Some(options.thread_count()), ..*options };
        let (name, engine) = names::open(name, options)?;
        Ok(Self { name: name.into(), engine, monitor: None, thread_count: options.thread_count(), is_alone: false })
    }

    /// The full name, such as `cuda:0`; never `auto`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The memory limit in bytes.
    pub fn memory_limit(&self) -> usize {
        match &self.engine {
            Engine::Cpu(cpu) => cpu.memory_limit(),
            Engine::Gpu(gpu) => gpu.memory_limit(),
        }
    }

    /// What the device has done since it was opened.
    pub fn stats(&self) -> Stats {
        match &self.engine {
            Engine::Cpu(cpu) => cpu.stats(),
            Engine::Gpu(gpu) => gpu.stats(),
        }
    }

    /// For tests: what fails an allocation, and on a GPU what fails a launch.
    #[doc(hidden)]
    pub fn tripwires(&self) -> Vec<&lanner_gpu::Tripwire> {
        match &self.engine {
            Engine::Cpu(cpu) => vec![&cpu.pool.tripwire],
            Engine::Gpu(gpu) => gpu.tripwires().into(),
        }
    }

    /// The same device, with a monitor for the calls made through the returned handle. It is called on the calling
    /// thread between slices of work; `Break` ends the call with [`Error::Cancelled`].
    pub fn with_monitor(&self, monitor: impl Fn(Progress) -> ControlFlow<()> + Send + Sync + 'static) -> Self {
        Self { monitor: Some(Arc::new(monitor)), ..self.clone() }
    }

    pub(crate) fn cuda(&self) -> Result<&Arc<Gpu>> {
        match &self.engine {
            Engine::Gpu(gpu) if gpu.cuda_card().is_some() => Ok(gpu),
            _ => Err(Error::InvalidInput(format!("{} is not a CUDA device", self.name()))),
        }
    }

    /// Gives `order` a `CUstream` of this CUDA card, and waits for whatever it has made that wait for. This is how
    /// DLPack orders a reader after the work that writes an array.
    pub fn wait_for<T>(&self, order: impl FnOnce(usize) -> T) -> Result<T> {
        Ok(self.cuda()?.wait_for(order)?)
    }

    /// For a call that is this part of another operation.
    pub(crate) fn for_part(&self, operation: &'static str, part: Range<f64>) -> Self {
        let Some(monitor) = self.monitor.clone() else { return self.clone() };
        self.with_monitor(move |Progress { fraction, .. }| {
            monitor(Progress { operation, fraction: part.end.min(part.start + (part.end - part.start) * fraction) })
        })
    }

    /// Copies an image or a descriptor set to this device, so that calls which use it copy nothing.
    pub fn upload<'a>(&self, array: impl Into<ArrayView<'a>>) -> Result<Array> {
        let array = array.into();
        let Job::Gpu(mut job) = self.job("upload")? else {
            return array.to_array();
        };
        job.reserve(&[array.upload_bytes(job.gpu())])?;
        let buffer = array.bind(&mut job)?;
        job.finish()?;
        Ok(Array::resident(array.shape, job.gpu(), buffer))
    }

    /// Moves an array to a GPU if that leaves half of its memory limit free.
    pub(crate) fn keep_if_roomy(&self, array: Array) -> Result<Array> {
        let Job::Gpu(job) = self.job("upload")? else { return Ok(array) };
        if job.gpu().budget().saturating_sub(array.view().shape.bytes()) < self.memory_limit() / 2 {
            return Ok(array);
        }
        match self.upload(&array) {
            Err(Error::OutOfMemory { .. }) => Ok(array),
            outcome => outcome,
        }
    }

    /// What the host's part of a call may use.
    pub(crate) fn simd_level(&self) -> fearless_simd::Level {
        match &self.engine {
            Engine::Cpu(cpu) => cpu.instructions.level,
            Engine::Gpu(_) => fearless_simd::Level::new(),
        }
    }

    /// The same device, but on the CPU a call takes no helpers. That suits a caller who keeps all cores busy with calls.
    pub fn on_one_thread(&self) -> Self {
        Self { is_alone: true, ..self.clone() }
    }

    /// The CPU threads that one call may use.
    pub fn thread_count(&self) -> usize {
        self.thread_count
    }

    /// Whether it is a GPU, and not a CPU that poses as one.
    pub fn is_hardware_gpu(&self) -> bool {
        matches!(&self.engine, Engine::Gpu(gpu) if !gpu.adapter().is_software)
    }

    pub(crate) fn is_gpu(&self) -> bool {
        matches!(self.engine, Engine::Gpu(_))
    }

    pub(crate) fn reporter(&self, operation: &'static str) -> Reporter {
        Reporter::new(operation, self.monitor.clone())
    }

    pub(crate) fn job(&self, operation: &'static str) -> Result<Job<'_>> {
        let reporter = self.reporter(operation);
        Ok(match &self.engine {
            Engine::Cpu(cpu) => Job::Cpu(cpu.job(reporter, self.is_alone)),
            Engine::Gpu(gpu) => Job::Gpu(gpu.job(reporter)?),
        })
    }
}

impl std::fmt::Debug for Device {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Device").field(&self.name).finish()
    }
}
