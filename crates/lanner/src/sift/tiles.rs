//! The tiles of an octave.

use std::ops::Range;

use super::method::{BORDER, WANDER, nearest};
use super::scales::ScaleSpace;
use crate::Keypoint;
pub use crate::features::tile::Tile;

impl Tile {
    /// The same tile, `octaves` further on.
    pub fn halved(&self, octaves: usize) -> Self {
        let halve =
            |ranges: &[Range<usize>; 2]| ranges.clone().map(|range| range.start >> octaves..range.end >> octaves);
        Self { core: halve(&self.core), window: halve(&self.window) }
    }

    /// Whether this tile's core gives pixels to the window of a tile of the next octave.
    pub fn feeds(&self, next: &Self) -> bool {
        self.core.iter().zip(&next.window).all(|(own, theirs)| own.start / 2 < theirs.end && theirs.start < own.end / 2)
    }

    /// Where, counted from the window's corner, an extremum may lie that settles in the core.
    pub fn search_area(&self) -> [Range<usize>; 2] {
        let (core, size, wander, border) = (self.local_core(), self.size(), WANDER as usize, BORDER as usize);
        [0, 1].map(|axis| {
            core[axis].start.saturating_sub(wander).max(border)
                ..(core[axis].end + wander).min(size[axis].saturating_sub(border))
        })
    }
}

/// For each tile of octave `octaves.start`, the indices of the keypoints that it describes.
pub fn assign(keypoints: &[Keypoint], scales: &ScaleSpace, octaves: Range<usize>, tiles: &[Tile]) -> Vec<Vec<usize>> {
    let mut assigned = vec![Vec::new(); tiles.len()];
    for (index, keypoint) in keypoints.iter().enumerate() {
        let octave = scales.place_of(keypoint.size).0;
        if octaves.contains(&octave) {
            let pixel = |position: f32, side: usize| {
                (nearest(position * 2.0 / (1 << octave) as f32).clamp(0, side as i32 - 1) as usize)
                    << (octave - octaves.start)
            };
            let [width, height] = scales.size(octave);
            assigned[Tile::owner(tiles, [pixel(keypoint.x, width), pixel(keypoint.y, height)])].push(index);
        }
    }
    assigned
}
