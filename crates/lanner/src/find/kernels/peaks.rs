//! Lists the peaks of a score map.

use cubecl::prelude::*;

use crate::find::gpu::registry::{PEAK_SCORES, PeakArgs, THREADS};

/// The list starts with its length, and has the index and the score of each. Of equal neighbours the first is a peak.
#[cube]
pub fn list(cube: u32, map: &[f32], peaks: &mut [Atomic<u32>], args: &PeakArgs) {
    for step in 0..PEAK_SCORES {
        let index = (cube * PEAK_SCORES + step) * THREADS + UNIT_POS;
        let own = map[min(index, args.width * args.height - 1) as usize];
        if own >= args.min_score && index < args.width * args.height {
            let mut is_peak = true;
            #[unroll]
            for cell in 0..9u32 {
                let x = min(max(index % args.width + cell % 3, 1u32), args.width) - 1;
                let y = min(max(index / args.width + cell / 3, 1u32), args.height) - 1;
                let other = map[(y * args.width + x) as usize];
                is_peak &= other < own || (other == own && y * args.width + x >= index);
            }
            if is_peak {
                let first = 2 * (peaks[0].fetch_add(1u32) as usize + 1);
                peaks[first].store(index);
                peaks[first + 1].store(u32::reinterpret(own));
            }
        }
    }
}
