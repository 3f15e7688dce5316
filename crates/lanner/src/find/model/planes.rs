//! A template's pyramid. A pixel of a coarse level counts only if the background has next to no part in it.

use std::ops::Range;

use fearless_simd::{Level, dispatch};

use crate::find::cutout::Cutout;
use crate::find::method::{counts, value_of};
use crate::find::pyramid::{PAD, Plane, halve};

/// The share of a coarse pixel that must come from pixels that count, and the distance in coarse pixels from a straight
/// edge that gives it.
const MIN_COVERAGE: f32 = 0.98;
const INSET: f32 = 1.2;
/// A level with fewer pixels is of no use.
const MIN_AREA: usize = 12;

/// Values times their coverage, and the coverage if there is a mask. Both are padded.
struct Blurred {
    plane: Plane,
    values: Vec<f32>,
    coverage: Option<Vec<f32>>,
}

impl Blurred {
    fn halving(
        size: [usize; 2],
        values: impl FnMut(usize, &mut [f32]),
        coverage: Option<impl FnMut(usize, &mut [f32])>,
    ) -> Self {
        fn halved(size: [usize; 2], plane: Plane, read: impl FnMut(usize, &mut [f32])) -> Vec<f32> {
            let mut target = vec![0.0; plane.words().len()];
            halve(Level::new(), size, 0, &mut target, read);
            target
        }
        let plane = Plane::new(0, size.map(|side| side.div_ceil(2)));
        Self { plane, values: halved(size, plane, values), coverage: coverage.map(|read| halved(size, plane, read)) }
    }

    fn halved<'a>(&'a self) -> Self {
        let rows = |all: &'a Vec<f32>| move |y, row: &mut [f32]| row.copy_from_slice(&all[self.plane.row(y)]);
        Self::halving(self.plane.size(), rows(&self.values), self.coverage.as_ref().map(rows))
    }
}

#[inline(always)]
fn pixel(value: f32, is_counted: bool) -> u32 {
    (value.to_bits() | 1) * u32::from(is_counted)
}

fn append(words: &mut Vec<u32>, size: [usize; 2]) -> Plane {
    let plane = Plane::new(words.len(), size);
    words.resize(plane.words().end, 0);
    plane
}

/// The words of the first plane or of all, and where they lie. Values are from -1 to 1.
pub fn build(cutout: &Cutout, has_levels: bool) -> (Vec<u32>, Vec<Plane>) {
    let ([xs, ys], simd) = (cutout.bounds(), Level::new());
    let size = [xs.len(), ys.len()];
    let mut words = Vec::with_capacity((size[0] + 2 * PAD) * (size[1] + 2 * PAD) * 3 / 2 + (1 << 15));
    let base = append(&mut words, size);
    let (offset, gain) = (cutout.first_value(), (cutout.extent.greatest - cutout.extent.least).max(1e-37).recip());
    let all = vec![1; size[0]];
    for y in 0..size[1] {
        let row = &mut words[base.row(y)];
        let flags = cutout.mask.as_ref().map_or(&all[..], |mask| &mask[(ys.start + y) * cutout.size()[0] + xs.start..]);
        cutout.rows().read_gray(simd, xs.start, ys.start + y, bytemuck::cast_slice_mut(row));
        dispatch!(simd, _ => for (word, &flag) in row.iter_mut().zip(flags) {
            *word = pixel((f32::from_bits(*word) - offset) * gain, flag != 0);
        });
    }
    let mut planes = vec![base];
    if !has_levels {
        return (words, planes);
    }

    let values = |y, row: &mut [f32]| {
        dispatch!(simd, _ => row.iter_mut().zip(&words[base.row(y)]).for_each(|(to, &word)| *to = value_of(word)));
    };
    let coverage = |y, row: &mut [f32]| {
        dispatch!(simd, _ => row.iter_mut().zip(&words[base.row(y)]).for_each(|(to, &word)| *to = counts(word)));
    };
    let mut blurred = Blurred::halving(size, values, cutout.mask.is_some().then_some(coverage));
    while let Some(plane) = append_level(&mut words, &blurred, size.map(|side| inner(side, planes.len()))) {
        planes.push(plane);
        blurred = blurred.halved();
    }
    (words, planes)
}

/// The pixels of a level that are far enough from both ends of a side.
fn inner(side: usize, level: usize) -> Range<usize> {
    let unit = (1 << level) as f32;
    (INSET - 0.5 / unit).ceil() as usize..((side as f32 - 0.5) / unit - INSET + 1.0) as usize
}

fn append_level(words: &mut Vec<u32>, blurred: &Blurred, [xs, ys]: [Range<usize>; 2]) -> Option<Plane> {
    if xs.len() * ys.len() < MIN_AREA {
        return None;
    }
    let (plane, all) = (append(words, blurred.plane.size()), vec![1.0; xs.len()]);
    for y in ys {
        let (row, source) = (&mut words[plane.row(y)][xs.clone()], blurred.plane.row(y).start + xs.start);
        let coverage = blurred.coverage.as_ref().map_or(&all[..], |coverage| &coverage[source..]);
        dispatch!(Level::new(), _ => for ((word, &value), &share) in row.iter_mut().zip(&blurred.values[source..]).zip(coverage) {
            *word = pixel(value / share, share >= MIN_COVERAGE);
        });
    }
    words[plane.words()].iter().filter(|&&word| word != 0).nth(MIN_AREA - 1).map(|_| plane)
}
