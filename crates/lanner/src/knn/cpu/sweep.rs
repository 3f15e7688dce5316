//! The inner loop. Each vector lane holds one query and train words are broadcast, so nothing is reduced across lanes.
//!
//! A pair's value is its row's bias less a multiple of their sum. It differs from their cost by a term of the query.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use crate::device::Instructions;
use crate::device::dot::{Dot, DotWork, with_dot};

/// Train rows in the register tile.
pub const TILE_ROWS: usize = 4;
/// Queries in the widest register tile.
pub const MAX_PANEL: usize = 64;

/// What is summed over the values of two rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Product,
    Minimum,
    CommonBits,
}

#[derive(Clone, Copy)]
pub struct Engine {
    pub instructions: Instructions,
    pub operation: Operation,
    /// Whether a word holds four bytes, not two values of 16 bits.
    pub takes_bytes: bool,
    /// Sums are shifted left by this.
    pub shift: u32,
}

/// Queries against whole tiles of train rows.
pub struct Sweep<'a> {
    /// Word 0 of all its queries, then word 1, and so on.
    pub panel: &'a [i32],
    pub rows: &'a [i32],
    pub biases: &'a [i32],
    pub output: Output<'a>,
}

pub enum Output<'a> {
    /// Each query's two greatest keys, `256 * sum + bias`, with no branch on the data.
    BestTwo(&'a mut [[i32; MAX_PANEL]; 2]),
    /// For each row its values, and a bit for each one that is under its query's gate.
    Gated { gates: &'a [i32; MAX_PANEL], values: &'a mut [[i32; MAX_PANEL]], passes: &'a mut [u64] },
}

impl Engine {
    fn uses_byte_dot(&self) -> bool {
        self.instructions.has_byte_dot && self.takes_bytes
    }

    pub fn panel_queries(&self) -> usize {
        #[inline(always)]
        fn lanes<S: Simd>(_: S) -> usize {
            S::i32s::LEN
        }
        let lanes = dispatch!(self.instructions.level, simd => lanes(simd));
        // Four vectors need 32 registers.
        lanes
            * if !self.uses_byte_dot() {
                2
            } else if lanes == 8 {
                3
            } else {
                4
            }
    }

    pub fn run(&self, sweep: Sweep) {
        with_dot(&self.instructions, self.takes_bytes, (self, sweep));
    }

    #[inline(always)]
    fn run_with<S: Simd, const VECTORS: usize>(&self, simd: S, dot: impl Dot<S>, sweep: Sweep) {
        match self.operation {
            Operation::Product => self.reduce::<S, VECTORS>(
                simd,
                sweep,
                #[inline(always)]
                |sums, queries, train| dot.product(sums, queries, train),
            ),
            Operation::Minimum => self.reduce::<S, VECTORS>(
                simd,
                sweep,
                #[inline(always)]
                |sums, queries, train| dot.minimum(sums, queries, train),
            ),
            Operation::CommonBits => self.reduce::<S, VECTORS>(
                simd,
                sweep,
                #[inline(always)]
                |sums, queries, train| sums + (queries & train).count_ones(),
            ),
        }
    }

    #[inline(always)]
    fn reduce<S: Simd, const VECTORS: usize>(&self, simd: S, sweep: Sweep, add: impl Add<S>) {
        let (Sweep { panel, rows, biases, output }, lanes) = (sweep, S::i32s::LEN);
        let tiles =
            rows.chunks_exact(TILE_ROWS * (panel.len() / (VECTORS * lanes))).zip(biases.as_chunks::<TILE_ROWS>().0);
        match output {
            Output::BestTwo(keys) => {
                let mut best = [[S::i32s::splat(simd, i32::MIN); 2]; VECTORS];
                for (rows, biases) in tiles {
                    for (sums, &bias) in tile::<S, VECTORS>(simd, panel, rows, add).iter().zip(biases) {
                        for (&sum, best) in sums.iter().zip(&mut best) {
                            let key = (sum << (8 + self.shift)) + bias;
                            *best = [best[0].max(key), best[1].max(best[0].min(key))];
                        }
                    }
                }
                for (vector, best) in best.iter().enumerate() {
                    for (best, keys) in best.iter().zip(&mut *keys) {
                        best.store_slice(&mut keys[vector * lanes..][..lanes]);
                    }
                }
            }
            Output::Gated { gates, values, passes } => {
                let outputs =
                    values.as_chunks_mut::<TILE_ROWS>().0.iter_mut().zip(passes.as_chunks_mut::<TILE_ROWS>().0);
                for ((rows, biases), (values, passes)) in tiles.zip(outputs) {
                    for (row, sums) in tile::<S, VECTORS>(simd, panel, rows, add).iter().enumerate() {
                        let mut bits = 0;
                        for (vector, &sum) in sums.iter().enumerate() {
                            let value = S::i32s::splat(simd, biases[row]) - (sum << self.shift);
                            value.store_slice(&mut values[row][vector * lanes..][..lanes]);
                            let gate = S::i32s::from_slice(simd, &gates[vector * lanes..][..lanes]);
                            bits |= value.simd_lt(gate).to_bitmask() << (vector * lanes);
                        }
                        passes[row] = bits;
                    }
                }
            }
        }
    }
}

trait Add<S: Simd>: Copy + Fn(S::i32s, S::i32s, S::i32s) -> S::i32s {}
impl<S: Simd, F: Copy + Fn(S::i32s, S::i32s, S::i32s) -> S::i32s> Add<S> for F {}

#[inline(always)]
fn tile<S: Simd, const VECTORS: usize>(
    simd: S,
    panel: &[i32],
    rows: &[i32],
    add: impl Add<S>,
) -> [[S::i32s; VECTORS]; TILE_ROWS] {
    let (words, lanes) = (rows.len() / TILE_ROWS, S::i32s::LEN);
    let (early, late) = rows.split_at(2 * words);
    let ((a, b), (c, d)) = (early.split_at(words), late.split_at(words));
    let mut sums = [[S::i32s::splat(simd, 0); VECTORS]; TILE_ROWS];
    for ((((queries, &a), &b), &c), &d) in panel.chunks_exact(VECTORS * lanes).zip(a).zip(b).zip(c).zip(d) {
        for (sums, word) in sums.iter_mut().zip([a, b, c, d]) {
            let train = S::i32s::splat(simd, word);
            for (vector, sum) in sums.iter_mut().enumerate() {
                *sum = add(*sum, S::i32s::from_slice(simd, &queries[vector * lanes..][..lanes]), train);
            }
        }
    }
    sums
}

impl DotWork for (&Engine, Sweep<'_>) {
    #[inline(always)]
    fn run<S: Simd, const VECTORS: usize>(self, simd: S, dot: impl Dot<S>) {
        self.0.run_with::<S, VECTORS>(simd, dot, self.1);
    }
}
