//! Runs CubeCL as an ahead-of-time compiler.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use cubecl::ir::settings::KernelSettings;
use cubecl::ir::{DeviceIdentity, DeviceProperties, HardwareProperties, MemoryDeviceProperties};
use cubecl::prelude::*;
use cubecl::wgpu::WgslCompiler;
use cubecl::{Compiler, WgpuCompilationOptions};
use cubecl_cpp::shared::{CompilationOptions, CppCompiler, CppSupportedFeatures};
use lanner_gpu::source::{BYTE_DOT_MARK, Source};
use lanner_gpu::{Compiled, Target, Variant};
use regex::{Captures, Regex};

use crate::nvrtc::Nvrtc;

/// Shared memory that a kernel gets without asking, on every device of a target.
fn shared_limit(target: Target) -> usize {
    if target == Target::Wgsl { 32 << 10 } else { 48 << 10 }
}

pub fn compile(source: &Source, nvrtc: &Nvrtc, dump: Option<&Path>) -> Result<Compiled> {
    // Only WGSL tells truly which buffers are written: CubeCL cannot see into inline PTX, its own atomics included.
    let (wgsl, writes) = compile_variant(source, Target::Wgsl, nvrtc, dump)?;
    ensure!(writes.contains(&true), "the kernel writes to no buffer");
    let mut variants = vec![wgsl];
    for &target in [Target::Sm50].iter().chain(source.extra_targets) {
        variants.push(compile_variant(source, target, nvrtc, dump)?.0);
    }
    Ok(Compiled::new(writes, variants))
}

fn compile_variant(
    source: &Source,
    target: Target,
    nvrtc: &Nvrtc,
    dump: Option<&Path>,
) -> Result<(Variant, Vec<bool>)> {
    let threads = (source.threads)(target);
    let settings = KernelSettings::new(CubeDim::new_1d(threads).into(), ExecutionMode::Unchecked, AddressType::U32);
    let mut builder = KernelBuilder::new(settings.kernel_name(source.name));
    builder.device_properties(&properties(target));
    (source.expand)(&mut builder, target);
    let definition = builder.build();
    let save = |extension: &str, bytes: &[u8]| {
        dump.map_or(Ok(()), |folder| fs::write(folder.join(format!("{}.{target:?}.{extension}", source.name)), bytes))
    };

    let (code, shared_bytes, io) = if target == Target::Wgsl {
        let shader =
            WgslCompiler.compile(definition, &WgpuCompilationOptions::default()).map_err(|e| anyhow!("{e}"))?;
        let code = use_packed_dot(&renumber(&shader.to_string()))?;
        save("wgsl", code.as_bytes())?;
        (code, shader.shared_memory_size, shader.io)
    } else {
        let supports_features = CppSupportedFeatures { grid_constants: true, ..Default::default() };
        let options = CompilationOptions { supports_features, ..Default::default() };
        let kernel = CppCompiler::<cubecl_cpp::target::Cuda>::default().compile(definition, &options);
        let kernel = kernel.map_err(|e| anyhow!("{e}"))?;
        let mut cpp = make_portable(&renumber(&kernel.source));
        if source.resident_cubes > 0 {
            cpp = cpp
                .replace(&format!("_bounds__({threads})"), &format!("_bounds__({threads}, {})", source.resident_cubes));
        }
        save("cu", cpp.as_bytes())?;
        let output = nvrtc.compile(&cpp, target)?;
        println!("{:<22} {target:<5?} {:>5} B shared, {}", source.name, kernel.shared_memory_size, output.report);
        save("ptx", output.ptx.as_bytes())?;
        save("cubin", &output.cubin)?;
        (output.ptx, kernel.shared_memory_size, kernel.io)
    };
    ensure!(shared_bytes <= shared_limit(target), "{shared_bytes} bytes of shared memory are too many for {target:?}");
    let writes = io.iter().map(|access| access.is_writable()).collect();
    Ok((Variant { target, threads, shared_bytes: shared_bytes as u32, code }, writes))
}

/// CubeCL's variable numbers differ from run to run. Numbering them by first appearance makes the output stable.
fn renumber(code: &str) -> String {
    let mut numbers = HashMap::new();
    let variable = Regex::new(r"\b(?:\w+_)?v\d+(?:_\w+)?\b").expect("the pattern is valid");
    let rename = |found: &Captures| {
        let next = numbers.len();
        format!("var{}", numbers.entry(found[0].to_owned()).or_insert(next))
    };
    variable.replace_all(code, rename).into_owned()
}

/// See [`BYTE_DOT_MARK`].
fn use_packed_dot(wgsl: &str) -> Result<String> {
    let mut code = wgsl.to_owned();
    for mark in Regex::new(&format!(r"let (\w+) = u32\({BYTE_DOT_MARK}\);"))?.captures_iter(wgsl) {
        let call = Regex::new(&format!(r"clamp\((\w+), (\w+), {}\)", &mark[1]))?;
        // Without its declaration, any other use of the mark fails to compile.
        code = call.replace_all(&code, "dot4U8Packed($1, $2)").replace(&mark[0], "");
    }
    ensure!(!code.contains(&BYTE_DOT_MARK.to_string()), "a byte dot product was written in a form that is not known");
    Ok(code)
}

/// Replaces two things that CubeCL writes for sm_70 and up. `__grid_constant__` changes nothing for our arguments.
/// An atomic operation in inline PTX hides its address space, which makes it twice as slow on shared memory.
fn make_portable(cpp: &str) -> String {
    let atomic = r#"asm volatile\("atom\.relaxed\.(add|max)\.u32 %0, \[%1\], %2;"\s*: "=r"\((\w+)\)\s*: "l"\((\w+)\), "r"\((\w+)\)[^;]*;"#;
    let as_call = |found: &Captures| {
        let function = if &found[1] == "add" { "atomicAdd" } else { "atomicMax" };
        format!("{} = {function}(const_cast<uint32_t*>({}), {});", &found[2], &found[3], &found[4])
    };
    Regex::new(atomic).expect("the pattern is valid").replace_all(cpp, as_call).replace("__grid_constant__", "")
}

/// CubeCL wants a device even when it only compiles. Our kernels read none of these figures.
fn properties(target: Target) -> DeviceProperties {
    let hardware = HardwareProperties {
        load_width: 128,
        vector_register_count: None,
        plane_size_min: 32,
        plane_size_max: 32,
        max_bindings: 8,
        max_shared_memory_size: shared_limit(target),
        max_cube_count: (u32::MAX, 1, 1),
        max_units_per_cube: 1024,
        max_cube_dim: (1024, 1, 1),
        num_streaming_multiprocessors: None,
        num_tensor_cores: None,
        min_tensor_cores_dim: None,
        num_cpu_cores: None,
        last_level_cache_size: None,
        max_vector_size: usize::MAX,
        cube_mma_reserved_shared_memory: 0,
    };
    let identity = DeviceIdentity { name: "offline".into(), fingerprint: "offline".into(), physical: None };
    let memory = MemoryDeviceProperties::new(u64::MAX, 256);
    let timing = cubecl::profile::TimingMethod::Device;
    let mut properties = DeviceProperties::new(Default::default(), memory, hardware, timing, identity);
    cubecl_cpp::register_supported_types(&mut properties);
    properties
}
