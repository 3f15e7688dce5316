//! Rows as the small integers that a [sweep](super::sweep) takes.
//!
//! Bytes are their own codes. Floats are rounded to a grid, and each row notes how far that moved it. By the triangle
//! inequality, two rows are no nearer than their codes less both those errors. So the grid decides how many pairs must
//! be measured, but never the result.

use fearless_simd::f32x16;
use fearless_simd::prelude::*;

use super::direct::{tail, total};
use super::sweep::{Engine, Operation};
use crate::array::Rows;
use crate::device::Instructions;
use crate::device::dot::QUERY_OFFSET;
use crate::knn::cost::{PRODUCT_BASE, UNDERFLOW, float_bits, float_cost, summation_error};
use crate::knn::{Measure, Metric};

/// In steps of the grid: bounds on how far rounding moved a row, and on its length.
#[derive(Clone, Copy, Default)]
pub struct Spread {
    pub error: f32,
    pub length: f32,
}

#[derive(Clone, Copy, Default)]
pub struct CodedQuery {
    /// What turns a sweep's value into the cost of the codes.
    pub term: i64,
    pub spread: Spread,
}

#[derive(Default)]
struct Grid {
    centre: Vec<f32>,
    steps_per_unit: f32,
}

pub struct Coder {
    pub engine: Engine,
    measure: Measure,
    pub words: usize,
    /// The code of a grid's centre, and half of the greatest.
    zero: i32,
    /// For the queries and the train rows.
    grids: [Grid; 2],
    summation: f32,
}

impl Grid {
    /// Spans some rows of each set, but for each column's most extreme, with a margin for those not sampled.
    #[inline(always)]
    fn fit(sets: &[Rows], is_centred: bool, zero: i32, margin: f32) -> Self {
        const SAMPLES: usize = 64;
        let width = sets[0].shape.width;
        let [mut low, mut next_low, mut high, mut next_high] =
            [1.0, 1.0, -1.0, -1.0].map(|sign| vec![sign * f32::MAX; width]);
        for rows in sets {
            for sample in 0..SAMPLES / sets.len() {
                let row = &rows.row::<f32>(sample * rows.shape.height / (SAMPLES / sets.len()))[..width];
                for x in 0..width {
                    (low[x], next_low[x]) = (low[x].min(row[x]), next_low[x].min(low[x].max(row[x])));
                    (high[x], next_high[x]) = (high[x].max(row[x]), next_high[x].max(high[x].min(row[x])));
                }
            }
        }
        let ends = || next_low.iter().zip(&next_high);
        let centre: Vec<f32> = ends().map(|(low, high)| if is_centred { 0.5 * (low + high) } else { 0.0 }).collect();
        let reach =
            ends().zip(&centre).map(|((low, high), centre)| (centre - low).max(high - centre)).fold(1e-12, f32::max);
        Self { centre, steps_per_unit: zero as f32 / (reach * margin) }
    }
}

impl Coder {
    /// A fine coder gives floats 16 bits, for data that 8 cannot tell apart.
    #[inline(always)]
    pub fn new(instructions: Instructions, measure: Measure, is_fine: bool, query: Rows, train: Rows) -> Self {
        let (metric, width) = (measure.metric, query.shape.width);
        let operation = match metric {
            Metric::L2 | Metric::Dot => Operation::Product,
            Metric::L1 => Operation::Minimum,
            Metric::Hamming | Metric::Hamming2 => Operation::CommonBits,
        };
        let takes_bytes = metric.is_binary() || (instructions.has_byte_dot && !is_fine);
        let values = if measure.in_floats { width } else { measure.row_bytes(width) };
        let (mut zero, mut grids) = (0, Default::default());
        if measure.in_floats {
            // The sums of 16-bit codes must stay within 31 bits.
            zero = if takes_bytes { 127 } else { (i32::MAX / width as i32).isqrt().min(i16::MAX.into()) / 2 };
            let margin = if takes_bytes { 1.75 } else { 3.0 };
            // A product changes with the origin, but lets each side have its own step.
            grids = match metric {
                Metric::Dot => [query, train].map(|rows| Grid::fit(&[rows], false, zero, margin)),
                _ => [Grid::default(), Grid::fit(&[query, train], true, zero, margin)],
            };
        }
        Self {
            engine: Engine { instructions, operation, takes_bytes, shift: (metric != Metric::Dot).into() },
            measure,
            words: values.div_ceil(if takes_bytes { 4 } else { 2 }),
            zero,
            grids,
            summation: summation_error(width),
        }
    }

