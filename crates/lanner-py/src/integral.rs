use lanner::{IntegralOptions, integral_into};
use numpy::{PyArrayDyn, PyReadwriteArrayDyn};
use pyo3::prelude::*;

use crate::arrays::{Input, extract_by_type};
use crate::calls::{call, exception};
use crate::device::Device;

pub enum Sums<'py> {
    I64(PyReadwriteArrayDyn<'py, i64>),
    U32(PyReadwriteArrayDyn<'py, u32>),
    F64(PyReadwriteArrayDyn<'py, f64>),
}

extract_by_type!(Sums: I64 if PyArrayDyn<i64>, U32 if PyArrayDyn<u32>; else F64);

#[pyfunction]
pub fn integral(
    device: &Bound<Device>,
    progress: Option<Py<PyAny>>,
    image: Input,
    kind: &str,
    wrap: bool,
    sums: Sums,
) -> PyResult<()> {
    let (image, options) = (image.view()?, IntegralOptions { kind: kind.parse().map_err(exception)?, wrap });
    macro_rules! fill {
        ($sums:ident) => {{
            let sums = $sums.as_slice_mut()?;
            call(device, progress, |device| integral_into(device, image, &options, sums))
        }};
    }
    match sums {
        Sums::I64(mut sums) => fill!(sums),
        Sums::U32(mut sums) => fill!(sums),
        Sums::F64(mut sums) => fill!(sums),
    }
}
