use std::path::PathBuf;

use lanner::{DetectOptions, Detection};
use numpy::ndarray::Array2;
use numpy::{IntoPyArray, PyArray2};
use pyo3::prelude::*;

use crate::arrays::{Flat, Input};
use crate::calls::{call, exception, unsigned};
use crate::device::Device;

type Size = Option<[i128; 2]>;
/// Boxes, neighbours and confidences.
type Found<'py> = (Bound<'py, PyArray2<i32>>, Flat<'py, i32>, Flat<'py, f64>);

#[pyclass(frozen, module = "lanner._lanner")]
pub struct Cascade(lanner::Cascade);

fn size_of(name: &str, size: Size) -> PyResult<Option<[usize; 2]>> {
    size.map(|[width, height]| Ok([unsigned(name, width)?, unsigned(name, height)?])).transpose()
}

fn arrays_of<'py>(py: Python<'py>, objects: &[Detection]) -> Found<'py> {
    let boxes =
        objects.iter().map(|object| [object.x, object.y, object.width, object.height].map(|value| value as i32));
    (
        Array2::from(boxes.collect::<Vec<_>>()).into_pyarray(py),
        numpy::PyArray1::from_iter(py, objects.iter().map(|object| object.neighbors as i32)),
        numpy::PyArray1::from_iter(py, objects.iter().map(|object| object.confidence)),
    )
}

#[pymethods]
impl Cascade {
    #[new]
    fn new(py: Python, source: PathBuf) -> PyResult<Self> {
        py.detach(|| lanner::Cascade::new(source)).map(Self).map_err(exception)
    }

    #[getter]
    fn window_size(&self) -> (usize, usize) {
        self.0.window_size().into()
    }

    #[getter]
    fn stages(&self) -> usize {
        self.0.stages()
    }

    fn detect<'py>(
        &self,
        device: &Bound<'py, Device>,
        progress: Option<Py<PyAny>>,
        images: Vec<Input<'py>>,
        options: (f64, i128, Size, Size, bool, Option<f32>),
    ) -> PyResult<Vec<Found<'py>>> {
        let (scale_factor, min_neighbors, min_size, max_size, largest_only, white_level) = options;
        let options = DetectOptions {
            scale_factor,
            min_neighbors: unsigned("min_neighbors", min_neighbors)?,
            min_size: size_of("min_size", min_size)?,
            max_size: size_of("max_size", max_size)?,
            largest_only,
            white_level,
        };
        let views = images.iter().map(Input::view).collect::<PyResult<Vec<_>>>()?;
        let found = call(device, progress, |device| self.0.detect_batch(device, &views, &options))?;
        Ok(found.iter().map(|objects| arrays_of(device.py(), objects)).collect())
    }
}
