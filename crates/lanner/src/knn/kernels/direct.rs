//! Costs from direct differences. Eight threads share a row, so a group takes a whole cube.

use cubecl::prelude::*;
use lanner_gpu::Target;

use super::U4;
use super::words::{add_distance, row_cost};
use crate::knn::cost::MISSING;
use crate::knn::descriptors::MAX_MAGNITUDE;
use crate::knn::gpu::registry::{Block, DIRECT_GROUPS, FLOAT_L2, GROUP_ROWS, HAS_MISFIT, PICK_THREADS};

const ROW_THREADS: usize = PICK_THREADS / GROUP_ROWS;

/// Writes each thread's share of the distances of `count` groups, for [`allowed_cost`]. Gives the bits of the greatest
/// magnitudes that the thread read, if they are floats.
#[cube]
pub fn measure_groups(
    queries: &[U4],
    train: &[U4],
    query: usize,
    groups: &Array<usize>,
    #[comptime] count: usize,
    shares: &mut [u32],
    block: &Block,
    #[comptime] target: Target,
) -> U4 {
    let thread = UNIT_POS as usize;
    let parts = block.parts as usize;
    let magnitude = U4::new(0x7fff_ffffu32);
    let mut peaks = U4::new(0u32);
    let mut sums = Array::<u32>::new(count);
    #[unroll]
    for slot in 0..count {
        sums[slot] = 0;
    }
    for part in range_stepped(thread % ROW_THREADS, parts, ROW_THREADS) {
        let own = queries[query * parts + part];
        let mut rows = Array::<U4>::new(count);
        peaks = max(peaks, own & magnitude);
        #[unroll]
        for slot in 0..count {
            let row = groups[slot] * GROUP_ROWS + thread / ROW_THREADS;
            rows[slot] = train[min(row, block.rows as usize - 1) * parts + part];
        }
        #[unroll]
        for slot in 0..count {
            sums[slot] = add_distance(sums[slot], own, rows[slot], block.formula, target);
            peaks = max(peaks, rows[slot] & magnitude);
        }
    }
    #[unroll]
    for slot in 0..count {
        shares[slot * PICK_THREADS + thread] = sums[slot];
    }
    peaks
}

/// The cost of `row`, which is the measured row with this thread's number. It is missing past the end and under the
/// mask.
#[cube]
pub fn allowed_cost(shares: &[u32], allowed: &[u32], query: usize, row: usize, block: &Block) -> u32 {
    let mut is_allowed = row < block.rows as usize;
    if is_allowed && block.has_mask != 0 {
        is_allowed =
            (allowed[query * block.pitch as usize + row / GROUP_ROWS] >> (UNIT_POS % GROUP_ROWS as u32)) & 1 != 0;
    }
    select(is_allowed, row_cost(shares, UNIT_POS as usize * ROW_THREADS, block.formula), MISSING)
}

/// The least cost of one query in each of a few groups. It checks floats too, which saves reading them twice.
#[cube]
pub fn scan_directly(
    cube: u32,
    queries: &[U4],
    train: &[U4],
    allowed: &[u32],
    minima: &mut [u32],
    status: &mut [u32],
    block: &Block,
    #[comptime] target: Target,
) {
    let mut shares = Shared::<[u32]>::new_slice(DIRECT_GROUPS * PICK_THREADS);
    let mut costs = Shared::<[u32]>::new_slice(PICK_THREADS);
    let thread = UNIT_POS as usize;
    let query = (cube % block.queries) as usize;
    let first_group = (cube / block.queries) as usize * DIRECT_GROUPS;
    let mut groups = Array::<usize>::new(DIRECT_GROUPS);
    #[unroll]
    for slot in 0..DIRECT_GROUPS {
        groups[slot] = first_group + slot;
    }
    let peaks = measure_groups(queries, train, query, &groups, DIRECT_GROUPS, &mut shares, block, target);
    let peak =
        max(max(peaks.extract(0usize), peaks.extract(1usize)), max(peaks.extract(2usize), peaks.extract(3usize)));
    if block.formula >= FLOAT_L2 && peak > comptime![MAX_MAGNITUDE.to_bits()] {
        status[HAS_MISFIT] = 1;
    }
    sync_cube();
    costs[thread] = allowed_cost(&shares, allowed, query, first_group * GROUP_ROWS + thread, block);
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
