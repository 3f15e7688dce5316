//! Lists each level's hopefuls in order, and gives them Harris's measure.

use cubecl::prelude::*;

use super::{PART_WORDS, straddling};
use crate::features::gpu::registry::{RECORD_ANGLES, RECORD_RESPONSE, STATUS_ENDS};
use crate::features::kernels::write_record;
use crate::features::site::{high_word, low_word, split_words};
use crate::orb::gpu::registry::{CHUNK_WORDS, FindArgs, Part, RECORD_WORDS, THREADS};
use crate::orb::method::harris;
use crate::records::{field, find_record};
use crate::scan::{cube_scan, sum_of_earlier_cubes};

const OWN_WORDS: u32 = (CHUNK_WORDS / THREADS) as u32;

/// The least score that a level's hopefuls have, or 256 if it wants none.
#[cube]
fn cut_of(histograms: &[u32], level: u32, hopefuls: u32) -> u32 {
    let mut cut = Shared::<[u32]>::new_slice(1usize);
    let score = 255 - UNIT_POS;
    let count = histograms[(level * 256 + score) as usize];
    let (better, _) = cube_scan(count);
    if better < hopefuls && (better + count >= hopefuls || score == 0) {
        cut[0] = max(score, 1u32);
    }
    sync_cube();
    select(hopefuls == 0, 256u32, cut[0])
}

/// One launch counts each chunk's hopefuls, and the next `writes` them.
#[cube]
#[expect(clippy::too_many_arguments)]
pub fn list(
    cube: u32,
    table: &[u32],
    scores: &[Vector<u32, Const<4>>],
    histograms: &[u32],
    counts: &mut [u32],
    status: &mut [u32],
    records: &mut [u32],
    args: &FindArgs,
    #[comptime] writes: bool,
) {
    let start = cube * CHUNK_WORDS as u32;
    let part = find_record(table, 0u32, args.levels, PART_WORDS, start, comptime![field!(Part, first_word)]);
    let level = part as u32 / PART_WORDS;
    let row_words = table[part + comptime![field!(Part, plane.row_words)]];
    let words = row_words * table[part + comptime![field!(Part, plane.height)]];
    let own_start = start + UNIT_POS * OWN_WORDS;
    let first = own_start - table[part + comptime![field!(Part, first_word)]];
    let cut = cut_of(histograms, level, table[part + comptime![field!(Part, hopefuls)]]);

    // A word has at most two corners, one in each half.
    let mut halves = 0u32;
    #[unroll]
    for vector in 0..OWN_WORDS / 4 {
        if first + 4 * vector < words {
            let four = scores[(own_start / 4 + vector) as usize];
            #[unroll]
            for half in 0..8u32 {
                let both = four.extract(comptime![half as usize / 2]) >> comptime![half % 2 * 16];
                let is_hopeful = (both | both >> 8) & 255 >= cut && first + comptime![4 * vector + half / 2] < words;
                halves |= select(is_hopeful, comptime![1u32 << (8 * vector + half)], 0u32);
            }
        }
    }
    let (before, total) = cube_scan(halves.count_ones());
    if writes {
        let earlier = sum_of_earlier_cubes(&*counts, 0u32, 1u32, cube);
        if UNIT_POS == 0 && first + CHUNK_WORDS as u32 >= words {
            status[STATUS_ENDS + level as usize] = earlier + total;
        }
        let mut place = earlier + before;
        while halves != 0 && place < args.capacity {
            let half = halves.trailing_zeros();
            let four = scores[(own_start / 4 + half / 8) as usize];
            let low = select(half % 4 < 2, four.extract(0usize), four.extract(1usize));
            let high = select(half % 4 < 2, four.extract(2usize), four.extract(3usize));
            let both = select(half % 8 < 4, low, high) >> (half % 2 * 16) & 0xffff;
            let score = ((both | both >> 8) & 255) - 1;
            let corner = part + comptime![field!(Part, corner)];
            let x = table[corner] + (first + half / 2) % row_words * 4 + half % 2 * 2 + select(both > 255, 1u32, 0u32);
            let y = table[corner + 1] + (first + half / 2) / row_words;
            let scale = f32::reinterpret(table[part + comptime![field!(Part, scale)]]);
            let record = place as usize * RECORD_WORDS;
            let low = low_word(x, score);
            let size = args.patch_size * scale;
            write_record(
                records,
                record,
                low,
                high_word(level, y),
                x as f32 * scale,
                y as f32 * scale,
                size,
                score as f32,
                1u32,
            );
            records[record + RECORD_ANGLES] = 0u32;
            place += 1;
            halves &= halves - 1;
        }
    } else if UNIT_POS == 0 {
        counts[cube as usize] = total;
    }
}

/// A thread sums Sobel's derivatives over the 7x7 pixels around a corner.
#[cube]
pub fn measure(cube: u32, table: &[u32], pixels: &[u32], status: &[u32], records: &mut [u32], args: &FindArgs) {
    let index = cube * THREADS as u32 + UNIT_POS;
    if index < min(status[STATUS_ENDS + args.levels as usize - 1], args.capacity) {
        let record = index as usize * RECORD_WORDS;
        let (level, x, y) = split_words(records[record], records[record + 1]);
        let part = (level * PART_WORDS) as usize;
        let row_words = table[part + comptime![field!(Part, plane.row_words)]];
        let left = x - table[part + comptime![field!(Part, corner)]] - 4;
        let top = y - table[part + comptime![field!(Part, corner) + 1]] - 4;
        let first = table[part + comptime![field!(Part, first_word)]] + top * row_words + left / 4;
        let mut values = Array::<i32>::new(81usize);
        #[unroll]
        for row in 0..9usize {
            let word = (first + row as u32 * row_words) as usize;
            let middle = pixels[word + 1];
            let last = pixels[word + 2];
            #[unroll]
            for byte in 0..4usize {
                values[9 * row + byte] =
                    (straddling(pixels[word], middle, left % 4) >> comptime![8 * byte as u32] & 255) as i32;
                values[9 * row + 4 + byte] =
                    (straddling(middle, last, left % 4) >> comptime![8 * byte as u32] & 255) as i32;
            }
            values[9 * row + 8] = (last >> (left % 4 * 8) & 255) as i32;
        }
        let mut xx = 0i32;
        let mut yy = 0i32;
        let mut xy = 0i32;
        #[unroll]
        for pixel in 0..49usize {
            let at = comptime![pixel / 7 * 9 + pixel % 7];
            let falling = values[at + 20] - values[at];
            let rising = values[at + 2] - values[at + 18];
            let across = 2 * (values[at + 11] - values[at + 9]) + falling + rising;
            let down = 2 * (values[at + 19] - values[at + 1]) + falling - rising;
            xx += across * across;
            yy += down * down;
            xy += across * down;
        }
        records[record + RECORD_RESPONSE] = u32::reinterpret(harris(xx, yy, xy, args.zero));
    }
}
