//! The search on a GPU. Queries come in batches whose results fit the memory limit, and [`tiling`] passes a batch
//! and the train rows through one of two methods.

mod general;
mod product;
pub mod registry;
mod side;
mod tiling;
pub mod top_two;

use std::ops::Range;

use lanner_gpu::{Buffer, Job};

use self::general::Wanted;
use self::tiling::Batch;
use super::cost::MISSING;
use super::runs::Runs;
use super::search::{Attempt, Search};
use super::shortlist::Neighbor;
use crate::parts::parts;
use crate::stored::Stored;

/// More neighbours than this are sorted out on the host.
const MAX_KEPT: usize = registry::GATHERED / 2;
const MAX_RESULT_BYTES: usize = 1 << 30;

/// `k` neighbours for each query. They stay on the device if they take a small part of its memory.
pub fn nearest(job: &mut Job, search: &Search, k: usize, step: Range<f64>) -> Attempt<Stored<Neighbor>> {
    let queries = search.query.len();
    if k > MAX_KEPT {
        let mut nearest = vec![Neighbor::NONE; queries * k];
        let fill = |query, list: &[Neighbor]| nearest[query as usize * k..][..list.len()].copy_from_slice(list);
        runs(job, search, k, MISSING, step)?.for_each(k, || job.report(0.0), fill)?;
        return Ok(nearest.into());
    }
    job.retry_smaller(|job| {
        let (mut size, row_bytes) = (queries, k * size_of::<Neighbor>());
        let is_large = |size| size * row_bytes > MAX_RESULT_BYTES || job.check_fits(&[size * row_bytes; 3]).is_err();
        while size > 256 && is_large(size) && !search.is_unread() {
            size = (size / 2).next_multiple_of(256);
        }
        let mut nearest = Vec::new();
        for range in parts(0..queries, size) {
            let batch = Batch { search, queries: range.clone(), step: step.clone() };
            let found = nearest_in_batch(job, &batch, k)?;
            if size >= queries {
                return Ok(Stored::resident(job.gpu(), found, queries * k));
            }
            nearest.append(&mut job.read_vec(&found, range.len() * k)?);
        }
        Ok(nearest.into())
    })
}

fn nearest_in_batch(job: &mut Job, batch: &Batch, k: usize) -> Attempt<Buffer> {
    if k == 2 && top_two::suits(batch.search) {
        return top_two::search(job, batch);
    }
    general::search(job, batch, Wanted { k, ceiling: MISSING, runs: None })
}

/// For each query, at least its `k` nearest of the rows that cost less than `ceiling`.
pub fn runs(job: &mut Job, search: &Search, k: usize, ceiling: u32, step: Range<f64>) -> Attempt<Runs> {
    job.retry_smaller(|job| {
        let (batch, mut runs) = (Batch { search, queries: 0..search.query.len(), step: step.clone() }, Runs::default());
        general::search(job, &batch, Wanted { k, ceiling, runs: Some(&mut runs) })?;
        Ok(runs)
    })
}
