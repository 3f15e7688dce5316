//! Images of halving size. Pixel `i` of a level is centred on pixel `2 i` of the one before.

use std::ops::Range;

#[cfg(feature = "kernel-source")]
use cubecl::prelude::*;
use fearless_simd::{Level, dispatch};

/// Pixels around a plane, which can be read too. In a scene they repeat its edge.
pub const PAD: usize = 2;
/// Words after the last plane, which a vector may read.
const SLACK: usize = 64;

lanner_gpu::arguments! {
    /// An image of 32-bit words in a buffer.
    pub struct Plane {
        /// The index of pixel (0, 0), and words from row to row.
        pub first: u32,
        pub pitch: u32,
        pub width: u32,
        pub height: u32,
    }
}

impl Plane {
    /// One whose padding begins at word `start`.
    pub fn new(start: usize, [width, height]: [usize; 2]) -> Self {
        let pitch = width + 2 * PAD;
        Self {
            first: (start + PAD * pitch + PAD) as u32,
            pitch: pitch as u32,
            width: width as u32,
            height: height as u32,
        }
    }

    pub fn size(&self) -> [usize; 2] {
        [self.width as usize, self.height as usize]
    }

    pub fn padded_rows(&self) -> Range<usize> {
        0..self.height as usize + 2 * PAD
    }

    /// With the padding.
    pub fn words(&self) -> Range<usize> {
        let start = self.first as usize - PAD * (self.pitch as usize + 1);
        start..start + self.pitch as usize * self.padded_rows().len()
    }

    /// The words of a row, without the padding.
    pub fn row(&self, y: usize) -> Range<usize> {
        let start = self.first as usize + y * self.pitch as usize;
        start..start + self.width as usize
    }
}

/// Where the levels of an image lie in a buffer.
pub struct Pyramid {
    /// The first has no room if the search does not need it.
    pub planes: Vec<Plane>,
    pub has_base: bool,
    pub words: usize,
}

impl Pyramid {
    pub fn new(size: [usize; 2], levels: Range<usize>) -> Self {
        let (mut planes, mut words) = (Vec::new(), 0);
        for level in 0..levels.end {
            let sides = size.map(|side| side.div_ceil(1 << level));
            planes.push(Plane::new(words, sides));
            if levels.contains(&level) {
                words += ((sides[0] + 2 * PAD) * (sides[1] + 2 * PAD)).next_multiple_of(lanner_gpu::ALIGNMENT / 4);
            }
        }
        Self { planes, has_base: levels.contains(&0), words: words + SLACK }
    }
}

/// The binomial filter.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn smoothed(a: f32, b: f32, c: f32, d: f32, e: f32) -> f32 {
    (a + e) * 0.0625 + (b + d) * 0.25 + c * 0.375
}

#[inline(always)]
pub fn repeat_ends(row: &mut [f32], width: usize) {
    let (first, last) = (row[PAD], row[PAD + width - 1]);
    row[..PAD].fill(first);
    row[PAD + width..].fill(last);
}

/// Fills `target` with the padded rows from `first` on of the level after an image of this size, whose rows `read` gives.
pub fn halve(
    level: Level,
    [width, height]: [usize; 2],
    first: usize,
    target: &mut [f32],
    mut read: impl FnMut(usize, &mut [f32]),
) {
    let half = width.div_ceil(2);
    let (mut source, mut ring, mut next) = (vec![0.0; 2 * half + 2 * PAD], vec![0.0; 5 * half], 0);
    for (padded, row) in (first..).zip(target.chunks_exact_mut(half + 2 * PAD)) {
        let centre = 2 * padded.saturating_sub(PAD).min((height - 1) / 2);
        let taps = [0, 1, 2, 3, 4].map(|tap| (centre + tap).saturating_sub(2).min(height - 1));
        for y in next.max(taps[0])..=taps[4] {
            read(y, &mut source[PAD..][..width]);
            repeat_ends(&mut source, width);
            let (pairs, narrow) = (source.as_chunks::<2>().0, &mut ring[y % 5 * half..][..half]);
            dispatch!(level, _ => for (((to, a), b), c) in narrow.iter_mut().zip(pairs).zip(&pairs[1..]).zip(&pairs[2..]) {
                *to = smoothed(a[0], a[1], b[0], b[1], c[0]);
            });
        }
        next = taps[4] + 1;
        let [a, b, c, d, e] = taps.map(|y| &ring[y % 5 * half..][..half]);
        dispatch!(level, _ => for (((((to, &a), &b), &c), &d), &e) in row[PAD..].iter_mut().zip(a).zip(b).zip(c).zip(d).zip(e) {
            *to = smoothed(a, b, c, d, e);
        });
        repeat_ends(row, half);
    }
}
