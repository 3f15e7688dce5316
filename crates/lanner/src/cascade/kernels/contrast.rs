//! A window's factor, `1 / sqrt(area * squares - sum²)`, with the very bits that OpenCV gets by way of `f64`.
//!
//! The hardware's estimate is corrected by its residual, which integers give. That decides the rounding unless the value
//! is almost halfway between two floats. Then the `f64` root and quotient are worked out digit by digit.

use cubecl::prelude::*;

use crate::limbs::{Limbs, add, subtract, wide_product};

/// In units of the last place. The correction is good to 2^-17 if the estimate is within 8 of them.
const DOUBT: f32 = 1.0 / 16384.0;
const TWO_TO_24: f32 = 16_777_216.0;

#[cube]
fn wide(low: u32, high: u32) -> Limbs {
    let mut both = Limbs::new(0u32);
    both.insert(0usize, low);
    both.insert(1usize, high);
    both
}

#[cube]
fn shifted_in(value: Limbs, bits: u32, count: u32) -> Limbs {
    wide(value.extract(0usize) << count | bits, value.extract(1usize) << count | value.extract(0usize) >> (32 - count))
}

/// For values under 2^63.
#[cube]
fn is_less(a: Limbs, b: Limbs) -> bool {
    subtract(a, b, 2usize).extract(1usize) >= 0x8000_0000u32
}

/// Which of `below` and the next integer `f64` arithmetic rounds to. The radicand has two digits of 24 bits.
#[cube]
fn settle(high: u32, low: u32, below: u32) -> u32 {
    let mut root = Limbs::new(0u32);
    let mut rest = Limbs::new(0u32);
    let mut digits = wide(low << 16, high << 8 | low >> 16);
    for _ in 0..53u32 {
        rest = shifted_in(rest, digits.extract(1usize) >> 30, 2u32);
        digits = shifted_in(digits, 0u32, 2u32);
        let trial = shifted_in(root, 1u32, 2u32);
        let bit = select(is_less(rest, trial), 0u32, 1u32);
        rest = subtract(rest, trial * Limbs::new(bit), 2usize);
        root = shifted_in(root, bit, 1u32);
    }
    root = add(root, wide(select(is_less(root, rest), 1u32, 0u32), 0u32), 2usize);
    // The root times the midpoint is 2^77 plus a small excess. Within the slack, the quotient rounds to the midpoint.
    let midpoint = 2 * below + 1;
    let excess = add(wide_product(root.extract(0usize), midpoint), wide(0u32, root.extract(1usize) * midpoint), 2usize);
    let slack = wide(root.extract(1usize) << 3 | root.extract(0usize) >> 29, 0u32);
    let rounds_up = is_less(add(excess, slack, 2usize), Limbs::new(0u32));
    below + select(rounds_up, 1u32, select(is_less(slack, excess), 0u32, below % 2))
}

/// 1 for a flat window, which is too faint by any measure. The radicand is under 2^42.
#[cube]
pub fn factor_of(area: u32, sum: u32, squares: u32) -> f32 {
    let radicand = subtract(wide_product(area, squares), wide_product(sum, sum), 2usize);
    let top = radicand.extract(1usize);
    let bottom = radicand.extract(0usize);
    let mut factor = 1.0f32;
    if (top | bottom) != 0 {
        // An even shift brings it between 2^46 and 2^48, and the result to an integer of 24 bits.
        let shift = (select(top != 0, top.leading_zeros(), bottom.leading_zeros() + 32) - 16) / 2 * 2;
        let mut high = bottom << (max(shift, 24u32) - 24);
        let mut low = 0u32;
        if shift < 24 {
            high = top << (shift + 8) | bottom >> (24 - shift);
            low = (bottom << shift) & 0x00ff_ffff;
        }
        let estimate = (high as f32 + low as f32 * comptime![1.0 / TWO_TO_24]).inverse_sqrt();
        let guess = min((estimate * comptime![2048.0 * TWO_TO_24]) as u32, 0x0100_0000u32);
        let square = wide_product(guess, guess);
        let square_high = square.extract(1usize) << 8 | square.extract(0usize) >> 24;
        let square_low = square.extract(0usize) & 0x00ff_ffff;
        // The guess squared times the radicand is near 2^94. This is the rest, in units of 2^48.
        let cross = square_high as f32 * low as f32 + square_low as f32 * high as f32;
        let residual = i32::reinterpret(square_high * high) as f32 + cross * comptime![1.0 / TWO_TO_24];
        let correction = residual * guess as f32 * comptime![-2.0 / TWO_TO_24 / TWO_TO_24];
        let whole = correction.floor();
        let below = (guess as i32 + whole as i32) as u32;
        let mut rounded = below + select(correction - whole > 0.5, 1u32, 0u32);
        if (correction - whole - 0.5).abs() < DOUBT {
            rounded = settle(high, low, below);
        }
        factor = rounded as f32 * f32::reinterpret((shift / 2 + comptime![127u32 - 47]) << 23);
    }
    factor
}
