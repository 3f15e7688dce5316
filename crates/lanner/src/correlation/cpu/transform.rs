//! The FFT of a strip: as many lines as a vector has lanes, each in its own lane, so that no step shuffles.
//!
//! A point is a vector of real parts, then one of imaginary parts. The way out decimates in frequency and leaves the
//! points in a scrambled order. The way back decimates in time and starts from that order, so they are never sorted.

use std::f64::consts::TAU;
use std::ops::{Add, Mul, Sub};

use bytemuck::Pod;
use fearless_simd::prelude::*;

/// Lengths are multiples of the widest vector.
pub const MAX_LANES: usize = 16;
/// Blocks of so many points stay in the first cache through all their stages.
const NEAR_POINTS: usize = 144;

pub trait Real:
    fearless_simd::SimdFloatElement
    + Pod
    + Send
    + Sync
    + From<f32>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
{
    type Vector<S: Simd>: SimdFloat<S, Element = Self>;
    fn narrow(value: f64) -> Self;
}

impl Real for f32 {
    type Vector<S: Simd> = S::f32s;

    #[inline(always)]
    fn narrow(value: f64) -> Self {
        value as f32
    }
}

impl Real for f64 {
    type Vector<S: Simd> = S::f64s;

    #[inline(always)]
    fn narrow(value: f64) -> Self {
        value
    }
}

/// The lengths that can be transformed, in rising order: 16 times a power of two times 1, 3 or 9.
pub fn lengths() -> impl Iterator<Item = usize> {
    [16, 32, 48, 64, 96].into_iter().chain((4..16).flat_map(|power| [8, 9, 12].map(|factor| factor << power)))
}

#[inline(always)]
pub fn lanes<S: Simd, T: Real>(_: S) -> usize {
    T::Vector::<S>::LEN
}

#[derive(Clone, Copy)]
struct Point<S: Simd, T: Real>(T::Vector<S>, T::Vector<S>);

impl<S: Simd, T: Real> Point<S, T> {
    const VALUES: usize = 2 * T::Vector::<S>::LEN;

    #[inline(always)]
    fn load(simd: S, values: &[T]) -> Self {
        let (real, imaginary) = values[..Self::VALUES].split_at(Self::VALUES / 2);
        Self(SimdBase::from_slice(simd, real), SimdBase::from_slice(simd, imaginary))
    }

    #[inline(always)]
    fn store(self, values: &mut [T]) {
        let (real, imaginary) = values[..Self::VALUES].split_at_mut(Self::VALUES / 2);
        self.0.store_slice(real);
        self.1.store_slice(imaginary);
    }

    /// The sum and the difference.
    #[inline(always)]
    fn butterfly(self, other: Self) -> (Self, Self) {
        (Self(self.0 + other.0, self.1 + other.1), Self(self.0 - other.0, self.1 - other.1))
    }

    /// The same with the other times -i.
    #[inline(always)]
    fn turned_butterfly(self, other: Self) -> (Self, Self) {
        (Self(self.0 + other.1, self.1 - other.0), Self(self.0 - other.1, self.1 + other.0))
    }

    #[inline(always)]
    fn times_conjugate(self, other: Self) -> Self {
        Self(self.0.mul_add(other.0, self.1 * other.1), self.1.mul_sub(other.0, self.0 * other.1))
    }

    #[inline(always)]
    fn small_transform<const RADIX: usize>(simd: S, points: &mut [Self; 4]) {
        let [a, b, c, d] = *points;
        if RADIX == 2 {
            (points[0], points[1]) = a.butterfly(b);
        } else if RADIX == 3 {
            let (half, sine) =
                (T::Vector::<S>::splat(simd, T::narrow(-0.5)), T::Vector::<S>::splat(simd, T::narrow(0.75f64.sqrt())));
            let (sum, difference) = b.butterfly(c);
            points[0] = a.butterfly(sum).0;
            let middle = Self(sum.0.mul_add(half, a.0), sum.1.mul_add(half, a.1));
            (points[1], points[2]) = middle.turned_butterfly(Self(difference.0 * sine, difference.1 * sine));
        } else {
            let ((even_sum, even_difference), (odd_sum, odd_difference)) = (a.butterfly(c), b.butterfly(d));
            (points[0], points[2]) = even_sum.butterfly(odd_sum);
            (points[1], points[3]) = even_difference.turned_butterfly(odd_difference);
        }
    }
}

/// Splits blocks of `points` into `radix` smaller ones.
struct Stage<T> {
    points: usize,
    radix: usize,
    /// The cosines and sines for each place in a smaller block.
    twiddles: Vec<[[T; 2]; 3]>,
}

impl<T: Real> Stage<T> {
    #[inline(always)]
    fn run<S: Simd, const IS_BACK: bool>(&self, simd: S, strip: &mut [T]) {
        match (self.radix, self.points > self.radix) {
            (2, true) => self.run_as::<S, 2, true, IS_BACK>(simd, strip),
            (3, _) => self.run_as::<S, 3, true, IS_BACK>(simd, strip),
            (_, true) => self.run_as::<S, 4, true, IS_BACK>(simd, strip),
            (_, false) => self.run_as::<S, 4, false, IS_BACK>(simd, strip),
        }
    }

