//! Stockham's FFT of the lines that a cube holds, in stages of radix 8 after one of radix 2 or 4 if the length needs it.
//!
//! A thread has the eight points of its line at `place + r * length / 8`, before and after.

use cubecl::prelude::*;
use lanner_gpu::Target;

use super::numbers::{pair, plus, scaled, tidied, times_conjugate, turned};
use super::{F2, F4};

const HALF_ROOT: f32 = std::f32::consts::FRAC_1_SQRT_2;
const HALF_ROOT_LOW: f32 = (std::f64::consts::FRAC_1_SQRT_2 - HALF_ROOT as f64) as f32;

/// A thread's line. In shared memory, its point `p` is at `start + (p << spread_bits)`.
#[derive(CubeType)]
pub struct Line {
    pub length_bits: u32,
    pub spread_bits: u32,
    pub start: u32,
    pub place: u32,
    pub zero: u32,
}

#[cube]
fn butterfly(
    points: &mut Array<F4>,
    #[comptime] first: usize,
    #[comptime] second: usize,
    zero: u32,
    #[comptime] is_precise: bool,
    #[comptime] target: Target,
) {
    let a = points[first];
    let b = points[second];
    points[first] = plus(a, b, zero, is_precise, target);
    points[second] = plus(a, -b, zero, is_precise, target);
}

/// Transforms the even points, and the odd ones. Each set ends in the order 0, 2, 1, 3.
#[cube]
fn radix_4(points: &mut Array<F4>, zero: u32, #[comptime] is_precise: bool, #[comptime] target: Target) {
    #[unroll]
    for set in 0..2usize {
        butterfly(points, set, comptime![set + 4], zero, is_precise, target);
        butterfly(points, comptime![set + 2], comptime![set + 6], zero, is_precise, target);
        points[set + 6] = turned(points[set + 6]);
        butterfly(points, set, comptime![set + 2], zero, is_precise, target);
        butterfly(points, comptime![set + 4], comptime![set + 6], zero, is_precise, target);
    }
}

#[cube]
fn radix_8(points: &mut Array<F4>, zero: u32, #[comptime] is_precise: bool, #[comptime] target: Target) {
    radix_4(points, zero, is_precise, target);
    points[3usize] = turned(points[3usize]);
    points[7usize] = turned(points[7usize]);
    #[unroll]
    for eighth in 0..2usize {
        let odd = points[5 + 2 * eighth];
        let sum = plus(odd, turned(odd), zero, is_precise, target);
        points[5 + 2 * eighth] = scaled(sum, pair(HALF_ROOT, HALF_ROOT_LOW), zero, is_precise, target);
    }
    #[unroll]
    for set in 0..4usize {
        butterfly(points, comptime![2 * set], comptime![2 * set + 1], zero, is_precise, target);
    }
    // They are now in the order of their reversed bits.
    #[unroll]
    for set in 0..2usize {
        let kept = points[1 + 2 * set];
        points[1 + 2 * set] = points[4 + 2 * set];
        points[4 + 2 * set] = kept;
    }
}

/// Eight threads that write eight points apart then use all banks.
#[cube]
fn slot(line: &Line, place: u32) -> usize {
    let index = line.start + (place << line.spread_bits);
    (index ^ ((index >> 3) & 7)) as usize
}

/// Deals the results of a stage out for the next. `done` is the length of the transforms before that stage.
#[cube]
fn exchange(points: &mut Array<F4>, shared: &mut [F4], line: &Line, done: u32, #[comptime] radix: usize) {
    let eighth = (1u32 << line.length_bits) / 8;
    sync_cube();
    #[unroll]
    for index in 0..8usize {
        let set = line.place + comptime![(index % (8 / radix)) as u32] * eighth;
        let rank = comptime![if radix == 4 { [0, 2, 1, 3][index / 2] } else { (index / (8 / radix)) as u32 }];
        let within = set & (done - 1);
        shared[slot(line, (set - within) * radix as u32 + within + rank * done)] = points[index];
    }
    sync_cube();
    #[unroll]
    for index in 0..8usize {
        points[index] = shared[slot(line, line.place + index as u32 * eighth)];
    }
}

/// `twiddles` has `exp(2πi r k / 8n)` at `(6 + r) n + k`, for each power of two `n`, `r` from 1 to 7 and `k` below `n`.
#[cube]
pub fn transform(
    points: &mut Array<F4>,
    shared: &mut [F4],
    twiddles: &[F2],
    line: &Line,
    #[comptime] is_precise: bool,
    #[comptime] target: Target,
) {
    let length = 1u32 << line.length_bits;
    let mut done = 1u32 << (line.length_bits % 3);
    if done == 2 {
        #[unroll]
        for set in 0..4usize {
            butterfly(points, set, comptime![set + 4], line.zero, is_precise, target);
        }
        exchange(points, shared, line, 1u32, 2usize);
    } else if done == 4 {
        radix_4(points, line.zero, is_precise, target);
        exchange(points, shared, line, 1u32, 4usize);
    }
    while done < length {
        if done > 1 {
            #[unroll]
            for index in 1..8usize {
                let entry = (6 + index as u32) * done + (line.place & (done - 1));
                points[index] = times_conjugate(points[index], twiddles, entry as usize, line.zero, is_precise, target);
            }
        }
        radix_8(points, line.zero, is_precise, target);
        if is_precise {
            #[unroll]
            for index in 0..8usize {
                points[index] = tidied(points[index], line.zero, target);
            }
        }
        if 8 * done < length {
            exchange(points, shared, line, done, 8usize);
        }
        done *= 8;
    }
}
