//! Whether a model has more support than unrelated pairs would give it (the a-contrario test of Moisan and Stival,
//! 2004).
//!
//! Any `m` pairs fit a model, and each further one lands within the threshold with some probability `p`. So among `n`
//! unrelated pairs about `C(n, k) p^(k - m)` sets of `k` agree by chance.

use super::pairs::{Pairs, cells_per_unit, input_index};
use super::sample::{cell_hash, scramble};

/// The most agreeing sets that chance may be expected to give.
const FALSE_ALARMS: f64 = 0.01;

/// Counts distinct hashes in a table of bits. Collisions lose a few percent at most.
fn count_distinct(hashes: impl Iterator<Item = u32>) -> usize {
    let mut seen = [0u64; 1024];
    hashes.for_each(|hash| seen[hash as usize / 64 % 1024] |= 1 << (hash % 64));
    seen.iter().map(|word| word.count_ones() as usize).sum()
}

/// The logarithm of `C(n, k)`, or for large `k` of its bound `(e n / k)^k`.
fn ln_choices(n: usize, k: usize) -> f64 {
    if k > 64 {
        return k as f64 * (1.0 + (n as f64 / k as f64).ln());
    }
    (0..k).map(|chosen| ((n - chosen) as f64 / (chosen + 1) as f64).ln()).sum()
}

/// Some of the pairs. Copies of a pair are one pair, and inliers at one destination are one piece of evidence.
pub struct Evidence<'a> {
    pub inliers: Vec<&'a [f32; 4]>,
    pub distinct_pairs: usize,
    pub distinct_inliers: usize,
    cells_per_unit: f32,
    false_alarms: f64,
}

impl<'a> Evidence<'a> {
    /// `is_given` marks points that the caller chose. If they all agree, they need only beat even odds.
    pub fn new(pairs: &'a Pairs, mask: &[bool], is_given: bool) -> Self {
        // Where inliers abound, a random part of the pairs is evidence enough.
        let all_inliers = mask.iter().filter(|&&is_inlier| is_inlier).count();
        let part = u32::MAX / ((all_inliers * pairs.points.len() / pairs.len) as u32 / 128).max(1);
        let chosen: Vec<_> = (0..pairs.points.len()).filter(|&index| scramble(index as u32) <= part).collect();
        let inliers = chosen.iter().filter(|&&index| mask[input_index(index, pairs.len)]);
        let inliers: Vec<_> = inliers.map(|&index| &pairs.points[index]).collect();

        let cells_per_unit = 2.0 * cells_per_unit(pairs.threshold);
        let cell = |x: f32, y: f32| cell_hash(x, y, cells_per_unit);
        let hashes =
            chosen.iter().map(|&index| pairs.points[index]).map(|[x, y, u, v]| cell(u, v) ^ cell(x, y).rotate_left(7));
        let distinct_inliers = count_destinations(&inliers, cells_per_unit);
        let false_alarms = if is_given && all_inliers == mask.len() { 1.0 } else { FALSE_ALARMS };
        Self {
            inliers,
            distinct_pairs: count_distinct(hashes).max(distinct_inliers),
            distinct_inliers,
            cells_per_unit,
            false_alarms,
        }
    }

    pub fn destinations(&self, pairs: &[&[f32; 4]]) -> usize {
        count_destinations(pairs, self.cells_per_unit)
    }

    pub fn beats_chance(&self, n: usize, k: usize, m: f64, p: f64) -> bool {
        ln_choices(n, k) + (k as f64 - m) * p.ln() <= self.false_alarms.ln()
    }
}

fn count_destinations(pairs: &[&[f32; 4]], cells_per_unit: f32) -> usize {
    count_distinct(pairs.iter().map(|pair| cell_hash(pair[2], pair[3], cells_per_unit)))
}
