//! Robust estimation: RANSAC with local optimisation (Chum, Matas and Kittler, 2003), for any kind of [`Model`].
//!
//! Sample `i` is a pure function of the seed and `i`, so every device sees the same samples. A device only scores
//! them; the best of each round is polished here, in `f64`, until the usual bound says that no better is likely.
//! Pairs that share a destination share one vote, so a model that collapses the image onto a point cannot win.

pub mod chance;
mod cpu;
mod gpu;
mod input;
#[cfg(feature = "kernel-source")]
mod kernels;
pub mod pairs;
pub mod polish;
pub mod sample;
pub mod search;

use fearless_simd::{Level, Simd};

pub use self::input::{PointPairs, RansacOptions};
use self::pairs::{Columns, Pairs};
use self::polish::Support;
use self::sample::{GROUP, Solution, draw};

/// Which model a kernel is compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Homography,
    Fundamental,
}

/// The samples that a seed gives.
#[derive(Clone, Copy)]
pub struct Samples<'a> {
    /// (x, y, x', y') of each scored pair.
    pub points: &'a [f32],
    pub scrambled_seed: u32,
    pub threshold: f32,
}

impl Samples<'_> {
    #[inline(always)]
    pub fn member(&self, sample: u32, member: u32) -> u32 {
        draw(self.scrambled_seed, sample, member, self.points.len() as u32 / 4)
    }
}

/// A relation between the points of two images, in `f64`.
pub trait Model: Copy {
    const KIND: Kind;
    /// The pairs that fix a model.
    const MEMBERS: u32;
    /// The share of the samples of inliers that give their model.
    const YIELD: f64;

    /// Gives nothing if no real scene could give the sample.
    fn solve(samples: Samples, sample: u32) -> Option<Solution>;

    #[inline(always)]
    fn solve_group(samples: Samples, first: u32) -> [Option<Solution>; GROUP] {
        let mut solutions = [None; GROUP];
        for (sample, solution) in (first..).zip(&mut solutions) {
            *solution = Self::solve(samples, sample);
        }
        solutions
    }

    /// Which lanes hold inliers. The pairs are offsets from the sample's origin.
    fn inlier_lanes<S: Simd>(solution: &Solution, pairs: [S::f32s; 4], threshold: f32) -> S::mask32s;

    fn new(solution: &Solution, origin: [f64; 4], pairs: &Pairs) -> Self;

    fn fits(&self, pair: [f64; 4], threshold: f64) -> bool;

    /// The support within `radius`, and the model one Gauss-Newton step on, with Tukey's weights.
    fn step(&self, level: Level, pairs: Columns, radius: f64) -> (Support, Self);

    fn inliers(&self, pairs: &Pairs) -> Vec<bool> {
        let [xs, ys, us, vs] = pairs.all().coordinates;
        let all = xs[..pairs.len].iter().zip(ys).zip(us).zip(vs);
        all.map(|(((&x, &y), &u), &v)| self.fits([x, y, u, v], pairs.threshold)).collect()
    }
}
