//! Products on any GPU. A thread holds 4 queries by one group, and a panel of train rows is in shared memory.

use cubecl::prelude::*;
use lanner_gpu::Target;

use super::words::accumulate;
use super::{LANES, U4, packed_place};
use crate::knn::gpu::registry::{GROUP_ROWS, Operation, PANEL_VECTORS};

pub const OWN_QUERIES: usize = 4;

#[cube]
pub fn clear(sums: &mut Array<u32>) {
    #[unroll]
    for slot in 0..OWN_QUERIES * GROUP_ROWS {
        sums[slot] = 0;
    }
}

/// Adds the first `parts` parts of the panel at `train[panel]` to `sums[16 * own + member]`. Part `p` of a query is
/// at `queries[starts[own] + offset + p * stride]`. Every thread must call it.
#[cube]
pub fn multiply_panel(
    queries: &[U4],
    starts: &Array<usize>,
    offset: usize,
    #[comptime] stride: usize,
    train: &[U4],
    panel: usize,
    parts: usize,
    sums: &mut Array<u32>,
    #[comptime] threads: usize,
    #[comptime] operation: Operation,
    #[comptime] target: Target,
) {
    let mut staged = Shared::<[U4]>::new_slice(PANEL_VECTORS);
    let thread = UNIT_POS as usize;
    sync_cube();
    #[unroll]
    for step in 0..PANEL_VECTORS / threads {
        staged[step * threads + thread] = train[panel + step * threads + thread];
    }
    sync_cube();
    for part in 0..parts {
        let mut own_parts = Array::<U4>::new(OWN_QUERIES);
        #[unroll]
        for own in 0..OWN_QUERIES {
            own_parts[own] = queries[starts[own] + offset + part * stride];
        }
        let group_start = packed_place(thread % LANES * GROUP_ROWS, part);
        #[unroll]
        for member in 0..GROUP_ROWS {
            let row = staged[group_start + comptime![member / 2 * 64 + member % 2]];
            #[unroll]
            for own in 0..OWN_QUERIES {
                let slot = comptime![own * GROUP_ROWS + member];
                sums[slot] = accumulate(sums[slot], own_parts[own], row, operation, target);
            }
        }
    }
}
