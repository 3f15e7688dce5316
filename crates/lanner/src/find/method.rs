//! The arithmetic of the search. The CPU and the kernels run this same code.

#[cfg(feature = "kernel-source")]
use cubecl::prelude::*;

use super::pyramid::Plane;
use crate::rounded::{cosine_and_sine, from_bits, round};

/// Successive angles that are searched together, so that each can be compared with its neighbours.
pub const RUN: u32 = 6;
/// A peak gives way to one at the next angle only if that is so much higher. On a round part they are all alike.
pub const ANGLE_MARGIN: f32 = 0.03;
/// The most points that a search and a refinement compare.
pub const MAX_SEARCH_POINTS: usize = 256;
pub const MAX_REFINE_POINTS: usize = 512;

lanner_gpu::arguments! {
    /// Where the template's pivot may be in a tile, and how the template is turned and scaled about it.
    pub struct Guess {
        pub x: f32,
        pub y: f32,
        pub angle: f32,
        pub scale: f32,
        pub score: f32,
    }

    /// The poses that are tried at each pixel of one level of the scene.
    pub struct Grid {
        pub scene: Plane,
        /// The pixels of the level that belong to the tile's core.
        pub left: u32,
        pub top: u32,
        pub right: u32,
        pub bottom: u32,
        /// The tile's pixels in one of the level, and the level's in one of the template's plane at scale 1.
        pub unit: f32,
        pub zoom: f32,
        pub template: Plane,
        pub pivot_x: f32,
        pub pivot_y: f32,
        /// The first word of the points, which are x and y from the pivot.
        pub points: u32,
        pub count: u32,
        pub first_angle: f32,
        pub angle_step: f32,
        pub angles: u32,
        /// The step is a logarithm.
        pub first_scale: f32,
        pub scale_step: f32,
        pub threshold: f32,
    }

    /// One level of the refinement.
    pub struct Rung {
        pub scene: Plane,
        /// As in [`Grid`].
        pub unit: f32,
        pub zoom: f32,
        /// The first word of the rows of points, and their length.
        pub points: u32,
        pub length: u32,
        /// Steps of angle and scale are given as the distance that they move a point this far from the pivot.
        pub radius: f32,
        /// A step of fewer pixels ends the level.
        pub last_step: f32,
        pub threshold: f32,
    }

    pub struct Limits {
        pub least_angle: f32,
        pub greatest_angle: f32,
        pub least_scale: f32,
        pub greatest_scale: f32,
    }

    /// A rectangle of a tile, to be compared with the template in one pose.
    pub struct Piece {
        pub left: u32,
        pub top: u32,
        pub width: u32,
        pub height: u32,
        /// Brightness is counted from that of this pixel, so that little cancels.
        pub anchor_x: u32,
        pub anchor_y: u32,
        pub template: Plane,
        /// Where the first pixel is in the template's plane, and the way there of a step to the right.
        pub u: f32,
        pub v: f32,
        pub u_step: f32,
        pub v_step: f32,
        pub pivot_x: f32,
        pub pivot_y: f32,
        pub per_radius: f32,
    }
}

/// A fit needs the sums of the products of any two of: 1, one image, its derivatives by x, y, the angle and the scale,
/// and the other image.
pub const TERMS: usize = 7;
pub const PRODUCTS: usize = TERMS * (TERMS + 1) / 2;

/// The index of a product in their upper triangle.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn at(row: usize, column: usize) -> usize {
    row * (2 * TERMS - 1 - row) / 2 + column
}

/// Without a branch, a loop of these can be vectorised.
#[cfg(not(feature = "kernel-source"))]
#[inline(always)]
fn word(words: &[u32], index: u32) -> u32 {
    words[(index as usize).min(words.len() - 1)]
}

#[cfg(feature = "kernel-source")]
#[cube]
fn word(words: &[u32], index: u32) -> u32 {
    words[index as usize]
}

#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn between(from: f32, to: f32, share: f32) -> f32 {
    from + (to - from) * share
}

/// The index of the first of the four pixels around a point, and the point's place among them.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn cell(plane: &Plane, x: f32, y: f32) -> (u32, f32, f32) {
    let near_x = x.max(-1.0f32).min(plane.width as f32);
    let near_y = y.max(-1.0f32).min(plane.height as f32);
    let column = near_x.floor().min(plane.width as f32 - 1.0);
    let row = near_y.floor().min(plane.height as f32 - 1.0);
    ((plane.first as i32 + round(row) * plane.pitch as i32 + round(column)) as u32, near_x - column, near_y - row)
}

/// A pixel of the template is a float whose last bit says that it counts. The others are 0.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn counts(pixel: u32) -> f32 {
    (pixel & 1) as i32 as f32
}

