//! Moves a candidate uphill on one level, by steps of Gauss and Newton. The CPU and the kernels run this same code.
//!
//! The slopes are the scene's, so a step also sees the background that a pose strays into. A step that lowers the score
//! is taken again, shorter.

#[cfg(feature = "kernel-source")]
use cubecl::prelude::*;

use super::method::{Limits, Rung, TERMS, at, between, cell};
use crate::rounded::{cosine_and_sine, from_bits};

/// The points have x, y, a 1 and the template's value, which has a mean of 0 and a norm of 1.
pub const POINT_ROWS: usize = 4;

// The state starts with a guess. Then come the best pose so far, the rounds, and the last step's length.
pub const X: usize = 0;
pub const Y: usize = 1;
pub const ANGLE: usize = 2;
pub const SCALE: usize = 3;
pub const SCORE: usize = 4;
const BEST: usize = 5;
const ROUND: usize = BEST + 4;
const LENGTH: usize = ROUND + 1;
pub const STATE_WORDS: usize = LENGTH + 1;

// What a round ends in, if it does not fail.
pub const PASSED: u32 = 1;
pub const AGAIN: u32 = 2;

const MAX_ROUNDS: f32 = 8.0;
/// In pixels of a level.
const MAX_STEP: f32 = 1.2;
/// Noise steepens the slopes, so a pose may gain so many times what a step promises, and this much more.
const HOPE: f32 = 2.0;
const SLACK: f32 = 0.02;
const RETREAT: f32 = 0.35;
/// Keeps still what the scene cannot tell, such as the angle of a disc.
const DAMPING: f32 = 0.003;

/// Where the pivot is in a level, and the way there of a step to the right in the template's plane.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn placement(state: &[f32], rung: &Rung) -> (f32, f32, f32, f32) {
    let (cosine, sine) = cosine_and_sine(state[ANGLE], 0u32);
    let zoom = state[SCALE] * rung.zoom;
    (state[X] / rung.unit, state[Y] / rung.unit, cosine * zoom, sine * zoom)
}

/// The [`cell`] under a point, and the point's offset from the pivot. `place` is a [`placement`].
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn scene_cell(rung: &Rung, place: &[f32], u: f32, v: f32) -> (u32, f32, f32, f32, f32) {
    let x = place[2] * u - place[3] * v;
    let y = place[3] * u + place[2] * v;
    let (index, right, down) = cell(&rung.scene, place[0] + x, place[1] + y);
    (index, right, down, x, y)
}

/// From the pixels of that cell: the scene under the point, and how it changes with x, y, the angle and the scale.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn scene_terms(rung: &Rung, place: &[f32], u: f32, v: f32, pixels: &[u32]) -> (f32, f32, f32, f32, f32) {
    let (_, right, down, x, y) = scene_cell(rung, place, u, v);
    let upper_slope = from_bits(pixels[1]) - from_bits(pixels[0]);
    let lower_slope = from_bits(pixels[3]) - from_bits(pixels[2]);
    let upper = from_bits(pixels[0]) + upper_slope * right;
    let across = between(upper_slope, lower_slope, down);
    let along = from_bits(pixels[2]) + lower_slope * right - upper;
    let per_radius = 1.0f32 / rung.radius;
    (upper + along * down, across, along, (x * along - y * across) * per_radius, (x * across + y * along) * per_radius)
}

#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn begin_rung(state: &mut [f32]) {
    state[SCORE] = -1.0f32;
    state[ROUND] = 0.0;
}

/// Takes what a term explains out of the later ones, as Gauss's elimination does. Its row becomes their shares of it.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
fn eliminate(sums: &mut [f32], term: usize, weight: f32) {
    for row in 1..TERMS {
        if row > term {
            let share = sums[at(term, row)] * weight;
            for column in 1..TERMS {
                if column >= row {
                    sums[at(row, column)] -= share * sums[at(term, column)];
                }
            }
            sums[at(term, row)] = share;
        }
    }
}

