//! Sums the products of a piece, a row at a time.

use fearless_simd::prelude::*;

use crate::array::Rows;
use crate::find::method::{PRODUCTS, Piece, TERMS, terms};
use crate::find::polish::{MAX_PIECE_WIDTH, Products};

#[inline(always)]
pub fn products<S: Simd>(simd: S, window: Rows, words: &[u32], piece: &Piece) -> Products {
    let (width, lanes, level) = (piece.width as usize, S::f32s::LEN, simd.level());
    let padded = width.next_multiple_of(16).min(MAX_PIECE_WIDTH);
    let mut origin = [0.0];
    window.read_gray(level, piece.anchor_x as usize, piece.anchor_y as usize, &mut origin);
    // The weights stand in the place of the first term, which is 1.
    let (mut rows, mut sums) = ([[0.0; MAX_PIECE_WIDTH]; TERMS], [S::f32s::splat(simd, 0.0); PRODUCTS]);
    assert!(!words.is_empty());
    for y in 0..piece.height {
        let [weights, values, across, down, turns, growths, scene] = &mut rows;
        for x in 0..padded {
            (weights[x], values[x], across[x], down[x], turns[x], growths[x]) =
                terms(words, piece, x as i32 as f32, y as f32);
        }
        weights[width..padded].fill(0.0);
        window.read_gray(level, piece.left as usize, (piece.top + y) as usize, &mut scene[..width]);
        for first in (0..width).step_by(lanes) {
            let mut own = [S::f32s::splat(simd, 0.0); TERMS];
            for (term, row) in own.iter_mut().zip(&rows) {
                *term = S::f32s::from_slice(simd, &row[first..][..lanes]);
            }
            own[TERMS - 1] -= origin[0];
            let (weight, mut index) = (std::mem::replace(&mut own[0], S::f32s::splat(simd, 1.0)), 0);
            for row in 0..TERMS {
                let weighted = own[row] * weight;
                for other in &own[row..] {
                    sums[index] = weighted.mul_add(*other, sums[index]);
                    index += 1;
                }
            }
        }
    }
    let mut totals = [0.0; PRODUCTS];
    for (total, sum) in totals.iter_mut().zip(sums) {
        *total = sum.reduce_sum();
    }
    totals
}
