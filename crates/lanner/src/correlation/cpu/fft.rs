//! Sums of products through the FFT.
//!
//! The weights are real, so two tiles pass as the real and the imaginary part of one. That needs no untangling, which
//! takes a real transform longer than the transform itself. Swapping the two parts turns a forward transform into an
//! inverse one.

use std::sync::Arc;

use bytemuck::Pod;
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f64x8, u8x64};
use rustfft::num_complex::Complex;
use rustfft::{Fft, FftNum, FftPlanner};

use super::rows::Planes;
use super::source::Source;
use super::{Crew, Tile, carve};
use crate::correlation::pattern::{Pattern, Sum};
use crate::correlation::request::Attempt;

/// Lines that are turned at once: a cache line of the other direction.
const BLOCK: usize = 8;
/// Points in a task, at least.
const TASK_POINTS: usize = 1 << 13;

pub trait Real: FftNum + Pod + From<f32> {
    fn narrow(value: f64) -> Self;
}

impl Real for f32 {
    #[inline(always)]
    fn narrow(value: f64) -> Self {
        value as f32
    }
}

impl Real for f64 {
    #[inline(always)]
    fn narrow(value: f64) -> Self {
        value
    }
}

/// An odd number of blocks, so that the other direction spreads over the cache's sets.
fn pitch(length: usize) -> usize {
    if length < 8 * BLOCK { length } else { length.next_multiple_of(2 * BLOCK) + BLOCK }
}

fn task_lines(length: usize) -> usize {
    TASK_POINTS.div_ceil(length).next_multiple_of(BLOCK)
}

pub fn scratch_bytes<T>([width, height]: [usize; 2], step: [usize; 2], sums: usize) -> usize {
    2 * size_of::<T>() * (pitch(width) * height + pitch(height) * width + sums * step[0] * step[1])
}

/// Copies the columns of `source` from `first` on into rows of `target`, `length` values each.
#[inline(always)]
fn turn<S: Simd, T: Pod>(
    simd: S,
    source: &[T],
    source_pitch: usize,
    first: usize,
    target: &mut [T],
    target_pitch: usize,
    length: usize,
) {
    let lines = target.len() / target_pitch;
    let whole = if lines == BLOCK { length / BLOCK * BLOCK } else { 0 };
    for start in (0..whole).step_by(BLOCK) {
        let line = |place: usize| &source[(start + place) * source_pitch + first..][..BLOCK];
        if size_of::<T>() == size_of::<f64>() {
            let mut block = [f64x8::splat(simd, 0.0); BLOCK];
            for (place, values) in block.iter_mut().enumerate() {
                *values = f64x8::from_bytes(u8x64::from_slice(simd, bytemuck::cast_slice(line(place))));
            }
            // Three perfect shuffles turn a block of eight.
            for _ in 0..3 {
                let before = block;
                for pair in 0..BLOCK / 2 {
                    (block[2 * pair], block[2 * pair + 1]) = before[pair].interleave(before[pair + BLOCK / 2]);
                }
            }
            for (values, row) in block.iter().zip(target.chunks_exact_mut(target_pitch)) {
                values.to_bytes().store_slice(bytemuck::cast_slice_mut(&mut row[start..][..BLOCK]));
            }
        } else {
            for place in 0..BLOCK {
                line(place)
                    .iter()
                    .zip(target.chunks_exact_mut(target_pitch))
                    .for_each(|(&value, row)| row[start + place] = value);
            }
        }
    }
    for place in whole..length {
        for line in 0..lines {
            target[line * target_pitch + place] = source[place * source_pitch + first + line];
        }
    }
}

/// The transforms of a pattern's weights, column after column, for each channel and sum.
pub struct Spectra<T> {
    level: Level,
    size: [usize; 2],
    transforms: [Arc<dyn Fft<T>>; 2],
    sums: &'static [Sum],
    spectra: Vec<Vec<Complex<T>>>,
}

impl<T: Real> Spectra<T> {
    pub fn new(
        crew: &mut Crew,
        level: Level,
        pattern: &Pattern,
        size: [usize; 2],
        mut memory: &mut [u8],
    ) -> Attempt<Self> {
        let (mut planner, [width, height], pattern_width) = (FftPlanner::new(), size, pattern.size()[0]);
        let transforms = size.map(|length| planner.plan_fft_forward(length));
        let mut this = Self { level, size, transforms, sums: pattern.sums(), spectra: Vec::new() };
        let rows = carve(&mut memory, pitch(width) * pattern.size()[1]);
        for (channel, &sum) in
            (0..pattern.shape().channels).flat_map(|channel| pattern.sums().iter().map(move |sum| (channel, sum)))
        {
            let scale = 1.0 / (width * height) as f64;
            let weights = pattern.weights(channel, sum, |weight| T::narrow(weight * scale))?;
            this.transform_rows(crew, rows, |y, row, _| {
                row.fill(Complex::from(T::zero()));
                row.iter_mut()
                    .zip(&weights[y * pattern_width..][..pattern_width])
                    .for_each(|(point, &weight)| point.re = weight);
                Ok(())
            })?;
            let mut spectrum = lanner_gpu::zeroed_vec(width * height)?;
            this.transform_columns(crew, rows, &mut spectrum, height, |_, _, _| ())?;
            this.spectra.push(spectrum);
        }
        Ok(this)
    }

    fn spare(&self, axis: usize) -> Vec<Complex<T>> {
        vec![Complex::from(T::zero()); self.transforms[axis].get_inplace_scratch_len()]
    }

