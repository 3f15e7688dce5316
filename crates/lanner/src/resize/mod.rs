//! Bilinear resizing of bytes, as by OpenCV's `INTER_LINEAR_EXACT`: weights in 256ths, and one rounding at the end.
//!
//! A *tap* says how a pixel of the copy is made along one axis: the index of the first of two pixels, above the weight of
//! the second.

pub mod cpu;
pub mod gpu;
#[cfg(feature = "kernel-source")]
mod kernel;

use std::ops::Range;

pub const TAP_SHIFT: u32 = 9;

/// From a length of 2 to 2^22, to another.
#[derive(Clone, Copy)]
pub struct Axis {
    pub from: usize,
    pub to: usize,
}

impl Axis {
    /// The taps of some pixels of the copy, counted from the source's pixel `origin`.
    #[inline(always)]
    pub fn taps(self, pixels: Range<usize>, origin: usize) -> impl Iterator<Item = u32> {
        let (last, ratio) = (self.from as i32 - 1, 1.0 / (self.to as f64 / self.from as f64));
        (pixels.start as i32..pixels.end as i32).map(move |pixel| {
            // Adding 2^52 leaves the nearest integer, ties to even, in the low bits.
            let steps =
                ((ratio * (f64::from(pixel) + 0.5) - 0.5).max(0.0) * 256.0 + (1u64 << 52) as f64).to_bits() as i32;
            let first = (steps >> 8).min(last - 1);
            ((first - origin as i32) << TAP_SHIFT | (steps - (first << 8)).min(256)) as u32
        })
    }

    /// The source's pixels from the first that these blend to the last.
    pub fn sources(self, pixels: &Range<usize>) -> Range<usize> {
        let first = |pixel| (self.taps(pixel..pixel + 1, 0).sum::<u32>() >> TAP_SHIFT) as usize;
        first(pixels.start)..first(pixels.end - 1) + 2
    }
}
