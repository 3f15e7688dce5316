//! What an estimator takes, and the checks on it.

use crate::error::require;
use crate::{Matches, Result};

/// Coordinates beyond this have lost their fractions, and overflow the solver.
const MAX_COORDINATE: f64 = 1e12;

/// Options of [`find_homography`](crate::find_homography) and [`find_fundamental`](crate::find_fundamental).
#[derive(Clone, Copy, Debug)]
pub struct RansacOptions {
    /// The largest error of an inlier, in the points' units. The default is 3.
    pub threshold: f64,
    /// Stop when a better model would have been sampled with this probability. The default is 0.995.
    pub confidence: f64,
    /// The most samples. The default, 250,000, finds a homography that one pair in ten supports, and a fundamental
    /// matrix that one in four does.
    pub max_iterations: usize,
    /// Give no model with fewer inliers, and stop once one with so many would have been found. The default is 0.
    pub min_inliers: usize,
    /// The seed of the samples.
    pub seed: u32,
}

impl Default for RansacOptions {
    fn default() -> Self {
        Self { threshold: 3.0, confidence: 0.995, max_iterations: 250_000, min_inliers: 0, seed: 0 }
    }
}

impl RansacOptions {
    pub(crate) fn check(&self) -> Result<()> {
        let &Self { threshold, confidence, max_iterations, .. } = self;
        require!((1e-9..=1e9).contains(&threshold), "threshold is {threshold}, but must be 1e-9 to 1e9");
        require!(confidence > 0.0 && confidence < 1.0, "confidence is {confidence}, but must lie between 0 and 1");
        require!((1..=1 << 30).contains(&max_iterations), "max_iterations is {max_iterations}, but must be 1 to 2^30");
        Ok(())
    }
}

/// The input of an estimator: [`Matches`], or a tuple of source and destination points.
#[derive(Clone, Copy, Debug)]
pub enum PointPairs<'a> {
    /// Matches, wherever they are.
    Matches(&'a Matches),
    /// Points as (x, y), and the points that they map to.
    Points(&'a [[f64; 2]], &'a [[f64; 2]]),
}

impl<'a> From<&'a Matches> for PointPairs<'a> {
    fn from(matches: &'a Matches) -> Self {
        Self::Matches(matches)
    }
}

impl<'a, T: AsRef<[[f64; 2]]> + ?Sized> From<(&'a T, &'a T)> for PointPairs<'a> {
    fn from((src, dst): (&'a T, &'a T)) -> Self {
        Self::Points(src.as_ref(), dst.as_ref())
    }
}

impl PointPairs<'_> {
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Matches(matches) => matches.len(),
            Self::Points(src, _) => src.len(),
        }
    }

    /// Whether the caller chose the points.
    pub(crate) fn is_given(&self) -> bool {
        matches!(self, Self::Points(..))
    }

    pub(crate) fn check(&self) -> Result<()> {
        if let Self::Matches(matches) = self {
            matches.check_is_of_one_pair()?;
        }
        if let Self::Points(src, dst) = self {
            require!(src.len() == dst.len(), "there are {} source points but {} destinations", src.len(), dst.len());
            for (name, points) in [("src", src), ("dst", dst)] {
                for (index, [x, y]) in points.iter().enumerate() {
                    let is_usable = x.abs() <= MAX_COORDINATE && y.abs() <= MAX_COORDINATE;
                    require!(
                        is_usable,
                        "{name} point {index} is ({x}, {y}), but coordinates must be finite and within 1e12"
                    );
                }
            }
        }
        Ok(())
    }
}
