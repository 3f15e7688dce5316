use lanner::{IntegralOptions, Sum, SumType, integral_into};
use numpy::PyArrayMethods;
use pyo3::prelude::*;

use crate::arrays::Input;
use crate::calls::{call, exception};
use crate::device::Device;
use crate::resident::DeviceArray;
use crate::results::empty;

#[pyfunction]
pub fn integral<'py>(
    device: &Bound<'py, Device>,
    progress: Option<Py<PyAny>>,
    image: Input,
    kind: &str,
    wrap: bool,
    as_floats: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let (options, pixels) = (IntegralOptions { kind: kind.parse().map_err(exception)?, wrap }, image.view()?);
    match if as_floats { SumType::F64 } else { options.sum_type(pixels.element_type()) } {
        _ if matches!(image, Input::Resident(_)) && !as_floats => {
            let sums = call(device, progress, |device| lanner::integral(device, pixels, &options))?;
            Ok(Bound::new(device.py(), DeviceArray::of_sums(device, sums, image.dimensions()))?.into_any())
        }
        SumType::U32 => sums_of::<u32>(device, progress, &image, &options),
        SumType::I64 => sums_of::<i64>(device, progress, &image, &options),
        SumType::F64 => sums_of::<f64>(device, progress, &image, &options),
    }
}

fn sums_of<'py, T: Sum + numpy::Element>(
    device: &Bound<'py, Device>,
    progress: Option<Py<PyAny>>,
    image: &Input,
    options: &IntegralOptions,
) -> PyResult<Bound<'py, PyAny>> {
    let pixels = image.view()?;
    let array =
        empty::<T>(device, &[pixels.height() + 1, pixels.width() + 1, pixels.channels()][..image.dimensions()])?;
    // SAFETY: nothing else has seen the array.
    let sums = unsafe { array.as_slice_mut()? };
    call(device, progress, |device| integral_into(device, pixels, options, sums))?;
    Ok(array.into_any())
}
