//! Scores samples on the CPU, a vector of pairs at a time, and gives up on a sample once it is far behind.

use std::ops::Range;

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use lanner_gpu::Result;
use parking_lot::Mutex;

use super::HomographyOptions;
use super::pairs::Pairs;
use super::sample::{FULL_VOTE, GROUP, Solution, draw, is_plausible, quad, scramble, solve};
use super::search::{Scorer, Winner};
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
    points: &'a [f32],
    /// Each run of pairs is dealt out from a random block, so each block is a fair sample even of ordered input.
    blocks: Vec<Block>,
    seed: u32,
    threshold: f32,
}

pub struct CpuScorer<'a, 'j> {
    job: &'a mut CpuJob<'j>,
    scoring: Scoring<'a>,
}

impl<'a, 'j> CpuScorer<'a, 'j> {
    pub fn new(job: &'a mut CpuJob<'j>, pairs: &'a Pairs, options: &HomographyOptions) -> Self {
        let count = pairs.points.len().div_ceil(BLOCK);
        let mut blocks = vec![Block { coordinates: [[0.0; BLOCK]; 4], votes: [0; BLOCK] }; count];
        for (place, (points, votes)) in pairs.points.chunks(count).zip(pairs.votes.chunks(count)).enumerate() {
            let (late, early) = blocks.split_at_mut(scramble(place as u32) as usize % count);
            for ((block, point), &vote) in early.iter_mut().chain(late).zip(points).zip(votes) {
                block.coordinates.iter_mut().zip(point).for_each(|(column, &value)| column[place] = value);
                block.votes[place] = vote as i32;
            }
        }
        let (seed, threshold) = (scramble(options.seed), options.threshold as f32);
        Self { job, scoring: Scoring { points: pairs.points.as_flattened(), blocks, seed, threshold } }
    }
}

impl Scorer for CpuScorer<'_, '_> {
    fn winners(&mut self, groups: Range<usize>, floor: u32, expected_end: usize) -> Result<Vec<Winner>> {
        let mut winners = vec![Winner::default(); groups.len()];
        let parts: Vec<_> = winners.chunks_mut(TASK_GROUPS).map(Mutex::new).collect();
        let (level, scoring, mut workers) =
            (self.job.instructions().level, &self.scoring, vec![(); self.job.threads()]);
        self.job.begin_step(groups.start as f64 / expected_end as f64..groups.end as f64 / expected_end as f64);
        self.job.for_each(parts.len(), &mut workers, |part, ()| {
            for (winner, group) in parts[part].lock().iter_mut().zip(groups.start + part * TASK_GROUPS..) {
                *winner = dispatch!(level, simd => scoring.winner(simd, group, floor));
            }
        })?;
        Ok(winners)
    }
}

impl Scoring<'_> {
    #[inline(always)]
    fn winner<S: Simd>(&self, simd: S, group: usize, floor: u32) -> Winner {
        let mut winner = Winner::default();
        for sample in (group * GROUP) as u32..((group + 1) * GROUP) as u32 {
            let [a, b, c, origin] =
                [0, 1, 2, 3].map(|member| draw(self.seed, sample, member, self.points.len() as u32 / 4));
            let (src, dst) = (quad(self.points, 0, a, b, c, origin), quad(self.points, 2, a, b, c, origin));
            if is_plausible(&src, &dst, self.threshold) {
                let score = self.score(
                    simd,
                    &solve(&src, &dst),
                    &self.points[4 * origin as usize..][..4],
                    floor.max(winner.score),
                );
                if score > winner.score {
                    winner = Winner { score, sample };
                }
            }
        }
        winner
    }

    /// The sum of the inliers' votes, or 0 if it is more than 3.5 deviations short of reaching `floor`.
    #[inline(always)]
    fn score<S: Simd>(&self, simd: S, Solution { u, v, w }: &Solution, origin: &[f32], floor: u32) -> u32 {
        let (lanes, zero) = (S::f32s::LEN, S::i32s::splat(simd, 0));
        let (mut sums, mut score, mut expected) = (zero, 0, 0.0);
        let expected_per_block = floor as f32 / self.blocks.len() as f32;
        for block in &self.blocks {
            for at in (0..BLOCK).step_by(lanes) {
                let mut pair = [S::f32s::splat(simd, 0.0); 4];
                for axis in 0..4 {
                    pair[axis] = S::f32s::from_slice(simd, &block.coordinates[axis][at..at + lanes]) - origin[axis];
                }
                let [x, y, target_x, target_y] = pair;
                // Errors are scaled by the depth, which saves a division. Behind the horizon the bound is negative.
                let depth = x.mul_add(w.x, y.mul_add(w.y, 1.0));
                let across = target_x.mul_sub(depth, x.mul_add(u.x, y * u.y));
                let down = target_y.mul_sub(depth, x.mul_add(v.x, y * v.y));
                let is_inlier = across
                    .mul_add(across, down * down)
                    .simd_lt(depth * depth.abs() * (self.threshold * self.threshold));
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
