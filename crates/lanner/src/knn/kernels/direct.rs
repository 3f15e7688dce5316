//! Costs from direct differences. Eight threads share a row, so a cube measures a group at a time.

use cubecl::prelude::*;
use lanner_gpu::Target;

use super::U4;
use super::words::{add_distance, row_cost};
use crate::knn::cost::MISSING;
use crate::knn::gpu::registry::{Block, DIRECT_GROUPS, GROUP_ROWS, PICK_THREADS};

const ROW_THREADS: usize = PICK_THREADS / GROUP_ROWS;

/// Writes each thread's share of the distances of `count` groups, for [`allowed_cost`].
#[cube]
pub fn measure_groups(
    queries: &[U4],
    train: &[U4],
    query: usize,
    first_group: usize,
    #[comptime] count: usize,
    shares: &mut [u32],
    block: &Block,
    #[comptime] target: Target,
) {
    let thread = UNIT_POS as usize;
    let parts = block.parts as usize;
    let mut sums = Array::<u32>::new(count);
    #[unroll]
    for group in 0..count {
        sums[group] = 0;
    }
    for part in range_stepped(thread % ROW_THREADS, parts, ROW_THREADS) {
        let own = queries[query * parts + part];
        let mut rows = Array::<U4>::new(count);
        #[unroll]
        for group in 0..count {
            let row = (first_group + group) * GROUP_ROWS + thread / ROW_THREADS;
            rows[group] = train[min(row, block.rows as usize - 1) * parts + part];
        }
        #[unroll]
        for group in 0..count {
            sums[group] = add_distance(sums[group], own, rows[group], block.formula, target);
        }
    }
    #[unroll]
    for group in 0..count {
        shares[group * PICK_THREADS + thread] = sums[group];
    }
}

/// The cost of the measured row with this thread's number. It is missing past the end and under the mask.
#[cube]
pub fn allowed_cost(shares: &[u32], allowed: &[u32], query: usize, first_group: usize, block: &Block) -> u32 {
    let row = first_group * GROUP_ROWS + UNIT_POS as usize;
    let mut is_allowed = row < block.rows as usize;
    if is_allowed && block.has_mask != 0 {
        is_allowed =
            (allowed[query * block.pitch as usize + row / GROUP_ROWS] >> (UNIT_POS % GROUP_ROWS as u32)) & 1 != 0;
    }
    select(is_allowed, row_cost(shares, UNIT_POS as usize * ROW_THREADS, block.formula), MISSING)
}

/// The least cost of one query in each of a few groups.
#[cube]
pub fn scan_directly(
    cube: u32,
    queries: &[U4],
    train: &[U4],
    allowed: &[u32],
    minima: &mut [u32],
    block: &Block,
    #[comptime] target: Target,
) {
    let mut shares = Shared::<[u32]>::new_slice(DIRECT_GROUPS * PICK_THREADS);
    let mut costs = Shared::<[u32]>::new_slice(PICK_THREADS);
    let thread = UNIT_POS as usize;
    let query = (cube % block.queries) as usize;
    let first_group = (cube / block.queries) as usize * DIRECT_GROUPS;
    measure_groups(queries, train, query, first_group, DIRECT_GROUPS, &mut shares, block, target);
    sync_cube();
    costs[thread] = allowed_cost(&shares, allowed, query, first_group, block);
    sync_cube();
    if thread < DIRECT_GROUPS && (first_group + thread) * GROUP_ROWS < block.rows as usize {
        let mut least = costs[thread * GROUP_ROWS];
        #[unroll]
        for member in 1..GROUP_ROWS {
            least = min(least, costs[thread * GROUP_ROWS + member]);
        }
        minima[query * block.pitch as usize + first_group + thread] = least;
    }
}
