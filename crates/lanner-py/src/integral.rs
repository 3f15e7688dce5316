use lanner::{IntegralOptions, SumType};
use numpy::IntoPyArray;
use pyo3::prelude::*;

use crate::arrays::{Flat, Input};
use crate::calls::{call, exception};
use crate::device::Device;

/// Gives the memory of the values, their NumPy type and their shape.
#[pyfunction]
pub fn integral<'py>(
    device: &Bound<'py, Device>,
    progress: Option<Py<PyAny>>,
    image: Input,
    kind: &str,
    wrap: bool,
) -> PyResult<(Flat<'py, u64>, &'static str, [usize; 3])> {
    let (image, options) = (image.view()?, IntegralOptions { kind: kind.parse().map_err(exception)?, wrap });
    let (sum_type, shape, words) = call(device, progress, |device| {
        let sums = lanner::integral(device, image, &options)?;
        Ok((sums.sum_type(), sums.shape(), sums.into_words()?))
    })?;
    let name = match sum_type {
        SumType::U32 => "uint32",
        SumType::I64 => "int64",
        SumType::F64 => "float64",
    };
    Ok((words.into_pyarray(device.py()), name, shape))
}
