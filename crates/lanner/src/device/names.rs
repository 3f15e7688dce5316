//! Lists devices and opens them by name.

use lanner_gpu::{Adapter, Api, Gpu, Target};
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

use super::cpu::Cpu;
use super::{DeviceOptions, Engine, Instructions};
use crate::{Error, Result};

const APIS: [(&str, Api); 2] = [("cuda", Api::Cuda), ("wgpu", Api::Wgpu)];
const CUDA_VARIANTS: [(&str, Target); 4] =
    [("sm90a", Target::Sm90a), ("sm80", Target::Sm80), ("sm61", Target::Sm61), ("sm50", Target::Sm50)];

/// A device that this machine has.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The name that opens it.
    pub name: String,
    /// The product's name.
    pub description: String,
    /// Its memory, where the driver tells.
    pub memory_bytes: Option<usize>,
    /// Whether it is a software GPU, which `auto` never picks.
    pub is_software: bool,
    /// The instruction sets that it can be held to, the default first.
    pub variants: Vec<&'static str>,
}

/// The devices of this machine: CUDA cards, wgpu adapters, then the CPU.
pub fn devices() -> Vec<DeviceInfo> {
    let refresh = RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing());
    let system = System::new_with_specifics(refresh.with_memory(MemoryRefreshKind::nothing().with_ram()));
    let cpu = DeviceInfo {
        name: "cpu".into(),
        description: system.cpus().first().map_or("CPU", |cpu| cpu.brand().trim()).into(),
        memory_bytes: usize::try_from(system.total_memory()).ok(),
        is_software: false,
        variants: Instructions::available().iter().map(|instructions| instructions.name).collect(),
    };
    let gpus = gpus().map(|(prefix, index, adapter)| DeviceInfo {
        name: format!("{prefix}:{index}"),
        variants: CUDA_VARIANTS.iter().filter(|variant| variant.1 <= adapter.target).map(|variant| variant.0).collect(),
        description: adapter.description,
        memory_bytes: adapter.memory_bytes,
        is_software: adapter.is_software,
    });
    gpus.chain([cpu]).collect()
}

/// Lazy, so that a machine with CUDA never starts Vulkan for `auto`.
fn gpus() -> impl Iterator<Item = (&'static str, usize, Adapter)> {
    APIS.into_iter().flat_map(|(prefix, api)| {
        let adapters = api.adapters().unwrap_or_default().into_iter();
        adapters.enumerate().map(move |(index, adapter)| (prefix, index, adapter))
    })
}

/// Opens a device, and gives its full name.
pub fn open(given: &str, options: &DeviceOptions) -> Result<(String, Engine)> {
    let name = given.trim().to_lowercase();
    if name == "auto" {
        let hardware = gpus().filter(|(_, _, adapter)| !adapter.is_software);
        let mut opened = hardware.filter_map(|(prefix, index, _)| open(&format!("{prefix}:{index}"), options).ok());
        return opened.next().map_or_else(|| open("cpu", options), Ok);
    }
    let unknown = || Error::InvalidInput(format!("{given:?} is not a device; use auto, cpu, cuda[:N] or wgpu[:N]"));
    let unavailable = |reason: String| Error::DeviceUnavailable { name: name.clone(), reason };
    let (device, variant) = name.split_once('/').map_or((&*name, None), |(device, variant)| (device, Some(variant)));
    let no_variant = || unavailable(format!("{device} has no variant {:?}", variant.unwrap_or_default()));

    if device == "cpu" {
        let mut available = Instructions::available().into_iter();
        let instructions = available.find(|set| variant.is_none_or(|name| name == set.name)).ok_or_else(no_variant)?;
        return Ok((name, Engine::Cpu(Cpu::new(instructions, options).into())));
    }
    let (prefix, index) = device.split_once(':').unwrap_or((device, "0"));
    let index: usize = index.parse().map_err(|_| unknown())?;
    let api = APIS.iter().find(|api| api.0 == prefix).ok_or_else(unknown)?.1;
    let target = variant.map(|name| CUDA_VARIANTS.iter().find(|known| known.0 == name).ok_or_else(no_variant));
    let gpu =
        Gpu::open(api, index, options.memory_limit, options.thread_count(), target.transpose()?.map(|known| known.1));
    let suffix = variant.map(|name| format!("/{name}")).unwrap_or_default();
    Ok((format!("{prefix}:{index}{suffix}"), Engine::Gpu(gpu.map_err(|error| unavailable(error.to_string()))?)))
}
