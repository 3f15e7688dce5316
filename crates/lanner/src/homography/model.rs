//! A homography in `f64`, and Gauss-Newton steps on its forward error.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use nalgebra::{Matrix2, Matrix3, SMatrix, SVector};

use super::sample::{is_plausible, quad, solve};
use crate::ransac::pairs::{Columns, Pairs};
use crate::ransac::polish::{Support, converge};
use crate::ransac::sample::{ORIGIN, Solution};
use crate::ransac::{Kind, Model, Samples};

/// A homography between offsets from one pair, where it is finite by construction. That keeps the normal equations
/// well conditioned, and `w > 0` then means "on the same side of the horizon".
#[derive(Clone, Copy)]
pub struct Plane {
    /// The matrix by rows, without its last element, which is 1.
    entries: SVector<f64, 8>,
    /// x, y, x' and y'.
    pub origin: [f64; 4],
}

#[inline(always)]
fn solve_members(points: &[f32], [a, b, c, origin]: [u32; 4], threshold: f32) -> Option<Solution> {
    let (src, dst) = (quad(points, 0, a, b, c, origin), quad(points, 2, a, b, c, origin));
    if is_plausible(&src, &dst, threshold) { Some(solve(&src, &dst)) } else { None }
}

impl Plane {
    /// Through the first four pairs, unless they are degenerate.
    pub fn through_four(pairs: &Pairs) -> Option<Self> {
        let solution = solve_members(pairs.points.as_flattened(), [0, 1, 2, 3], 0.0)?;
        Some(Self::new(&solution, pairs.scored().pair(3), pairs))
    }

    /// The matrix between offsets from the origin.
    pub fn local(&self) -> Matrix3<f64> {
        Matrix3::from_row_slice(self.entries.push(1.0).as_slice())
    }

    pub fn matrix(&self) -> [[f64; 3]; 3] {
        let [x, y, u, v] = self.origin;
        let matrix =
            Matrix3::new_translation(&[u, v].into()) * self.local() * Matrix3::new_translation(&[-x, -y].into());
        // The last element is 1 less the terms of the origin. If they cancel, only their rounding errors are left.
        let scale = if matrix.m33.abs() > 1e-9 { matrix.m33 } else { matrix.amax() };
        (matrix / scale).transpose().into()
    }
}

impl Model for Plane {
    const KIND: Kind = Kind::Homography;
    const MEMBERS: u32 = 4;
    const YIELD: f64 = 1.0;

    #[inline(always)]
    fn solve(samples: Samples, sample: u32) -> Option<Solution> {
        solve_members(samples.points, [0, 1, 2, ORIGIN].map(|member| samples.member(sample, member)), samples.threshold)
    }

    #[inline(always)]
    fn inlier_lanes<S: Simd>(
        Solution { u, v, w, .. }: &Solution,
        [x, y, target_x, target_y]: [S::f32s; 4],
        threshold: f32,
    ) -> S::mask32s {
        // Errors are scaled by the depth, which saves a division. Behind the horizon the bound is negative.
        let depth = x.mul_add(w.x, y.mul_add(w.y, 1.0));
        let across = target_x.mul_sub(depth, x.mul_add(u.x, y * u.y));
        let down = target_y.mul_sub(depth, x.mul_add(v.x, y * v.y));
        across.mul_add(across, down * down).simd_lt(depth * depth.abs() * (threshold * threshold))
    }

    fn new(Solution { u, v, w, z }: &Solution, origin: [f64; 4], _: &Pairs) -> Self {
        Self { entries: [u.x, u.y, z.x, v.x, v.y, z.y, w.x, w.y].map(f64::from).into(), origin }
    }

    #[inline(always)]
    fn fits(&self, pair: [f64; 4], threshold: f64) -> bool {
        let (h, [x, y, u, v]) = (&self.entries, std::array::from_fn(|axis| pair[axis] - self.origin[axis]));
        let w = h[6] * x + h[7] * y + 1.0;
        let (across, down) = (h[0] * x + h[1] * y + h[2] - u * w, h[3] * x + h[4] * y + h[5] - v * w);
        (w > 0.0) & (across * across + down * down <= (threshold * w).powi(2))
    }

    fn step(&self, level: Level, pairs: Columns, radius: f64) -> (Support, Self) {
        let sums = dispatch!(level, simd => accumulate(simd, pairs, self, radius));
        // With a = (x, y, 1) / w and the mapped point (u, v), the Jacobian's rows are (a, 0, -u a) and (0, a, -v a).
        let outer =
            |moments: &[f64; 6], row: usize, column: usize| moments[[[0, 1, 3], [1, 2, 4], [3, 4, 5]][row][column]];
        let normal = SMatrix::<f64, 8, 8>::from_fn(|row, column| {
            let (row, column) = (row.max(column), row.min(column));
            match (row / 3, column / 3) {
                (0, 0) | (1, 1) => outer(&sums.moments[0], row % 3, column % 3),
                (2, 2) => outer(&sums.moments[3], row % 3, column % 3),
                (2, axis) => -outer(&sums.moments[1 + axis], row % 3, column % 3),
                _ => 0.0,
            }
        });
        let change = normal.cholesky().map(|factors| factors.solve(&SVector::from(sums.gradient)));
        let entries = change
            .filter(|change| change.iter().all(|entry| entry.is_finite()))
            .map_or(self.entries, |change| self.entries + change);
        let [quality, inliers, votes] = sums.support;
        (Support { quality, inliers: inliers as usize, votes }, Self { entries, ..*self })
    }
}

