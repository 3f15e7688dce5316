//! Takes a tile through the stages. Before each, the windows that are left are covered anew by the fewest vectors.
//!
//! A vector of neighbours costs about as much as one window that is gathered from afar, so vectors start at any column
//! but never skip one.

use fearless_simd::prelude::*;

use super::ROWS;
use super::features::{Feature, Windows};
use super::tile::Tile;
use crate::cascade::model::{Model, Stage};

/// A bit for each window in a row of a tile.
pub type Row = u128;

/// Vectors that share the reading of each node.
const TOGETHER: usize = 4;

#[derive(Clone, Copy)]
struct Run {
    column: usize,
    row: usize,
}

/// Scans the tiles of a band from left to right.
pub struct Scan<'a> {
    model: &'a Model,
    /// For each row, whether the next tile's first window is skipped.
    skips_first: Vec<bool>,
    runs: Vec<Run>,
}

impl<'a> Scan<'a> {
    pub fn new(model: &'a Model, rows: usize) -> Self {
        Self { model, skips_first: vec![false; rows], runs: Vec::new() }
    }

    /// `keep` gets the column, row and confidence of each window that passes. `F` is the cascade's kind.
    #[inline(always)]
    pub fn run<S: Simd, F: Feature>(
        &mut self,
        simd: S,
        tile: &Tile,
        mut alive: [Row; ROWS],
        keep: &mut dyn FnMut(usize, usize, f64),
    ) {
        let (model, lanes) = (self.model, Row::MAX >> (Row::BITS as usize - S::i32s::LEN));
        let mut all_sums = Vec::with_capacity(ROWS * Row::BITS as usize / S::i32s::LEN);
        for (index, stage) in model.stages.iter().enumerate() {
            self.runs.clear();
            for (row, mut left) in alive.into_iter().enumerate() {
                while left != 0 {
                    self.runs.push(Run { column: left.trailing_zeros() as usize, row });
                    left &= !(lanes << left.trailing_zeros());
                }
            }
            let (before, (groups, rest)) = (alive, self.runs.as_chunks::<TOGETHER>());
            all_sums.clear();
            for runs in groups {
                all_sums.extend(sums::<S, F, TOGETHER>(simd, model, stage, tile, runs));
            }
            for &run in rest {
                all_sums.extend(sums::<S, F, 1>(simd, model, stage, tile, &[run]));
            }
            for (run, &[high, low]) in self.runs.iter().zip(&all_sums) {
                let falls = (high + (low >> model.low_bits)).simd_lt(0);
                alive[run.row] &= !(Row::from(falls.to_bitmask()) << run.column);
            }
            if index == 0 {
                for ((alive, before), skips_first) in alive.iter_mut().zip(before).zip(&mut self.skips_first) {
                    *alive &= !skipped(before & !*alive, tile.program.layout.columns, skips_first);
                }
            }
            if alive == [0; ROWS] {
                return;
            }
        }
        for (&Run { column, row }, [high, low]) in self.runs.iter().zip(all_sums) {
            for lane in (0..S::i32s::LEN).filter(|&lane| alive[row] >> column >> lane & 1 != 0) {
                keep(column + lane, row, model.confidence([high.as_slice()[lane], low.as_slice()[lane]]));
            }
        }
    }
}

/// OpenCV skips the window after one that it saw the first stage reject. So in a series of rejections, every other one
/// counts, from the first on.
#[inline(always)]
fn skipped(rejected: Row, columns: usize, skips_first: &mut bool) -> Row {
    const EVEN: Row = Row::MAX / 3;
    let first = Row::from(*skips_first);
    let rejected = rejected & !first;
    // Adding its first bit clears a series.
    let from_even = rejected & !rejected.wrapping_add(rejected & !(rejected << 1) & EVEN);
    let counted = (from_even & EVEN) | (rejected & !from_even & !EVEN);
    *skips_first = counted >> (columns - 1) != 0;
    counted << 1 | first
}

/// The high and low words of a stage's sums.
#[inline(always)]
fn sums<S: Simd, F: Feature, const N: usize>(
    simd: S,
    model: &Model,
    stage: &Stage,
    tile: &Tile,
    runs: &[Run; N],
) -> [[S::i32s; 2]; N] {
    let nodes: &[F] = bytemuck::cast_slice(&tile.program.nodes);
    let mut windows = [Windows::at(simd, tile, runs[0].column, runs[0].row); N];
    for (windows, run) in windows.iter_mut().zip(runs) {
        *windows = Windows::at(simd, tile, run.column, run.row);
    }
    let mut sums = [[S::i32s::splat(simd, stage.start[0]), S::i32s::splat(simd, stage.start[1])]; N];
    let everywhere = [S::mask32s::splat(simd, true); N];
    if !model.has_branches() {
        for &node in &nodes[stage.roots.clone()] {
            // SAFETY: the node is one of the tile's program, whose kind `F` is.
            unsafe { visit(node, &windows, everywhere, &mut sums) };
        }
        return sums;
    }
    let mut waiting = Vec::new();
    for root in stage.roots.clone() {
        let mut current = Some((root, everywhere));
        while let Some((node, mut reached)) = current {
            // SAFETY: as above.
            let left = unsafe { visit(nodes[node], &windows, reached, &mut sums) };
            for index in 0..N {
                reached[index] ^= left[index];
            }
            current = match model.nodes[node].next.map(usize::from) {
                [0, 0] => waiting.pop(),
                [next, 0] => Some((next, left)),
                [0, next] => Some((next, reached)),
                [next, other] => {
                    waiting.push((other, reached));
                    Some((next, left))
                }
            };
        }
    }
    sums
}

/// Adds a node's gain where it is reached and goes left, and gives those places.
///
/// # Safety
/// The node is from the program of the windows' tile.
#[inline(always)]
unsafe fn visit<S: Simd, const N: usize>(
    node: impl Feature,
    windows: &[Windows<S>; N],
    mut reached: [S::mask32s; N],
    sums: &mut [[S::i32s; 2]; N],
) -> [S::mask32s; N] {
    for index in 0..N {
        // SAFETY: the caller's.
        reached[index] &= unsafe { node.goes_left(&windows[index]) };
        for (sum, gain) in sums[index].iter_mut().zip(node.gain()) {
            *sum = reached[index].select(*sum + gain, *sum);
        }
    }
    reached
}
