//! From nearest neighbours to matches: Lowe's ratio test, the cross-check, and the matched points.

mod cpu;
mod gpu;
#[cfg(feature = "kernel-source")]
mod kernels;
mod rule;

use bytemuck::{Pod, Zeroable};

use crate::device::Job;
use crate::error::require;
use crate::knn::nearest_two;
use crate::stored::Stored;
use crate::{Device, Features, Result};

/// Options of [`match_features`].
#[derive(Clone, Copy, Debug)]
pub struct MatchOptions {
    /// Keep a match only if its distance is less than this times that of the second neighbour. Above 0 and at most
    /// 1; the default is 0.8. `None` turns the test off.
    pub ratio: Option<f64>,
    /// Keep a match only if each of its two features is the other's nearest.
    pub cross_check: bool,
}

impl Default for MatchOptions {
    fn default() -> Self {
        Self { ratio: Some(0.8), cross_check: false }
    }
}

/// Two features that match.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Match {
    /// The feature's index in the first set.
    pub a: u32,
    /// Its partner's index in the second set.
    pub b: u32,
    squared_distance: u32,
}

impl Match {
    /// The distance between the two descriptors.
    pub fn distance(&self) -> f32 {
        (self.squared_distance as f32).sqrt()
    }
}

/// The result of [`match_features`], in the order of the first set.
pub struct Matches {
    pairs: Stored<Match>,
    pub(crate) points: Stored<[[f32; 2]; 2]>,
}

impl Matches {
    /// The number of matches.
    pub fn len(&self) -> usize {
        self.pairs.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The matches, copied from the GPU on first use.
    pub fn pairs(&self) -> Result<&[Match]> {
        Ok(self.pairs.host()?)
    }

    /// For each match, its (x, y) in the first image and in the second.
    pub fn points(&self) -> Result<&[[[f32; 2]; 2]]> {
        Ok(self.points.host()?)
    }
}

impl std::fmt::Debug for Matches {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Matches").field("len", &self.len()).finish()
    }
}

/// Matches each feature of `a` to its nearest in `b`, and keeps those that pass the tests.
///
/// Given the same features, every device gives the same matches. A feature with no second neighbour passes the
/// ratio test.
pub fn match_features(device: &Device, a: &Features, b: &Features, options: &MatchOptions) -> Result<Matches> {
    if let Some(ratio) = options.ratio {
        require!(ratio > 0.0 && ratio <= 1.0, "ratio is {ratio}, but must be above 0 and at most 1");
    }
    let mut job = device.job("match")?;
    let (rows_a, rows_b) = (a.descriptors.view(), b.descriptors.view());
    let middle = if options.cross_check { 0.5 } else { 1.0 };
    let forward = nearest_two(&mut job, rows_a, rows_b, 0.0..middle)?;
    let backward = options.cross_check.then(|| nearest_two(&mut job, rows_b, rows_a, middle..1.0)).transpose()?;
    let rule = rule::Rule::new(options, a.len());
    Ok(match &mut job {
        Job::Gpu(job) if !a.is_empty() && !b.is_empty() => gpu::filter(job, a, b, &forward, backward.as_ref(), &rule)?,
        _ => cpu::filter(a, b, &forward, backward.as_ref(), &rule)?,
    })
}
