//! Keypoints and descriptors, and what their detectors share.

pub(crate) mod call;
pub(crate) mod cpu;
mod detector;
pub(crate) mod found;
pub(crate) mod gpu;
#[cfg(feature = "kernel-source")]
pub(crate) mod kernels;
pub(crate) mod leaders;
pub(crate) mod selection;
pub(crate) mod site;
pub(crate) mod tile;

use bytemuck::{Pod, Zeroable};

pub use self::detector::Detector;
use crate::error::require;
use crate::stored::Stored;
use crate::{Array, Metric, Result};

/// Where a feature is, how large it is and which way it points.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Keypoint {
    /// The column. The centre of the first pixel is 0.
    pub x: f32,
    /// The row.
    pub y: f32,
    /// The diameter in pixels.
    pub size: f32,
    /// Degrees from 0 up to 360, clockwise on screen.
    pub angle: f32,
    /// The detector's strength. Larger is stronger.
    pub response: f32,
}

/// Floats in a [`Keypoint`], for kernels.
#[cfg(feature = "kernel-source")]
pub const KEYPOINT_WORDS: usize = size_of::<Keypoint>() / 4;

/// Keypoints with one row of descriptors each.
pub struct Features {
    pub(crate) keypoints: Stored<Keypoint>,
    pub(crate) descriptors: Array,
    pub(crate) metric: Metric,
    pub(crate) laplacians: Option<Vec<i8>>,
}

impl Features {
    /// Joins keypoints and descriptors made elsewhere, or stored earlier. Their metric is [`Metric::L2`].
    pub fn new(keypoints: Vec<Keypoint>, descriptors: Array) -> Result<Self> {
        let (count, rows) = (keypoints.len(), descriptors.view().height());
        require!(count == rows, "there are {count} keypoints but {rows} rows of descriptors");
        for (index, Keypoint { x, y, .. }) in keypoints.iter().enumerate() {
            require!(x.is_finite() && y.is_finite(), "keypoint {index} is at ({x}, {y}), which is not finite");
        }
        Ok(Self { keypoints: keypoints.into(), descriptors, metric: Metric::L2, laplacians: None })
    }

    /// Frees their memory on a GPU.
    pub(crate) fn into_host(self) -> Result<Self> {
        Ok(Self { keypoints: self.keypoints.into_host()?.into(), descriptors: self.descriptors.into_host()?, ..self })
    }

    /// Described keypoints come back just as they were given.
    pub(crate) fn with_keypoints(self, given: &[Keypoint]) -> Self {
        Self { keypoints: given.to_vec().into(), ..self }
    }

    /// The same features, to be matched by another metric.
    pub fn with_metric(self, metric: Metric) -> Self {
        Self { metric, ..self }
    }

    /// How the descriptors are compared, unless a call says otherwise.
    pub fn metric(&self) -> Metric {
        self.metric
    }

    /// The number of features.
    pub fn len(&self) -> usize {
        self.keypoints.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The keypoints, copied from the GPU on first use.
    pub fn keypoints(&self) -> Result<&[Keypoint]> {
        Ok(self.keypoints.host()?)
    }

    /// The descriptors, one row for each keypoint.
    pub fn descriptors(&self) -> &Array {
        &self.descriptors
    }

    /// For features that SURF has detected, the sign of each Laplacian: 1 for a dark blob, and -1 for a light one.
    pub fn laplacians(&self) -> Option<&[i8]> {
        self.laplacians.as_deref()
    }
}

impl std::fmt::Debug for Features {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Features").field("descriptors", &self.descriptors).finish_non_exhaustive()
    }
}
