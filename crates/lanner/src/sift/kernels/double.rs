use cubecl::prelude::*;

use super::F4;
use crate::sift::gpu::registry::{DoubleArgs, STATUS_BAD_PIXEL, THREADS};

/// A pixel of the packed input, clamped to it. One that is not finite or too bright reads as 0 and sets the status.
#[cube]
fn pixel(image: &[u32], status: &mut [Atomic<u32>], args: &DoubleArgs, x: u32, y: u32) -> f32 {
    let byte = (min(y, args.height - 1) * args.width + min(x, args.width - 1)) * args.element_bytes;
    let word = image[byte as usize / 4];
    let integer = (word >> (byte % 4 * 8)) & select(args.element_bytes == 1, 0xffu32, 0xffffu32);
    let bits = select(args.element_bytes == 4, word, u32::reinterpret(integer as f32));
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
