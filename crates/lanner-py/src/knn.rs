use lanner::{Descriptors, ElementType, KnnOptions, Metric, RadiusOptions};
use numpy::{IntoPyArray, PyArray1, ToPyArray};
use pyo3::prelude::*;

use crate::arrays::{Flat, Input, extract_by_type};
use crate::calls::{call, exception, unsigned};
use crate::device::Device;
use crate::features::Features;

/// One side of a search.
pub enum Side<'py> {
    Rows(Input<'py>),
    Features(PyRef<'py, Features>),
    Train(PyRef<'py, TrainSet>),
}

extract_by_type!(Side: Features if Features, Train if TrainSet; else Rows);

impl Side<'_> {
    pub fn descriptors(&self) -> PyResult<Descriptors<'_>> {
        Ok(match self {
            Self::Rows(rows) => rows.view()?.into(),
            Self::Features(features) => (&features.0).into(),
            Self::Train(train) => (&train.0).into(),
        })
    }
}

pub fn parse_metric(name: Option<&str>) -> PyResult<Option<Metric>> {
    name.map(str::parse).transpose().map_err(exception)
}

#[pyfunction]
pub fn holds_floats(side: Side) -> PyResult<bool> {
    Ok(side.descriptors()?.rows().element_type() == ElementType::F32)
}

#[pyclass(frozen, module = "lanner._lanner")]
pub struct TrainSet(lanner::TrainSet);

#[pymethods]
impl TrainSet {
    #[new]
    fn new(device: &Bound<Device>, images: Vec<Side>) -> PyResult<Self> {
        let images = images.iter().map(Side::descriptors).collect::<PyResult<Vec<_>>>()?;
        call(device, None, |device| lanner::TrainSet::new(device, images)).map(Self)
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }

    fn starts<'py>(&self, py: Python<'py>) -> Flat<'py, i32> {
        bytemuck::cast_slice(self.0.starts()).to_pyarray(py)
    }
}

#[pyfunction]
pub fn knn<'py>(
    device: &Bound<'py, Device>,
    progress: Option<Py<PyAny>>,
    query: Side,
    train: Side,
    metric: Option<&str>,
    mask: Option<Input>,
    k: i128,
) -> PyResult<(Flat<'py, i32>, Flat<'py, f32>)> {
    let mask = mask.as_ref().map(Input::view).transpose()?;
    let options = KnnOptions { k: unsigned("k", k)?, metric: parse_metric(metric)?, mask };
    let (query, train) = (query.descriptors()?, train.descriptors()?);
    let (indices, distances) = call(device, progress, |device| {
        let neighbors = lanner::knn(device, query, train, &options)?;
        Ok((neighbors.indices()?, neighbors.distances()?))
    })?;
    Ok((indices.into_pyarray(device.py()), distances.into_pyarray(device.py())))
}

#[pyfunction]
pub fn radius_search<'py>(
    device: &Bound<'py, Device>,
    progress: Option<Py<PyAny>>,
    query: Side,
    train: Side,
    metric: Option<&str>,
    mask: Option<Input>,
    radius: f32,
) -> PyResult<(Flat<'py, i64>, Flat<'py, i32>, Flat<'py, f32>)> {
    let options = RadiusOptions { metric: parse_metric(metric)?, mask: mask.as_ref().map(Input::view).transpose()? };
    let (py, query, train) = (device.py(), query.descriptors()?, train.descriptors()?);
    let lists = call(device, progress, |device| lanner::radius_search(device, query, train, radius, &options))?;
    let offsets = PyArray1::from_iter(py, lists.offsets.iter().map(|&offset| offset as i64));
    Ok((offsets, lists.indices.into_pyarray(py), lists.distances.into_pyarray(py)))
}