    #[inline(always)]
    fn run_as<S: Simd, const RADIX: usize, const TWIDDLES: bool, const IS_BACK: bool>(&self, simd: S, strip: &mut [T]) {
        let size = Point::<S, T>::VALUES;
        let part = if TWIDDLES { self.twiddles.len() } else { 1 } * size;
        for block in strip.chunks_exact_mut(RADIX * part) {
            for (place, twiddles) in self.twiddles[..part / size].iter().enumerate() {
                let at = |index: usize| index * part + place * size..index * part + (place + 1) * size;
                // SAFETY: `place` is below the points of a part, and the block has `RADIX` parts.
                let mut points = [Point::<S, T>::load(simd, unsafe { block.get_unchecked(at(0)) }); 4];
                let mut turns = points;
                for index in 1..RADIX {
                    let [cos, sin] = twiddles[index - 1];
                    turns[index] = Point(SimdBase::splat(simd, cos), SimdBase::splat(simd, sin));
                    // SAFETY: as above.
                    points[index] = Point::load(simd, unsafe { block.get_unchecked(at(index)) });
                    if TWIDDLES && IS_BACK {
                        points[index] = points[index].times_conjugate(turns[index]);
                    }
                }
                Point::small_transform::<RADIX>(simd, &mut points);
                for index in 0..RADIX {
                    let point = if TWIDDLES && !IS_BACK && index > 0 {
                        points[index].times_conjugate(turns[index])
                    } else {
                        points[index]
                    };
                    // SAFETY: as above.
                    point.store(unsafe { block.get_unchecked_mut(at(index)) });
                }
            }
        }
    }
}

pub struct Transform<T> {
    /// Those over the whole strip, and those over blocks that fit the first cache.
    far: Vec<Stage<T>>,
    near: Vec<Stage<T>>,
}

impl<T: Real> Transform<T> {
    pub fn new(length: usize) -> Self {
        let (mut points, mut stages) = (length, Vec::new());
        while points > 1 {
            let radix = if points.is_multiple_of(3) {
                3
            } else if points.ilog2() % 2 == 1 {
                2
            } else {
                4
            };
            let twiddles = (0..points / radix).map(|place| {
                let (sin, cos) = (TAU * place as f64 / points as f64).sin_cos();
                let twice = [cos * cos - sin * sin, 2.0 * cos * sin];
                [[cos, sin], twice, [twice[0] * cos - twice[1] * sin, twice[0] * sin + twice[1] * cos]]
                    .map(|turn| turn.map(T::narrow))
            });
            stages.push(Stage { points, radix, twiddles: twiddles.collect() });
            points /= radix;
        }
        let near = stages.split_off(stages.partition_point(|stage| stage.points > NEAR_POINTS));
        Self { far: stages, near }
    }

    /// Goes out if `OUT`, and back if `BACK`. With both, the points are multiplied in between by the conjugates of
    /// `spectrum`, and their two parts swapped. A forward transform between two swaps is an inverse one.
    #[inline(always)]
    pub fn run<S: Simd, const OUT: bool, const BACK: bool>(&self, simd: S, strip: &mut [T], spectrum: &[T]) {
        let (size, block_values) = (Point::<S, T>::VALUES, self.near[0].points * Point::<S, T>::VALUES);
        for stage in self.far.iter().filter(|_| OUT) {
            stage.run::<S, false>(simd, strip);
        }
        for (index, block) in strip.chunks_exact_mut(block_values).enumerate() {
            for stage in self.near.iter().filter(|_| OUT) {
                stage.run::<S, false>(simd, block);
            }
            if OUT && BACK {
                for (point, weight) in
                    block.chunks_exact_mut(size).zip(spectrum[index * block_values..].chunks_exact(size))
                {
                    let product = Point::<S, T>::load(simd, point).times_conjugate(Point::load(simd, weight));
                    Point::<S, T>(product.1, product.0).store(point);
                }
            }
            for stage in self.near.iter().rev().filter(|_| BACK) {
                stage.run::<S, true>(simd, block);
            }
        }
        for stage in self.far.iter().rev().filter(|_| BACK) {
            stage.run::<S, true>(simd, strip);
        }
    }
}

/// Transposes a square of points, by as many perfect shuffles as a lane's number has bits.
#[inline(always)]
pub fn turn<S: Simd, T: Real>(simd: S, source: &[T], target: &mut [T]) {
    let lanes = lanes::<S, T>(simd);
    let (source, target) = (&source[..2 * lanes * lanes], &mut target[..2 * lanes * lanes]);
    for part in 0..2 {
        let mut square = [T::Vector::<S>::splat(simd, T::zeroed()); MAX_LANES];
        for line in 0..lanes {
            square[line] = SimdBase::from_slice(simd, &source[(2 * line + part) * lanes..][..lanes]);
        }
        for _ in 0..lanes.ilog2() {
            let before = square;
            for pair in 0..lanes / 2 {
                (square[2 * pair], square[2 * pair + 1]) = before[pair].interleave(before[pair + lanes / 2]);
            }
        }
        for line in 0..lanes {
            square[line].store_slice(&mut target[(2 * line + part) * lanes..][..lanes]);
        }
    }
}
