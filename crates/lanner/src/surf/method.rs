//! The arithmetic of SURF. The CPU and the kernels run this same code.
//!
//! A layer's filter has [`side_of`] samples on a side, which lie `1 << octave` pixels apart. Sums wrap at 32 bits.

#[cfg(feature = "kernel-source")]
use cubecl::prelude::*;

use crate::rounded::{direction, round};

/// A keypoint's scale `s` is its size times this.
pub const SCALE_PER_SIZE: f32 = 1.2 / 9.0;
/// The descriptor's patch has this many cells of side `s`, which give one gradient less each way.
pub const PATCH: usize = 21;
/// The patch's corner, at any angle.
pub const REACH_PER_SIZE: f32 = 15.0 * SCALE_PER_SIZE;
/// Wavelets lie on a grid of step `s`, within this many steps of the keypoint.
pub const ORIENT_RADIUS: i32 = 6;
/// Windows of 60 degrees lie 5 apart. A wavelet's *sector* is twice its window, plus 1 if it is between two.
pub const WINDOWS: usize = 72;
pub const UPRIGHT: f32 = 270.0;
pub const NO_FLOOR: f32 = -1e30;
/// Makes up for the box filters' error in the mixed derivative.
const MIXED_WEIGHT: f32 = 0.81;
/// An upright box aliases more than a turned one of its size would. A wider one more than makes up for that.
const BOX_PER_STEP: f32 = 1.2;
/// A larger box could wrap.
const MAX_BOX: f32 = 2048.0;

lanner_gpu::arguments! {
    /// The integral image of a tile's window. Places are those of the whole image.
    pub struct Field {
        pub left: i32,
        pub top: i32,
        pub pitch: i32,
        pub width: i32,
        pub height: i32,
        pub threshold: f32,
    }
}

#[cfg(feature = "kernel-source")]
#[cube]
pub fn minus(a: i32, b: i32) -> i32 {
    a - b
}

#[cfg(not(feature = "kernel-source"))]
#[inline(always)]
pub fn minus(a: i32, b: i32) -> i32 {
    a.wrapping_sub(b)
}

#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn side_of(layer: i32) -> i32 {
    layer * 6 + 9
}

/// The level of a site's place.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn level_at(octave: i32, layer: i32) -> u32 {
    (octave * 16 + layer) as u32
}

/// The sum above a row of corners, between two columns.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
fn strip(sums: &[i32], field: &Field, left: i32, right: i32, y: i32) -> i32 {
    let row = (y - field.top) * field.pitch - field.left;
    minus(sums[(row + right) as usize], sums[(row + left) as usize])
}

#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
fn box_sum(sums: &[i32], field: &Field, left: i32, top: i32, right: i32, bottom: i32) -> i32 {
    minus(strip(sums, field, left, right, bottom), strip(sums, field, left, right, top))
}

/// So many ninths of a filter, to the nearest pixel.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn ninths(size: i32, count: i32) -> i32 {
    (size * count * 2 + 9) / 18
}

/// From the boxes' sums to the products of their means: for the two straight derivatives, and for the mixed one.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn weights_of(size: i32) -> (f32, f32) {
    let lobe = (size / 3 * (size - 2 * ninths(size, 2i32))) as f32;
    let square = (ninths(size, 4i32) - ninths(size, 1i32)) as f32;
    ((lobe * lobe).recip(), (square * square * square * square).recip() * MIXED_WEIGHT)
}

