use cubecl::prelude::*;

use super::F4;
use crate::array::element::packed_value;
use crate::array::luma::{float_luma, integer_luma};
use crate::sift::gpu::registry::{DoubleArgs, STATUS_BAD_PIXEL, THREADS};

/// A pixel's brightness, clamped to the image. One that is not finite or too bright reads as 0 and sets the status.
#[cube]
fn pixel(image: &[u32], status: &mut [Atomic<u32>], args: &DoubleArgs, x: u32, y: u32) -> f32 {
    let first = (min(y, args.height - 1) * args.width + min(x, args.width - 1)) * args.channels;
    let is_float = args.element_bytes == 4;
    let mut gray = packed_value(image, first, args.element_bytes);
    if args.channels >= 3 {
        let green = packed_value(image, first + 1, args.element_bytes);
        let blue = packed_value(image, first + 2, args.element_bytes);
        let of_floats = float_luma(f32::reinterpret(gray), f32::reinterpret(green), f32::reinterpret(blue));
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

/// A thread turns two pixels into 4 x 2: even pixels are the input's, odd ones lie halfway.
#[cube]
pub fn double(cube: u32, image: &[u32], doubled: &mut [F4], status: &mut [Atomic<u32>], args: &DoubleArgs) {
    let pairs = (args.width + 1) >> 1;
    let pair = (cube * THREADS + UNIT_POS) % pairs;
    let y = (cube * THREADS + UNIT_POS) / pairs;
    if y < args.height {
        let mut values = Array::<f32>::new(6usize);
        #[unroll]
        for index in 0..6usize {
            values[index] =
                pixel(image, status, args, 2 * pair + comptime![index as u32 % 3], y + comptime![index as u32 / 3]);
        }
        #[unroll]
        for row in 0..2usize {
            let mut means = Array::<f32>::new(3usize);
            #[unroll]
            for column in 0..3usize {
                means[column] = (values[column] + values[3 * row + column]) * (0.5 * args.gain);
            }
            let mut four = F4::empty();
            #[unroll]
            for column in 0..2usize {
                four.insert(2 * column, means[column]);
                four.insert(2 * column + 1, 0.5 * (means[column] + means[column + 1]));
            }
            doubled[((2 * y + row as u32) * (args.pitch / 4) + pair) as usize] = four;
        }
    }
}
