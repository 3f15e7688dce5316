//! The arithmetic of SIFT. The CPU and the kernels run this same code, so it keeps to what both can compile: no
//! early returns, iterators or closures.
//!
//! Octave 0 is the doubled image. Pixel `i` of octave `o` lies at `i * 2^o / 2` in the input, with no half-pixel term.

use std::f32::consts::{LN_2, SQRT_2, TAU};

#[cfg(feature = "kernel-source")]
use cubecl::prelude::*;

use super::WHITE;
use crate::rounded::ATAN as SERIES;

/// No site lies closer than this to the edge of its octave.
pub const BORDER: i32 = 5;
/// How far refinement may move from its extremum. A bound is what lets tiles have a margin.
pub const WANDER: i32 = 5;
const NEWTON_STEPS: i32 = 5;
/// Bins of the histogram of directions, and the most peaks that it can have.
pub const DIRECTIONS: usize = 36;
pub const MAX_PEAKS: usize = DIRECTIONS / 2;
/// Descriptor values are clipped at this share of the norm, then scaled to [`DESCRIPTOR_NORM`].
pub const CLIP: f32 = 0.2;
pub const DESCRIPTOR_NORM: f32 = 512.0;
/// `atan(t) / t` in turns, as a polynomial in `t²` for `t` from 0 to 1.
pub const ATAN: [f32; 5] = [SERIES[0] / TAU, SERIES[1] / TAU, SERIES[2] / TAU, SERIES[3] / TAU, SERIES[4] / TAU];

lanner_gpu::arguments! {
    /// Where the Gaussian planes of one octave of a tile lie among the floats.
    pub struct Planes {
        pub start: u32,
        /// Floats from one plane to the next, and from one row to the next.
        pub plane: u32,
        pub pitch: u32,
        /// Applied to a row's number: the CPU keeps only a ring of recent rows.
        pub row_mask: u32,
        pub width: i32,
        pub height: i32,
        /// The octave, and the place of the tile's first pixel in the whole of it.
        pub octave: u32,
        pub left: i32,
        pub top: i32,
    }

    pub struct Criteria {
        pub layers: i32,
        pub sigma: f32,
        /// What a difference must exceed to be looked at, and the least refined contrast.
        pub candidate: f32,
        pub contrast: f32,
        pub edge: f32,
        /// An unsettled extremum is kept if its offsets are below this.
        pub reach: f32,
    }
}

/// The index of the first pixel of a row.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn row_start(planes: &Planes, layer: i32, y: i32) -> usize {
    (planes.start + layer as u32 * planes.plane + (y as u32 & planes.row_mask) * planes.pitch) as usize
}

/// The difference of Gaussians.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
fn difference(pixels: &[f32], planes: &Planes, layer: i32, x: i32, y: i32) -> f32 {
    let index = row_start(planes, layer, y) + x as usize;
    pixels[index + planes.plane as usize] - pixels[index]
}

#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn nearest(value: f32) -> i32 {
    (value + 0.5).floor() as i32
}

/// Whether `sign * value` is at least `sign` times each of the 3 x 3 differences of a layer.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
fn tops_layer(pixels: &[f32], planes: &Planes, layer: i32, x: i32, y: i32, value: f32, sign: f32) -> bool {
    let mut most = sign * value;
    for row in 0..3i32 {
        for column in 0..3i32 {
            let other = sign * difference(pixels, planes, layer, x + column - 1, y + row - 1);
            most = if other > most { other } else { most };
        }
    }
    most == sign * value
}

/// Whether a difference is at least, or if negative at most, all its 26 neighbours.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn is_extremum(pixels: &[f32], planes: &Planes, layer: i32, x: i32, y: i32) -> bool {
    let value = difference(pixels, planes, layer, x, y);
    let sign = (2 * (value > 0.0) as i32 - 1) as f32;
    let mut tops = tops_layer(pixels, planes, layer, x, y, value, sign);
    if tops {
        let tops_below = tops_layer(pixels, planes, layer - 1, x, y, value, sign);
        let tops_above = tops_layer(pixels, planes, layer + 1, x, y, value, sign);
        tops = tops_below && tops_above;
    }
    tops
}

/// The quadratic through the differences around a pixel.
#[cfg_attr(feature = "kernel-source", derive(CubeType))]
struct Fit {
    /// From the pixel to the quadratic's extremum.
    x: f32,
    y: f32,
    layer: f32,
    contrast: f32,
    is_strong_corner: bool,
}

