//! Solving a sample of seven pairs. The CPU and the kernels run this same code. It has no branches, so a CPU solves a
//! vector of samples at once.
//!
//! In barycentric coordinates of the first three pairs the matrix is `[0 a b; c 0 d; e f 0]`. The other four leave a
//! plane of such matrices, in which the singular ones are the roots of a cubic.

#[cfg(feature = "kernel-source")]
use cubecl::prelude::*;

use crate::ransac::sample::{Point, Solution, offset};

/// The misfit of a matrix that no two cameras could give. Any other is less.
const IMPOSSIBLE: f32 = 1e30;

/// A pair, as seen from the sample's origin.
#[cfg_attr(feature = "kernel-source", derive(CubeType))]
pub struct Member {
    pub src: Point,
    pub dst: Point,
}

#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn member(points: &[f32], pair: u32, origin: u32) -> Member {
    Member { src: offset(points, 4 * pair, 4 * origin), dst: offset(points, 4 * pair + 2, 4 * origin + 2) }
}

/// The gradients of the second and third barycentric coordinates.
#[cfg_attr(feature = "kernel-source", derive(CubeType))]
struct Frame {
    y: Point,
    z: Point,
}

#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
fn frame(second: &Point, third: &Point) -> Frame {
    let per_area = 1.0f32 / (second.x * third.y - second.y * third.x);
    Frame {
        y: Point { x: third.y * per_area, y: -third.x * per_area },
        z: Point { x: -second.y * per_area, y: second.x * per_area },
    }
}

#[cfg_attr(feature = "kernel-source", derive(CubeType))]
struct Triple {
    x: f32,
    y: f32,
    z: f32,
}

#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
fn barycentric(frame: &Frame, point: &Point) -> Triple {
    let y = frame.y.x * point.x + frame.y.y * point.y;
    let z = frame.z.x * point.x + frame.z.y * point.y;
    Triple { x: 1.0f32 - y - z, y, z }
}

/// A pair in barycentric coordinates.
#[cfg_attr(feature = "kernel-source", derive(CubeType))]
struct Placed {
    src: Triple,
    dst: Triple,
}

#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
fn placed(from: &Frame, to: &Frame, member: &Member) -> Placed {
    Placed { src: barycentric(from, &member.src), dst: barycentric(to, &member.dst) }
}

/// The entries of a matrix, or their factors in an equation.
#[cfg_attr(feature = "kernel-source", derive(CubeType))]
struct Six {
    a: f32,
    b: f32,
    c: f32,
    d: f32,
    e: f32,
    f: f32,
}

#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
fn equation(pair: &Placed) -> Six {
    let p = &pair.src;
    let q = &pair.dst;
    Six { a: q.x * p.y, b: q.x * p.z, c: q.y * p.x, d: q.y * p.z, e: q.z * p.x, f: q.z * p.y }
}

#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
fn dot(m: &Six, n: &Six) -> f32 {
    (m.a * n.a + m.b * n.b + m.c * n.c) + (m.d * n.d + m.e * n.e + m.f * n.f)
}

/// `m + t n`.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
fn along(m: &Six, t: f32, n: &Six) -> Six {
    Six { a: m.a + t * n.a, b: m.b + t * n.b, c: m.c + t * n.c, d: m.d + t * n.d, e: m.e + t * n.e, f: m.f + t * n.f }
}

#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
fn unit(m: &Six) -> Six {
    let t = 1.0f32 / dot(m, m).sqrt();
    Six { a: t * m.a, b: t * m.b, c: t * m.c, d: t * m.d, e: t * m.e, f: t * m.f }
}

/// A step of Gram and Schmidt's method.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
fn without(m: &Six, unit: &Six) -> Six {
    along(m, -dot(m, unit), unit)
}

#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
fn determinant(m: &Six) -> f32 {
    m.a * m.d * m.e + m.b * m.c * m.f
}

/// The roots of `t³ + b t² + c t + d`. If only one is real, it comes three times. Newton's method starts beyond an outer
/// root, from where it cannot overshoot (Kahan, "To Solve a Real Cubic Equation", 1986).
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
fn roots(b: f32, c: f32, d: f32) -> Triple {
    let middle = b * -0.333_333_34f32;
    let height = ((middle + b) * middle + c) * middle + d;
    // A third of the bits, with a bias, is a little over the cube root.
    let cube_root =
        f32::from_bits((height.abs().to_bits() as i32 as f32 * 0.333_333_34f32) as i32 as u32 + 0x2a56_0000u32);
    let reach = 1.325f32 * cube_root.max((-b * middle - c).max(0.0f32).sqrt());
    let mut root = middle + if height < 0.0 { reach } else { -reach };
    for _ in 0..7u32 {
        let linear = root + b;
        let constant = linear * root + c;
        root -= (constant * root + d) / ((root + linear) * root + constant);
    }
    // The quadratic that remains is divided out from the end at which that is stable.
    let is_large = (root * root * root).abs() > d.abs();
    let constant = if is_large { -d / root } else { (root + b) * root + c };
    let half = -0.5f32 * if is_large { (constant - c) / root } else { root + b };
    let discriminant = half * half - constant;
    let spread = discriminant.abs().sqrt();
    let outer = half + if half < 0.0 { -spread } else { spread };
    Triple {
        x: root,
        y: if discriminant > 0.0 { outer } else { root },
        z: if discriminant > 0.0 { constant / outer } else { root },
    }
}

