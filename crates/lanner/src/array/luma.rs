//! Brightness by the weights of BT.601. The CPU and the kernels run this same code.

#[cfg(feature = "kernel-source")]
use cubecl::prelude::*;

use crate::rounded::{plus, round, times};

/// In 15-bit fixed point, as OpenCV rounds it.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn integer_luma(red: u32, green: u32, blue: u32) -> u32 {
    (red * 9798 + green * 19235 + blue * 3735 + 16384) >> 15
}

#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn float_luma(red: f32, green: f32, blue: f32, zero: u32) -> f32 {
    plus(plus(times(red, 0.299f32, zero), times(green, 0.587f32, zero), zero), times(blue, 0.114f32, zero), zero)
}

/// The nearest byte to a brightness times `gain`.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
#[allow(clippy::manual_clamp, reason = "it makes NaN 0")]
pub fn gray_byte(value: f32, gain: f32) -> u32 {
    round((value * gain).max(0.0f32).min(255.0f32)) as u32
}
