//! A cube sums the products of a piece.

use cubecl::prelude::*;

use super::{float_at, plane_at, products};
use crate::features::gpu::registry::Pixels;
use crate::features::kernels::pixels::brightness;
use crate::find::gpu::registry::MEASURE_THREADS;
use crate::find::method::{CROSS_PAIRS, PRODUCTS, Piece, TERMS, cell, cross_pair, template_place, template_terms};
use crate::records::field;

#[cube]
fn piece_at(pieces: &[u32], index: u32) -> Piece {
    let first = index as usize * comptime![size_of::<Piece>() / 4];
    Piece {
        left: pieces[first + comptime![field!(Piece, left)]],
        top: pieces[first + comptime![field!(Piece, top)]],
        width: pieces[first + comptime![field!(Piece, width)]],
        height: pieces[first + comptime![field!(Piece, height)]],
        anchor_x: pieces[first + comptime![field!(Piece, anchor_x)]],
        anchor_y: pieces[first + comptime![field!(Piece, anchor_y)]],
        template: plane_at(pieces, first + comptime![field!(Piece, template)]),
        u: float_at(pieces, first + comptime![field!(Piece, u)]),
        v: float_at(pieces, first + comptime![field!(Piece, v)]),
        u_step: float_at(pieces, first + comptime![field!(Piece, u_step)]),
        v_step: float_at(pieces, first + comptime![field!(Piece, v_step)]),
        pivot_x: float_at(pieces, first + comptime![field!(Piece, pivot_x)]),
        pivot_y: float_at(pieces, first + comptime![field!(Piece, pivot_y)]),
        per_radius: float_at(pieces, first + comptime![field!(Piece, per_radius)]),
    }
}

#[cube]
pub fn measure(
    cube: u32,
    image: &[u32],
    words: &[u32],
    pieces: &[u32],
    totals: &mut [f32],
    status: &mut [Atomic<u32>],
    args: &Pixels,
) {
    let piece = piece_at(pieces, cube);
    let origin = brightness(image, status, args, piece.anchor_x, piece.anchor_y);
    let mut sums = Array::<f32>::new(PRODUCTS);
    products::clear(sums.as_mut_slice());
    for pixel in range_stepped(UNIT_POS, piece.width * piece.height, MEASURE_THREADS) {
        let x = pixel % piece.width;
        let y = pixel / piece.width;
        let (u, v) = template_place(&piece, x as f32, y as f32);
        let (index, _, _) = cell(&piece.template, u, v);
        let mut cross = Array::<u32>::new(2 * CROSS_PAIRS);
        #[unroll]
        for tap in 0..2 * CROSS_PAIRS {
            cross[tap] = words[cross_pair(index, piece.template.pitch, comptime![tap as u32 / 2]) as usize + tap % 2];
        }
        let (weight, value, across, down, turn, growth) = template_terms(&piece, x as f32, y as f32, cross.as_slice());
        let mut own = Array::<f32>::new(TERMS);
        own[0] = 1.0;
        own[1] = value;
        own[2] = across;
        own[3] = down;
        own[4] = turn;
        own[5] = growth;
        own[6] = brightness(image, status, args, piece.left + x, piece.top + y) - origin;
        products::add(sums.as_mut_slice(), own.as_slice(), weight);
    }
    let total = products::total(sums.as_slice(), MEASURE_THREADS as usize);
    if UNIT_POS < PRODUCTS as u32 {
        totals[cube as usize * PRODUCTS + UNIT_POS as usize] = total;
    }
}