/// Points in front of both cameras all have the same sign of this (Chum, Werner and Matas, 2004): the product of the
/// line through the epipole and the destination with the source's epipolar line.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
fn side(m: &Six, pair: &Placed) -> f32 {
    let p = &pair.src;
    let q = &pair.dst;
    let epipole = Triple { x: m.c * m.f, y: m.e * m.a, z: -m.c * m.a };
    (epipole.y * q.z - epipole.z * q.y) * (m.a * p.y + m.b * p.z)
        + (epipole.z * q.x - epipole.x * q.z) * (m.c * p.x + m.d * p.z)
        + (epipole.x * q.y - epipole.y * q.x) * (m.e * p.x + m.f * p.y)
}

/// The last four pairs, and the equation of an eighth that chooses among the roots.
#[cfg_attr(feature = "kernel-source", derive(CubeType))]
struct Rest {
    first: Placed,
    second: Placed,
    third: Placed,
    fourth: Placed,
    judge: Six,
}

#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
fn misfit(m: &Six, rest: &Rest) -> f32 {
    // The sides of the first three pairs have the signs of -a, of c, and of abe - cdf.
    let is_oriented = (m.c * m.a < 0.0)
        & (m.c * (m.a * m.b * m.e - m.c * m.d * m.f) > 0.0)
        & (m.c * side(m, &rest.first) > 0.0)
        & (m.c * side(m, &rest.second) > 0.0)
        & (m.c * side(m, &rest.third) > 0.0)
        & (m.c * side(m, &rest.fourth) > 0.0);
    let mut error = dot(m, &rest.judge).abs();
    if !is_oriented {
        error = IMPOSSIBLE;
    }
    error
}

#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
fn mix(one: f32, first: &Point, other: f32, second: &Point) -> Point {
    Point { x: one * first.x + other * second.x, y: one * first.y + other * second.y }
}

/// The same matrix between offsets from the origin. Its last element is 0, since the origin fits.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
fn in_offsets(m: &Six, from: &Frame, to: &Frame) -> Solution {
    let second = mix(-m.a - m.c, &from.y, m.d - m.b - m.c, &from.z);
    let third = mix(m.f - m.a - m.e, &from.y, -m.b - m.e, &from.z);
    Solution {
        u: mix(to.y.x, &second, to.z.x, &third),
        v: mix(to.y.y, &second, to.z.y, &third),
        w: mix(m.a, &from.y, m.b, &from.z),
        z: mix(m.c, &to.y, m.e, &to.z),
    }
}

#[cfg_attr(feature = "kernel-source", derive(CubeType))]
pub struct Choice {
    pub solution: Solution,
    pub is_plausible: bool,
}

/// Of the matrices through the origin and six members that two cameras could give, the one that `judge` fits best.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn solve(a: &Member, b: &Member, c: &Member, d: &Member, e: &Member, f: &Member, judge: &Member) -> Choice {
    let from = frame(&a.src, &b.src);
    let to = frame(&a.dst, &b.dst);
    let rest = Rest {
        first: placed(&from, &to, c),
        second: placed(&from, &to, d),
        third: placed(&from, &to, e),
        fourth: placed(&from, &to, f),
        judge: equation(&placed(&from, &to, judge)),
    };
    let first = unit(&equation(&rest.first));
    let second = unit(&without(&equation(&rest.second), &first));
    let third = unit(&without(&without(&equation(&rest.third), &first), &second));
    let fourth = unit(&without(&without(&without(&equation(&rest.fourth), &first), &second), &third));
    // What the equations leave of any two matrices spans the plane.
    let any = Six { a: 0.9f32, b: 0.2f32, c: -0.5f32, d: 0.7f32, e: 0.4f32, f: -0.1f32 };
    let other = Six { a: 0.1f32, b: -0.8f32, c: 0.3f32, d: 0.5f32, e: 0.6f32, f: 0.9f32 };
    let base = unit(&without(&without(&without(&without(&any, &first), &second), &third), &fourth));
    let step = unit(&without(&without(&without(&without(&without(&other, &first), &second), &third), &fourth), &base));

    // The cubic follows from its values at 0, 1, -1 and infinity.
    let constant = determinant(&base);
    let ahead = determinant(&along(&base, 1.0f32, &step));
    let behind = determinant(&along(&base, -1.0f32, &step));
    let per_cubic = 1.0f32 / determinant(&step);
    let all = roots(
        (0.5f32 * (ahead + behind) - constant) * per_cubic,
        0.5f32 * (ahead - behind) * per_cubic - 1.0f32,
        constant * per_cubic,
    );
    let of_x = misfit(&unit(&along(&base, all.x, &step)), &rest);
    let of_y = misfit(&unit(&along(&base, all.y, &step)), &rest);
    let of_z = misfit(&unit(&along(&base, all.z, &step)), &rest);
    let least = of_x.min(of_y).min(of_z);
    let not_x = if least == of_y { all.y } else { all.z };
    let root = if least == of_x { all.x } else { not_x };
    Choice { solution: in_offsets(&unit(&along(&base, root, &step)), &from, &to), is_plausible: least < IMPOSSIBLE }
}
