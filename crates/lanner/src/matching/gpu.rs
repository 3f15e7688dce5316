//! The tests and the gather on a GPU. Only counts come back.

use lanner_gpu::{Buffer, Job, Result, Work};

#[cfg(feature = "kernel-source")]
use super::kernels;
use super::rule::Rule;
use super::{Found, Pair};
use crate::array::Shape;
use crate::knn::Search;
use crate::stored::Stored;
use crate::{Array, ArrayView};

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
    static MATCH_CLAIM = kernels::claim(forward, flags; Rule), threads THREADS;
    static MATCH_COUNT_CLAIMED = kernels::count_claimed(flags, counts; ClaimArgs), threads THREADS;
    static MATCH_COPY_CLAIMED = kernels::copy_claimed(train, counts, flags, claimed; ClaimArgs), threads THREADS;
    static MATCH_COUNT = kernels::count(forward, places, backward, flags, counts; Rule), threads THREADS;
    static MATCH_GATHER = kernels::gather(forward, flags, counts, a, b, pairs, points; GatherArgs), threads THREADS;
}

fn thread_each(items: usize, instructions: usize) -> (usize, Work) {
    let cubes = items.div_ceil(THREADS as usize);
    (cubes, Work::new(cubes, THREADS as usize * instructions + cubes))
}

fn total(job: &mut Job, counts: &Buffer, cubes: usize) -> Result<usize> {
    Ok(job.read_vec::<u32>(counts, cubes)?.iter().sum::<u32>() as usize)
}

/// Whether the cross-check is best done here. Past some size the host's saves more than its copies cost.
pub fn can_cross_check(search: &Search) -> bool {
    const MAX_PAIRS: usize = 1 << 33;
    let train = search.train.source(search.measure.in_floats);
    let is_plain = search.mask.is_none() && train.shape.row_bytes().is_multiple_of(4);
    is_plain && search.query.len() * train.height() <= MAX_PAIRS && train.shape.bytes() < 1 << 30
}

/// The train rows that pass the ratio test for some query, and each one's place among them.
pub fn claimed_rows(job: &mut Job, train: ArrayView, forward: &Buffer, rule: &Rule) -> Result<(Array, Buffer)> {
    let (rows, row_bytes) = (train.height(), train.shape.row_bytes());
    let (cubes, work) = thread_each(rows, 200 + 10 * row_bytes);
    let sizes = [rows * 4, cubes * 4, rows.min(rule.queries as usize) * row_bytes];
    job.reserve(&[&sizes[..], &[train.upload_bytes(job.gpu())]].concat())?;
    let ([flags, counts, claimed], source) = (job.allocate_each(sizes)?, train.bind(job)?);
    let args = ClaimArgs { rows: rows as u32, row_words: row_bytes as u32 / 4 };
    job.fill(&flags, 0)?;
    // SAFETY: a neighbour's index is a train row, and a query claims at most one.
    unsafe {
        job.launch(&MATCH_CLAIM, [forward, &flags], rule, thread_each(rule.queries as usize, 50).1)?;
        job.launch(&MATCH_COUNT_CLAIMED, [&flags, &counts], &args, thread_each(rows, 200).1)?;
        job.launch(&MATCH_COPY_CLAIMED, [&source, &counts, &flags, &claimed], &args, work)?;
    }
    let height = total(job, &counts, cubes)?;
    Ok((Array::resident(Shape { height, ..train.shape }, job.gpu(), claimed), flags))
}

/// `backward` is the places of the claimed rows, and their nearest queries.
pub fn filter(
    job: &mut Job,
    search: &Search,
    forward: &Buffer,
    backward: Option<[&Buffer; 2]>,
    rule: &Rule,
) -> Result<Found> {
    let (gpu, queries, keypoints) = (job.gpu(), search.query.len(), search.query.keypoints.zip(search.train.keypoints));
    let (cubes, work) = thread_each(queries, 200);
    let outputs =
        [cubes * THREADS as usize * 4, cubes * 4, queries * size_of::<Pair>(), keypoints.map_or(0, |_| queries * 16)];
    let uploads = keypoints.map_or([0; 2], |(a, b)| [a.upload_bytes(gpu), b.upload_bytes(gpu)]);
    job.reserve(&[&outputs[..], &uploads].concat())?;
    let ([flags, counts, pairs, points], unused) = (job.allocate_each(outputs)?, forward.unused());
    let [a, b] = match keypoints {
        Some((a, b)) => [a.bind(job)?, b.bind(job)?],
        None => [unused.clone(), unused.clone()],
    };
    let rule = Rule { cross_checks: backward.is_some().into(), ..*rule };
    let ([places, backward], args) =
        (backward.unwrap_or([&unused; 2]), GatherArgs { has_points: keypoints.is_some().into() });
    // SAFETY: there is room for a match from every query, and a neighbour's index is a row of the other set.
    unsafe {
        job.launch(&MATCH_COUNT, [forward, places, backward, &flags, &counts], &rule, work)?;
        job.launch(&MATCH_GATHER, [forward, &flags, &counts, &a, &b, &pairs, &points], &args, work)?;
    }
    let count = total(job, &counts, cubes)?;
    Ok(Found {
        pairs: Stored::resident(gpu, pairs, count),
        points: keypoints.map(|_| Stored::resident(gpu, points, count)),
    })
}
