//! The RANSAC loop, the same on every device.

use bytemuck::{Pod, Zeroable};
use fearless_simd::Level;
use lanner_gpu::{Buffer, Result};

use super::cpu::CpuScorer;
use super::gpu::GpuScorer;
use super::pairs::Pairs;
use super::polish::{Fitted, polish};
use super::sample::{GROUP, ORIGIN, scramble};
use super::{Model, PointPairs, RansacOptions, Samples};
use crate::device::Job;

/// Rounds double from the first to the longest, in groups of samples.
const FIRST_ROUND: usize = 4;
const LONGEST_ROUND: usize = 512;
/// Samples of a round that are polished.
const POLISHED: usize = 2;

/// The best sample of a group. A score is the sum of the inliers' votes.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Winner {
    pub score: u32,
    pub sample: u32,
}

/// Gives the winners of some groups. One that scores below a floor may be reported with any lower score.
enum Scorer<'a, 'j> {
    Cpu(CpuScorer<'a, 'j>),
    Gpu(Box<GpuScorer<'a, 'j>>),
}

/// The chance that some draws among `pairs` are distinct inliers.
pub fn chance_of_inliers(draws: u32, inliers: usize, pairs: usize) -> f64 {
    (0..draws as usize).map(|drawn| inliers.saturating_sub(drawn) as f64 / pairs as f64).product()
}

/// How many samples give a good one with the wanted confidence, if each has this chance to be one.
pub fn samples_needed(chance: f64, options: &RansacOptions) -> usize {
    let needed = if chance > 0.0 { (1.0 - options.confidence).ln() / (-chance).ln_1p() } else { f64::INFINITY };
    (needed as usize).min(options.max_iterations)
}

/// The least share of the votes worth looking at after this many samples. A model with twice that share, which a
/// noisy sample may show only half of, has had just a 5% chance of being drawn by now.
fn least_share<M: Model>(samples: usize) -> f64 {
    0.5 * (0.05 / samples as f64).powf(1.0 / f64::from(M::MEMBERS))
}

/// Pairs on a device, ready for a search for models of any kind.
pub struct Search<'a, 'j> {
    pub level: Level,
    pub pairs: Pairs,
    scorer: Scorer<'a, 'j>,
}

impl<'a, 'j> Search<'a, 'j> {
    /// A GPU already scores the first samples of `M`.
    pub fn start<M: Model>(job: &'a mut Job<'j>, input: PointPairs, options: &RansacOptions) -> Result<Self> {
        Ok(match job {
            Job::Cpu(job) => {
                let pairs = Pairs::new(input, options.threshold)?;
                Self { level: job.instructions().level, scorer: Scorer::Cpu(CpuScorer::new(job, &pairs)), pairs }
            }
            Job::Gpu(job) => Self::on_gpu(GpuScorer::start(job, M::KIND, input, options)?),
        })
    }

    /// For matched points whose number is a word on the GPU.
    pub fn start_unread<M: Model>(
        job: &'a mut lanner_gpu::Job<'j>,
        points: &Buffer,
        total: &Buffer,
        options: &RansacOptions,
    ) -> Result<Self> {
        GpuScorer::start_unread(job, M::KIND, points, total, options).map(Self::on_gpu)
    }

    fn on_gpu((pairs, scorer): (Pairs, GpuScorer<'a, 'j>)) -> Self {
        Self { level: Level::new(), pairs, scorer: Scorer::Gpu(scorer.into()) }
    }

    /// The options must have the seed and the threshold of the start.
    pub fn best<M: Model>(&mut self, options: &RansacOptions) -> Result<Option<Fitted<M>>> {
        let (pairs, count) = (&self.pairs, self.pairs.points.len());
        let (scrambled_seed, threshold) = (scramble(options.seed), pairs.threshold as f32);
        let samples = Samples { points: pairs.points.as_flattened(), scrambled_seed, threshold };
        let all_votes = f64::from(pairs.votes.iter().sum::<u32>());
        let wanted = options.min_inliers.min(pairs.len) * count / pairs.len;
        let groups_for = |inliers: usize| {
            let chance = M::YIELD * chance_of_inliers(M::MEMBERS, inliers.max(wanted), count);
            samples_needed(chance, options).div_ceil(GROUP)
        };
        // A noisy sample may show only half of its model's inliers, besides its own members.
        let least_wanted = (wanted + M::MEMBERS as usize).min(2 * wanted) as f64 / 2.0 / count as f64;
        let (mut best, mut best_score) = (None::<Fitted<M>>, 0);
        let (mut done, mut end) = (0, groups_for(0));
        while done < end {
            let groups = done..end.min(done + done.clamp(FIRST_ROUND, LONGEST_ROUND));
            done = groups.end;
            // A few noisy points seldom give the best model, so a sample a little short of the best is worth polishing.
            let share = least_share::<M>(done * GROUP).max(least_wanted);
            let floor = (best_score - best_score / 8 + 1).max((all_votes * share) as u32);
            let mut winners = match &mut self.scorer {
                Scorer::Cpu(scorer) => scorer.winners::<M>(samples, groups, floor, end)?,
                Scorer::Gpu(scorer) => scorer.winners(M::KIND, groups, end)?,
            };
            winners.retain(|winner| winner.score >= floor);
            winners.sort_by_key(|winner| std::cmp::Reverse(winner.score));
            for winner in winners.iter().take(POLISHED) {
                best_score = best_score.max(winner.score);
                let member = |member| pairs.scored().pair(samples.member(winner.sample, member) as usize);
                // A sample of the best model's own inliers would lead back to it.
                if best.is_some_and(|best| (0..M::MEMBERS).all(|at| best.model.fits(member(at), pairs.threshold))) {
                    continue;
                }
                let Some(solution) = M::solve(samples, winner.sample) else { continue };
                let fitted = polish(self.level, pairs, M::new(&solution, member(ORIGIN), pairs));
                if best.is_none_or(|best| fitted.support.quality > best.support.quality) {
                    // Pairs that share a destination count for less, so that a crowd of them cannot end the search early.
                    end = groups_for(fitted.support.inliers.min((2.0 * fitted.support.votes) as usize));
                    best = Some(fitted);
                }
            }
        }
        Ok(best)
    }
}
