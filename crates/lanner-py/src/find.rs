use lanner::{FindOptions, Hit};
use numpy::ndarray::Array2;
use numpy::{IntoPyArray, PyArray2};
use pyo3::prelude::*;

use crate::arrays::Input;
use crate::calls::{call, exception, unsigned};
use crate::device::Device;

/// `min_score`, `max_hits`, `max_overlap`, `angles`, `scales` and `mask`.
type Options<'py> = (f32, Option<i128>, f64, [f64; 2], [f64; 2], Option<Input<'py>>);
/// A row for each hit.
type Rows<'py> = Bound<'py, PyArray2<f64>>;

fn options_of<'a>(options: &'a Options) -> PyResult<FindOptions<'a>> {
    let &(min_score, max_hits, max_overlap, angles, scales, ref mask) = options;
    let max_hits = max_hits.map(|count| unsigned("max_hits", count)).transpose()?;
    let mask = mask.as_ref().map(Input::view).transpose()?;
    Ok(FindOptions { min_score, max_hits, max_overlap, angles, scales, mask })
}

fn rows_of<'py>(py: Python<'py>, hits: &[Hit]) -> Rows<'py> {
    let row = |&Hit { x, y, angle, scale, score, corners: [a, b, c, d] }: &Hit| {
        [x, y, angle, scale, score.into(), a[0], a[1], b[0], b[1], c[0], c[1], d[0], d[1]]
    };
    Array2::from(hits.iter().map(row).collect::<Vec<_>>()).into_pyarray(py)
}

#[pyclass(frozen, module = "lanner._lanner")]
pub struct Finder(lanner::Finder);

#[pymethods]
impl Finder {
    #[new]
    fn new(py: Python, template: Input, options: Options) -> PyResult<Self> {
        let (template, options) = (template.view()?, options_of(&options)?);
        py.detach(|| lanner::Finder::new(template, &options)).map(Self).map_err(exception)
    }
}

#[pyfunction]
pub fn find<'py>(
    device: &Bound<'py, Device>,
    progress: Option<Py<PyAny>>,
    image: Input,
    template: Input,
    options: Options,
) -> PyResult<Rows<'py>> {
    let (scene, template, options) = (image.view()?, template.view()?, options_of(&options)?);
    Ok(rows_of(device.py(), &call(device, progress, |device| lanner::find(device, scene, template, &options))?))
}

#[pyfunction]
pub fn find_many<'py>(
    device: &Bound<'py, Device>,
    progress: Option<Py<PyAny>>,
    image: Input,
    finders: Vec<PyRef<Finder>>,
) -> PyResult<Vec<Rows<'py>>> {
    let (scene, finders) = (image.view()?, Vec::from_iter(finders.iter().map(|finder| &finder.0)));
    let found = call(device, progress, |device| lanner::find_many(device, scene, &finders))?;
    Ok(found.iter().map(|hits| rows_of(device.py(), hits)).collect())
}