/// The determinant at a sample, and the trace. If the determinant cannot pass `floor`, it may be given as any value that
/// does not either.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn hessian(sums: &[i32], field: &Field, octave: i32, layer: i32, column: i32, row: i32, floor: f32) -> (f32, i32) {
    let size = side_of(layer) << octave;
    let x = (column - side_of(layer) / 2) << octave;
    let y = (row - side_of(layer) / 2) << octave;
    let lobe = size / 3;
    let near = ninths(size, 2i32);
    let far = size - near;
    let xx = box_sum(sums, field, x, y + near, x + size, y + far)
        - box_sum(sums, field, x + lobe, y + near, x + 2 * lobe, y + far) * 3;
    let yy = box_sum(sums, field, x + near, y, x + far, y + size)
        - box_sum(sums, field, x + near, y + lobe, x + far, y + 2 * lobe) * 3;
    let (straight, mixed) = weights_of(size);
    let mut determinant = xx as f32 * yy as f32 * straight;
    if determinant > floor {
        let a = ninths(size, 1i32);
        let b = ninths(size, 4i32);
        let upper = box_sum(sums, field, x + a, y + a, x + b, y + b)
            - box_sum(sums, field, x + size - b, y + a, x + size - a, y + b);
        let lower = box_sum(sums, field, x + a, y + size - b, x + b, y + size - a)
            - box_sum(sums, field, x + size - b, y + size - b, x + size - a, y + size - a);
        determinant -= (upper - lower) as f32 * (upper - lower) as f32 * mixed;
    }
    (determinant, xx / 2 + yy / 2)
}

/// One of the 3x3x3 determinants around a sample, numbered by layer, row and column, and its trace.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn neighbour(
    sums: &[i32],
    field: &Field,
    octave: i32,
    layer: i32,
    column: i32,
    row: i32,
    index: i32,
) -> (f32, i32) {
    hessian(sums, field, octave, layer + index / 9 - 1, column + index % 3 - 1, row + index / 3 % 3 - 1, NO_FLOOR)
}

/// The x, y and size of the peak of a quadratic through those. The size is 0 if that is over a sample away.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn refine(values: &[f32], octave: i32, layer: i32, column: i32, row: i32) -> (f32, f32, f32) {
    let slope_x = (values[12] - values[14]) * 0.5;
    let slope_y = (values[10] - values[16]) * 0.5;
    let slope_s = (values[4] - values[22]) * 0.5;
    let xx = values[12] + values[14] - values[13] * 2.0;
    let yy = values[10] + values[16] - values[13] * 2.0;
    let ss = values[4] + values[22] - values[13] * 2.0;
    let xy = (values[17] - values[15] - values[11] + values[9]) * 0.25;
    let xs = (values[23] - values[21] - values[5] + values[3]) * 0.25;
    let ys = (values[25] - values[19] - values[7] + values[1]) * 0.25;
    let first = yy * ss - ys * ys;
    let second = xs * ys - xy * ss;
    let third = xy * ys - xs * yy;
    let cross = xy * xs - xx * ys;
    let determinant = xx * first + xy * second + xs * third;
    let x = (first * slope_x + second * slope_y + third * slope_s) / determinant;
    let y = (second * slope_x + (xx * ss - xs * xs) * slope_y + cross * slope_s) / determinant;
    let s = (third * slope_x + cross * slope_y + (xx * yy - xy * xy) * slope_s) / determinant;
    let step = (1i32 << octave) as f32;
    let mut size = 0.0f32;
    if determinant != 0.0 && x.abs() <= 1.0 && y.abs() <= 1.0 && s.abs() <= 1.0 {
        size = round((side_of(layer) as f32 + s * 6.0) * step) as f32;
    }
    ((column as f32 + 0.5 + x) * step - 0.5, (row as f32 + 0.5 + y) * step - 0.5, size)
}

/// The Haar wavelets across and down at a place of the grid around a keypoint; 0 if they leave the image.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn wavelets(sums: &[i32], field: &Field, x: f32, y: f32, scale: f32, column: i32, row: i32) -> (f32, f32) {
    let half = round(scale * 2.0);
    let left = (x + column as f32 * scale).floor() as i32 + 1 - half;
    let top = (y + row as f32 * scale).floor() as i32 + 1 - half;
    let right = left + 2 * half;
    let bottom = top + 2 * half;
    let mut across = 0i32;
    let mut down = 0i32;
    if left >= 0 && top >= 0 && right <= field.width && bottom <= field.height {
        let whole = box_sum(sums, field, left, top, right, bottom);
        across = whole - box_sum(sums, field, left, top, left + half, bottom) * 2;
        down = whole - box_sum(sums, field, left, top, right, top + half) * 2;
    }
    (across as f32, down as f32)
}