#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
fn fit_quadratic(pixels: &[f32], planes: &Planes, criteria: &Criteria, layer: i32, x: i32, y: i32) -> Fit {
    let centre = difference(pixels, planes, layer, x, y);
    let west = difference(pixels, planes, layer, x - 1, y);
    let east = difference(pixels, planes, layer, x + 1, y);
    let north = difference(pixels, planes, layer, x, y - 1);
    let south = difference(pixels, planes, layer, x, y + 1);
    let finer = difference(pixels, planes, layer - 1, x, y);
    let coarser = difference(pixels, planes, layer + 1, x, y);
    let dx = 0.5f32 * (east - west);
    let dy = 0.5f32 * (south - north);
    let ds = 0.5f32 * (coarser - finer);
    let xx = east + west - 2.0 * centre;
    let yy = south + north - 2.0 * centre;
    let ss = coarser + finer - 2.0 * centre;
    let xy = 0.25f32 * (across(pixels, planes, layer, x, y + 1) - across(pixels, planes, layer, x, y - 1));
    let xs = 0.25f32 * (across(pixels, planes, layer + 1, x, y) - across(pixels, planes, layer - 1, x, y));
    let ys = 0.25f32 * (down(pixels, planes, layer + 1, x, y) - down(pixels, planes, layer - 1, x, y));

    // The step is -H⁻¹g, by cofactors. A singular Hessian gives no step.
    let cxx = yy * ss - ys * ys;
    let cxy = xs * ys - xy * ss;
    let cxs = xy * ys - xs * yy;
    let cyy = xx * ss - xs * xs;
    let cys = xy * xs - xx * ys;
    let css = xx * yy - xy * xy;
    let determinant = xx * cxx + xy * cxy + xs * cxs;
    let factor = if determinant.abs() > 1e-30 { -1.0f32 / determinant } else { determinant * 0.0 };
    let step_x = factor * (cxx * dx + cxy * dy + cxs * ds);
    let step_y = factor * (cxy * dx + cyy * dy + cys * ds);
    let step_layer = factor * (cxs * dx + cys * dy + css * ds);

    let contrast = (centre + (dx * step_x + dy * step_y + ds * step_layer) * 0.5).abs() / WHITE;
    // trace² / determinant grows with the ratio of the two curvatures.
    let is_corner = css > 0.0 && (xx + yy) * (xx + yy) < criteria.edge * css;
    Fit {
        x: step_x,
        y: step_y,
        layer: step_layer,
        contrast,
        is_strong_corner: is_corner && contrast >= criteria.contrast,
    }
}

#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
fn across(pixels: &[f32], planes: &Planes, layer: i32, x: i32, y: i32) -> f32 {
    difference(pixels, planes, layer, x + 1, y) - difference(pixels, planes, layer, x - 1, y)
}

#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
fn down(pixels: &[f32], planes: &Planes, layer: i32, x: i32, y: i32) -> f32 {
    difference(pixels, planes, layer, x, y + 1) - difference(pixels, planes, layer, x, y - 1)
}

/// A pixel of a tile's octave. Layer 0 stands for no site.
#[cfg_attr(feature = "kernel-source", derive(CubeType))]
#[derive(Clone, Copy)]
pub struct Site {
    pub layer: i32,
    pub x: i32,
    pub y: i32,
}

/// Walks from an extremum to the pixel whose quadratic peaks within it, and tests contrast and edges there.
/// A walk that leaves its bounds or does not settle falls back to its start, if that is near enough to a peak.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn settle(
    pixels: &[f32],
    planes: &Planes,
    criteria: &Criteria,
    start_layer: i32,
    start_x: i32,
    start_y: i32,
) -> Site {
    let mut layer = start_layer;
    let mut x = start_x;
    let mut y = start_y;
    let mut kept_layer = 0i32;
    let mut kept_x = start_x;
    let mut kept_y = start_y;
    let mut step = 0i32;
    while step < NEWTON_STEPS {
        let fit = fit_quadratic(pixels, planes, criteria, layer, x, y);
        let offset = fit.x.abs().max(fit.y.abs()).max(fit.layer.abs());
        if offset < 0.5 || (step == 0 && offset < criteria.reach) {
            kept_layer = layer * fit.is_strong_corner as i32;
            kept_x = x;
            kept_y = y;
        }
        let has_settled = offset < 0.5;
        if has_settled || offset > 100.0 {
            break;
        }
        layer += nearest(fit.layer);
        x += nearest(fit.x);
        y += nearest(fit.y);
        let is_near = (x - start_x).abs() <= WANDER && (y - start_y).abs() <= WANDER;
        let is_inside = x >= BORDER && x < planes.width - BORDER && y >= BORDER && y < planes.height - BORDER;
        if !(is_near && is_inside && layer >= 1 && layer <= criteria.layers) {
            break;
        }
        step += 1;
    }
    Site { layer: kept_layer, x: kept_x, y: kept_y }
}

/// A site in the input image's terms.
#[cfg_attr(feature = "kernel-source", derive(CubeType))]
pub struct Blob {
    pub x: f32,
    pub y: f32,
    pub size: f32,
    pub response: f32,
    /// The radius of the window for directions, in the octave's pixels, and its weights' exponent per squared pixel.
    pub radius: i32,
    pub falloff: f32,
}

#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn measure(pixels: &[f32], planes: &Planes, criteria: &Criteria, site: &Site) -> Blob {
    let fit = fit_quadratic(pixels, planes, criteria, site.layer, site.x, site.y);
    // The size stays clear of the halfway point, so that `level_of` can recover the layer from it.
    let layer = fit.layer.clamp(-0.499f32, 0.499f32) + site.layer as f32;
    let scale = criteria.sigma * f32::exp(layer * LN_2 / criteria.layers as f32);
    let pixel = 0.5f32 * (1u32 << planes.octave) as f32;
    let deviation = scale * 1.5;
    Blob {
        x: ((planes.left + site.x) as f32 + fit.x) * pixel,
        y: ((planes.top + site.y) as f32 + fit.y) * pixel,
        size: scale * pixel * 2.0,
        response: fit.contrast,
        radius: nearest(deviation * 3.0),
        falloff: -0.5f32 / (deviation * deviation),
    }
}

