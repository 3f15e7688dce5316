use bytemuck::{Pod, Zeroable};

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
}

impl Features {
    /// Joins keypoints and descriptors made elsewhere, or stored earlier. Their metric is [`Metric::L2`].
    pub fn new(keypoints: Vec<Keypoint>, descriptors: Array) -> Result<Self> {
        let (count, rows) = (keypoints.len(), descriptors.view().height());
        require!(count == rows, "there are {count} keypoints but {rows} rows of descriptors");
        for (index, Keypoint { x, y, .. }) in keypoints.iter().enumerate() {
            require!(x.is_finite() && y.is_finite(), "keypoint {index} is at ({x}, {y}), which is not finite");
        }
        Ok(Self { keypoints: keypoints.into(), descriptors, metric: Metric::L2 })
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
}

impl std::fmt::Debug for Features {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Features").field("descriptors", &self.descriptors).finish_non_exhaustive()
    }
}

/// The indices of the `limit` strongest keypoints, in rising order. Ties go to the lowest index.
pub fn strongest(responses: &[f32], limit: usize) -> Vec<usize> {
    let mut indices: Vec<usize> = (0..responses.len()).collect();
    if limit < indices.len() {
        indices.select_nth_unstable_by(limit, |&a, &b| responses[b].total_cmp(&responses[a]).then(a.cmp(&b)));
        indices.truncate(limit);
        indices.sort_unstable();
    }
    indices
}
