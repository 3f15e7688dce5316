//! A cube writes a rectangle of a padded level.

use cubecl::prelude::*;

use crate::features::kernels::pixels::brightness;
use crate::find::gpu::registry::{LEVEL_HEIGHT, LEVEL_WIDTH, LevelArgs, THREADS};
use crate::find::pyramid::{self, smoothed};

const PAD: u32 = pyramid::PAD as u32;
const SOURCE_WIDTH: u32 = 2 * LEVEL_WIDTH + 3;
const SOURCE_HEIGHT: u32 = 2 * LEVEL_HEIGHT + 3;

/// The pixel that one of a padded side repeats.
#[cube]
fn unpadded(at: u32, side: u32) -> u32 {
    min(max(at, PAD) - PAD, side - 1)
}

#[cube]
fn store(plane: &mut [f32], args: &LevelArgs, x: u32, y: u32, value: f32) {
    if x < args.width + 2 * PAD && y < args.height + 2 * PAD {
        plane[(y * (args.width + 2 * PAD) + x) as usize] = value;
    }
}

#[cube]
pub fn copy(cube: u32, image: &[u32], plane: &mut [f32], status: &mut [Atomic<u32>], args: &LevelArgs) {
    let x = cube % args.cubes_across * LEVEL_WIDTH + UNIT_POS % LEVEL_WIDTH;
    #[unroll]
    for step in 0..LEVEL_WIDTH * LEVEL_HEIGHT / THREADS {
        let y = cube / args.cubes_across * LEVEL_HEIGHT + (step * THREADS + UNIT_POS) / LEVEL_WIDTH;
        let value = brightness(image, status, &args.source, unpadded(x, args.width), unpadded(y, args.height));
        store(plane, args, x, y, value);
    }
}

#[cube]
fn smoothed_from(values: &[f32], first: u32, #[comptime] stride: usize) -> f32 {
    let at = first as usize;
    smoothed(values[at], values[at + stride], values[at + 2 * stride], values[at + 3 * stride], values[at + 4 * stride])
}

#[cube]
pub fn halve(cube: u32, image: &[u32], plane: &mut [f32], status: &mut [Atomic<u32>], args: &LevelArgs) {
    let mut source = Shared::<[f32]>::new_slice((SOURCE_WIDTH * SOURCE_HEIGHT) as usize);
    let mut narrow = Shared::<[f32]>::new_slice((LEVEL_WIDTH * SOURCE_HEIGHT) as usize);
    let left = cube % args.cubes_across * LEVEL_WIDTH;
    let top = cube / args.cubes_across * LEVEL_HEIGHT;
    let first_x = unpadded(left, args.width);
    let first_y = unpadded(top, args.height);
    for index in range_stepped(UNIT_POS, SOURCE_WIDTH * SOURCE_HEIGHT, THREADS) {
        let x = max(2 * first_x + index % SOURCE_WIDTH, 2u32) - 2;
        let y = max(2 * first_y + index / SOURCE_WIDTH, 2u32) - 2;
        source[index as usize] = brightness(image, status, &args.source, x, y);
    }
    sync_cube();
    let x = left + UNIT_POS % LEVEL_WIDTH;
    for index in range_stepped(UNIT_POS, LEVEL_WIDTH * SOURCE_HEIGHT, THREADS) {
        let first = index / LEVEL_WIDTH * SOURCE_WIDTH + 2 * (unpadded(x, args.width) - first_x);
        narrow[index as usize] = smoothed_from(&source, first, 1usize);
    }
    sync_cube();
    #[unroll]
    for step in 0..LEVEL_WIDTH * LEVEL_HEIGHT / THREADS {
        let y = top + (step * THREADS + UNIT_POS) / LEVEL_WIDTH;
        let first = 2 * (unpadded(y, args.height) - first_y) * LEVEL_WIDTH + UNIT_POS % LEVEL_WIDTH;
        store(plane, args, x, y, smoothed_from(&narrow, first, LEVEL_WIDTH as usize));
    }
}
