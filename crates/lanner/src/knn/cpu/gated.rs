//! The general way through a block: each query has a gate, and only pairs whose values are under it are looked at.

use fearless_simd::prelude::*;

use super::codes::Coder;
use super::direct::cost;
use super::sweep::{MAX_PANEL, Output, Sweep};
use super::task::{Block, Lane, Task, set_bits};
use crate::array::Rows;
use crate::knn::cost::MISSING;

/// Rows between two looks at what has passed the gates.
pub const GATED_ROWS: usize = 64;
/// Up to this `k`, a query's first gate comes from its first values, so that those do not all pass.
const MAX_SEEDED: usize = 16;

pub struct Gated {
    values: [[i32; MAX_PANEL]; GATED_ROWS],
    hits: Vec<Hit>,
}

#[derive(Clone, Copy, Default)]
struct Hit {
    cost: u32,
    row: u16,
    lane: u16,
}

impl Default for Gated {
    fn default() -> Self {
        Self { values: [[0; MAX_PANEL]; GATED_ROWS], hits: vec![Hit::default(); MAX_PANEL * GATED_ROWS] }
    }
}

impl Gated {
    /// Hits are listed, measured and offered in three loops, so that no wrong guess of a branch stalls a measurement.
    #[inline(always)]
    pub fn offer<S: Simd>(
        &mut self,
        simd: S,
        task: &mut Task,
        coder: &Coder,
        (panel, lanes, queries): (&[i32], &mut [Lane], Rows),
        block: &Block,
    ) {
        let (measure, mut gates) = (task.plan.measure, [i32::MIN; MAX_PANEL]);
        let mut stale = u64::MAX >> (64 - lanes.len());
        for (index, rows) in block.words.chunks(GATED_ROWS * coder.words).enumerate() {
            let (first, mut passes) = (index * GATED_ROWS, [0; GATED_ROWS]);
            let count = GATED_ROWS.min(block.rows.shape.height - first);
            renew_gates(task, coder, lanes, block, std::mem::take(&mut stale), &mut gates);
            let output = Output::Gated { gates: &gates, values: &mut self.values, passes: &mut passes };
            coder.engine.run(Sweep { panel, rows, biases: &block.biases[first..], output });
            if lanes[0].reach.0 == MISSING && task.plan.mask.is_none() && task.plan.k <= MAX_SEEDED.min(count) {
                self.seed(task, coder, lanes, block, count);
                renew_gates(task, coder, lanes, block, u64::MAX >> (64 - lanes.len()), &mut gates);
                for (passes, values) in passes.iter_mut().zip(&self.values) {
                    *passes = under_gates(simd, values, &gates);
                }
            }

            let (mut hits, mut rows_with_hits) = (0, 0);
            for (row, &passes) in passes.iter().enumerate() {
                rows_with_hits |= u64::from(passes != 0) << row;
            }
            for row in set_bits(rows_with_hits & u64::MAX >> (64 - count)) {
                let (train_row, spread) = (block.first_row + first + row, block.spreads[first + row]);
                for lane in set_bits(passes[row]) {
                    let (Lane { place, coded, reach }, value) = (&lanes[lane], self.values[row][lane]);
                    let cost = (coded.term + i64::from(value)) as u32;
                    self.hits[hits] = Hit { cost, row: (first + row) as u16, lane: lane as u16 };
                    // This row's own spread gives a lower gate than the block's widest.
                    let is_near = !measure.in_floats || value < coder.gate(reach.1, coded, spread);
                    hits += usize::from(
                        is_near & task.mask(*place, train_row..train_row + 1).is_none_or(|byte| byte[0] != 0),
                    );
                }
            }
            if measure.in_floats {
                for hit in &mut self.hits[..hits] {
                    let query = queries.row(lanes[usize::from(hit.lane)].place);
                    hit.cost = cost(simd, measure, query, block.rows.row(hit.row.into()));
                }
            }
            for hit in &self.hits[..hits] {
                let is_of_use =
                    task.offer(lanes[usize::from(hit.lane)].place, hit.cost, block.first_row + usize::from(hit.row));
                task.measured[usize::from(is_of_use)] += 1;
                stale |= u64::from(is_of_use) << hit.lane;
            }
        }
    }

    /// Lowers each query's ceiling to just above the most that the `k` least of its values can cost.
    #[inline(always)]
    fn seed(&self, task: &mut Task, coder: &Coder, lanes: &[Lane], block: &Block, rows: usize) {
        let (k, mut least) = (task.plan.k, [[i32::MAX; MAX_PANEL]; MAX_SEEDED]);
        for mut values in self.values[..rows].iter().copied() {
            for least in &mut least[..k] {
                for (least, value) in least.iter_mut().zip(&mut values) {
                    (*least, *value) = ((*least).min(*value), (*least).max(*value));
                }
            }
        }
        for (lane, &value) in lanes.iter().zip(&least[k - 1]) {
            let list = &mut task.lists[lane.place];
            list.ceiling = list.ceiling.min(coder.ceiling_over(value, &lane.coded, block.widest));
        }
    }
}

#[inline(always)]
fn renew_gates(
    task: &Task,
    coder: &Coder,
    lanes: &mut [Lane],
    block: &Block,
    which: u64,
    gates: &mut [i32; MAX_PANEL],
) {
    for index in set_bits(which) {
        let lane = &mut lanes[index];
        let ceiling = task.lists[lane.place].ceiling;
        if ceiling != lane.reach.0 {
            lane.reach = (ceiling, coder.reach(ceiling));
        }
        gates[index] = coder.gate(lane.reach.1, &lane.coded, block.widest);
    }
}

#[inline(always)]
fn under_gates<S: Simd>(simd: S, values: &[i32; MAX_PANEL], gates: &[i32; MAX_PANEL]) -> u64 {
    let (mut bits, lanes) = (0, S::i32s::LEN);
    for first in (0..MAX_PANEL).step_by(lanes) {
        let gates = S::i32s::from_slice(simd, &gates[first..][..lanes]);
        bits |= S::i32s::from_slice(simd, &values[first..][..lanes]).simd_lt(gates).to_bitmask() << first;
    }
    bits
}
