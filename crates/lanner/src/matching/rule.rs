//! Which neighbours are matches. The CPU and the kernels run this same code.

#[cfg(feature = "kernel-source")]
use cubecl::prelude::*;

use super::MatchOptions;
use crate::knn::MISSING;

lanner_gpu::arguments! {
    pub struct Rule {
        pub queries: u32,
        pub tests_ratio: u32,
        pub squared_ratio: f32,
        pub cross_checks: u32,
    }
}

impl Rule {
    pub fn new(options: &MatchOptions, queries: usize) -> Self {
        Self {
            queries: queries as u32,
            tests_ratio: options.ratio.is_some().into(),
            squared_ratio: options.ratio.map_or(1.0, |ratio| (ratio * ratio) as f32),
            cross_checks: options.cross_check.into(),
        }
    }
}

/// `forward` and `backward` hold four words for each row: squared distance and index of its two neighbours. Squared
/// distances are exact in `f32` and one product rounds alike everywhere, so all devices agree.
#[cfg_attr(feature = "kernel-source", cube)]
pub fn is_match(forward: &[u32], backward: &[u32], query: u32, rule: &Rule) -> bool {
    let first = forward[4 * query as usize];
    let second = forward[4 * query as usize + 2];
    let is_distinct = rule.tests_ratio == 0 || second == MISSING || (first as f32) < rule.squared_ratio * second as f32;
    let mut passes = first != MISSING && is_distinct;
    if passes && rule.cross_checks != 0 {
        passes = backward[4 * forward[4 * query as usize + 1] as usize + 1] == query;
    }
    passes
}
