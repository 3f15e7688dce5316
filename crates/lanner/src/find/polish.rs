//! Scores poses on all their pixels, and moves them to where the template fits best.
//!
//! The slopes are the template's, so the scene's noise does not bias a step.

use lanner_gpu::Result;
use nalgebra::{Matrix4, SMatrix, Vector4};

use super::method::{PRODUCTS, Piece, TERMS};
use super::model::Model;
use super::pose::{Point, Pose, bounds, clip};
use crate::features::tile::Area;
use crate::parts::parts;

pub const MAX_PIECE_WIDTH: usize = 128;
pub const MAX_PIECE_HEIGHT: usize = 48;
/// Pixels by which an outline may pass the scene's edge.
const OVERHANG: f64 = 1.0;
const MAX_PASSES: usize = 10;
/// Pieces that are measured together, unless one pose has more.
const BATCH: usize = 8192;
/// In pixels: the longest step, and the longest that is taken without a new score.
const MAX_STEP: f64 = 1.0;
const LAST_STEP: f64 = 0.05;
/// How far below its best score a pose may go on, and how often.
const TOLERANCE: f32 = 0.02;
const MAX_FALLS: usize = 2;
const DAMPING: f64 = 0.002;

/// The upper triangle, row by row.
pub type Products = [f32; PRODUCTS];

/// What a piece's sums say about a pose.
struct Fit {
    score: f64,
    /// Without what brightness and contrast explain: the products of the derivatives, and theirs with the scene, which
    /// is brought to the template's contrast.
    products: Matrix4<f64>,
    pull: Vector4<f64>,
    /// Of the template.
    energy: f64,
}

impl Fit {
    /// Gives nothing if either side is flat, or they are not alike at all.
    fn new(pieces: &[Products]) -> Option<Self> {
        let mut sums = SMatrix::<f64, TERMS, TERMS>::zeros();
        let cells = (0..TERMS).flat_map(|row| (row..TERMS).map(move |column| (row, column)));
        cells
            .enumerate()
            .for_each(|(index, cell)| sums[cell] = pieces.iter().map(|piece| f64::from(piece[index])).sum());
        sums.fill_lower_triangle_with_upper_triangle();
        let without =
            |sums: SMatrix<f64, TERMS, TERMS>, term| sums - sums.column(term) * sums.row(term) / sums[(term, term)];
        let centred = without(sums, 0);
        let (energy, product, rest) = (centred[(1, 1)], centred[(1, 6)], without(centred, 1));
        let score = product / (energy * centred[(6, 6)]).sqrt();
        let has_contrast = energy > 1e-6 * sums[(1, 1)] && centred[(6, 6)] > 1e-6 * sums[(6, 6)];
        (has_contrast && score > 0.0).then(|| Self {
            score: score.min(1.0),
            products: rest.fixed_view::<4, 4>(2, 2).into(),
            pull: rest.fixed_view::<4, 1>(2, 6) * (energy / product),
            energy,
        })
    }

    /// Only what is `free` changes, and damping keeps still what the template cannot tell, such as the angle of a disc.
    fn step(&self, free: [bool; 4]) -> Vector4<f64> {
        let chosen = Matrix4::from_diagonal(&free.map(f64::from).into());
        let damped = chosen * self.products * chosen + Matrix4::identity() * (DAMPING * self.products.trace() / 4.0);
        damped.cholesky().map_or(Vector4::zeros(), |factors| factors.solve(&(chosen * self.pull)))
    }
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

pub struct Polisher<'a> {
    pub model: &'a Model,
    pub min_score: f32,
    /// The part of the scene that can be measured.
    pub window: &'a Area,
}

