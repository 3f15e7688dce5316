//! NVIDIA's run-time compiler, from its wheel: CUDA C++ to PTX with no GPU and no toolkit.

use std::ffi::{CString, c_char, c_int, c_void};
use std::path::PathBuf;
use std::process::Command;
use std::ptr::{null, null_mut};

use anyhow::{Context, Result, ensure};
use lanner_gpu::Target;
use libloading::Library;

/// Its PTX is as fast as that of later versions, and older drivers load it.
const WHEEL: &str = "nvidia-cuda-nvrtc-cu12==12.1.105";

type Program = *mut c_void;

pub struct Nvrtc {
    library: Library,
    _builtins: Library,
}

pub struct Output {
    pub ptx: String,
    pub cubin: Vec<u8>,
    /// Registers, spills and warnings, from the assembler.
    pub report: String,
}

impl Nvrtc {
    /// Loads the compiler from `target/nvrtc`, installing it there with pip the first time.
    pub fn load() -> Result<Self> {
        let root = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../target/nvrtc");
        let folder = root.join("nvidia/cuda_nvrtc/lib");
        if !folder.exists() {
            let mut pip = Command::new("python3");
            let status = pip.args(["-m", "pip", "install", "--quiet", WHEEL, "--target"]).arg(&root).status();
            ensure!(status.context("python3 is needed to fetch NVRTC")?.success(), "pip could not install {WHEEL}");
        }
        // SAFETY: these are NVIDIA's libraries. NVRTC opens its builtins by bare name, so they are loaded first.
        unsafe {
            let builtins = Library::new(folder.join("libnvrtc-builtins.so.12.1"))?;
            Ok(Self { library: Library::new(folder.join("libnvrtc.so.12"))?, _builtins: builtins })
        }
    }

    pub fn compile(&self, source: &str, target: Target) -> Result<Output> {
        let architecture = format!("--gpu-architecture=sm_{}", &format!("{target:?}")[2..]);
        let source = CString::new(source)?;
        // Division, roots and exponentials get the precision that WGSL gives them: a few units in the last place.
        let options = [CString::new(architecture)?, c"--use_fast_math".into(), c"--ptxas-options=-v".into()];
        let options = options.each_ref().map(|option| option.as_ptr());

        type Create =
            unsafe extern "C" fn(*mut Program, *const c_char, *const c_char, c_int, *const (), *const ()) -> c_int;
        type Compile = unsafe extern "C" fn(Program, c_int, *const *const c_char) -> c_int;
        type Destroy = unsafe extern "C" fn(*mut Program) -> c_int;
        let mut program = null_mut();
        // SAFETY: the signatures are those of nvrtc.h, and the strings outlive the calls.
        let (status, log, ptx, cubin) = unsafe {
            let create = self.library.get::<Create>("nvrtcCreateProgram")?;
            ensure!(create(&mut program, source.as_ptr(), c"kernel.cu".as_ptr(), 0, null(), null()) == 0);
            let status =
                self.library.get::<Compile>("nvrtcCompileProgram")?(program, options.len() as c_int, options.as_ptr());
            let outputs = (
                status,
                self.fetch(program, "ProgramLog")?,
                self.fetch(program, "PTX")?,
                self.fetch(program, "CUBIN")?,
            );
            self.library.get::<Destroy>("nvrtcDestroyProgram")?(&mut program);
            outputs
        };
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim_end_matches('\0').to_owned();
        let log = text(&log);
        ensure!(status == 0, "NVRTC failed for {target:?}:\n{log}");
        let notable = |part: &&str| {
            !part.starts_with("0 bytes")
                && ["registers", "spill", "stack", "Performance"].iter().any(|word| part.contains(word))
        };
        let parts = log.lines().flat_map(|line| line.split([',', ':', '.'])).map(str::trim);
        Ok(Output { ptx: text(&ptx), cubin, report: parts.filter(notable).collect::<Vec<_>>().join(", ") })
    }

    /// # Safety
    /// `program` is alive, and `what` names a pair `nvrtcGet{what}Size` and `nvrtcGet{what}`.
    unsafe fn fetch(&self, program: Program, what: &str) -> Result<Vec<u8>> {
        type Size = unsafe extern "C" fn(Program, *mut usize) -> c_int;
        type Get = unsafe extern "C" fn(Program, *mut u8) -> c_int;
        let mut size = 0;
        // SAFETY: the buffer has the size that NVRTC asked for.
        unsafe {
            self.library.get::<Size>(format!("nvrtcGet{what}Size"))?(program, &mut size);
            let mut bytes = vec![0; size.max(1)];
            self.library.get::<Get>(format!("nvrtcGet{what}"))?(program, bytes.as_mut_ptr());
            Ok(bytes)
        }
    }
}