#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn value_of(pixel: u32) -> f32 {
    from_bits(pixel & 0xffff_fffeu32)
}

/// The template between those of four pixels that count, and their share.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
fn blend(a: u32, b: u32, c: u32, d: u32, right: f32, down: f32) -> (f32, f32) {
    let coverage = between(between(counts(a), counts(b), right), between(counts(c), counts(d), right), down);
    let sum = between(between(value_of(a), value_of(b), right), between(value_of(c), value_of(d), right), down);
    (sum / coverage.max(1e-3f32), coverage)
}

#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn template_at(words: &[u32], plane: &Plane, u: f32, v: f32) -> (f32, f32) {
    let (index, right, down) = cell(plane, u, v);
    let below = index + plane.pitch;
    blend(word(words, index), word(words, index + 1), word(words, below), word(words, below + 1), right, down)
}

/// The central difference between the middle two of four pixels. Those that do not count are taken to have `value`.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
fn slope(a: u32, b: u32, c: u32, d: u32, share: f32, value: f32) -> f32 {
    let first = value_of(c) - value_of(a) - (counts(c) - counts(a)) * value;
    0.5 * between(first, value_of(d) - value_of(b) - (counts(d) - counts(b)) * value, share)
}

/// Where a pixel of a piece is in the template's plane.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn template_place(piece: &Piece, x: f32, y: f32) -> (f32, f32) {
    (piece.u + x * piece.u_step - y * piece.v_step, piece.v + x * piece.v_step + y * piece.u_step)
}

/// The template's slopes need a cross of pairs of pixels around a [`cell`]: one above, two in each row, and one below.
pub const CROSS_PAIRS: usize = 6;

#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn cross_pair(index: u32, pitch: u32, pair: u32) -> u32 {
    // The digits, from the last, are the pairs' rows and columns, counted from one before the cell's.
    index + (0x32_2110u32 >> (4 * pair) & 15) * pitch + (0x12_0201u32 >> (4 * pair) & 15) - pitch - 1
}

/// For a pixel of a piece: its weight, the template there, and how that changes with x, y, the angle and the scale.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn template_terms(piece: &Piece, x: f32, y: f32, cross: &[u32]) -> (f32, f32, f32, f32, f32, f32) {
    let (u, v) = template_place(piece, x, y);
    let (_, right, down) = cell(&piece.template, u, v);
    let (value, coverage) = blend(cross[3], cross[4], cross[7], cross[8], right, down);
    let upper = slope(cross[2], cross[3], cross[4], cross[5], right, value);
    let across = between(upper, slope(cross[6], cross[7], cross[8], cross[9], right, value), down);
    let left = slope(cross[0], cross[3], cross[7], cross[10], down, value);
    let along = between(left, slope(cross[1], cross[4], cross[8], cross[11], down, value), right);
    let lever_x = (u - piece.pivot_x) * piece.per_radius;
    let lever_y = (v - piece.pivot_y) * piece.per_radius;
    // A pixel on the outline is partly background, so its weight falls steeply.
    let inside = (2.0f32 * coverage - 1.0).max(0.0f32);
    let weight = inside * inside * (inside * inside);
    (weight, value, across, along, lever_x * along - lever_y * across, lever_x * across + lever_y * along)
}

/// The angle and scale of a pose of a run.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn pose_of(grid: &Grid, run: u32, step: u32) -> (f32, f32) {
    let runs = (grid.angles - 1) / RUN + 1;
    let angle = grid.first_angle + (run % runs * RUN + step) as f32 * grid.angle_step;
    (angle, grid.first_scale * ((run / runs) as f32 * grid.scale_step).exp())
}

#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn run_length(grid: &Grid, run: u32) -> u32 {
    (grid.angles - run % ((grid.angles - 1) / RUN + 1) * RUN).min(RUN)
}

/// The offset of the scene's pixel that is nearest to a point of the search, and the template just there.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn search_point(words: &[u32], grid: &Grid, point: u32, angle: f32, scale: f32) -> (i32, i32, f32) {
    let (cosine, sine) = cosine_and_sine(angle, 0u32);
    let zoom = scale * grid.zoom;
    let x = from_bits(word(words, grid.points + 2 * point)) * zoom;
    let y = from_bits(word(words, grid.points + 2 * point + 1)) * zoom;
    let across = (cosine * x - sine * y + 0.5).floor();
    let down = (sine * x + cosine * y + 0.5).floor();
    let u = grid.pivot_x + (cosine * across + sine * down) / zoom;
    let (value, _) = template_at(words, &grid.template, u, grid.pivot_y + (cosine * down - sine * across) / zoom);
    (round(across), round(down), value)
}
