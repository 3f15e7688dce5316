//! The settings classes of `_settings.py`.

use lanner::{Detector, OrbOptions, SiftOptions, SurfOptions};
use pyo3::prelude::*;

use crate::arrays::Input;
use crate::calls::{exception, unsigned};

#[derive(FromPyObject)]
struct Shared<'py> {
    kind: String,
    max_features: Option<i128>,
    mask: Option<Input<'py>>,
    spread: bool,
    white_level: Option<f32>,
}

pub struct Settings<'py> {
    shared: Shared<'py>,
    own: Bound<'py, PyAny>,
}

impl<'py> FromPyObject<'_, 'py> for Settings<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Ok(Self { shared: object.extract()?, own: object.to_owned() })
    }
}

impl Settings<'_> {
    pub fn detector(&self) -> PyResult<Detector<'_>> {
        let Shared { ref kind, max_features, ref mask, spread, white_level } = self.shared;
        let mask = mask.as_ref().map(Input::view).transpose()?;
        let max_features = max_features.map(|count| unsigned("max_features", count)).transpose()?;
        let integer = |name| self.own.getattr(name)?.extract::<i128>();
        let count = |name| unsigned::<usize>(name, integer(name)?);
        let number = |name| self.own.getattr(name)?.extract::<f32>();
        let flag = |name| self.own.getattr(name)?.is_truthy();
        Ok(match kind.as_str() {
            "orb" => Detector::Orb(OrbOptions {
                max_features: max_features.unwrap_or(usize::MAX),
                mask,
                spread,
                scale_factor: number("scale_factor")?,
                levels: count("levels")?,
                edge_threshold: count("edge_threshold")?,
                first_level: count("first_level")?,
                wta_k: count("wta_k")?,
                score: self.own.getattr("score")?.extract::<String>()?.parse().map_err(exception)?,
                patch_size: count("patch_size")?,
                fast_threshold: unsigned("fast_threshold", integer("fast_threshold")?)?,
                white_level,
            }),
            "surf" => Detector::Surf(SurfOptions {
                hessian_threshold: number("hessian_threshold")?,
                max_features,
                mask,
                spread,
                octaves: count("octaves")?,
                layers: count("layers")?,
                extended: flag("extended")?,
                upright: flag("upright")?,
                white_level,
            }),
            _ => Detector::Sift(SiftOptions {
                max_features,
                mask,
                spread,
                layers: count("layers")?,
                contrast_threshold: number("contrast_threshold")?,
                edge_threshold: number("edge_threshold")?,
                sigma: number("sigma")?,
                root: flag("root")?,
                white_level,
                keep_unsettled: flag("keep_unsettled")?,
            }),
        })
    }
}