/// 0 if a value is at the end of its range and pulled beyond it, and else 1.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
fn freedom(value: f32, least: f32, greatest: f32, pull: f32) -> f32 {
    let mut freedom = 0.0f32;
    if (value > least || pull > 0.0) && (value < greatest || pull < 0.0) {
        freedom = 1.0;
    }
    freedom
}

/// Moves the pose, from sums without their means, and gives the score that it may reach.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
fn step(state: &mut [f32], sums: &mut [f32], rung: &Rung, limits: &Limits) -> f32 {
    let weight = 1.0f32 / sums[at(1, 1)];
    eliminate(sums, 1, weight);
    let damping = DAMPING * (sums[at(2, 2)] + sums[at(3, 3)]).max(0.0f32) + 1e-5f32 * sums[at(1, 1)];
    let weight = 1.0f32 / (sums[at(2, 2)] + damping);
    eliminate(sums, 2, weight);
    let weight = 1.0f32 / (sums[at(3, 3)] + damping);
    eliminate(sums, 3, weight);
    let turns = freedom(state[ANGLE], limits.least_angle, limits.greatest_angle, sums[at(4, 6)]);
    let weight = turns / (sums[at(4, 4)] + damping);
    eliminate(sums, 4, weight);
    let grows = freedom(state[SCALE], limits.least_scale, limits.greatest_scale, sums[at(5, 6)]);
    let weight = grows / (sums[at(5, 5)] + damping);
    eliminate(sums, 5, weight);

    let growth = sums[at(5, 6)];
    let turn = sums[at(4, 6)] - sums[at(4, 5)] * growth;
    let y = sums[at(3, 6)] - sums[at(3, 5)] * growth - sums[at(3, 4)] * turn;
    let x = sums[at(2, 6)] - sums[at(2, 5)] * growth - sums[at(2, 4)] * turn - sums[at(2, 3)] * y;
    // These are in units of the template's contrast.
    let zoom = state[SCALE] * rung.zoom;
    let length = (x * x + y * y + (turn * turn + growth * growth) * zoom * zoom).sqrt().max(1e-30f32);
    state[LENGTH] = (length / sums[at(1, 6)]).min(MAX_STEP);
    let gain = state[LENGTH] / length;
    state[X] += gain * rung.unit * x;
    state[Y] += gain * rung.unit * y;
    let angle = state[ANGLE] + gain * turn / rung.radius * 57.295_78f32;
    state[ANGLE] = angle.max(limits.least_angle).min(limits.greatest_angle);
    let scale = state[SCALE] * (gain * growth / rung.radius).exp();
    state[SCALE] = scale.max(limits.least_scale).min(limits.greatest_scale);
    (1.0f32 - sums[at(6, 6)]).max(0.0f32).sqrt()
}

/// Takes the sums of the products at the present pose, which it uses up.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn advance(state: &mut [f32], sums: &mut [f32], rung: &Rung, limits: &Limits) -> u32 {
    let weight = 1.0f32 / sums[0];
    eliminate(sums, 0, weight);
    let score = sums[at(1, 6)] / sums[at(1, 1)].max(1e-36f32).sqrt();
    state[ROUND] += 1.0;
    let mut share = 1.0f32;
    if score > state[SCORE].max(0.01f32) {
        state[SCORE] = score;
        for word in 0..4usize {
            state[BEST + word] = state[word];
        }
        let hope = step(state, sums, rung, limits);
        if score + HOPE * (hope - score) + SLACK < rung.threshold {
            state[ROUND] = MAX_ROUNDS;
        }
    } else {
        share = RETREAT;
        state[LENGTH] *= RETREAT;
    }
    let mut outcome = 0u32;
    if state[SCORE] > 0.0 && state[LENGTH] >= rung.last_step && state[ROUND] < MAX_ROUNDS {
        outcome = AGAIN;
    } else if state[SCORE] >= rung.threshold.max(0.01f32) {
        outcome = PASSED;
        // The last step is taken on trust, if it is short and follows a rise.
        if share < 1.0 || state[LENGTH] >= rung.last_step {
            share = 0.0;
        }
    }
    for word in 0..4usize {
        state[word] = between(state[BEST + word], state[word], share);
    }
    outcome
}
