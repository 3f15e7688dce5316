//! Poses, and the outlines that they give.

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

pub fn edges(polygon: &[Point]) -> impl Iterator<Item = (&Point, &Point)> {
    (0..polygon.len()).map(|index| (&polygon[index], polygon.get(index + 1).unwrap_or(&polygon[0])))
}

/// Makes `part` the part of a convex polygon where `height`, which is linear, is not negative.
pub fn clip(polygon: &[Point], part: &mut Vec<Point>, height: impl Fn(&Point) -> f64) {
    part.clear();
    for (from, to) in edges(polygon) {
        let (start, end) = (height(from), height(to));
        part.extend((start >= 0.0).then_some(from));
        part.extend((start * end < 0.0).then(|| from.lerp(to, start / (start - end))));
    }
}

pub fn area(polygon: &[Point]) -> f64 {
    edges(polygon).map(|(from, to)| (from - polygon[0]).perp(&(to - polygon[0]))).sum::<f64>() / 2.0
}
