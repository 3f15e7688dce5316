//! Arrays in and out.

use std::path::PathBuf;

use lanner::{Array, ArrayView, Color, ElementType};
use numpy::ndarray::ArrayViewD;
use numpy::{PyArray1, PyArrayDyn, PyArrayMethods, PyReadonlyArrayDyn, PyUntypedArrayMethods, ToPyArray};
use pyo3::prelude::*;

use crate::calls::{InvalidInputError, exception};
use crate::device::Device;

/// Results are flat; the Python side shapes them.
pub type Flat<'py, T> = Bound<'py, PyArray1<T>>;

/// An image or descriptor set on a device, from `Device.upload`.
#[pyclass(frozen, module = "lanner")]
pub struct DeviceArray {
    pub array: Array,
    /// The device that holds it.
    #[pyo3(get)]
    pub device: Py<Device>,
}

#[pymethods]
impl DeviceArray {
    /// Rows, columns and, for colour, channels.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, pyo3::types::PyTuple>> {
        pyo3::types::PyTuple::new(py, shape_of(&self.array))
    }

    /// A copy on the host.
    fn numpy<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        copy_out(py, &self.array)
    }

    fn __repr__(&self) -> String {
        format!("<DeviceArray {:?} of {}>", shape_of(&self.array), self.array.view().element_type())
    }
}

/// A C-contiguous NumPy array of two or three dimensions, or an array on a device.
pub enum Input<'py> {
    U8(PyReadonlyArrayDyn<'py, u8>),
    Resident(PyRef<'py, DeviceArray>),
    U16(PyReadonlyArrayDyn<'py, u16>),
    F32(PyReadonlyArrayDyn<'py, f32>),
}

/// Extracts the variant of an enum whose Python type an object has. The derived way builds an exception for each variant
/// that does not fit, which takes longer than a small call.
macro_rules! extract_by_type {
    ($name:ident: $($variant:ident if $type:ty),+ ; else $last:ident) => {
        impl<'py> FromPyObject<'_, 'py> for $name<'py> {
            type Error = PyErr;

            fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
                $(if object.is_instance_of::<$type>() {
                    return Ok(Self::$variant(object.extract()?));
                })+
                Ok(Self::$last(object.extract()?))
            }
        }
    };
}
pub(crate) use extract_by_type;

extract_by_type!(Input: Resident if DeviceArray, U8 if PyArrayDyn<u8>, U16 if PyArrayDyn<u16>; else F32);

impl Input<'_> {
    pub fn dimensions(&self) -> usize {
        match self {
            Self::U8(array) => array.ndim(),
            Self::U16(array) => array.ndim(),
            Self::F32(array) => array.ndim(),
            Self::Resident(resident) => shape_of(&resident.array).len(),
        }
    }

    pub fn view(&self) -> PyResult<ArrayView<'_>> {
        fn view<'a, T: lanner::Element + numpy::Element>(array: &'a PyReadonlyArrayDyn<T>) -> PyResult<ArrayView<'a>> {
            let (height, width, channels) = match *array.shape() {
                [height, width] => (height, width, 1),
                [height, width, channels] => (height, width, channels),
                ref shape => {
                    return Err(InvalidInputError::new_err(format!(
                        "an array of shape {shape:?} has no rows and columns"
                    )));
                }
            };
            ArrayView::strided(array.as_slice()?, width, height, channels, width * channels).map_err(exception)
        }
        match self {
            Self::U8(array) => view(array),
            Self::U16(array) => view(array),
            Self::F32(array) => view(array),
            Self::Resident(resident) => Ok(resident.array.view()),
        }
    }
}

fn shape_of(array: &Array) -> Vec<usize> {
    let view = array.view();
    [view.height(), view.width()].into_iter().chain((view.channels() > 1).then_some(view.channels())).collect()
}

fn copy_out<'py>(py: Python<'py>, array: &Array) -> PyResult<Bound<'py, PyAny>> {
    fn copy<'py, T: lanner::Element + numpy::Element>(py: Python<'py>, array: &Array) -> PyResult<Bound<'py, PyAny>> {
        let values = py.detach(|| array.values::<T>()).map_err(exception)?;
        Ok(values.to_pyarray(py).reshape(shape_of(array))?.into_any())
    }
    match array.view().element_type() {
        ElementType::U8 => copy::<u8>(py, array),
        ElementType::U16 => copy::<u16>(py, array),
        _ => copy::<f32>(py, array),
    }
}

/// A read-only NumPy view of values that `owner` holds.
///
/// # Safety
/// The values neither move nor change while `owner` lives.
pub unsafe fn lend<'py, T: numpy::Element>(
    owner: &Bound<'py, PyAny>,
    values: &[T],
    shape: &[usize],
) -> Bound<'py, PyArrayDyn<T>> {
    let view = ArrayViewD::from_shape(shape, values).expect("the shape is that of the values");
    // SAFETY: the array keeps `owner` alive, and the caller vouches for the rest.
    let array = unsafe { PyArrayDyn::borrow_from_array(&view, owner.clone()) };
    array.readwrite().make_nonwriteable();
    array
}

#[pyfunction]
pub fn imread(py: Python<'_>, path: PathBuf, color: bool, alpha: bool) -> PyResult<Bound<'_, PyAny>> {
    let color = if alpha {
        Color::Rgba
    } else if color {
        Color::Rgb
    } else {
        Color::Gray
    };
    copy_out(py, &py.detach(|| lanner::imread(path, color)).map_err(exception)?)
}
