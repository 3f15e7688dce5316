//! Bringing rows and masks to the form in which they are compared.

use cubecl::prelude::*;

use crate::array::element::packed_value;
use crate::knn::gpu::registry::{CUBE_WORDS, ConvertArgs, GROUP_ROWS, MaskArgs, THREADS};

/// Pads packed rows to whole parts. On the way it may narrow floats to bytes, and follow each byte by the parities
/// of its pairs of bits.
#[cube]
pub fn convert(cube: u32, packed: &[u32], rows: &mut [u32], args: &ConvertArgs) {
    for step in 0..CUBE_WORDS / THREADS {
        let place = (cube as usize * CUBE_WORDS + step * THREADS) as u32 + UNIT_POS;
        if place < args.rows * args.row_words {
            let mut word = 0u32;
            #[unroll]
            for byte in 0..4u32 {
                let column = (place % args.row_words * 4 + byte) >> args.adds_parity;
                let from = place / args.row_words * args.width + min(column, args.width - 1);
                let mut value = packed_value(packed, from, select(args.narrows != 0, 4u32, 1u32));
                if args.narrows != 0 {
                    value = f32::reinterpret(value) as u32;
                }
                if byte & args.adds_parity != 0 {
                    value = (value ^ (value >> 1)) & 0x55;
                }
                word |= select(column < args.width, value, 0u32) << (8 * byte);
            }
            rows[place as usize] = word;
        }
    }
}

/// Gives each query and group a word with a bit for each row that is allowed.
#[cube]
pub fn pack_mask(cube: u32, mask: &[u32], allowed: &mut [u32], args: &MaskArgs) {
    let groups = args.rows.div_ceil(GROUP_ROWS as u32);
    let place = cube * THREADS as u32 + UNIT_POS;
    let query = place / groups;
    let first_row = place % groups * GROUP_ROWS as u32;
    if query < args.queries {
        let start = args.skipped + query * args.stride;
        let last_word = (start + args.rows - 1) / 4;
        let first_word = (start + first_row) / 4;
        let shift = start % 4 * 8;
        let mut bits = 0u32;
        #[unroll]
        for word in 0..GROUP_ROWS as u32 / 4 {
            let low = mask[min(first_word + word, last_word) as usize];
            let high = mask[min(first_word + word + 1, last_word) as usize];
            let bytes = (low >> shift) | ((high << (31 - shift)) << 1);
            #[unroll]
            for byte in 0..4u32 {
                bits |= min((bytes >> (8 * byte)) & 255, 1u32) << (4 * word + byte);
            }
        }
        let present = min(args.rows - first_row, GROUP_ROWS as u32);
        allowed[(query * args.pitch + place % groups) as usize] = bits & ((1u32 << present) - 1);
    }
}
