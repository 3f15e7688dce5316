//! Matching many pairs of descriptor sets at once, as a photo collection needs.
//!
//! A row *claims* its nearest in the other set if that passes the ratio test. Only the claimed rows are searched back,
//! and a match is two rows that claim each other. On a GPU each step is one launch for all pairs.

mod cpu;
mod gpu;
#[cfg(feature = "kernel-source")]
mod kernels;

use std::ops::Range;

use crate::array::Shape;
use crate::count::Count;
use crate::device::Job;
use crate::error::require;
use crate::knn::{Measure, Search};
use crate::matching::rule::{Rule, is_far_ahead};
use crate::{Array, ArrayView, Device, ElementType, MatchOptions, Metric, Result};

const ROW_BYTES: usize = 128;
const MEASURE: Measure = Measure { metric: Metric::L2, in_floats: false };

/// Options of [`match_pairs`].
#[derive(Clone, Copy, Debug)]
pub struct PairOptions {
    /// Keep a match only if, from both sides, its distance is less than this times that of the second neighbour. Above 0
    /// and at most 1; the default is 0.8.
    pub ratio: f64,
    /// The greatest distance of a match. The default is infinity.
    pub max_distance: f32,
}

impl Default for PairOptions {
    fn default() -> Self {
        Self { ratio: 0.8, max_distance: f32::INFINITY }
    }
}

struct Request<'a> {
    sets: &'a [ArrayView<'a>],
    rule: Rule,
    /// Matches cost less than this.
    ceiling: u32,
}

/// For each pair of indices into `sets`, the rows that are each other's nearest and pass the tests, in the order of the
/// first set. Rows are SIFT's: 128 values of `u8`. Every device gives the same matches.
pub fn match_pairs(
    device: &Device,
    sets: &[ArrayView],
    pairs: &[[usize; 2]],
    &PairOptions { ratio, max_distance }: &PairOptions,
) -> Result<Vec<Vec<[u32; 2]>>> {
    MatchOptions { ratio: Some(ratio), ..Default::default() }.check(Metric::L2)?;
    require!(max_distance >= 0.0, "max_distance is {max_distance}, but must be 0 or more");
    for (index, set) in sets.iter().enumerate() {
        let Shape { width, height, channels, element } = set.shape;
        require!(
            set.shape == Shape::plane(ROW_BYTES, height, ElementType::U8),
            "set {index} has rows of {} x {element}, but they must be {ROW_BYTES} x u8",
            width * channels
        );
    }
    for (index, pair) in pairs.iter().enumerate() {
        require!(pair[0].max(pair[1]) < sets.len(), "pair {index} is {pair:?}, but there are {} sets", sets.len());
    }
    let rule = Rule::new(Some(ratio), MEASURE, Count::of(0..0, None));
    let request = Request { sets, rule, ceiling: MEASURE.ceiling(max_distance) };

    let (mut job, mut matches) = (device.job("match")?, Vec::with_capacity(pairs.len()));
    while matches.len() < pairs.len() {
        let (done, rest) = (matches.len(), &pairs[matches.len()..]);
        let step = |count: usize| done as f64 / pairs.len() as f64..(done + count) as f64 / pairs.len() as f64;
        matches.append(&mut match &mut job {
            Job::Cpu(job) => cpu::match_first_pairs(job, &request, rest, step)?,
            Job::Gpu(job) => gpu::match_first_pairs(job, &request, rest, step)?,
        });
        if matches.len() == done {
            matches.push(request.match_one(&mut job, rest[0], step(1))?);
        }
    }
    job.report(1.0)?;
    Ok(matches)
}

impl Request<'_> {
    /// By two searches, which can work in tiles.
    fn match_one(&self, job: &mut Job, pair: [usize; 2], step: Range<f64>) -> Result<Vec<[u32; 2]>> {
        let [a, b] = pair.map(|set| self.sets[set]);
        let (forward, rows) = (self.claims(job, a, b, step.clone())?, b.rows()?);
        let forward: Vec<_> = (0..).zip(forward).filter_map(|(own, other)| Some([own, other?])).collect();
        let claimed = forward.iter().map(|claim| rows.row(claim[1] as usize));
        let claimed = Array::join(Shape { height: forward.len(), ..b.shape }, claimed);
        let backward = self.claims(job, claimed.view(), a, step.end..step.end)?;
        Ok(forward
            .into_iter()
            .zip(backward)
            .filter(|(claim, back)| *back == Some(claim[0]))
            .map(|both| both.0)
            .collect())
    }

    fn claims(&self, job: &mut Job, query: ArrayView, train: ArrayView, step: Range<f64>) -> Result<Vec<Option<u32>>> {
        let neighbors = Search::new(query.into(), train.into(), Some(Metric::L2), None)?.nearest(job, 2, step)?;
        let claims = neighbors.nearest.host()?.as_chunks().0.iter().map(|[first, second]| {
            (first.cost < self.ceiling && is_far_ahead(first.cost, second.cost, &self.rule)).then_some(first.index)
        });
        Ok(claims.collect())
    }
}
