use lanner::{FindOptions, Hit};
use numpy::ndarray::Array2;
use numpy::{IntoPyArray, PyArray2};
use pyo3::prelude::*;

use crate::arrays::Input;
use crate::calls::{call, exception, unsigned};
use crate::device::Device;

#[pyclass(frozen, module = "lanner._lanner")]
pub struct Finder(lanner::Finder);

#[pymethods]
impl Finder {
    #[new]
    fn new(
        py: Python,
        template: Input,
        mask: Option<Input>,
        options: (f32, Option<i128>, f64, [f64; 2], [f64; 2]),
    ) -> PyResult<Self> {
        let (template, mask) = (template.view()?, mask.as_ref().map(Input::view).transpose()?);
        let (min_score, max_hits, max_overlap, angles, scales) = options;
        let max_hits = max_hits.map(|count| unsigned("max_hits", count)).transpose()?;
        let options = FindOptions { min_score, max_hits, max_overlap, angles, scales, mask };
        py.detach(|| lanner::Finder::new(template, &options)).map(Self).map_err(exception)
    }
}

fn row_of(&Hit { x, y, angle, scale, score, corners: [a, b, c, d] }: &Hit) -> [f64; 13] {
    [x, y, angle, scale, score.into(), a[0], a[1], b[0], b[1], c[0], c[1], d[0], d[1]]
}

/// For each finder, a row for each hit.
#[pyfunction]
pub fn find<'py>(
    device: &Bound<'py, Device>,
    progress: Option<Py<PyAny>>,
    image: Input,
    finders: Vec<PyRef<Finder>>,
) -> PyResult<Vec<Bound<'py, PyArray2<f64>>>> {
    let (scene, finders) = (image.view()?, Vec::from_iter(finders.iter().map(|finder| &finder.0)));
    let found = call(device, progress, |device| lanner::find_many(device, scene, &finders))?;
    let rows = found.iter().map(|hits| Array2::from(hits.iter().map(row_of).collect::<Vec<_>>()));
    Ok(rows.map(|rows| rows.into_pyarray(device.py())).collect())
}
