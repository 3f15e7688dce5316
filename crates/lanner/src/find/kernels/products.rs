//! Sums the products of the terms of a fit over a cube.

use cubecl::prelude::*;

use crate::find::method::{PRODUCTS, TERMS};

#[cube]
pub fn clear(sums: &mut [f32]) {
    #[unroll]
    for index in 0..PRODUCTS {
        sums[index] = 0.0;
    }
}

#[cube]
pub fn add(sums: &mut [f32], terms: &[f32], weight: f32) {
    #[unroll]
    for row in 0..TERMS {
        let weighted = terms[row] * weight;
        #[unroll]
        for column in row..TERMS {
            let index = comptime![row * (2 * TERMS - row - 1) / 2 + column];
            sums[index] = fma(weighted, terms[column], sums[index]);
        }
    }
}

/// Gives each of the first threads the total of one product.
#[cube]
pub fn total(sums: &[f32], #[comptime] threads: usize) -> f32 {
    let mut shares = Shared::<[f32]>::new_slice(comptime![PRODUCTS * (threads + 1)]);
    #[unroll]
    for index in 0..PRODUCTS {
        shares[comptime![index * (threads + 1)] + UNIT_POS as usize] = sums[index];
    }
    sync_cube();
    let mut total = 0.0f32;
    if UNIT_POS < PRODUCTS as u32 {
        #[unroll]
        for thread in 0..threads {
            total += shares[UNIT_POS as usize * comptime![threads + 1] + thread];
        }
    }
    total
}
