//! The point pairs, in the forms that scoring and refitting want.

use lanner_gpu::Result;

use super::PointPairs;
use super::refit::Model;
use super::sample::{CELL_SLOTS, FULL_VOTE, MAX_SCORED, cell_hash, is_plausible, quad, scored_pair, solve};

/// Columns are padded to a multiple of this with pairs of no weight.
pub const PADDING: usize = 8;

/// Pairs by coordinate, in `f64`.
pub struct Columns {
    pub len: usize,
    /// x, y, x' and y'.
    pub coordinates: [Vec<f64>; 4],
    pub weights: Vec<f64>,
}

impl Columns {
    fn new(len: usize, pair: impl Fn(usize) -> [f64; 4], weight: impl Fn(usize) -> f64) -> Self {
        let mut columns =
            Self { len, coordinates: Default::default(), weights: vec![0.0; len.next_multiple_of(PADDING)] };
        columns.coordinates = std::array::from_fn(|_| columns.weights.clone());
        for index in 0..len {
            columns.coordinates.iter_mut().zip(pair(index)).for_each(|(column, value)| column[index] = value);
            columns.weights[index] = weight(index);
        }
        columns
    }

    pub fn pair(&self, index: usize) -> [f64; 4] {
        self.coordinates.each_ref().map(|column| column[index])
    }
}

pub struct Pairs {
    pub threshold: f64,
    /// Every pair, at equal weight.
    pub all: Columns,
    /// The scored pairs, weighted by their votes.
    pub scored: Columns,
    /// The scored pairs as devices see them, and their votes.
    pub points: Vec<[f32; 4]>,
    pub votes: Vec<u32>,
}

/// Destinations closer than the width of a cell may be one and the same to a model.
pub fn cells_per_unit(threshold: f64) -> f32 {
    (0.5 / threshold) as f32
}

fn input_index(index: usize, all: usize) -> usize {
    scored_pair(index as u32, all.min(MAX_SCORED) as u32, all as u32) as usize
}

/// The scored pairs of given points in `f32`. They are first moved to a median, since map coordinates, say, have
/// too many digits.
fn narrow(src: &[[f64; 2]], dst: &[[f64; 2]]) -> Vec<[f32; 4]> {
    let pair = |index: usize| [src[index][0], src[index][1], dst[index][0], dst[index][1]];
    let centre: [f64; 4] = std::array::from_fn(|axis| {
        let mut some: Vec<f64> =
            (0..src.len()).step_by(src.len().div_ceil(31)).map(|index| pair(index)[axis]).collect();
        let middle = some.len() / 2;
        *some.select_nth_unstable_by(middle, f64::total_cmp).1
    });
    let scored = (0..src.len().min(MAX_SCORED)).map(|index| pair(input_index(index, src.len())));
    scored.map(|pair| std::array::from_fn(|axis| (pair[axis] - centre[axis]) as f32)).collect()
}

impl Pairs {
    pub fn new(input: PointPairs, threshold: f64) -> Result<Self> {
        Ok(match input {
            PointPairs::Points(src, dst) => Self::from_points(src, dst, threshold),
            PointPairs::Matches(matches) => Self::from_matched(bytemuck::cast_slice(matches.points.host()?), threshold),
        })
    }

    fn from_points(src: &[[f64; 2]], dst: &[[f64; 2]], threshold: f64) -> Self {
        let all =
            Columns::new(src.len(), |index| [src[index][0], src[index][1], dst[index][0], dst[index][1]], |_| 1.0);
        Self::with_votes(all, narrow(src, dst), threshold)
    }

    pub fn from_matched(pairs: &[[f32; 4]], threshold: f64) -> Self {
        let points = (0..pairs.len().min(MAX_SCORED)).map(|index| pairs[input_index(index, pairs.len())]).collect();
        Self::with_votes(Columns::new(pairs.len(), |index| pairs[index].map(f64::from), |_| 1.0), points, threshold)
    }

    fn with_votes(all: Columns, points: Vec<[f32; 4]>, threshold: f64) -> Self {
        let slot = |point: &[f32; 4]| cell_hash(point[2], point[3], cells_per_unit(threshold)) % CELL_SLOTS as u32;
        let mut votes: Vec<u32> = points.iter().map(slot).collect();
        let mut counts = [0u16; CELL_SLOTS];
        votes.iter().for_each(|&slot| counts[slot as usize] += 1);
        votes.iter_mut().for_each(|slot| *slot = FULL_VOTE / u32::from(counts[*slot as usize]));
        let weight = |index: usize| f64::from(votes[index]) / f64::from(FULL_VOTE);
        let scored = Columns::new(points.len(), |index| all.pair(input_index(index, all.len)), weight);
        Self { threshold, all, scored, points, votes }
    }

    /// Where scored pair `index` is in the input.
    pub fn input_index(&self, index: usize) -> usize {
        input_index(index, self.all.len)
    }

    /// The homography through four scored pairs, unless they are degenerate at this threshold.
    pub fn solve(&self, [a, b, c, origin]: [u32; 4], threshold: f64) -> Option<Model> {
        let [src, dst] = [0, 2].map(|side| quad(self.points.as_flattened(), side, a, b, c, origin));
        is_plausible(&src, &dst, threshold as f32)
            .then(|| Model::new(&solve(&src, &dst), self.scored.pair(origin as usize)))
    }
}
