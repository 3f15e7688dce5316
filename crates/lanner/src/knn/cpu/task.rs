//! One task: some queries against a range of train rows, which pass in blocks.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::Plan;
use super::codes::{CodedQuery, Coder, Spread};
use super::direct::{self, cost};
use super::gated::Gated;
use super::sweep::{MAX_PANEL, Output, Sweep, TILE_ROWS};
use crate::array::Rows;
use crate::knn::cost::MISSING;
use crate::knn::search::FEW_QUERIES;
use crate::knn::shortlist::Shortlist;
use crate::knn::{Metric, Neighbor};

/// Train rows that the 8-bit tag of a key can tell apart.
pub const MAX_BLOCK_ROWS: usize = 256;
/// About how many pairs can be swept in the time it takes to measure one.
const SWEPT_PER_MEASURED: usize = 16;

pub struct Task<'a> {
    pub plan: &'a Plan<'a>,
    pub queries: Range<usize>,
    pub rows: Range<usize>,
    pub lists: &'a mut [Shortlist],
    /// Pairs that passed a gate and were measured: those of no use, and the others.
    pub measured: [usize; 2],
}

/// A query in a panel.
pub struct Lane {
    /// Among the task's queries.
    pub place: usize,
    pub coded: CodedQuery,
    /// Its list's ceiling when last seen, and that in the units of the codes.
    pub reach: (u32, f64),
}

/// Train rows, as they are compared and as codes.
pub struct Block<'a> {
    pub first_row: usize,
    pub rows: Rows<'a>,
    pub words: &'a [i32],
    pub biases: &'a [i32],
    pub spreads: &'a [Spread],
    pub widest: Spread,
}

impl Task<'_> {
    /// Offers the rows to the lists. Gives nothing if a float does not fit the measure.
    #[inline(always)]
    pub fn run<S: Simd>(&mut self, simd: S, scratch: &mut [u8]) -> Option<()> {
        let (plan, mut scratch) = (self.plan, scratch);
        let [panels, words, query_buffer, row_buffer] =
            plan.scratch_sizes().map(|bytes| scratch.split_off_mut(..bytes).expect("the scratch has these sizes"));
        let (panels, words) = (bytemuck::cast_slice_mut::<u8, i32>(panels), bytemuck::cast_slice_mut::<u8, i32>(words));
        let queries = direct::load(plan.query.range(self.queries.clone()), plan.measure, false, query_buffer)?;

        let (mut measured, mut swept) = (Vec::new(), Vec::new());
        for place in 0..self.queries.len() {
            let allowed = match self.mask(place, self.rows.clone()) {
                Some(mask) => count_allowed(mask),
                None => self.rows.len(),
            };
            if allowed * SWEPT_PER_MEASURED < self.rows.len() { &mut measured } else { &mut swept }.push(place);
        }
        if swept.len() <= FEW_QUERIES {
            measured.append(&mut swept);
        }
        let coder = if swept.is_empty() { None } else { Some(plan.coder()) };
        let mut lanes = match coder {
            Some(coder) => pack_panels(simd, coder, queries, &swept, panels, words),
            None => Vec::new(),
        };

        let (mut biases, mut spreads) = ([0; MAX_BLOCK_ROWS], [Spread::default(); MAX_BLOCK_ROWS]);
        let mut gated = None::<Box<Gated>>;
        for first_row in self.rows.clone().step_by(plan.block_rows) {
            let range = first_row..self.rows.end.min(first_row + plan.block_rows);
            let rows = direct::load(plan.train.range(range), plan.measure, plan.is_train_checked, row_buffer)?;
            for &place in &measured {
                self.measure_block(simd, place, queries.row(place), rows, first_row);
            }
            let Some(coder) = coder else { continue };

            let (count, mut widest) = (rows.shape.height, Spread::default());
            let words = &mut words[..count.next_multiple_of(TILE_ROWS) * coder.words];
            for (row, words) in words.chunks_exact_mut(coder.words).take(count).enumerate() {
                (biases[row], spreads[row]) = coder.code_row(simd, rows.row(row), words);
                widest = Spread {
                    error: widest.error.max(spreads[row].error),
                    length: widest.length.max(spreads[row].length),
                };
            }
            let keeps_best_two = self.keeps_best_two();
            if keeps_best_two {
                // A key is -256 * value + tag. Padding rows are zero, so their key stays the least.
                (0..count).for_each(|row| biases[row] = biases[row].wrapping_neg() << 8 | (255 - row as i32));
                biases[count..].fill(i32::MIN);
                words[count * coder.words..].fill(0);
            }
            let block = Block { first_row, rows, words, biases: &biases, spreads: &spreads, widest };
            let panel_queries = coder.engine.panel_queries();
            for (panel, lanes) in panels.chunks_exact(panel_queries * coder.words).zip(lanes.chunks_mut(panel_queries))
            {
                if keeps_best_two {
                    self.offer_best_two(coder, panel, lanes, &block);
                } else {
                    gated.get_or_insert_default().offer(simd, self, coder, (panel, lanes, queries), &block);
                }
            }
        }
        Some(())
    }

    /// Whether two neighbours are enough, and every value is exact and fits the 24 bits of a key.
    fn keeps_best_two(&self) -> bool {
        let Plan { measure, k, mask, query, .. } = self.plan;
        let fits = query.shape.width <= 128 || !matches!(measure.metric, Metric::L2 | Metric::Dot);
        *k <= 2 && mask.is_none() && !measure.in_floats && fits
    }

    #[inline(always)]
    pub fn mask(&self, place: usize, rows: Range<usize>) -> Option<&[u8]> {
        self.plan.mask.map(|mask| &mask.row(self.queries.start + place)[rows])
    }

    /// Tells whether the row was of use.
    #[inline(always)]
    pub fn offer(&mut self, place: usize, cost: u32, row: usize) -> bool {
        let is_near = cost < self.lists[place].ceiling;
        if is_near {
            self.lists[place].offer(Neighbor { cost, index: row as u32 }, self.plan.k);
        }
        is_near
    }

    #[inline(always)]
    fn measure_block<S: Simd>(&mut self, simd: S, place: usize, query: &[u8], rows: Rows, first_row: usize) {
        for first in (0..rows.shape.height).step_by(64) {
            let count = 64.min(rows.shape.height - first);
            let allowed = match self.mask(place, first_row + first..first_row + first + count) {
                Some(mask) => allowed_bits(simd, mask),
                None => u64::MAX >> (64 - count),
            };
            for row in set_bits(allowed) {
                self.offer(place, cost(simd, self.plan.measure, query, rows.row(first + row)), first_row + first + row);
            }
        }
    }

    #[inline(always)]
    fn offer_best_two(&mut self, coder: &Coder, panel: &[i32], lanes: &[Lane], block: &Block) {
        let mut keys = [[0; MAX_PANEL]; 2];
        coder.engine.run(Sweep { panel, rows: block.words, biases: block.biases, output: Output::BestTwo(&mut keys) });
        for (index, lane) in lanes.iter().enumerate() {
            for key in [keys[0][index], keys[1][index]] {
                let (cost, row) = (lane.coded.term - i64::from(key >> 8), 255 - (key & 255) as usize);
                if key == i32::MIN || !self.offer(lane.place, cost as u32, block.first_row + row) {
                    break;
                }
            }
        }
    }

    /// Whether measuring pairs in vain took longer than the sweep, beyond what any filter would let through.
    pub fn was_filter_weak(&self) -> bool {
        self.measured[0] > self.queries.len() * self.rows.len() / SWEPT_PER_MEASURED + 4 * self.measured[1]
    }
}

