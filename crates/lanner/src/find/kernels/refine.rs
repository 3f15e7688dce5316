//! A cube refines a candidate. Its threads share the points, and each follows the whole state.

use cubecl::prelude::*;

use super::{GUESS_WORDS, append, float_at, plane_at};
use crate::find::gpu::registry::{REFINE_THREADS, RefineArgs};
use crate::find::method::{
    AGAIN, ANGLE, Guess, PASSED, Rung, SCALE, SCORE, STATE_WORDS, SUMS, X, Y, advance, begin_rung, placement, scene_at,
};
use crate::records::field;

const THREADS: usize = REFINE_THREADS as usize;

#[cube]
fn rung_at(rungs: &[u32], index: u32) -> Rung {
    let first = index as usize * comptime![size_of::<Rung>() / 4];
    Rung {
        scene: plane_at(rungs, first + comptime![field!(Rung, scene)]),
        unit: float_at(rungs, first + comptime![field!(Rung, unit)]),
        zoom: float_at(rungs, first + comptime![field!(Rung, zoom)]),
        points: rungs[first + comptime![field!(Rung, points)]],
        length: rungs[first + comptime![field!(Rung, length)]],
        per_count: float_at(rungs, first + comptime![field!(Rung, per_count)]),
        radius: float_at(rungs, first + comptime![field!(Rung, radius)]),
        threshold: float_at(rungs, first + comptime![field!(Rung, threshold)]),
    }
}

#[cube]
fn scene_under(pyramid: &[u32], words: &[u32], rung: &Rung, place: &[f32], point: u32) -> f32 {
    let x = float_at(words, (rung.points + point) as usize);
    let y = float_at(words, (rung.points + rung.length + point) as usize);
    scene_at(pyramid, &rung.scene, place[0] + place[2] * x - place[3] * y, place[1] + place[3] * x + place[2] * y)
}

#[cube]
fn sum_points(pyramid: &[u32], words: &[u32], rung: &Rung, state: &[f32], sums: &mut [f32]) {
    let mut shares = Shared::<[f32]>::new_slice(SUMS * (THREADS + 1));
    let mut totals = Shared::<[f32]>::new_slice(SUMS);
    let (left, top, cosine, sine) = placement(state, rung);
    let mut place = Array::<f32>::new(4usize);
    place[0] = left;
    place[1] = top;
    place[2] = cosine;
    place[3] = sine;
    #[unroll]
    for sum in 0..SUMS {
        sums[sum] = 0.0;
    }
    let origin = scene_under(pyramid, words, rung, place.as_slice(), 0u32);
    for point in range_stepped(UNIT_POS, rung.length, REFINE_THREADS) {
        let one = float_at(words, (rung.points + 2 * rung.length + point) as usize);
        let value = (scene_under(pyramid, words, rung, place.as_slice(), point) - origin) * one;
        sums[0] = fma(value, value, sums[0]);
        sums[1] += value;
        #[unroll]
        for sum in 2..SUMS {
            let weight = float_at(words, (rung.points + (sum as u32 + 1) * rung.length + point) as usize);
            sums[sum] = fma(value, weight, sums[sum]);
        }
    }
    #[unroll]
    for sum in 0..SUMS {
        shares[sum * (THREADS + 1) + UNIT_POS as usize] = sums[sum];
    }
    sync_cube();
    if UNIT_POS < SUMS as u32 {
        let mut total = 0.0f32;
        #[unroll]
        for thread in 0..THREADS {
            total += shares[UNIT_POS as usize * (THREADS + 1) + thread];
        }
        totals[UNIT_POS as usize] = total;
    }
    sync_cube();
    #[unroll]
    for sum in 0..SUMS {
        sums[sum] = totals[sum];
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
    let mut sums = Array::<f32>::new(SUMS);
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
        outcome = advance(state.as_mut_slice(), sums.as_slice(), &rung, &args.limits);
        index += u32::cast_from(outcome == PASSED);
    }
    if outcome == PASSED && UNIT_POS == 0 {
        let guess = Guess { x: state[X], y: state[Y], angle: state[ANGLE], scale: state[SCALE], score: state[SCORE] };
        append(survivors, 0xffff_ffffu32, &guess);
    }
}
