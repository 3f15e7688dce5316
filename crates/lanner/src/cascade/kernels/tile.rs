//! Where a cube's tile lies, and its integral images.

use cubecl::prelude::*;

use crate::cascade::gpu::registry::{Piece, ScanArgs, THREADS, TILE_SIDE};
use crate::records::{field, find_record};

/// Loads that a thread has under way at once. It is even, so each batch starts in the same phase.
const BATCH: usize = 8;

#[derive(CubeType)]
pub struct Tile {
    /// Its first word in the memory that holds it.
    pub origin: u32,
    /// Windows, and corners between pixels.
    pub columns: u32,
    pub rows: u32,
    width: u32,
    height: u32,
    step_bits: u32,
    pub pitch: u32,
    phase: u32,
    pub inner_top: u32,
    pub inner_bottom: u32,
    pub nodes: u32,
    first_byte: u32,
    row_words: u32,
    /// The word of its first row's marks, the words to the next row's, and the bit of its first column.
    pub first_mark: u32,
    pub row_marks: u32,
    pub first_bit: u32,
    pub column_index: u32,
}

#[cube]
pub fn locate(table: &[u32], index: u32, origin: u32, args: &ScanArgs) -> Tile {
    let piece = find_record(
        table,
        0u32,
        args.pieces,
        comptime![size_of::<Piece>() as u32 / 4],
        index,
        comptime![field!(Piece, first_tile)],
    );
    let all_columns = table[piece + comptime![field!(Piece, columns)]];
    let tile_columns = table[piece + comptime![field!(Piece, tile_columns)]];
    let tile_rows = table[piece + comptime![field!(Piece, tile_rows)]];
    let step_bits = table[piece + comptime![field!(Piece, step_bits)]];
    let row_words = table[piece + comptime![field!(Piece, plane.row_words)]];
    let across = all_columns.div_ceil(tile_columns);
    let own = index - table[piece + comptime![field!(Piece, first_tile)]];
    let left = own % across * tile_columns;
    let top = own / across * tile_rows;
    let columns = min(tile_columns, all_columns - left);
    let rows = min(tile_rows, table[piece + comptime![field!(Piece, rows)]] - top);
    Tile {
        origin,
        columns,
        rows,
        width: ((columns - 1) << step_bits) + args.width + 1,
        height: ((rows - 1) << step_bits) + args.height + 1,
        step_bits,
        pitch: table[piece + comptime![field!(Piece, pitch)]],
        phase: table[piece + comptime![field!(Piece, phase)]],
        inner_top: table[piece + comptime![field!(Piece, inner)]],
        inner_bottom: table[piece + comptime![field!(Piece, inner) + 1]],
        nodes: table[piece + comptime![field!(Piece, nodes)]],
        first_byte: 4 * (table[piece + comptime![field!(Piece, plane.first_word)]] + (top << step_bits) * row_words)
            + (left << step_bits),
        row_words,
        first_mark: table[piece + comptime![field!(Piece, first_mark)]] + top * (across + 1) + own % across + 1,
        row_marks: across + 1,
        first_bit: TILE_SIDE as u32 - tile_columns,
        column_index: own % across,
    }
}

#[cube]
fn across(tile: &Tile, x: u32) -> u32 {
    (x & tile.step_bits) * tile.phase + (x >> tile.step_bits)
}

#[cube]
fn down(tile: &Tile, y: u32) -> u32 {
    (y & tile.step_bits) * 2 * tile.phase + (y >> tile.step_bits) * tile.pitch
}

/// Numbers `count` columns or rows phase by phase, so that neighbouring threads use neighbouring banks.
#[cube]
fn in_phase_order(tile: &Tile, index: u32, count: u32) -> u32 {
    let first_phase = (count + tile.step_bits) >> tile.step_bits;
    select(index < first_phase, index << tile.step_bits, 2 * (index - first_phase) + 1)
}

#[cube]
pub fn sync(#[comptime] is_stored: bool) {
    if is_stored {
        sync_storage();
    }
    sync_cube();
}

