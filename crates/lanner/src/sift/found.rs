//! Joins the features of all tiles into one result.

use super::{DESCRIPTOR_BYTES, Request};
use crate::array::Shape;
use crate::features::selection::is_unmasked;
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

/// Orders the features, applies the mask, and keeps the strongest.
pub fn collect(request: &Request, tiles: Vec<Vec<Found>>) -> Result<Features> {
    let mask = request.selection.mask_rows()?;
    let unmasked =
        tiles.iter().flatten().filter(|found| is_unmasked(mask.as_ref(), found.keypoint.x, found.keypoint.y));
    let mut ranked: Vec<_> = unmasked.map(|found| (found.rank(), found)).collect();
    ranked.sort_by_key(|entry| entry.0);
    let all: Vec<&Found> = ranked.into_iter().map(|entry| entry.1).collect();
    let kept = request
        .selection
        .choose(all.iter().map(|found| &found.keypoint), request.options.max_features.unwrap_or(usize::MAX));

    let shape = Shape::plane(DESCRIPTOR_BYTES, kept.len(), ElementType::U8);
    let descriptors = Array::build(shape, |rows: &mut [[u8; DESCRIPTOR_BYTES]]| {
        rows.iter_mut().zip(&kept).for_each(|(row, &index)| *row = all[index].descriptor);
    });
    Ok(Features {
        keypoints: kept.iter().map(|&index| all[index].keypoint).collect::<Vec<_>>().into(),
        descriptors,
        metric: crate::Metric::L2,
        laplacians: None,
    })
}
