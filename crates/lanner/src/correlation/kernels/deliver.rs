//! The end of every kernel that adds to the numerators. The last of them makes the scores.

use cubecl::prelude::*;

use crate::correlation::gpu::registry::{Delivery, HAS_DOUBT};
use crate::correlation::score::{is_in_doubt, score};

/// Takes the first `valid` of `count` sums of products. They are at (x, y) and then in steps of (dx, dy).
#[cube]
pub fn deliver_products(
    sums: &Array<f32>,
    #[comptime] count: usize,
    valid: u32,
    x: u32,
    y: u32,
    dx: u32,
    dy: u32,
    energies: &[f32],
    map: &mut [f32],
    status: &mut [u32],
    to: &Delivery,
) {
    let first = to.start + y * to.pitch + x * to.stride;
    let step = dy * to.pitch + dx * to.stride;
    let mut values = Array::<f32>::new(count);
    #[unroll]
    for index in 0..count {
        values[index] = sums[index] * to.factor;
    }
    // All loads come before the first store, so that they overlap.
    if to.adds != 0 {
        #[unroll]
        for index in 0..count {
            values[index] += map[select((index as u32) < valid, first + index as u32 * step, to.start) as usize];
        }
    }
    if to.finishes != 0 && to.scoring.is_normed != 0 {
        let mut has_doubt = false;
        #[unroll]
        for index in 0..count {
            let place = (y + index as u32 * dy) * to.width + x + index as u32 * dx;
            let energy = energies[select((index as u32) < valid, place, 0u32) as usize];
            has_doubt |= is_in_doubt(energy, &to.scoring);
            values[index] = score(values[index], energy, &to.scoring);
        }
        if has_doubt {
            status[HAS_DOUBT] = 1;
        }
    } else if to.finishes != 0 && to.scoring.is_normed == 0 {
        #[unroll]
        for index in 0..count {
            values[index] = score(values[index], 0.0f32, &to.scoring);
        }
    }
    #[unroll]
    for index in 0..count {
        if (index as u32) < valid {
            map[(first + index as u32 * step) as usize] = values[index];
        }
    }
}

/// Takes one window's terms, of which a kernel may bring only one.
#[cube]
pub fn deliver_terms(
    own_numerator: f32,
    own_energy: f32,
    has_numerator: bool,
    x: u32,
    y: u32,
    energies: &mut [f32],
    map: &mut [f32],
    to: &Delivery,
) {
    let place = (to.start + y * to.pitch + x * to.stride) as usize;
    let packed = (y * to.width + x) as usize;
    let mut numerator = own_numerator;
    let mut energy = own_energy;
    if to.adds != 0 && has_numerator {
        numerator += map[place];
    }
    if to.adds_energy != 0 && to.scoring.is_normed != 0 {
        energy += energies[packed];
    }
    if to.finishes != 0 {
        numerator = score(numerator, energy, &to.scoring);
    } else if to.scoring.is_normed != 0 {
        energies[packed] = energy;
    }
    if has_numerator {
        map[place] = numerator;
    }
}
