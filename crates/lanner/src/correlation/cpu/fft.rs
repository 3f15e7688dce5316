//! Sums of products through the FFT: down the columns, then along the rows and back, and back up the columns.
//!
//! The weights are real, so two tiles pass as the real and the imaginary part of one, and nothing has to be untangled.
//! A tile is stored as strips of columns, one vector wide.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::rows::Planes;
use super::source::Source;
use super::transform::{MAX_LANES, Real, Transform, lanes, turn};
use super::{Crew, Tile, carve};
use crate::correlation::pattern::{Pattern, Sum};
use crate::correlation::request::Attempt;

/// Points in a task, at most.
const TASK_POINTS: usize = 1 << 19;

pub fn scratch_bytes<T>([width, height]: [usize; 2], step: [usize; 2], sums: usize) -> usize {
    2 * size_of::<T>() * (width * (height + 1) + sums * step[0].next_multiple_of(MAX_LANES) * step[1])
}

/// The transforms of a pattern's weights, for each channel and sum.
pub struct Spectra<T> {
    level: Level,
    lanes: usize,
    size: [usize; 2],
    transforms: [Transform<T>; 2],
    sums: &'static [Sum],
    /// In strips of rows.
    spectra: Vec<Vec<T>>,
}

impl<T: Real> Spectra<T> {
    pub fn new(
        crew: &mut Crew,
        level: Level,
        pattern: &Pattern,
        size: [usize; 2],
        mut memory: &mut [u8],
    ) -> Attempt<Self> {
        let (lanes, transforms) = (dispatch!(level, simd => lanes::<_, T>(simd)), size.map(Transform::new));
        let mut this = Self { level, lanes, size, transforms, sums: pattern.sums(), spectra: Vec::new() };
        let (strips, [width, height], scale) =
            (carve(&mut memory, this.tile_values()), pattern.size(), 1.0 / (size[0] * size[1]) as f64);
        for (channel, sum) in pattern.channels_and_sums() {
            let weights = pattern.weights(channel, sum, |weight| T::narrow(weight * scale))?;
            // Columns of zeros need no transform.
            let (given, zeros) = strips.split_at_mut(width.div_ceil(lanes) * this.strip_values());
            zeros.fill(T::zeroed());
            this.transform_columns(crew, given, |x, y, [real, imaginary], _| {
                let row = if y < height { &weights[y * width..][x..width.min(x + real.len())] } else { &[] };
                real[..row.len()].copy_from_slice(row);
                real[row.len()..].fill(T::zeroed());
                imaginary.fill(T::zeroed());
                Ok(())
            })?;
            let mut spectrum = lanner_gpu::zeroed_vec(2 * size[0] * size[1])?;
            let rows = this.squares_by_row(strips).into_iter().zip(spectrum.chunks_exact_mut(2 * lanes * size[0]));
            crew.run(rows, |_, (squares, row)| {
                dispatch!(level, simd => {
                    gather(simd, &squares, row);
                    this.transforms[0].run::<_, true, false>(simd, row, &[]);
                });
                Ok(())
            })?;
            this.spectra.push(spectrum);
        }
        Ok(this)
    }

    /// One more point than a strip has, so that a row spreads over the cache's sets.
    fn strip_values(&self) -> usize {
        2 * self.lanes * (self.size[1] + 1)
    }

    fn tile_values(&self) -> usize {
        self.size[0] / self.lanes * self.strip_values()
    }

    /// How many of `count` lines of `points` each a task takes.
    fn share(crew: &Crew, count: usize, points: usize) -> usize {
        count.div_ceil(crew.tasks()).min(TASK_POINTS / points).max(1)
    }

