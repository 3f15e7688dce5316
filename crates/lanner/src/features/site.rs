//! Keypoints with the places that order them. The CPU and the kernels run this same code.

use bytemuck::{Pod, Zeroable};
#[cfg(feature = "kernel-source")]
use cubecl::prelude::*;

use super::Keypoint;

pub const TAG_BITS: u32 = 8;
pub const ROW_BITS: u32 = 22;

/// The level, row and column where a keypoint was found. Results are in this order.
///
/// Below those is a tag: FAST's score, or whether the Laplacian is negative.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(transparent)]
pub struct Place(pub u64);

#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn low_word(x: u32, tag: u32) -> u32 {
    x << TAG_BITS | tag
}

#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn high_word(level: u32, y: u32) -> u32 {
    level << ROW_BITS | y
}

/// The level, column and row in a place's words.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn split_words(low: u32, high: u32) -> (u32, u32, u32) {
    (high >> ROW_BITS, low >> TAG_BITS, high % (1u32 << ROW_BITS))
}

impl Place {
    pub fn new(level: usize, [x, y]: [usize; 2], tag: u8) -> Self {
        Self(u64::from(high_word(level as u32, y as u32)) << 32 | u64::from(low_word(x as u32, tag.into())))
    }

    pub fn level_and_pixel(self) -> (usize, [usize; 2]) {
        let (level, x, y) = split_words(self.0 as u32, (self.0 >> 32) as u32);
        (level as usize, [x as usize, y as usize])
    }

    pub fn tag(self) -> u8 {
        self.0 as u8
    }
}

/// A keypoint that is not yet described.
#[derive(Clone, Copy, Default)]
pub struct Site {
    pub place: Place,
    pub keypoint: Keypoint,
}
