use lanner::{ElementType, Keypoint, SiftOptions};
use numpy::{PyArrayDyn, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::arrays::{Input, lend};
use crate::calls::{InvalidInputError, call, exception, unsigned};
use crate::device::Device;

/// Keypoints cross the border as rows of x, y, size, angle and response.
fn as_keypoints<'a>(rows: &'a PyReadonlyArray2<f32>) -> PyResult<&'a [Keypoint]> {
    let values = rows.as_slice()?;
    if values.is_empty() {
        return Ok(&[]);
    }
    bytemuck::try_cast_slice(values).map_err(|_| InvalidInputError::new_err("keypoints must have 5 columns"))
}

#[pyclass(frozen, module = "lanner._lanner")]
pub struct Features(pub lanner::Features);

#[pymethods]
impl Features {
    #[new]
    fn new(keypoints: PyReadonlyArray2<f32>, descriptors: Input, metric: &str) -> PyResult<Self> {
        let descriptors = descriptors.view()?.to_array().map_err(exception)?;
        let features = lanner::Features::new(as_keypoints(&keypoints)?.to_vec(), descriptors).map_err(exception)?;
        Ok(Self(features.with_metric(metric.parse().map_err(exception)?)))
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }

    fn keypoints<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyArrayDyn<f32>>> {
        let features = &this.get().0;
        let keypoints = this.py().detach(|| features.keypoints()).map_err(exception)?;
        // SAFETY: the class is frozen, and its values are written once.
        Ok(unsafe { lend(this, bytemuck::cast_slice(keypoints), &[keypoints.len(), 5]) })
    }

    fn descriptors<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        fn lend_as<'py, T: lanner::Element + numpy::Element>(
            this: &Bound<'py, Features>,
        ) -> PyResult<Bound<'py, PyAny>> {
            let descriptors = this.get().0.descriptors();
            let values = this.py().detach(|| descriptors.values::<T>()).map_err(exception)?;
            // SAFETY: as above.
            Ok(unsafe { lend(this, values, &[descriptors.view().height(), descriptors.view().width()]) }.into_any())
        }
        match this.get().0.descriptors().view().element_type() {
            ElementType::U8 => lend_as::<u8>(this),
            _ => lend_as::<f32>(this),
        }
    }

    fn metric(&self) -> String {
        self.0.metric().to_string()
    }
}

/// `SiftSettings` of the Python side.
#[derive(FromPyObject)]
pub struct SiftSettings<'py> {
    max_features: Option<i128>,
    mask: Option<Input<'py>>,
    layers: i128,
    contrast_threshold: f32,
    edge_threshold: f32,
    sigma: f32,
    root: bool,
    white_level: Option<f32>,
    keep_unsettled: bool,
}

impl SiftSettings<'_> {
    pub fn options(&self) -> PyResult<SiftOptions<'_>> {
        let &Self { contrast_threshold, edge_threshold, sigma, root, white_level, keep_unsettled, .. } = self;
        Ok(SiftOptions {
            max_features: self.max_features.map(|count| unsigned("max_features", count)).transpose()?,
            mask: self.mask.as_ref().map(Input::view).transpose()?,
            layers: unsigned("layers", self.layers)?,
            contrast_threshold,
            edge_threshold,
            sigma,
            root,
            white_level,
            keep_unsettled,
        })
    }
}

#[pyfunction]
pub fn sift(
    device: &Bound<Device>,
    progress: Option<Py<PyAny>>,
    image: Input,
    keypoints: Option<PyReadonlyArray2<f32>>,
    settings: SiftSettings,
) -> PyResult<Features> {
    let options = settings.options()?;
    let (image, given) = (image.view()?, keypoints.as_ref().map(as_keypoints).transpose()?);
    let features = call(device, progress, |device| match given {
        Some(keypoints) => lanner::sift_describe(device, image, keypoints, &options),
        None => lanner::sift(device, image, &options),
    });
    features.map(Features)
}