/// The direct linear solution about the centroids, and from there the least forward error of all pairs.
pub fn least_squares(level: Level, pairs: &Pairs) -> Option<Plane> {
    let (all, count) = (pairs.all(), pairs.len as f64);
    let origin = all.coordinates.each_ref().map(|column| column[..pairs.len].iter().sum::<f64>() / count);
    let (mut normal, mut pull) = (SMatrix::<f64, 8, 8>::zeros(), SVector::<f64, 8>::zeros());
    let mut spread = Matrix2::zeros();
    for pair in (0..pairs.len).map(|index| all.pair(index)) {
        let [x, y, u, v] = std::array::from_fn(|axis| pair[axis] - origin[axis]);
        for (row, target) in
            [([x, y, 1.0, 0.0, 0.0, 0.0, -u * x, -u * y], u), ([0.0, 0.0, 0.0, x, y, 1.0, -v * x, -v * y], v)]
        {
            let row = SVector::from(row);
            normal += row * row.transpose();
            pull += row * target;
        }
        spread += Matrix2::new(u * u, u * v, u * v, v * v);
    }
    if spread.determinant() <= 1e-12 * spread.trace().powi(2) {
        return None;
    }
    // With a unit diagonal, a small pivot shows points that leave the matrix open.
    let units = SMatrix::from_diagonal(&normal.diagonal().map(|square| square.sqrt().recip()));
    let factors = (units * normal * units).cholesky().filter(|factors| factors.l_dirty().diagonal().min() > 1e-6)?;
    let model = Plane { entries: units * factors.solve(&(units * pull)), origin };
    // Within so wide a radius, Tukey's weights are all but equal.
    let model = converge(level, all, model, 1e3 * (spread.trace() / count).sqrt(), 1e-14, 10).model;
    model.entries.iter().all(|entry| entry.is_finite()).then_some(model)
}

struct Sums<T> {
    /// The products xx, xy, yy, x, y and 1 of `a`, weighted by 1, u, v and u² + v².
    moments: [[T; 6]; 4],
    gradient: [T; 8],
    /// Quality, inliers and votes.
    support: [T; 3],
}

#[inline(always)]
fn accumulate<S: Simd>(simd: S, pairs: Columns, model: &Plane, radius: f64) -> Sums<f64> {
    let (lanes, h) = (S::f64s::LEN, &model.entries);
    let (zero, one) = (S::f64s::splat(simd, 0.0), S::f64s::splat(simd, 1.0));
    let mut sums = Sums { moments: [[zero; 6]; 4], gradient: [zero; 8], support: [zero; 3] };
    for at in (0..pairs.weights.len()).step_by(lanes) {
        let mut pair = [zero; 4];
        for (axis, values) in pair.iter_mut().enumerate() {
            *values = S::f64s::from_slice(simd, &pairs.coordinates[axis][at..at + lanes]) - model.origin[axis];
        }
        let [x, y, target_u, target_v] = pair;
        let vote = S::f64s::from_slice(simd, &pairs.weights[at..at + lanes]);
        let w = x.mul_add(h[6], y.mul_add(h[7], one));
        let inverse = one / w.max(1e-12);
        let (u, v) =
            (x.mul_add(h[0], y.mul_add(h[1], h[2])) * inverse, x.mul_add(h[3], y.mul_add(h[4], h[5])) * inverse);
        let (error_u, error_v) = (target_u - u, target_v - v);
        let closeness = error_u.mul_add(error_u, error_v * error_v).mul_add(-1.0 / (radius * radius), one);
        let is_inlier = closeness.simd_gt(zero) & w.simd_gt(zero) & vote.simd_gt(zero);
        if !is_inlier.any_true() {
            continue;
        }
        let weight = is_inlier.select(closeness * closeness * vote, zero);
        sums.support[0] = weight.mul_add(closeness, sums.support[0]);
        sums.support[1] += is_inlier.select(one, zero);
        sums.support[2] += is_inlier.select(vote, zero);

        let a = [x * inverse, y * inverse, inverse];
        let weighted = [a[0] * weight, a[1] * weight, a[2] * weight];
        let (spread, along) = (u.mul_add(u, v * v), -u.mul_add(error_u, v * error_v));
        for (index, (row, column)) in [(0, 0), (0, 1), (1, 1), (0, 2), (1, 2), (2, 2)].into_iter().enumerate() {
            let product = weighted[row] * a[column];
            sums.moments[0][index] += product;
            if row < 2 {
                sums.moments[1][index] = product.mul_add(u, sums.moments[1][index]);
                sums.moments[2][index] = product.mul_add(v, sums.moments[2][index]);
            }
            if column < 2 {
                sums.moments[3][index] = product.mul_add(spread, sums.moments[3][index]);
            }
        }
        for (index, sum) in sums.gradient.iter_mut().enumerate() {
            *sum = weighted[index % 3].mul_add([error_u, error_v, along][index / 3], *sum);
        }
    }
    let total = |sum: S::f64s| sum.as_slice().iter().sum();
    Sums {
        moments: sums.moments.map(|sums| sums.map(total)),
        gradient: sums.gradient.map(total),
        support: sums.support.map(total),
    }
}
