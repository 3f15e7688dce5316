//! The kernels of the search.
//!
//! A key is `2^31 + 256 * score + tag`, computed as `512 * dot + bias` in wrapping arithmetic. Padding rows have key 0.
//!
//! A packed tile is two halves of 64 rows. A half is 8 x 8 core matrices of 8 rows by 16 bytes, as tensor cores read
//! them. A thread of a tensor-core product gets columns `2 * lane` and `2 * lane + 1` of every 8, so the rows are
//! shuffled to make those 16 results consecutive train rows: one group.

mod portable;
mod rescan;
mod tensor;

use cubecl::prelude::*;
use lanner_gpu::Target;

pub use self::rescan::refine;
use super::gpu::{Pass, SEARCH_QUERIES, TILE_ROWS, TILE_VECTORS};

type U2 = Vector<u32, Const<2>>;
type U4 = Vector<u32, Const<4>>;

/// 16-byte vectors in a row, and where a tile's biases start.
const ROW_VECTORS: usize = 8;
const BIASES: usize = TILE_ROWS * ROW_VECTORS;

/// Where part `part` of row `row` lies in a packed tile.
#[cube]
fn packed_place(row: usize, part: usize) -> usize {
    (row / 64 * 8 + row % 16 / 2) * 64 + part * 8 + row % 64 / 16 * 2 + row % 2
}

/// The dot product of 16 bytes.
#[cube]
fn dot_bytes(a: U4, b: U4, #[comptime] target: Target) -> u32 {
    let mut sum = 0u32;
    #[unroll]
    for word in 0..4usize {
        if comptime![target.has_tensor_cores()] {
            sum = tensor::dp4a_unsigned(a.extract(word), b.extract(word), sum);
        } else {
            #[unroll]
            for byte in 0..4u32 {
                sum += ((a.extract(word) >> (8 * byte)) & 255) * ((b.extract(word) >> (8 * byte)) & 255);
            }
        }
    }
    sum
}

/// Keeps the two greatest keys of query `query`, at `2 * query` and `2 * query + 1`.
#[cube]
fn keep_best_two(best: &mut Array<u32>, #[comptime] query: usize, key: u32) {
    best[2 * query + 1] = max(best[2 * query + 1], min(best[2 * query], key));
    best[2 * query] = max(best[2 * query], key);
}

/// A cube packs one tile.
#[cube]
pub fn pack(cube: u32, train: &[U4], packed: &mut [U4], pass: &Pass, #[comptime] target: Target) {
    let mut part_norms = Shared::<[u32]>::new_slice(TILE_ROWS * ROW_VECTORS);
    let thread = UNIT_POS as usize;
    let tile = cube as usize;
    let rows = pass.train_rows as usize - tile * TILE_ROWS;
    #[unroll]
    for step in 0..4usize {
        let row = step * 32 + thread / ROW_VECTORS;
        let part = thread % ROW_VECTORS;
        let mut bytes = U4::new(0u32);
        if row < rows {
            bytes = train[(tile * TILE_ROWS + row) * ROW_VECTORS + part];
        }
        packed[tile * TILE_VECTORS + packed_place(row, part)] = bytes;
        part_norms[part * TILE_ROWS + row] = dot_bytes(bytes, bytes, target);
    }
    sync_cube();
    if thread < TILE_ROWS / 4 {
        let tag = 255 - (cube % pass.split_tiles * 2 + UNIT_POS / 16);
        let mut biases = U4::empty();
        #[unroll]
        for slot in 0..4usize {
            let row = thread * 4 + slot;
            let mut norm = 0u32;
            #[unroll]
            for part in 0..ROW_VECTORS {
                norm += part_norms[part * TILE_ROWS + row];
            }
            biases.insert(slot, select(row < rows, 0x8000_0000u32 - 256 * norm + tag, 0u32));
        }
        packed[tile * TILE_VECTORS + BIASES + thread] = biases;
    }
}

/// A cube searches one split for 256 queries. Four neighbouring threads, the lanes, share the same queries.
/// `queries` and `query_words` are the same bytes.
#[cube]
pub fn search(
    cube: u32,
    queries: &[U4],
    query_words: &[u32],
    packed: &[U4],
    partial: &mut [U2],
    pass: &Pass,
    #[comptime] target: Target,
) {
    let query_cubes = pass.queries.div_ceil(SEARCH_QUERIES as u32);
    let split = (cube / query_cubes) as usize;
    let first_tile = split * pass.split_tiles as usize;
    let end_tile = min(first_tile + pass.split_tiles as usize, (pass.train_rows as usize).div_ceil(TILE_ROWS));
    let last_query = pass.queries as usize - 1;

    // A thread's queries are 8 apart, as the tensor cores deal them out.
    let own_queries = comptime![if target.has_tensor_cores() { 8usize } else { 4usize }];
    let thread = UNIT_POS as usize;
    let first_query = (cube % query_cubes) as usize * SEARCH_QUERIES + thread / 32 * 8 * own_queries + thread % 32 / 4;
    let mut best = Array::<u32>::new(2 * own_queries);
    #[unroll]
    for slot in 0..2 * own_queries {
        best[slot] = 0;
    }

    if comptime![target.has_tensor_cores()] {
        tensor::scan_tiles(query_words, packed, &mut best, first_query, last_query, first_tile, end_tile, target);
    } else {
        portable::scan_tiles(queries, packed, &mut best, first_query, last_query, first_tile, end_tile);
    }

    #[unroll]
    for own in 0..own_queries {
        let query = first_query + 8 * own;
        if query <= last_query {
            let mut keys = U2::empty();
            keys.insert(0usize, best[2 * own]);
            keys.insert(1usize, best[2 * own + 1]);
            partial[(split * pass.queries as usize + query) * 4 + thread % 4] = keys;
        }
    }
}
