//! What an octave starts from.

use cubecl::prelude::*;

use super::F4;
use crate::features::gpu::registry::Window;
use crate::features::kernels::pixels::{brightness, index_in};
use crate::sift::gpu::registry::{DoubleArgs, THREADS};

/// A thread turns two pixels into 4 x 2: even pixels are the input's, odd ones lie halfway.
#[cube]
pub fn double(cube: u32, image: &[u32], doubled: &mut [F4], status: &mut [Atomic<u32>], args: &DoubleArgs) {
    let pairs = (args.pixels.window.width + 1) >> 1;
    let pair = (cube * THREADS + UNIT_POS) % pairs;
    let y = (cube * THREADS + UNIT_POS) / pairs;
    if y < args.pixels.window.height {
        let mut values = Array::<f32>::new(6usize);
        #[unroll]
        for index in 0..6usize {
            values[index] = brightness(
                image,
                status,
                &args.pixels,
                2 * pair + comptime![index as u32 % 3],
                y + comptime![index as u32 / 3],
            );
        }
        #[unroll]
        for row in 0..2usize {
            let mut means = Array::<f32>::new(3usize);
            #[unroll]
            for column in 0..3usize {
                means[column] = (values[column] + values[3 * row + column]) * (0.5 * args.pixels.gain);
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

/// A later pass starts from a plane as it is.
#[cube]
pub fn copy(cube: u32, source: &[f32], plane: &mut [f32], args: &DoubleArgs) {
    let window: &Window = &args.pixels.window;
    let index = cube * THREADS + UNIT_POS;
    if index / args.pitch < window.height {
        plane[index as usize] = source[index_in(window, index % args.pitch, index / args.pitch) as usize];
    }
}
