//! FAST. A cube screens its pixels by four of their ring, lists those that pass, and scores them with all threads busy.
//!
//! A score is a byte: one more than OpenCV's, and 0 for no corner.

use cubecl::prelude::*;

use super::PART_WORDS;
use crate::features::kernels::pixels::is_unmasked;
use crate::orb::gpu::registry::{FindArgs, Part, THREADS, TILE_SIDE};
use crate::orb::method::RING;
use crate::records::{field, find_record};
use crate::rounded::times;

/// Scores have a word and a row more on each side. Pixels have another word, and three more rows.
const SCORED: u32 = TILE_SIDE as u32 + 2;
const PITCH: u32 = SCORED + 2;
const PIXEL_WORDS: u32 = PITCH * (SCORED + 6);

#[cube]
fn byte_of(word: u32, byte: u32) -> i32 {
    (word >> (8 * byte) & 255) as i32
}

/// A bit for each pixel of a word that may be a corner. Any arc has one of each two opposite pixels.
#[cube]
fn screen(staged: &[u32], word: usize, threshold: i32) -> u32 {
    let own = staged[word];
    let left = staged[word - 1] >> 8 | own << 24;
    let right = own >> 24 | staged[word + 1] << 8;
    let above = staged[word - 3 * PITCH as usize];
    let below = staged[word + 3 * PITCH as usize];
    let mut passed = 0u32;
    #[unroll]
    for byte in 0..4u32 {
        let lightest =
            min(max(byte_of(above, byte), byte_of(below, byte)), max(byte_of(left, byte), byte_of(right, byte)));
        let darkest =
            max(min(byte_of(above, byte), byte_of(below, byte)), min(byte_of(left, byte), byte_of(right, byte)));
        let centre = byte_of(own, byte);
        passed |= select(max(lightest - centre, centre - darkest) > threshold, 1u32 << byte, 0u32);
    }
    passed
}

/// The greatest least value of nine in a row. Two arcs share each eight that start at an even place.
#[cube]
fn lightest_arc(ring: &Array<i32>, #[comptime] sign: i32) -> i32 {
    let mut twos = Array::<i32>::new(8usize);
    let mut best = i32::new(-255);
    #[unroll]
    for index in 0..8usize {
        twos[index] = min(ring[2 * index] * sign, ring[2 * index + 1] * sign);
    }
    #[unroll]
    for index in 0..8usize {
        let first = min(twos[index], twos[comptime![(index + 1) % 8]]);
        let second = min(twos[comptime![(index + 2) % 8]], twos[comptime![(index + 3) % 8]]);
        let ends = max(ring[comptime![(2 * index + 15) % 16]] * sign, ring[comptime![(2 * index + 8) % 16]] * sign);
        best = max(best, min(min(first, second), ends));
    }
    best
}

/// By how much a pixel differs from the whole of its best arc.
#[cube]
fn margin(staged: &[u32], pixel: u32) -> i32 {
    let centre = byte_of(staged[pixel as usize / 4], pixel % 4);
    let mut ring = Array::<i32>::new(16usize);
    #[unroll]
    for index in 0..16usize {
        let column = pixel - comptime![3 + 12 * PITCH] + comptime![(RING[index][0] + 3) as u32];
        let word = staged[(column / 4 + comptime![(RING[index][1] + 3) as u32 * PITCH]) as usize];
        ring[index] = byte_of(word, column % 4) - centre;
    }
    max(lightest_arc(&ring, 1i32), lightest_arc(&ring, -1i32))
}

#[cube]
fn outscores(scores: &[Atomic<u32>], pixel: u32, own: i32) -> bool {
    let mut rival = 0i32;
    #[unroll]
    for index in 0..9u32 {
        if comptime![index != 4] {
            let other = pixel + comptime![index / 3 * 4 * SCORED + index % 3] - comptime![4 * SCORED + 1];
            rival = max(rival, byte_of(scores[other as usize / 4].load(), other % 4));
        }
    }
    own > rival
}

