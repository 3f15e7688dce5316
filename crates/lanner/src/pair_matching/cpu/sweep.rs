//! The claims of some queries. All their sketches are compared, and only the rows that could matter are measured.

use fearless_simd::prelude::*;

use super::sketch::{Sketcher, TILE_ROWS, Tile, WORDS};
use crate::array::Rows;
use crate::device::dot::{Dot, DotWork};
use crate::knn::cost::MISSING;
use crate::knn::cpu::{cost, set_bits};
use crate::matching::rule::is_far_ahead;
use crate::pair_matching::{MEASURE, Request};

/// Queries that take a tile while it is in the first-level cache, and those that share each load from it.
pub const QUERIES: usize = 32;
const IN_REGISTERS: usize = 4;
const MOST_LANES: usize = 16;

/// For one tile, room for each query's least bound in each lane.
pub type Minima = [[i32; MOST_LANES]; QUERIES];

type Sketch = [i32; WORDS + 1];

#[derive(Clone, Copy)]
pub struct Set<'a> {
    pub rows: Rows<'a>,
    /// The last row fills the last tile.
    pub tiles: &'a [Tile],
}

pub struct Sweep<'a> {
    pub request: &'a Request<'a>,
    pub sketcher: &'a Sketcher,
    pub sets: [Set<'a>; 2],
    /// Rows of the first set, each with the row of the second that it is found to claim, or `MISSING`.
    pub claims: &'a mut [[u32; 2]],
    pub minima: &'a mut [i32],
}

impl DotWork for Sweep<'_> {
    #[inline(always)]
    fn run<S: Simd, const VECTORS: usize>(self, simd: S, dot: impl Dot<S>) {
        let (Self { request, sketcher, sets: [own, other], claims, minima }, lanes) = (self, S::i32s::LEN);
        let pitch = other.tiles.len() * lanes;
        for claims in claims.chunks_mut(QUERIES) {
            let mut sketches = [Sketch::default(); QUERIES];
            for (sketch, &[row, _]) in sketches.iter_mut().zip(&*claims) {
                for (word, words) in sketch.iter_mut().zip(&own.tiles[row as usize / TILE_ROWS]) {
                    *word = words[row as usize % TILE_ROWS];
                }
            }
            for (index, tile) in other.tiles.iter().enumerate() {
                for (group, sketches) in sketches.as_chunks::<IN_REGISTERS>().0.iter().enumerate() {
                    let mut least = [S::i32s::splat(simd, i32::MAX); IN_REGISTERS];
                    for step in 0..TILE_ROWS / (2 * lanes) {
                        for (least, [early, late]) in
                            least.iter_mut().zip(bounds(simd, dot, sketches, tile, 2 * step * lanes))
                        {
                            *least = least.min(early).min(late);
                        }
                    }
                    for (query, least) in (group * IN_REGISTERS..).zip(least) {
                        least.store_slice(&mut minima[query * pitch + index * lanes..][..lanes]);
                    }
                }
            }
            for (index, [row, claimed]) in claims.iter_mut().enumerate() {
                let query =
                    Query { simd, dot, sketch: [sketches[index]], minima: &minima[index * pitch..][..pitch], other };
                *claimed = query.claim(request, sketcher, own.rows.row(*row as usize));
            }
        }
    }
}

/// For two vectors of a tile's rows. A bound that is cut to 16 bits is still one.
#[inline(always)]
fn bounds<S: Simd, const N: usize>(
    simd: S,
    dot: impl Dot<S>,
    queries: &[Sketch; N],
    tile: &Tile,
    first: usize,
) -> [[S::i32s; 2]; N] {
    let (lanes, mut sums) = (S::i32s::LEN, [[S::i32s::splat(simd, 0); 2]; N]);
    // Unrolled freely, this loop would spill its sums.
    for (word, words) in tile.iter().enumerate().take(std::hint::black_box(WORDS)) {
        for (half, train) in words[first..][..2 * lanes].chunks_exact(lanes).enumerate() {
            for (sums, query) in sums.iter_mut().zip(queries) {
                sums[half] =
                    dot.product(sums[half], S::i32s::splat(simd, query[word]), S::i32s::from_slice(simd, train));
            }
        }
    }
    for (half, norms) in tile[WORDS][first..][..2 * lanes].chunks_exact(lanes).enumerate() {
        for (sums, query) in sums.iter_mut().zip(queries) {
            sums[half] = (S::i32s::from_slice(simd, norms) + query[WORDS] - dot.total(sums[half])) & 0xffff;
        }
    }
    sums
}

struct Query<'a, S, D> {
    simd: S,
    dot: D,
    sketch: [Sketch; 1],
    /// A vector for each tile.
    minima: &'a [i32],
    other: Set<'a>,
}

impl<S: Simd, D: Dot<S>> Query<'_, S, D> {
    /// The first row that `is_wanted`, of those whose bounds are under the gate.
    #[inline(always)]
    fn find_under(&self, gate: i32, mut is_wanted: impl FnMut(usize) -> bool) -> Option<usize> {
        let (lanes, rows) = (S::i32s::LEN, self.other.rows.shape.height);
        for (index, least) in self.minima.chunks_exact(lanes).enumerate() {
            if S::i32s::from_slice(self.simd, least).simd_lt(gate).any_true() {
                let mut under = 0;
                for first in (0..TILE_ROWS / (2 * lanes)).map(|step| 2 * step * lanes) {
                    let [[early, late]] = bounds(self.simd, self.dot, &self.sketch, &self.other.tiles[index], first);
                    under |= (early.simd_lt(gate).to_bitmask() | late.simd_lt(gate).to_bitmask() << lanes) << first;
                }
                for row in set_bits(under).map(|place| index * TILE_ROWS + place) {
                    if row < rows && is_wanted(row) {
                        return Some(row);
                    }
                }
            }
        }
        None
    }

    /// The row with the nearest sketch is a first guess. A match must be far ahead of that, unless it is the guess, and no
    /// other row may come close to it.
    #[inline(always)]
    fn claim(&self, request: &Request, sketcher: &Sketcher, values: &[u8]) -> u32 {
        let (Request { rule, ceiling, .. }, simd, rows) = (request, self.simd, self.other.rows);
        let mut least = S::i32s::splat(simd, i32::MAX);
        for minima in self.minima.chunks_exact(S::i32s::LEN) {
            least = least.min(S::i32s::from_slice(simd, minima));
        }
        let Some(mut nearest) = self.find_under(least.reduce_min().saturating_add(1), |_| true) else {
            return MISSING;
        };
        let (guess, mut first, mut second) = (nearest, cost(simd, MEASURE, values, rows.row(nearest)), MISSING);
        self.find_under(
            sketcher.gate((rule.factor * first as f32).min(*ceiling as f32)),
            #[inline(always)]
            |row| {
                let cost = if row == guess { MISSING } else { cost(simd, MEASURE, values, rows.row(row)) };
                second = second.min(first.max(cost));
                (first, nearest) = (first, nearest).min((cost, row));
                // Two equal rows are a tie that nothing beats.
                second == 0
            },
        );
        if first >= *ceiling || !is_far_ahead(first, second, rule) {
            return MISSING;
        }
        let rival = self.find_under(
            sketcher.gate(first as f32 / rule.factor),
            #[inline(always)]
            |row| row != nearest && !is_far_ahead(first, cost(simd, MEASURE, values, rows.row(row)), rule),
        );
        if rival.is_some() { MISSING } else { nearest as u32 }
    }
}
