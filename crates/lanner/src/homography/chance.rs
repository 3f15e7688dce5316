//! Whether a homography has more support than chance.

use std::f64::consts::PI;

use crate::ransac::chance::Evidence;
use crate::ransac::pairs::Pairs;

/// Inliers, and other pairs, that the local density is measured with.
const PROBES: usize = 16;
const NEIGHBOURS: usize = 256;

/// The chance that an unrelated destination lies within the threshold of an inlier's. Features cluster, so this is
/// the greater of the density over the whole area and that around the inliers.
fn chance_of_agreement(pairs: &Pairs, inliers: &[&[f32; 4]]) -> f64 {
    let others: Vec<_> = pairs.points.iter().step_by(pairs.points.len().div_ceil(NEIGHBOURS)).collect();
    let [width, height] = [2, 3].map(|axis| {
        // The extremes are left out, so that a few wild points do not thin the density.
        let mut values: Vec<f32> = others.iter().step_by(others.len().div_ceil(64)).map(|point| point[axis]).collect();
        values.sort_unstable_by(f32::total_cmp);
        let trim = values.len() / 16;
        f64::from(values[values.len() - 1 - trim] - values[trim]).max(pairs.threshold)
    });
    let radius = (4.0 * pairs.threshold).max((width * height).sqrt() / 10.0);
    let probes: Vec<_> = inliers.iter().step_by(inliers.len().div_ceil(PROBES)).collect();
    let near = probes.iter().map(|probe| {
        let distances = others.iter().map(|other| (other[2] - probe[2]).powi(2) + (other[3] - probe[3]).powi(2));
        distances.filter(|&squared| (squared > 0.0) & (squared < (radius * radius) as f32)).count()
    });
    let local = near.sum::<usize>() as f64 / (probes.len() * others.len()) as f64 / (PI * radius * radius);
    (PI * pairs.threshold.powi(2) * local.max(1.0 / (width * height))).min(1.0)
}

/// The inliers whose destinations lie off the line that holds the most, of a few lines through two of them.
fn off_the_main_line<'a>(inliers: &[&'a [f32; 4]], threshold: f32) -> Vec<&'a [f32; 4]> {
    let is_off = |first: usize| {
        let (from, to) = (inliers[first], inliers[(first + inliers.len() / 2) % inliers.len()]);
        let (dx, dy) = (to[2] - from[2], to[3] - from[3]);
        let limit = 2.0 * threshold * dx.hypot(dy);
        move |point: &&[f32; 4]| ((point[2] - from[2]) * dy - (point[3] - from[3]) * dx).abs() >= limit
    };
    let some: Vec<_> = inliers.iter().copied().step_by(inliers.len().div_ceil(64)).collect();
    let firsts = (0..inliers.len()).step_by(inliers.len().div_ceil(PROBES));
    let best = firsts.min_by_key(|&first| some.iter().copied().filter(is_off(first)).count());
    inliers.iter().copied().filter(is_off(best.unwrap_or(0))).collect()
}

pub fn is_significant(pairs: &Pairs, evidence: &Evidence) -> bool {
    let (n, k) = (evidence.distinct_pairs, evidence.distinct_inliers);
    if k < 4 {
        return false;
    }
    let p = chance_of_agreement(pairs, &evidence.inliers);
    // However many points lie on a line, they fix only five of the eight parameters. The others must fix the rest.
    let off_line = evidence.destinations(&off_the_main_line(&evidence.inliers, pairs.threshold as f32));
    let on_line = k - off_line;
    evidence.beats_chance(n, k, 4.0, p)
        && (on_line <= off_line.max(3) || evidence.beats_chance(n - on_line, off_line, 1.5, p))
}
