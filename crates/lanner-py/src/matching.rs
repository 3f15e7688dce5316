use lanner::{Homography, ImageMatchOptions, ImageMatches, Match, MatchOptions, PointPairs, RansacOptions};
use numpy::{IntoPyArray, PyArray1, PyArrayDyn, PyReadonlyArray2, ToPyArray};
use pyo3::prelude::*;

use crate::arrays::{Flat, Input, extract_by_type, lend};
use crate::calls::{call, exception, unsigned};
use crate::detectors::Settings;
use crate::device::Device;
use crate::features::Features;
use crate::knn::{Side, parse_metric};

#[pyclass(frozen, module = "lanner._lanner")]
pub struct Matches(lanner::Matches);

impl Matches {
    fn read(&self, py: Python) -> PyResult<&[Match]> {
        py.detach(|| self.0.pairs()).map_err(exception)
    }
}

#[pymethods]
impl Matches {
    fn __len__(&self) -> usize {
        self.0.len()
    }

    fn pairs<'py>(&self, py: Python<'py>) -> PyResult<Flat<'py, i32>> {
        Ok(PyArray1::from_iter(py, self.read(py)?.iter().flat_map(|pair| [pair.a as i32, pair.b as i32])))
    }

    fn distances<'py>(&self, py: Python<'py>) -> PyResult<Flat<'py, f32>> {
        Ok(PyArray1::from_iter(py, self.read(py)?.iter().map(|pair| pair.distance)))
    }

    fn images<'py>(&self, py: Python<'py>) -> PyResult<Flat<'py, i32>> {
        Ok(PyArray1::from_iter(py, self.read(py)?.iter().map(|pair| pair.image as i32)))
    }

    fn has_points(&self, py: Python) -> bool {
        !matches!(py.detach(|| self.0.points()), Err(lanner::Error::InvalidInput(_)))
    }

    fn points<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyArrayDyn<f32>>> {
        let matches = &this.get().0;
        let points = this.py().detach(|| matches.points()).map_err(exception)?;
        // SAFETY: the class is frozen, and its values are written once.
        Ok(unsafe { lend(this, points.as_flattened().as_flattened(), &[points.len(), 2, 2]) })
    }
}

#[pyfunction]
#[expect(clippy::too_many_arguments)]
pub fn match_features(
    device: &Bound<Device>,
    progress: Option<Py<PyAny>>,
    a: Side,
    b: Side,
    metric: Option<&str>,
    mask: Option<Input>,
    ratio: Option<f64>,
    cross_check: bool,
) -> PyResult<Matches> {
    let (a, b, mask) = (a.descriptors()?, b.descriptors()?, mask.as_ref().map(Input::view).transpose()?);
    let options = MatchOptions { ratio, cross_check, metric: parse_metric(metric)?, mask };
    call(device, progress, |device| lanner::match_features(device, a, b, &options)).map(Matches)
}

pub enum Pairs<'py> {
    Points((PyReadonlyArray2<'py, f64>, PyReadonlyArray2<'py, f64>)),
    Matches(PyRef<'py, Matches>),
}

extract_by_type!(Pairs: Matches if Matches; else Points);

impl Pairs<'_> {
    fn view(&self) -> PyResult<PointPairs<'_>> {
        Ok(match self {
            Self::Matches(matches) => PointPairs::Matches(&matches.0),
            Self::Points((src, dst)) => {
                PointPairs::Points(src.as_slice()?.as_chunks().0, dst.as_slice()?.as_chunks().0)
            }
        })
    }
}

/// The threshold, the confidence, the most iterations and the seed.
type RansacSettings = (f64, f64, i128, i128);
/// The matrix and the inliers.
type Found<'py> = Option<(Flat<'py, f64>, Flat<'py, bool>)>;

fn ransac_options((threshold, confidence, max_iterations, seed): RansacSettings) -> PyResult<RansacOptions> {
    let (max_iterations, seed) = (unsigned("max_iterations", max_iterations)?, unsigned("seed", seed)?);
    Ok(RansacOptions { threshold, confidence, max_iterations, seed, ..Default::default() })
}

fn as_arrays(py: Python<'_>, found: Option<Homography>) -> Found<'_> {
    found.map(|found| (found.matrix.as_flattened().to_pyarray(py), found.inliers.into_pyarray(py)))
}

#[pyfunction]
pub fn match_images<'py>(
    device: &Bound<'py, Device>,
    progress: Option<Py<PyAny>>,
    images: [(Input, Settings); 2],
    ratio: Option<f64>,
    cross_check: bool,
    settings: RansacSettings,
) -> PyResult<(Features, Features, Matches, Found<'py>)> {
    let [(a, of_a), (b, of_b)] = &images;
    let options = ImageMatchOptions {
        detectors: [of_a.detector()?, of_b.detector()?],
        matching: MatchOptions { ratio, cross_check, ..Default::default() },
        homography: ransac_options(settings)?,
    };
    let (a, b) = (a.view()?, b.view()?);
    let ImageMatches { features: [a, b], matches, homography } =
        call(device, progress, |device| lanner::match_images(device, a, b, &options))?;
    Ok((Features(a), Features(b), Matches(matches), as_arrays(device.py(), homography)))
}

#[pyfunction]
pub fn find_homography<'py>(
    device: &Bound<'py, Device>,
    progress: Option<Py<PyAny>>,
    pairs: Pairs,
    settings: RansacSettings,
) -> PyResult<Found<'py>> {
    let options = ransac_options(settings)?;
    let pairs = pairs.view()?;
    Ok(as_arrays(device.py(), call(device, progress, |device| lanner::find_homography(device, pairs, &options))?))
}

#[pyfunction]
pub fn find_fundamental<'py>(
    device: &Bound<'py, Device>,
    progress: Option<Py<PyAny>>,
    pairs: Pairs,
    settings: RansacSettings,
) -> PyResult<Found<'py>> {
    let (py, options, pairs) = (device.py(), ransac_options(settings)?, pairs.view()?);
    let found = call(device, progress, |device| lanner::find_fundamental(device, pairs, &options))?;
    Ok(found.map(|found| (found.matrix.as_flattened().to_pyarray(py), found.inliers.into_pyarray(py))))
}
