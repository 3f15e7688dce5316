//! Separable Gaussian blur of a few rows. Every pixel takes the same operations in the same order, wherever it lies
//! in a tile, so results do not depend on the tiling.

use fearless_simd::prelude::*;

/// Rows made at once. They share the loads of the vertical pass.
pub const ROWS: usize = 4;
/// Rows are processed in whole steps of at most this many floats.
pub const COLUMN_STEP: usize = VECTORS * 16;
/// Vectors of a row that the horizontal pass makes at once.
const VECTORS: usize = 8;

/// Mirrors an index about the first and last pixels, as often as it takes.
#[inline(always)]
pub fn reflect(index: isize, length: usize) -> usize {
    if (0..length as isize).contains(&index) {
        return index as usize;
    }
    let period = 2 * (length - 1);
    let phase = index.unsigned_abs() % period;
    phase.min(period - phase)
}

fn between_pitch(width: usize, radius: usize) -> usize {
    width.next_multiple_of(COLUMN_STEP) + 2 * radius.next_multiple_of(16)
}

/// The floats that [`blur_rows`] needs between its passes.
pub fn between_floats(width: usize, radius: usize) -> usize {
    ROWS * between_pitch(width, radius)
}

/// # Safety
/// `values[index..]` holds a whole vector.
#[inline(always)]
unsafe fn load<S: Simd>(simd: S, values: &[f32], index: usize) -> S::f32s {
    // SAFETY: the caller's.
    S::f32s::from_slice(simd, unsafe { values.get_unchecked(index..index + S::f32s::LEN) })
}

/// Blurs the rows of `source` that start at `sources`, `ROWS + 2 * radius` of them, into those of `target` that
/// start at `targets`.
#[inline(always)]
#[expect(clippy::too_many_arguments)]
pub fn blur_rows<S: Simd>(
    simd: S,
    taps: &[f32],
    source: &[f32],
    sources: &[usize],
    between: &mut [f32],
    target: &mut [f32],
    targets: [usize; ROWS],
    width: usize,
) {
    let radius = taps.len() - 1;
    let (pitch, pad) = (between_pitch(width, radius), radius.next_multiple_of(16));
    blur_down(simd, taps, source, sources, &mut between[pad..], pitch, width);
    let kernel: Vec<f32> = taps.iter().rev().chain(&taps[1..]).copied().collect();
    for (row, start) in between.chunks_exact_mut(pitch).zip(targets) {
        for distance in 1..=radius {
            row[pad - distance] = row[pad + reflect(-(distance as isize), width)];
            row[pad + width - 1 + distance] = row[pad + reflect((width - 1 + distance) as isize, width)];
        }
        blur_across(simd, &kernel, &row[pad - radius..], &mut target[start..], width);
    }
}

/// A vector of columns of four output rows. Tap `d` weighs the sum of the two rows `d` away; going to the next tap,
/// those rows shift by one output, so a tap costs two loads for all four.
struct Columns<S: Simd> {
    above: [S::f32s; ROWS],
    below: [S::f32s; ROWS],
    sums: [S::f32s; ROWS],
}

impl<S: Simd> Columns<S> {
    #[inline(always)]
    fn add_tap(&mut self, tap: f32, top: S::f32s, bottom: S::f32s) {
        self.above = [top, self.above[0], self.above[1], self.above[2]];
        self.below = [self.below[1], self.below[2], self.below[3], bottom];
        for row in 0..ROWS {
            self.sums[row] = (self.above[row] + self.below[row]).mul_add(tap, self.sums[row]);
        }
    }
}

