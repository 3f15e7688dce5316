//! A fundamental matrix in `f64`, and Gauss-Newton steps on its Sampson error that keep it singular.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use nalgebra::{Matrix3, SMatrix, SVector, Vector3};

use super::sample::{Member, member, solve};
use crate::ransac::pairs::{Columns, Pairs};
use crate::ransac::polish::Support;
use crate::ransac::sample::{GROUP, ORIGIN, Point, Solution};
use crate::ransac::{Kind, Model, Samples};

/// The members besides the origin. The last only chooses among the roots.
const OTHERS: [u32; 7] = [0, 1, 2, 4, 5, 6, 7];
/// Keeps a step short in the directions that the pairs leave open, as those of a flat scene do.
const DAMPING: f64 = 1e-12;

/// A matrix of rank 2 and norm 1 between offsets from one pair, in a unit that makes them about 1.
#[derive(Clone, Copy)]
pub struct Epipolar {
    matrix: Matrix3<f64>,
    origin: [f64; 4],
    per_unit: f64,
}

/// The gradient of the determinant.
fn cofactors(matrix: &Matrix3<f64>) -> Matrix3<f64> {
    Matrix3::from_columns(&[0, 1, 2].map(|at| matrix.column((at + 1) % 3).cross(&matrix.column((at + 2) % 3))))
}

/// Newton's method on the determinant leads to the nearest singular matrix.
fn singular(matrix: Matrix3<f64>) -> Matrix3<f64> {
    (0..4)
        .fold(matrix.normalize(), |matrix, _| {
            let gradient = cofactors(&matrix);
            matrix - gradient * (matrix.determinant() / gradient.norm_squared().max(f64::MIN_POSITIVE))
        })
        .normalize()
}

/// A typical distance of the points from an origin.
pub fn typical_distance(pairs: &Pairs, origin: [f64; 4]) -> f64 {
    let mut distances: [f64; 9] = std::array::from_fn(|at| {
        let pair = pairs.scored().pair(at * pairs.points.len() / 9);
        (0..4).map(|axis| (pair[axis] - origin[axis]).abs()).sum::<f64>() / 2.0
    });
    distances.select_nth_unstable_by(4, f64::total_cmp).1.max(pairs.threshold)
}

impl Epipolar {
    /// From a matrix between plain offsets.
    pub fn from_local(local: Matrix3<f64>, origin: [f64; 4], unit: f64) -> Self {
        let units = Matrix3::from_diagonal(&Vector3::new(unit, unit, 1.0));
        Self { matrix: singular(units * local * units), origin, per_unit: unit.recip() }
    }

    /// With norm 1, and a positive largest element.
    pub fn matrix(&self) -> [[f64; 3]; 3] {
        let ([x, y, u, v], unit) = (self.origin, self.per_unit.recip());
        let [from, to] = [[x, y], [u, v]].map(|[x, y]| Matrix3::new(1.0, 0.0, -x, 0.0, 1.0, -y, 0.0, 0.0, unit));
        let matrix = (to.transpose() * self.matrix * from).normalize();
        (matrix * matrix[matrix.iamax_full()].signum()).transpose().into()
    }
}

impl Model for Epipolar {
    const KIND: Kind = Kind::Fundamental;
    const MEMBERS: u32 = 7;
    /// An outlier as the eighth pair may choose a wrong root.
    const YIELD: f64 = 0.7;

    fn solve(samples: Samples, sample: u32) -> Option<Solution> {
        let origin = samples.member(sample, ORIGIN);
        let [a, b, c, d, e, f, judge] =
            OTHERS.map(|other| member(samples.points, samples.member(sample, other), origin));
        let choice = solve(&a, &b, &c, &d, &e, &f, &judge);
        choice.is_plausible.then_some(choice.solution)
    }

