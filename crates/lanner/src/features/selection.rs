//! Which features to keep, by rules that all detectors share.

use super::Keypoint;
use crate::array::{Rows, Shape};
use crate::error::require;
use crate::knn::cost::float_cost;
use crate::{ArrayView, ElementType, Result};

/// Past this, `f32` cannot hold a position to a quarter of a pixel.
pub const MAX_SIDE: usize = 1 << 21;
/// Spreading lays a grid with a cell for each so many features.
const FEATURES_PER_CELL: usize = 2;

#[derive(Clone, Copy)]
pub struct Selection<'a> {
    /// Of the image.
    pub size: [usize; 2],
    pub limit: Option<usize>,
    pub mask: Option<ArrayView<'a>>,
    pub spread: bool,
}

impl<'a> Selection<'a> {
    pub fn new(image: &ArrayView, limit: Option<usize>, mask: Option<ArrayView<'a>>, spread: bool) -> Result<Self> {
        let size @ [width, height] = [image.width(), image.height()];
        require!(width.min(height) > 0, "the image is empty: {width}x{height}");
        require!(
            width.max(height) <= MAX_SIDE,
            "the image is {width}x{height}, over the limit of {MAX_SIDE} on a side"
        );
        require!(limit != Some(0), "max_features is 0; leave it unset to keep every feature");
        require!(limit.is_some() || !spread, "spread chooses max_features of the features, but that is not set");
        if let Some(Shape { width: mask_width, height: mask_height, channels, element }) = mask.map(|mask| mask.shape) {
            require!(
                [mask_width, mask_height] == size,
                "the mask is {mask_width}x{mask_height} but the image is {width}x{height}"
            );
            require!(
                (channels, element) == (1, ElementType::U8),
                "the mask is {channels} x {element}, but must be 1 x u8"
            );
        }
        Ok(Self { size, limit, mask, spread })
    }

    /// Checks keypoints that are to be described.
    pub fn check_given(&self, keypoints: &[Keypoint]) -> Result<()> {
        let [width, height] = self.size;
        require!(
            self.mask.is_none() && self.limit.is_none(),
            "mask and max_features choose among detected keypoints, and cannot be used with given ones"
        );
        for (index, &Keypoint { x, y, size, angle, .. }) in keypoints.iter().enumerate() {
            let is_inside = (-0.5..=width as f32).contains(&x) && (-0.5..=height as f32).contains(&y);
            require!(is_inside, "keypoint {index} is at ({x}, {y}), outside the {width}x{height} image");
            require!((1e-3..=1e7).contains(&size), "keypoint {index} has size {size}, but it must be 0.001 to 1e7");
            require!(angle.is_finite(), "keypoint {index} has angle {angle}");
        }
        Ok(())
    }

    pub fn mask_rows(&self) -> lanner_gpu::Result<Option<Rows<'a>>> {
        self.mask.map(|mask| mask.rows()).transpose()
    }

    /// The indices of the keypoints to keep, at most `limit`, in rising order. Ties go to the lowest index.
    ///
    /// These are the strongest. Spreading takes the strongest of each cell of a grid first, then the second strongest of
    /// each, and so on.
    pub fn choose<'k>(
        &self,
        keypoints: impl ExactSizeIterator<Item = &'k Keypoint> + Clone,
        limit: usize,
    ) -> Vec<usize> {
        if keypoints.len() <= limit {
            return (0..keypoints.len()).collect();
        }
        let weakness = |keypoint: &Keypoint| u64::from(!float_cost(keypoint.response.to_bits()));
        let mut ranks: Vec<u64> = keypoints.clone().map(weakness).collect();
        if self.spread {
            let area = (self.size[0] * self.size[1]) as f64 / limit.div_ceil(FEATURES_PER_CELL).max(1) as f64;
            // Cells are square unless the image is thinner than one.
            let side = area.sqrt().max(area / self.size[0].min(self.size[1]) as f64);
            let counts = self.size.map(|length| (length as f64 / side).round().max(1.0) as usize);
            let cell = |keypoint: &Keypoint| {
                let pixel = nearest_pixel(keypoint, self.size);
                pixel[1] * counts[1] / self.size[1] * counts[0] + pixel[0] * counts[0] / self.size[0]
            };
            let mut by_cell: Vec<_> =
                keypoints.zip(&ranks).zip(0..).map(|((one, &rank), index)| (cell(one), rank, index)).collect();
            by_cell.sort_unstable();
            for own in by_cell.chunk_by(|a, b| a.0 == b.0) {
                own.iter().zip(0u64..).for_each(|(&(.., index), turn): (&(_, _, usize), _)| ranks[index] |= turn << 32);
            }
        }
        let mut sorted = ranks.clone();
        let (kept, &mut cut, _) = sorted.select_nth_unstable(limit);
        let (mut ties, mut chosen, mut count) =
            (kept.iter().filter(|&&rank| rank == cut).count(), vec![0; limit + 1], 0);
        for (index, &rank) in ranks.iter().enumerate() {
            let is_tie = rank == cut && ties > 0;
            (chosen[count], ties) = (index, ties - usize::from(is_tie));
            count += usize::from((rank < cut) | is_tie);
        }
        chosen.truncate(limit);
        chosen
    }
}

pub fn nearest_pixel(keypoint: &Keypoint, size: [usize; 2]) -> [usize; 2] {
    [((keypoint.x + 0.5) as usize).min(size[0] - 1), ((keypoint.y + 0.5) as usize).min(size[1] - 1)]
}

/// Whether the mask lets a point through.
pub fn is_unmasked(mask: Option<&Rows>, x: f32, y: f32) -> bool {
    mask.is_none_or(|mask| {
        let [x, y] = nearest_pixel(&Keypoint { x, y, ..Default::default() }, [mask.shape.width, mask.shape.height]);
        mask.row::<u8>(y)[x] != 0
    })
}
