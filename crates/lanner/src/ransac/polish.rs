//! Improves a model step by step.

use fearless_simd::Level;

use super::Model;
use super::pairs::{Columns, Pairs};

/// How well pairs agree with a model.
#[derive(Clone, Copy)]
pub struct Support {
    /// The sum of the inliers' weights, each falling smoothly to 0 at the threshold.
    pub quality: f64,
    /// The number of inliers, and the sum of their weights.
    pub inliers: usize,
    pub votes: f64,
}

#[derive(Clone, Copy)]
pub struct Fitted<M> {
    pub model: M,
    pub support: Support,
}

/// Local optimisation on the scored pairs. The weights start wide, to gather the inliers that a rough model misses.
pub fn polish<M: Model>(level: Level, pairs: &Pairs, model: M) -> Fitted<M> {
    let widened =
        [3.0, 1.5].iter().fold(model, |model, width| model.step(level, pairs.scored(), width * pairs.threshold).1);
    converge(level, pairs.scored(), widened, pairs.threshold, 1e-2, 10)
}

/// The last refit, on all pairs.
pub fn finish<M: Model>(level: Level, pairs: &Pairs, model: M) -> M {
    converge(level, pairs.all(), model, pairs.threshold, 1e-5, 20).model
}

/// Takes steps until one gains less than `tolerance` of the quality.
pub fn converge<M: Model>(
    level: Level,
    pairs: Columns,
    model: M,
    radius: f64,
    tolerance: f64,
    most_steps: usize,
) -> Fitted<M> {
    let (support, mut next) = model.step(level, pairs, radius);
    let mut best = Fitted { model, support };
    for _ in 1..most_steps {
        let (support, after) = next.step(level, pairs, radius);
        let gain = support.quality - best.support.quality;
        if gain >= 0.0 {
            (best, next) = (Fitted { model: next, support }, after);
        }
        if gain.is_nan() || gain <= tolerance * best.support.quality {
            break;
        }
    }
    best
}
