//! A tile's integral images, made row by row from the image, and the contrast of its windows.

use std::num::Wrapping;
use std::ops::Range;

use fearless_simd::prelude::*;

use super::ROWS;
use super::stages::Row;
use crate::array::Rows;
use crate::cascade::model::Model;
use crate::cascade::program::{Layout, Program};
use crate::cascade::pyramid::Band;
use crate::integral::rows::add_prefix;
use crate::resize::cpu::Resizer;

/// The widest vector, which may start at a row's last window.
pub const LANES: usize = 16;
pub const FACTOR_PITCH: usize = Row::BITS as usize + LANES;

type Sum = Wrapping<u32>;

/// What one row passes through.
#[derive(Default)]
pub struct Lines {
    resizer: Resizer,
    sums: Vec<Sum>,
}

pub struct Tile<'a> {
    model: &'a Model,
    pub program: &'a Program,
    /// The layout's words, and [`LANES`] more.
    pub sums: &'a mut [Sum],
    squares: &'a mut [Sum],
    /// For each window, one over its inner area times its deviation.
    pub factors: &'a mut [f32],
}

impl<'a> Tile<'a> {
    pub fn words(layout: &Layout) -> usize {
        ROWS * FACTOR_PITCH + layout.words() + LANES + layout.plane()
    }

    pub fn new(model: &'a Model, program: &'a Program, memory: &'a mut [Sum]) -> Self {
        let (factors, rest) = memory.split_at_mut(ROWS * FACTOR_PITCH);
        let (sums, squares) = rest.split_at_mut(program.layout.words() + LANES);
        Self { model, program, sums, squares, factors: bytemuck::cast_slice_mut(factors) }
    }

    /// Gives the windows that are worth evaluating.
    #[inline(always)]
    pub fn load<S: Simd>(
        &mut self,
        simd: S,
        image: Rows,
        band: &Band,
        columns: &Range<usize>,
        lines: &mut Lines,
    ) -> [Row; ROWS] {
        let (layout, xs, ys) = (self.program.layout, band.pixels(0, columns), band.pixels(1, &band.rows));
        let (corners, height, padded) = (xs.len() + 1, ys.len(), lines.resizer.aim(band.axis(0), xs, 0));
        lines.sums.clear();
        lines.sums.resize(5 * (padded + 1) + 2 * (corners + height), Wrapping(0));
        let (rows, diagonals) = lines.sums.split_at_mut(5 * (padded + 1));
        let (mut rows, (rising, falling)) =
            (rows.chunks_exact_mut(padded + 1), diagonals.split_at_mut(corners + height));
        let [mut above, mut sums, mut squares_above, mut squares, tilted] =
            [(); 5].map(|()| rows.next().unwrap_or_default());

        let (has_squares, mut taps) = (!self.model.is_lbp(), band.axis(1).taps(ys, 0));
        for y in 0..=height {
            store(&layout, y, &sums[..corners], self.sums);
            if has_squares {
                store(&layout, y, &squares[..corners], self.squares);
            }
            if layout.has_tilted {
                // As in an integral image, but for a constant on each diagonal, which the corners of a box cancel.
                let (rising, falling) = (&mut rising[y..][..corners], &mut falling[height - y..][..corners]);
                for (diagonal, (sum, above)) in rising.iter_mut().zip(sums.iter().zip(&*above)) {
                    *diagonal += sum - above;
                }
                for (diagonal, (sum, above)) in falling[1..].iter_mut().zip(sums.iter().zip(&*above)) {
                    *diagonal += sum - above;
                }
                for (sum, (rising, falling)) in tilted.iter_mut().zip(rising.iter().zip(&*falling)) {
                    *sum = rising - falling;
                }
                store(&layout, y, &tilted[..corners], &mut self.sums[layout.plane()..]);
            }
            let Some(tap) = taps.next() else { break };
            let pixels = lines.resizer.row(simd, image, tap);
            (above, sums, squares_above, squares) = (sums, above, squares, squares_above);
            add_prefix::<S, u8, Sum, false>(simd, pixels, above, sums, 1);
            if has_squares {
                add_prefix::<S, u8, Sum, true>(simd, pixels, squares_above, squares, 1);
            }
        }

        let mut alive = [0; ROWS];
        for (row, alive) in alive[..band.rows.len()].iter_mut().enumerate() {
            *alive = Row::MAX >> (Row::BITS as usize - columns.len());
            if has_squares {
                *alive &= self.measure(simd, row, columns.len());
            }
        }
        alive
    }

    /// Finds the factors of a row, and gives the windows that have contrast. A flat one has an infinite factor.
    #[inline(always)]
    fn measure<S: Simd>(&mut self, simd: S, row: usize, columns: usize) -> Row {
        let (area, faint) = (self.model.inner_area() as f64, self.model.faint_factor());
        let (first, inner) = (row * self.program.layout.pitch, self.program.inner);
        let (factors, after) = self.factors[row * FACTOR_PITCH..][..FACTOR_PITCH].split_at_mut(columns);
        let [sums, squares] = [&*self.sums, &*self.squares]
            .map(|plane| inner.map(|corner| &plane[first + usize::from(corner)..][..columns]));
        for column in 0..columns {
            let total = |[a, b, c, d]: [&[Sum]; 4]| f64::from((a[column] - b[column] - c[column] + d[column]).0 as i32);
            factors[column] = (1.0 / (area * total(squares) - total(sums) * total(sums)).sqrt()) as f32;
        }
        after.fill(0.0);
        let mut has_contrast = 0;
        for column in (0..columns).step_by(S::f32s::LEN) {
            let factors = S::f32s::from_slice(simd, &self.factors[row * FACTOR_PITCH + column..][..S::f32s::LEN]);
            has_contrast |= Row::from(factors.simd_lt(faint).to_bitmask()) << column;
        }
        has_contrast
    }
}

/// Puts a row of corners into its phases.
#[inline(always)]
fn store(layout: &Layout, y: usize, row: &[Sum], plane: &mut [Sum]) {
    if layout.step == 1 {
        return plane[y * layout.pitch..][..row.len()].copy_from_slice(row);
    }
    let (even, odd) = plane[Layout { step: 2, ..*layout }.offset(0, y)..].split_at_mut(layout.phase);
    let (pairs, last) = row.as_chunks::<2>();
    even[pairs.len()..][..last.len()].copy_from_slice(last);
    for ((even, odd), pair) in even.iter_mut().zip(odd).zip(pairs) {
        (*even, *odd) = (pair[0], pair[1]);
    }
}
