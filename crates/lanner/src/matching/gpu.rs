use lanner_gpu::{Job, Result, Work};

#[cfg(feature = "kernel-source")]
use super::kernels;
use super::rule::Rule;
use super::{Match, Matches};
use crate::Features;
use crate::knn::NearestTwo;
use crate::stored::Stored;

pub const THREADS: u32 = 256;

lanner_gpu::kernels! {
    static MATCH_COUNT = kernels::count(forward, backward, counts; Rule), threads THREADS;
    static MATCH_GATHER = kernels::gather(forward, backward, counts, a, b, pairs, points; Rule), threads THREADS;
}

/// Filters and gathers on the device. Only the counts come back.
pub fn filter(
    job: &mut Job,
    a: &Features,
    b: &Features,
    forward: &Stored<NearestTwo>,
    backward: Option<&Stored<NearestTwo>>,
    rule: &Rule,
) -> Result<Matches> {
    let (gpu, cubes) = (job.gpu(), a.len().div_ceil(THREADS as usize));
    let outputs = [cubes * 4, a.len() * size_of::<Match>(), a.len() * 16];
    job.reserve(&[&outputs[..], &[a.keypoints.upload_bytes(gpu), b.keypoints.upload_bytes(gpu)]].concat())?;
    let [counts, pairs, points] = job.allocate_each(outputs)?;
    let (a, b, forward) = (a.keypoints.bind(job)?, b.keypoints.bind(job)?, forward.bind(job)?);
    let backward = backward.map_or_else(|| Ok(forward.unused()), |backward| backward.bind(job))?;

    let work = Work::new(cubes, THREADS as usize * 200 + cubes);
    // SAFETY: there is room for a match from every query, and a neighbour's index is a row of the other set.
    unsafe {
        job.launch(&MATCH_COUNT, [&forward, &backward, &counts], rule, work)?;
        job.launch(&MATCH_GATHER, [&forward, &backward, &counts, &a, &b, &pairs, &points], rule, work)?;
    }
    let count = job.read_vec::<u32>(&counts, cubes)?.iter().sum::<u32>() as usize;
    Ok(Matches { pairs: Stored::resident(gpu, pairs, count), points: Stored::resident(gpu, points, count) })
}
