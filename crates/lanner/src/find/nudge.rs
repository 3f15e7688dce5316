//! Tries the neighbours of poses that are only a few pixels wide.
//!
//! Their score jumps as pixels enter and leave the outline, which no slope shows.

use lanner_gpu::Result;
use nalgebra::Vector4;

use super::gauge::Gauge;
use super::pose::{Pose, area};
use super::thinning::without_overlaps;

/// Of the area over the reach: a square of 22 pixels, or a strip of 16.
const MAX_WIDTH: f64 = 32.0;
/// Of poses that overlap more, only the best is tried.
const MAX_OVERLAP: f64 = 0.7;
/// Each round's step in pixels, and how far below the minimum score a pose may be before it.
const ROUNDS: [(f64, f32); 3] = [(0.5, 0.08), (0.35, 0.04), (0.2, 0.02)];
/// A smaller gain is chance, and not worth the precision of a fitted pose.
const MIN_GAIN: f32 = 0.02;

/// Better poses near some of these.
pub fn nudged(gauge: &mut Gauge, poses: &[Pose], min_score: f32) -> Result<Vec<Pose>> {
    let model = gauge.model;
    let width = area(&model.outline) / model.reach();
    let is_narrow = |pose: &&Pose| pose.scale * width < MAX_WIDTH && pose.score >= min_score - ROUNDS[0].1;
    let starts = without_overlaps(poses.iter().filter(is_narrow).copied().collect(), &model.outline, MAX_OVERLAP, None);
    let mut bests = starts.clone();
    for (step, reach) in ROUNDS {
        let is_open = |best: &&mut Pose| (min_score - reach..1.0 - 2.0 * MIN_GAIN).contains(&best.score);
        let mut open: Vec<_> = bests.iter_mut().filter(is_open).collect();
        let mut neighbours = Vec::new();
        for (index, best) in open.iter().enumerate() {
            for (axis, _) in (0..).zip(model.ranges.free()).filter(|&(_, is_free)| is_free) {
                let changes = [-step, step].map(|step| Vector4::ith(axis, step / best.scale));
                neighbours.extend(changes.into_iter().filter_map(|change| Some((index, gauge.moved(best, change)?))));
            }
        }
        let fits = gauge.fits(neighbours.iter().map(|&(_, pose)| pose))?;
        for ((index, pose), fit) in neighbours.into_iter().zip(fits) {
            let score = fit.map_or(0.0, |fit| fit.score as f32);
            if score > open[index].score {
                *open[index] = Pose { score, ..pose };
            }
        }
    }
    let is_worth = |(start, best): &(Pose, Pose)| start.score < min_score || best.score > start.score + MIN_GAIN;
    Ok(starts.into_iter().zip(bests).filter(is_worth).map(|(_, best)| best).collect())
}