    /// With inputs and outputs by coordinate, the compiler gives each sample a lane.
    #[inline(always)]
    fn solve_group(samples: Samples, first: u32) -> [Option<Solution>; GROUP] {
        let (mut drawn, mut inputs) = ([[0; GROUP]; 8], [[[0f32; GROUP]; 4]; 7]);
        for (member, drawn) in (0..).zip(&mut drawn) {
            for (sample, pair) in (first..).zip(drawn) {
                *pair = samples.member(sample, member);
            }
        }
        let points = samples.points.as_chunks::<4>().0;
        for (other, axes) in OTHERS.into_iter().zip(&mut inputs) {
            for lane in 0..GROUP {
                let (pair, origin) =
                    (points[drawn[other as usize][lane] as usize], points[drawn[ORIGIN as usize][lane] as usize]);
                (0..4).for_each(|axis| axes[axis][lane] = pair[axis] - origin[axis]);
            }
        }
        let (mut outputs, mut are_plausible) = ([[0f32; GROUP]; 8], [0u32; GROUP]);
        for lane in 0..GROUP {
            let at = |member: usize| {
                let [x, y, u, v] = &inputs[member];
                Member { src: Point { x: x[lane], y: y[lane] }, dst: Point { x: u[lane], y: v[lane] } }
            };
            let choice = solve(&at(0), &at(1), &at(2), &at(3), &at(4), &at(5), &at(6));
            let Solution { u, v, w, z } = choice.solution;
            for (output, value) in outputs.iter_mut().zip([u.x, u.y, v.x, v.y, w.x, w.y, z.x, z.y]) {
                output[lane] = value;
            }
            are_plausible[lane] = choice.is_plausible.into();
        }
        std::array::from_fn(|lane| {
            let point = |at: usize| Point { x: outputs[at][lane], y: outputs[at + 1][lane] };
            (are_plausible[lane] != 0).then(|| Solution { u: point(0), v: point(2), w: point(4), z: point(6) })
        })
    }

    #[inline(always)]
    fn inlier_lanes<S: Simd>(m: &Solution, [x, y, u, v]: [S::f32s; 4], threshold: f32) -> S::mask32s {
        let (by_x, by_y) = (u.mul_add(m.u.x, v.mul_add(m.v.x, m.w.x)), u.mul_add(m.u.y, v.mul_add(m.v.y, m.w.y)));
        let (by_u, by_v) = (x.mul_add(m.u.x, y.mul_add(m.u.y, m.z.x)), x.mul_add(m.v.x, y.mul_add(m.v.y, m.z.y)));
        let residual = u.mul_add(by_u, v.mul_add(by_v, x.mul_add(m.w.x, y * m.w.y)));
        let slope = by_x.mul_add(by_x, by_y.mul_add(by_y, by_u.mul_add(by_u, by_v * by_v)));
        (residual * residual).simd_lt(slope * (threshold * threshold))
    }

    fn new(Solution { u, v, w, z }: &Solution, origin: [f64; 4], pairs: &Pairs) -> Self {
        let local = Matrix3::new(u.x, u.y, z.x, v.x, v.y, z.y, w.x, w.y, 0.0).cast();
        Self::from_local(local, origin, typical_distance(pairs, origin))
    }

    #[inline(always)]
    fn fits(&self, pair: [f64; 4], threshold: f64) -> bool {
        let (m, [x, y, u, v]) =
            (&self.matrix, std::array::from_fn(|axis| (pair[axis] - self.origin[axis]) * self.per_unit));
        let (by_x, by_y) = (u * m.m11 + v * m.m21 + m.m31, u * m.m12 + v * m.m22 + m.m32);
        let (by_u, by_v) = (x * m.m11 + y * m.m12 + m.m13, x * m.m21 + y * m.m22 + m.m23);
        let residual = u * by_u + v * by_v + x * m.m31 + y * m.m32 + m.m33;
        residual * residual
            <= (by_x * by_x + by_y * by_y + by_u * by_u + by_v * by_v) * (threshold * self.per_unit).powi(2)
    }

