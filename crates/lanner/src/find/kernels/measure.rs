//! A cube sums the products of a piece.

use cubecl::prelude::*;

use super::{float_at, plane_at};
use crate::features::gpu::registry::Pixels;
use crate::features::kernels::pixels::brightness;
use crate::find::gpu::registry::MEASURE_THREADS;
use crate::find::method::{PRODUCTS, Piece, TERMS, terms};
use crate::records::field;

const THREADS: usize = MEASURE_THREADS as usize;
/// Threads that add up one product.
const ADDERS: usize = 4;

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
    products: &mut [f32],
    status: &mut [Atomic<u32>],
    args: &Pixels,
) {
    let piece = piece_at(pieces, cube);
    let origin = brightness(image, status, args, piece.anchor_x, piece.anchor_y);
    let mut sums = Array::<f32>::new(PRODUCTS);
    #[unroll]
    for index in 0..PRODUCTS {
        sums[index] = 0.0;
    }
    for pixel in range_stepped(UNIT_POS, piece.width * piece.height, MEASURE_THREADS) {
        let x = pixel % piece.width;
        let y = pixel / piece.width;
        let (weight, value, across, down, turn, growth) = terms(words, &piece, x as f32, y as f32);
        let mut own = Array::<f32>::new(TERMS);
        own[0] = 1.0;
        own[1] = value;
        own[2] = across;
        own[3] = down;
        own[4] = turn;
        own[5] = growth;
        own[6] = brightness(image, status, args, piece.left + x, piece.top + y) - origin;
        #[unroll]
        for row in 0..TERMS {
            let weighted = own[row] * weight;
            #[unroll]
            for column in row..TERMS {
                let index = comptime![row * (2 * TERMS - row - 1) / 2 + column];
                sums[index] = fma(weighted, own[column], sums[index]);
            }
        }
    }

    let mut shares = Shared::<[f32]>::new_slice(PRODUCTS * (THREADS + ADDERS));
    let mut partials = Shared::<[f32]>::new_slice(PRODUCTS * ADDERS);
    let thread = UNIT_POS as usize;
    #[unroll]
    for index in 0..PRODUCTS {
        shares[index * (THREADS + ADDERS) + thread] = sums[index];
    }
    sync_cube();
    if thread < PRODUCTS * ADDERS {
        let mut partial = 0.0f32;
        #[unroll]
        for step in 0..THREADS / ADDERS {
            partial += shares[thread / ADDERS * (THREADS + ADDERS) + thread % ADDERS + step * ADDERS];
        }
        partials[thread] = partial;
    }
    sync_cube();
    if thread < PRODUCTS {
        let first = thread * ADDERS;
        products[cube as usize * PRODUCTS + thread] =
            partials[first] + partials[first + 1] + (partials[first + 2] + partials[first + 3]);
    }
}