#[cube]
pub fn find(
    cube: u32,
    table: &[u32],
    pixels: &[u32],
    mask: &[u32],
    scores: &mut [u32],
    histograms: &mut [Atomic<u32>],
    args: &FindArgs,
) {
    let mut staged = Shared::<[u32]>::new_slice(PIXEL_WORDS as usize);
    let mut list = Shared::<[u32]>::new_slice(4 * (SCORED * SCORED) as usize);
    let own_scores = Shared::<[Atomic<u32>]>::new_slice((SCORED * SCORED) as usize);
    let count = Shared::<[Atomic<u32>]>::new_slice(1usize);
    let part = find_record(table, 0u32, args.levels, PART_WORDS, cube, comptime![field!(Part, first_tile)]);
    let row_words = table[part + comptime![field!(Part, plane.row_words)]];
    let height = table[part + comptime![field!(Part, plane.height)]];
    let first_word = table[part + comptime![field!(Part, first_word)]];
    let tile = cube - table[part + comptime![field!(Part, first_tile)]];
    let left = tile % row_words.div_ceil(TILE_SIDE as u32) * TILE_SIDE as u32;
    let top = tile / row_words.div_ceil(TILE_SIDE as u32) * TILE_SIDE as u32;
    let search = part + comptime![field!(Part, search)];
    #[unroll]
    for turn in 0..PIXEL_WORDS.div_ceil(THREADS as u32) {
        let index = min(UNIT_POS + turn * THREADS as u32, PIXEL_WORDS - 1);
        let x = min(max(left + index % PITCH, 2u32) - 2, row_words - 1);
        let y = min(max(top + index / PITCH, 4u32) - 4, height - 1);
        if UNIT_POS + turn * (THREADS as u32) < PIXEL_WORDS {
            staged[index as usize] = pixels[(first_word + y * row_words + x) as usize];
        }
    }
    if UNIT_POS == 0 {
        count[0].store(0u32);
    }
    sync_cube();

    let column = UNIT_POS % SCORED;
    let first_row = UNIT_POS / SCORED * 4;
    let x = 4 * (left + column);
    let mut passed = 0u32;
    #[unroll]
    for step in 0..4u32 {
        let row = first_row + step;
        own_scores[(row * SCORED + column) as usize].store(0u32);
        // The corners' neighbours are scored too.
        if x >= table[search]
            && x <= table[search + 2] + 4
            && top + row >= table[search + 1]
            && top + row <= table[search + 3] + 1
        {
            passed |= screen(&staged, ((row + 3) * PITCH + column + 1) as usize, args.threshold as i32) << (4 * step);
        }
    }
    let mut slot = count[0].fetch_add(passed.count_ones());
    while passed != 0 {
        let bit = passed.trailing_zeros();
        list[slot as usize] = ((first_row + bit / 4) * SCORED + column) * 4 + bit % 4;
        passed &= passed - 1;
        slot += 1;
    }
    sync_cube();
    for entry in range_stepped(UNIT_POS, count[0].load(), THREADS as u32) {
        let pixel = list[entry as usize];
        let score = margin(&staged, pixel + pixel / (4 * SCORED) * 8 + comptime![12 * PITCH + 4]);
        if score > args.threshold as i32 {
            own_scores[pixel as usize / 4].fetch_or((score as u32) << (pixel % 4 * 8));
        }
    }
    sync_cube();

    for row in max(first_row, 1u32)..min(first_row + 4, min(SCORED - 1, height + 1 - top)) {
        let y = top + row - 1;
        if column > 0 && column < SCORED - 1 && left + column <= row_words {
            let mut kept = 0u32;
            let mut word = select(
                y >= table[search + 1] && y < table[search + 3],
                own_scores[(row * SCORED + column) as usize].load(),
                0u32,
            );
            while word != 0 {
                let byte = word.trailing_zeros() / 8;
                let own = byte_of(word, byte);
                let is_searched = x + byte >= table[search] + 4 && x + byte < table[search + 2] + 4;
                let mut is_kept = outscores(&own_scores, (row * SCORED + column) * 4 + byte, own) && is_searched;
                if is_kept && args.mask.width != 0 {
                    let corner = part + comptime![field!(Part, corner)];
                    let scale = f32::reinterpret(table[part + comptime![field!(Part, scale)]]);
                    let across = times((table[corner] + x + byte - 4) as f32, scale, args.zero);
                    is_kept =
                        is_unmasked(mask, &args.mask, across, times((table[corner + 1] + y) as f32, scale, args.zero));
                }
                if is_kept {
                    kept |= (own as u32) << (8 * byte);
                    histograms[part / PART_WORDS as usize * 256 + own as usize].fetch_add(1u32);
                }
                word ^= (own as u32) << (8 * byte);
            }
            scores[(first_word + y * row_words + left + column - 1) as usize] = kept;
        }
    }
}
