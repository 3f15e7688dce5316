//! A node's test on a vector of neighbouring windows.

use std::marker::PhantomData;

use bytemuck::Pod;
use fearless_simd::prelude::*;

use super::tile::{FACTOR_PITCH, LANES, Tile};
use crate::cascade::model::Fixed;
use crate::cascade::program::{Corners, HaarNode, LbpNode};

/// The windows from one on. Those past the end of the row give meaningless answers.
#[derive(Clone, Copy)]
pub struct Windows<'a, S: Simd> {
    simd: S,
    first_corner: *const i32,
    factors: S::f32s,
    tile: PhantomData<&'a Tile<'a>>,
}

impl<'a, S: Simd> Windows<'a, S> {
    #[inline(always)]
    pub fn at(simd: S, tile: &'a Tile, column: usize, row: usize) -> Self {
        let layout = &tile.program.layout;
        assert!(column < layout.columns && row < layout.rows && S::i32s::LEN <= LANES);
        let factors = S::f32s::from_slice(simd, &tile.factors[row * FACTOR_PITCH + column..][..S::f32s::LEN]);
        Self {
            simd,
            first_corner: tile.sums[row * layout.pitch + column..].as_ptr().cast(),
            factors,
            tile: PhantomData,
        }
    }

    /// # Safety
    /// The offset comes from the tile's program.
    #[inline(always)]
    unsafe fn corner(&self, offset: usize) -> S::i32s {
        // SAFETY: the reader keeps features inside the window, and the layout holds each window whole. A vector more follows.
        S::i32s::from_slice(self.simd, unsafe {
            std::slice::from_raw_parts(self.first_corner.add(offset), S::i32s::LEN)
        })
    }

    /// # Safety
    /// As for [`corner`](Self::corner).
    #[inline(always)]
    unsafe fn box_sum(&self, [a, b, c, d]: Corners) -> S::f32s {
        // SAFETY: the caller's.
        unsafe { self.corner(a.into()) - self.corner(b.into()) - self.corner(c.into()) + self.corner(d.into()) }
            .to_float()
    }
}

pub trait Feature: Pod {
    fn gain(&self) -> Fixed;

    /// # Safety
    /// The node is from the program of the windows' tile.
    unsafe fn goes_left<S: Simd>(&self, windows: &Windows<S>) -> S::mask32s;
}

impl Feature for HaarNode {
    #[inline(always)]
    fn gain(&self) -> Fixed {
        self.gain
    }

    #[inline(always)]
    unsafe fn goes_left<S: Simd>(&self, windows: &Windows<S>) -> S::mask32s {
        let (boxes, weights) = (&self.boxes, &self.weights);
        // SAFETY: the caller's.
        let value = unsafe {
            let value = windows.box_sum(boxes[0]) * weights[0] + windows.box_sum(boxes[1]) * weights[1];
            if weights[2] == 0.0 { value } else { value + windows.box_sum(boxes[2]) * weights[2] }
        };
        (value * windows.factors).simd_lt(self.threshold)
    }
}

impl Feature for LbpNode {
    #[inline(always)]
    fn gain(&self) -> Fixed {
        self.gain
    }

    /// The code's bits run clockwise from the top left cell, the highest first. Three pick a word of the set.
    #[inline(always)]
    unsafe fn goes_left<S: Simd>(&self, windows: &Windows<S>) -> S::mask32s {
        let zero = S::i32s::splat(windows.simd, 0);
        let (mut cells, mut above) = ([[zero; 3]; 4], [zero; 3]);
        for (cells, &row) in cells.iter_mut().zip(&self.rows) {
            let mut corners = [zero; 4];
            for (corner, &column) in corners.iter_mut().zip(&self.columns) {
                // SAFETY: the caller's.
                *corner = unsafe { windows.corner(usize::from(row) + usize::from(column)) };
            }
            for column in 0..3 {
                let strip = corners[column + 1] - corners[column];
                (cells[column], above[column]) = (strip - above[column], strip);
            }
        }
        let [_, top, [left, centre, right], bottom] = cells;
        let mut words = [zero; 8];
        for (word, &value) in words.iter_mut().zip(&self.set) {
            *word = S::i32s::splat(windows.simd, value);
        }
        for (cell, half) in top.into_iter().zip([4, 2, 1]) {
            let is_darker = cell.simd_lt(centre);
            for index in 0..half {
                words[index] = is_darker.select(words[index], words[index + half]);
            }
        }
        // Shifting by the other five bits, inverted, brings the code's bit to the sign.
        let mut shift = zero;
        for (cell, bit) in [right, bottom[2], bottom[1], bottom[0], left].into_iter().zip([16, 8, 4, 2, 1]) {
            shift = cell.simd_lt(centre).select(shift | bit, shift);
        }
        (words[0] << shift).simd_lt(0)
    }
}