#[inline(always)]
fn pack_panels<S: Simd>(
    simd: S,
    coder: &Coder,
    queries: Rows,
    places: &[usize],
    panels: &mut [i32],
    words: &mut [i32],
) -> Vec<Lane> {
    let (panel_queries, words, mut lanes) =
        (coder.engine.panel_queries(), &mut words[..coder.words], Vec::with_capacity(places.len()));
    let reach = (MISSING, coder.reach(MISSING));
    for (panel, places) in panels.chunks_exact_mut(panel_queries * coder.words).zip(places.chunks(panel_queries)) {
        for (lane, &place) in places.iter().enumerate() {
            lanes.push(Lane { place, coded: coder.code_query(simd, queries.row(place), words), reach });
            panel.chunks_exact_mut(panel_queries).zip(&*words).for_each(|(column, &word)| column[lane] = word);
        }
    }
    lanes
}

#[inline(always)]
pub fn set_bits(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let place = (bits != 0).then_some(bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        place
    })
}

/// A bit for each of up to 64 bytes that is not zero.
#[inline(always)]
fn allowed_bits<S: Simd>(simd: S, mask: &[u8]) -> u64 {
    if mask.len() == 64 {
        return !fearless_simd::u8x64::from_slice(simd, mask).simd_eq(0).to_bitmask();
    }
    mask.iter().rfold(0, |bits, &byte| bits << 1 | u64::from(byte != 0))
}

#[inline(always)]
fn count_allowed(mask: &[u8]) -> usize {
    let mut count = 0;
    for run in mask.chunks(128) {
        count += usize::from(run.iter().fold(0u8, |count, &byte| count + u8::from(byte != 0)));
    }
    count
}