    fn query_grid(&self) -> &Grid {
        &self.grids[usize::from(self.measure.metric != Metric::Dot)]
    }

    fn query_offset(&self) -> u8 {
        if self.engine.takes_bytes && self.engine.operation == Operation::Product { QUERY_OFFSET } else { 0 }
    }

    #[inline(always)]
    pub fn code_query<S: Simd>(&self, simd: S, row: &[u8], words: &mut [i32]) -> CodedQuery {
        let (term, _, spread) = self.code(simd, row, self.query_grid(), words);
        let flip = i32::from_ne_bytes([self.query_offset(); 4]);
        words.iter_mut().for_each(|word| *word ^= flip);
        let base = match self.measure.metric {
            Metric::Dot if self.measure.in_floats => -(row.len() as i64 / 4) * i64::from(self.zero).pow(2),
            Metric::Dot => PRODUCT_BASE.into(),
            _ => 0,
        };
        CodedQuery { term: base + i64::from(term), spread }
    }

    /// Gives the row's bias for a sweep.
    #[inline(always)]
    pub fn code_row<S: Simd>(&self, simd: S, row: &[u8], words: &mut [i32]) -> (i32, Spread) {
        let (term, sum, spread) = self.code(simd, row, &self.grids[1], words);
        (term.wrapping_sub((i32::from(self.query_offset()) * sum) << self.engine.shift), spread)
    }

    /// Gives what the row adds to the cost of any pair of codes, and the sum of its codes.
    #[inline(always)]
    fn code<S: Simd>(&self, simd: S, row: &[u8], grid: &Grid, words: &mut [i32]) -> (i32, i32, Spread) {
        words[self.words - 1] = 0;
        let (sum, squares, spread) = match self.engine.takes_bytes {
            true => self.code_as::<S, u8>(simd, row, grid, bytemuck::cast_slice_mut(words), |code| code as u8),
            false => self.code_as::<S, i16>(simd, row, grid, bytemuck::cast_slice_mut(words), |code| code as i16),
        };
        let term = match self.measure.metric {
            Metric::L2 => squares,
            Metric::L1 => sum,
            Metric::Dot => self.zero * sum,
            Metric::Hamming | Metric::Hamming2 => words.iter().map(|word| word.count_ones() as i32).sum(),
        };
        (term, sum, spread)
    }

    #[inline(always)]
    fn code_as<S: Simd, C: Copy + Into<i16>>(
        &self,
        simd: S,
        row: &[u8],
        grid: &Grid,
        codes: &mut [C],
        narrow: impl Fn(u32) -> C + Copy,
    ) -> (i32, i32, Spread) {
        let mut spread = Spread::default();
        if self.measure.in_floats {
            spread = self.round(simd, bytemuck::cast_slice(row), grid, codes, narrow);
        } else {
            codes.iter_mut().zip(row).for_each(|(code, &byte)| *code = narrow(byte.into()));
        }
        let (mut sum, mut squares) = (0, 0);
        for &code in &*codes {
            let code = i32::from(code.into());
            (sum, squares) = (sum + code, squares + code * code);
        }
        (sum, squares, spread)
    }

