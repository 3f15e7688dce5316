//! Scenes that are mostly one plane (Chum, Werner and Matas, "Two-view Geometry Estimation Unaffected by a Dominant
//! Plane", 2005).
//!
//! Every matrix `[e]× H` fits all points of the plane `H`, so the search may stop at one with a wrong epipole `e`. The
//! right one is where the lines from the mapped sources to their destinations meet, and two pairs off the plane fix it.

use nalgebra::Vector3;

use super::model::{Epipolar, typical_distance};
use crate::RansacOptions;
use crate::homography::model::Plane;
use crate::ransac::Model;
use crate::ransac::pairs::Pairs;
use crate::ransac::sample::{draw, scramble};
use crate::ransac::search::{chance_of_inliers, samples_needed};

/// Pairs off the plane that are looked at.
const MOST_PAIRS: usize = 512;

/// The matrix of this plane that the most pairs off it agree on, unless `known` has as many.
pub fn best(pairs: &Pairs, plane: &Plane, known: Option<Epipolar>, options: &RansacOptions) -> Option<Epipolar> {
    let scored = (0..pairs.points.len()).map(|index| pairs.scored().pair(index));
    let off: Vec<_> = scored.filter(|&pair| !plane.fits(pair, 2.0 * pairs.threshold)).collect();
    let off: Vec<_> = off.iter().copied().step_by(off.len().div_ceil(MOST_PAIRS).max(1)).collect();
    let (local, unit) = (plane.local(), typical_distance(pairs, plane.origin));
    let with_epipole = |epipole: Vector3<f64>| Epipolar::from_local(epipole.cross_matrix() * local, plane.origin, unit);
    let line = |pair: [f64; 4]| {
        let [x, y, u, v] = std::array::from_fn(|axis| pair[axis] - plane.origin[axis]);
        (local * Vector3::new(x, y, 1.0)).cross(&Vector3::new(u, v, 1.0))
    };
    let support = |model: &Epipolar| off.iter().filter(|&&pair| model.fits(pair, pairs.threshold)).count();
    let needed = |inliers: usize| samples_needed(chance_of_inliers(2, inliers.max(3), off.len()).min(1.0), options);

    let mut best = known.is_none().then(|| with_epipole(Vector3::x()));
    let mut most = known.or(best).map_or(0, |model| support(&model));
    let (mut sample, mut end) = (0, if off.len() < 2 { 0 } else { needed(most) });
    while sample < end {
        let [one, other] =
            [0, 1].map(|member| off[draw(scramble(options.seed), sample as u32, member, off.len() as u32) as usize]);
        let model = with_epipole(line(one).cross(&line(other)));
        let inliers = support(&model);
        if inliers > most {
            (best, most, end) = (Some(model), inliers, needed(inliers));
        }
        sample += 1;
    }
    best
}
