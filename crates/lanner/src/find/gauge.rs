//! Compares poses with all the scene's pixels under them.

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
/// Pieces that are measured together, unless one pose has more.
const BATCH: usize = 8192;
const DAMPING: f64 = 0.002;

/// The upper triangle, row by row.
pub type Products = [f32; PRODUCTS];

/// What a piece's sums say about a pose.
pub struct Fit {
    pub score: f64,
    /// Without what brightness and contrast explain: the products of the derivatives, and theirs with the scene, which
    /// is brought to the template's contrast.
    products: Matrix4<f64>,
    pub pull: Vector4<f64>,
    /// Of the template.
    pub energy: f64,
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
    pub fn step(&self, free: [bool; 4]) -> Vector4<f64> {
        let chosen = Matrix4::from_diagonal(&free.map(f64::from).into());
        let damped = chosen * self.products * chosen + Matrix4::identity() * (DAMPING * self.products.trace() / 4.0);
        damped.cholesky().map_or(Vector4::zeros(), |factors| factors.solve(&(chosen * self.pull)))
    }
}

pub struct Gauge<'a> {
    pub model: &'a Model,
    /// The part of the scene that can be measured.
    pub window: &'a Area,
    pub measure: &'a mut dyn FnMut(&[Piece]) -> Result<Vec<Products>>,
}

impl Gauge<'_> {
    pub fn fits(&mut self, mut poses: impl ExactSizeIterator<Item = Pose>) -> Result<Vec<Option<Fit>>> {
        let mut fits = Vec::with_capacity(poses.len());
        while poses.len() > 0 {
            let (mut pieces, mut ends) = (Vec::new(), vec![0]);
            while pieces.len() < BATCH
                && let Some(pose) = poses.next()
            {
                self.cut(&pose, &mut pieces);
                ends.push(pieces.len());
            }
            let products = (self.measure)(&pieces)?;
            fits.extend(ends.windows(2).map(|ends| Fit::new(&products[ends[0]..ends[1]])));
        }
        Ok(fits)
    }

    /// Steps of angle and scale are given as the distance that they move a point this far from the pivot.
    pub fn radius(&self) -> f64 {
        self.model.reach() * 0.6
    }

    /// The pose after a change that is in pixels of the template, as far as the ranges and the window allow.
    pub fn moved(&self, pose: &Pose, change: Vector4<f64>) -> Option<Pose> {
        let ranges = &self.model.ranges;
        self.confined(Pose {
            place: pose.place + pose.matrix() * change.xy(),
            angle: ranges.nearest_angle(pose.angle + (change.z / self.radius()).to_degrees()),
            scale: (pose.scale * (change.w / self.radius()).exp()).clamp(ranges.scales[0], ranges.scales[1]),
            score: pose.score,
        })
    }

    /// The nearest pose that keeps the outline in the window.
    pub fn confined(&self, mut pose: Pose) -> Option<Pose> {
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
