//! The prefix sums of one row on the CPU, for each type of pixel and of sum.

use std::num::Wrapping;
use std::ops::{Add, Sub};

use bytemuck::Pod;
use fearless_simd::prelude::*;
use fearless_simd::{f64x8, u8x16, u16x16, u32x16, u64x8};

use crate::array::Rows;
use crate::{Element, ElementType};

/// This many squares of bytes, or 16-bit values, sum within 32 bits.
const NARROW_RUN: usize = 1 << 16;
/// In shorter rows, a vector would wait for the stores of the row above.
const MIN_VECTOR_ROW: usize = 64;
/// Rows up to this long spend much of their time on their ends.
const NARROW_ROW: usize = 1024;

#[repr(align(64))]
struct Aligned<T>(T);

/// A sum as the CPU keeps it.
pub trait Total: Pod + Send + Sync + Add<Output = Self> + Sub<Output = Self> {
    const IS_FLOAT: bool = false;

    fn of<P: Element, const SQUARES: bool>(pixel: P) -> Self;
}

/// The bits of an integer pixel.
#[inline(always)]
fn integer<P: Element>(pixel: P) -> u32 {
    if P::TYPE == ElementType::U8 {
        bytemuck::cast::<P, u8>(pixel).into()
    } else {
        bytemuck::cast::<P, u16>(pixel).into()
    }
}

impl Total for Wrapping<u32> {
    #[inline(always)]
    fn of<P: Element, const SQUARES: bool>(pixel: P) -> Self {
        Self(if SQUARES { integer(pixel) * integer(pixel) } else { integer(pixel) })
    }
}

impl Total for i64 {
    #[inline(always)]
    fn of<P: Element, const SQUARES: bool>(pixel: P) -> Self {
        Wrapping::of::<P, SQUARES>(pixel).0.into()
    }
}

impl Total for f64 {
    const IS_FLOAT: bool = true;

    #[inline(always)]
    fn of<P: Element, const SQUARES: bool>(pixel: P) -> Self {
        let value = f64::from(pixel.into());
        if SQUARES { value * value } else { value }
    }
}

/// Sets `sums` to `above` plus the prefix sums of each channel of a row. Both are one pixel longer than the row.
#[inline(always)]
pub fn add_prefix<S: Simd, P: Element, T: Total, const SQUARES: bool>(
    simd: S,
    row: &[P],
    above: &[T],
    sums: &mut [T],
    channels: usize,
) {
    let fits_32_bits = P::TYPE == ElementType::U8 || (P::TYPE == ElementType::U16 && (!SQUARES || size_of::<T>() == 4));
    let uses_vectors = fits_32_bits && row.len() >= MIN_VECTOR_ROW;
    match channels {
        1 => with_channels::<S, P, T, SQUARES, 1>(simd, row, above, sums, uses_vectors),
        2 => with_channels::<S, P, T, SQUARES, 2>(simd, row, above, sums, uses_vectors),
        3 => with_channels::<S, P, T, SQUARES, 3>(simd, row, above, sums, uses_vectors),
        _ => with_channels::<S, P, T, SQUARES, 4>(simd, row, above, sums, uses_vectors),
    }
}

#[inline(always)]
fn with_channels<S: Simd, P: Element, T: Total, const SQUARES: bool, const CHANNELS: usize>(
    simd: S,
    row: &[P],
    above: &[T],
    sums: &mut [T],
    uses_vectors: bool,
) {
    let (edge, sums) = sums.split_at_mut(CHANNELS);
    edge.fill(T::zeroed());
    if uses_vectors {
        in_vectors::<S, P, T, SQUARES, CHANNELS>(simd, row, &above[CHANNELS..], sums);
    } else {
        by_pixel::<P, T, SQUARES, CHANNELS>(row, &above[CHANNELS..], sums, [T::zeroed(); CHANNELS]);
    }
}

