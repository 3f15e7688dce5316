//! Refines candidates, one after another and a vector of points at a time.

use fearless_simd::prelude::*;

use crate::find::method::{
    AGAIN, Guess, MAX_REFINE_POINTS, PASSED, POINT_ROWS, Rung, STATE_WORDS, SUMS, advance, begin_rung, placement,
    scene_at,
};
use crate::find::sweep::Sweep;

/// Adds those that pass every rung to `found`.
#[inline(always)]
pub fn keep_good<S: Simd>(
    simd: S,
    pyramid: &[u32],
    words: &[u32],
    sweep: &Sweep,
    guesses: &[Guess],
    found: &mut Vec<Guess>,
) {
    let (mut state, mut values) = ([0.0; STATE_WORDS], [0.0; MAX_REFINE_POINTS]);
    'guesses: for guess in guesses {
        let words_of_guess = size_of::<Guess>() / 4;
        state[..words_of_guess].copy_from_slice(bytemuck::cast_slice(std::slice::from_ref(guess)));
        for rung in &sweep.rungs {
            let points = bytemuck::cast_slice(&words[rung.points as usize..][..POINT_ROWS * rung.length as usize]);
            begin_rung(&mut state);
            loop {
                let sums = sums(simd, pyramid, points, rung, &state, &mut values[..rung.length as usize]);
                match advance(&mut state, &sums, rung, &sweep.limits) {
                    AGAIN => {}
                    PASSED => break,
                    _ => continue 'guesses,
                }
            }
        }
        found.push(bytemuck::cast_slice(&state[..words_of_guess])[0]);
    }
}

#[inline(always)]
fn sums<S: Simd>(
    simd: S,
    pyramid: &[u32],
    points: &[f32],
    rung: &Rung,
    state: &[f32],
    values: &mut [f32],
) -> [f32; SUMS] {
    let ((left, top, cosine, sine), length, lanes) = (placement(state, rung), values.len(), S::f32s::LEN);
    assert!(!pyramid.is_empty());
    for ((value, &x), &y) in values.iter_mut().zip(points).zip(&points[length..]) {
        *value = scene_at(pyramid, &rung.scene, left + cosine * x - sine * y, top + sine * x + cosine * y);
    }
    let mut sums = [S::f32s::splat(simd, 0.0); SUMS];
    for first in (0..length).step_by(lanes) {
        let ones = S::f32s::from_slice(simd, &points[2 * length + first..][..lanes]);
        let value = (S::f32s::from_slice(simd, &values[first..][..lanes]) - values[0]) * ones;
        (sums[0], sums[1]) = (value.mul_add(value, sums[0]), sums[1] + value);
        for (row, sum) in sums.iter_mut().enumerate().skip(2) {
            *sum = value.mul_add(S::f32s::from_slice(simd, &points[(row + 1) * length + first..][..lanes]), *sum);
        }
    }
    let mut totals = [0.0; SUMS];
    for (total, sum) in totals.iter_mut().zip(sums) {
        *total = sum.reduce_sum();
    }
    totals
}
