//! Moves poses to where the template fits best, by steps of Gauss and Newton on all their pixels.
//!
//! The slopes are the template's, so the scene's noise does not bias a step.

use lanner_gpu::Result;
use nalgebra::Vector4;

use super::gauge::{Fit, Gauge};
use super::pose::Pose;

const MAX_PASSES: usize = 10;
/// In pixels: the longest step, and the longest that is taken without a new score.
const MAX_STEP: f64 = 1.0;
const LAST_STEP: f64 = 0.05;
/// How far below its best score a pose may go on, and how often.
const TOLERANCE: f32 = 0.02;
const MAX_FALLS: usize = 2;

/// Gives each pose's best, also below `min_score`. Peaks of a score map keep their score, and stay on their pixel.
pub fn polish(gauge: &mut Gauge, poses: Vec<Pose>, min_score: f32) -> Result<Vec<Pose>> {
    let climb =
        |start: Pose| Climb { start, pose: start, best: None, falls: 0, gain: 1.0, last_step: Vector4::zeros() };
    let mut climbs: Vec<_> = poses.into_iter().filter_map(|pose| gauge.confined(pose)).map(climb).collect();
    let mut done = Vec::new();
    for pass in 1..=MAX_PASSES {
        let fits = gauge.fits(climbs.iter().map(|climb| climb.pose))?;
        for (mut climb, fit) in std::mem::take(&mut climbs).into_iter().zip(fits) {
            if fit.is_some_and(|fit| climb.advance(gauge, &fit, min_score)) && pass < MAX_PASSES {
                climbs.push(climb);
            } else if gauge.model.ranges.are_single() {
                done.push(Pose { score: climb.start.score, ..climb.best.unwrap_or(climb.start) });
            } else {
                done.extend(climb.best);
            }
        }
    }
    Ok(done)
}

/// A pose on its way.
struct Climb {
    start: Pose,
    pose: Pose,
    best: Option<Pose>,
    falls: usize,
    gain: f64,
    last_step: Vector4<f64>,
}

impl Climb {
    /// Takes a step, and tells whether the new pose is to be measured.
    fn advance(&mut self, gauge: &Gauge, fit: &Fit, min_score: f32) -> bool {
        let (pose, ranges) = (Pose { score: fit.score as f32, ..self.pose }, &gauge.model.ranges);
        let (mut free, step) = (ranges.free(), fit.step(ranges.free()));
        let is_held =
            |value: f64, [low, high]: [f64; 2], fall: f64| if fall > 0.0 { value <= low } else { value >= high };
        free[2] &= ranges.is_full_turn() || !is_held(pose.angle, ranges.angles, step.z);
        free[3] &= !is_held(pose.scale, ranges.scales, step.w);
        let step = if free == ranges.free() { step } else { fit.step(free) };
        // A step that points back shows that the last went too far.
        let along = step.dot(&self.last_step) / self.last_step.norm_squared().max(1e-20);
        let gain = (self.gain / (1.0 - along.min(0.5))).clamp(0.3, 1.5);
        (self.gain, self.last_step) = (gain.min(MAX_STEP / step.norm()), step);

        let mut next = gauge.moved(&pose, step * -self.gain * f64::from(1 << gauge.model.level_for(pose.scale)));
        if let Some(next) = next.as_mut().filter(|_| ranges.are_single()) {
            next.place = self.start.place + (next.place - self.start.place).map(|offset| offset.clamp(-0.499, 0.499));
        }
        let is_last = next.is_none_or(|next| {
            let turn = (next.matrix() - pose.matrix()).column(0).norm() * gauge.radius();
            (next.place - pose.place).norm() < LAST_STEP && turn < LAST_STEP.min(gauge.radius() * 1e-3)
        });
        self.pose = next.unwrap_or(pose);
        let settled = next.filter(|_| is_last).unwrap_or(pose);
        if ranges.are_single() {
            self.best = Some(settled);
            return !is_last;
        }
        // Reading between pixels blurs, so the score's own peak is a little off. The end of the steps is truer.
        let best = self.best.map_or(0.0, |best| best.score);
        let is_near_best = pose.score + TOLERANCE >= best;
        if pose.score >= best || (is_last && is_near_best && pose.score >= min_score) {
            self.best = Some(settled);
        }
        // Steps that promise a rise and bring none would wander along an edge for ever.
        self.falls += usize::from(pose.score < best);
        let rise = fit.score * step.dot(&fit.pull) / fit.energy / 2.0;
        let has_hope = fit.score + 3.0 * rise + 0.01 >= min_score.into();
        !is_last && is_near_best && self.falls <= MAX_FALLS && has_hope
    }
}
