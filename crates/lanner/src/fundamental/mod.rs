//! Fundamental matrices: what ties two views of any rigid scene.

mod model;
mod parallax;
pub(crate) mod sample;

use self::model::Epipolar;
use crate::homography::model::Plane;
use crate::ransac::chance::Evidence;
use crate::ransac::pairs::Pairs;
use crate::ransac::sample::draw;
use crate::ransac::search::Search;
use crate::ransac::{Model, polish};
use crate::{Device, PointPairs, RansacOptions, Result};

/// Any seven pairs fit up to three matrices.
const LEAST_PAIRS: usize = 8;
/// A plane with this many tenths of the inliers may have misled the search.
const DOMINANT_TENTHS: usize = 7;
/// Unrelated pairs that the chance of agreement is measured with.
const TRIALS: u32 = 1024;

/// The epipolar geometry of two views, and the pairs that support it.
#[derive(Clone, Debug, PartialEq)]
pub struct Fundamental {
    /// The rows of the matrix that takes (x, y, 1) of the source to the line on which its destination lies. It has rank 2
    /// and norm 1, and its largest element is positive.
    pub matrix: [[f64; 3]; 3],
    /// For each pair, whether its error is within the threshold.
    pub inliers: Vec<bool>,
}

/// Finds the fundamental matrix that the most pairs agree on, or `None` if none has more support than chance would give.
///
/// A pair's error is Sampson's: to first order, how far its two points must move in all to fit. It takes eight pairs.
/// Many matrices fit a flat scene, or a camera that only turns; the result is then one of them.
pub fn find_fundamental<'a>(
    device: &Device,
    pairs: impl Into<PointPairs<'a>>,
    options: &RansacOptions,
) -> Result<Option<Fundamental>> {
    let input = pairs.into();
    options.check()?;
    input.check()?;
    if input.len() < options.min_inliers.max(LEAST_PAIRS) {
        return Ok(None);
    }
    let mut job = device.job("fundamental")?;
    let mut search = Search::start::<Epipolar>(&mut job, input, options)?;
    let Some(model) = best_model(&mut search, options)? else { return Ok(None) };
    let (pairs, model) = (&search.pairs, polish::finish(search.level, &search.pairs, model));
    let inliers = model.inliers(pairs);
    let is_sound = inliers.iter().filter(|&&is_inlier| is_inlier).count() >= options.min_inliers
        && is_significant(pairs, &model, &Evidence::new(pairs, &inliers, input.is_given()));
    Ok(is_sound.then(|| Fundamental { matrix: model.matrix(), inliers }))
}

fn best_model(search: &mut Search, options: &RansacOptions) -> Result<Option<Epipolar>> {
    let best = search.best::<Epipolar>(options)?;
    let (known, scored) = (best.map(|best| best.model), search.pairs.points.len());
    let dominant = best.map_or(0, |best| best.support.inliers * DOMINANT_TENTHS / 10);
    let brief = RansacOptions {
        min_inliers: (dominant * search.pairs.len / scored).max(options.min_inliers * DOMINANT_TENTHS / 10),
        max_iterations: options.max_iterations.div_ceil(32),
        ..*options
    };
    let plane = search.best::<Plane>(&brief)?.filter(|plane| plane.support.inliers >= dominant);
    let rival = plane.and_then(|plane| parallax::best(&search.pairs, &plane.model, known, &brief));
    let rival = rival.map(|rival| polish::polish(search.level, &search.pairs, rival));
    let better = rival.filter(|rival| best.is_none_or(|best| rival.support.quality > best.support.quality));
    Ok(better.or(best).map(|fitted| fitted.model))
}

/// The chance of agreement is measured on sources and destinations of different pairs.
fn is_significant(pairs: &Pairs, model: &Epipolar, evidence: &Evidence) -> bool {
    let count = pairs.points.len() as u32;
    let agreeing = (0..TRIALS).filter(|&trial| {
        let one = draw(0, trial, 0, count);
        let other = (one + 1 + draw(0, trial, 1, count - 1)) % count;
        let ([x, y, ..], [.., u, v]) = (pairs.scored().pair(one as usize), pairs.scored().pair(other as usize));
        model.fits([x, y, u, v], pairs.threshold)
    });
    // A count is known only to within its root, and seven pairs fit three matrices, so an eighth is nearly free.
    let agreeing = agreeing.count() as f64 + 1.0;
    let chance = ((agreeing + agreeing.sqrt()) / f64::from(TRIALS)).min(1.0);
    evidence.distinct_inliers >= LEAST_PAIRS
        && evidence.beats_chance(evidence.distinct_pairs, evidence.distinct_inliers, 7.5, chance)
}
