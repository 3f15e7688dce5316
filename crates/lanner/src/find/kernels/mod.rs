//! The kernels of the search.

#![allow(clippy::needless_range_loop, clippy::cast_abs_to_unsigned, reason = "kernels lack the alternatives")]

pub mod measure;
pub mod peaks;
mod products;
pub mod pyramid;
pub mod refine;
pub mod search;

use cubecl::prelude::*;

use super::method::Guess;
use super::pyramid::Plane;

const GUESS_WORDS: usize = size_of::<Guess>() / 4;

#[cube]
fn plane_at(table: &[u32], word: usize) -> Plane {
    Plane { first: table[word], pitch: table[word + 1], width: table[word + 2], height: table[word + 3] }
}

#[cube]
fn float_at(table: &[u32], word: usize) -> f32 {
    f32::reinterpret(table[word])
}

/// Adds to a list that starts with its length. The host orders it.
#[cube]
fn append(list: &mut [Atomic<u32>], capacity: u32, guess: &Guess) {
    let slot = list[0].fetch_add(1u32);
    if slot < capacity {
        let first = (slot as usize + 1) * GUESS_WORDS;
        list[first].store(u32::reinterpret(guess.x));
        list[first + 1].store(u32::reinterpret(guess.y));
        list[first + 2].store(u32::reinterpret(guess.angle));
        list[first + 3].store(u32::reinterpret(guess.scale));
        list[first + 4].store(u32::reinterpret(guess.score));
    }
}