#[inline(always)]
fn by_pixel<P: Element, T: Total, const SQUARES: bool, const CHANNELS: usize>(
    row: &[P],
    above: &[T],
    sums: &mut [T],
    mut prefix: [T; CHANNELS],
) {
    let inputs = row.as_chunks::<CHANNELS>().0.iter().zip(above.as_chunks::<CHANNELS>().0);
    for (sums, (pixel, above)) in sums.as_chunks_mut::<CHANNELS>().0.iter_mut().zip(inputs) {
        for channel in 0..CHANNELS {
            prefix[channel] = prefix[channel] + T::of::<P, SQUARES>(pixel[channel]);
            sums[channel] = above[channel] + prefix[channel];
        }
    }
}

/// Integers, as many whole pixels at a time as a vector of sixteen holds. Beyond one run, and in the last values of a
/// row, the pixels go one by one.
#[inline(always)]
fn in_vectors<S: Simd, P: Element, T: Total, const SQUARES: bool, const CHANNELS: usize>(
    simd: S,
    row: &[P],
    above: &[T],
    sums: &mut [T],
) {
    let (step, end) =
        (16 / CHANNELS * CHANNELS, row.len().min(if size_of::<T>() == 4 { usize::MAX } else { NARROW_RUN }));
    let (above, sums) = (&above[..row.len()], &mut sums[..row.len()]);
    let (mut done, mut carried) = (0, u32x16::splat(simd, 0));
    while done + 16 <= end {
        let terms = load::<S, P>(simd, &row[done..done + 16]);
        let prefix = scan::<S, CHANNELS>(if SQUARES { terms * terms } else { terms });
        store(simd, prefix + carried, &above[done..done + 16], &mut sums[done..done + 16]);
        let last_pixel =
            u32x16::from_fn(simd, |lane| 0x0302_0100 + 0x0404_0404 * (step - CHANNELS + lane % CHANNELS) as u32);
        carried += prefix.swizzle_dyn(last_pixel.to_bytes());
        done += step;
    }
    let mut prefix = [T::zeroed(); CHANNELS];
    if done > 0 {
        (0..CHANNELS)
            .for_each(|channel| prefix[channel] = sums[done - CHANNELS + channel] - above[done - CHANNELS + channel]);
    }
    by_pixel::<P, T, SQUARES, CHANNELS>(&row[done..], &above[done..], &mut sums[done..], prefix);
}

/// Whether [`add_narrow_rows`] suits rows of one channel.
pub fn is_narrow<P: Element>(width: usize) -> bool {
    P::TYPE == ElementType::U8 && (4..=NARROW_ROW).contains(&width)
}

/// As [`add_prefix`] for each of some rows. The row above is kept apart, in whole vectors that are read back just as they
/// were written. What a last vector writes past its row, the next row overwrites.
#[inline(always)]
pub fn add_narrow_rows<S: Simd, P: Element, T: Total, const SQUARES: bool>(
    simd: S,
    image: Rows,
    first_y: usize,
    above: &[T],
    sums: &mut [T],
) {
    let (pitch, mut kept) = (above.len(), Aligned([[T::zeroed(); 16]; NARROW_ROW / 16]));
    kept.0.as_flattened_mut()[..pitch - 1].copy_from_slice(&above[1..]);
    let (vectors, last_lane) = ((pitch - 1).div_ceil(16), u32x16::splat(simd, 0x3f3e_3d3c).to_bytes());
    let (mut y, mut start) = (first_y, 0);
    while let (Some(pixels), Some(row)) =
        (image.bytes_from(y).get(..16 * vectors), sums.get_mut(start..=start + 16 * vectors))
    {
        let mut carried = u32x16::splat(simd, 0);
        row[0] = T::zeroed();
        for ((pixels, kept), sums) in pixels.chunks_exact(16).zip(&mut kept.0).zip(row[1..].as_chunks_mut::<16>().0) {
            let prefix = scan_bytes::<S, SQUARES>(simd, pixels);
            let before = *kept;
            store(simd, prefix + carried, &before, kept);
            store(simd, prefix + carried, &before, sums);
            carried += prefix.swizzle_dyn(last_lane);
        }
        (y, start) = (y + 1, start + pitch);
    }
    for start in (start..sums.len()).step_by(pitch) {
        let (earlier, row) = sums.split_at_mut(start);
        add_prefix::<S, P, T, SQUARES>(
            simd,
            image.row(y),
            earlier.rchunks(pitch).next().unwrap_or(above),
            &mut row[..pitch],
            1,
        );
        y += 1;
    }
}

