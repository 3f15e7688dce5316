//! Prefix sums for kernels. They give every result its place, so that no order depends on which thread came first.

use cubecl::prelude::*;

/// The sum of `value` over the earlier threads of a cube of 256, and over all of them. Every thread must call it.
#[cube]
pub fn cube_scan(value: u32) -> (u32, u32) {
    let mut values = Shared::<[u32]>::new_slice(256usize);
    let mut group_sums = Shared::<[u32]>::new_slice(16usize);
    let thread = UNIT_POS as usize;
    let group = thread / 16;
    values[thread] = value;
    sync_cube();
    let mut before = 0u32;
    let mut group_sum = 0u32;
    #[unroll]
    for member in 0..16usize {
        let other = values[group * 16 + member];
        before += select(member < thread % 16, other, 0u32);
        group_sum += other;
    }
    if thread == group * 16 {
        group_sums[group] = group_sum;
    }
    sync_cube();
    let mut total = 0u32;
    #[unroll]
    for other_group in 0..16usize {
        let other = group_sums[other_group];
        before += select(other_group < group, other, 0u32);
        total += other;
    }
    (before, total)
}

/// The sum of `counts[first + i * stride]` for `i` below `cubes`: what earlier cubes have counted.
#[cube]
pub fn sum_of_earlier_cubes(counts: &[u32], first: u32, stride: u32, cubes: u32) -> u32 {
    let mut sum = 0u32;
    for cube in range_stepped(UNIT_POS, cubes, 256u32) {
        sum += counts[(first + cube * stride) as usize];
    }
    let (_, total) = cube_scan(sum);
    total
}
