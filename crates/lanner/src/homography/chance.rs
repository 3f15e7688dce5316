//! Whether a model has more support than unrelated pairs would give it (the a-contrario test of Moisan and Stival,
//! 2004).
//!
//! Any four pairs fit a homography, and each further one lands within the threshold with some probability `p`. So
//! among `n` unrelated pairs about `C(n, k) p^(k - 4)` sets of `k` agree by chance.

use std::f64::consts::PI;

use super::pairs::{Pairs, cells_per_unit, input_index};
use super::sample::{cell_hash, scramble};

/// The most agreeing sets that chance may be expected to give.
const FALSE_ALARMS: f64 = 0.01;
/// Inliers, and other pairs, that the local density is measured with.
const PROBES: usize = 16;
const NEIGHBOURS: usize = 256;

/// Counts distinct hashes in a table of bits. Collisions lose a few percent at most.
fn count_distinct(hashes: impl Iterator<Item = u32>) -> usize {
    let mut seen = [0u64; 1024];
    hashes.for_each(|hash| seen[hash as usize / 64 % 1024] |= 1 << (hash % 64));
    seen.iter().map(|word| word.count_ones() as usize).sum()
}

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

/// The logarithm of `C(n, k)`, or for large `k` of its bound `(e n / k)^k`.
fn ln_choices(n: usize, k: usize) -> f64 {
    if k > 64 {
        return k as f64 * (1.0 + (n as f64 / k as f64).ln());
    }
    (0..k).map(|chosen| ((n - chosen) as f64 / (chosen + 1) as f64).ln()).sum()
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

/// `is_given` marks points that the caller chose. If they all agree, they need only beat even odds.
pub fn is_significant(pairs: &Pairs, mask: &[bool], is_given: bool) -> bool {
    // Where inliers abound, a random part of the pairs is evidence enough.
    let scored_inliers = mask.iter().filter(|&&is_inlier| is_inlier).count() * pairs.points.len() / pairs.len;
    let part = u32::MAX / (scored_inliers as u32 / 128).max(1);
    let chosen: Vec<_> = (0..pairs.points.len()).filter(|&index| scramble(index as u32) <= part).collect();
    let points = chosen.iter().map(|&index| &pairs.points[index]);
    let inliers = chosen.iter().filter(|&&index| mask[input_index(index, pairs.len)]);
    let inliers: Vec<_> = inliers.map(|&index| &pairs.points[index]).collect();
    // Copies of a pair are one pair, and inliers at one destination are one piece of evidence.
    let cell = |x: f32, y: f32| cell_hash(x, y, 2.0 * cells_per_unit(pairs.threshold));
    let evidence = |points: &[&[f32; 4]]| count_distinct(points.iter().map(|point| cell(point[2], point[3])));
    let k = evidence(&inliers);
    let n = count_distinct(points.map(|&[x, y, u, v]| cell(u, v) ^ cell(x, y).rotate_left(7))).max(k);
    if k < 4 {
        return false;
    }
    let ln_p = chance_of_agreement(pairs, &inliers).ln();
    let allowed: f64 = if is_given && mask.iter().all(|&is_inlier| is_inlier) { 1.0 } else { FALSE_ALARMS };
    let beats_chance = |n: usize, k: usize, free: f64| ln_choices(n, k) + (k as f64 - free) * ln_p <= allowed.ln();
    // However many points lie on a line, they fix only five of the eight parameters. The others must fix the rest.
    let off_line = evidence(&off_the_main_line(&inliers, pairs.threshold as f32));
    let on_line = k - off_line;
    beats_chance(n, k, 4.0) && (on_line <= off_line.max(3) || beats_chance(n - on_line, off_line, 1.5))
}