/// A bin of the histogram of directions after one pass of [1 4 6 4 1].
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn smoothed(histogram: &[f32], bin: usize) -> f32 {
    let near = histogram[(bin + 1) % DIRECTIONS] + histogram[(bin + (DIRECTIONS - 1)) % DIRECTIONS];
    let far = histogram[(bin + 2) % DIRECTIONS] + histogram[(bin + (DIRECTIONS - 2)) % DIRECTIONS];
    6.0 * histogram[bin] + 4.0 * near + far
}

/// The angle of the parabola through a bin, if the bin is a peak within 80% of the highest; otherwise negative.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn peak_angle(histogram: &[f32], bin: usize, highest: f32) -> f32 {
    let before = histogram[(bin + (DIRECTIONS - 1)) % DIRECTIONS];
    let centre = histogram[bin];
    let after = histogram[(bin + 1) % DIRECTIONS];
    let mut angle = -1.0f32 - centre;
    if centre > before && centre > after && centre >= 0.8 * highest {
        let peak = bin as f32 + 0.5 * (before - after) / ((before - centre) + (after - centre));
        // Bins run counter-clockwise.
        angle = 360.0 - 10.0 * peak;
        if angle >= 360.0 {
            angle -= 360.0;
        }
    }
    angle
}

/// The plane that a keypoint of this size is described in, counting `layers` for each octave from 1.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn level_of(size: f32, criteria: &Criteria) -> i32 {
    nearest((size / criteria.sigma).ln() / LN_2 * criteria.layers as f32)
}

/// A descriptor's frame in a tile's octave.
#[cfg_attr(feature = "kernel-source", derive(CubeType))]
pub struct Patch {
    /// The pixel at the centre.
    pub x: i32,
    pub y: i32,
    /// How far the square of 5 x 5 cells, which is all that interpolation reaches, extends along either axis.
    pub radius: i32,
    /// A pixel at (dx, dy) from the centre is `cos * dx - sin * dy` cells along the patch and `sin * dx + cos * dy` down it.
    pub cos: f32,
    pub sin: f32,
    /// The keypoint's direction, counter-clockwise, from 0 to 1.
    pub turns: f32,
}

/// The radius of a patch of scale 1 at its worst angle.
pub const PATCH_RADIUS: f32 = 3.0 * 2.5 * SQRT_2;

#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn patch_of(planes: &Planes, x: f32, y: f32, size: f32, angle: f32, max_radius: i32) -> Patch {
    // An exact power of two.
    let zoom = (1u32 << (24 - planes.octave)) as f32 * (2.0f32 / 16_777_216.0f32);
    let cell = 1.5f32 * size * zoom;
    let turns = (angle / 360.0).ceil() - angle / 360.0;
    let cos = (turns * TAU).cos();
    let sin = (turns * TAU).sin();
    Patch {
        x: nearest(x * zoom) - planes.left,
        y: nearest(y * zoom) - planes.top,
        radius: ((cell * 2.5 * (cos.abs() + sin.abs())) as i32).min(max_radius),
        cos: cos / cell,
        sin: sin / cell,
        turns,
    }
}

/// The first and last `dx` of row `dy` that lie in the patch and have a gradient.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn row_span(patch: &Patch, planes: &Planes, dy: i32) -> (i32, i32) {
    // Each pair of the square's sides bounds `dx` to an interval about a centre.
    let along = reciprocal(patch.cos);
    let across = reciprocal(patch.sin);
    let centre_along = patch.sin * dy as f32 * along;
    let centre_across = -patch.cos * dy as f32 * across;
    let first = (centre_along - 2.5f32 * along.abs()).max(centre_across - 2.5f32 * across.abs());
    let last = (centre_along + 2.5f32 * along.abs()).min(centre_across + 2.5f32 * across.abs());
    let radius = patch.radius as f32;
    (
        (first.clamp(-radius, radius + 1.0).ceil() as i32).max(1 - patch.x),
        (last.clamp(-radius - 1.0, radius).floor() as i32).min(planes.width - 2 - patch.x),
    )
}

#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
fn reciprocal(value: f32) -> f32 {
    1.0f32 / if value.abs() > 1e-12 { value } else { value.abs() + 1e-12 }
}

/// A descriptor's byte from a clipped value, and the sum of the clipped values (RootSIFT) or of their squares.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn descriptor_byte(value: f32, total: f32, is_root: bool) -> u32 {
    let share = if is_root { value } else { value * value } / total.max(1e-30);
    (share.sqrt() * DESCRIPTOR_NORM + 0.5).min(255.0) as u32
}

/// The level of a site's place.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn level_at(octave: u32, layer: i32) -> u32 {
    octave * 32 + layer as u32
}
