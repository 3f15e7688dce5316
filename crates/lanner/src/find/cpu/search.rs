//! Scores a run of poses at each pixel of a block, a vector of pixels at a time, and finds the peaks.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::find::method::{ANGLE_MARGIN, Grid, Guess, MAX_SEARCH_POINTS, RUN, pose_of, run_length, search_point};
use crate::find::pyramid::PAD;

/// A block has a rim of one pixel, against which its core's peaks are checked.
const BLOCK: usize = 64;
pub const BLOCK_CORE: usize = BLOCK - 2;
/// Vectors that are summed together.
const VECTORS: usize = 4;
/// A row's last vectors may spill into the next, and a map's into one more.
const MAP: usize = BLOCK * (BLOCK + 1);
pub const MAP_BYTES: usize = 4 * MAP * RUN as usize;

pub struct Searcher<'a> {
    pub pyramid: &'a [u32],
    pub words: &'a [u32],
    pub grid: &'a Grid,
}

/// The points of one pose.
struct Points {
    /// From the top left of their bounds.
    offsets: [u32; MAX_SEARCH_POINTS],
    /// They have a mean of 0 and a norm of 1.
    weights: [f32; MAX_SEARCH_POINTS],
    /// The least and the greatest x and y, from the pivot.
    bounds: [[i32; 2]; 2],
}

#[inline(always)]
fn vector<S: Simd>(simd: S, values: &[f32], first: usize) -> S::f32s {
    S::f32s::from_slice(simd, &values[first..][..S::f32s::LEN])
}

