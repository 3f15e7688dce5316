//! The RANSAC loop, the same on every device.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use fearless_simd::Level;
use lanner_gpu::Result;

use super::HomographyOptions;
use super::pairs::Pairs;
use super::refit::{self, Fitted, Model};
use super::sample::{GROUP, draw, scramble};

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

pub trait Scorer {
    /// The winners of some groups. One that scores below `floor` may be reported with any lower score. The search
    /// expects to go on up to group `expected_end`.
    fn winners(&mut self, groups: Range<usize>, floor: u32, expected_end: usize) -> Result<Vec<Winner>>;
}

/// How many samples give one made of inliers, with the wanted confidence.
fn samples_needed(inliers: usize, pairs: usize, confidence: f64) -> f64 {
    let all_inliers: f64 = (0..4).map(|drawn| inliers.saturating_sub(drawn) as f64 / pairs as f64).product();
    if all_inliers > 0.0 { (1.0 - confidence).ln() / (-all_inliers).ln_1p() } else { f64::INFINITY }
}

/// The least share of the votes worth looking at after this many samples. A model with twice that share, which a
/// noisy sample may show only half of, has had just a 5% chance of being drawn by now.
fn least_share(samples: usize) -> f64 {
    0.5 * (0.05 / samples as f64).powf(0.25)
}

pub fn best_model(
    level: Level,
    pairs: &Pairs,
    options: &HomographyOptions,
    scorer: &mut impl Scorer,
) -> Result<Option<Model>> {
    let (seed, count) = (scramble(options.seed), pairs.points.len());
    let all_votes = f64::from(pairs.votes.iter().sum::<u32>());
    let (mut best, mut best_score) = (None::<Fitted>, 0);
    let (mut done, mut end) = (0, options.max_iterations.div_ceil(GROUP));
    while done < end {
        let groups = done..end.min(done + done.clamp(FIRST_ROUND, LONGEST_ROUND));
        done = groups.end;
        // Four noisy points seldom give the best model, so a sample a little short of the best is worth polishing.
        let floor = (best_score - best_score / 8 + 1).max((all_votes * least_share(done * GROUP)) as u32);
        let mut winners = scorer.winners(groups, floor, end)?;
        winners.retain(|winner| winner.score >= floor);
        winners.sort_by_key(|winner| std::cmp::Reverse(winner.score));
        for winner in winners.iter().take(POLISHED) {
            best_score = best_score.max(winner.score);
            let members = [0, 1, 2, 3].map(|member| draw(seed, winner.sample, member, count as u32));
            // A sample of the best model's own inliers would lead back to it.
            let is_known = |best: &Fitted| {
                members.iter().all(|&member| best.model.fits(pairs.scored().pair(member as usize), pairs.threshold))
            };
            if best.as_ref().is_some_and(is_known) {
                continue;
            }
            let Some(model) = pairs.solve(members, pairs.threshold) else { continue };
            let fitted = refit::polish(level, pairs, model);
            if best.as_ref().is_none_or(|best| fitted.quality > best.quality) {
                // Pairs that share a destination count for less, so that a crowd of them cannot end the search early.
                let inliers = fitted.inliers.min((2.0 * fitted.votes) as usize);
                let needed = samples_needed(inliers, count, options.confidence).min(options.max_iterations as f64);
                end = (needed as usize).div_ceil(GROUP);
                best = Some(fitted);
            }
        }
    }
    Ok(best.map(|best| best.model))
}
