//! From nearest neighbours to matches: Lowe's ratio test, the cross-check, and the matched points.
//!
//! The cross-check searches back only from the train rows that are still claimed after the ratio test.

mod gpu;
mod host;
#[cfg(feature = "kernel-source")]
mod kernels;
pub(crate) mod rule;

use std::sync::OnceLock;

use bytemuck::{Pod, Zeroable};
use lanner_gpu::Buffer;

use self::rule::Rule;
use crate::count::Count;
use crate::device::Job;
use crate::error::require;
use crate::knn::{Measure, Neighbor, Neighbors, Search, locate};
use crate::stored::Stored;
use crate::{ArrayView, Descriptors, Device, Error, Metric, Result};

/// The share of a call with a cross-check that the forward search takes.
const FORWARD_SHARE: f64 = 0.8;
const NO_POINTS: &str = "these matches have no points, since they are of bare descriptors and not of features";

/// Options of [`match_features`].
#[derive(Clone, Copy, Debug)]
pub struct MatchOptions<'a> {
    /// Keep a match only if its distance is less than this times that of the second neighbour. Above 0 and at most
    /// 1; the default is 0.8. `None` turns the test off, as [`Metric::Dot`] needs.
    pub ratio: Option<f64>,
    /// Keep a match only if each of its two features is the other's nearest.
    pub cross_check: bool,
    /// As in [`KnnOptions`](crate::KnnOptions).
    pub metric: Option<Metric>,
    /// As in [`KnnOptions`](crate::KnnOptions). It holds in both directions of the cross-check.
    pub mask: Option<ArrayView<'a>>,
}

impl Default for MatchOptions<'_> {
    fn default() -> Self {
        Self { ratio: Some(0.8), cross_check: false, metric: None, mask: None }
    }
}

impl MatchOptions<'_> {
    pub(crate) fn check(&self, metric: Metric) -> Result<()> {
        if let Some(ratio) = self.ratio {
            require!(ratio > 0.0 && ratio <= 1.0, "ratio is {ratio}, but must be above 0 and at most 1");
            require!(metric != Metric::Dot, "the ratio test needs distances; turn it off for dot products");
        }
        Ok(())
    }
}

/// Two features that match.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Match {
    /// The feature's index in the first set.
    pub a: u32,
    /// Its partner's index in the second set, or in its image if that is a [`TrainSet`](crate::TrainSet).
    pub b: u32,
    /// The partner's image in a train set, or else 0.
    pub image: u32,
    /// The distance between the two descriptors.
    pub distance: f32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Pair {
    query: u32,
    nearest: Neighbor,
}

struct Found {
    pairs: Stored<Pair>,
    points: Option<Stored<[[f32; 2]; 2]>>,
}

/// The result of [`match_features`], in the order of the first set.
pub struct Matches {
    found: Found,
    measure: Measure,
    starts: Vec<u32>,
    matches: OnceLock<Vec<Match>>,
}

impl Matches {
    /// The number of matches.
    pub fn len(&self) -> usize {
        self.found.pairs.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The matches, copied from the GPU on first use.
    pub fn pairs(&self) -> Result<&[Match]> {
        let (pairs, to_match) = (self.found.pairs.host()?, |&Pair { query, nearest }| {
            let (image, b) = locate(&self.starts, nearest.index);
            Match { a: query, b, image, distance: self.measure.distance(nearest.cost) }
        });
        Ok(self.matches.get_or_init(|| pairs.iter().map(to_match).collect()))
    }

    /// For each match, its (x, y) in the first image and in the second. Bare descriptors have none.
    pub fn points(&self) -> Result<&[[[f32; 2]; 2]]> {
        Ok(self.stored_points().ok_or_else(|| Error::InvalidInput(NO_POINTS.into()))?.host()?)
    }

    pub(crate) fn stored_points(&self) -> Option<&Stored<[[f32; 2]; 2]>> {
        self.found.points.as_ref()
    }

    /// Fails unless the matches pair the points of two images.
    pub(crate) fn check_is_of_one_pair(&self) -> Result<()> {
        let images = self.starts.len();
        require!(images == 1, "these matches are into {images} images; pass the points of those into one");
        require!(self.stored_points().is_some(), "{NO_POINTS}");
        Ok(())
    }
}

impl std::fmt::Debug for Matches {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Matches").field("len", &self.len()).finish()
    }
}

