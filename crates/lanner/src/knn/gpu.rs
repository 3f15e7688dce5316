//! The search on a GPU, in three kernels.
//!
//! 1. `pack` reorders the train rows into tiles that can be copied straight to shared memory, with their biases.
//! 2. `search` takes the greatest key of each group of 16 train rows and keeps each query's two best groups. It has
//!    no branch on the data. The train set is cut into splits, so that few queries still fill the device.
//! 3. `refine` picks the two best groups of all splits, which must hold the two nearest rows, and measures those.
//!
//! Sets that do not fit the memory limit pass through in blocks of queries and chunks of train rows.

use std::ops::Range;

use lanner_gpu::{Buffer, Job, Result, Work};

#[cfg(feature = "kernel-source")]
use super::kernels;
use super::{NearestTwo, ROW_BYTES};
use crate::ArrayView;
use crate::stored::Stored;

pub const TILE_ROWS: usize = 128;
/// 16-byte vectors in a packed tile: its rows, then a 32-bit bias for each.
pub const TILE_VECTORS: usize = (TILE_ROWS * ROW_BYTES + TILE_ROWS * 4) / 16;
pub const SEARCH_QUERIES: usize = 256;
pub const REFINE_QUERIES: usize = 32;
/// A tile gives each of four lanes two groups, and the 8-bit tag numbers one lane's groups in a split.
const MAX_SPLIT_TILES: usize = 128;
const MAX_SPLITS: usize = 32;
/// Four lanes' two keys, for each query and split.
const PARTIAL_BYTES: usize = 32;
/// Larger blocks and chunks would save nothing measurable.
const MAX_BLOCK_QUERIES: usize = 1 << 18;
const MAX_CHUNK_ROWS: usize = 1 << 18;

lanner_gpu::arguments! {
    pub struct Pass {
        pub queries: u32,
        pub train_rows: u32,
        pub splits: u32,
        pub split_tiles: u32,
        /// The index of the chunk's first row in the whole train set. Past 0, earlier results are merged in.
        pub first_row: u32,
    }
}

lanner_gpu::kernels! {
    static KNN_PACK = kernels::pack(train, packed; Pass; target), threads 256, for target in [Sm80];
    static KNN_SEARCH = kernels::search(queries, query_words, packed, partial; Pass; target),
        threads if target.has_tensor_cores() { 128 } else { 256 }, for target in [Sm80, Sm90a];
    static KNN_REFINE = kernels::refine(queries, train, partial, nearest; Pass; target), threads 256, for target in [Sm80];
}

/// One side of the search: on the GPU already, or uploaded part by part.
struct Side<'a> {
    rows: ArrayView<'a>,
    resident: Option<&'a Buffer>,
}

impl<'a> Side<'a> {
    fn new(job: &Job, rows: ArrayView<'a>) -> Self {
        Self { rows, resident: rows.on(job.gpu()).filter(|_| rows.width() == ROW_BYTES) }
    }

    fn staging_bytes(&self, rows: usize) -> usize {
        if self.resident.is_some() { 0 } else { rows * ROW_BYTES }
    }

    fn part(&self, job: &mut Job, staging: &Buffer, part: &Range<usize>) -> Result<Buffer> {
        if let Some(buffer) = self.resident {
            return Ok(buffer.slice(part.start * ROW_BYTES..part.end * ROW_BYTES));
        }
        self.rows
            .rows()?
            .window(0, part.start, self.rows.width(), part.len())
            .rows()?
            .upload(job, staging, ROW_BYTES)?;
        Ok(staging.slice(0..part.len() * ROW_BYTES))
    }
}

/// Instructions of `search` for each tile. The tensor cores leave only the keys to the threads.
fn tile_operations(job: &Job) -> usize {
    SEARCH_QUERIES * TILE_ROWS * if job.gpu().adapter().target.has_tensor_cores() { 4 } else { 160 }
}

fn max_split_tiles(job: &Job) -> usize {
    (job.longest_cube() / tile_operations(job)).clamp(1, MAX_SPLIT_TILES)
}

