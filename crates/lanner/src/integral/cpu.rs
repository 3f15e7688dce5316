//! Integral images on the CPU. Bands of rows run in parallel, once the sums of their columns have given each its
//! first row. The bands of floats depend only on the image's size, so they round alike for any number of threads.

use std::num::Wrapping;
use std::ops::Range;

use fearless_simd::dispatch;
use lanner_gpu::Result;
use parking_lot::Mutex;

use super::rows::{Total, add_narrow_rows, add_prefix, is_narrow};
use super::{IntegralKind, Outcome, Request, SumType};
use crate::array::Rows;
use crate::device::cpu::CpuJob;
use crate::{Element, ElementType};

/// A band has about this many values, and enough rows that its first costs little.
const BAND_VALUES: usize = 1 << 18;
const MAX_BAND_VALUES: usize = 1 << 22;
const MIN_BAND_ROWS: usize = 32;

pub(super) fn run(job: &mut CpuJob, request: &Request, bytes: &mut [u8]) -> Result<Outcome> {
    let rows = request.image.rows()?;
    match (rows.shape.element, request.sum_type) {
        (ElementType::U8, SumType::U32) => run_as::<u8, Wrapping<u32>>(job, request, rows, bytes)?,
        (ElementType::U16, SumType::U32) => run_as::<u16, Wrapping<u32>>(job, request, rows, bytes)?,
        (ElementType::U8, SumType::F64) => run_as::<u8, f64>(job, request, rows, bytes)?,
        (ElementType::U16, SumType::F64) => run_as::<u16, f64>(job, request, rows, bytes)?,
        (ElementType::U8, _) => run_as::<u8, i64>(job, request, rows, bytes)?,
        (ElementType::U16, _) => run_as::<u16, i64>(job, request, rows, bytes)?,
        (ElementType::F32, _) => {
            run_as::<f32, f64>(job, request, rows, bytes)?;
            // Each pixel is in some sum of the last row, and finite ones cannot make that overflow.
            let sums: &[f64] = bytemuck::cast_slice(bytes);
            if !sums[sums.len() - request.row_values()..].iter().all(|sum| sum.is_finite()) {
                return Ok(Outcome::NotFinite);
            }
        }
    }
    Ok(Outcome::OnHost)
}

/// The wrapping sums of gray bytes.
#[cfg(feature = "surf")]
pub fn of_bytes(job: &mut CpuJob, image: Rows, sums: &mut [Wrapping<u32>]) -> Result<()> {
    sums[..=image.shape.width].fill(Wrapping(0));
    upright::<u8, _, false>(job, image, sums)
}

fn run_as<P: Element, T: Total>(job: &mut CpuJob, request: &Request, image: Rows, bytes: &mut [u8]) -> Result<()> {
    let sums: &mut [T] = bytemuck::cast_slice_mut(bytes);
    sums[..request.row_values()].fill(T::zeroed());
    match request.kind {
        IntegralKind::Sums => upright::<P, T, false>(job, image, sums),
        IntegralKind::Squares => upright::<P, T, true>(job, image, sums),
        IntegralKind::Tilted => tilted::<P, T>(job, image, sums),
    }
}

fn band_rows(row_values: usize) -> usize {
    (BAND_VALUES / row_values).max(MIN_BAND_ROWS)
}

