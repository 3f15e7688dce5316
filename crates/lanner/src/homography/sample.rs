//! Solving a sample of four pairs. The CPU and the kernels run this same code.

#[cfg(feature = "kernel-source")]
use cubecl::prelude::*;

use crate::ransac::sample::{Point, Solution, offset};

/// Four points, three of them as seen from the fourth, with twice the signed areas of their triangles.
#[cfg_attr(feature = "kernel-source", derive(CubeType))]
pub struct Quad {
    a: Point,
    b: Point,
    c: Point,
    /// Of the triangle that leaves out `a`, `b` or `c`, and of `abc`.
    without_a: f32,
    without_b: f32,
    without_c: f32,
    abc: f32,
}

/// `points` holds (x, y, x', y') for each pair; `side` is 0 for the source and 2 for the destination.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn quad(points: &[f32], side: u32, first: u32, second: u32, third: u32, origin: u32) -> Quad {
    let a = offset(points, 4 * first + side, 4 * origin + side);
    let b = offset(points, 4 * second + side, 4 * origin + side);
    let c = offset(points, 4 * third + side, 4 * origin + side);
    let without_a = b.x * c.y - b.y * c.x;
    let without_b = c.x * a.y - c.y * a.x;
    let without_c = a.x * b.y - a.y * b.x;
    Quad { a, b, c, without_a, without_b, without_c, abc: without_a + without_b + without_c }
}

/// Whether every triangle is higher than `least_height`, and than rounding could make a flat one.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
fn is_open(quad: &Quad, least_height: f32) -> bool {
    let across = quad.a.x.abs().max(quad.b.x.abs()).max(quad.c.x.abs());
    let extent = across.max(quad.a.y.abs()).max(quad.b.y.abs()).max(quad.c.y.abs());
    let smallest = quad.without_a.abs().min(quad.without_b.abs()).min(quad.without_c.abs()).min(quad.abc.abs());
    smallest > extent * least_height.max(1e-5 * extent)
}

/// Whether a view of a plane can map one quad to the other: none has three points in line, and either all the
/// triangles flip or none does.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn is_plausible(src: &Quad, dst: &Quad, threshold: f32) -> bool {
    let by_a = src.without_a * dst.without_a;
    let by_b = src.without_b * dst.without_b;
    let by_c = src.without_c * dst.without_c;
    let by_all = src.abc * dst.abc;
    let is_consistent = by_a.min(by_b).min(by_c).min(by_all) > 0.0 || by_a.max(by_b).max(by_c).max(by_all) < 0.0;
    is_consistent && is_open(src, 0.0f32) && is_open(dst, threshold * 0.5)
}

/// The line through two of `a`, `b` and `c` vanishes at both, so the sum of each line times the third point's image
/// maps all three. Weighting the lines by the ratios of the areas maps the fourth as well.
/// An offset `p` goes to `(u·p, v·p) / (w·p + 1)`.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn solve(src: &Quad, dst: &Quad) -> Solution {
    let a = weighted_line(&src.b, &src.c, dst.without_a / dst.abc / src.without_a);
    let b = weighted_line(&src.c, &src.a, dst.without_b / dst.abc / src.without_b);
    let c = weighted_line(&src.a, &src.b, dst.without_c / dst.abc / src.without_c);
    Solution {
        u: Point { x: dst.a.x * a.x + dst.b.x * b.x + dst.c.x * c.x, y: dst.a.x * a.y + dst.b.x * b.y + dst.c.x * c.y },
        v: Point { x: dst.a.y * a.x + dst.b.y * b.x + dst.c.y * c.x, y: dst.a.y * a.y + dst.b.y * b.y + dst.c.y * c.y },
        w: Point { x: a.x + b.x + c.x, y: a.y + b.y + c.y },
        z: Point { x: 0.0f32, y: 0.0f32 },
    }
}

#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
fn weighted_line(from: &Point, to: &Point, weight: f32) -> Point {
    Point { x: (from.y - to.y) * weight, y: (to.x - from.x) * weight }
}
