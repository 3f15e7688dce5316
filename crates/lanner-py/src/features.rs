use lanner::{ElementType, Keypoint};
use numpy::{PyArrayDyn, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::arrays::{Input, lend};
use crate::calls::{InvalidInputError, call, exception};
use crate::detectors::Settings;
use crate::device::Device;
use crate::resident::DeviceArray;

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

    /// They are not copied if they are on that device.
    fn descriptors_on(&self, device: &Bound<Device>) -> PyResult<DeviceArray> {
        Ok(DeviceArray::of_rows(device, call(device, None, |device| device.upload(self.0.descriptors()))?))
    }

    fn laplacians<'py>(this: &Bound<'py, Self>) -> Option<Bound<'py, PyArrayDyn<i8>>> {
        // SAFETY: as above.
        this.get().0.laplacians().map(|signs| unsafe { lend(this, signs, &[signs.len()]) })
    }

    fn row_type(&self) -> String {
        let rows = self.0.descriptors().view();
        format!("{} x {}", rows.width(), rows.element_type())
    }

    fn metric(&self) -> String {
        self.0.metric().to_string()
    }
}

#[pyfunction]
pub fn detect_features(
    device: &Bound<Device>,
    progress: Option<Py<PyAny>>,
    image: Input,
    keypoints: Option<PyReadonlyArray2<f32>>,
    settings: Settings,
) -> PyResult<Features> {
    let (detector, image, given) =
        (settings.detector()?, image.view()?, keypoints.as_ref().map(as_keypoints).transpose()?);
    let features = call(device, progress, |device| match given {
        Some(keypoints) => detector.describe(device, image, keypoints),
        None => detector.detect(device, image),
    });
    features.map(Features)
}

#[pyfunction]
pub fn batch_features(
    device: &Bound<Device>,
    progress: Option<Py<PyAny>>,
    images: Vec<Input>,
    settings: Settings,
) -> PyResult<Vec<Features>> {
    let (detector, images) = (settings.detector()?, images.iter().map(Input::view).collect::<PyResult<Vec<_>>>()?);
    Ok(call(device, progress, |device| detector.detect_batch(device, &images))?.into_iter().map(Features).collect())
}
