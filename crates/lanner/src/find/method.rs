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
        /// The first word of [`POINT_ROWS`] rows, and their length.
        pub points: u32,
        pub length: u32,
        pub per_count: f32,
        /// Steps of angle and scale are given as the distance that they move a point this far from the pivot.
        pub radius: f32,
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

/// A refinement's points have x, y, a 1, and their weights in the score and in the four steps.
pub const POINT_ROWS: usize = 8;
/// It sums the squares of the scene's values, and their products with each row from the third.
pub const SUMS: usize = 7;

/// A piece gives the sums of the products of any two of: 1, the template, its four derivatives, and the scene.
pub const TERMS: usize = 7;
pub const PRODUCTS: usize = TERMS * (TERMS + 1) / 2;

// The state of a refinement starts with a guess.
pub const X: usize = 0;
pub const Y: usize = 1;
pub const ANGLE: usize = 2;
pub const SCALE: usize = 3;
pub const SCORE: usize = 4;
const ROUND: usize = 5;
const GAIN: usize = 6;
const STEP: usize = 7;
pub const STATE_WORDS: usize = STEP + 4;

// What a round of it ends in, if it does not fail.
pub const PASSED: u32 = 1;
pub const AGAIN: u32 = 2;

const MAX_ROUNDS: f32 = 6.0;
/// In pixels of a level: the longest step, and one so short that it ends the level.
const MAX_STEP: f32 = 1.2;
const LAST_STEP: f32 = 0.12;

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

/// The normed correlation, from sums over points whose template values have a mean of 0 and a norm of 1.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn correlation(product: f32, sum: f32, squares: f32, per_count: f32) -> f32 {
    product / (squares - sum * per_count * sum).max(1e-36f32).sqrt()
}

#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
fn between(from: f32, to: f32, share: f32) -> f32 {
    from + (to - from) * share
}

/// The index of the first of the four pixels around a point, and the point's place among them.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
fn cell(plane: &Plane, x: f32, y: f32) -> (u32, f32, f32) {
    let near_x = x.max(-1.0f32).min(plane.width as f32);
    let near_y = y.max(-1.0f32).min(plane.height as f32);
    let column = near_x.floor().min(plane.width as f32 - 1.0);
    let row = near_y.floor().min(plane.height as f32 - 1.0);
    ((plane.first as i32 + round(row) * plane.pitch as i32 + round(column)) as u32, near_x - column, near_y - row)
}

#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn scene_at(scene: &[u32], plane: &Plane, x: f32, y: f32) -> f32 {
    let (index, right, down) = cell(plane, x, y);
    let below = index + plane.pitch;
    let upper = between(from_bits(word(scene, index)), from_bits(word(scene, index + 1)), right);
    let lower = between(from_bits(word(scene, below)), from_bits(word(scene, below + 1)), right);
    between(upper, lower, down)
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

/// The template between those of its pixels that count, and their share.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn template_at(words: &[u32], plane: &Plane, u: f32, v: f32) -> (f32, f32) {
    let (index, right, down) = cell(plane, u, v);
    let a = word(words, index);
    let b = word(words, index + 1);
    let c = word(words, index + plane.pitch);
    let d = word(words, index + plane.pitch + 1);
    let coverage = between(between(counts(a), counts(b), right), between(counts(c), counts(d), right), down);
    let sum = between(between(value_of(a), value_of(b), right), between(value_of(c), value_of(d), right), down);
    (sum / coverage.max(1e-3f32), coverage)
}

#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
fn deviation(words: &[u32], index: u32, value: f32) -> f32 {
    let pixel = word(words, index);
    value_of(pixel) - counts(pixel) * value
}

/// The central difference between a pixel and the next. Pixels that do not count are taken to have `value`.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
fn slope(words: &[u32], index: u32, stride: u32, share: f32, value: f32) -> f32 {
    let first = deviation(words, index + stride, value) - deviation(words, index - stride, value);
    0.5 * between(first, deviation(words, index + 2 * stride, value) - deviation(words, index, value), share)
}

