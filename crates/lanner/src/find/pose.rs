//! Poses, the outlines that they give, and thinning out those that overlap.

use std::collections::HashMap;

use nalgebra::{Rotation2, Vector2};

pub type Point = Vector2<f64>;

/// Where the template's pivot is in the scene, and how the template is turned and scaled about it.
#[derive(Clone, Copy, Debug)]
pub struct Pose {
    pub place: Point,
    pub angle: f64,
    pub scale: f64,
    pub score: f32,
}

impl Pose {
    /// From the template's offsets to the scene's.
    pub fn matrix(&self) -> nalgebra::Matrix2<f64> {
        Rotation2::new(self.angle.to_radians()).matrix() * self.scale
    }

    /// Where points are that are given from the pivot.
    pub fn apply(&self, points: &[Point]) -> Vec<Point> {
        let matrix = self.matrix();
        points.iter().map(|point| self.place + matrix * point).collect()
    }
}

/// The least and the greatest x and y.
pub fn bounds(points: &[Point]) -> [Point; 2] {
    let ends = [Point::repeat(f64::INFINITY), Point::repeat(f64::NEG_INFINITY)];
    points.iter().fold(ends, |[least, greatest], point| [least.inf(point), greatest.sup(point)])
}

/// Its corners, clockwise on screen from the least.
pub fn rectangle(least: Point, greatest: Point) -> [Point; 4] {
    [least, Point::new(greatest.x, least.y), greatest, Point::new(least.x, greatest.y)]
}

fn edges(polygon: &[Point]) -> impl Iterator<Item = (&Point, &Point)> {
    polygon.iter().zip(polygon.iter().cycle().skip(1))
}

/// The part of a convex polygon where `height`, which is linear, is not negative.
pub fn clip(polygon: &[Point], height: impl Fn(&Point) -> f64) -> Vec<Point> {
    let mut part = Vec::with_capacity(polygon.len() + 1);
    for (from, to) in edges(polygon) {
        let (start, end) = (height(from), height(to));
        part.extend((start >= 0.0).then_some(from));
        part.extend((start * end < 0.0).then(|| from.lerp(to, start / (start - end))));
    }
    part
}

pub fn area(polygon: &[Point]) -> f64 {
    edges(polygon).map(|(from, to)| (from - polygon[0]).perp(&(to - polygon[0]))).sum::<f64>() / 2.0
}

/// The share of the smaller of two convex, clockwise polygons that the other covers.
fn overlap(a: &[Point], b: &[Point]) -> f64 {
    let common = edges(b).fold(a.to_vec(), |part, (from, to)| clip(&part, |point| (to - from).perp(&(point - from))));
    area(&common) / area(a).min(area(b))
}

/// The best first. Ties go to the first in row order, by whole pixels.
pub fn sorted(mut poses: Vec<Pose>) -> Vec<Pose> {
    let key = |pose: &Pose| [pose.place.y.round(), pose.place.x, pose.place.y, pose.angle, pose.scale];
    let by_place = |a: &Pose, b: &Pose| key(a).partial_cmp(&key(b)).expect("poses are finite");
    poses.sort_unstable_by(|a, b| b.score.total_cmp(&a.score).then_with(|| by_place(a, b)));
    poses
}

/// Which poses to drop in favour of better ones.
pub struct Thinning<'a> {
    /// Convex and clockwise, from the pivot.
    pub outline: &'a [Point],
    /// A pose is dropped if so many better ones overlap it by more than that.
    pub rivals: usize,
    pub max_overlap: f64,
    /// Or if one is the same to within this many pixels, at every corner.
    pub twin_distance: f64,
    pub limit: Option<usize>,
}

impl Thinning<'_> {
    /// Gives the best first.
    pub fn apply(&self, poses: Vec<Pose>) -> Vec<Pose> {
        let poses = sorted(poses);
        let reach = self.outline.iter().map(Point::norm).fold(0.0, f64::max) * f64::from(self.max_overlap < 1.0);
        let side = self.twin_distance.max(2.0 * reach * poses.iter().map(|pose| pose.scale).fold(0.0, f64::max));
        let (mut kept, mut cells) = (Vec::new(), HashMap::<[i64; 2], Vec<(Pose, Vec<Point>)>>::new());
        for pose in poses {
            if Some(kept.len()) == self.limit {
                break;
            }
            let ([column, row], own) = ([0, 1].map(|axis| (pose.place[axis] / side) as i64), pose.apply(self.outline));
            let around = (0..9).filter_map(|cell| cells.get(&[column + cell % 3 - 1, row + cell / 3 - 1])).flatten();
            let is_twin = |other: &[Point]| own.iter().zip(other).all(|(a, b)| (a - b).norm() < self.twin_distance);
            let mut rivals = around.clone().filter(|(other, outline)| {
                (pose.place - other.place).norm() < reach * (pose.scale + other.scale)
                    && overlap(&own, outline) > self.max_overlap + 1e-9
            });
            if !around.clone().any(|(_, outline)| is_twin(outline)) && rivals.nth(self.rivals - 1).is_none() {
                kept.push(pose);
                cells.entry([column, row]).or_default().push((pose, own));
            }
        }
        kept
    }
}
