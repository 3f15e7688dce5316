//! A cube refines a candidate. Its threads share the points, and each follows the whole state.

use cubecl::prelude::*;

use super::{GUESS_WORDS, append, float_at, plane_at, products};
use crate::find::ascent::{
    AGAIN, ANGLE, PASSED, SCALE, SCORE, STATE_WORDS, X, Y, advance, begin_rung, placement, scene_cell, scene_terms,
};
use crate::find::gpu::registry::{REFINE_THREADS, RefineArgs};
use crate::find::method::{Guess, PRODUCTS, Rung, TERMS};
use crate::records::field;

#[cube]
fn rung_at(rungs: &[u32], index: u32) -> Rung {
    let first = index as usize * comptime![size_of::<Rung>() / 4];
    Rung {
        scene: plane_at(rungs, first + comptime![field!(Rung, scene)]),
        unit: float_at(rungs, first + comptime![field!(Rung, unit)]),
        zoom: float_at(rungs, first + comptime![field!(Rung, zoom)]),
        points: rungs[first + comptime![field!(Rung, points)]],
        length: rungs[first + comptime![field!(Rung, length)]],
        radius: float_at(rungs, first + comptime![field!(Rung, radius)]),
        last_step: float_at(rungs, first + comptime![field!(Rung, last_step)]),
        threshold: float_at(rungs, first + comptime![field!(Rung, threshold)]),
    }
}

#[cube]
fn entry(words: &[u32], rung: &Rung, row: u32, point: u32) -> f32 {
    float_at(words, (rung.points + row * rung.length + point) as usize)
}

#[cube]
fn sum_points(pyramid: &[u32], words: &[u32], rung: &Rung, state: &[f32], sums: &mut [f32]) {
    let mut totals = Shared::<[f32]>::new_slice(PRODUCTS);
    let (left, top, cosine, sine) = placement(state, rung);
    let mut place = Array::<f32>::new(4usize);
    place[0] = left;
    place[1] = top;
    place[2] = cosine;
    place[3] = sine;
    products::clear(sums);
    let (first, _, _, _, _) =
        scene_cell(rung, place.as_slice(), entry(words, rung, 0u32, 0u32), entry(words, rung, 1u32, 0u32));
    let origin = float_at(pyramid, first as usize);
    for point in range_stepped(UNIT_POS, rung.length, REFINE_THREADS) {
        let u = entry(words, rung, 0u32, point);
        let v = entry(words, rung, 1u32, point);
        let (index, _, _, _, _) = scene_cell(rung, place.as_slice(), u, v);
        let mut pixels = Array::<u32>::new(4usize);
        #[unroll]
        for corner in 0..4usize {
            pixels[corner] = pyramid[index as usize + corner / 2 * rung.scene.pitch as usize + corner % 2];
        }
        let (value, across, down, turn, growth) = scene_terms(rung, place.as_slice(), u, v, pixels.as_slice());
        let mut own = Array::<f32>::new(TERMS);
        own[0] = 1.0;
        own[1] = value - origin;
        own[2] = across;
        own[3] = down;
        own[4] = turn;
        own[5] = growth;
        own[6] = entry(words, rung, 3u32, point);
        products::add(sums, own.as_slice(), entry(words, rung, 2u32, point));
    }
    let total = products::total(&*sums, REFINE_THREADS as usize);
    if UNIT_POS < PRODUCTS as u32 {
        totals[UNIT_POS as usize] = total;
    }
    sync_cube();
    #[unroll]
    for index in 0..PRODUCTS {
        sums[index] = totals[index];
    }
}

#[cube]
pub fn refine(
    cube: u32,
    pyramid: &[u32],
    words: &[u32],
    rungs: &[u32],
    guesses: &[f32],
    survivors: &mut [Atomic<u32>],
    args: &RefineArgs,
) {
    let mut state = Array::<f32>::new(STATE_WORDS);
    let mut sums = Array::<f32>::new(PRODUCTS);
    #[unroll]
    for word in 0..GUESS_WORDS {
        state[word] = guesses[(cube as usize + 1) * GUESS_WORDS + word];
    }
    let mut index = 0u32;
    let mut outcome = PASSED.runtime();
    while outcome != 0 && index < args.rungs {
        if outcome != AGAIN {
            begin_rung(state.as_mut_slice());
        }
        let rung = rung_at(rungs, index);
        sum_points(pyramid, words, &rung, state.as_slice(), sums.as_mut_slice());
        outcome = advance(state.as_mut_slice(), sums.as_mut_slice(), &rung, &args.limits);
        index += u32::cast_from(outcome == PASSED);
    }
    if outcome == PASSED && UNIT_POS == 0 {
        let guess = Guess { x: state[X], y: state[Y], angle: state[ANGLE], scale: state[SCALE], score: state[SCORE] };
        append(survivors, 0xffff_ffffu32, &guess);
    }
}
