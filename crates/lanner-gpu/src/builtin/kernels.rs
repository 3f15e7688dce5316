use cubecl::prelude::*;

use super::{FILL_WORDS, FillArgs, PROBE_WORDS, ProbeArgs, THREADS};

#[cube]
pub fn fill(cube: u32, target: &mut [u32], args: &FillArgs) {
    #[unroll]
    for step in 0..FILL_WORDS / THREADS {
        let index = cube * FILL_WORDS + step * THREADS + UNIT_POS;
        if index < args.words {
            target[index as usize] = args.value;
        }
    }
}

/// A mix of loads and arithmetic like that of real kernels, whose time gives the device's speed. The data is zero,
/// so the store that keeps the loop alive never happens.
#[cube]
pub fn probe(cube: u32, data: &mut [f32], args: &ProbeArgs) {
    let mut sum = f32::new(0.0f32);
    for round in 0..args.rounds {
        let value = data[(((cube + round) * THREADS + UNIT_POS) % PROBE_WORDS) as usize];
        #[unroll]
        for _ in 0..6 {
            sum = fma(sum, value, value);
        }
    }
    if sum > 1.0 {
        data[0] = sum;
    }
}
