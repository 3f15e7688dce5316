//! Sums of the levels in each window, and of their squares. Sums of columns slide down, and their sum slides across.

use std::ops::{Add, Mul, Range, Sub};

use fearless_simd::prelude::*;
use fearless_simd::{i32x16, i64x8};

use super::source::Source;
use crate::correlation::request::Attempt;
use crate::correlation::score::{Gauge, Window, small_integer, window_of_bytes};

/// An integer that holds a window's sums.
pub trait Total: Copy + Default + From<i32> + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {
    fn level(value: f32, gauge: &Gauge) -> i32;
    /// Goes on from the first sum, and gives how many more it has made.
    fn slide_in_vectors<S: Simd>(simd: S, entering: &[Self], leaving: &[Self], sums: &mut [Self]) -> usize;
    fn window(sum: Self, squares: Self, gauge: &Gauge) -> Window;
}

/// A prefix sum, in which each shift doubles the changes that a lane has summed.
macro_rules! slide_in_vectors {
    ($simd:ident, $entering:ident, $leaving:ident, $sums:ident, $vector:ident, $lanes:literal, $($shift:literal),+) => {{
        let mut carried = $vector::splat($simd, $sums[0]);
        let (sums, changes) = ($sums[1..].as_chunks_mut::<$lanes>().0, $entering.as_chunks::<$lanes>().0.iter().zip($leaving.as_chunks::<$lanes>().0));
        for (sums, (new, old)) in sums.iter_mut().zip(changes) {
            let mut prefix = $vector::from_slice($simd, new) - $vector::from_slice($simd, old);
            $(prefix += prefix.shift_elements_right::<$shift>(0);)+
            (prefix + carried).store_slice(sums);
            carried += $vector::splat($simd, prefix[$lanes - 1]);
        }
        sums.len() * $lanes
    }};
}

impl Total for i32 {
    #[inline(always)]
    fn slide_in_vectors<S: Simd>(simd: S, entering: &[Self], leaving: &[Self], sums: &mut [Self]) -> usize {
        slide_in_vectors!(simd, entering, leaving, sums, i32x16, 16, 1, 2, 4, 8)
    }

    #[inline(always)]
    fn level(value: f32, _: &Gauge) -> i32 {
        small_integer(value)
    }

    #[inline(always)]
    fn window(sum: Self, squares: Self, gauge: &Gauge) -> Window {
        window_of_bytes(sum, squares, gauge)
    }
}

/// The nearest integer, which adding 1.5 * 2^52 leaves in the low bits.
#[inline(always)]
fn nearest(value: f64) -> i32 {
    (value + 6_755_399_441_055_744.0).to_bits() as i32
}

impl Total for i64 {
    #[inline(always)]
    fn slide_in_vectors<S: Simd>(simd: S, entering: &[Self], leaving: &[Self], sums: &mut [Self]) -> usize {
        slide_in_vectors!(simd, entering, leaving, sums, i64x8, 8, 1, 2, 4)
    }

    #[inline(always)]
    fn level(value: f32, gauge: &Gauge) -> i32 {
        nearest((value * gauge.per_step).into()).wrapping_sub(gauge.base)
    }

    #[inline(always)]
    fn window(sum: Self, squares: Self, gauge: &Gauge) -> Window {
        let whole = nearest(sum as f64 * (1.0 / f64::from(gauge.pixels)));
        let rest = sum - i64::from(gauge.pixels) * i64::from(whole);
        Window { whole, rest: rest as i32, squares: (squares - i64::from(whole) * (sum + rest)) as f32 }
    }
}

pub struct Boxes<T> {
    left: usize,
    size: [usize; 2],
    /// The rows that the columns hold.
    rows: Range<usize>,
    values: [Vec<f32>; 2],
    columns: [Vec<T>; 2],
    /// Of the windows of the last row.
    pub sums: Vec<T>,
    pub squares: Vec<T>,
}

impl<T: Total> Boxes<T> {
    /// For windows of `size` in these columns, from row `top` down.
    pub fn new(columns: &Range<usize>, top: usize, size: [usize; 2]) -> Self {
        let (width, zeros) = (columns.len() + size[0] - 1, |count| vec![T::default(); count]);
        Self {
            left: columns.start,
            size,
            rows: top..top,
            values: [vec![0.0; width], vec![0.0; width]],
            columns: [zeros(width), zeros(width)],
            sums: zeros(columns.len()),
            squares: zeros(columns.len()),
        }
    }

    /// Goes to the next row of windows.
    #[inline(always)]
    pub fn advance<S: Simd>(&mut self, simd: S, source: &Source, gauge: &Gauge) -> Attempt<()> {
        let ([entering, leaving], [sums, squares]) = (&mut self.values, &mut self.columns);
        if self.rows.is_empty() {
            self.rows.end += self.size[1];
            for y in self.rows.clone() {
                source.read(self.left, y, entering)?;
                for ((sum, square), &value) in sums.iter_mut().zip(squares.iter_mut()).zip(&*entering) {
                    let level = T::from(T::level(value, gauge));
                    (*sum, *square) = (*sum + level, *square + level * level);
                }
            }
        } else {
            source.read(self.left, self.rows.start, leaving)?;
            source.read(self.left, self.rows.end, entering)?;
            self.rows = self.rows.start + 1..self.rows.end + 1;
            for ((sum, square), (&new, &old)) in
                sums.iter_mut().zip(squares.iter_mut()).zip(entering.iter().zip(&*leaving))
            {
                let (new, old) = (T::level(new, gauge), T::level(old, gauge));
                (*sum, *square) = (*sum + T::from(new - old), *square + T::from(new - old) * T::from(new + old));
            }
        }
        slide(simd, sums, self.size[0], &mut self.sums);
        slide(simd, squares, self.size[0], &mut self.squares);
        Ok(())
    }
}

/// Each sum is the one before, plus the column that enters and less the one that leaves.
#[inline(always)]
fn slide<S: Simd, T: Total>(simd: S, columns: &[T], width: usize, sums: &mut [T]) {
    sums[0] = columns[..width].iter().fold(T::default(), |sum, &column| sum + column);
    let (done, count) = (T::slide_in_vectors(simd, &columns[width..], columns, sums), sums.len());
    for place in done..count - 1 {
        sums[place + 1] = sums[place] + (columns[place + width] - columns[place]);
    }
}