/// For a pixel of a piece: its weight, the template there, and how that changes with x, y, the angle and the scale.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn terms(words: &[u32], piece: &Piece, x: f32, y: f32) -> (f32, f32, f32, f32, f32, f32) {
    let u = piece.u + x * piece.u_step - y * piece.v_step;
    let v = piece.v + x * piece.v_step + y * piece.u_step;
    let (value, coverage) = template_at(words, &piece.template, u, v);
    let (index, right, down) = cell(&piece.template, u, v);
    let pitch = piece.template.pitch;
    let across =
        between(slope(words, index, 1u32, right, value), slope(words, index + pitch, 1u32, right, value), down);
    let along = between(slope(words, index, pitch, down, value), slope(words, index + 1, pitch, down, value), right);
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

/// Where a refinement's pivot is in a level, and the way there of a step to the right in the template's plane.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn placement(state: &[f32], rung: &Rung) -> (f32, f32, f32, f32) {
    let (cosine, sine) = cosine_and_sine(state[ANGLE], 0u32);
    let zoom = state[SCALE] * rung.zoom;
    (state[X] / rung.unit, state[Y] / rung.unit, cosine * zoom, sine * zoom)
}

/// What to multiply a step by. `along` is its product with the last step, and `last` that one's square: a step that
/// points back shows that the last went too far.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
#[allow(clippy::manual_clamp, reason = "it turns NaN into a bound")]
pub fn next_gain(gain: f32, along: f32, last: f32) -> f32 {
    (gain / (1.0f32 - (along / last.max(1e-20f32)).min(0.5f32))).max(0.3f32).min(1.5f32)
}

#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn begin_rung(state: &mut [f32]) {
    state[SCORE] = 0.0;
    state[ROUND] = 0.0;
    state[GAIN] = 1.0;
    state[STEP] = 0.0;
    state[STEP + 1] = 0.0;
    state[STEP + 2] = 0.0;
    state[STEP + 3] = 0.0;
}

/// Takes a step of Gauss and Newton. The scene looks like the template moved by it, so the pose moves the other way.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn advance(state: &mut [f32], sums: &[f32], rung: &Rung, limits: &Limits) -> u32 {
    let score = correlation(sums[2], sums[1], sums[0], rung.per_count);
    let rise = (score - state[SCORE]).max(0.0f32);
    state[SCORE] = state[SCORE].max(score);
    state[ROUND] += 1.0;
    let mut outcome = 0u32;
    // Later rounds gain less than the last one did.
    if score > 0.01 && state[SCORE] + 1.5f32 * rise + 0.02 >= rung.threshold {
        let x = sums[3] / sums[2];
        let y = sums[4] / sums[2];
        let turn = sums[5] / sums[2];
        let growth = sums[6] / sums[2];
        let length = (x * x + y * y + turn * turn + growth * growth).sqrt();
        let along = x * state[STEP] + y * state[STEP + 1] + turn * state[STEP + 2] + growth * state[STEP + 3];
        let last_shift = state[STEP] * state[STEP] + state[STEP + 1] * state[STEP + 1];
        let last = last_shift + state[STEP + 2] * state[STEP + 2] + state[STEP + 3] * state[STEP + 3];
        let gain = next_gain(state[GAIN], along, last).min(MAX_STEP / length.max(1e-6f32));
        let (_, _, cosine, sine) = placement(&*state, rung);
        state[X] -= gain * rung.unit * (cosine * x - sine * y);
        state[Y] -= gain * rung.unit * (sine * x + cosine * y);
        let angle = state[ANGLE] - gain * turn / rung.radius * 57.295_78f32;
        state[ANGLE] = angle.max(limits.least_angle).min(limits.greatest_angle);
        let scale = state[SCALE] * (-gain * growth / rung.radius).exp();
        state[SCALE] = scale.max(limits.least_scale).min(limits.greatest_scale);
        state[GAIN] = gain;
        state[STEP] = x;
        state[STEP + 1] = y;
        state[STEP + 2] = turn;
        state[STEP + 3] = growth;
        if length >= LAST_STEP && state[ROUND] < MAX_ROUNDS {
            outcome = AGAIN;
        } else if state[SCORE] >= rung.threshold {
            outcome = PASSED;
        }
    }
    outcome
}
