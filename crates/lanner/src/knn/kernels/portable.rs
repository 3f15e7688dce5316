//! The product on any GPU. Byte dot products are exact in `f32`, since they stay below 2^24, and the fused
//! multiply-add is the one instruction that is fast everywhere. A thread holds 4 queries by 16 train rows.

use cubecl::prelude::*;

use super::{BIASES, ROW_VECTORS, TILE_VECTORS, U4, keep_best_two, packed_place};

type F4 = Vector<f32, Const<4>>;

#[cube]
fn byte_as_float(word: u32, #[comptime] byte: usize) -> f32 {
    ((word >> comptime![8 * byte as u32]) & 255) as f32
}

/// Unpacks half a tile to floats. Entry `16 * column + 4 * quad + lane` holds rows `16 * lane + 4 * quad` and the
/// next three, so that the four lanes read neighbouring entries.
#[cube]
fn stage_half(packed: &[U4], staged: &mut [F4], tile: usize, half: usize) {
    let thread = UNIT_POS as usize;
    let entry = thread % 16;
    let part = thread / 32;
    let is_late = thread % 32 >= 16;
    let first_row = half * 64 + entry % 4 * 16 + entry / 4 * 4;
    let mut words = Array::<u32>::new(8usize);
    #[unroll]
    for row in 0..4usize {
        let bytes = packed[tile * TILE_VECTORS + packed_place(first_row + row, part)];
        words[row] = select(is_late, bytes.extract(2usize), bytes.extract(0usize));
        words[4 + row] = select(is_late, bytes.extract(3usize), bytes.extract(1usize));
    }
    #[unroll]
    for column in 0..8usize {
        let mut values = F4::empty();
        #[unroll]
        for row in 0..4usize {
            values.insert(row, byte_as_float(words[column / 4 * 4 + row], comptime![column % 4]));
        }
        staged[(thread / 16 * 8 + column) * 16 + entry] = values;
    }
}

#[cube]
pub fn scan_tiles(
    queries: &[U4],
    packed: &[U4],
    best: &mut Array<u32>,
    first_query: usize,
    last_query: usize,
    first_tile: usize,
    end_tile: usize,
) {
    let mut staged = Shared::<[F4]>::new_slice(128usize * 16);
    let lane = UNIT_POS as usize % 4;
    for half_tile in 2 * first_tile..2 * end_tile {
        let tile = half_tile / 2;
        let half = half_tile % 2;
        sync_cube();
        stage_half(packed, &mut staged, tile, half);
        sync_cube();

        let mut dots = Array::<F4>::new(16usize);
        #[unroll]
        for slot in 0..16usize {
            dots[slot] = F4::new(0.0f32);
        }
        for part in 0..ROW_VECTORS {
            let mut bytes = Array::<U4>::new(4usize);
            #[unroll]
            for own in 0..4usize {
                bytes[own] = queries[min(first_query + 8 * own, last_query) * ROW_VECTORS + part];
            }
            #[unroll]
            for column in 0..16usize {
                let mut values = Array::<F4>::new(4usize);
                #[unroll]
                for own in 0..4usize {
                    values[own] = F4::new(byte_as_float(bytes[own].extract(column / 4), comptime![column % 4]));
                }
                #[unroll]
                for quad in 0..4usize {
                    let rows = staged[part * 256 + lane + comptime![column * 16 + quad * 4]];
                    #[unroll]
                    for own in 0..4usize {
                        dots[own * 4 + quad] = fma(values[own], rows, dots[own * 4 + quad]);
                    }
                }
            }
        }

        #[unroll]
        for own in 0..4usize {
            let mut key = 0u32;
            #[unroll]
            for quad in 0..4usize {
                let biases = packed[tile * TILE_VECTORS + BIASES + half * 16 + lane * 4 + quad];
                let keys = U4::cast_from(dots[own * 4 + quad]) * U4::new(512u32) + biases;
                #[unroll]
                for row in 0..4usize {
                    key = max(key, keys.extract(row));
                }
            }
            keep_best_two(best, own, key);
        }
    }
}
