//! Resizing row by row on the CPU.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::u8x16;

use super::{Axis, TAP_SHIFT};
use crate::array::Rows;

/// Rows come in whole multiples of this.
const PADDING: usize = 16;

/// Makes the same columns of any row of a copy.
#[derive(Default)]
pub struct Resizer {
    /// The first column that is blended, from which the taps count.
    left: usize,
    taps: Vec<u32>,
    /// If each four pixels blend at most eight: where those start, and the shuffle that pairs them.
    shuffles: Vec<(usize, [u8; 16])>,
    blend: Vec<u16>,
    pairs: Vec<u32>,
    pixels: Vec<u8>,
}

#[inline(always)]
fn split(tap: u32) -> (usize, u32) {
    ((tap >> TAP_SHIFT) as usize, tap % (1 << TAP_SHIFT))
}

impl Resizer {
    /// Sets the columns, for a source that starts at its column `origin`. Gives the padded length of a row.
    #[inline(always)]
    pub fn aim(&mut self, axis: Axis, columns: Range<usize>, origin: usize) -> usize {
        let (sources, count) = (axis.sources(&columns), columns.len().next_multiple_of(PADDING));
        self.left = sources.start - origin;
        self.taps.clear();
        self.taps.extend(axis.taps(columns, sources.start));
        self.taps.resize(count, self.taps[self.taps.len() - 1]);
        self.shuffles.clear();
        for four in self.taps.as_chunks::<4>().0.iter().filter(|_| axis.from <= 2 * axis.to) {
            let first = split(four[0]).0;
            let bytes = four.map(|tap| (0x0302_0100 + 0x0202_0202 * (split(tap).0 - first) as u32).to_le_bytes());
            self.shuffles.push((first, bytemuck::cast(bytes)));
        }
        self.blend.resize(sources.len() + 8, 0);
        self.pairs.resize(count, 0);
        self.pixels.resize(count, 0);
        count
    }

    /// Blends two rows of the source, and then their columns.
    #[inline(always)]
    pub fn row<S: Simd>(&mut self, simd: S, source: Rows, tap: u32) -> &[u8] {
        let (y, weight) = split(tap);
        let sources = source.row::<u8>(y)[self.left..].iter().zip(&source.row::<u8>(y + 1)[self.left..]);
        for (blend, (&upper, &lower)) in self.blend.iter_mut().zip(sources) {
            *blend = u16::from(upper) * (256 - weight as u16) + u16::from(lower) * weight as u16;
        }
        let blend = &self.blend[..];
        for (pairs, (first, shuffle)) in self.pairs.as_chunks_mut::<4>().0.iter_mut().zip(&self.shuffles) {
            let eight = u8x16::from_slice(simd, bytemuck::cast_slice(&blend[*first..first + 8]));
            eight.swizzle_dyn(u8x16::from_slice(simd, shuffle)).store_slice(bytemuck::cast_slice_mut(pairs));
        }
        for (pair, &tap) in self.pairs.iter_mut().zip(&self.taps).skip(4 * self.shuffles.len()) {
            let both = &blend[split(tap).0..split(tap).0 + 2];
            *pair = u32::from(both[0]) | u32::from(both[1]) << 16;
        }
        for (pixel, (&pair, &tap)) in self.pixels.iter_mut().zip(self.pairs.iter().zip(&self.taps)) {
            let (first, second) = ((pair & 0xffff) as i32, (pair >> 16) as i32);
            *pixel = (((first << 8) + (second - first) * split(tap).1 as i32 + (1 << 15)) >> 16) as u8;
        }
        &self.pixels
    }
}
