//! The two best groups of each query, for short rows of integers.
//!
//! A key is `2^31 + 256 * score + tag`, computed as `weight * product + bias` in wrapping arithmetic. The tag falls as
//! the group's index rises, so one maximum finds the best score and breaks ties. Padding rows have key 0.

use cubecl::prelude::*;
use lanner_gpu::Target;

use super::portable::{self, OWN_QUERIES};
use super::tensor;
use super::words::add_integer_distance;
use super::{LANES, U2, U4, packed_place};
use crate::count::count_of;
use crate::knn::gpu::registry::{
    GROUP_ROWS, Operation, PANEL_PARTS, PANEL_VECTORS, PassArgs, SEARCH_QUERIES, THREADS, TILE_ROWS, TILE_VECTORS,
};

/// Where a tile's biases start, after its two panels.
pub const BIASES: usize = 2 * PANEL_VECTORS;
/// Blocks of 16 queries in a warp of tensor cores.
const BLOCKS: usize = 4;

/// [`PassArgs`] with the lengths looked up, and the tiles shared among the splits.
#[derive(CubeType)]
pub struct Pass {
    pub queries: u32,
    pub train_rows: u32,
    pub parts: u32,
    pub formula: u32,
    pub weight: u32,
    pub splits: u32,
    pub split_tiles: u32,
    pub first_row: u32,
}

#[cube]
pub fn pass_of(args: &PassArgs, of_queries: &[u32], of_rows: &[u32]) -> Pass {
    pass_between(args, count_of(&args.queries, of_queries), count_of(&args.train_rows, of_rows))
}

#[cube]
pub fn pass_between(args: &PassArgs, queries: u32, train_rows: u32) -> Pass {
    let tiles = train_rows.div_ceil(TILE_ROWS as u32);
    let split_tiles = max(tiles.div_ceil(args.splits), 1u32);
    Pass {
        queries,
        train_rows,
        parts: args.parts,
        formula: args.formula,
        weight: args.weight,
        splits: tiles.div_ceil(split_tiles),
        split_tiles,
        first_row: args.first_row,
    }
}

/// Keeps the two greatest keys of query `query`, at `2 * query` and `2 * query + 1`.
#[cube]
fn keep_best_two(best: &mut Array<u32>, #[comptime] query: usize, key: u32) {
    best[2 * query + 1] = max(best[2 * query + 1], min(best[2 * query], key));
    best[2 * query] = max(best[2 * query], key);
}

/// A cube packs one tile.
#[cube]
pub fn pack(
    cube: u32,
    train: &[U4],
    of_queries: &[u32],
    of_rows: &[u32],
    packed: &mut [U4],
    args: &PassArgs,
    #[comptime] target: Target,
) {
    let pass = pass_of(args, of_queries, of_rows);
    let mut part_norms = Shared::<[u32]>::new_slice(TILE_ROWS * PANEL_PARTS);
    let thread = UNIT_POS as usize;
    let tile = cube as usize;
    let rows = max(pass.train_rows as usize, tile * TILE_ROWS) - tile * TILE_ROWS;
    #[unroll]
    for step in 0..4usize {
        let row = step * 32 + thread / PANEL_PARTS;
        let part = thread % PANEL_PARTS;
        let mut bytes = U4::new(0u32);
        if row < rows && part < pass.parts as usize {
            bytes = train[(tile * TILE_ROWS + row) * pass.parts as usize + part];
        }
        packed[tile * TILE_VECTORS + packed_place(row, part)] = bytes;
        part_norms[part * TILE_ROWS + row] = add_integer_distance(0u32, bytes, U4::new(0u32), pass.formula, target);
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
            for part in 0..PANEL_PARTS {
                norm += part_norms[part * TILE_ROWS + row];
            }
            biases.insert(slot, select(row < rows, 0x8000_0000u32 - 256 * norm + tag, 0u32));
        }
        packed[tile * TILE_VECTORS + BIASES + thread] = biases;
    }
}