    fn step(&self, level: Level, pairs: Columns, radius: f64) -> (Support, Self) {
        let sums = dispatch!(level, simd => accumulate(simd, pairs, self, radius));
        // Entries run down the columns. The Jacobian is the Kronecker product of the source and the destination.
        let product = |one: usize, other: usize| [[0, 1, 3], [1, 2, 4], [3, 4, 5]][one][other];
        let normal = SMatrix::<f64, 9, 9>::from_fn(|row, column| {
            sums.moments[product(row / 3, column / 3)][product(row % 3, column % 3)]
        });
        // A step may change neither the norm nor the determinant.
        let [scaling, opening] = [self.matrix, cofactors(&self.matrix).normalize()]
            .map(|direction| SVector::<f64, 9>::from_column_slice(direction.as_slice()));
        let fixed = scaling * scaling.transpose() + opening * opening.transpose();
        let free = SMatrix::<f64, 9, 9>::identity() - fixed;
        let damped = free * normal * free + (fixed + free * DAMPING) * normal.trace();
        let change = damped.cholesky().map(|factors| factors.solve(&(free * SVector::from(sums.gradient))));
        let matrix = change.map(|change| singular(self.matrix - Matrix3::from_column_slice(change.as_slice())));
        let matrix = matrix.filter(|matrix| matrix.iter().all(|entry| entry.is_finite())).unwrap_or(self.matrix);
        let [quality, inliers, votes] = sums.support;
        (Support { quality, inliers: inliers as usize, votes }, Self { matrix, ..*self })
    }
}

struct Sums<T> {
    /// The products xx, xy, yy, x, y and 1 of the source, times those of the destination.
    moments: [[T; 6]; 6],
    gradient: [T; 9],
    /// Quality, inliers and votes.
    support: [T; 3],
}

#[inline(always)]
fn accumulate<S: Simd>(simd: S, pairs: Columns, model: &Epipolar, radius: f64) -> Sums<f64> {
    let (lanes, m) = (S::f64s::LEN, &model.matrix);
    let (zero, one) = (S::f64s::splat(simd, 0.0), S::f64s::splat(simd, 1.0));
    let mut sums = Sums { moments: [[zero; 6]; 6], gradient: [zero; 9], support: [zero; 3] };
    for at in (0..pairs.weights.len()).step_by(lanes) {
        let mut pair = [zero; 4];
        for (axis, values) in pair.iter_mut().enumerate() {
            *values = (S::f64s::from_slice(simd, &pairs.coordinates[axis][at..at + lanes]) - model.origin[axis])
                * model.per_unit;
        }
        let ([x, y, u, v], vote) = (pair, S::f64s::from_slice(simd, &pairs.weights[at..at + lanes]));
        let (by_x, by_y) = (u.mul_add(m.m11, v.mul_add(m.m21, m.m31)), u.mul_add(m.m12, v.mul_add(m.m22, m.m32)));
        let (by_u, by_v) = (x.mul_add(m.m11, y.mul_add(m.m12, m.m13)), x.mul_add(m.m21, y.mul_add(m.m22, m.m23)));
        let residual = u.mul_add(by_u, v.mul_add(by_v, x.mul_add(m.m31, y.mul_add(m.m32, m.m33))));
        let per_slope = one / by_x.mul_add(by_x, by_y.mul_add(by_y, by_u.mul_add(by_u, by_v * by_v))).max(1e-20);
        let shift = residual * per_slope;
        let closeness = (residual * shift).mul_add(-(radius * model.per_unit).powi(-2), one);
        let is_inlier = closeness.simd_gt(zero) & vote.simd_gt(zero);
        if !is_inlier.any_true() {
            continue;
        }
        let weight = is_inlier.select(closeness * closeness * vote, zero);
        sums.support[0] = weight.mul_add(closeness, sums.support[0]);
        sums.support[1] += is_inlier.select(one, zero);
        sums.support[2] += is_inlier.select(vote, zero);

        // The error's Jacobian is the residual's at the nearest pair that fits.
        let [x, y, u, v] = [x - shift * by_x, y - shift * by_y, u - shift * by_u, v - shift * by_v];
        let (for_moments, for_gradient) = (weight * per_slope, weight * shift);
        for (moments, source) in sums.moments.iter_mut().zip([x * x, x * y, y * y, x, y, one]) {
            for (moment, destination) in moments.iter_mut().zip([u * u, u * v, v * v, u, v, one]) {
                *moment = (source * for_moments).mul_add(destination, *moment);
            }
        }
        for (index, sum) in sums.gradient.iter_mut().enumerate() {
            *sum = ([x, y, one][index / 3] * for_gradient).mul_add([u, v, one][index % 3], *sum);
        }
    }
    let total = |sum: S::f64s| sum.as_slice().iter().sum();
    Sums {
        moments: sums.moments.map(|sums| sums.map(total)),
        gradient: sums.gradient.map(total),
        support: sums.support.map(total),
    }
}