#[inline(always)]
fn load<S: Simd, P: Element>(simd: S, pixels: &[P]) -> u32x16<S> {
    let halves = if P::TYPE == ElementType::U8 {
        let (low, high) = u8x16::from_slice(simd, bytemuck::cast_slice(pixels)).widen();
        low.combine(high)
    } else {
        u16x16::from_slice(simd, bytemuck::cast_slice(pixels))
    };
    let (low, high) = halves.widen();
    low.combine(high)
}

/// The [`scan`] of sixteen bytes or their squares. It avoids most moves between the halves of a register, which are slow.
#[inline(always)]
fn scan_bytes<S: Simd, const SQUARES: bool>(simd: S, pixels: &[u8]) -> u32x16<S> {
    let (low, high) = u8x16::from_slice(simd, pixels).widen();
    let mut narrow = low.combine(high);
    if SQUARES {
        let ((low, high), zeros) = ((narrow * narrow).widen(), u32x16::splat(simd, 0));
        let mut wide = low.combine(high);
        wide += zeros.slide_within_blocks::<3>(wide);
        wide += zeros.slide_within_blocks::<2>(wide);
        let lasts = wide.swizzle_dyn_within_blocks(u32x16::splat(simd, 0x0f0e_0d0c).to_bytes());
        let before = lasts.shift_elements_right::<4>(0);
        return wide + before + (lasts + before).shift_elements_right::<8>(0);
    }
    let zeros = u16x16::splat(simd, 0);
    narrow += zeros.slide_within_blocks::<7>(narrow);
    narrow += zeros.slide_within_blocks::<6>(narrow);
    narrow += zeros.slide_within_blocks::<4>(narrow);
    narrow += narrow.swizzle_dyn_within_blocks(u16x16::splat(simd, 0x0f0e).to_bytes()).shift_elements_right::<8>(0);
    let (low, high) = narrow.widen();
    low.combine(high)
}

/// Each addition doubles the pixels that a lane has summed.
#[inline(always)]
fn scan<S: Simd, const CHANNELS: usize>(mut sums: u32x16<S>) -> u32x16<S> {
    if CHANNELS == 3 {
        sums += sums.shift_elements_right::<3>(0);
        sums += sums.shift_elements_right::<6>(0);
        return sums + sums.shift_elements_right::<12>(0);
    }
    if CHANNELS == 1 {
        sums += sums.shift_elements_right::<1>(0);
    }
    if CHANNELS <= 2 {
        sums += sums.shift_elements_right::<2>(0);
    }
    sums += sums.shift_elements_right::<4>(0);
    sums + sums.shift_elements_right::<8>(0)
}

#[inline(always)]
fn store<S: Simd, T: Total>(simd: S, prefix: u32x16<S>, above: &[T], sums: &mut [T]) {
    if size_of::<T>() == 4 {
        return (prefix + u32x16::from_slice(simd, bytemuck::cast_slice(above)))
            .store_slice(bytemuck::cast_slice_mut(sums));
    }
    if T::IS_FLOAT {
        // The last bits of this float count whole numbers.
        const BASE: f64 = (1u64 << 52) as f64;
        let (above, sums) = (bytemuck::cast_slice(above), bytemuck::cast_slice_mut::<T, f64>(sums));
        for (half, first) in <[_; 2]>::from(prefix.widen()).into_iter().zip([0, 8]) {
            let floats = (half | BASE.to_bits()).bitcast::<f64x8<S>>() - BASE;
            (floats + f64x8::from_slice(simd, &above[first..][..8])).store_slice(&mut sums[first..][..8]);
        }
        return;
    }
    let ((low, high), above, sums) = (prefix.widen(), bytemuck::cast_slice(above), bytemuck::cast_slice_mut(sums));
    (low + u64x8::from_slice(simd, &above[..8])).store_slice(&mut sums[..8]);
    (high + u64x8::from_slice(simd, &above[8..])).store_slice(&mut sums[8..]);
}
