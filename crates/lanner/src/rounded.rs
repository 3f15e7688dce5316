//! Float arithmetic with the same bits on every device. The CPU and the kernels run this same code.
//!
//! Compilers for GPUs fuse and rearrange sums and products, and only estimate quotients and sines. So each step is hidden
//! from them behind `zero`, an argument that is 0, and all else is made of such steps.

#[cfg(feature = "kernel-source")]
use cubecl::prelude::*;

/// `atan(t) / t` as a polynomial in `t²` for `t` from 0 to 1 (Abramowitz and Stegun 4.4.47).
pub const ATAN: [f32; 5] = [0.999_866, -0.330_299_5, 0.180_141, -0.085_133, 0.020_835_1];
const DEGREES: f32 = 180.0 / std::f32::consts::PI;

#[cfg(feature = "kernel-source")]
#[cube]
pub fn from_bits(bits: u32) -> f32 {
    f32::reinterpret(bits)
}

#[cfg(not(feature = "kernel-source"))]
#[inline(always)]
pub fn from_bits(bits: u32) -> f32 {
    f32::from_bits(bits)
}

#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn times(a: f32, b: f32, zero: u32) -> f32 {
    from_bits((a * b).to_bits() ^ zero)
}

#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn plus(a: f32, b: f32, zero: u32) -> f32 {
    from_bits((a + b).to_bits() ^ zero)
}

#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
fn times_plus(a: f32, b: f32, c: f32, zero: u32) -> f32 {
    plus(times(a, b, zero), c, zero)
}

/// The nearest integer to a value within ±2^22, ties to even. The value must not be a plain sum, whose terms a compiler
/// could round one by one.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn round(value: f32) -> i32 {
    (value + 12_582_912.0f32).to_bits() as i32 - 0x4b40_0000
}

/// The direction of a vector, in degrees from 0 up to 360, clockwise on screen. It is good to 0.001.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn direction(x: f32, y: f32, zero: u32) -> f32 {
    let longer = x.abs().max(y.abs()).max(1e-30f32);
    // Newton's method, from a guess that negates the exponent.
    let mut inverse = from_bits(0x7ef3_11c7u32 - longer.to_bits());
    for _ in 0..3u32 {
        inverse = times(inverse, times_plus(-longer, inverse, 2.0f32, zero), zero);
    }
    let tangent = times(x.abs().min(y.abs()), inverse, zero);
    let square = times(tangent, tangent, zero);
    let mut series = times_plus(square, ATAN_4, ATAN_3, zero);
    series = times_plus(square, series, ATAN_2, zero);
    series = times_plus(square, series, ATAN_1, zero);
    let mut angle = times(times_plus(square, series, ATAN_0, zero), tangent, zero);
    if y.abs() > x.abs() {
        angle = plus(-angle, 90.0f32, zero);
    }
    if x < 0.0 {
        angle = plus(-angle, 180.0f32, zero);
    }
    if y < 0.0 {
        angle = plus(-angle, 360.0f32, zero);
    }
    if angle >= 360.0 {
        angle = 0.0;
    }
    angle
}

const ATAN_0: f32 = ATAN[0] * DEGREES;
const ATAN_1: f32 = ATAN[1] * DEGREES;
const ATAN_2: f32 = ATAN[2] * DEGREES;
const ATAN_3: f32 = ATAN[3] * DEGREES;
const ATAN_4: f32 = ATAN[4] * DEGREES;

/// The cosine and the sine of 0 to 360 degrees, by their series around the nearest right angle.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn cosine_and_sine(degrees: f32, zero: u32) -> (f32, f32) {
    let quadrant = round(times(degrees, 0.011_111_111f32, zero));
    let rest = times(plus(degrees, (quadrant * -90) as f32, zero), 0.017_453_292f32, zero);
    let square = times(rest, rest, zero);
    let odd =
        times_plus(square, times_plus(square, -0.000_198_412_7f32, 0.008_333_334f32, zero), -0.166_666_67f32, zero);
    let even =
        times_plus(square, times_plus(square, 0.000_024_801_588f32, -0.001_388_888_9f32, zero), 0.041_666_668f32, zero);
    let near_sine = times(rest, times_plus(square, odd, 1.0f32, zero), zero);
    let near_cosine = times_plus(square, times_plus(square, even, -0.5f32, zero), 1.0f32, zero);
    let mut cosine = near_cosine;
    let mut sine = near_sine;
    if quadrant & 1 != 0 {
        cosine = -near_sine;
        sine = near_cosine;
    }
    let sign = (1 - (quadrant & 2)) as f32;
    (cosine * sign, sine * sign)
}
