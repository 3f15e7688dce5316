//! Exact sums of products of bytes.
//!
//! A row of the template, shifted by one place for each of 16 results, is a Toeplitz matrix. Tensor cores multiply it
//! by 8 rows of the image, 32 pixels at a time. Elsewhere a thread takes four bytes at a time, for 4 x 8 results.

use cubecl::prelude::*;
use lanner_gpu::Target;
use lanner_gpu::source::{bounded, byte_dot};

use super::{U2, U4};
use crate::array::element::packed_value;
use crate::correlation::gpu::registry::{BYTE_BLOCK, BYTE_LEAD, BYTE_THREADS, BYTE_TILE, Delivery, DirectArgs, Source};

const TILE_WIDTH: usize = BYTE_TILE[0];
const TILE_HEIGHT: usize = BYTE_TILE[1];
/// Words in a staged row. Eight rows then start on banks that are four apart.
const PITCH: usize = (TILE_WIDTH - 16 + BYTE_BLOCK[0] + BYTE_LEAD) / 4;
const ROWS: usize = TILE_HEIGHT + BYTE_BLOCK[1];
/// Words in a row of the template that one step of the tensor cores reads.
const STEP_WORDS: usize = 48;
/// Rows that a thread loads at once.
const LOADS: usize = 4;

/// Four pixels from (x, y). What lies outside the image meets only zeros of the template, or gives no result.
#[cube]
fn four_pixels(image: &[u32], source: &Source, x: u32, y: u32, #[comptime] is_packed: bool) -> u32 {
    let start = source.start + min(y + source.top as u32, source.height - 1) * source.pitch;
    let first = x + source.left as u32;
    let mut word = 0u32;
    if is_packed {
        let place = start + min(first, source.width - 1);
        let high = image[min(place + 3, start + source.width - 1) as usize / 4];
        word = (image[place as usize / 4] >> (place % 4 * 8)) | ((high << (31 - place % 4 * 8)) << 1);
    } else {
        #[unroll]
        for byte in 0..4u32 {
            word |=
                packed_value(image, start + min(first + byte, source.width - 1) * source.stride, 1u32) << (8 * byte);
        }
    }
    word
}

#[cube]
fn stage(
    image: &[u32],
    staged: &mut [u32],
    source: &Source,
    left: u32,
    top: u32,
    words: u32,
    rows: u32,
    #[comptime] is_packed: bool,
) {
    let bands = rows.div_ceil(LOADS as u32);
    for item in range_stepped(UNIT_POS, words * bands, BYTE_THREADS as u32) {
        let word = item % words;
        let first = item / words * LOADS as u32;
        let mut values = Array::<u32>::new(LOADS);
        #[unroll]
        for row in 0..LOADS {
            values[row] = four_pixels(image, source, left + 4 * word, top + first + row as u32, is_packed);
        }
        #[unroll]
        for row in 0..LOADS {
            staged[bounded(first as usize * PITCH + word as usize) + row * PITCH] = values[row];
        }
    }
}

#[cube]
fn put(products: &mut [u32], x: u32, y: u32, sum: u32, to: &Delivery) {
    if x < to.width && y < to.height {
        let place = (y * to.width + x) as usize;
        let mut total = sum;
        if to.adds != 0 {
            total += products[place];
        }
        products[place] = total;
    }
}

#[cube]
pub fn correlate(
    cube: u32,
    image: &[u32],
    template: &[u32],
    products: &mut [u32],
    args: &DirectArgs,
    #[comptime] target: Target,
) {
    let mut staged = Shared::<[u32]>::new_slice(ROWS * PITCH);
    let across = args.delivery.width.div_ceil(TILE_WIDTH as u32);
    let left = cube % across * TILE_WIDTH as u32;
    let top = cube / across * TILE_HEIGHT as u32;
    let steps = (args.width + BYTE_LEAD as u32).div_ceil(32);
    let words = (TILE_WIDTH as u32 - 16) / 4 + 8 * steps;
    let rows = TILE_HEIGHT as u32 + args.height - 1;
    if args.source.stride == 1 {
        stage(image, &mut staged, &args.source, left, top, words, rows, true);
    } else {
        stage(image, &mut staged, &args.source, left, top, words, rows, false);
    }
    sync_cube();
    if comptime![target.has_tensor_cores()] {
        on_tensor_cores(&staged, template, products, left, top, steps, args);
    } else {
        on_any_gpu(&staged, template, products, left, top, steps, args, target);
    }
}

