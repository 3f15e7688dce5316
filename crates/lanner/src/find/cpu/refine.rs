//! Refines candidates, one after another and a vector of points at a time.

use fearless_simd::prelude::*;

use super::pairs::{LENGTH, Pairs};
use super::products::Sums;
use crate::find::ascent::{
    AGAIN, PASSED, POINT_ROWS, STATE_WORDS, advance, begin_rung, placement, scene_cell, scene_terms,
};
use crate::find::gauge::Products;
use crate::find::method::{Guess, Rung};
use crate::find::sweep::Sweep;

/// The pixels around some points, and the scene and its derivatives there.
type Terms = (Pairs<2>, [[f32; LENGTH]; 5]);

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
    let (mut state, mut terms) = ([0.0; STATE_WORDS], (Pairs::new(), [[0.0; LENGTH]; 5]));
    'guesses: for guess in guesses {
        let words_of_guess = size_of::<Guess>() / 4;
        state[..words_of_guess].copy_from_slice(bytemuck::cast_slice(std::slice::from_ref(guess)));
        for rung in &sweep.rungs {
            let points = bytemuck::cast_slice(&words[rung.points as usize..][..POINT_ROWS * rung.length as usize]);
            begin_rung(&mut state);
            loop {
                let mut sums = products(simd, pyramid, points, rung, &state, &mut terms);
                match advance(&mut state, &mut sums, rung, &sweep.limits) {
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
fn products<S: Simd>(
    simd: S,
    pyramid: &[u32],
    points: &[f32],
    rung: &Rung,
    state: &[f32],
    terms: &mut Terms,
) -> Products {
    let (place, length) = (<[f32; 4]>::from(placement(state, rung)), rung.length as usize);
    let (pairs, [values, across, down, turns, growths]) = terms;
    let origin = f32::from_bits(pyramid[scene_cell(rung, &place, points[0], points[length]).0 as usize]);
    let mut sums = Sums::new(simd);
    for first in (0..length).step_by(LENGTH) {
        let count = LENGTH.min(length - first);
        let (us, vs) = (&points[first..][..count], &points[length + first..][..count]);
        for at in 0..count {
            pairs.indices[at] = scene_cell(rung, &place, us[at], vs[at]).0;
        }
        pairs.fetch(pyramid, [0, rung.scene.pitch], count);
        for at in 0..count {
            (values[at], across[at], down[at], turns[at], growths[at]) =
                scene_terms(rung, &place, us[at], vs[at], pairs.of(at).as_flattened());
            values[at] -= origin;
        }
        let (ones, template) = (&points[2 * length + first..], &points[3 * length + first..]);
        sums.add([ones, values, across, down, turns, growths, template], count);
    }
    sums.totals()
}
