//! Cuts an image into tiles.

use std::ops::Range;

/// Ranges of x and of y.
pub type Area = [Range<usize>; 2];

/// A part of an image.
///
/// The window is processed as if it were the whole. What that gets wrong near its inner edges stays within the
/// margin, so features whose sites lie in the core are exact. Cores do not overlap, and cover the image.
#[derive(Clone, Debug)]
pub struct Tile {
    pub core: Area,
    pub window: Area,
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

    /// A finer grid, cut along the cores' longer side; or none if that is already shorter than `least`.
    pub fn finer(size: [usize; 2], mut counts: [usize; 2], least: usize) -> Option<[usize; 2]> {
        let axis = usize::from(size[1] / counts[1] > size[0] / counts[0]);
        let has_room = size[axis] / counts[axis] >= least;
        counts[axis] += counts[axis].div_ceil(4);
        has_room.then_some(counts)
    }

    /// The tile of a grid whose core has this pixel.
    pub fn owner(grid: &[Self], [x, y]: [usize; 2]) -> usize {
        grid.partition_point(|tile| tile.core[1].end <= y || (tile.core[1].start <= y && tile.core[0].end <= x))
    }

    /// The window's width and height.
    pub fn size(&self) -> [usize; 2] {
        [self.window[0].len(), self.window[1].len()]
    }

    /// The core, counted from the window's corner.
    pub fn local_core(&self) -> Area {
        [0, 1]
            .map(|axis| self.core[axis].start - self.window[axis].start..self.core[axis].end - self.window[axis].start)
    }
}