impl Searcher<'_> {
    #[inline(always)]
    pub fn peaks<S: Simd>(&self, simd: S, block: [usize; 2], run: u32, maps: &mut [f32]) -> Vec<Guess> {
        let (grid, poses) = (self.grid, run_length(self.grid, run) as usize);
        let corner = [grid.left as usize + block[0] * BLOCK_CORE, grid.top as usize + block[1] * BLOCK_CORE];
        let core = [grid.right as usize - corner[0], grid.bottom as usize - corner[1]].map(|side| side.min(BLOCK_CORE));
        for (step, map) in maps.chunks_exact_mut(MAP).take(poses).enumerate() {
            let (angle, scale) = pose_of(grid, run, step as u32);
            self.score(simd, &self.points(angle, scale), corner.map(|at| at as i32 - 1), core, map);
        }
        let mut peaks = Vec::new();
        for step in 0..poses {
            let (map, (angle, scale)) = (&maps[step * MAP..][..MAP], pose_of(grid, run, step as u32));
            for row in 1..=core[1] {
                let mut columns = peak_columns(simd, map, row, grid.threshold) & ((1 << core[0]) - 1);
                while columns != 0 {
                    let column = 1 + columns.trailing_zeros() as usize;
                    columns &= columns - 1;
                    let (first, score) = ((row - 1) * BLOCK + column - 1, map[row * BLOCK + column]);
                    let is_higher = |other: usize| {
                        (0..9)
                            .any(|cell| maps[other * MAP + first + cell / 3 * BLOCK + cell % 3] > score + ANGLE_MARGIN)
                    };
                    if !((step > 0 && is_higher(step - 1)) || (step + 1 < poses && is_higher(step + 1))) {
                        let [x, y] = [corner[0] + column - 1, corner[1] + row - 1].map(|at| at as f32 * grid.unit);
                        peaks.push(Guess { x, y, angle, scale, score });
                    }
                }
            }
        }
        peaks
    }

    #[inline(always)]
    fn points(&self, angle: f32, scale: f32) -> Points {
        let count = (self.grid.count as usize).min(MAX_SEARCH_POINTS);
        let (mut places, mut weights) = ([[0; MAX_SEARCH_POINTS]; 2], [0.0; MAX_SEARCH_POINTS]);
        assert!(!self.words.is_empty());
        for point in 0..count {
            (places[0][point], places[1][point], weights[point]) =
                search_point(self.words, self.grid, point as u32, angle, scale);
        }
        let mean = weights[..count].iter().sum::<f32>() / count as f32;
        let norm = weights[..count].iter().map(|weight| (weight - mean).powi(2)).sum::<f32>().sqrt().max(1e-18);
        weights[..count].iter_mut().for_each(|weight| *weight = (*weight - mean) / norm);
        let ends =
            |axis: usize| places[axis][..count].iter().fold([0, 0], |[least, most], &at| [at.min(least), at.max(most)]);
        let (bounds, mut offsets) = ([ends(0), ends(1)], [0; MAX_SEARCH_POINTS]);
        for (point, offset) in offsets[..count].iter_mut().enumerate() {
            let [x, y] = [(places[0][point] - bounds[0][0]) as u32, (places[1][point] - bounds[1][0]) as u32];
            *offset = y.wrapping_mul(self.grid.scene.pitch).wrapping_add(x);
        }
        Points { offsets, weights, bounds }
    }

    /// Fills a map whose first pixel is at `corner`. Where a point would be off the scene, the score is -1.
    #[inline(always)]
    fn score<S: Simd>(&self, simd: S, points: &Points, corner: [i32; 2], core: [usize; 2], map: &mut [f32]) {
        let (plane, count, lanes) = (&self.grid.scene, self.grid.count as usize, S::f32s::LEN);
        let fitting = |axis: usize| -> Range<i32> {
            let ([least, most], side) = (points.bounds[axis], plane.size()[axis] as i32);
            corner[axis].max(-least - PAD as i32)..(corner[axis] + core[axis] as i32 + 2).min(side + PAD as i32 - most)
        };
        let (xs, ys) = (fitting(0), fitting(1));
        map.fill(-1.0);
        let farthest = points.offsets[..count].iter().copied().max().unwrap_or(0) as usize;
        for y in ys.filter(|_| !xs.is_empty()) {
            let row = &mut map[(y - corner[1]) as usize * BLOCK + (xs.start - corner[0]) as usize..];
            for x in (0..xs.len()).step_by(VECTORS * lanes) {
                let first = plane.first as i32
                    + (y + points.bounds[1][0]) * plane.pitch as i32
                    + xs.start
                    + points.bounds[0][0];
                let pixels: &[f32] =
                    bytemuck::cast_slice(&self.pyramid[first as usize + x..][..farthest + VECTORS * lanes]);
                let origins: [S::f32s; VECTORS] = std::array::from_fn(
                    #[inline(always)]
                    |index| vector(simd, pixels, points.offsets[0] as usize + index * lanes),
                );
                let mut sums = [[S::f32s::splat(simd, 0.0); 3]; VECTORS];
                for (&offset, &weight) in points.offsets[..count].iter().zip(&points.weights) {
                    let pixels = &pixels[offset as usize..][..VECTORS * lanes];
                    for (index, [product, sum, squares]) in sums.iter_mut().enumerate() {
                        let value = vector(simd, pixels, index * lanes) - origins[index];
                        (*product, *sum, *squares) =
                            (value.mul_add(weight, *product), *sum + value, value.mul_add(value, *squares));
                    }
                }
                for (index, [product, sum, squares]) in sums.into_iter().enumerate() {
                    let spread = (squares - sum * (count as f32).recip() * sum).max(1e-36);
                    (product / spread.sqrt()).store_slice(&mut row[x + index * lanes..][..lanes]);
                }
            }
            row[xs.len()..xs.len().next_multiple_of(VECTORS * lanes)].fill(-1.0);
        }
    }
}

/// A bit for each pixel of a row's core that is above its neighbours. Of equal ones the first is.
#[inline(always)]
fn peak_columns<S: Simd>(simd: S, map: &[f32], row: usize, threshold: f32) -> u64 {
    let mut columns = 0;
    for column in (0..BLOCK).step_by(S::f32s::LEN) {
        let (above, level, below) = ((row - 1) * BLOCK + column, row * BLOCK + column, (row + 1) * BLOCK + column);
        let score = vector(simd, map, level + 1);
        if score.simd_ge(threshold).any_true() {
            let before = vector(simd, map, above).max(vector(simd, map, above + 1)).max(vector(simd, map, above + 2));
            let after = vector(simd, map, below).max(vector(simd, map, below + 1)).max(vector(simd, map, below + 2));
            let is_peak = score.simd_gt(before.max(vector(simd, map, level)))
                & score.simd_ge(after.max(vector(simd, map, level + 2)).max(threshold));
            columns |= is_peak.to_bitmask() << column;
        }
    }
    columns
}