#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn gaussian(x: f32, y: f32, sigma: f32) -> f32 {
    ((x * x + y * y) * -0.5f32 / (sigma * sigma)).exp()
}

#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn sector_of(across: f32, down: f32) -> i32 {
    let degrees = round(direction(across, down, 0u32));
    (degrees / 5 + (degrees + 4) / 5) % 144
}

/// A window has so many sectors on each side of its own.
pub const SECTOR_REACH: i32 = 11;

/// Along one axis, the pixels that hold the edges of a box, and how far into each the edge is. The box is moved inside.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
fn edges(centre: f32, side: f32, length: i32) -> (i32, f32, i32, f32) {
    let start = (centre + 0.5f32 - side * 0.5f32).min(length as f32 - side).max(0.0f32);
    let first = (start as i32).min(length - 1);
    let end = start - first as f32 + side;
    let last = (first + end as i32).min(length - 1);
    (first, start - first as f32, last, end - (last - first) as f32)
}

/// The mean of a cell of the patch, as that of an upright box with fractional edges.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn cell_mean(sums: &[i32], field: &Field, x: f32, y: f32, step: f32) -> f32 {
    let side = (step * BOX_PER_STEP).max(1.0f32).min((field.width.min(field.height) as f32).min(MAX_BOX));
    let (left, before, right, after) = edges(x, side, field.width);
    let (top, above, bottom, below) = edges(y, side, field.height);
    let whole = blended(sums, field, left, right, top, bottom, before, after);
    let first = blended(sums, field, left, right, top, top + 1, before, after);
    let last = blended(sums, field, left, right, bottom, bottom + 1, before, after);
    (whole - first * above + last * below) / (side * side)
}

/// The sum of whole rows, from a fraction into one column to a fraction into another.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
#[expect(clippy::too_many_arguments)]
fn blended(sums: &[i32], field: &Field, left: i32, right: i32, top: i32, bottom: i32, before: f32, after: f32) -> f32 {
    box_sum(sums, field, left, top, right, bottom) as f32
        - box_sum(sums, field, left, top, left + 1, bottom) as f32 * before
        + box_sum(sums, field, right, top, right + 1, bottom) as f32 * after
}

/// From one cell of the patch to the next. The whole patch has a whole number of pixels.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn cell_step(size: f32) -> f32 {
    (size * 2.8f32 + 0.001f32).floor() / 21.0f32
}

/// The gradient between four cells of the patch, of which this is the first.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn gradient(patch: &[f32], cell: usize) -> (f32, f32) {
    let falling = patch[cell + PATCH + 1] - patch[cell];
    let rising = patch[cell + 1] - patch[cell + PATCH];
    (falling + rising, falling - rising)
}

/// What a gradient adds to one of a region's values. These are the sums across and down, and those of their magnitudes.
/// Extended, each direction's sum and magnitude are split by the sign of the other direction.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn share(across: f32, down: f32, value: u32, is_extended: bool) -> f32 {
    let mut is_down = value % 2;
    let mut is_magnitude = value / 2;
    if is_extended {
        is_down = value / 4;
        is_magnitude = value % 2;
    }
    let mut own = across;
    let mut other = down;
    if is_down != 0 {
        own = down;
        other = across;
    }
    if is_magnitude != 0 {
        own = own.abs();
    }
    if is_extended && ((other < 0.0 && value & 2 == 0) || (other >= 0.0 && value & 2 != 0)) {
        own = 0.0;
    }
    own
}

/// Below this, a patch has only rounding in it, and its descriptor is 0.
pub const FLAT_SQUARES: f32 = 1e-4;
/// Of the weights of the wavelets and of the gradients, in units of `s`.
pub const ORIENT_SIGMA: f32 = 2.5;
pub const DESCRIBE_SIGMA: f32 = 3.3;
