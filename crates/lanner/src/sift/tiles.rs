//! Cuts an octave into tiles.

use std::ops::Range;

use super::method::{BORDER, WANDER, nearest};
use super::scales::ScaleSpace;
use crate::Keypoint;

/// A part of an octave, as ranges of x and of y.
///
/// The window is processed as if it were a whole image. What that gets wrong near its inner edges stays within the
/// margin, so features whose sites lie in the core are exact. Cores do not overlap, and cover the octave.
#[derive(Clone, Debug)]
pub struct Tile {
    pub core: [Range<usize>; 2],
    pub window: [Range<usize>; 2],
}

impl Tile {
    /// The tiles of a grid of about `counts`. Inner edges are multiples of `alignment`.
    pub fn grid(size: [usize; 2], counts: [usize; 2], margin: usize, alignment: usize) -> Vec<Self> {
        let margin = margin.next_multiple_of(alignment);
        let steps = [0, 1].map(|axis| size[axis].div_ceil(counts[axis]).next_multiple_of(alignment));
        let tile = |corner: [usize; 2]| {
            let span = |axis: usize, margin: usize| {
                corner[axis].saturating_sub(margin)..size[axis].min(corner[axis] + steps[axis] + margin)
            };
            Self { core: [span(0, 0), span(1, 0)], window: [span(0, margin), span(1, margin)] }
        };
        (0..size[1]).step_by(steps[1]).flat_map(|y| (0..size[0]).step_by(steps[0]).map(move |x| tile([x, y]))).collect()
    }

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

    /// The window's width and height.
    pub fn size(&self) -> [usize; 2] {
        [self.window[0].len(), self.window[1].len()]
    }

    /// The core, counted from the window's corner.
    pub fn local_core(&self) -> [Range<usize>; 2] {
        [0, 1]
            .map(|axis| self.core[axis].start - self.window[axis].start..self.core[axis].end - self.window[axis].start)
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
            let (x, y) = (pixel(keypoint.x, width), pixel(keypoint.y, height));
            let tile = tiles
                .partition_point(|tile| tile.core[1].end <= y || (tile.core[1].start <= y && tile.core[0].end <= x));
            assigned[tile].push(index);
        }
    }
    assigned
}
