//! Scores samples on the CPU, a vector of pairs at a time, and gives up on a sample once it is far behind.

use std::ops::Range;

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use lanner_gpu::Result;
use parking_lot::Mutex;

use super::pairs::Pairs;
use super::sample::{FULL_VOTE, GROUP, ORIGIN, Solution, scramble};
use super::search::Winner;
use super::{Model, Samples};
use crate::device::cpu::CpuJob;

/// Pairs between two looks at a sample's prospects.
const BLOCK: usize = 128;
/// Groups in a task: enough to pay for waking a thread.
const TASK_GROUPS: usize = 64;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Block {
    coordinates: [[f32; BLOCK]; 4],
    votes: [i32; BLOCK],
}

struct Scoring<'a> {
    samples: Samples<'a>,
    blocks: &'a [Block],
    /// The places of a block that hold pairs.
    filled: usize,
}

pub struct CpuScorer<'a, 'j> {
    job: &'a mut CpuJob<'j>,
    /// Each run of pairs is dealt out from a random block, so each block is a fair sample even of ordered input.
    blocks: Vec<Block>,
}

impl<'a, 'j> CpuScorer<'a, 'j> {
    pub fn new(job: &'a mut CpuJob<'j>, pairs: &Pairs) -> Self {
        let count = pairs.points.len().div_ceil(BLOCK);
        let mut blocks = vec![Block { coordinates: [[0.0; BLOCK]; 4], votes: [0; BLOCK] }; count];
        for (place, (points, votes)) in pairs.points.chunks(count).zip(pairs.votes.chunks(count)).enumerate() {
            let (late, early) = blocks.split_at_mut(scramble(place as u32) as usize % count);
            for ((block, point), &vote) in early.iter_mut().chain(late).zip(points).zip(votes) {
                block.coordinates.iter_mut().zip(point).for_each(|(column, &value)| column[place] = value);
                block.votes[place] = vote as i32;
            }
        }
        Self { job, blocks }
    }

    pub fn winners<M: Model>(
        &mut self,
        samples: Samples,
        groups: Range<usize>,
        floor: u32,
        expected_end: usize,
    ) -> Result<Vec<Winner>> {
        let mut winners = vec![Winner::default(); groups.len()];
        let parts: Vec<_> = winners.chunks_mut(TASK_GROUPS).map(Mutex::new).collect();
        let (level, mut workers) = (self.job.instructions().level, vec![(); self.job.threads()]);
        let scoring =
            Scoring { samples, blocks: &self.blocks, filled: (samples.points.len() / 4).div_ceil(self.blocks.len()) };
        self.job.begin_step(groups.start as f64 / expected_end as f64..groups.end as f64 / expected_end as f64);
        self.job.for_each(parts.len(), &mut workers, |part, ()| {
            for (winner, group) in parts[part].lock().iter_mut().zip(groups.start + part * TASK_GROUPS..) {
                *winner = dispatch!(level, simd => scoring.winner::<_, M>(simd, group, floor));
            }
        })?;
        Ok(winners)
    }
}

impl Scoring<'_> {
    #[inline(always)]
    fn winner<S: Simd, M: Model>(&self, simd: S, group: usize, floor: u32) -> Winner {
        let (mut winner, first) = (Winner::default(), (group * GROUP) as u32);
        for (sample, solution) in (first..).zip(&M::solve_group(self.samples, first)) {
            if let Some(solution) = solution {
                let origin = &self.samples.points[4 * self.samples.member(sample, ORIGIN) as usize..][..4];
                let score = self.score::<S, M>(simd, solution, origin, floor.max(winner.score));
                if score > winner.score {
                    winner = Winner { score, sample };
                }
            }
        }
        winner
    }

    /// The sum of the inliers' votes, or 0 if it is more than 3.5 deviations short of reaching `floor`.
    #[inline(always)]
    fn score<S: Simd, M: Model>(&self, simd: S, solution: &Solution, origin: &[f32], floor: u32) -> u32 {
        let (lanes, zero) = (S::f32s::LEN, S::i32s::splat(simd, 0));
        let (mut sums, mut score, mut expected) = (zero, 0, 0.0);
        let expected_per_block = floor as f32 / self.blocks.len() as f32;
        for block in self.blocks {
            for at in (0..self.filled.min(BLOCK).div_ceil(lanes)).map(|vector| vector * lanes) {
                let mut pair = [S::f32s::splat(simd, 0.0); 4];
                for axis in 0..4 {
                    pair[axis] = S::f32s::from_slice(simd, &block.coordinates[axis][at..at + lanes]) - origin[axis];
                }
                let is_inlier = M::inlier_lanes::<S>(solution, pair, self.samples.threshold);
                sums += is_inlier.select(S::i32s::from_slice(simd, &block.votes[at..at + lanes]), zero);
            }
            score = sums.reduce_sum() as u32;
            expected += expected_per_block;
            // The root of a count has a deviation of 1/2.
            let root = |votes: f32| (votes / FULL_VOTE as f32 + 0.5).sqrt();
            if root(expected) - root(score as f32) > 1.75 {
                return 0;
            }
        }
        score
    }
}
