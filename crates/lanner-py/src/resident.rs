//! Arrays that stay on a device.

use lanner::{Array, ArrayView, CudaMemory, ElementType, Integral, SumType};
use numpy::{PyReadonlyArray1, ToPyArray};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::arrays::shape_of;
use crate::calls::{InvalidInputError, call, exception};
use crate::device::Device;

pub enum Values {
    /// An image or a descriptor set.
    Rows(Array),
    /// One row of bytes, which stand for values of any type and shape.
    Bytes(Array),
    Sums(Integral),
}

/// An array on a device: from `Device.upload`, or a result of one. PyTorch, CuPy and JAX take it with `from_dlpack`.
#[pyclass(frozen, module = "lanner")]
pub struct DeviceArray {
    pub values: Values,
    pub shape: Vec<usize>,
    /// NumPy's name of the type.
    pub dtype: String,
    /// The device that holds it.
    #[pyo3(get)]
    pub device: Py<Device>,
}

pub const DTYPES: [(ElementType, &str); 3] =
    [(ElementType::U8, "uint8"), (ElementType::U16, "uint16"), (ElementType::F32, "float32")];

impl DeviceArray {
    pub fn of_rows(device: &Bound<Device>, array: Array) -> Self {
        let dtype = DTYPES.iter().find(|entry| entry.0 == array.view().element_type()).expect("all types are listed").1;
        Self {
            shape: shape_of(&array),
            dtype: dtype.into(),
            values: Values::Rows(array),
            device: device.clone().unbind(),
        }
    }

    pub fn of_sums(device: &Bound<Device>, sums: Integral, dimensions: usize) -> Self {
        let dtype = match sums.sum_type() {
            SumType::U32 => "uint32",
            SumType::I64 => "int64",
            SumType::F64 => "float64",
        };
        let shape = sums.shape()[..dimensions].into();
        Self { shape, dtype: dtype.into(), values: Values::Sums(sums), device: device.clone().unbind() }
    }

    pub fn view(&self) -> PyResult<ArrayView<'_>> {
        let Values::Rows(array) = &self.values else {
            let rule = "an input must be rows of uint8, uint16 or float32, with up to 4 channels";
            return Err(InvalidInputError::new_err(format!(
                "the array is {:?} of {}, but {rule}",
                self.shape, self.dtype
            )));
        };
        Ok(array.view())
    }

    pub fn cuda_memory(&self) -> Option<CudaMemory> {
        match &self.values {
            Values::Rows(array) | Values::Bytes(array) => array.cuda_memory(),
            Values::Sums(sums) => sums.cuda_memory(),
        }
    }

    fn bytes(&self) -> lanner::Result<&[u8]> {
        use bytemuck::cast_slice;
        match &self.values {
            Values::Rows(array) | Values::Bytes(array) => match array.view().element_type() {
                ElementType::U8 => array.values(),
                ElementType::U16 => array.values::<u16>().map(cast_slice),
                _ => array.values::<f32>().map(cast_slice),
            },
            Values::Sums(sums) => match sums.sum_type() {
                SumType::U32 => sums.values::<u32>().map(cast_slice),
                SumType::I64 => sums.values::<i64>().map(cast_slice),
                SumType::F64 => sums.values::<f64>().map(cast_slice),
            },
        }
    }
}

/// Calls a function of `lanner._tensors`.
fn helper<'py>(py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
    py.import("lanner._tensors")?.getattr(name)
}

#[pymethods]
impl DeviceArray {
    /// As in NumPy.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.shape)
    }

    /// As in NumPy.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, numpy::PyArrayDescr>> {
        numpy::PyArrayDescr::new(py, &self.dtype)
    }

    /// A copy on the host.
    fn numpy<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let bytes = py.detach(|| self.bytes()).map_err(exception)?.to_pyarray(py);
        bytes.call_method1("view", (&self.dtype,))?.call_method1("reshape", (self.shape(py)?,))
    }

    #[pyo3(signature = (dtype = None, copy = None))]
    fn __array__<'py>(
        &self,
        py: Python<'py>,
        dtype: Option<Py<PyAny>>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        if copy == Some(false) {
            return Err(InvalidInputError::new_err("NumPy can only have a copy of a DeviceArray"));
        }
        py.import("numpy")?.call_method1("asarray", (self.numpy(py)?, dtype))
    }

    fn __dlpack_device__(&self) -> (i32, usize) {
        self.cuda_memory().map_or((crate::dlpack::CPU, 0), |memory| (crate::dlpack::CUDA, memory.card()))
    }

    #[pyo3(signature = (**options))]
    fn __dlpack__<'py>(
        this: &Bound<'py, Self>,
        options: Option<&Bound<'py, pyo3::types::PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        helper(this.py(), "capsule_of")?.call((this,), options)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, (Bound<'py, PyAny>,))> {
        Ok((py.import("numpy")?.getattr("asarray")?, (self.numpy(py)?,)))
    }

    fn __repr__(&self, py: Python) -> PyResult<String> {
        Ok(format!("<DeviceArray {} of {} on {}>", self.shape(py)?, self.dtype, self.device.get().0.name()))
    }
}

/// Uploads the bytes of an array of any type and shape.
#[pyfunction]
pub fn upload_bytes(
    device: &Bound<Device>,
    bytes: PyReadonlyArray1<u8>,
    dtype: String,
    shape: Vec<usize>,
) -> PyResult<DeviceArray> {
    let (bytes, size) =
        (bytes.as_slice()?, numpy::PyArrayDescrMethods::itemsize(&numpy::PyArrayDescr::new(device.py(), &dtype)?));
    assert_eq!(shape.iter().try_fold(size, |bytes, &side| bytes.checked_mul(side)), Some(bytes.len()));
    let array = call(device, None, |device| device.upload(ArrayView::new(bytes, bytes.len(), 1)?))?;
    Ok(DeviceArray { values: Values::Bytes(array), shape, dtype, device: device.clone().unbind() })
}
