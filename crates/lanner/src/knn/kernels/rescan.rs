//! From each split's best groups to the two nearest rows. Eight threads serve a query, one for each 16-byte part.

use cubecl::prelude::*;
use lanner_gpu::Target;

use super::U4;
use super::top_two::{group_of, pass_of};
use super::words::{add_integer_distance, row_cost};
use crate::knn::cost::MISSING;
use crate::knn::gpu::registry::{BITS, BYTE_DOT, BYTE_L2, GROUP_ROWS, PANEL_PARTS, PassArgs, REFINE_QUERIES, THREADS};

/// Staggers the rows of partial distances over the banks of shared memory.
const PITCH: usize = THREADS + 1;

/// Keeps the two least (cost, index) pairs, as `[cost, index, cost, index]`.
#[cube]
fn offer(least: U4, cost: u32, index: u32) -> U4 {
    let is_first = cost < least.extract(0usize) || (cost == least.extract(0usize) && index < least.extract(1usize));
    let is_second = cost < least.extract(2usize) || (cost == least.extract(2usize) && index < least.extract(3usize));
    let mut kept = U4::empty();
    kept.insert(0usize, select(is_first, cost, least.extract(0usize)));
    kept.insert(1usize, select(is_first, index, least.extract(1usize)));
    kept.insert(2usize, select(is_first, least.extract(0usize), select(is_second, cost, least.extract(2usize))));
    kept.insert(3usize, select(is_first, least.extract(1usize), select(is_second, index, least.extract(3usize))));
    kept
}

/// Merges what the eight threads of a query have kept. Every thread must call it.
#[cube]
fn merge_threads(own: U4) -> U4 {
    let mut all = Shared::<[U4]>::new_slice(THREADS);
    let thread = UNIT_POS as usize;
    all[thread] = own;
    sync_cube();
    let mut least = U4::new(MISSING);
    #[unroll]
    for part in 0..PANEL_PARTS {
        let other = all[thread / PANEL_PARTS * PANEL_PARTS + part];
        least = offer(least, other.extract(0usize), other.extract(1usize));
        least = offer(least, other.extract(2usize), other.extract(3usize));
    }
    least
}

#[cube]
pub fn refine(
    cube: u32,
    queries: &[U4],
    train: &[U4],
    of_queries: &[u32],
    of_rows: &[u32],
    partial: &[u32],
    nearest: &mut [U4],
    args: &PassArgs,
    #[comptime] target: Target,
) {
    let pass = pass_of(args, of_queries, of_rows);
    if cube * REFINE_QUERIES as u32 >= pass.queries {
        terminate!();
    }
    let mut distances = Shared::<[u32]>::new_slice(GROUP_ROWS * PITCH);
    let thread = UNIT_POS as usize;
    let part = thread % PANEL_PARTS;
    let place = cube as usize * REFINE_QUERIES + thread / PANEL_PARTS;
    let query = min(place, pass.queries as usize - 1);
    let parts = pass.parts as usize;
    let own_part = min(part, parts - 1);
    let last_row = max(pass.train_rows, 1u32) - 1;
    let query_bytes = queries[query * parts + own_part];

    // A split has eight keys for each query: two from each lane.
    let mut own_groups = U4::new(MISSING);
    for split in 0..pass.splits {
        let key = partial[(split as usize * pass.queries as usize + query) * 8 + part];
        let group = group_of(key, split * pass.split_tiles, part as u32 / 2);
        own_groups = offer(own_groups, MISSING - (key >> 8), select(key == 0, MISSING, group));
    }
    let groups = merge_threads(own_groups);

    let mut own_rows = U4::new(MISSING);
    for rank in 0..2usize {
        let group = select(rank == 0, groups.extract(1usize), groups.extract(3usize));
        let first_row = select(group == MISSING, pass.train_rows, group * GROUP_ROWS as u32);
        // With the choice of formula outside, the loads of all members overlap.
        #[unroll]
        for choice in 0..3usize {
            let formula = comptime![[BYTE_L2, BYTE_DOT, BITS][choice]];
            if pass.formula == formula {
                #[unroll]
                for member in 0..GROUP_ROWS {
                    let bytes = train[min(first_row + member as u32, last_row) as usize * parts + own_part];
                    let distance = add_integer_distance(0u32, query_bytes, bytes, formula, target);
                    distances[member * PITCH + thread] = select(part < parts, distance, 0u32);
                }
            }
        }
        sync_cube();
        #[unroll]
        for step in 0..GROUP_ROWS / PANEL_PARTS {
            let member = step * PANEL_PARTS + part;
            let cost = row_cost(&distances, member * PITCH + thread - part, pass.formula);
            let row = first_row + member as u32;
            if row < pass.train_rows {
                own_rows = offer(own_rows, cost, pass.first_row + row);
            }
        }
        sync_cube();
    }

    let mut rows = merge_threads(own_rows);
    if part == 0 && place == query {
        if pass.first_row > 0 {
            let earlier = nearest[query];
            rows = offer(rows, earlier.extract(0usize), earlier.extract(1usize));
            rows = offer(rows, earlier.extract(2usize), earlier.extract(3usize));
        }
        nearest[query] = rows;
    }
}
