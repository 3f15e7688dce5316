//! Cuts a search into blocks of queries and chunks of train rows that fit the memory limit.

use std::ops::Range;

use lanner_gpu::{ALIGNMENT, Buffer, Job, Result};

use super::side::{Part, Side};
use crate::knn::search::{Attempt, Search};
use crate::parts::parts;

/// Keeps an upload short enough to cancel, and the kernels' indices within 32 bits.
const MAX_PART_BYTES: usize = 256 << 20;

/// Some of a search's queries. `step` is the share of the job that all of them take.
pub struct Batch<'a> {
    pub search: &'a Search<'a>,
    pub queries: Range<usize>,
    pub step: Range<f64>,
}

pub struct Tiling<'a> {
    batch: &'a Batch<'a>,
    sides: [(Side<'a>, [Buffer; 3]); 2],
    pub block: usize,
    pub chunk: usize,
}

impl<'a> Tiling<'a> {
    /// Takes the largest block and chunk that fit together with a method's own buffers, and allocates all. The most
    /// queries in a block may depend on the chunk.
    pub fn plan<const N: usize>(
        job: &mut Job,
        batch: &'a Batch<'a>,
        is_direct: bool,
        most_rows: usize,
        most_queries: impl Fn(usize) -> usize,
        own_sizes: impl Fn(&Job, usize, usize) -> [usize; N],
    ) -> Result<(Self, [Buffer; N])> {
        let search = batch.search;
        let [query, train] = [&search.query, &search.train].map(|side| Side::new(job, side, search.measure, is_direct));
        // Every part of the rows and of the results must start at an aligned byte.
        let alignments = [query.source_row_bytes(), train.source_row_bytes(), 8].map(usize::trailing_zeros);
        let granule = ALIGNMENT >> alignments.into_iter().fold(u32::MAX, u32::min);
        let even = |count: usize, most: usize, side: &Side| {
            let most = most.min(MAX_PART_BYTES / side.source_row_bytes().next_multiple_of(16));
            let granule = if most >= 4 * ALIGNMENT { ALIGNMENT } else { granule };
            count.div_ceil(count.div_ceil((most / granule).max(1) * granule)).next_multiple_of(granule).min(count)
        };
        let mut chunk = even(search.train.len(), most_rows, &train);
        let mut block = even(batch.queries.len(), most_queries(chunk), &query);
        loop {
            let (of_queries, of_rows, own) = (query.sizes(block), train.sizes(chunk), own_sizes(job, block, chunk));
            let sizes = [&of_queries[..], &of_rows, &own].concat();
            match job.check_fits(&sizes) {
                Ok(()) => {
                    job.reserve(&sizes)?;
                    let sides = [(query, job.allocate_each(of_queries)?), (train, job.allocate_each(of_rows)?)];
                    return Ok((Self { batch, sides, block, chunk }, job.allocate_each(own)?));
                }
                Err(error) if block.max(chunk) <= granule => return Err(error),
                // Long chunks matter more: the queries pass once for each.
                Err(_) if block > granule && 4 * block > chunk => block = (block / 2).next_multiple_of(granule),
                Err(_) => chunk = (chunk / 2).next_multiple_of(granule),
            }
        }
    }

    /// Calls `search(job, queries, rows, is_new_chunk, step)` for each block and chunk, the chunks in rising order.
    pub fn for_each(
        &self,
        job: &mut Job,
        mut search: impl FnMut(&mut Job, &Part, &Part, bool, Range<f64>) -> Attempt<()>,
    ) -> Attempt<()> {
        let ([(query, query_buffers), (train, train_buffers)], batch) = (&self.sides, self.batch);
        let (rows, step) = (batch.search.train.len(), &batch.step);
        let share = |pairs: usize| {
            step.end - (step.end - step.start) * (1.0 - pairs as f64 / (batch.search.query.len() * rows) as f64)
        };
        let mut pairs = batch.queries.start * rows;
        let mut last_block: Option<Part> = None;
        for range in parts(0..rows, self.chunk) {
            job.begin_step(share(pairs)..share(pairs));
            let chunk = train.part(job, train_buffers, range)?;
            for range in parts(batch.queries.clone(), self.block) {
                job.begin_step(share(pairs)..share(pairs));
                let block = match last_block.take() {
                    Some(block) if block.range == range => block,
                    _ => query.part(job, query_buffers, range)?,
                };
                let end = pairs + block.range.len() * chunk.range.len();
                search(job, &block, &chunk, block.range.start == batch.queries.start, share(pairs)..share(end))?;
                (pairs, last_block) = (end, Some(block));
            }
        }
        Ok(())
    }
}
