//! The tiles of a gray image of bytes, four pixels to an instruction. Sums within a tile fit 32 bits.
//!
//! As in `sum_tile`, except that `columns` holds each tile's last row of sums, which is already summed across.

use cubecl::prelude::*;
use lanner_gpu::Target;
use lanner_gpu::source::{bounded, byte_dot};

use super::gpu::{Band, THREADS, TILE_ROWS};
use super::kernels::{corner_of, write_zeros};
use crate::limbs::{Limbs, add, load, store};

/// A row of a tile is so many segments of so many words.
const SEGMENTS: usize = THREADS / TILE_ROWS;
const WORDS: usize = THREADS / 4 / SEGMENTS;

#[cube]
fn widened(word: u32) -> Limbs {
    let mut sum = Limbs::new(0u32);
    sum.insert(0usize, word);
    sum
}

/// Stages each word of the tile with the sum of those before it in its row. Bytes past the image's edge reach no sum
/// that is used.
#[cube]
fn stage(
    image: &[u32],
    staged: &mut [Vector<u32, Const<2>>],
    left: u32,
    top: u32,
    band: &Band,
    #[comptime] target: Target,
) {
    let mut totals = Shared::<[u32]>::new_slice(THREADS);
    let thread = UNIT_POS as usize % THREADS;
    let segment = thread % SEGMENTS;
    let start =
        min(top + (thread / SEGMENTS) as u32, band.height - 1) * band.width + left + (4 * WORDS * segment) as u32;
    let last_word = (band.width * band.height - 1) / 4;
    let shift = start % 4 * 8;
    let mut words = Array::<u32>::new(comptime![WORDS + 1]);
    #[unroll]
    for index in 0..WORDS + 1 {
        words[index] = image[min(start / 4 + index as u32, last_word) as usize];
    }
    let mut before = Array::<u32>::new(WORDS);
    let mut sum = 0u32;
    #[unroll]
    for index in 0..WORDS {
        words[index] = (words[index] >> shift) | ((words[index + 1] << (31 - shift)) << 1);
        before[index] = sum;
        sum = byte_dot(words[index], select(band.squares != 0, words[index], 0x0101_0101u32), sum, target);
    }
    totals[thread] = sum;
    sync_cube();
    let mut earlier = 0u32;
    #[unroll]
    for other in 0..SEGMENTS - 1 {
        earlier += select(other < segment, totals[thread - segment + other], 0u32);
    }
    #[unroll]
    for index in 0..WORDS {
        let mut both = Vector::<u32, Const<2>>::empty();
        both.insert(0usize, words[index]);
        both.insert(1usize, earlier + before[index]);
        // One more place for each segment spreads the threads over the banks.
        staged[thread * (WORDS + 1) + index] = both;
    }
}

/// A thread sums down one column.
#[cube]
pub fn sum_byte_tile(
    cube: u32,
    image: &[u32],
    columns: &mut [u32],
    edges: &mut [u32],
    sums: &mut [u32],
    band: &Band,
    #[comptime] limbs: usize,
    #[comptime] writes: bool,
    #[comptime] target: Target,
) {
    let mut staged = Shared::<[Vector<u32, Const<2>>]>::new_slice(comptime![THREADS * (WORDS + 1)]);
    let mut lefts = Shared::<[u32]>::new_slice(comptime![TILE_ROWS * limbs]);
    let thread = UNIT_POS as usize % THREADS;
    let width = band.width as usize;
    let across = width.div_ceil(THREADS);
    let tile_x = cube as usize % across;
    let tile_y = cube as usize / across;
    let x = tile_x * THREADS + thread;
    let own_edges = cube as usize * TILE_ROWS;

    let mut above = Limbs::new(0u32);
    let mut left = Limbs::new(0u32);
    if writes {
        if tile_y > 0 {
            above = load(&*columns, (tile_y - 1) * width + min(x, width - 1), limbs);
        }
        if band.has_earlier != 0 {
            above = add(above, load(&*sums, min(x + 1, width), limbs), limbs);
        }
        if tile_x > 0 && thread < TILE_ROWS {
            left = load(&*edges, own_edges - TILE_ROWS + thread, limbs);
        }
    }
    stage(image, &mut staged, (tile_x * THREADS) as u32, (tile_y * TILE_ROWS) as u32, band, target);
    if writes {
        if thread < TILE_ROWS {
            store(&mut lefts, thread, left, limbs);
        }
        above = add(above, corner_of(&*edges, tile_x, tile_y, across, limbs), limbs);
        write_zeros(sums, tile_x, tile_y, band, limbs);
    }
    sync_cube();

    let own_bytes = 0xffff_ffffu32 >> (24 - 8 * (UNIT_POS % 4));
    let from_pixels = select(band.squares != 0, own_bytes, 0u32);
    let ones = select(band.squares != 0, 0u32, own_bytes & 0x0101_0101);
    let first = bounded(thread / 4 + thread / (4 * WORDS));
    let rows = select(x < width, band.height as usize - tile_y * TILE_ROWS, 0usize);
    let mut place = (tile_y * TILE_ROWS + 1) * (width + 1) + x + 1;
    let mut sum = 0u32;
    #[unroll]
    for row in 0..TILE_ROWS {
        let both = staged[first + comptime![row * SEGMENTS * (WORDS + 1)]];
        let word = both.extract(0usize);
        sum = byte_dot(word, (word & from_pixels) | ones, sum + both.extract(1usize), target);
        if writes {
            let whole = add(add(above, widened(sum), limbs), load(&lefts, row, limbs), limbs);
            if row < rows {
                store(sums, place, whole, limbs);
            }
            place += width + 1;
        } else if thread == THREADS - 1 {
            lefts[row] = sum;
        }
    }
    if !writes {
        if x < width {
            store(columns, tile_y * width + x, widened(sum), limbs);
        }
        sync_cube();
        if thread < TILE_ROWS {
            store(edges, own_edges + thread, widened(lefts[thread]), limbs);
        }
    }
}
