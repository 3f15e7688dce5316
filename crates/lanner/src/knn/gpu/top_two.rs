//! The two nearest rows by an integer product of up to 128 bytes, which is what most matching needs.
//!
//! A score then fits 24 bits, and leaves 8 in a key for its place.
//!
//! 1. `pack` reorders the train rows into tiles that can be copied straight to shared memory, with their biases.
//! 2. `search` takes the greatest key of each group and keeps each query's two best groups. It has no branch on the
//!    data. The train set is cut into splits, so that few queries still fill the device.
//! 3. `refine` picks the two best groups of all splits, which must hold the two nearest rows, and measures those.

use lanner_gpu::{Buffer, Job, Work};

use super::general::DIRECT_QUERIES;
use super::registry::{
    KNN_PACK, KNN_REFINE, KNN_SEARCH_256_BITS, KNN_SEARCH_BITS, KNN_SEARCH_BYTES, Operation, PANEL_PARTS, PART_BYTES,
    PassArgs, REFINE_QUERIES, SEARCH_QUERIES, TILE_ROWS, TILE_VECTORS, formula_and_operation,
};
use super::tiling::{Batch, Tiling};
use crate::count::Count;
use crate::knn::search::{Attempt, Search};
use crate::knn::{Metric, Neighbor};

/// A tile gives each of four lanes two groups, and the 8-bit tag numbers one lane's groups in a split.
pub const MAX_SPLIT_TILES: usize = 128;
pub const MAX_SPLITS: usize = 32;
/// Four lanes' two keys, for each query and split.
pub const PARTIAL_BYTES: usize = 32;
/// Larger blocks and chunks would save nothing measurable.
const MAX_PART_ROWS: usize = 1 << 18;
const RESULT_BYTES: usize = 2 * size_of::<Neighbor>();

pub fn suits(search: &Search) -> bool {
    let (measure, queries) = (search.measure, search.query.len());
    let fills_the_device = queries > if search.train.len() > 1 << 16 { 4 * SEARCH_QUERIES } else { DIRECT_QUERIES };
    let is_short_product = !measure.in_floats && measure.metric != Metric::L1 && search.parts() <= PANEL_PARTS;
    is_short_product && search.mask.is_none() && (fills_the_device || search.is_unread())
}

/// Tiles in a split: the count with which the last wave of cubes wastes the least time.
fn split_tiles(job: &Job, queries: usize, train_rows: usize, most_tiles: usize) -> usize {
    // What a cube spends on loading its queries, and `refine` on its results, in tiles.
    const OVERHEAD: usize = 2;
    let (tiles, slots) = (train_rows.div_ceil(TILE_ROWS), job.gpu().processors() * 2);
    let time = |&splits: &usize| {
        (queries.div_ceil(SEARCH_QUERIES) * splits).div_ceil(slots) * (tiles.div_ceil(splits) + OVERHEAD)
    };
    let splits = (tiles.div_ceil(most_tiles)..=MAX_SPLITS).min_by_key(time);
    tiles.div_ceil(splits.expect("a chunk fits the most splits"))
}

pub fn search(job: &mut Job, batch: &Batch) -> Attempt<Buffer> {
    let (measure, parts) = (batch.search.measure, batch.search.parts());
    let (formula, operation) = formula_and_operation(measure);
    let kernel = match operation {
        Operation::BitProduct if parts * PART_BYTES <= 32 => &KNN_SEARCH_256_BITS,
        Operation::BitProduct => &KNN_SEARCH_BITS,
        _ => &KNN_SEARCH_BYTES,
    };
    let tile_instructions = SEARCH_QUERIES * TILE_ROWS * operation.instructions(parts, job.gpu().adapter().target);
    let most_tiles = (job.longest_cube() / tile_instructions).clamp(1, MAX_SPLIT_TILES);
    let sizes = |job: &Job, block: usize, chunk: usize| {
        let tiles = chunk.div_ceil(TILE_ROWS);
        let splits = tiles.div_ceil(split_tiles(job, block, chunk, most_tiles));
        [batch.queries.len() * RESULT_BYTES, tiles * TILE_VECTORS * PART_BYTES, block * splits * PARTIAL_BYTES]
    };
    let most_rows = MAX_PART_ROWS.min(MAX_SPLITS * most_tiles * TILE_ROWS);
    let (tiling, [nearest, packed, partial]) = Tiling::plan(job, batch, false, most_rows, |_| MAX_PART_ROWS, sizes)?;
    let split_tiles = split_tiles(job, tiling.block, tiling.chunk, most_tiles);
    let (lengths, unused) = ([batch.search.query.length, batch.search.train.length], packed.unused());
    let [of_queries, of_rows] = lengths.map(|length| length.unwrap_or(&unused));
    let work = |cubes, instructions| {
        let work = Work::new(cubes, instructions);
        if batch.search.is_unread() { work.at_most() } else { work }
    };

    tiling.for_each(job, |job, block, chunk, is_new_chunk, step| {
        let (queries, tiles) = (block.range.len(), chunk.range.len().div_ceil(TILE_ROWS));
        let splits = tiles.div_ceil(split_tiles);
        let pass = PassArgs {
            queries: Count::of(block.range.clone(), lengths[0]),
            train_rows: Count::of(chunk.range.clone(), lengths[1]),
            parts: parts as u32,
            formula,
            weight: if measure.metric == Metric::Dot { 256 } else { 512 },
            splits: splits as u32,
            first_row: chunk.range.start as u32,
        };
        let results = nearest.slice((block.range.start - batch.queries.start) * RESULT_BYTES..nearest.bytes());
        let pack = work(if is_new_chunk { tiles } else { 0 }, TILE_ROWS * 1000);
        let search = work(queries.div_ceil(SEARCH_QUERIES) * splits, split_tiles * tile_instructions);
        let refine = work(queries.div_ceil(REFINE_QUERIES), REFINE_QUERIES * 20_000);
        // SAFETY: `packed` and `partial` were sized for a full block and chunk, and the kernels clamp row indices.
        unsafe {
            job.launch(&KNN_PACK, [&chunk.rows, of_queries, of_rows, &packed], &pass, pack)?;
            job.launch(kernel, [&block.rows, &block.rows, of_queries, of_rows, &packed, &partial], &pass, search)?;
            job.launch(
                &KNN_REFINE,
                [&block.rows, &chunk.rows, of_queries, of_rows, &partial, &results],
                &pass,
                refine,
            )?;
        }
        job.begin_step(step);
        Ok(job.finish()?)
    })?;
    Ok(nearest)
}