/// A cube searches one split for 256 queries, whose rows have at most `steps` times 32 bytes. `queries` and
/// `query_words` are the same bytes.
#[cube]
pub fn search(
    cube: u32,
    queries: &[U4],
    query_words: &[u32],
    of_queries: &[u32],
    of_rows: &[u32],
    packed: &[U4],
    partial: &mut [U2],
    args: &PassArgs,
    #[comptime] operation: Operation,
    #[comptime] steps: usize,
    #[comptime] target: Target,
) {
    let pass = pass_of(args, of_queries, of_rows);
    let query_cubes = pass.queries.div_ceil(SEARCH_QUERIES as u32);
    if cube >= query_cubes * pass.splits {
        terminate!();
    }
    let split = (cube / query_cubes) as usize;
    let first_tile = split * pass.split_tiles as usize;
    let end_tile = min(first_tile + pass.split_tiles as usize, (pass.train_rows as usize).div_ceil(TILE_ROWS));

    let first_query = first_own_query(cube % query_cubes, target);
    let mut starts = Array::<usize>::new(comptime![own_queries(target)]);
    #[unroll]
    for own in 0..comptime![own_queries(target)] {
        starts[own] = min(first_query + 8 * own, pass.queries as usize - 1) * pass.parts as usize;
    }
    let best =
        best_groups(queries, query_words, &starts, packed, first_tile, end_tile, &pass, operation, steps, target);
    store_keys(&best, first_query, &pass, partial, split * pass.queries as usize, target);
}

pub fn own_queries(target: Target) -> usize {
    if target.has_tensor_cores() { 2 * BLOCKS } else { OWN_QUERIES }
}

/// A thread's queries are 8 apart, as the tensor cores deal them out.
#[cube]
pub fn first_own_query(query_cube: u32, #[comptime] target: Target) -> usize {
    let thread = UNIT_POS as usize;
    query_cube as usize * SEARCH_QUERIES + thread / 32 * comptime![8 * own_queries(target)] + thread % 32 / 4
}

/// The two greatest keys among this lane's groups, for each of the queries at `starts`.
#[cube]
pub fn best_groups(
    queries: &[U4],
    query_words: &[u32],
    starts: &Array<usize>,
    packed: &[U4],
    first_tile: usize,
    end_tile: usize,
    pass: &Pass,
    #[comptime] operation: Operation,
    #[comptime] steps: usize,
    #[comptime] target: Target,
) -> Array<u32> {
    let mut best = Array::<u32>::new(comptime![2 * own_queries(target)]);
    #[unroll]
    for slot in 0..comptime![2 * own_queries(target)] {
        best[slot] = 0;
    }
    if comptime![target.has_tensor_cores()] {
        on_tensor_cores(query_words, starts, packed, &mut best, first_tile, end_tile, pass, operation, steps, target);
    } else {
        on_any_gpu(queries, starts, packed, &mut best, first_tile, end_tile, pass, operation, target);
    }
    best
}

/// Query 0 has slot `first_slot`, and a slot holds the keys of all lanes.
#[cube]
pub fn store_keys(
    best: &Array<u32>,
    first_query: usize,
    pass: &Pass,
    partial: &mut [U2],
    first_slot: usize,
    #[comptime] target: Target,
) {
    #[unroll]
    for own in 0..comptime![own_queries(target)] {
        let query = first_query + 8 * own;
        if query < pass.queries as usize {
            let mut keys = U2::empty();
            keys.insert(0usize, best[2 * own]);
            keys.insert(1usize, best[2 * own + 1]);
            partial[(first_slot + query) * LANES + UNIT_POS as usize % LANES] = keys;
        }
    }
}

/// The group that has this key, among those that a lane has in the split from tile `first_tile` on.
#[cube]
pub fn group_of(key: u32, first_tile: u32, lane: u32) -> u32 {
    (first_tile * 2 + 255 - (key & 255)) * LANES as u32 + lane
}

/// The biases of this thread's group in the panel whose biases start at `first`.
#[cube]
fn load_biases(source: &[U4], first: usize) -> Array<u32> {
    let mut biases = Array::<u32>::new(GROUP_ROWS);
    #[unroll]
    for quad in 0..4usize {
        let four = source[first + UNIT_POS as usize % LANES * 4 + quad];
        #[unroll]
        for row in 0..4usize {
            biases[4 * quad + row] = four.extract(row);
        }
    }
    biases
}

#[cube]
fn on_any_gpu(
    queries: &[U4],
    starts: &Array<usize>,
    packed: &[U4],
    best: &mut Array<u32>,
    first_tile: usize,
    end_tile: usize,
    pass: &Pass,
    #[comptime] operation: Operation,
    #[comptime] target: Target,
) {
    for panel in 2 * first_tile..2 * end_tile {
        let tile = panel / 2 * TILE_VECTORS;
        let mut sums = Array::<u32>::new(OWN_QUERIES * GROUP_ROWS);
        portable::clear(&mut sums);
        let rows = tile + panel % 2 * PANEL_VECTORS;
        let parts = pass.parts as usize;
        portable::multiply_panel(
            queries, starts, 0usize, 1usize, packed, rows, parts, &mut sums, THREADS, operation, target,
        );
        let biases = load_biases(packed, tile + BIASES + panel % 2 * 16);
        #[unroll]
        for own in 0..OWN_QUERIES {
            let mut key = 0u32;
            #[unroll]
            for member in 0..GROUP_ROWS {
                key = max(key, sums[own * GROUP_ROWS + member] * pass.weight + biases[member]);
            }
            keep_best_two(best, own, key);
        }
    }
}

