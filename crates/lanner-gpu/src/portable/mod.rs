//! The wgpu back end: Vulkan, Metal or DX12, running embedded WGSL.

mod stream;

use std::sync::{Arc, LazyLock, OnceLock};

use parking_lot::Mutex;
use pollster::block_on;

use crate::backend::{Backend, Handle, Limits, Stream};
use crate::{Adapter, Error, Result, Target, Variant};

/// wgpu does not tell how much memory is free, but refuses buffers past this percentage of the driver's budget, and
/// jobs then retry in smaller tiles. So the default limit can be generous.
const BUDGET_PERCENT: u8 = 85;
const DISCRETE_MEMORY: u64 = 4 << 30;
const SHARED_MEMORY: u64 = 2 << 30;
/// Nor does it count multiprocessors.
const TYPICAL_PROCESSORS: u32 = 64;
const SHARED_BYTES: u32 = 32 << 10;

/// An adapter and its logical device, which all its users in the process share, like CUDA's primary context.
/// Vulkan drivers crash when threads create and destroy instances and devices at the same time.
struct Card {
    adapter: wgpu::Adapter,
    opened: Mutex<Option<Portable>>,
}

/// Discrete GPUs first, software last.
static CARDS: LazyLock<Vec<Card>> = LazyLock::new(|| {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        backends: wgpu::Backends::PRIMARY,
        flags: wgpu::InstanceFlags::empty(),
        memory_budget_thresholds: wgpu::MemoryBudgetThresholds {
            for_resource_creation: Some(BUDGET_PERCENT),
            for_device_loss: None,
        },
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    });
    let mut adapters = block_on(instance.enumerate_adapters(wgpu::Backends::PRIMARY));
    adapters.retain(|adapter| adapter.limits().max_compute_workgroup_storage_size >= SHARED_BYTES);
    adapters.sort_by_key(|adapter| match adapter.get_info().device_type {
        wgpu::DeviceType::DiscreteGpu => 0,
        wgpu::DeviceType::Cpu => 2,
        _ => 1,
    });
    if !adapters.is_empty() {
        crate::gpu::note_driver_start();
    }
    adapters.into_iter().map(|adapter| Card { adapter, opened: Mutex::default() }).collect()
});

fn describe(card: &Card) -> Adapter {
    let info = card.adapter.get_info();
    Adapter {
        description: format!("{} ({:?})", info.name, info.backend),
        memory_bytes: None,
        is_software: info.device_type == wgpu::DeviceType::Cpu,
        target: Target::Wgsl,
    }
}

pub fn adapters() -> Vec<Adapter> {
    CARDS.iter().map(describe).collect()
}

pub fn open(index: usize) -> Result<(Adapter, Arc<dyn Backend>)> {
    let missing = || Error::Unavailable(format!("Vulkan, Metal and DX12 list {} usable devices", CARDS.len()));
    let card = CARDS.get(index).ok_or_else(missing)?;
    let mut opened = card.opened.lock();
    let working = opened.take().filter(|gpu| gpu.check().is_ok());
    let gpu = opened.insert(working.map_or_else(|| Portable::open(&card.adapter), Ok)?);
    Ok((describe(card), Arc::new(gpu.clone())))
}

#[derive(Clone)]
struct Portable {
    device: wgpu::Device,
    queue: wgpu::Queue,
    limits: Limits,
    /// wgpu reports failures through callbacks. The first one fails every later wait, so no unwritten data is read.
    failure: Arc<OnceLock<String>>,
}

struct Pipeline {
    pipeline: wgpu::ComputePipeline,
    layout: wgpu::BindGroupLayout,
}

impl Portable {
    fn open(adapter: &wgpu::Adapter) -> Result<Self> {
        let offered = adapter.limits();
        let is_discrete = adapter.get_info().device_type == wgpu::DeviceType::DiscreteGpu;
        let limits = Limits {
            default_memory: usize::try_from(if is_discrete { DISCRETE_MEMORY } else { SHARED_MEMORY })
                .unwrap_or(usize::MAX),
            buffer_bytes: offered.max_buffer_size.min(offered.max_storage_buffer_binding_size).min(1 << 31) as usize,
            cubes: offered.max_compute_workgroups_per_dimension,
            processors: TYPICAL_PROCESSORS,
        };
        let descriptor = wgpu::DeviceDescriptor {
            required_limits: offered,
            memory_hints: wgpu::MemoryHints::MemoryUsage,
            ..Default::default()
        };
        let (device, queue) =
            block_on(adapter.request_device(&descriptor)).map_err(|error| Error::Unavailable(error.to_string()))?;
        let failure = Arc::new(OnceLock::new());
        let (on_error, on_loss) = (failure.clone(), failure.clone());
        device.on_uncaptured_error(Arc::new(move |error| drop(on_error.set(format!("wgpu reported: {error}")))));
        device.set_device_lost_callback(move |_, cause| drop(on_loss.set(format!("the GPU was lost: {cause}"))));
        Ok(Self { device, queue, limits, failure })
    }

    fn check(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |cause| Err(Error::Driver(cause.clone())))
    }

    fn buffer(&self, bytes: usize, usage: wgpu::BufferUsages) -> Result<wgpu::Buffer> {
        let scope = self.device.push_error_scope(wgpu::ErrorFilter::OutOfMemory);
        let descriptor = wgpu::BufferDescriptor { label: None, size: bytes as u64, usage, mapped_at_creation: false };
        let buffer = self.device.create_buffer(&descriptor);
        if block_on(scope.pop()).is_some() {
            return Err(Error::OutOfMemory { needed: bytes, allowed: 0 });
        }
        self.check().map(|()| buffer)
    }
}

impl Backend for Portable {
    fn limits(&self) -> Limits {
        self.limits
    }

    fn allocate(&self, bytes: usize) -> Result<Handle> {
        use wgpu::BufferUsages as Usage;
        Ok(Box::new(self.buffer(bytes, Usage::STORAGE | Usage::COPY_SRC | Usage::COPY_DST)?))
    }

    fn load(&self, name: &str, buffers: usize, variant: &Variant) -> Result<Handle> {
        // CubeCL declares every buffer writable, then the argument block read-only.
        let buffers = buffers as u32;
        let entry = |binding| wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer {
                ty: wgpu::BufferBindingType::Storage { read_only: binding == buffers },
                has_dynamic_offset: false,
                min_binding_size: None,
            },
            count: None,
        };
        let entries: Vec<_> = (0..=buffers).map(entry).collect();
        let layout =
            self.device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries });
        let source = wgpu::ShaderModuleDescriptor {
            label: Some(name),
            source: wgpu::ShaderSource::Wgsl((&variant.code).into()),
        };
        // SAFETY: `Job::launch` has the contract that kernels stay in bounds, and their loops all end.
        let module =
            unsafe { self.device.create_shader_module_trusted(source, wgpu::ShaderRuntimeChecks::unchecked()) };
        let pipeline = self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: Some(name),
            layout: Some(&self.device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
                bind_group_layouts: &[Some(&layout)],
                ..Default::default()
            })),
            module: &module,
            entry_point: Some(name),
            compilation_options: wgpu::PipelineCompilationOptions {
                zero_initialize_workgroup_memory: false,
                ..Default::default()
            },
            cache: None,
        });
        self.check()?;
        Ok(Box::new(Pipeline { pipeline, layout }))
    }

    fn open_stream(&self) -> Result<Box<dyn Stream>> {
        Ok(Box::new(stream::PortableStream::open(self.clone())?))
    }
}
