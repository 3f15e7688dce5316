//! The dominant gradient directions at a site.

use fearless_simd::prelude::*;

use super::gradient::{Run, gaussian_weights, polar, vector};
use crate::sift::method::{Blob, DIRECTIONS, Planes, Site, peak_angle, smoothed};

/// Neighbouring pixels mostly hit the same bin. Copies of the histogram keep their additions from waiting in line.
const COPIES: usize = 4;

/// Replaces the content of `angles`, which also serves as scratch.
#[inline(always)]
pub fn peak_angles<S: Simd>(simd: S, pixels: &[f32], planes: &Planes, site: &Site, blob: &Blob, angles: &mut Vec<f32>) {
    let (radius, lanes) = (blob.radius, S::f32s::LEN);
    gaussian_weights(blob.falloff, radius as usize, angles);
    let (first, last) = ((-radius).max(1 - site.x), radius.min(planes.width - 2 - site.x));
    let count = (last - first + 1) as usize;
    // Bins from -18 to 18, offset by 18.
    let mut copies = [[0f32; 64]; COPIES];
    for dy in (-radius).max(1 - site.y)..=radius.min(planes.height - 2 - site.y) {
        let run = Run::new(pixels, planes, site.layer, site.x + first, site.y + dy);
        for offset in (0..count).step_by(lanes) {
            let (right, up) = run.gradient(simd, offset);
            let (length, turns) = polar(simd, right, up);
            let votes =
                length * vector(simd, angles, (radius + first) as usize + offset) * angles[(radius + dy) as usize];
            let is_inside = S::f32s::from_fn(simd, |lane| lane as f32).simd_lt((count - offset) as f32);
            let votes = is_inside.select(votes, S::f32s::splat(simd, 0.0));
            let bins: S::i32s = turns.mul_add(DIRECTIONS as f32, DIRECTIONS as f32 / 2.0 + 0.5).to_int();
            for (lane, (&bin, &vote)) in bins.as_slice().iter().zip(votes.as_slice()).enumerate() {
                copies[lane % COPIES][bin as usize % 64] += vote;
            }
        }
    }
    let mut histogram = [0f32; DIRECTIONS];
    for bin in 0..=DIRECTIONS {
        histogram[(bin + DIRECTIONS / 2) % DIRECTIONS] += copies.iter().map(|copy| copy[bin]).sum::<f32>();
    }
    let histogram: [f32; DIRECTIONS] = std::array::from_fn(|bin| smoothed(&histogram, bin));
    let highest = histogram.iter().fold(0.0, |highest, &bin| if bin > highest { bin } else { highest });
    angles.clear();
    angles.extend((0..DIRECTIONS).map(|bin| peak_angle(&histogram, bin, highest)).filter(|&angle| angle >= 0.0));
}
