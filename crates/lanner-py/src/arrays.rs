//! Arrays in and out.

use std::path::PathBuf;

use lanner::{Array, ArrayView, Color, ElementType};
use numpy::ndarray::ArrayViewD;
use numpy::{PyArray1, PyArrayDyn, PyArrayMethods, PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::calls::{InvalidInputError, exception};
use crate::resident::DeviceArray;

/// Results are flat; the Python side shapes them.
pub type Flat<'py, T> = Bound<'py, PyArray1<T>>;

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
            Self::Resident(resident) => resident.shape.len(),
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
            Self::Resident(resident) => resident.view(),
        }
    }
}

pub fn shape_of(array: &Array) -> Vec<usize> {
    let view = array.view();
    [view.height(), view.width()].into_iter().chain((view.channels() > 1).then_some(view.channels())).collect()
}

#[pyclass(module = "lanner._lanner")]
struct Values(#[expect(dead_code, reason = "a NumPy array points into it")] Vec<u32>);

/// A NumPy array that takes over the values.
pub fn into_numpy(py: Python<'_>, array: Array) -> PyResult<Bound<'_, PyAny>> {
    fn wrap<T: numpy::Element>(py: Python<'_>, array: Array) -> PyResult<Bound<'_, PyAny>> {
        let (shape, mut words) = (shape_of(&array), array.into_words().map_err(exception)?);
        let (start, owner) = (words.as_mut_ptr().cast::<T>(), Bound::new(py, Values(words))?.into_any());
        // SAFETY: the words hold values of this shape, and their owner neither moves nor reads them.
        Ok(unsafe { PyArrayDyn::borrow_from_array(&ArrayViewD::from_shape_ptr(shape, start), owner) }.into_any())
    }
    match array.view().element_type() {
        ElementType::U8 => wrap::<u8>(py, array),
        ElementType::U16 => wrap::<u16>(py, array),
        _ => wrap::<f32>(py, array),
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
    into_numpy(py, py.detach(|| lanner::imread(path, color)).map_err(exception)?)
}