/// A thread sums down each column, and then one along each row.
#[cube]
pub fn integrate(
    pixels: &[u32],
    sums: &mut [u32],
    tile: &Tile,
    #[comptime] squares: bool,
    #[comptime] is_stored: bool,
) {
    let mut values = Array::<u32>::new(BATCH);
    for index in range_stepped(UNIT_POS, tile.width, THREADS as u32) {
        let x = in_phase_order(tile, index, tile.width);
        let byte = tile.first_byte + max(x, 1u32) - 1;
        let mask = select(x > 0, 255u32, 0u32);
        let mut sum = 0u32;
        for first in range_stepped(0u32, tile.height, BATCH as u32) {
            #[unroll]
            for step in 0..BATCH {
                let y = min(first + step as u32, tile.height - 2);
                values[step] = pixels[(byte / 4 + y * tile.row_words) as usize] >> (byte % 4 * 8) & mask;
            }
            let place = tile.origin + across(tile, x) + down(tile, first);
            #[unroll]
            for step in 0..BATCH {
                if first + (step as u32) < tile.height {
                    sums[(place + down(tile, step as u32)) as usize] = sum;
                }
                sum += if squares { values[step] * values[step] } else { values[step] };
            }
        }
    }
    sync(is_stored);
    for index in range_stepped(UNIT_POS, tile.height, THREADS as u32) {
        let row = tile.origin + down(tile, in_phase_order(tile, index, tile.height));
        let whole = tile.width / BATCH as u32 * BATCH as u32;
        let mut sum = 0u32;
        for first in range_stepped(0u32, whole, BATCH as u32) {
            let place = row + (first >> tile.step_bits);
            #[unroll]
            for step in 0..BATCH {
                values[step] = sums[(place + across(tile, step as u32)) as usize];
            }
            #[unroll]
            for step in 0..BATCH {
                sum += values[step];
                sums[(place + across(tile, step as u32)) as usize] = sum;
            }
        }
        for x in whole..tile.width {
            sum += sums[(row + across(tile, x)) as usize];
            sums[(row + across(tile, x)) as usize] = sum;
        }
    }
    sync(is_stored);
}

/// The prefix sum of the row of pixels above a corner.
#[cube]
fn row_prefix(sums: &[u32], tile: &Tile, x: u32, y: u32) -> u32 {
    let column = tile.origin + across(tile, x);
    sums[(column + down(tile, y)) as usize] - sums[(column + down(tile, max(y, 1u32) - 1)) as usize]
}

/// The tilted sums are the rows' prefix sums along one diagonal, less those along the other. A constant on a diagonal
/// cancels in any box.
#[cube]
pub fn tilt(sums: &mut [u32], tile: &Tile, #[comptime] is_stored: bool) {
    let tilted = tile.origin + (tile.phase << (2 * tile.step_bits));
    #[unroll]
    for turn in 0..2u32 {
        for diagonal in range_stepped(UNIT_POS, tile.width + tile.height - 1, THREADS as u32) {
            let mut sum = 0u32;
            for y in max(diagonal + 1, tile.width) - tile.width..min(diagonal + 1, tile.height) {
                if comptime![turn == 0] {
                    sum += row_prefix(&*sums, tile, diagonal - y, y);
                    sums[(tilted + across(tile, diagonal - y) + down(tile, y)) as usize] = sum;
                } else {
                    let x = tile.width - 1 + y - diagonal;
                    sum += row_prefix(&*sums, tile, max(x, 1u32) - 1, y);
                    sums[(tilted + across(tile, x) + down(tile, y)) as usize] -= sum;
                }
            }
        }
        sync(is_stored);
    }
}

/// The sum over a box, from two words of its corners' offsets.
#[cube]
pub fn box_sum(sums: &[u32], window: u32, top: u32, bottom: u32) -> u32 {
    sums[(window + (top & 0xffff)) as usize]
        - sums[(window + (top >> 16)) as usize]
        - sums[(window + (bottom & 0xffff)) as usize]
        + sums[(window + (bottom >> 16)) as usize]
}
