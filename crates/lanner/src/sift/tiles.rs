//! The tiles of an octave.

use std::ops::Range;

use super::method::{BORDER, WANDER, nearest};
use super::scales::ScaleSpace;
use crate::Keypoint;
use crate::features::tile::Tile;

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

/// The octave that describes a keypoint, and its nearest pixel there.
pub fn place_of(keypoint: &Keypoint, scales: &ScaleSpace) -> (usize, [usize; 2]) {
    let octave = scales.place_of(keypoint.size).0;
    let pixel =
        |position: f32, side: usize| nearest(position * 2.0 / (1 << octave) as f32).clamp(0, side as i32 - 1) as usize;
    let [width, height] = scales.size(octave);
    (octave, [pixel(keypoint.x, width), pixel(keypoint.y, height)])
}
