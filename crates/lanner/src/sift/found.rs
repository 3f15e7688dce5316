//! Joins the features of all tiles into one result.

use super::method::nearest;
use super::{DESCRIPTOR_BYTES, Request};
use crate::array::{Rows, Shape};
use crate::features::strongest;
use crate::{Array, ElementType, Features, Keypoint, Result};

/// A feature from one tile.
pub struct Found {
    /// The site's octave, layer, row and column, or a given keypoint's index. A site's features stay in their order.
    pub order: [usize; 4],
    pub keypoint: Keypoint,
    pub descriptor: [u8; DESCRIPTOR_BYTES],
}

impl Found {
    /// The order in one comparison.
    pub fn rank(&self) -> u128 {
        self.order.iter().fold(0, |rank, &part| rank << 32 | part as u128)
    }
}

/// Whether the mask lets a point through.
pub fn is_unmasked(mask: Option<&Rows>, x: f32, y: f32) -> bool {
    mask.is_none_or(|mask| mask.row::<u8>(nearest(y) as usize)[nearest(x) as usize] != 0)
}

/// Orders the features, applies the mask, and keeps the strongest.
pub fn collect(request: &Request, tiles: Vec<Vec<Found>>) -> Result<Features> {
    let mask = request.options.mask.map(|mask| mask.rows()).transpose()?;
    let unmasked =
        tiles.iter().flatten().filter(|found| is_unmasked(mask.as_ref(), found.keypoint.x, found.keypoint.y));
    let mut ranked: Vec<_> = unmasked.map(|found| (found.rank(), found)).collect();
    ranked.sort_by_key(|entry| entry.0);
    let all: Vec<&Found> = ranked.into_iter().map(|entry| entry.1).collect();
    let responses: Vec<f32> = all.iter().map(|found| found.keypoint.response).collect();
    let kept = strongest(&responses, request.options.max_features.unwrap_or(usize::MAX));

    let shape = Shape::plane(DESCRIPTOR_BYTES, kept.len(), ElementType::U8);
    let descriptors = Array::build(shape, |rows: &mut [[u8; DESCRIPTOR_BYTES]]| {
        rows.iter_mut().zip(&kept).for_each(|(row, &index)| *row = all[index].descriptor);
    });
    Ok(Features {
        keypoints: kept.iter().map(|&index| all[index].keypoint).collect::<Vec<_>>().into(),
        descriptors,
        metric: crate::Metric::L2,
    })
}
