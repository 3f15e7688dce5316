//! The least and the greatest value of an array, and their first places.

use fearless_simd::{Level, dispatch};
use numpy::{PyArrayDyn, PyArrayMethods, PyReadonlyArrayDyn};
use pyo3::prelude::*;

use crate::calls::InvalidInputError;

const LANES: usize = 32;
/// Only the ends of each block are noted, and then the two best blocks are searched.
const BLOCK: usize = 64 * LANES;
/// Fewer bytes do not repay starting a thread.
const THREAD_BYTES: usize = 4 << 20;

/// The place of the least and of the greatest, with their values.
type Extremes = Option<[(usize, f64); 2]>;

trait Value: numpy::Element + Copy + PartialOrd + Into<f64> + Sync {
    /// The greatest and the least that there are.
    const ENDS: [Self; 2];
}

#[inline(always)]
fn widen<T: Value>([least, greatest]: [T; 2], low: T, high: T) -> [T; 2] {
    [if low < least { low } else { least }, if high > greatest { high } else { greatest }]
}

/// NaN and masked values are passed over.
#[inline(always)]
fn ends_of<T: Value>(values: &[T], mask: Option<&[u8]>) -> [T; 2] {
    let ([mut lows, mut highs], (vectors, rest)) = (T::ENDS.map(|end| [end; LANES]), values.as_chunks::<LANES>());
    let kept = |value: T, flag: u8| if flag == 0 { T::ENDS } else { [value; 2] };
    for (index, vector) in vectors.iter().enumerate() {
        if let Some(mask) = mask {
            let flags = &mask.as_chunks::<LANES>().0[index];
            for lane in 0..LANES {
                let [low, high] = kept(vector[lane], flags[lane]);
                [lows[lane], highs[lane]] = widen([lows[lane], highs[lane]], low, high);
            }
        } else {
            for lane in 0..LANES {
                [lows[lane], highs[lane]] = widen([lows[lane], highs[lane]], vector[lane], vector[lane]);
            }
        }
    }
    for (lane, &value) in rest.iter().enumerate() {
        let [low, high] = kept(value, mask.map_or(1, |mask| mask[vectors.len() * LANES + lane]));
        [lows[lane], highs[lane]] = widen([lows[lane], highs[lane]], low, high);
    }
    for half in [16, 8, 4, 2, 1] {
        for lane in 0..half {
            [lows[lane], highs[lane]] = widen([lows[lane], highs[lane]], lows[lane + half], highs[lane + half]);
        }
    }
    [lows[0], highs[0]]
}

fn in_part<T: Value>(values: &[T], mask: Option<&[u8]>, part: std::ops::Range<usize>) -> Extremes {
    let (mut ends, mut firsts) = (T::ENDS, [part.start; 2]);
    dispatch!(Level::new(), _ => for first in part.clone().step_by(BLOCK) {
        let [low, high] = ends_of(&values[first..part.end.min(first + BLOCK)], mask.map(|mask| &mask[first..]));
        firsts = [if low < ends[0] { first } else { firsts[0] }, if high > ends[1] { first } else { firsts[1] }];
        ends = widen(ends, low, high);
    });
    let place = |end: usize| {
        (firsts[end]..part.end).find(|&at| values[at] == ends[end] && mask.is_none_or(|mask| mask[at] != 0))
    };
    Some([(place(0)?, ends[0].into()), (place(1)?, ends[1].into())])
}

fn in_array<T: Value>(array: &Bound<PyArrayDyn<T>>, mask: Option<&[u8]>) -> PyResult<Extremes> {
    let borrowed = array.readonly();
    let values = borrowed.as_slice()?;
    if size_of_val(values) < 2 * THREAD_BYTES {
        return Ok(in_part(values, mask, 0..values.len()));
    }
    let threads = std::thread::available_parallelism()?.get().min(size_of_val(values) / THREAD_BYTES);
    let part =
        |index: usize| in_part(values, mask, index * values.len() / threads..(index + 1) * values.len() / threads);
    let join = |[a, b]: [(usize, f64); 2], [c, d]: [(usize, f64); 2]| {
        [if c.1 < a.1 { c } else { a }, if d.1 > b.1 { d } else { b }]
    };
    Ok(array.py().detach(|| {
        std::thread::scope(|scope| {
            let others: Vec<_> = (1..threads).map(|index| scope.spawn(move || part(index))).collect();
            part(0)
                .into_iter()
                .chain(others.into_iter().filter_map(|thread| thread.join().expect("it cannot panic")))
                .reduce(join)
        })
    }))
}

macro_rules! for_types {
    ($($type:ty: $greatest:ident $least:ident),*) => {
        $(impl Value for $type {
            const ENDS: [Self; 2] = [Self::$greatest, Self::$least];
        })*

        /// The mask has the array's shape.
        #[pyfunction]
        pub fn extremes(array: &Bound<PyAny>, mask: Option<PyReadonlyArrayDyn<u8>>) -> PyResult<Extremes> {
            let mask = mask.as_ref().map(PyReadonlyArrayDyn::as_slice).transpose()?;
            $(if let Ok(array) = array.cast::<PyArrayDyn<$type>>() {
                return in_array(array, mask);
            })*
            Err(InvalidInputError::new_err(format!("the array holds {}, which OpenCV's images cannot", array.getattr("dtype")?)))
        }
    };
}
for_types!(f32: INFINITY NEG_INFINITY, u8: MAX MIN, f64: INFINITY NEG_INFINITY, u16: MAX MIN, i8: MAX MIN, i16: MAX MIN, i32: MAX MIN);
