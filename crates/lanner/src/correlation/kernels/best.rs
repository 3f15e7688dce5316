use cubecl::prelude::*;

use crate::correlation::gpu::registry::{BEST_SCORES, BestArgs, THREADS};
use crate::knn::cost::{MISSING, float_cost};

/// A cube leaves the least cost of its scores, and the first place that has it. Both are complemented for the maximum.
#[cube]
pub fn find_best(cube: u32, map: &[f32], candidates: &mut [u32], args: &BestArgs) {
    let best = Shared::<[Atomic<u32>]>::new_slice(2usize);
    if UNIT_POS < 2 {
        best[UNIT_POS as usize].store(0u32);
    }
    let mut least = MISSING.runtime();
    let mut first = 0u32;
    #[unroll]
    for step in 0..BEST_SCORES / THREADS {
        let place = min((cube as usize * BEST_SCORES + step * THREADS) as u32 + UNIT_POS, args.scores - 1);
        let cost = float_cost(u32::reinterpret(map[place as usize] * args.sign));
        first = select(cost < least, place, first);
        least = min(least, cost);
    }
    sync_cube();
    best[0].fetch_max(least ^ 0xffff_ffffu32);
    sync_cube();
    if best[0].load() == least ^ 0xffff_ffffu32 {
        best[1].fetch_max(first ^ 0xffff_ffffu32);
    }
    sync_cube();
    if UNIT_POS < 2 {
        candidates[(2 * cube + UNIT_POS) as usize] = best[UNIT_POS as usize].load() ^ 0xffff_ffffu32;
    }
}
