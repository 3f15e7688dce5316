use fearless_simd::dispatch;

use super::descriptors::{Survey, is_usable, narrow};
use super::{Descriptors, Metric};
use crate::array::Shape;
use crate::array::survey::extent;
use crate::error::require;
use crate::stored::Stored;
use crate::{Array, Device, ElementType, Error, Keypoint, Result};

/// The descriptors of one image or many, joined, checked and put on a device once. Any number of threads may search
/// it at the same time.
///
/// ```
/// use lanner::{ArrayView, Device, TrainSet, knn};
///
/// let device = Device::new("cpu")?;
/// let train = TrainSet::new(&device, [ArrayView::new(&[10u8, 20], 1, 2)?, ArrayView::new(&[30u8, 40], 1, 2)?])?;
/// let nearest = knn(&device, ArrayView::new(&[38u8], 1, 1)?, &train, &Default::default())?.indices()?[0];
/// assert_eq!(train.locate(nearest as usize), Some((1, 1)));
/// # Ok::<(), lanner::Error>(())
/// ```
pub struct TrainSet {
    rows: Array,
    survey: Option<Survey>,
    metric: Option<Metric>,
    keypoints: Option<Stored<Keypoint>>,
    starts: Vec<u32>,
}

impl TrainSet {
    /// Copies the images' rows, one image after another. They stay on the host, and stream through each search, if
    /// they would leave a GPU less than half of its memory limit.
    pub fn new<'a>(device: &Device, images: impl IntoIterator<Item: Into<Descriptors<'a>>>) -> Result<Self> {
        let images: Vec<Descriptors> = images.into_iter().map(Into::into).collect();
        let first = images.first().ok_or_else(|| Error::InvalidInput("a train set needs at least one image".into()))?;
        let (row_type, metric) = (first.row_type("image 0")?, images.iter().find_map(|image| image.metric));
        let (mut starts, mut height) = (Vec::new(), 0);
        for (index, image) in images.iter().enumerate() {
            let own_type = image.row_type(&format!("image {index}"))?;
            require!(own_type == row_type, "image 0 has rows of {row_type} but image {index} has rows of {own_type}");
            if let (Some(metric), Some(own)) = (metric, image.metric) {
                require!(own == metric, "image {index} is compared by {own}, but an earlier image by {metric}");
            }
            starts.push(height as u32);
            height += image.len();
        }
        require!(height <= i32::MAX as usize, "the images have {height} rows, over the limit of 2^31 - 1");

        let sources = images.iter().map(|image| image.rows.rows()).collect::<lanner_gpu::Result<Vec<_>>>()?;
        let rows = Array::join(Shape { height, ..first.rows.shape }, sources.iter().flat_map(|rows| rows.runs()));
        let mut survey = None;
        if first.rows.element_type() == ElementType::F32 {
            let floats = rows.view().rows()?;
            let peak = dispatch!(device.simd_level(), _ => extent(floats)).peak();
            if !is_usable(peak) {
                images.iter().zip(0..).try_for_each(|(image, index)| image.check_values(&format!("image {index}")))?;
            }
            let mut bytes = Array::zeros(Shape { element: ElementType::U8, ..floats.shape });
            let is_exact = dispatch!(device.simd_level(), _ => narrow(floats, bytes.values_mut()));
            survey = Some(Survey { peak, bytes: is_exact.then(|| device.keep_if_roomy(bytes)).transpose()? });
        }
        // Floats that are all bytes are needed only for queries that are not.
        let has_bytes = survey.as_ref().is_some_and(|survey| survey.bytes.is_some());
        let rows = if has_bytes { rows } else { device.keep_if_roomy(rows)? };

        let keypoints: Option<Vec<_>> = images.iter().map(|image| image.keypoints.map(Stored::host)).collect();
        let keypoints = keypoints.map(|lists| lists.into_iter().collect::<lanner_gpu::Result<Vec<_>>>()).transpose()?;
        Ok(Self { rows, survey, metric, keypoints: keypoints.map(|lists| lists.concat().into()), starts })
    }

    /// The number of rows in all images.
    pub fn len(&self) -> usize {
        self.rows.view().height()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The first row of each image.
    pub fn starts(&self) -> &[u32] {
        &self.starts
    }

    /// The image that a row belongs to, and the row's index in it.
    pub fn locate(&self, row: usize) -> Option<(usize, usize)> {
        (row < self.len()).then(|| locate(&self.starts, row as u32)).map(|(image, row)| (image as usize, row as usize))
    }
}

pub fn locate(starts: &[u32], row: u32) -> (u32, u32) {
    let image = starts.partition_point(|&start| start <= row) - 1;
    (image as u32, row - starts[image])
}

impl<'a> From<&'a TrainSet> for Descriptors<'a> {
    fn from(TrainSet { rows, survey, metric, keypoints, starts }: &'a TrainSet) -> Self {
        Self { survey: survey.as_ref(), metric: *metric, keypoints: keypoints.as_ref(), starts, ..rows.into() }
    }
}

impl std::fmt::Debug for TrainSet {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("TrainSet").field("rows", &self.rows).field("images", &self.starts.len()).finish()
    }
}
