//! Sums the products of a piece, a row at a time.

use fearless_simd::prelude::*;

use super::pairs::Pairs;
use super::products::Sums;
use crate::array::Rows;
use crate::find::gauge::{MAX_PIECE_WIDTH, Products};
use crate::find::method::{CROSS_PAIRS, Piece, TERMS, cell, cross_pair, template_place, template_terms};

#[inline(always)]
pub fn products<S: Simd>(simd: S, window: Rows, words: &[u32], piece: &Piece) -> Products {
    let (width, level, mut origin) = (piece.width as usize, simd.level(), [0.0]);
    let padded = width.next_multiple_of(16).min(MAX_PIECE_WIDTH);
    window.read_gray(level, piece.anchor_x as usize, piece.anchor_y as usize, &mut origin);
    let (mut rows, mut sums) = ([[0.0; MAX_PIECE_WIDTH]; TERMS], Sums::new(simd));
    let (mut cross, pitch) = (Pairs::<CROSS_PAIRS>::new(), piece.template.pitch);
    let offsets = std::array::from_fn(|pair| cross_pair(pitch, pitch, pair as u32));
    for y in 0..piece.height {
        let [weights, values, across, down, turns, growths, scene] = &mut rows;
        window.read_gray(level, piece.left as usize, (piece.top + y) as usize, &mut scene[..width]);
        scene[..width].iter_mut().for_each(|value| *value -= origin[0]);
        for (x, index) in (0..padded as i32).zip(&mut cross.indices) {
            let (u, v) = template_place(piece, x as f32, y as f32);
            *index = cell(&piece.template, u, v).0 - pitch;
        }
        cross.fetch(words, offsets, width);
        for x in 0..padded {
            (weights[x], values[x], across[x], down[x], turns[x], growths[x]) =
                template_terms(piece, x as i32 as f32, y as f32, cross.of(x).as_flattened());
        }
        weights[width..padded].fill(0.0);
        sums.add([weights, values, across, down, turns, growths, scene], width);
    }
    sums.totals()
}
