//! The tests and the gather on a GPU.

use std::sync::Arc;

use lanner_gpu::{Buffer, Gpu, Job, Result, Work};

#[cfg(feature = "kernel-source")]
use super::kernels;
use super::rule::Rule;
use super::{Found, Pair};
use crate::Array;
use crate::array::Shape;
use crate::knn::Search;
use crate::stored::Stored;

pub const THREADS: u32 = 256;

lanner_gpu::arguments! {
    pub struct ClaimArgs {
        pub rows: u32,
        pub row_words: u32,
    }

    pub struct GatherArgs {
        pub has_points: u32,
    }
}

lanner_gpu::kernels! {
    static MATCH_CLAIM = kernels::claim(forward, length, flags; Rule), threads THREADS;
    static MATCH_COUNT_CLAIMED = kernels::count_claimed(flags, counts, total; ClaimArgs), threads THREADS;
    static MATCH_COPY_CLAIMED = kernels::copy_claimed(train, counts, flags, claimed; ClaimArgs), threads THREADS;
    static MATCH_COUNT = kernels::count(forward, length, places, backward, flags, counts, total; Rule), threads THREADS;
    static MATCH_GATHER = kernels::gather(forward, flags, counts, a, b, pairs, points; GatherArgs), threads THREADS;
}

fn thread_each(items: usize, instructions: usize) -> (usize, Work) {
    let cubes = items.div_ceil(THREADS as usize);
    (cubes, Work::new(cubes, THREADS as usize * instructions + cubes))
}

/// Runs the launches, and gives the length of the list that they make, or its room if the search is unread.
fn length(job: &mut Job, search: &Search, total: &Buffer, room: usize) -> Result<usize> {
    if search.is_unread() { job.finish().map(|()| room) } else { Ok(job.read_vec::<u32>(total, 1)?[0] as usize) }
}

/// Whether the cross-check is best done here. Past some size the host's saves more than its copies cost.
pub fn can_cross_check(search: &Search) -> bool {
    const MAX_PAIRS: usize = 1 << 33;
    let train = search.train.source(search.measure.in_floats);
    let is_plain = search.mask.is_none() && train.shape.row_bytes().is_multiple_of(4);
    is_plain
        && (search.query.len() * train.height() <= MAX_PAIRS || search.is_unread())
        && train.shape.bytes() < 1 << 30
}

/// The train rows that pass the ratio test for some query.
pub struct Claimed {
    pub rows: Array,
    /// For each of them, its place among the rows.
    pub places: Buffer,
    pub total: Buffer,
}

pub fn claimed_rows(job: &mut Job, search: &Search, forward: &Buffer, rule: &Rule) -> Result<Claimed> {
    let (train, queries) = (search.train.source(search.measure.in_floats), search.query.len());
    let (rows, row_bytes) = (train.height(), train.shape.row_bytes());
    let (cubes, work) = thread_each(rows, 200 + 10 * row_bytes);
    let sizes = [rows * 4, cubes * 4, 4, rows.min(queries) * row_bytes];
    job.reserve(&[&sizes[..], &[train.upload_bytes(job.gpu())]].concat())?;
    let ([flags, counts, total, claimed], source) = (job.allocate_each(sizes)?, train.bind(job)?);
    let args = ClaimArgs { rows: rows as u32, row_words: row_bytes as u32 / 4 };
    job.fill(&flags, 0)?;
    job.fill(&total, 0)?;
    // SAFETY: a neighbour's index is a train row, and a query claims at most one.
    unsafe {
        job.launch(
            &MATCH_CLAIM,
            [forward, search.query.length.unwrap_or(&forward.unused()), &flags],
            rule,
            thread_each(queries, 50).1,
        )?;
        job.launch(&MATCH_COUNT_CLAIMED, [&flags, &counts, &total], &args, thread_each(rows, 200).1)?;
        job.launch(&MATCH_COPY_CLAIMED, [&source, &counts, &flags, &claimed], &args, work)?;
    }
    let height = length(job, search, &total, rows.min(queries))?;
    Ok(Claimed { rows: Array::resident(Shape { height, ..train.shape }, job.gpu(), claimed), places: flags, total })
}

/// Matches on a GPU.
pub struct Filtered {
    gpu: Arc<Gpu>,
    pairs: Buffer,
    /// Empty for bare descriptors.
    pub points: Buffer,
    pub total: Buffer,
    /// Their number, or the room for them if the search is unread.
    pub length: usize,
}

impl Filtered {
    pub fn found(self, count: usize) -> Found {
        let points = (self.points.bytes() > 0).then(|| Stored::resident(&self.gpu, self.points, count));
        Found { pairs: Stored::resident(&self.gpu, self.pairs, count), points }
    }
}

/// `backward` is the places of the claimed rows, and their nearest queries.
pub fn filter(
    job: &mut Job,
    search: &Search,
    forward: &Buffer,
    backward: Option<[&Buffer; 2]>,
    rule: &Rule,
) -> Result<Filtered> {
    let (gpu, queries, keypoints) = (job.gpu(), search.query.len(), search.query.keypoints.zip(search.train.keypoints));
    let (cubes, work) = thread_each(queries, 200);
    let outputs = [
        cubes * THREADS as usize * 4,
        cubes * 4,
        4,
        queries * size_of::<Pair>(),
        keypoints.map_or(0, |_| queries * 16),
    ];
    let uploads = keypoints.map_or([0; 2], |(a, b)| [a.upload_bytes(gpu), b.upload_bytes(gpu)]);
    job.reserve(&[&outputs[..], &uploads].concat())?;
    let ([flags, counts, total, pairs, points], unused) = (job.allocate_each(outputs)?, forward.unused());
    let [a, b] = match keypoints {
        Some((a, b)) => [a.bind(job)?, b.bind(job)?],
        None => [unused.clone(), unused.clone()],
    };
    let rule = Rule { cross_checks: backward.is_some().into(), ..*rule };
    let ([places, backward], args) =
        (backward.unwrap_or([&unused; 2]), GatherArgs { has_points: keypoints.is_some().into() });
    job.fill(&total, 0)?;
    let of_queries = search.query.length.unwrap_or(&unused);
    // SAFETY: there is room for a match from every query, and a neighbour's index is a row of the other set.
    unsafe {
        job.launch(&MATCH_COUNT, [forward, of_queries, places, backward, &flags, &counts, &total], &rule, work)?;
        job.launch(&MATCH_GATHER, [forward, &flags, &counts, &a, &b, &pairs, &points], &args, work)?;
    }
    Ok(Filtered { gpu: gpu.clone(), length: length(job, search, &total, queries)?, pairs, points, total })
}
