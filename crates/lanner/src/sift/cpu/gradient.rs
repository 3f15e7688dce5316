//! Gradients, a vector of pixels at a time.

use fearless_simd::prelude::*;

use crate::sift::method::{ATAN, Planes, row_start};

/// The rows around a run of pixels.
pub struct Run<'a> {
    above: &'a [f32],
    /// From the pixel before the first.
    level: &'a [f32],
    below: &'a [f32],
}

impl<'a> Run<'a> {
    #[inline(always)]
    pub fn new(pixels: &'a [f32], planes: &Planes, layer: i32, x: i32, y: i32) -> Self {
        let from = |x: i32, y: i32| &pixels[row_start(planes, layer, y) + x as usize..];
        Self { above: from(x, y - 1), level: from(x - 1, y), below: from(x, y + 1) }
    }

    /// The differences to the right and upward, from pixel `offset` of the run.
    #[inline(always)]
    pub fn gradient<S: Simd>(&self, simd: S, offset: usize) -> (S::f32s, S::f32s) {
        let right = vector(simd, self.level, offset + 2) - vector(simd, self.level, offset);
        (right, vector(simd, self.above, offset) - vector(simd, self.below, offset))
    }
}

#[inline(always)]
pub fn vector<S: Simd>(simd: S, values: &[f32], offset: usize) -> S::f32s {
    S::f32s::from_slice(simd, &values[offset..offset + S::f32s::LEN])
}

/// The length, and the direction in turns from -1/2 to 1/2, counter-clockwise.
#[inline(always)]
pub fn polar<S: Simd>(simd: S, right: S::f32s, up: S::f32s) -> (S::f32s, S::f32s) {
    let (x, y) = (right.abs(), up.abs());
    let tangent = x.min(y) / x.max(y).max(1e-30);
    let square = tangent * tangent;
    let mut series = S::f32s::splat(simd, ATAN[4]);
    for &coefficient in ATAN[..4].iter().rev() {
        series = series.mul_add(square, coefficient);
    }
    let turns = series * tangent;
    let turns = y.simd_gt(x).select(-turns + 0.25, turns);
    let turns = right.simd_lt(0.0).select(-turns + 0.5, turns);
    (right.mul_add(right, up * up).sqrt(), turns.copysign(up))
}

/// Sets `weights[radius + d]` to `exp(falloff * d²)` for `d` within the radius, with a vector's worth of zeros after.
#[inline(always)]
pub fn gaussian_weights(falloff: f32, radius: usize, weights: &mut Vec<f32>) {
    weights.clear();
    weights.resize(2 * radius + 1 + 16, 0.0);
    // Successive squares differ by the odd numbers.
    let mut ratio = f64::from(falloff).exp();
    let (mut weight, step) = (1.0, ratio * ratio);
    for distance in 0..=radius {
        (weights[radius - distance], weights[radius + distance]) = (weight as f32, weight as f32);
        weight *= ratio;
        ratio *= step;
    }
}
