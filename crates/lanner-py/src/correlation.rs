use lanner::{Algorithm, CorrelateOptions, Mode, TemplateOptions};
use numpy::PyArrayMethods;
use pyo3::prelude::*;

use crate::arrays::Input;
use crate::calls::{InvalidInputError, call, exception, unsigned};
use crate::device::Device;
use crate::resident::DeviceArray;
use crate::results::empty;

/// The algorithm's name, and the tile's width and height.
type Choice = (String, Option<[i128; 2]>);

fn algorithm_of((name, tile): Choice) -> PyResult<Algorithm> {
    match (name.parse().map_err(exception)?, tile) {
        (algorithm, None) => Ok(algorithm),
        (Algorithm::Direct, Some(_)) => {
            Err(InvalidInputError::new_err("a tile is for the FFT, but the algorithm is direct"))
        }
        (_, Some([width, height])) => Ok(Algorithm::Tiles([unsigned("tile", width)?, unsigned("tile", height)?])),
    }
}

/// The result stays on the device if the image is on one.
fn map_of<'py>(
    device: &Bound<'py, Device>,
    progress: Option<Py<PyAny>>,
    image: &Input,
    shape: &[usize],
    keep: impl FnOnce(&lanner::Device) -> lanner::Result<lanner::Array> + Send,
    fill: impl FnOnce(&lanner::Device, &mut [f32]) -> lanner::Result<()> + Send,
) -> PyResult<Bound<'py, PyAny>> {
    let py = device.py();
    if matches!(image, Input::Resident(_)) {
        let array = DeviceArray { shape: shape.into(), ..DeviceArray::of_rows(device, call(device, progress, keep)?) };
        return Ok(Bound::new(py, array)?.into_any());
    }
    let array = empty::<f32>(device, shape)?;
    let mut values = array.readwrite();
    let values = values.as_slice_mut()?;
    call(device, progress, |device| fill(device, values)).map(|()| array.into_any())
}

#[pyfunction]
pub fn correlate<'py>(
    device: &Bound<'py, Device>,
    progress: Option<Py<PyAny>>,
    image: Input,
    kernel: Input,
    mode: &str,
    choice: Choice,
    flips: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let options =
        &CorrelateOptions { mode: mode.parse::<Mode>().map_err(exception)?, algorithm: algorithm_of(choice)? };
    let (pixels, kernel) = (image.view()?, kernel.view()?);
    let [width, height] = options
        .mode
        .output_size([pixels.width(), pixels.height()], [kernel.width(), kernel.height()])
        .map_err(exception)?;
    let keep = if flips { lanner::convolve } else { lanner::correlate };
    let fill = if flips { lanner::convolve_into } else { lanner::correlate_into };
    let shape = &[height, width, pixels.channels()][..image.dimensions()];
    map_of(
        device,
        progress,
        &image,
        shape,
        |device| keep(device, pixels, kernel, options),
        |device, sums| fill(device, pixels, kernel, options, sums),
    )
}

#[pyclass(frozen, module = "lanner._lanner")]
pub struct Template(lanner::Template);

#[pymethods]
impl Template {
    #[new]
    fn new(py: Python, template: Input, method: &str, mask: Option<Input>, choice: Choice) -> PyResult<Self> {
        let (template, mask) = (template.view()?, mask.as_ref().map(Input::view).transpose()?);
        let options =
            TemplateOptions { method: method.parse().map_err(exception)?, mask, algorithm: algorithm_of(choice)? };
        py.detach(|| lanner::Template::new(template, &options)).map(Self).map_err(exception)
    }

    fn scores<'py>(
        &self,
        device: &Bound<'py, Device>,
        progress: Option<Py<PyAny>>,
        image: Input,
    ) -> PyResult<Bound<'py, PyAny>> {
        let pixels = image.view()?;
        let [width, height] = self.0.output_size([pixels.width(), pixels.height()]).map_err(exception)?;
        map_of(
            device,
            progress,
            &image,
            &[height, width],
            |device| self.0.scores(device, pixels),
            |device, scores| self.0.scores_into(device, pixels, scores),
        )
    }

    fn best(&self, device: &Bound<Device>, progress: Option<Py<PyAny>>, image: Input) -> PyResult<(usize, usize, f32)> {
        let pixels = image.view()?;
        call(device, progress, |device| self.0.best(device, pixels)).map(|best| (best.x, best.y, best.score))
    }
}
