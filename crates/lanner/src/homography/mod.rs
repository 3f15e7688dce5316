//! Homographies: the mappings between two views of a plane, or two views from one place.

mod chance;
pub(crate) mod model;
pub(crate) mod sample;

use fearless_simd::Level;
use lanner_gpu::Buffer;

use self::model::Plane;
use crate::ransac::chance::Evidence;
use crate::ransac::pairs::Pairs;
use crate::ransac::search::Search;
use crate::ransac::{Model, polish};
use crate::{Device, PointPairs, RansacOptions, Result};

/// Any four matches fit a homography.
const LEAST_MATCHES: usize = 5;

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
/// A pair's error is the distance of its mapped source from its destination.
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
    options: &RansacOptions,
) -> Result<Option<Homography>> {
    let input = pairs.into();
    options.check()?;
    input.check()?;
    if input.len() < options.min_inliers.max(if input.is_given() { 4 } else { LEAST_MATCHES }) {
        return Ok(None);
    }
    if input.len() == 4 {
        let pairs = Pairs::new(input, options.threshold)?;
        let plane = Plane::through_four(&pairs).map(|plane| polish::finish(device.simd_level(), &pairs, plane));
        return Ok(plane.map(|plane| Homography { matrix: plane.matrix(), inliers: plane.inliers(&pairs) }));
    }
    estimate(&mut Search::start::<Plane>(&mut device.job("homography")?, input, options)?, options, input.is_given())
}

/// The homography with the least squared error over all pairs, none of which may be wrong.
///
/// Gives `None` for fewer than four pairs, or for points on a line.
pub fn fit_homography(src: &[[f64; 2]], dst: &[[f64; 2]]) -> Result<Option<Homography>> {
    let input = PointPairs::Points(src, dst);
    input.check()?;
    let pairs = (src.len() >= 4).then(|| Pairs::new(input, 1.0)).transpose()?;
    let model = pairs.and_then(|pairs| model::least_squares(Level::new(), &pairs));
    Ok(model.map(|model| Homography { matrix: model.matrix(), inliers: vec![true; src.len()] }))
}

/// The homography of matched points whose number is a word on the GPU, with that number.
pub(crate) fn from_unread(
    job: &mut lanner_gpu::Job,
    points: &Buffer,
    total: &Buffer,
    options: &RansacOptions,
) -> Result<(usize, Option<Homography>)> {
    let mut search = Search::start_unread::<Plane>(job, points, total, options)?;
    let count = search.pairs.len;
    Ok((
        count,
        if count < options.min_inliers.max(LEAST_MATCHES) { None } else { estimate(&mut search, options, false)? },
    ))
}

fn estimate(search: &mut Search, options: &RansacOptions, is_given: bool) -> Result<Option<Homography>> {
    let Some(best) = search.best::<Plane>(options)? else { return Ok(None) };
    let (pairs, plane) = (&search.pairs, polish::finish(search.level, &search.pairs, best.model));
    let inliers = plane.inliers(pairs);
    let is_sound = inliers.iter().filter(|&&is_inlier| is_inlier).count() >= options.min_inliers
        && chance::is_significant(pairs, &Evidence::new(pairs, &inliers, is_given));
    Ok(is_sound.then(|| Homography { matrix: plane.matrix(), inliers }))
}