    /// For each strip of rows, its squares in the strips of columns.
    fn squares_by_row<'s>(&self, strips: &'s mut [T]) -> Vec<Vec<&'s mut [T]>> {
        let mut rows: Vec<_> =
            (0..self.size[1] / self.lanes).map(|_| Vec::with_capacity(self.size[0] / self.lanes)).collect();
        for strip in strips.chunks_exact_mut(self.strip_values()) {
            rows.iter_mut()
                .zip(strip.chunks_exact_mut(2 * self.lanes * self.lanes))
                .for_each(|(row, square)| row.push(square));
        }
        rows
    }

    /// `fill(x, y, parts, spare)` gives both parts of a piece of a row, and may use as many floats.
    fn transform_columns(
        &self,
        crew: &mut Crew,
        strips: &mut [T],
        fill: impl Fn(usize, usize, [&mut [T]; 2], &mut [f32]) -> Attempt<()> + Sync,
    ) -> Attempt<()> {
        let (values, height) = (self.strip_values(), self.size[1]);
        let share = Self::share(crew, strips.len() / values, self.lanes * height).max(4);
        crew.run(strips.chunks_mut(share * values), |task, strips| {
            let columns = strips.len() / values * self.lanes;
            let (mut real, mut imaginary, mut spare) = (vec![T::zeroed(); columns], vec![T::zeroed(); columns], vec![0.0; columns]);
            dispatch!(self.level, simd => {
                let lanes = lanes::<_, T>(simd);
                for y in 0..height {
                    fill(task * share * lanes, y, [&mut real, &mut imaginary], &mut spare)?;
                    for (strip, (real, imaginary)) in strips.chunks_exact_mut(values).zip(real.chunks_exact(lanes).zip(imaginary.chunks_exact(lanes))) {
                        let point = &mut strip[2 * lanes * y..][..2 * lanes];
                        point[..lanes].copy_from_slice(real);
                        point[lanes..].copy_from_slice(imaginary);
                    }
                }
                for strip in strips.chunks_exact_mut(values) {
                    self.transforms[1].run::<_, true, false>(simd, &mut strip[..2 * lanes * height], &[]);
                }
                Ok(())
            })
        })
    }

    fn filter_rows(&self, crew: &mut Crew, strips: &mut [T], spectrum: &[T]) -> Attempt<()> {
        let (mut rows, values) = (self.squares_by_row(strips), 2 * self.lanes * self.size[0]);
        let share = Self::share(crew, rows.len(), values / 2);
        crew.run(rows.chunks_mut(share).zip(spectrum.chunks(share * values)), |_, (rows, spectrum)| {
            let mut memory = vec![T::zeroed(); values + MAX_LANES];
            let aligned = memory.as_ptr().align_offset(64);
            let row = &mut memory[aligned..][..values];
            dispatch!(self.level, simd => for (squares, spectrum) in rows.iter_mut().zip(spectrum.chunks_exact(values)) {
                gather(simd, squares, row);
                self.transforms[0].run::<_, true, true>(simd, row, spectrum);
                for (square, points) in squares.iter_mut().zip(row.chunks_exact(2 * self.lanes * self.lanes)) {
                    turn(simd, points, square);
                }
            });
            Ok(())
        })
    }

    /// Takes the strips that hold results back up, and copies their rows out.
    fn finish(&self, crew: &mut Crew, strips: &mut [T], sums: &mut [T], pitch: usize) -> Attempt<()> {
        let (values, height) = (self.strip_values(), self.size[1]);
        let strips = &mut strips[..pitch / self.lanes * values];
        let share = Self::share(crew, strips.len() / values, self.lanes * height);
        crew.run(strips.chunks_mut(share * values), |_, strips| {
            dispatch!(self.level, simd => for strip in strips.chunks_exact_mut(values) {
                self.transforms[1].run::<_, false, true>(simd, &mut strip[..2 * self.lanes * height], &[]);
            });
            Ok(())
        })?;
        let share = Self::share(crew, sums.len() / (2 * pitch), pitch);
        crew.run(sums.chunks_mut(share * 2 * pitch), |task, sums| {
            dispatch!(self.level, simd => for (y, sums) in (task * share..).zip(sums.chunks_exact_mut(2 * pitch)) {
                let (lanes, (first, second)) = (lanes::<_, T>(simd), sums.split_at_mut(pitch));
                for (strip, (first, second)) in strips.chunks_exact(values).zip(first.chunks_exact_mut(lanes).zip(second.chunks_exact_mut(lanes))) {
                    // The parts are still swapped.
                    let point = &strip[2 * lanes * y..][..2 * lanes];
                    second.copy_from_slice(&point[..lanes]);
                    first.copy_from_slice(&point[lanes..]);
                }
            });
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
        let (strips, pitch) = (carve(&mut memory, self.tile_values()), step[0].next_multiple_of(MAX_LANES));
        let (plane, wanted) = (2 * pitch * step[1], tiles.iter().map(|tile| tile[1].len()).max().unwrap_or(0));
        let planes = carve::<T>(&mut memory, self.sums.len() * plane);
        for (index, (&sum, sums)) in self.sums.iter().zip(planes.chunks_exact_mut(plane)).enumerate() {
            self.transform_columns(
                crew,
                strips,
                #[inline(always)]
                |x, y, parts, spare| load(source, tiles, [x, y], sum == Sum::Squares, parts, spare),
            )?;
            self.filter_rows(crew, strips, &self.spectra[weights * self.sums.len() + index])?;
            self.finish(crew, strips, &mut sums[..2 * pitch * wanted], pitch)?;
        }
        Ok(Planes { values: planes, plane, pitch: 2 * pitch, tile: pitch })
    }
}

#[inline(always)]
fn gather<S: Simd, T: Real>(simd: S, squares: &[&mut [T]], row: &mut [T]) {
    for (square, points) in squares.iter().zip(row.chunks_exact_mut(squares[0].len())) {
        turn(simd, square, points);
    }
}

#[inline(always)]
fn load<T: Real>(
    source: &Source,
    tiles: &[Tile],
    [x, y]: [usize; 2],
    squares: bool,
    parts: [&mut [T]; 2],
    floats: &mut [f32],
) -> Attempt<()> {
    let (offset, gain) = (T::from(source.offset), T::from(source.gain));
    for (tile, part) in parts.into_iter().enumerate() {
        match tiles.get(tile) {
            Some([xs, ys]) => source.read(xs.start + x, ys.start + y, floats)?,
            None => floats.fill(source.offset),
        }
        for (value, &float) in part.iter_mut().zip(&*floats) {
            let centred = (T::from(float) - offset) * gain;
            *value = if squares { centred * centred } else { centred };
        }
    }
    Ok(())
}