/// Band `b` writes the result's rows from `b * rows` on, whose first needs only the earlier bands.
fn upright<P: Element, T: Total, const SQUARES: bool>(job: &mut CpuJob, image: Rows, sums: &mut [T]) -> Result<()> {
    let (level, channels, pitch) =
        (job.instructions().level, image.shape.channels, sums.len() / (image.shape.height + 1));
    // Threads that share a huge page of a new result would each clear it. Integers may be cut in any way.
    let share = if P::TYPE == ElementType::F32 { 0 } else { (sums.len() / (2 * job.threads())).min(MAX_BAND_VALUES) };
    let rows = band_rows(pitch).max(share / pitch);
    let bands: Vec<_> = sums.chunks_mut(rows * pitch).map(Mutex::new).collect();
    // Integers have no rounding to keep alike, so one thread can go on from the band before.
    let in_turn = P::TYPE != ElementType::F32 && (job.threads() == 1 || bands.len() <= 2);
    let mut workers = vec![(); if in_turn { 1 } else { job.threads() }];

    if !in_turn {
        job.begin_step(0.0..0.2);
        job.for_each(bands.len() - 1, &mut workers, |band, ()| {
            let columns = &mut bands[band + 1].lock()[..pitch];
            columns.fill(T::zeroed());
            dispatch!(level, _ => sum_columns::<P, T, SQUARES>(image, band * rows..(band + 1) * rows, &mut columns[channels..]));
            for channel in 0..channels {
                let mut prefix = T::zeroed();
                for sum in columns[channel..].iter_mut().step_by(channels) {
                    prefix = prefix + *sum;
                    *sum = prefix;
                }
            }
        })?;
        for pair in bands.windows(2).skip(1) {
            let (above, mut own) = (pair[0].lock(), pair[1].lock());
            own[..pitch].iter_mut().zip(&above[..pitch]).for_each(|(own, &above)| *own = *own + above);
        }
        job.begin_step(0.2..1.0);
    }
    job.for_each(bands.len(), &mut workers, |band, ()| {
        let (earlier, mut sums) = ((in_turn && band > 0).then(|| bands[band - 1].lock()), bands[band].lock());
        let (mut above, rest, first_y): (&[T], &mut [T], _) = match &earlier {
            Some(earlier) => (&earlier[earlier.len() - pitch..], &mut sums, band * rows - 1),
            None => {
                let (first, rest) = sums.split_at_mut(pitch);
                (first, rest, band * rows)
            }
        };
        if channels == 1 && is_narrow::<P>(image.shape.width) {
            return dispatch!(level, simd => add_narrow_rows::<_, P, T, SQUARES>(simd, image, first_y, above, rest));
        }
        dispatch!(level, simd => {
            for (y, own) in (first_y..).zip(rest.chunks_exact_mut(pitch)) {
                add_prefix::<_, P, T, SQUARES>(simd, image.row(y), above, own, channels);
                above = own;
            }
        });
    })
}

#[inline(always)]
fn sum_columns<P: Element, T: Total, const SQUARES: bool>(image: Rows, rows: Range<usize>, columns: &mut [T]) {
    for y in rows.clone().step_by(4) {
        if y + 4 <= rows.end {
            let pixels = image.row::<P>(y).iter().zip(image.row(y + 1)).zip(image.row(y + 2)).zip(image.row(y + 3));
            for (sum, (((&a, &b), &c), &d)) in columns.iter_mut().zip(pixels) {
                *sum = *sum
                    + (T::of::<P, SQUARES>(a) + T::of::<P, SQUARES>(b))
                    + (T::of::<P, SQUARES>(c) + T::of::<P, SQUARES>(d));
            }
        } else {
            for y in y..rows.end {
                columns
                    .iter_mut()
                    .zip(image.row::<P>(y))
                    .for_each(|(sum, &pixel)| *sum = *sum + T::of::<P, SQUARES>(pixel));
            }
        }
    }
}

/// The sums along both diagonals are kept by diagonal, so a row adds its prefix sums to a window of each. Each band
/// needs the one before, so they run in turn.
fn tilted<P: Element, T: Total>(job: &mut CpuJob, image: Rows, sums: &mut [T]) -> Result<()> {
    let (level, height, channels) = (job.instructions().level, image.shape.height, image.shape.channels);
    let (pitch, rows) = (sums.len() / (height + 1), band_rows(sums.len() / (height + 1)));
    // A band moves the windows by its rows, and then they are moved back.
    let (room, moved) = (pitch + rows * channels, rows * channels);
    let (scratch, _) = job.scratch(&[2 * (room + pitch) * size_of::<T>()], 0, 1)?;
    let mut memory = scratch[0].values::<T>();
    memory.fill(T::zeroed());
    let mut state = [(&mut memory[..], sums)];
    job.for_each(height.div_ceil(rows), &mut state, |band, (memory, sums)| {
        let (diagonals, rest) = memory.split_at_mut(2 * room);
        let ((rising, falling), (prefix, zeros)) = (diagonals.split_at_mut(room), rest.split_at_mut(pitch));
        dispatch!(level, simd => {
            for (step, y) in (1..).zip(band * rows..height.min((band + 1) * rows)) {
                add_prefix::<_, P, T, false>(simd, image.row(y), zeros, prefix, channels);
                // A rising diagonal enters at the right edge with the sum of all rows so far.
                let (start, end) = (step * channels, step * channels + pitch);
                rising.copy_within(end - 2 * channels..end - channels, end - channels);
                let (rising, falling) = (&mut rising[start..end], &mut falling[moved - start..][..pitch]);
                rising.iter_mut().zip(&*prefix).for_each(|(sum, &prefix)| *sum = *sum + prefix);
                falling[channels..].iter_mut().zip(&*prefix).for_each(|(sum, &prefix)| *sum = *sum + prefix);
                for (sum, (&rising, &falling)) in sums[(y + 1) * pitch..].iter_mut().zip(rising.iter().zip(&*falling)) {
                    *sum = rising - falling;
                }
            }
        });
        rising.copy_within(moved.., 0);
        falling.copy_within(..pitch, moved);
        falling[..moved].fill(T::zeroed());
    })
}
