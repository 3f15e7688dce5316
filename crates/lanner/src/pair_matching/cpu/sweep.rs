//! The claims of some queries. All their sketches are compared, and only the rows that could matter are measured.

use fearless_simd::prelude::*;

use super::sketch::{Sketcher, TILE_ROWS, Tile, WORDS};
use crate::array::Rows;
use crate::device::dot::{Dot, DotWork};
use crate::knn::cost::MISSING;
use crate::knn::cpu::direct::cost;
use crate::matching::rule::is_far_ahead;
use crate::pair_matching::{MEASURE, Request};

/// Queries that share each load of sketches.
pub const QUERIES: usize = 4;
const MOST_LANES: usize = 16;

/// For each query, the costs of a tile's sketches, and then the least of them in each lane.
pub type Bounds = [[i32; TILE_ROWS + MOST_LANES]; QUERIES];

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
    pub bounds: &'a mut [Bounds],
}

impl DotWork for Sweep<'_> {
    #[inline(always)]
    fn run<S: Simd, const VECTORS: usize>(mut self, simd: S, dot: impl Dot<S>) {
        let [own, other] = self.sets;
        for claims in std::mem::take(&mut self.claims).chunks_mut(QUERIES) {
            let mut queries = [[0; QUERIES]; WORDS + 1];
            for (query, &[row, _]) in claims.iter().enumerate() {
                for (words, source) in queries.iter_mut().zip(&own.tiles[row as usize / TILE_ROWS]) {
                    words[query] = source[row as usize % TILE_ROWS];
                }
            }
            for (tile, bounds) in other.tiles.iter().zip(&mut *self.bounds) {
                compare(simd, dot, &queries, tile, bounds);
            }
            for (query, [row, claimed]) in claims.iter_mut().enumerate() {
                *claimed = self.claim(simd, query, own.rows.row(*row as usize));
            }
        }
    }
}

/// A cost that is cut to 16 bits is still a lower bound.
#[inline(always)]
fn compare<S: Simd>(
    simd: S,
    dot: impl Dot<S>,
    queries: &[[i32; QUERIES]; WORDS + 1],
    tile: &Tile,
    bounds: &mut Bounds,
) {
    let lanes = S::i32s::LEN;
    let mut least = [S::i32s::splat(simd, i32::MAX); QUERIES];
    for step in 0..TILE_ROWS / (2 * lanes) {
        let (places, mut sums) = ([2 * step * lanes, (2 * step + 1) * lanes], [[S::i32s::splat(simd, 0); 2]; QUERIES]);
        for word in 0..WORDS {
            for half in 0..2 {
                let train = S::i32s::from_slice(simd, &tile[word][places[half]..][..lanes]);
                for query in 0..QUERIES {
                    sums[query][half] =
                        dot.product(sums[query][half], S::i32s::splat(simd, queries[word][query]), train);
                }
            }
        }
        for half in 0..2 {
            let norms = S::i32s::from_slice(simd, &tile[WORDS][places[half]..][..lanes]);
            for query in 0..QUERIES {
                let costs = (norms + queries[WORDS][query] - (dot.total(sums[query][half]) << 1)) & 0xffff;
                costs.store_slice(&mut bounds[query][places[half]..][..lanes]);
                least[query] = least[query].min(costs);
            }
        }
    }
    for (least, bounds) in least.iter().zip(bounds) {
        least.store_slice(&mut bounds[TILE_ROWS..][..lanes]);
    }
}

impl Sweep<'_> {
    /// The first row that `is_wanted`, of those whose bounds are under the gate.
    #[inline(always)]
    fn find_under<S: Simd>(
        &self,
        simd: S,
        query: usize,
        gate: i32,
        mut is_wanted: impl FnMut(usize) -> bool,
    ) -> Option<usize> {
        let (lanes, rows) = (S::i32s::LEN, self.sets[1].rows.shape.height);
        for (tile, bounds) in self.bounds.iter().enumerate() {
            if S::i32s::from_slice(simd, &bounds[query][TILE_ROWS..][..lanes]).simd_lt(gate).any_true() {
                for place in (0..TILE_ROWS / lanes).map(|vector| vector * lanes) {
                    let mut under =
                        S::i32s::from_slice(simd, &bounds[query][place..][..lanes]).simd_lt(gate).to_bitmask();
                    while under != 0 {
                        let row = tile * TILE_ROWS + place + under.trailing_zeros() as usize;
                        if row < rows && is_wanted(row) {
                            return Some(row);
                        }
                        under &= under - 1;
                    }
                }
            }
        }
        None
    }

    /// The row with the nearest sketch is a first guess. A match must be far ahead of that, unless it is the guess, and no
    /// other row may come close to it.
    #[inline(always)]
    fn claim<S: Simd>(&self, simd: S, query: usize, values: &[u8]) -> u32 {
        let (Request { rule, ceiling, .. }, rows) = (self.request, self.sets[1].rows);
        let mut least = S::i32s::splat(simd, i32::MAX);
        for bounds in &*self.bounds {
            least = least.min(S::i32s::from_slice(simd, &bounds[query][TILE_ROWS..][..S::i32s::LEN]));
        }
        let Some(mut nearest) = self.find_under(simd, query, least.reduce_min().saturating_add(1), |_| true) else {
            return MISSING;
        };
        let (guess, mut first, mut second) = (nearest, cost(simd, MEASURE, values, rows.row(nearest)), MISSING);
        self.find_under(
            simd,
            query,
            self.sketcher.gate((rule.factor * first as f32).min(*ceiling as f32)),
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
            simd,
            query,
            self.sketcher.gate(first as f32 / rule.factor),
            #[inline(always)]
            |row| row != nearest && !is_far_ahead(first, cost(simd, MEASURE, values, rows.row(row)), rule),
        );
        if rival.is_some() { MISSING } else { nearest as u32 }
    }
}
