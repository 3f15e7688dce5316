//! The arithmetic of ORB. The CPU and the kernels run this same code.

#[cfg(feature = "kernel-source")]
use cubecl::prelude::*;

use crate::rounded::{plus, round, times};

/// FAST's circle. A corner is lighter or darker than nine of these in a row, by more than the threshold.
#[rustfmt::skip]
pub const RING: [[i32; 2]; 16] = [
    [0, -3], [1, -3], [2, -2], [3, -1], [3, 0], [3, 1], [2, 2], [1, 3],
    [0, 3], [-1, 3], [-2, 2], [-3, 1], [-3, 0], [-3, -1], [-2, -2], [-1, -3],
];
pub const BLUR_RADIUS: usize = 3;
/// A Gaussian of sigma 2, in 1024ths.
pub const BLUR: [u32; 7] = [72, 134, 195, 222, 195, 134, 72];
/// Brings Sobel's sums over 7x7 pixels to a scale where white is 1.
const HARRIS_SCALE: f32 = 1.0 / (4.0 * 7.0 * 255.0);
const HARRIS_UNIT: f32 = HARRIS_SCALE * HARRIS_SCALE * HARRIS_SCALE * HARRIS_SCALE;

/// From the sums of the squares of the derivatives, and of their products.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn harris(xx: i32, yy: i32, xy: i32, zero: u32) -> f32 {
    let determinant = plus(times(xx as f32, yy as f32, zero), -times(xy as f32, xy as f32, zero), zero);
    let trace = plus(xx as f32, yy as f32, zero);
    times(plus(determinant, -times(times(trace, 0.04f32, zero), trace, zero), zero), HARRIS_UNIT, zero)
}

/// Whether a pixel belongs to the disc whose centroid gives the angle.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn is_in_disc(x: i32, y: i32, radius: i32) -> bool {
    x * x + y * y - x.abs().max(y.abs()) < radius * radius
}

/// The pixel that stands for one outside a level, mirrored at its first and last.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn mirrored(place: i32, length: i32) -> i32 {
    let mut inside = place.abs();
    if inside >= length {
        inside = length - 1 - (inside % (2 * length - 2) - (length - 1)).abs();
    }
    inside
}

/// A point of the pattern, turned and rounded.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn turned(x: f32, y: f32, cosine: f32, sine: f32, zero: u32) -> (i32, i32) {
    let across = plus(times(x, cosine, zero), -times(y, sine, zero), zero);
    let down = plus(times(x, sine, zero), times(y, cosine, zero), zero);
    (round(across), round(down))
}

/// The grey level of a sum with both directions of the blur.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn blurred(sum: u32) -> u32 {
    (sum + 0x8_0000) >> 20
}

/// A byte of a descriptor: eight bits that each say which of two values is greater, or four times which of `k` is.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn descriptor_byte(values: &[u32], byte: usize, k: usize) -> u32 {
    let mut bits = 0u32;
    if k == 2 {
        for bit in 0..8usize {
            bits |= is_less(values, 16 * byte + 2 * bit, 16 * byte + 2 * bit + 1) << bit as u32;
        }
    } else {
        for pair in 0..4usize {
            let first = (4 * byte + pair) * k;
            let mut winner = is_less(values, first, first + 1);
            if k == 3 && values[first + 2] > values[first + 1] {
                winner = 2 * is_less(values, first, first + 2);
            }
            if k == 4 {
                let other = 2 + is_less(values, first + 2, first + 3);
                if values[first + other as usize] >= values[first + winner as usize] {
                    winner = other;
                }
            }
            bits |= winner << (2 * pair as u32);
        }
    }
    bits
}

#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
fn is_less(values: &[u32], a: usize, b: usize) -> u32 {
    (values[a] as i32 - values[b] as i32) as u32 >> 31
}
