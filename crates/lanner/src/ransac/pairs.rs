//! The point pairs, in the forms that scoring and refitting want.

use lanner_gpu::Result;

use super::PointPairs;
use super::sample::{CELL_SLOTS, FULL_VOTE, MAX_SCORED, cell_hash, scored_pair};

/// Columns are padded to a multiple of the widest vector.
const PADDING: usize = 8;

/// Weighted pairs in `f64`, by coordinate. The padding has no weight.
#[derive(Clone, Copy)]
pub struct Columns<'a> {
    /// x, y, x' and y'.
    pub coordinates: &'a [Vec<f64>; 4],
    pub weights: &'a [f64],
}

impl Columns<'_> {
    pub fn pair(&self, index: usize) -> [f64; 4] {
        self.coordinates.each_ref().map(|column| column[index])
    }
}

fn padded(values: impl ExactSizeIterator<Item = f64>) -> Vec<f64> {
    let mut column = Vec::with_capacity(values.len() + PADDING);
    column.extend(values);
    column.resize(column.len().next_multiple_of(PADDING), 0.0);
    column
}

/// Destinations closer than the width of a cell may be one and the same to a model.
pub fn cells_per_unit(threshold: f64) -> f32 {
    (0.5 / threshold) as f32
}

pub struct Pairs {
    pub len: usize,
    pub threshold: f64,
    all: [Vec<f64>; 4],
    ones: Vec<f64>,
    /// The scored pairs, if they are not all.
    subset: Option<[Vec<f64>; 4]>,
    weights: Vec<f64>,
    /// The scored pairs as devices see them, and their votes.
    pub points: Vec<[f32; 4]>,
    pub votes: Vec<u32>,
}

impl Pairs {
    pub fn new(input: PointPairs, threshold: f64) -> Result<Self> {
        Ok(match input {
            PointPairs::Matches(matches) => {
                let points = matches.stored_points().expect("the matches were checked to have points");
                Self::from_matched(bytemuck::cast_slice(points.host()?), threshold)
            }
            PointPairs::Points(src, dst) => {
                let all = [(src, 0), (src, 1), (dst, 0), (dst, 1)]
                    .map(|(points, axis)| padded(points.iter().map(|point| point[axis])));
                // Devices see offsets from a median, since map coordinates, say, have too many digits for `f32`.
                let centre = all.each_ref().map(|column| {
                    let mut some: Vec<f64> =
                        column[..src.len()].iter().copied().step_by(src.len().div_ceil(15)).collect();
                    let middle = some.len() / 2;
                    *some.select_nth_unstable_by(middle, f64::total_cmp).1
                });
                Self::from_columns(src.len(), all, centre, threshold)
            }
        })
    }

    pub fn from_matched(pairs: &[[f32; 4]], threshold: f64) -> Self {
        let all = [0, 1, 2, 3].map(|axis| padded(pairs.iter().map(|pair| pair[axis].into())));
        Self::from_columns(pairs.len(), all, [0.0; 4], threshold)
    }

    fn from_columns(len: usize, all: [Vec<f64>; 4], centre: [f64; 4], threshold: f64) -> Self {
        let subset = (len > MAX_SCORED)
            .then(|| all.each_ref().map(|column| padded((0..MAX_SCORED).map(|index| column[input_index(index, len)]))));
        let [xs, ys, us, vs] = subset.as_ref().unwrap_or(&all);
        let narrow = |(((x, y), u), v): (((&f64, &f64), &f64), &f64)| {
            [x - centre[0], y - centre[1], u - centre[2], v - centre[3]].map(|value| value as f32)
        };
        let points: Vec<_> = xs[..len.min(MAX_SCORED)].iter().zip(ys).zip(us).zip(vs).map(narrow).collect();

        let cells = cells_per_unit(threshold);
        let slots: Vec<_> =
            points.iter().map(|point| cell_hash(point[2], point[3], cells) as usize % CELL_SLOTS).collect();
        let mut counts = [0u16; CELL_SLOTS];
        slots.iter().for_each(|&slot| counts[slot] += 1);
        let votes: Vec<_> = slots.iter().map(|&slot| FULL_VOTE / u32::from(counts[slot])).collect();
        let weights = padded(votes.iter().map(|&vote| f64::from(vote) / f64::from(FULL_VOTE)));
        Self { len, threshold, all, ones: padded(std::iter::repeat_n(1.0, len)), subset, weights, points, votes }
    }

    /// Every pair, at equal weight.
    pub fn all(&self) -> Columns<'_> {
        Columns { coordinates: &self.all, weights: &self.ones }
    }

    /// The scored pairs, weighted by their votes.
    pub fn scored(&self) -> Columns<'_> {
        Columns { coordinates: self.subset.as_ref().unwrap_or(&self.all), weights: &self.weights }
    }
}

/// Where scored pair `index` is among `len` pairs.
pub fn input_index(index: usize, len: usize) -> usize {
    if len <= MAX_SCORED { index } else { scored_pair(index as u32, MAX_SCORED as u32, len as u32) as usize }
}