#[inline(always)]
fn blur_down<S: Simd>(
    simd: S,
    taps: &[f32],
    source: &[f32],
    rows: &[usize],
    target: &mut [f32],
    pitch: usize,
    width: usize,
) {
    let (radius, lanes) = (taps.len() - 1, S::f32s::LEN);
    assert!(rows.iter().all(|row| row + width.next_multiple_of(lanes) <= source.len()));
    let centre: [usize; ROWS] = std::array::from_fn(|row| rows[radius + row]);
    let steps: Vec<_> = (1..=radius).map(|d| (taps[d], rows[radius - d], rows[radius + ROWS - 1 + d])).collect();
    // Four taps at a time bring the rows back to their registers.
    let (fours, rest) = steps.as_chunks::<4>();
    for x in (0..width).step_by(lanes) {
        // SAFETY: asserted above for every row.
        unsafe {
            let mut own = [S::f32s::splat(simd, 0.0); ROWS];
            for row in 0..ROWS {
                own[row] = load(simd, source, centre[row] + x);
            }
            let mut columns = Columns::<S> { above: own, below: own, sums: own };
            for sum in &mut columns.sums {
                *sum *= taps[0];
            }
            for four in fours {
                for &(tap, top, bottom) in four {
                    columns.add_tap(tap, load(simd, source, top + x), load(simd, source, bottom + x));
                }
            }
            for &(tap, top, bottom) in rest {
                columns.add_tap(tap, load(simd, source, top + x), load(simd, source, bottom + x));
            }
            for (row, sum) in columns.sums.iter().enumerate() {
                sum.store_slice(&mut target[row * pitch + x..][..lanes]);
            }
        }
    }
}

/// `source` starts a radius before the first pixel.
///
/// Unaligned loads are the bottleneck. Taps a whole vector apart read the same vectors for neighbouring outputs, so
/// they are applied together.
#[inline(always)]
fn blur_across<S: Simd>(simd: S, kernel: &[f32], source: &[f32], target: &mut [f32], width: usize) {
    match kernel.len() / S::f32s::LEN % 4 {
        0 => blur_across_with::<S, 0, 1>(simd, kernel, source, target, width),
        1 => blur_across_with::<S, 1, 2>(simd, kernel, source, target, width),
        2 => blur_across_with::<S, 2, 3>(simd, kernel, source, target, width),
        _ => blur_across_with::<S, 3, 4>(simd, kernel, source, target, width),
    }
}

/// Taps go in sets of four while they last. The rest make sets of `MORE`, then of `FEWER`.
#[inline(always)]
fn blur_across_with<S: Simd, const FEWER: usize, const MORE: usize>(
    simd: S,
    kernel: &[f32],
    source: &[f32],
    target: &mut [f32],
    width: usize,
) {
    let lanes = S::f32s::LEN;
    let (width, rest) = (width.next_multiple_of(VECTORS * lanes), kernel.len() / (4 * lanes) * 4 * lanes);
    let split = rest + kernel.len() % lanes;
    assert!(width + kernel.len() - 1 <= source.len());
    for x in (0..width).step_by(VECTORS * lanes) {
        let mut sums = [S::f32s::splat(simd, 0.0); VECTORS];
        // SAFETY: every tap is in the kernel, and the last load is that of the last output's last tap, asserted above.
        unsafe {
            for set in 0..rest / 4 {
                add_taps::<S, 4>(simd, kernel, set / lanes * 4 * lanes + set % lanes, source, x, &mut sums);
            }
            for first in rest..split {
                add_taps::<S, MORE>(simd, kernel, first, source, x, &mut sums);
            }
            for first in split..rest + lanes {
                add_taps::<S, FEWER>(simd, kernel, first, source, x, &mut sums);
            }
        }
        let target = &mut target[x..x + VECTORS * lanes];
        for (vector, sum) in sums.iter().enumerate() {
            sum.store_slice(&mut target[vector * lanes..][..lanes]);
        }
    }
}

/// Adds `TAPS` taps that are a vector apart, from tap `first`, to the outputs from `x`.
///
/// # Safety
/// The kernel has those taps, and `source` their pixels.
#[inline(always)]
unsafe fn add_taps<S: Simd, const TAPS: usize>(
    simd: S,
    kernel: &[f32],
    first: usize,
    source: &[f32],
    x: usize,
    sums: &mut [S::f32s; VECTORS],
) {
    for tap in 0..TAPS {
        // SAFETY: the caller's. The compiler merges the loads that taps share.
        unsafe {
            let weight = *kernel.get_unchecked(first + tap * S::f32s::LEN);
            for (vector, sum) in sums.iter_mut().enumerate() {
                *sum = load(simd, source, x + first + (vector + tap) * S::f32s::LEN).mul_add(weight, *sum);
            }
        }
    }
}
