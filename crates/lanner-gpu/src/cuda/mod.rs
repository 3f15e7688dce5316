//! The CUDA back end: the driver API, loaded at run time, running embedded PTX.

mod context;
mod graph;
mod sharing;
mod stream;

use std::ffi::CString;
use std::sync::Arc;

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};
use cudarc::driver::{DriverError, result};

use self::context::{Context, Owned};
pub use self::sharing::{BORROW_ALIGNMENT, CudaMemory};
use crate::backend::{Backend, Handle, Limits, Stream};
use crate::copiers::Copiers;
use crate::{Adapter, Error, Result, Target, Variant};

/// The embedded PTX is version 8.1, which came with CUDA 12.1.
const OLDEST_DRIVER: i32 = 12_010;

impl From<DriverError> for Error {
    fn from(error: DriverError) -> Self {
        Self::Driver(format!("the CUDA driver reported {:?}", error.0))
    }
}

pub fn adapters() -> Result<Vec<Adapter>> {
    // SAFETY: this only tries to load NVIDIA's library.
    if !unsafe { sys::is_culib_present() } {
        return Err(Error::Unavailable("no NVIDIA driver is installed".into()));
    }
    let mut version = 0;
    // SAFETY: the library is present, and the call writes one integer.
    unsafe { sys::cuDriverGetVersion(&mut version).result()? };
    if version < OLDEST_DRIVER {
        let (major, minor) = (version / 1000, version % 1000 / 10);
        return Err(Error::Unavailable(format!("the NVIDIA driver is for CUDA {major}.{minor}, and 12.1 is needed")));
    }
    result::init().map_err(|error| Error::Unavailable(Error::from(error).to_string()))?;
    crate::gpu::note_driver_start();
    (0..result::device::get_count()?).map(describe).collect()
}

fn describe(index: i32) -> Result<Adapter> {
    let device = result::device::get(index)?;
    let major = attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let minor = attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    Ok(Adapter {
        description: result::device::get_name(device)?,
        // SAFETY: `device` came from the driver.
        memory_bytes: Some(unsafe { result::device::total_mem(device)? }),
        is_software: false,
        target: match (major, minor) {
            (9, 0) => Target::Sm90a,
            (8.., _) => Target::Sm80,
            (7, _) | (6, 1..) => Target::Sm61,
            _ => Target::Sm50,
        },
    })
}

fn attribute(device: sys::CUdevice, attribute: Attribute) -> Result<i32> {
    // SAFETY: callers pass a device that came from the driver.
    Ok(unsafe { result::device::get_attribute(device, attribute)? })
}

pub fn open(index: usize, copiers: Arc<Copiers>) -> Result<(Adapter, Arc<dyn Backend>)> {
    let adapters = adapters()?;
    let missing = || Error::Unavailable(format!("the NVIDIA driver lists {} devices", adapters.len()));
    let adapter = adapters.get(index).ok_or_else(missing)?.clone();
    let device = result::device::get(index as i32)?;
    let context = Context::retain(device)?;
    let limits = Limits {
        default_memory: context.run(result::mem_get_info)?.0 / 4 * 3,
        // Kernels index words with 32 bits.
        buffer_bytes: usize::try_from(8u64 << 30).unwrap_or(usize::MAX),
        cubes: i32::MAX as u32,
        processors: attribute(device, Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as u32,
    };
    Ok((adapter, Arc::new(Cuda { card: index, context, limits, copiers })))
}

pub struct Cuda {
    card: usize,
    context: Arc<Context>,
    limits: Limits,
    copiers: Arc<Copiers>,
}

type Memory = Owned<sys::CUdeviceptr>;

struct Function {
    _module: Owned<sys::CUmodule>,
    raw: sys::CUfunction,
    threads: u32,
    shared_bytes: u32,
}

// SAFETY: the driver API is thread-safe, and the function lives as long as its module.
unsafe impl Send for Function {}
// SAFETY: as for `Send`.
unsafe impl Sync for Function {}

impl Backend for Cuda {
    fn limits(&self) -> Limits {
        self.limits
    }

    fn allocate(&self, bytes: usize) -> Result<Handle> {
        // SAFETY: the pool frees a block only when no job holds it.
        match self.context.run(|| Ok(unsafe { result::malloc_sync(bytes) }))? {
            Ok(address) => Ok(Box::new(Memory::new(&self.context, address, sys::cuMemFree_v2))),
            Err(DriverError(sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY)) => {
                Err(Error::OutOfMemory { needed: bytes, allowed: self.context.run(result::mem_get_info)?.0 })
            }
            Err(error) => Err(error.into()),
        }
    }

    fn load(&self, name: &str, _buffers: usize, variant: &Variant) -> Result<Handle> {
        let text = |text: &str| CString::new(text).expect("PTX and kernel names hold no NUL");
        self.context.run(|| {
            // SAFETY: the image is NUL-terminated PTX.
            let raw_module = unsafe { result::module::load_data(text(&variant.code).as_ptr().cast())? };
            let module = Owned::new(&self.context, raw_module, sys::cuModuleUnload);
            // SAFETY: the module is loaded.
            let raw = unsafe { result::module::get_function(raw_module, text(name))? };
            let function =
                Function { _module: module, raw, threads: variant.threads, shared_bytes: variant.shared_bytes };
            Ok(Box::new(function) as Handle)
        })
    }

    fn open_stream(&self) -> Result<Box<dyn Stream>> {
        Ok(Box::new(stream::CudaStream::open(&self.context, self.copiers.clone())?))
    }

    fn as_cuda(&self) -> Option<&Self> {
        Some(self)
    }

    fn share(&self, threads: usize, copy: &(dyn Fn() -> Result<()> + Sync)) -> Result<()> {
        self.copiers.run(threads, |_| copy())
    }
}