    #[inline(always)]
    fn round<S: Simd, C>(
        &self,
        simd: S,
        row: &[f32],
        grid: &Grid,
        codes: &mut [C],
        narrow: impl Fn(u32) -> C,
    ) -> Spread {
        let (zero, is_l1) = (self.zero as f32, self.measure.metric == Metric::L1);
        let mut sums = [f32x16::splat(simd, 0.0); 2];
        let whole = row.as_chunks::<16>().0.iter().zip(grid.centre.as_chunks::<16>().0);
        for ((values, centre), codes) in whole.zip(codes.as_chunks_mut::<16>().0) {
            let offsets = f32x16::from_slice(simd, values) - f32x16::from_slice(simd, centre);
            let bits = round_steps(offsets * grid.steps_per_unit, zero, is_l1, &mut sums);
            codes.iter_mut().zip(bits).for_each(|(code, bits)| *code = narrow(bits));
        }
        let rest = row.len() % 16;
        if rest > 0 {
            let offsets = tail(simd, row) - tail(simd, &grid.centre);
            let bits = round_steps(offsets * grid.steps_per_unit, zero, is_l1, &mut sums);
            codes[row.len() - rest..].iter_mut().zip(&bits[16 - rest..]).for_each(|(code, &bits)| *code = narrow(bits));
        }

        let [errors, squares] = sums;
        let (errors, count) = (total(errors), row.len() as f32);
        let (error, longest_code) = if is_l1 { (errors, zero * count) } else { (errors.sqrt(), zero * count.sqrt()) };
        // Counting the steps rounds too.
        let error = error * (1.0 + self.summation) + 2.0 * f32::EPSILON * longest_code;
        Spread { error, length: total(squares).sqrt() * (1.0 + self.summation) + error }
    }

    /// A ceiling in the units of the codes, for [`gate`](Self::gate).
    #[inline(always)]
    pub fn reach(&self, ceiling: u32) -> f64 {
        if !self.measure.in_floats {
            return ceiling.into();
        }
        // A ceiling past infinity is no number, and `min` ignores that.
        let value = f64::from(f32::from_bits(float_bits(ceiling))).min(f64::MAX) + f64::from(UNDERFLOW);
        let (steps, growth) = (f64::from(self.grids[1].steps_per_unit), 1.0 + f64::from(self.summation));
        match self.measure.metric {
            Metric::Dot => value * steps * f64::from(self.query_grid().steps_per_unit),
            Metric::L1 => value * growth * steps,
            _ => (value * growth).sqrt() * steps,
        }
    }

    /// The most that a pair's cost differs from that of its codes; for L2, its distance.
    #[inline(always)]
    fn slack(&self, query: Spread, row: Spread) -> f64 {
        let (own_error, error, length) = (f64::from(query.error), f64::from(row.error), f64::from(row.length));
        match self.measure.metric {
            Metric::Dot => own_error * length + f64::from(query.length) * (error + f64::from(self.summation) * length),
            _ => own_error + error,
        }
    }

    /// A row with at most this spread can be under the query's ceiling only if its value is under the gate.
    #[inline(always)]
    pub fn gate(&self, reach: f64, query: &CodedQuery, row: Spread) -> i32 {
        let limit = match self.measure.metric {
            _ if !self.measure.in_floats => reach,
            Metric::L2 => (reach + self.slack(query.spread, row)).powi(2) + 2.0,
            _ => reach + self.slack(query.spread, row) + 2.0,
        };
        (limit - query.term as f64).min(i32::MAX.into()) as i32
    }

    /// More than a row with at most this value and spread can cost.
    #[inline(always)]
    pub fn ceiling_over(&self, value: i32, query: &CodedQuery, row: Spread) -> u32 {
        let of_codes = query.term + i64::from(value);
        if !self.measure.in_floats {
            return of_codes as u32 + 1;
        }
        let (of_codes, slack) = (of_codes as f64, self.slack(query.spread, row));
        let (steps, growth) = (f64::from(self.grids[1].steps_per_unit), 1.0 + f64::from(self.summation));
        let most = match self.measure.metric {
            Metric::Dot => (of_codes + slack) / (steps * f64::from(self.query_grid().steps_per_unit)),
            Metric::L1 => (of_codes + slack) / steps * growth,
            _ => ((of_codes.sqrt() + slack) / steps).powi(2) * growth,
        };
        float_cost(((most + f64::from(UNDERFLOW)) as f32).min(f32::MAX).to_bits()) + 2
    }
}

/// Gives codes in the low bits of words, where adding 2^23 leaves them. Sums the errors and the squares.
#[inline(always)]
fn round_steps<S: Simd>(steps: f32x16<S>, zero: f32, is_l1: bool, [errors, squares]: &mut [f32x16<S>; 2]) -> [u32; 16] {
    let rounder = 8_388_608.0 + zero;
    let rounded = steps.max(-zero).min(zero) + rounder;
    let error = steps - (rounded - rounder);
    *errors += if is_l1 { error.abs() } else { error * error };
    *squares += steps * steps;
    bytemuck::cast(<[f32; 16]>::from(rounded))
}
