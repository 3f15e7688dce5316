//! The least and the greatest value of an array, and their first places.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use numpy::{PyArray2, PyArrayMethods, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

/// Only the ends of each block are noted, and then the two best blocks are searched.
const BLOCK: usize = 2048;
/// Fewer bytes do not repay starting a thread.
const THREAD_BYTES: usize = 4 << 20;

/// The place of the least and of the greatest, with their values.
type Extremes = Option<[(usize, f64); 2]>;

trait Value: numpy::Element + Copy + PartialOrd + Into<f64> + Sync {
    /// The greatest and the least that there are.
    const ENDS: [Self; 2];

    /// The least and the greatest, without any NaN.
    #[inline(always)]
    fn ends<S: Simd>(_simd: S, values: &[Self]) -> [Self; 2] {
        widen_by(Self::ENDS, values)
    }
}

#[inline(always)]
fn widen<T: Value>([least, greatest]: [T; 2], low: T, high: T) -> [T; 2] {
    [if low < least { low } else { least }, if high > greatest { high } else { greatest }]
}

#[inline(always)]
fn widen_by<T: Value>(mut ends: [T; 2], values: &[T]) -> [T; 2] {
    for &value in values {
        ends = widen(ends, value, value);
    }
    ends
}

/// Compilers vectorise the plain loop only for integers.
macro_rules! float_ends {
    ($vector:ident) => {
        #[inline(always)]
        fn ends<S: Simd>(simd: S, values: &[Self]) -> [Self; 2] {
            let [mut lows, mut highs] =
                [S::$vector::splat(simd, Self::ENDS[0]), S::$vector::splat(simd, Self::ENDS[1])].map(|end| [end; 4]);
            let groups = values.chunks_exact(4 * S::$vector::LEN);
            let rest = groups.remainder();
            for group in groups {
                for (index, vector) in group.chunks_exact(S::$vector::LEN).enumerate() {
                    let vector = S::$vector::from_slice(simd, vector);
                    lows[index] = vector.simd_lt(lows[index]).select(vector, lows[index]);
                    highs[index] = vector.simd_gt(highs[index]).select(vector, highs[index]);
                }
            }
            let low = lows[0].min(lows[1]).min(lows[2].min(lows[3])).reduce_min();
            widen_by([low, highs[0].max(highs[1]).max(highs[2].max(highs[3])).reduce_max()], rest)
        }
    };
}

/// Masked values are replaced by one that is not.
#[inline(always)]
fn masked_ends<S: Simd, T: Value>(simd: S, values: &[T], mask: &[u8]) -> [T; 2] {
    let Some((&other, _)) = values.iter().zip(mask).find(|(_, flag)| **flag != 0) else { return T::ENDS };
    let mut kept = [other; BLOCK];
    for ((kept, &value), &flag) in kept.iter_mut().zip(values).zip(mask) {
        *kept = if flag == 0 { other } else { value };
    }
    T::ends(simd, &kept)
}

fn in_part<T: Value>(values: &[T], mask: Option<&[u8]>, part: std::ops::Range<usize>) -> Extremes {
    let (mut ends, mut firsts) = (T::ENDS, [part.start; 2]);
    dispatch!(Level::new(), simd => for first in part.clone().step_by(BLOCK) {
        let block = &values[first..part.end.min(first + BLOCK)];
        let [low, high] = match mask {
            Some(mask) => masked_ends(simd, block, &mask[first..]),
            None => T::ends(simd, block),
        };
        firsts = [if low < ends[0] { first } else { firsts[0] }, if high > ends[1] { first } else { firsts[1] }];
        ends = widen(ends, low, high);
    });
    let place = |end: usize| {
        // Without an early exit, most of a block is passed over in vectors.
        let has_it = |run: &[T]| run.iter().fold(false, |any, &value| any | (value == ends[end]));
        let run = dispatch!(Level::new(), _ => values[firsts[end]..part.end].chunks(64).position(has_it))?;
        (firsts[end] + 64 * run..part.end).find(|&at| values[at] == ends[end] && mask.is_none_or(|mask| mask[at] != 0))
    };
    Some([(place(0)?, ends[0].into()), (place(1)?, ends[1].into())])
}

fn in_all<T: Value>(py: Python, values: &[T], mask: Option<&[u8]>) -> PyResult<Extremes> {
    if size_of_val(values) < 2 * THREAD_BYTES {
        return Ok(in_part(values, mask, 0..values.len()));
    }
    let threads = std::thread::available_parallelism()?.get().min(size_of_val(values) / THREAD_BYTES);
    let part =
        |index: usize| in_part(values, mask, index * values.len() / threads..(index + 1) * values.len() / threads);
    let join = |[a, b]: [(usize, f64); 2], [c, d]: [(usize, f64); 2]| {
        [if c.1 < a.1 { c } else { a }, if d.1 > b.1 { d } else { b }]
    };
    Ok(py.detach(|| {
        std::thread::scope(|scope| {
            let others: Vec<_> = (1..threads).map(|index| scope.spawn(move || part(index))).collect();
            part(0)
                .into_iter()
                .chain(others.into_iter().filter_map(|thread| thread.join().expect("it cannot panic")))
                .reduce(join)
        })
    }))
}

/// The least and the greatest value, and their columns and rows.
type Located = (f64, f64, (isize, isize), (isize, isize));

fn located<T: Value>(array: &Bound<PyArray2<T>>, mask: Option<&[u8]>) -> PyResult<Option<Located>> {
    let (borrowed, width) = (array.readonly(), array.shape()[1]);
    let Some(values) = borrowed.as_slice().ok().filter(|_| array.is_c_contiguous()) else { return Ok(None) };
    let place = |at: usize| ((at % width) as isize, (at / width) as isize);
    let found = in_all(array.py(), values, mask)?.map(|[low, high]| (low.1, high.1, place(low.0), place(high.0)));
    Ok(found.or(Some((0.0, 0.0, (-1, -1), (-1, -1)))))
}

macro_rules! for_types {
    ($($type:ty: $greatest:ident $least:ident $(in $vector:ident)?),*) => {
        $(impl Value for $type {
            const ENDS: [Self; 2] = [Self::$greatest, Self::$least];
            $(float_ends!($vector);)?
        })*

        /// Gives nothing but for packed rows of these types. The mask has their shape.
        #[pyfunction]
        pub fn min_max_loc(array: &Bound<PyAny>, mask: Option<PyReadonlyArray2<u8>>) -> PyResult<Option<Located>> {
            let mask = mask.as_ref().map(PyReadonlyArray2::as_slice).transpose()?;
            $(if let Ok(array) = array.cast::<PyArray2<$type>>() {
                return located(array, mask);
            })*
            Ok(None)
        }
    };
}
for_types!(f32: INFINITY NEG_INFINITY in f32s, u8: MAX MIN, f64: INFINITY NEG_INFINITY in f64s, u16: MAX MIN, i8: MAX MIN, i16: MAX MIN, i32: MAX MIN);
