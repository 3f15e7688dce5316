//! Reading images and masks.

use cubecl::prelude::*;

use crate::array::element::packed_value;
use crate::array::luma::{float_luma, gray_byte, integer_luma};
use crate::features::gpu::registry::{Pixels, STATUS_BAD_PIXEL, THREADS, Window};

/// The index of a pixel that is counted from the window's corner, and clamped to it.
#[cube]
pub fn index_in(window: &Window, x: u32, y: u32) -> u32 {
    window.first + min(y, window.height - 1) * window.pitch + min(x, window.width - 1)
}

/// A pixel's brightness. One that is not finite or too bright reads as 0 and sets the status.
#[cube]
pub fn brightness(image: &[u32], status: &mut [Atomic<u32>], args: &Pixels, x: u32, y: u32) -> f32 {
    let first = index_in(&args.window, x, y) * args.channels;
    let is_float = args.element_bytes == 4;
    let mut gray = packed_value(image, first, args.element_bytes);
    if args.channels >= 3 {
        let green = packed_value(image, first + 1, args.element_bytes);
        let blue = packed_value(image, first + 2, args.element_bytes);
        let of_floats = float_luma(f32::reinterpret(gray), f32::reinterpret(green), f32::reinterpret(blue), args.zero);
        gray = select(is_float, u32::reinterpret(of_floats), integer_luma(gray, green, blue));
    }
    let bits = select(is_float, gray, u32::reinterpret(gray as f32));
    // Shader compilers may assume that there is no NaN, so the test is on the bits.
    let is_bad = bits & 0x7fff_ffff > u32::reinterpret(args.limit);
    if is_bad {
        status[STATUS_BAD_PIXEL].store(1u32);
    }
    f32::reinterpret(select(is_bad, 0u32, bits))
}

/// A thread makes four of the window's packed gray bytes.
#[cube]
pub fn gray_bytes(cube: u32, image: &[u32], bytes: &mut [u32], status: &mut [Atomic<u32>], args: &Pixels) {
    let index = cube * THREADS + UNIT_POS;
    let width = args.window.width;
    if 4 * index < width * args.window.height {
        let mut word = 0u32;
        #[unroll]
        for byte in 0..4u32 {
            let value = brightness(image, status, args, (4 * index + byte) % width, (4 * index + byte) / width);
            word |= gray_byte(value, args.gain) << (8 * byte);
        }
        bytes[index as usize] = word;
    }
}

/// Whether the mask lets a point of the image through.
#[cube]
pub fn is_unmasked(mask: &[u32], window: &Window, x: f32, y: f32) -> bool {
    let mut passes = window.width == 0;
    if window.width != 0 {
        let column = max(max(x + 0.5, 0.0f32) as u32, window.left) - window.left;
        let row = max(max(y + 0.5, 0.0f32) as u32, window.top) - window.top;
        passes = packed_value(mask, index_in(window, column, row), 1u32) != 0;
    }
    passes
}
