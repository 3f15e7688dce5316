use cubecl::prelude::*;

use super::F4;
use crate::sift::gpu::registry::{BLUR_COLUMNS, BLUR_ROWS, BlurArgs, BlurShape, THREADS, WideBlurArgs, blur_margin};

/// Vectors across a cube's tile, and rows of each thread.
const VECTORS: usize = BLUR_COLUMNS as usize / 4;
const OWN_ROWS: usize = BLUR_ROWS as usize * VECTORS / THREADS as usize;

/// Mirrors an index about the first and last pixels. It is exact up to twice the length outside, and in bounds beyond.
#[cube]
fn reflect(index: i32, length: u32) -> u32 {
    let last = length as i32 - 1;
    min(min(index.abs(), 2 * last - index.abs()).abs(), last) as u32
}

/// Gives a pixel to the next octave if both its coordinates are even.
#[cube]
fn pass_on(halved: &mut [f32], shape: &BlurShape, x: u32, y: u32, value: f32) {
    if shape.half_pitch != 0 && (x | y) & 1 == 0 && x + 1 < shape.width && y + 1 < shape.height {
        halved[(y / 2 * shape.half_pitch + x / 2) as usize] = value;
    }
}

/// Both passes of a Gaussian blur. A thread owns four columns of several rows: it blurs them down straight from
/// global memory, then across from shared memory.
#[cube]
pub fn blur(
    cube: u32,
    source: &[F4],
    target: &mut [F4],
    halved: &mut [f32],
    args: &BlurArgs,
    #[comptime] radius: usize,
) {
    let mut tile = Shared::<[F4]>::new_slice(VECTORS * BLUR_ROWS as usize);
    let shape = &args.shape;
    let margin = comptime![blur_margin(radius)];
    let written = comptime![BLUR_COLUMNS - 2 * margin];
    let cubes_across = shape.width.div_ceil(written);
    let tile_left = (cube % cubes_across * written) as i32 - margin as i32;
    let column = UNIT_POS as usize % VECTORS;
    let first_row = UNIT_POS as usize / VECTORS * OWN_ROWS;
    let own = first_row * VECTORS + column;
    let x = tile_left + 4 * column as i32;
    let top = cube / cubes_across * BLUR_ROWS + first_row as u32;

    let mut sums = Array::<F4>::new(OWN_ROWS);
    #[unroll]
    for row in 0..OWN_ROWS {
        sums[row] = F4::new(0.0f32);
    }
    let source_column = clamp(x, 0i32, shape.width as i32 - 1) as u32 / 4;
    #[unroll]
    for step in 0..OWN_ROWS + 2 * radius {
        let y = reflect(top as i32 + comptime![step as i32 - radius as i32], shape.height);
        let values = source[(y * (shape.pitch / 4) + source_column) as usize];
        #[unroll]
        for row in comptime![step.saturating_sub(2 * radius)]..comptime![OWN_ROWS.min(step + 1)] {
            sums[row] = fma(values, F4::new(args.taps[comptime![step.abs_diff(row + radius)]]), sums[row]);
        }
    }
    #[unroll]
    for row in 0..OWN_ROWS {
        tile[own + row * VECTORS] = sums[row];
    }
    sync_cube();

    // Columns outside the image are mirrored from those inside.
    if tile_left < 0 || tile_left + BLUR_COLUMNS as i32 > shape.width as i32 {
        let is_outside = x < 0 || (x + 4 > shape.width as i32 && x < shape.width as i32 + margin as i32);
        if is_outside {
            #[unroll]
            for lane in 0..4usize {
                let mirror =
                    clamp(reflect(x + lane as i32, shape.width) as i32 - tile_left, 0i32, BLUR_COLUMNS as i32 - 1)
                        as usize;
                #[unroll]
                for row in 0..OWN_ROWS {
                    let four = tile[(first_row + row) * VECTORS + mirror / 4];
                    let low = select(mirror & 1 == 0, four.extract(0usize), four.extract(1usize));
                    let high = select(mirror & 1 == 0, four.extract(2usize), four.extract(3usize));
                    let mut sum = sums[row];
                    sum.insert(lane, select(mirror & 2 == 0, low, high));
                    sums[row] = sum;
                }
            }
        }
        sync_cube();
        if is_outside {
            #[unroll]
            for row in 0..OWN_ROWS {
                tile[own + row * VECTORS] = sums[row];
            }
        }
        sync_cube();
    }

    let side = comptime![radius.div_ceil(4)];
    if column >= margin as usize / 4 && column < VECTORS - margin as usize / 4 && x < shape.width as i32 {
        for row in 0..min(OWN_ROWS as i32, shape.height as i32 - top as i32) {
            let mut near = Array::<F4>::new(2 * side + 1);
            #[unroll]
            for step in 0..2 * side + 1 {
                near[step] = tile[own + row as usize * VECTORS - side + step];
            }
            let mut four = F4::empty();
            #[unroll]
            for lane in 0..4usize {
                let mut sum = f32::new(0.0f32);
                #[unroll]
                for step in 0..2 * radius + 1 {
                    let place = comptime![4 * side + lane + step - radius];
                    sum = fma(
                        near[comptime![place / 4]].extract(comptime![place % 4]),
                        args.taps[comptime![step.abs_diff(radius)]],
                        sum,
                    );
                }
                four.insert(lane, sum);
            }
            let y = top + row as u32;
            target[(y * (shape.pitch / 4) + x as u32 / 4) as usize] = four;
            pass_on(halved, shape, x as u32, y, four.extract(0usize));
            pass_on(halved, shape, x as u32 + 2, y, four.extract(2usize));
        }
    }
}

/// One pass of a blur of any radius, a thread for each pixel.
#[cube]
pub fn blur_wide(cube: u32, source: &[f32], target: &mut [f32], halved: &mut [f32], args: &WideBlurArgs) {
    let shape = &args.shape;
    let x = (cube * THREADS + UNIT_POS) % shape.width;
    let y = (cube * THREADS + UNIT_POS) / shape.width;
    if y < shape.height {
        let is_vertical = args.is_vertical != 0;
        let period = 2 * (select(is_vertical, shape.height, shape.width) - 1);
        let line = select(is_vertical, x, y * shape.pitch);
        let stride = select(is_vertical, shape.pitch, 1u32);
        // The place in the endlessly mirrored line.
        let mut phase = (select(is_vertical, y, x) + period - args.radius % period) % period;
        let mut sum = f32::new(0.0f32);
        for step in 0..2 * args.radius + 1 {
            let distance = step as f32 - args.radius as f32;
            let value = source[(line + min(phase, period - phase) * stride) as usize];
            sum = fma(value, args.centre_tap * (args.falloff * distance * distance).exp(), sum);
            phase = select(phase + 1 == period, 0u32, phase + 1);
        }
        target[(y * shape.pitch + x) as usize] = sum;
        pass_on(halved, shape, x, y, sum);
    }
}
