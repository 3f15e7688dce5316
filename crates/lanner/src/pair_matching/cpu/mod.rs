//! A batch of pairs on the CPU. The ratio test fails most queries whichever row is their nearest, so a lower bound on
//! the distances rules out all but a few rows.

mod sketch;
mod sweep;

use std::ops::Range;

use fearless_simd::dispatch;
use lanner_gpu::Result;
use parking_lot::Mutex;

use self::sketch::{Sketcher, TILE_ROWS, Tile};
use self::sweep::{Minima, QUERIES, Set, Sweep};
use super::Request;
use crate::array::Rows;
use crate::device::cpu::{CpuJob, Scratch};
use crate::device::dot::with_seven_bit_dot;
use crate::knn::cost::MISSING;

const MOST_PAIRS: usize = 16;
/// Fewer pairs of rows are searched sooner than their axes are found.
const LEAST_WORK: usize = 200_000;
const SAMPLE_ROWS: usize = 256;
/// Pairs of rows in a task, which takes about a millisecond.
const TASK_WORK: usize = 1 << 22;

/// The matches of as many pairs as suit it, which may be none. `step` gives the part of the call that so many are.
pub fn match_first_pairs(
    job: &mut CpuJob,
    request: &Request,
    pairs: &[[usize; 2]],
    step: impl Fn(usize) -> Range<f64>,
) -> Result<Vec<Vec<[u32; 2]>>> {
    let pairs = &pairs[..pairs.len().min(MOST_PAIRS)];
    let mut named = pairs.as_flattened().to_vec();
    named.sort_unstable();
    named.dedup();
    let length = |set: usize| request.sets[set].height();
    let tiles: Vec<_> = named.iter().map(|&set| length(set).div_ceil(TILE_ROWS)).collect();
    let sizes = [
        tiles.iter().sum::<usize>() * size_of::<Tile>(),
        tiles.iter().fold(0, |most, &own| own.max(most)) * size_of::<Minima>(),
    ];
    let work = pairs.iter().fold(0usize, |work, &[a, b]| work.saturating_add(length(a).saturating_mul(length(b))));
    if work < LEAST_WORK || job.check_fits(&sizes).is_err() {
        return Ok(Vec::new());
    }

    let (shared, mut workers) = job.scratch(&sizes[..1], sizes[1], job.threads())?;
    let (all_rows, mut all_tiles) =
        (named.iter().map(|&set| request.sets[set].rows()).collect::<Result<Vec<_>>>()?, shared[0].values::<Tile>());
    job.begin_step(step(0));
    let sketcher = sketch_all(job, &all_rows, &mut all_tiles)?;
    let mut rest = &*all_tiles;
    let set = |(&rows, &count)| Set { rows, tiles: rest.split_off(..count).expect("each set has its tiles") };
    let sets: Vec<_> = all_rows.iter().zip(&tiles).map(set).collect();

    let mut matches = Vec::new();
    for pair in pairs {
        let [a, b] = pair.map(|set| sets[named.partition_point(|&other| other < set)]);
        let (start, end) = (step(matches.len()).end, step(matches.len() + 1).end);
        job.begin_step(start..end);
        let forward = claims(job, &mut workers, request, &sketcher, [a, b], 0..a.rows.shape.height as u32)?;
        let forward: Vec<_> = forward.into_iter().filter(|claim| claim[1] != MISSING).collect();
        job.begin_step(end..end);
        let backward = claims(job, &mut workers, request, &sketcher, [b, a], forward.iter().map(|claim| claim[1]))?;
        matches.push(
            forward.into_iter().zip(backward).filter(|(claim, back)| back[1] == claim[0]).map(|both| both.0).collect(),
        );
    }
    Ok(matches)
}

fn sketch_all(job: &mut CpuJob, sets: &[Rows], tiles: &mut [Tile]) -> Result<Sketcher> {
    let (level, total) = (job.instructions().level, sets.iter().map(|set| set.shape.height).sum::<usize>());
    let sample =
        sets.iter().flat_map(|set| (0..set.shape.height).step_by(total.div_ceil(SAMPLE_ROWS)).map(|row| set.row(row)));
    let sample: Vec<_> = sample.collect();
    let sketcher = dispatch!(level, _ => Sketcher::new(&sample));
    let firsts = sets.iter().flat_map(|set| (0..set.shape.height).step_by(TILE_ROWS).map(move |first| (set, first)));
    job.map(firsts.zip(tiles), |((set, first), tile)| {
        dispatch!(level, _ => for place in 0..TILE_ROWS {
            sketcher.sketch(set.row((first + place).min(set.shape.height - 1)), tile, place);
        })
    })?;
    Ok(sketcher)
}

fn claims(
    job: &mut CpuJob,
    workers: &mut [Scratch],
    request: &Request,
    sketcher: &Sketcher,
    sets: [Set; 2],
    rows: impl Iterator<Item = u32>,
) -> Result<Vec<[u32; 2]>> {
    let (instructions, mut claims) = (job.instructions(), rows.map(|row| [row, MISSING]).collect::<Vec<_>>());
    let task_queries = TASK_WORK.div_ceil(sets[1].rows.shape.height.max(1)).next_multiple_of(QUERIES);
    let tasks: Vec<_> = claims.chunks_mut(task_queries).map(Mutex::new).collect();
    job.for_each(tasks.len(), workers, |task, scratch| {
        let (claims, minima) = (&mut **tasks[task].lock(), &mut *scratch.values());
        with_seven_bit_dot(&instructions, Sweep { request, sketcher, sets, claims, minima });
    })?;
    Ok(claims)
}