#[cube]
fn reduce_bank(
    #[comptime] bank: usize,
    biases: &Array<u32>,
    weight: u32,
    best: &mut Array<u32>,
    #[comptime] block: usize,
) {
    #[unroll]
    for own in 0..2usize {
        let mut key = 0u32;
        #[unroll]
        for member in 0..GROUP_ROWS {
            key = max(key, tensor::banked_sum(bank, own, member) * weight + biases[member]);
        }
        keep_best_two(best, comptime![2 * block + own], key);
    }
}

/// Tiles stream through two buffers. On Hopper the threads reduce one bank while the tensor cores fill the other.
#[cube]
fn on_tensor_cores(
    query_words: &[u32],
    starts: &Array<usize>,
    packed: &[U4],
    best: &mut Array<u32>,
    first_tile: usize,
    end_tile: usize,
    pass: &Pass,
    #[comptime] operation: Operation,
    #[comptime] steps: usize,
    #[comptime] target: Target,
) {
    let mut staged = Shared::<[U4]>::new_aligned_slice(2 * TILE_VECTORS, 128usize);
    tensor::stage(packed, first_tile * TILE_VECTORS, &mut staged, 0usize, TILE_VECTORS);

    // A fragment holds this lane's word of two parts of two queries. Past a row's end the train parts are zero.
    let mut fragments = Array::<U4>::new(BLOCKS * steps);
    #[unroll]
    for index in 0..BLOCKS * steps {
        let mut fragment = U4::empty();
        #[unroll]
        for slot in 0..4usize {
            let part = min(pass.parts as usize - 1, comptime![index % steps * 2 + slot / 2]);
            let start = starts[comptime![index / steps * 2 + slot % 2]];
            fragment.insert(slot, query_words[4 * (start + part) + UNIT_POS as usize % LANES]);
        }
        fragments[index] = fragment;
    }
    tensor::declare_banks();

    for tile in first_tile..end_tile {
        let buffer = (tile - first_tile) % 2 * TILE_VECTORS;
        tensor::wait_for_stage(0usize, target);
        if tile + 1 < end_tile {
            tensor::stage(packed, (tile + 1) * TILE_VECTORS, &mut staged, TILE_VECTORS - buffer, TILE_VECTORS);
        }
        let early = tensor::shared_address(&staged, buffer);
        let late = tensor::shared_address(&staged, buffer + PANEL_VECTORS);
        let early_biases = load_biases(&staged, buffer + BIASES);
        let late_biases = load_biases(&staged, buffer + BIASES + 16);
        if comptime![target == Target::Sm90a] {
            tensor::wgmma_start(&fragments, 0usize, steps, early, 0usize, 0u32, operation);
            #[unroll]
            for block in 0..BLOCKS {
                tensor::wgmma_start(&fragments, comptime![block * steps], steps, late, 1usize, 0u32, operation);
                tensor::wgmma_wait(1usize);
                reduce_bank(0usize, &early_biases, pass.weight, best, block);
                if comptime![block + 1 < BLOCKS] {
                    tensor::wgmma_start(
                        &fragments,
                        comptime![(block + 1) * steps],
                        steps,
                        early,
                        0usize,
                        0u32,
                        operation,
                    );
                }
                tensor::wgmma_wait(comptime![usize::from(block + 1 < BLOCKS)]);
                reduce_bank(1usize, &late_biases, pass.weight, best, block);
            }
        } else {
            reduce_with_mma(&fragments, steps, early, &early_biases, pass.weight, best, operation);
            reduce_with_mma(&fragments, steps, late, &late_biases, pass.weight, best, operation);
        }
    }
}

#[cube]
fn reduce_with_mma(
    fragments: &Array<U4>,
    #[comptime] steps: usize,
    address: u32,
    biases: &Array<u32>,
    weight: u32,
    best: &mut Array<u32>,
    #[comptime] operation: Operation,
) {
    #[unroll]
    for pair in 0..BLOCKS / 2 {
        let first = comptime![2 * pair * steps];
        tensor::mma_panel(fragments, first, comptime![first + steps], steps, address, 0u32, operation);
        reduce_bank(0usize, biases, weight, best, comptime![2 * pair]);
        reduce_bank(1usize, biases, weight, best, comptime![2 * pair + 1]);
    }
}