    /// `fill(y, row, floats)` may use twice a row's length of floats.
    fn transform_rows(
        &self,
        crew: &mut Crew,
        rows: &mut [Complex<T>],
        fill: impl Fn(usize, &mut [Complex<T>], &mut [f32]) -> Attempt<()> + Sync,
    ) -> Attempt<()> {
        let (width, lines) = (self.size[0], task_lines(self.size[0]));
        crew.run(rows.chunks_mut(lines * pitch(width)), |task, rows| {
            let (mut spare, mut floats) = (self.spare(0), vec![0.0; 2 * width]);
            for (y, row) in (task * lines..).zip(rows.chunks_exact_mut(pitch(width))) {
                fill(y, &mut row[..width], &mut floats)?;
                self.transforms[0].process_with_scratch(&mut row[..width], &mut spare);
            }
            Ok(())
        })
    }

    /// Rows past the end of `rows` are zero. `then(x, column, spare)` follows each column's transform.
    fn transform_columns(
        &self,
        crew: &mut Crew,
        rows: &[Complex<T>],
        columns: &mut [Complex<T>],
        column_pitch: usize,
        then: impl Fn(usize, &mut [Complex<T>], &mut [Complex<T>]) + Sync,
    ) -> Attempt<()> {
        let ([width, height], lines) = (self.size, task_lines(self.size[1]));
        let given = rows.len() / pitch(width);
        crew.run(columns.chunks_mut(lines * column_pitch), |task, columns| {
            let mut spare = self.spare(1);
            for (first, block) in (task * lines..).step_by(BLOCK).zip(columns.chunks_mut(BLOCK * column_pitch)) {
                dispatch!(self.level, simd => turn(simd, rows, pitch(width), first, block, column_pitch, given));
                for (x, column) in (first..).zip(block.chunks_exact_mut(column_pitch)) {
                    column[given..height].fill(Complex::from(T::zero()));
                    self.transforms[1].process_with_scratch(&mut column[..height], &mut spare);
                    then(x, &mut column[..height], &mut spare);
                }
            }
            Ok(())
        })
    }

    /// Each sum's plane has a row of the first tile, then one of the second.
    pub fn correlate<'m>(
        &self,
        crew: &mut Crew,
        source: &Source,
        weights: usize,
        tiles: &[Tile],
        step: [usize; 2],
        mut memory: &'m mut [u8],
    ) -> Attempt<Planes<'m, T>> {
        let [width, height] = self.size;
        let rows = carve(&mut memory, pitch(width) * height);
        let columns = carve(&mut memory, pitch(height) * width);
        let (plane, wanted) = (2 * step[0] * step[1], tiles.iter().map(|tile| tile[1].len()).max().unwrap_or(0));
        let planes = carve::<T>(&mut memory, self.sums.len() * plane);
        for (index, (&sum, sums)) in self.sums.iter().zip(planes.chunks_exact_mut(plane)).enumerate() {
            // The lever is a sum of the same values as the mean.
            if sum != Sum::Lever {
                self.transform_rows(crew, rows, |y, row, floats| dispatch!(self.level, _ => load(source, tiles, y, sum == Sum::Squares, row, floats)))?;
            }
            let spectrum = &self.spectra[weights * self.sums.len() + index];
            self.transform_columns(crew, rows, columns, pitch(height), |x, column, spare| {
                dispatch!(self.level, _ => for (point, weight) in column.iter_mut().zip(&spectrum[x * height..]) {
                    let product = *point * weight.conj();
                    *point = Complex::new(product.im, product.re);
                });
                self.transforms[1].process_with_scratch(column, spare);
            })?;
            self.transform_back(crew, columns, &mut sums[..2 * step[0] * wanted], step[0])?;
        }
        Ok(Planes { values: planes, plane, pitch: 2 * step[0], tile: step[0] })
    }

    fn transform_back(&self, crew: &mut Crew, columns: &[Complex<T>], sums: &mut [T], step: usize) -> Attempt<()> {
        let ([width, height], lines) = (self.size, task_lines(self.size[0]));
        crew.run(sums.chunks_mut(lines * 2 * step), |task, sums| {
            let (mut spare, mut block) = (self.spare(0), vec![Complex::from(T::zero()); BLOCK * pitch(width)]);
            for (first, sums) in (task * lines..).step_by(BLOCK).zip(sums.chunks_mut(BLOCK * 2 * step)) {
                let block = &mut block[..sums.len() / (2 * step) * pitch(width)];
                dispatch!(self.level, simd => turn(simd, columns, pitch(height), first, block, pitch(width), width));
                for (row, sums) in block.chunks_exact_mut(pitch(width)).zip(sums.chunks_exact_mut(2 * step)) {
                    self.transforms[0].process_with_scratch(&mut row[..width], &mut spare);
                    let (of_first, of_second) = sums.split_at_mut(step);
                    dispatch!(self.level, _ => for ((first, second), point) in of_first.iter_mut().zip(of_second).zip(&*row) {
                        (*first, *second) = (point.im, point.re);
                    });
                }
            }
            Ok(())
        })
    }
}

#[inline(always)]
fn load<T: Real>(
    source: &Source,
    tiles: &[Tile],
    y: usize,
    squares: bool,
    row: &mut [Complex<T>],
    floats: &mut [f32],
) -> Attempt<()> {
    let (first, second) = floats.split_at_mut(row.len());
    source.read(tiles[0][0].start, tiles[0][1].start + y, first)?;
    match tiles.get(1) {
        Some([xs, ys]) => source.read(xs.start, ys.start + y, second)?,
        None => second.fill(source.offset),
    }
    let (offset, gain) = (T::from(source.offset), T::from(source.gain));
    for ((point, &first), &second) in row.iter_mut().zip(&*first).zip(&*second) {
        let [re, im] = [(T::from(first) - offset) * gain, (T::from(second) - offset) * gain];
        *point = if squares { Complex::new(re * re, im * im) } else { Complex::new(re, im) };
    }
    Ok(())
}