/// Matches each feature of `a` to its nearest in `b`, and keeps those that pass the tests.
///
/// Given the same bytes, every device gives the same matches. A feature with no second neighbour passes the ratio
/// test.
pub fn match_features<'a>(
    device: &Device,
    a: impl Into<Descriptors<'a>>,
    b: impl Into<Descriptors<'a>>,
    options: &MatchOptions,
) -> Result<Matches> {
    let mut job = device.job("match")?;
    let (search, forward, rule) = search_forward(&mut job, a.into(), b.into(), options)?;
    let found = match filter_on_gpu(&mut job, &search, &forward, &rule, options.cross_check) {
        Ok(Some(filtered)) => {
            let count = filtered.length;
            filtered.found(count)
        }
        Ok(None) | Err(Error::OutOfMemory { .. }) => {
            let step = options.cross_check.then_some(FORWARD_SHARE..1.0);
            host::filter(&mut job, &search, forward.nearest.host()?, &rule, step)?
        }
        Err(error) => return Err(error),
    };
    job.report(1.0)?;
    Ok(Matches { found, measure: search.measure, starts: search.train.starts.into(), matches: OnceLock::new() })
}

/// Matches on a GPU whose number the host has not read.
pub(crate) struct UnreadMatches(gpu::Filtered, Measure);

impl UnreadMatches {
    pub fn points(&self) -> &Buffer {
        &self.0.points
    }

    /// A word with their number.
    pub fn total(&self) -> &Buffer {
        &self.0.total
    }

    pub fn settle(self, count: usize) -> Matches {
        Matches { found: self.0.found(count), measure: self.1, starts: vec![0], matches: OnceLock::new() }
    }
}

/// As [`match_features`], for SIFT features whose lengths are on the GPU.
pub(crate) fn match_unread(
    device: &Device,
    a: Descriptors,
    b: Descriptors,
    options: &MatchOptions,
) -> Result<Option<UnreadMatches>> {
    let mut job = device.job("match")?;
    let (search, forward, rule) = search_forward(&mut job, a, b, options)?;
    let filtered = filter_on_gpu(&mut job, &search, &forward, &rule, options.cross_check)?;
    Ok(filtered.map(|filtered| UnreadMatches(filtered, search.measure)))
}

fn search_forward<'a>(
    job: &mut Job,
    a: Descriptors<'a>,
    b: Descriptors<'a>,
    options: &MatchOptions<'a>,
) -> Result<(Search<'a>, Neighbors, Rule)> {
    let search = Search::new(a, b, options.metric, options.mask)?;
    options.check(search.measure.metric)?;
    let forward = search.nearest(job, 2, 0.0..if options.cross_check { FORWARD_SHARE } else { 1.0 })?;
    let rule = Rule::new(options.ratio, forward.measure, Count::of(0..a.len(), a.length));
    Ok((Search { measure: forward.measure, ..search }, forward, rule))
}

/// Gives nothing where the host should do it.
fn filter_on_gpu(
    job: &mut Job,
    search: &Search,
    forward: &Neighbors,
    rule: &Rule,
    cross_checks: bool,
) -> Result<Option<gpu::Filtered>> {
    let Job::Gpu(on_gpu) = job else { return Ok(None) };
    let gpu = on_gpu.gpu();
    let Some(forward) = forward.nearest.on(gpu) else { return Ok(None) };
    if !cross_checks {
        return Ok(Some(gpu::filter(on_gpu, search, forward, None, rule)?));
    }
    if !gpu::can_cross_check(search) {
        return Ok(None);
    }
    on_gpu.begin_step(FORWARD_SHARE..FORWARD_SHARE);
    let gpu::Claimed { rows, places, total } = gpu::claimed_rows(on_gpu, search, forward, rule)?;
    let query = Descriptors { length: search.is_unread().then_some(&total), ..(&rows).into() };
    let backward = Search { query, train: search.query, ..*search }.nearest(job, 1, FORWARD_SHARE..1.0)?;
    let (Job::Gpu(job), Some(backward)) = (job, backward.nearest.on(gpu)) else { return Ok(None) };
    Ok(Some(gpu::filter(job, search, forward, Some([&places, backward]), rule)?))
}
