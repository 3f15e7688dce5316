//! Brightness by the weights of BT.601. The CPU and the kernels run this same code.

#[cfg(feature = "kernel-source")]
use cubecl::prelude::*;

/// In 15-bit fixed point, as OpenCV rounds it.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn integer_luma(red: u32, green: u32, blue: u32) -> u32 {
    (red * 9798 + green * 19235 + blue * 3735 + 16384) >> 15
}

#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn float_luma(red: f32, green: f32, blue: f32) -> f32 {
    red * 0.299 + green * 0.587 + blue * 0.114
}
