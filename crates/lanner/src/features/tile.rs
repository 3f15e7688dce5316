//! Cuts an image into tiles.

use std::ops::Range;

use lanner_gpu::Result;

use crate::parts::parts;

/// Ranges of x and of y.
pub type Area = [Range<usize>; 2];

pub fn pixels([xs, ys]: &Area) -> usize {
    xs.len() * ys.len()
}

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
    /// The tiles of a grid of about `counts` over an area of an image of this size. Inner edges are multiples of
    /// `alignment` from the area's corner.
    pub fn grid(area: &Area, size: [usize; 2], counts: [usize; 2], margin: usize, alignment: usize) -> Vec<Self> {
        let margin = margin.next_multiple_of(alignment);
        let [columns, rows] = [0, 1]
            .map(|axis| parts(area[axis].clone(), area[axis].len().div_ceil(counts[axis]).next_multiple_of(alignment)))
            .map(Vec::from_iter);
        let tile = |core: Area| Self {
            window: [0, 1].map(|axis| core[axis].start.saturating_sub(margin)..size[axis].min(core[axis].end + margin)),
            core,
        };
        rows.iter().flat_map(|ys| columns.iter().map(move |xs| tile([xs.clone(), ys.clone()]))).collect()
    }

    /// What `plan` makes of the first grid that it accepts. Each is finer along the cores' longer side, until that is
    /// shorter than the margin.
    pub fn fewest<T>(
        size: [usize; 2],
        margin: usize,
        alignment: usize,
        mut plan: impl FnMut(Vec<Self>) -> Result<T>,
    ) -> Result<T> {
        let mut counts = [1, 1];
        loop {
            let axis = usize::from(size[1] / counts[1] > size[0] / counts[0]);
            match plan(Self::grid(&size.map(|side| 0..side), size, counts, margin, alignment)) {
                Err(_) if size[axis] / counts[axis] >= margin.max(32) => counts[axis] += counts[axis].div_ceil(8),
                outcome => return outcome,
            }
        }
    }

    pub fn largest(grid: &[Self]) -> &Self {
        grid.iter().max_by_key(|tile| pixels(&tile.window)).expect("an image has a tile")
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