/// Tiles in a split: the count with which the last wave of cubes wastes the least time.
fn split_tiles(job: &Job, queries: usize, train_rows: usize) -> usize {
    // What a cube spends on loading its queries, and `refine` on its results, in tiles.
    const OVERHEAD: usize = 2;
    let (tiles, slots) = (train_rows.div_ceil(TILE_ROWS), job.gpu().processors() * 2);
    let time = |&splits: &usize| {
        (queries.div_ceil(SEARCH_QUERIES) * splits).div_ceil(slots) * (tiles.div_ceil(splits) + OVERHEAD)
    };
    let splits = (tiles.div_ceil(max_split_tiles(job))..=MAX_SPLITS).min_by_key(time);
    tiles.div_ceil(splits.expect("a chunk fits the most splits"))
}

fn parts(count: usize, size: usize) -> impl Iterator<Item = Range<usize>> {
    (0..count).step_by(size).map(move |first| first..count.min(first + size))
}

pub fn search(job: &mut Job, query: ArrayView, train: ArrayView, step: Range<f64>) -> Result<Stored<NearestTwo>> {
    let (query_count, train_count) = (query.height(), train.height());
    let (query, train) = (Side::new(job, query), Side::new(job, train));
    let even =
        |count: usize, most: usize| count.div_ceil(count.div_ceil(most)).next_multiple_of(SEARCH_QUERIES).min(count);
    let most_rows = MAX_CHUNK_ROWS.min(MAX_SPLITS * max_split_tiles(job) * TILE_ROWS);
    let (mut block, mut chunk) = (even(query_count, MAX_BLOCK_QUERIES), even(train_count, most_rows));
    let (sizes, split_tiles) = loop {
        let (tiles, split_tiles) = (chunk.div_ceil(TILE_ROWS), split_tiles(job, block, chunk));
        let sizes = [
            query_count * size_of::<NearestTwo>(),
            query.staging_bytes(block),
            train.staging_bytes(chunk),
            tiles * TILE_VECTORS * 16,
            block * tiles.div_ceil(split_tiles) * PARTIAL_BYTES,
        ];
        match job.check_fits(&sizes) {
            Ok(()) => break (sizes, split_tiles),
            Err(error) if block.max(chunk) <= SEARCH_QUERIES => return Err(error),
            Err(_) => {
                let larger = if block > chunk { &mut block } else { &mut chunk };
                *larger = (*larger / 2).next_multiple_of(SEARCH_QUERIES);
            }
        }
    };
    job.reserve(&sizes)?;
    let [nearest, query_staging, train_staging, packed, partial] = job.allocate_each(sizes)?;

    let share = |pairs: usize| step.start + (step.end - step.start) * pairs as f64 / (query_count * train_count) as f64;
    let mut pairs_done = 0;
    for rows in parts(train_count, chunk) {
        let (train_part, tiles) = (train.part(job, &train_staging, &rows)?, rows.len().div_ceil(TILE_ROWS));
        let splits = tiles.div_ceil(split_tiles);
        let mut pass = Pass {
            queries: 0,
            train_rows: rows.len() as u32,
            splits: splits as u32,
            split_tiles: split_tiles as u32,
            first_row: rows.start as u32,
        };
        // SAFETY: `packed` holds `tiles` tiles, and the kernel reads only the chunk's rows.
        unsafe { job.launch(&KNN_PACK, [&train_part, &packed], &pass, Work::new(tiles, TILE_ROWS * 1000))? };
        for queries in parts(query_count, block) {
            let query_part = query.part(job, &query_staging, &queries)?;
            let results = nearest.slice(queries.start * size_of::<NearestTwo>()..nearest.bytes());
            pass.queries = queries.len() as u32;
            let search = Work::new(queries.len().div_ceil(SEARCH_QUERIES) * splits, split_tiles * tile_operations(job));
            let refine = Work::new(queries.len().div_ceil(REFINE_QUERIES), REFINE_QUERIES * 20_000);
            // SAFETY: `partial` was sized for a full block and chunk, and both kernels clamp their row indices.
            unsafe {
                job.launch(&KNN_SEARCH, [&query_part, &query_part, &packed, &partial], &pass, search)?;
                job.launch(&KNN_REFINE, [&query_part, &train_part, &partial, &results], &pass, refine)?;
            }
            job.begin_step(share(pairs_done)..share(pairs_done + queries.len() * rows.len()));
            job.finish()?;
            pairs_done += queries.len() * rows.len();
        }
    }
    Ok(Stored::resident(job.gpu(), nearest, query_count))
}
