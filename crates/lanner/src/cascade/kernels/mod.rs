//! The cascade's kernels.

mod contrast;
mod features;
pub mod resize;
pub mod scan;
pub mod skips;
mod tile;

use cubecl::prelude::*;

use super::gpu::registry::Piece;

type U4 = Vector<u32, Const<4>>;

const PIECE_WORDS: usize = size_of::<Piece>() / 4;

/// The word of a piece that holds a field.
macro_rules! field {
    ($name:ident) => {
        std::mem::offset_of!($crate::cascade::gpu::registry::Piece, $name) / 4
    };
}
use field;

/// The first word of the last of `count` pieces whose word `field` is at most `value`.
#[cube]
fn find_piece(table: &[u32], first: u32, count: u32, value: u32, #[comptime] field: usize) -> usize {
    let mut found = first;
    let mut left = count;
    while left > 1 {
        let half = left / 2;
        found += select(table[(found + half) as usize * PIECE_WORDS + field] <= value, half, 0u32);
        left -= half;
    }
    found as usize * PIECE_WORDS
}