#[cube]
fn on_any_gpu(
    staged: &[u32],
    template: &[u32],
    products: &mut [u32],
    left: u32,
    top: u32,
    steps: u32,
    args: &DirectArgs,
    #[comptime] target: Target,
) {
    let column = UNIT_POS % 32;
    let first_row = UNIT_POS / 32 * 8;
    let mut sums = Array::<u32>::new(32usize);
    #[unroll]
    for index in 0..32usize {
        sums[index] = 0;
    }
    for row in 0..args.height {
        for word in 0..(args.width + 3).div_ceil(4) {
            let mut weights = Array::<u32>::new(4usize);
            #[unroll]
            for shift in 0..4usize {
                weights[shift] =
                    template[bounded((row * (32 * steps + 16) + 4 * word) as usize) + comptime![BYTE_LEAD - shift]];
            }
            #[unroll]
            for own in 0..8usize {
                let pixels =
                    staged[bounded((first_row + row) as usize * PITCH + (column + word) as usize) + own * PITCH];
                #[unroll]
                for shift in 0..4usize {
                    sums[4 * own + shift] = byte_dot(pixels, weights[shift], sums[4 * own + shift], target);
                }
            }
        }
    }
    #[unroll]
    for index in 0..32usize {
        let x = left + 4 * column + comptime![index as u32 % 4];
        put(products, x, top + first_row + comptime![index as u32 / 4], sums[index], &args.delivery);
    }
}

/// In `gpu_asm!` a mutable variable would be passed by address.
#[cube]
fn multiply(weights: U4, pixels: U2, sums: U4) -> U4 {
    let a = weights + U4::new(0u32);
    let b = pixels + U2::new(0u32);
    let c = sums + U4::new(0u32);
    let result: U4;
    gpu_asm!(
        "mma.sync.aligned.m16n8k32.row.col.s32.u8.u8.s32 {}, {}, {}, {};",
        out(_) result, in(_) a, in(_) b, in(_) c, options(pure, nomem)
    );
    result
}

/// A warp has 64 x 16 results: four matrices across and two down. Neighbours across share half of their pixels.
#[cube]
fn on_tensor_cores(
    staged: &[u32],
    template: &[u32],
    products: &mut [u32],
    left: u32,
    top: u32,
    steps: u32,
    args: &DirectArgs,
) {
    let mut of_step = Shared::<[u32]>::new_slice(comptime![BYTE_BLOCK[1] * STEP_WORDS]);
    let group = UNIT_POS % 32 / 4;
    let lane = UNIT_POS % 4;
    let first_x = UNIT_POS / 32 % 2 * 64;
    let first_y = UNIT_POS / 64 * 16;
    let mut sums = Array::<U4>::new(8usize);
    #[unroll]
    for index in 0..8usize {
        sums[index] = U4::new(0u32);
    }
    for step in 0..steps {
        sync_cube();
        for word in range_stepped(UNIT_POS, args.height * STEP_WORDS as u32, BYTE_THREADS as u32 * LOADS as u32) {
            #[unroll]
            for load in 0..LOADS as u32 {
                let place = min(word + load * BYTE_THREADS as u32, args.height * STEP_WORDS as u32 - 1);
                of_step[place as usize] = template
                    [(place / STEP_WORDS as u32 * (32 * steps + 16) + 32 * step + place % STEP_WORDS as u32) as usize];
            }
        }
        sync_cube();
        for row in 0..args.height {
            let weight = bounded(row as usize * STEP_WORDS + (4 * lane + BYTE_LEAD as u32 - 8 - group) as usize);
            let first = bounded((row + first_y + group) as usize * PITCH + (first_x / 4 + 8 * step + lane) as usize);
            let mut weights = U4::empty();
            #[unroll]
            for slot in 0..4usize {
                weights.insert(slot, of_step[weight + comptime![[8usize, 0, 24, 16][slot]]]);
            }
            #[unroll]
            for down in 0..2usize {
                #[unroll]
                for across in 0..4usize {
                    let mut pixels = U2::empty();
                    pixels.insert(0usize, staged[first + comptime![8 * down * PITCH + 4 * across]]);
                    pixels.insert(1usize, staged[first + comptime![8 * down * PITCH + 4 * across + 4]]);
                    sums[4 * down + across] = multiply(weights, pixels, sums[4 * down + across]);
                }
            }
        }
    }
    #[unroll]
    for index in 0..32usize {
        let x = left + first_x + group + comptime![(index / 4 % 4 * 16 + index % 4 / 2 * 8) as u32];
        let y = top + first_y + 2 * lane + comptime![(index / 16 * 8 + index % 2) as u32];
        put(products, x, y, sums[index / 4].extract(comptime![index % 4]), &args.delivery);
    }
}
