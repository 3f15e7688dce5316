//! Robust homography estimation: RANSAC with local optimisation (Chum, Matas and Kittler, 2003).
//!
//! Sample `i` is a pure function of the seed and `i`, so every device sees the same samples. A device only scores
//! them; the best of each round is polished here, in `f64`, until the usual bound says that no better is likely.
//! Pairs that share a destination share one vote, so a model that collapses the image onto a point cannot win.

mod chance;
mod cpu;
mod gpu;
#[cfg(feature = "kernel-source")]
mod kernels;
mod pairs;
mod refit;
mod sample;
mod search;

use fearless_simd::Level;
use lanner_gpu::Buffer;

use self::pairs::Pairs;
use crate::device::Job;
use crate::error::require;
use crate::{Device, Matches, Result};

/// Coordinates beyond this have lost their fractions, and overflow the solver.
const MAX_COORDINATE: f64 = 1e12;

/// Any four matches fit a homography.
const LEAST_MATCHES: usize = 5;

/// Options of [`find_homography`].
#[derive(Clone, Copy, Debug)]
pub struct HomographyOptions {
    /// The farthest that a mapped source point may lie from its partner, in the partner's units. The default is 3.
    pub threshold: f64,
    /// Stop when a better model would have been sampled with this probability. The default is 0.995.
    pub confidence: f64,
    /// The most samples. The default, 250,000, finds a model that one pair in ten supports.
    pub max_iterations: usize,
    /// The seed of the samples.
    pub seed: u32,
}

impl Default for HomographyOptions {
    fn default() -> Self {
        Self { threshold: 3.0, confidence: 0.995, max_iterations: 250_000, seed: 0 }
    }
}

impl HomographyOptions {
    pub(crate) fn check(&self) -> Result<()> {
        let &Self { threshold, confidence, max_iterations, .. } = self;
        require!((1e-9..=1e9).contains(&threshold), "threshold is {threshold}, but must be 1e-9 to 1e9");
        require!(confidence > 0.0 && confidence < 1.0, "confidence is {confidence}, but must lie between 0 and 1");
        require!((1..=1 << 30).contains(&max_iterations), "max_iterations is {max_iterations}, but must be 1 to 2^30");
        Ok(())
    }
}

/// The input of [`find_homography`]: [`Matches`], or a tuple of source and destination points.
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
    fn len(&self) -> usize {
        match self {
            Self::Matches(matches) => matches.len(),
            Self::Points(src, _) => src.len(),
        }
    }

    fn check(&self) -> Result<()> {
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

/// A plane-to-plane mapping and the pairs that support it.
#[derive(Clone, Debug, PartialEq)]
pub struct Homography {
    /// The rows of the matrix that takes (x, y, 1) of the source to the destination. Its last element is 1, unless
    /// that is near zero; then its largest is.
    pub matrix: [[f64; 3]; 3],
    /// For each pair, whether the matrix maps it within the threshold.
    pub inliers: Vec<bool>,
}

impl Homography {
    /// Maps a source point.
    pub fn transform(&self, [x, y]: [f64; 2]) -> [f64; 2] {
        let [u, v, w] = self.matrix.map(|row| row[0] * x + row[1] * y + row[2]);
        [u / w, v / w]
    }
}

/// Finds the homography that the most pairs agree on, or `None` if none has more support than chance would give.
///
/// Four given points in general position yield their exact homography. Four matches yield `None`: any four fit.
///
/// ```
/// use lanner::{Device, find_homography};
///
/// let square = [[0.0, 0.0], [1.0, 0.0], [1.0, 1.0], [0.0, 1.0]];
/// let page = [[10.0, 10.0], [210.0, 10.0], [210.0, 310.0], [10.0, 310.0]];
/// let homography = find_homography(&Device::new("cpu")?, (&square, &page), &Default::default())?.unwrap();
/// assert_eq!(homography.transform([0.5, 0.5]).map(f64::round), [110.0, 160.0]);
/// # Ok::<(), lanner::Error>(())
/// ```
pub fn find_homography<'a>(
    device: &Device,
    pairs: impl Into<PointPairs<'a>>,
    options: &HomographyOptions,
) -> Result<Option<Homography>> {
    let (input, threshold) = (pairs.into(), options.threshold);
    options.check()?;
    input.check()?;
    let is_given = matches!(input, PointPairs::Points(..));
    if input.len() < if is_given { 4 } else { LEAST_MATCHES } {
        return Ok(None);
    }

    let level = device.simd_level();
    let (pairs, model) = match &mut device.job("homography")? {
        _ if input.len() == 4 => {
            let pairs = Pairs::new(input, threshold)?;
            let model = pairs.solve([0, 1, 2, 3], 0.0);
            (pairs, model)
        }
        Job::Cpu(job) => {
            let pairs = Pairs::new(input, threshold)?;
            let model = search::best_model(level, &pairs, options, &mut cpu::CpuScorer::new(job, &pairs, options))?;
            (pairs, model)
        }
        Job::Gpu(job) => {
            let (pairs, mut scorer) = gpu::GpuScorer::start(job, input, options)?;
            let model = search::best_model(level, &pairs, options, &mut scorer)?;
            (pairs, model)
        }
    };
    Ok(model.and_then(|model| refit_and_judge(level, &pairs, model, is_given)))
}

/// The homography with the least squared error over all pairs, none of which may be wrong.
///
/// Gives `None` for fewer than four pairs, or for points on a line.
pub fn fit_homography(src: &[[f64; 2]], dst: &[[f64; 2]]) -> Result<Option<Homography>> {
    let input = PointPairs::Points(src, dst);
    input.check()?;
    let pairs = (src.len() >= 4).then(|| Pairs::new(input, 1.0)).transpose()?;
    let model = pairs.and_then(|pairs| refit::least_squares(Level::new(), &pairs));
    Ok(model.map(|model| Homography { matrix: model.matrix(), inliers: vec![true; src.len()] }))
}

/// The homography of matched points whose number is a word on the GPU, with that number.
pub(crate) fn from_unread(
    job: &mut lanner_gpu::Job,
    points: &Buffer,
    total: &Buffer,
    options: &HomographyOptions,
) -> Result<(usize, Option<Homography>)> {
    let (level, (pairs, mut scorer)) = (Level::new(), gpu::GpuScorer::start_unread(job, points, total, options)?);
    let model = if pairs.len < LEAST_MATCHES { None } else { search::best_model(level, &pairs, options, &mut scorer)? };
    Ok((pairs.len, model.and_then(|model| refit_and_judge(level, &pairs, model, false))))
}

fn refit_and_judge(level: Level, pairs: &Pairs, model: refit::Model, is_given: bool) -> Option<Homography> {
    let model = refit::finish(level, pairs, model);
    let inliers = model.inliers(pairs);
    (pairs.len == 4 || chance::is_significant(pairs, &inliers, is_given))
        .then(|| Homography { matrix: model.matrix(), inliers })
}
