//! A thread makes one word in a few rows.

use cubecl::prelude::*;

use super::TAP_SHIFT;
use super::gpu::{Plane, ROWS, ResizeArgs, THREADS};
use crate::array::element::packed_value;
use crate::array::luma::integer_luma;
use crate::records::{field, find_record};

#[cube]
fn gray(image: &[u32], byte: u32, #[comptime] is_color: bool) -> u32 {
    let first = packed_value(image, byte, 1u32);
    if is_color {
        integer_luma(first, packed_value(image, byte + 1, 1u32), packed_value(image, byte + 2, 1u32))
    } else {
        first
    }
}

#[cube]
fn blend(first: u32, second: u32, tap: u32) -> u32 {
    let weight = tap % comptime![1u32 << TAP_SHIFT];
    first * (256 - weight) + second * weight
}

#[cube]
fn resize_word(
    image: &[u32],
    table: &[u32],
    across: usize,
    down: u32,
    args: &ResizeArgs,
    #[comptime] is_color: bool,
) -> u32 {
    let mut word = 0u32;
    #[unroll]
    for column in 0..4usize {
        let tap = table[across + column];
        let upper = (down >> TAP_SHIFT) * args.row_bytes + (tap >> TAP_SHIFT) * args.channels;
        let lower = upper + args.row_bytes;
        let above = blend(gray(image, upper, is_color), gray(image, upper + args.channels, is_color), tap);
        let below = blend(gray(image, lower, is_color), gray(image, lower + args.channels, is_color), tap);
        word |= (blend(above, below, down) + 32768) >> 16 << comptime![8 * column as u32];
    }
    word
}

#[cube]
pub fn resize(cube: u32, image: &[u32], table: &[u32], pixels: &mut [u32], args: &ResizeArgs) {
    let plane = find_record(
        table,
        args.first_record,
        args.records,
        args.record_words,
        cube,
        comptime![field!(Plane, first_cube)],
    );
    let row_words = table[plane + comptime![field!(Plane, row_words)]];
    let height = table[plane + comptime![field!(Plane, height)]];
    let thread = (cube - table[plane + comptime![field!(Plane, first_cube)]]) * THREADS as u32 + UNIT_POS;
    let word = thread % row_words;
    let top = thread / row_words * ROWS as u32;
    let across = (table[plane + comptime![field!(Plane, first_tap)]] + 4 * word) as usize;
    let down_taps = table[plane + comptime![field!(Plane, first_tap)]] + 4 * row_words;
    let first_word = table[plane + comptime![field!(Plane, first_word)]];
    for y in top..min(top + ROWS as u32, height) {
        let down = table[(down_taps + y) as usize];
        let place = (first_word + y * row_words + word) as usize;
        if args.channels >= 3 {
            pixels[place] = resize_word(image, table, across, down, args, true);
        } else {
            pixels[place] = resize_word(image, table, across, down, args, false);
        }
    }
}
