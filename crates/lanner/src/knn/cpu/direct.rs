//! Costs from direct differences. This is the definition of each metric on the CPU.

use fearless_simd::f32x16;
use fearless_simd::prelude::*;

use crate::ElementType;
use crate::array::survey::extent;
use crate::array::{Rows, Shape};
use crate::knn::cost::{PRODUCT_BASE, float_cost};
use crate::knn::descriptors::{is_usable, narrow};
use crate::knn::{Measure, Metric};

/// The bytes that [`load`] needs for each row.
pub fn buffer_bytes(shape: Shape, measure: Measure) -> usize {
    Some(measure.row_bytes(shape.width)).filter(|&bytes| bytes != shape.row_bytes()).unwrap_or(0)
}

/// Brings rows to the form in which they are compared, or gives nothing if a float does not fit the measure.
#[inline(always)]
pub fn load<'a>(rows: Rows<'a>, measure: Measure, is_checked: bool, buffer: &'a mut [u8]) -> Option<Rows<'a>> {
    let shape = Shape::plane(buffer_bytes(rows.shape, measure), rows.shape.height, ElementType::U8);
    if shape.width == 0 {
        return (!measure.in_floats || is_checked || is_usable(extent(rows).peak())).then_some(rows);
    }
    if measure.metric == Metric::Hamming2 {
        for (y, target) in buffer[..shape.bytes()].chunks_exact_mut(shape.width).enumerate() {
            for (target, &byte) in target.as_chunks_mut().0.iter_mut().zip(rows.row::<u8>(y)) {
                *target = [byte, (byte ^ byte >> 1) & 0x55];
            }
        }
    } else if !narrow(rows, buffer) {
        return None;
    }
    Some(Rows::packed(shape, buffer))
}

#[inline(always)]
pub fn cost<S: Simd>(simd: S, measure: Measure, a: &[u8], b: &[u8]) -> u32 {
    if measure.in_floats {
        let (a, b) = (bytemuck::cast_slice(a), bytemuck::cast_slice(b));
        let value = match measure.metric {
            Metric::L2 => sum_floats(
                simd,
                a,
                b,
                #[inline(always)]
                |a, b| (a - b) * (a - b),
            ),
            Metric::L1 => sum_floats(
                simd,
                a,
                b,
                #[inline(always)]
                |a, b| (a - b).abs(),
            ),
            _ => -sum_floats(
                simd,
                a,
                b,
                #[inline(always)]
                |a, b| a * b,
            ),
        };
        return float_cost(value.to_bits());
    }
    match measure.metric {
        Metric::L2 => sum_bytes(
            a,
            b,
            #[inline(always)]
            |a, b| i32::from(a - b) * i32::from(a - b),
        ),
        Metric::L1 => sum_bytes(
            a,
            b,
            #[inline(always)]
            |a, b| (i32::from(a) - i32::from(b)).abs(),
        ),
        Metric::Dot => {
            PRODUCT_BASE
                - sum_bytes(
                    a,
                    b,
                    #[inline(always)]
                    |a, b| i32::from(a) * i32::from(b),
                )
        }
        Metric::Hamming | Metric::Hamming2 => {
            let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<32>(), b.as_chunks::<32>());
            let mut count = 0;
            for (a, b) in a.iter().zip(b) {
                let [a, b] = [a, b].map(|bytes| bytemuck::cast::<_, [u64; 4]>(*bytes));
                count += a.iter().zip(b).map(|(a, b)| (a ^ b).count_ones()).sum::<u32>();
            }
            count
                + sum_bytes(
                    a_rest,
                    b_rest,
                    #[inline(always)]
                    |a, b| (a ^ b).count_ones() as i32,
                )
        }
    }
}

/// Runs of a fixed length let the compiler use whole vectors on short rows.
#[inline(always)]
fn sum_bytes(a: &[u8], b: &[u8], term: impl Fn(i16, i16) -> i32) -> u32 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<64>(), b.as_chunks::<64>());
    let mut sum = 0;
    for (a, b) in a.iter().zip(b) {
        for (&a, &b) in a.iter().zip(b) {
            sum += term(a.into(), b.into());
        }
    }
    for (&a, &b) in a_rest.iter().zip(b_rest) {
        sum += term(a.into(), b.into());
    }
    sum as u32
}

/// Sixteen partial sums on every instruction set, so that all give the same bits.
#[inline(always)]
fn sum_floats<S: Simd>(simd: S, a: &[f32], b: &[f32], term: impl Fn(f32x16<S>, f32x16<S>) -> f32x16<S>) -> f32 {
    let mut sums = f32x16::splat(simd, 0.0);
    for (a, b) in a.as_chunks::<16>().0.iter().zip(b.as_chunks::<16>().0) {
        sums += term(f32x16::from_slice(simd, a), f32x16::from_slice(simd, b));
    }
    if !a.len().is_multiple_of(16) {
        sums += term(tail(simd, a), tail(simd, b));
    }
    total(sums)
}

/// The values after the last whole sixteen, among zeros.
#[inline(always)]
pub fn tail<S: Simd>(simd: S, values: &[f32]) -> f32x16<S> {
    let Some(last) = values.last_chunk::<16>() else {
        let mut padded = [0.0; 16];
        padded[16 - values.len()..].copy_from_slice(values);
        return f32x16::from_slice(simd, &padded);
    };
    let places = f32x16::from_fn(simd, |place| place as f32);
    places.simd_lt((16 - values.len() % 16) as f32).select(f32x16::splat(simd, 0.0), f32x16::from_slice(simd, last))
}

#[inline(always)]
pub fn total<S: Simd>(sums: f32x16<S>) -> f32 {
    let (low, high) = sums.split();
    let (low, high) = (low + high).split();
    let four = low + high;
    (four[0] + four[2]) + (four[1] + four[3])
}
