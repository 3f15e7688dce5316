//! From each split's best groups to the two nearest rows. Eight threads serve a query, one for each 16-byte part.

use cubecl::prelude::*;
use lanner_gpu::Target;

use super::{ROW_VECTORS, U4, dot_bytes};
use crate::knn::MISSING;
use crate::knn::gpu::{Pass, REFINE_QUERIES};

const THREADS: usize = REFINE_QUERIES * ROW_VECTORS;
const GROUP_ROWS: usize = 16;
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
    for part in 0..ROW_VECTORS {
        let other = all[thread / ROW_VECTORS * ROW_VECTORS + part];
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
    partial: &[u32],
    nearest: &mut [U4],
    pass: &Pass,
    #[comptime] target: Target,
) {
    let mut distances = Shared::<[u32]>::new_slice(GROUP_ROWS * PITCH);
    let thread = UNIT_POS as usize;
    let part = thread % ROW_VECTORS;
    let place = cube as usize * REFINE_QUERIES + thread / ROW_VECTORS;
    let query = min(place, pass.queries as usize - 1);
    let query_bytes = queries[query * ROW_VECTORS + part];
    let query_norm = dot_bytes(query_bytes, query_bytes, target);

    // A split has eight keys for each query: two from each lane.
    let mut own_groups = U4::new(MISSING);
    for split in 0..pass.splits {
        let key = partial[(split as usize * pass.queries as usize + query) * 8 + part];
        let group = (split * pass.split_tiles * 2 + 255 - (key & 255)) * 4 + part as u32 / 2;
        own_groups = offer(own_groups, MISSING - (key >> 8), select(key == 0, MISSING, group));
    }
    let groups = merge_threads(own_groups);

    let mut own_rows = U4::new(MISSING);
    #[unroll]
    for rank in 0..2usize {
        let group = groups.extract(2 * rank + 1);
        let first_row = select(group == MISSING, pass.train_rows, group * GROUP_ROWS as u32);
        #[unroll]
        for member in 0..GROUP_ROWS {
            let bytes = train[min(first_row + member as u32, pass.train_rows - 1) as usize * ROW_VECTORS + part];
            distances[member * PITCH + thread] =
                query_norm + dot_bytes(bytes, bytes, target) - 2 * dot_bytes(query_bytes, bytes, target);
        }
        sync_cube();
        #[unroll]
        for step in 0..GROUP_ROWS / ROW_VECTORS {
            let member = step * ROW_VECTORS + part;
            let mut distance = 0u32;
            #[unroll]
            for other in 0..ROW_VECTORS {
                distance += distances[member * PITCH + thread - part + other];
            }
            let row = first_row + member as u32;
            if row < pass.train_rows {
                own_rows = offer(own_rows, distance, pass.first_row + row);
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
