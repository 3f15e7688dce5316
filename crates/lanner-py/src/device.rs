use lanner::DeviceOptions;
use pyo3::prelude::*;

use crate::arrays::Input;
use crate::calls::{call, exception, unsigned};
use crate::resident::DeviceArray;
use crate::results::Spare;

#[derive(FromPyObject)]
pub enum Size {
    Bytes(i128),
    Text(String),
}

pub fn device_options(memory_limit: Option<Size>, threads: Option<i128>) -> PyResult<DeviceOptions> {
    let memory_limit = memory_limit.map(|limit| match limit {
        Size::Bytes(bytes) => unsigned("memory_limit", bytes),
        Size::Text(text) => lanner::parse_bytes(&text).map_err(exception),
    });
    let threads = threads.map(|threads| unsigned("threads", threads));
    Ok(DeviceOptions { memory_limit: memory_limit.transpose()?, threads: threads.transpose()? })
}

/// The CPU or a GPU, with its memory pool. Any number of threads may share one.
///
/// `name` is `auto`, `cpu`, `cuda[:N]` or `wgpu[:N]`. `memory_limit` is bytes or text such as `"256MB"`: on a GPU it
/// covers all that the library allocates there, on the CPU its scratch.
#[pyclass(frozen, module = "lanner")]
pub struct Device(pub lanner::Device, pub Spare);

#[pymethods]
impl Device {
    #[new]
    #[pyo3(signature = (name = "auto", memory_limit = None, threads = None))]
    fn new(py: Python, name: &str, memory_limit: Option<Size>, threads: Option<i128>) -> PyResult<Self> {
        let options = device_options(memory_limit, threads)?;
        py.detach(|| lanner::Device::with_options(name, &options))
            .map(|device| Self(device, Spare::default()))
            .map_err(exception)
    }

    /// The full name, such as `cuda:0`.
    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    /// The memory limit in bytes.
    #[getter]
    fn memory_limit(&self) -> usize {
        self.0.memory_limit()
    }

    /// What the device has done since it was opened.
    fn stats(&self) -> Stats {
        let lanner::Stats { peak_bytes, launches, longest_launch_ms, uploaded_bytes, downloaded_bytes } =
            self.0.stats();
        Stats { peak_bytes, launches, longest_launch_ms, uploaded_bytes, downloaded_bytes }
    }

    /// Copies an image or a descriptor set to this device, so that calls which use it copy nothing.
    fn upload(this: &Bound<Self>, array: &Bound<PyAny>) -> PyResult<DeviceArray> {
        let array = this.py().import("lanner._arrays")?.call_method1("as_upload", (array,))?;
        let input: Input = array.extract()?;
        let view = input.view()?;
        Ok(DeviceArray::of_rows(this, call(this, None, |device| device.upload(view))?))
    }

    fn __repr__(&self) -> String {
        format!("Device('{}')", self.0.name())
    }
}

/// What a device has done since it was opened.
#[pyclass(frozen, get_all, module = "lanner")]
#[derive(Debug)]
pub struct Stats {
    peak_bytes: usize,
    launches: u64,
    longest_launch_ms: f64,
    uploaded_bytes: u64,
    downloaded_bytes: u64,
}

#[pymethods]
impl Stats {
    fn __repr__(&self) -> String {
        format!("{self:?}")
    }
}

/// A device that this machine has.
#[pyclass(frozen, get_all, module = "lanner")]
pub struct DeviceInfo {
    name: String,
    description: String,
    memory_bytes: Option<usize>,
    is_software: bool,
    variants: Vec<&'static str>,
}

#[pymethods]
impl DeviceInfo {
    fn __repr__(&self) -> String {
        format!("<DeviceInfo {}: {}>", self.name, self.description)
    }
}

/// The devices of this machine: CUDA cards, wgpu adapters, then the CPU.
#[pyfunction]
pub fn devices(py: Python) -> Vec<DeviceInfo> {
    let convert = |lanner::DeviceInfo { name, description, memory_bytes, is_software, variants, .. }| DeviceInfo {
        name,
        description,
        memory_bytes,
        is_software,
        variants,
    };
    py.detach(lanner::devices).into_iter().map(convert).collect()
}
