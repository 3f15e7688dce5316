//! SIFT's kernels, one file for each stage.
//!
//! Histograms are summed in fixed point. Integer additions give the same sum in any order, so results repeat bit for
//! bit although threads vote through atomics.

pub mod blur;
pub mod describe;
pub mod detect;
pub mod double;
pub mod orient;

use cubecl::prelude::*;

use super::WHITE;
use super::method::{ATAN, Planes};
use crate::array::white::MAX_OVEREXPOSURE;

type F4 = Vector<f32, Const<4>>;

/// No gradient is longer.
const MAX_GRADIENT: f32 = 2.0 * std::f32::consts::SQRT_2 * MAX_OVEREXPOSURE * WHITE;
/// Adding this to a float from 0 to 2^23 leaves the nearest integer in its low bits.
const ROUNDER: f32 = 8_388_608.0;

/// Fixed-point steps per grey level for a histogram whose bins take weights of up to `total_weight`: one vote stays
/// below 2^23 and a bin below 2^32.
#[cube]
fn fixed_point_scale(total_weight: f32) -> f32 {
    min(comptime![4.2e9 / MAX_GRADIENT] / total_weight, comptime![8.3e6 / MAX_GRADIENT])
}

/// `a * b`, rounded. It is several times quicker than a conversion.
#[cube]
fn fixed_point_product(a: f32, b: f32) -> u32 {
    u32::reinterpret(fma(a, b, ROUNDER)) & 0x007f_ffff
}

/// The gradient at a pixel: its length, and its direction in turns from -1/2 to 1/2, counter-clockwise.
#[cube]
fn gradient(pixels: &[f32], planes: &Planes, index: usize) -> (f32, f32) {
    let right = pixels[index + 1] - pixels[index - 1];
    let up = pixels[index - planes.pitch as usize] - pixels[index + planes.pitch as usize];
    let tangent = min(right.abs(), up.abs()) / max(max(right.abs(), up.abs()), 1e-30f32);
    let square = tangent * tangent;
    let mut series = f32::new(comptime![ATAN[4]]);
    #[unroll]
    for step in 0..4usize {
        series = fma(series, square, comptime![ATAN[3 - step]]);
    }
    let octant = series * tangent;
    let quadrant = select(up.abs() > right.abs(), 0.25 - octant, octant);
    let half = select(right < 0.0, 0.5 - quadrant, quadrant);
    (fma(right, right, up * up).sqrt(), select(up < 0.0, -half, half))
}