impl Polisher<'_> {
    /// Gives those that reach the minimum score. Peaks of a score map keep their score, and stay on their pixel.
    pub fn run(
        &self,
        poses: Vec<Pose>,
        mut measure: impl FnMut(&[Piece]) -> Result<Vec<Products>>,
    ) -> Result<Vec<Pose>> {
        let climb =
            |start: Pose| Climb { start, pose: start, best: None, falls: 0, gain: 1.0, last_step: Vector4::zeros() };
        let mut climbs: Vec<_> = poses.into_iter().filter_map(|pose| self.confined(pose)).map(climb).collect();
        let (mut done, mut pieces, mut ends) = (Vec::new(), Vec::new(), Vec::new());
        for pass in 1..=MAX_PASSES {
            let mut waiting = std::mem::take(&mut climbs).into_iter();
            while waiting.len() > 0 {
                pieces.clear();
                ends.clear();
                for climb in waiting.as_slice() {
                    self.cut(&climb.pose, &mut pieces);
                    ends.push(pieces.len());
                    if pieces.len() >= BATCH {
                        break;
                    }
                }
                let (products, mut start) = (measure(&pieces)?, 0);
                for (&end, mut climb) in ends.iter().zip(&mut waiting) {
                    let fit = Fit::new(&products[std::mem::replace(&mut start, end)..end]);
                    if fit.is_some_and(|fit| self.advance(&mut climb, &fit)) && pass < MAX_PASSES {
                        climbs.push(climb);
                    } else if self.model.ranges.are_single() {
                        done.push(Pose { score: climb.start.score, ..climb.best.unwrap_or(climb.start) });
                    } else {
                        done.extend(climb.best.filter(|pose| pose.score >= self.min_score));
                    }
                }
            }
        }
        Ok(done)
    }

    /// Steps of angle and scale are given as the distance that they move a point this far from the pivot.
    fn radius(&self) -> f64 {
        self.model.reach() * 0.6
    }

    /// Takes a step, and tells whether the new pose is to be measured.
    fn advance(&self, climb: &mut Climb, fit: &Fit) -> bool {
        let (pose, ranges) = (Pose { score: fit.score as f32, ..climb.pose }, &self.model.ranges);
        let (mut free, step) = (ranges.free(), fit.step(ranges.free()));
        let is_held =
            |value: f64, [low, high]: [f64; 2], fall: f64| if fall > 0.0 { value <= low } else { value >= high };
        free[2] &= ranges.is_full_turn() || !is_held(pose.angle, ranges.angles, step.z);
        free[3] &= !is_held(pose.scale, ranges.scales, step.w);
        let step = if free == ranges.free() { step } else { fit.step(free) };
        // A step that points back shows that the last went too far.
        let along = step.dot(&climb.last_step) / climb.last_step.norm_squared().max(1e-20);
        let gain = (climb.gain / (1.0 - along.min(0.5))).clamp(0.3, 1.5);
        (climb.gain, climb.last_step) = (gain.min(MAX_STEP / step.norm()), step);

        let change = step * climb.gain * f64::from(1 << self.model.level_for(pose.scale));
        let mut place = pose.place - pose.matrix() * change.xy();
        if ranges.are_single() {
            place = climb.start.place + (place - climb.start.place).map(|offset| offset.clamp(-0.499, 0.499));
        }
        let angle = ranges.nearest_angle(pose.angle - (change.z / self.radius()).to_degrees());
        let scale = (pose.scale * (-change.w / self.radius()).exp()).clamp(ranges.scales[0], ranges.scales[1]);
        let next = self.confined(Pose { place, angle, scale, ..pose });
        let is_last = next.is_none_or(|next| {
            let turn = (next.matrix() - pose.matrix()).column(0).norm() * self.radius();
            (next.place - pose.place).norm() < LAST_STEP && turn < LAST_STEP.min(self.radius() * 1e-3)
        });
        climb.pose = next.unwrap_or(pose);
        let settled = next.filter(|_| is_last).unwrap_or(pose);
        if ranges.are_single() {
            climb.best = Some(settled);
            return !is_last;
        }
        // Reading between pixels blurs, so the score's own peak is a little off. The end of the steps is truer.
        let best = climb.best.map_or(0.0, |best| best.score);
        let is_near_best = pose.score + TOLERANCE >= best;
        if pose.score >= best || (is_last && is_near_best && pose.score >= self.min_score) {
            climb.best = Some(settled);
        }
        // Steps that promise a rise and bring none would wander along an edge for ever.
        climb.falls += usize::from(pose.score < best);
        let rise = fit.score * step.dot(&fit.pull) / fit.energy / 2.0;
        let has_hope = fit.score + 3.0 * rise + 0.01 >= self.min_score.into();
        !is_last && is_near_best && climb.falls <= MAX_FALLS && has_hope
    }

    /// The nearest pose that keeps the outline in the window.
    fn confined(&self, mut pose: Pose) -> Option<Pose> {
        let [least, greatest] = bounds(&pose.apply(&self.model.outline));
        for (axis, range) in self.window.iter().enumerate() {
            let low = range.start as f64 - 0.5 - OVERHANG - least[axis];
            let high = range.end as f64 - 0.5 + OVERHANG - greatest[axis];
            pose.place[axis] += (low <= high && pose.place[axis].is_finite()).then(|| 0f64.clamp(low, high))?;
        }
        Some(pose)
    }

    /// Covers a pose's pixels with pieces.
    fn cut(&self, pose: &Pose, pieces: &mut Vec<Piece>) {
        let (model, level) = (self.model, self.model.level_for(pose.scale));
        let (unit, corners) = (f64::from(1 << level), pose.apply(&model.crop));
        let corner = Point::from(self.window.clone().map(|range| range.start as f64));
        let local = |at: f64, axis: usize| ((at - corner[axis]) as usize).min(self.window[axis].len());
        let evenly = |points: &[Point], axis: usize, longest: usize| {
            let [least, greatest] = bounds(points);
            let all = local(least[axis].ceil(), axis)..local(greatest[axis].floor() + 1.0, axis);
            parts(all.clone(), all.len().div_ceil(all.len().div_ceil(longest).max(1)).max(1))
        };
        let anchor = pose.place + pose.matrix() * model.anchor;
        let [anchor_x, anchor_y] =
            [0, 1].map(|axis| local(anchor[axis] + 0.5, axis).min(self.window[axis].len() - 1) as u32);
        let (inverse, pivot) = (pose.matrix().transpose() / (pose.scale.powi(2) * unit), model.pivot / unit);
        let (mut below, mut band) = (Vec::new(), Vec::new());
        for ys in evenly(&corners, 1, MAX_PIECE_HEIGHT) {
            clip(&corners, &mut below, |point| point.y - corner.y - ys.start as f64 + 0.5);
            clip(&below, &mut band, |point| corner.y + ys.end as f64 - 0.5 - point.y);
            for xs in evenly(&band, 0, MAX_PIECE_WIDTH) {
                let first = pivot + inverse * (corner + Point::new(xs.start as f64, ys.start as f64) - pose.place);
                pieces.push(Piece {
                    left: xs.start as u32,
                    top: ys.start as u32,
                    width: xs.len() as u32,
                    height: ys.len() as u32,
                    anchor_x,
                    anchor_y,
                    template: model.planes[level],
                    u: first.x as f32,
                    v: first.y as f32,
                    u_step: inverse.m11 as f32,
                    v_step: inverse.m21 as f32,
                    pivot_x: pivot.x as f32,
                    pivot_y: pivot.y as f32,
                    per_radius: (unit / self.radius()) as f32,
                });
            }
        }
    }
}
