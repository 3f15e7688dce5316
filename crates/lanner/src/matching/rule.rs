//! Which neighbours are matches. The CPU and the kernels run this same code.

#[cfg(feature = "kernel-source")]
use cubecl::prelude::*;

use crate::count::Count;
use crate::knn::cost::{MISSING, float_bits};
use crate::knn::{Measure, Metric};

lanner_gpu::arguments! {
    pub struct Rule {
        pub queries: Count,
        pub in_floats: u32,
        /// The ratio as it applies to costs, or 0 for no test.
        pub factor: f32,
        pub cross_checks: u32,
    }
}

impl Rule {
    /// Without the cross-check.
    pub fn new(ratio: Option<f64>, measure: Measure, queries: Count) -> Self {
        let exact = ratio.map_or(0.0, |ratio| if measure.metric == Metric::L2 { ratio * ratio } else { ratio });
        // Rounding down keeps the test strict where the distances are in just this ratio.
        let factor = if f64::from(exact as f32) > exact { (exact as f32).next_down() } else { exact as f32 };
        let factor = if ratio.is_some() { factor.max(f32::MIN_POSITIVE) } else { 0.0 };
        Self { queries, in_floats: measure.in_floats.into(), factor, cross_checks: 0 }
    }
}

#[cfg_attr(feature = "kernel-source", cube)]
fn as_float(cost: u32, rule: &Rule) -> f32 {
    if rule.in_floats != 0 { f32::from_bits(float_bits(cost)) } else { cost as f32 }
}

/// One product rounds alike everywhere, so devices that agree on the costs agree on this.
#[cfg_attr(feature = "kernel-source", cube)]
pub fn is_far_ahead(first: u32, second: u32, rule: &Rule) -> bool {
    first != MISSING
        && (rule.factor == 0.0 || second == MISSING || as_float(first, rule) < rule.factor * as_float(second, rule))
}

/// `forward` holds four words for each query: cost and index of its two neighbours.
#[cfg_attr(feature = "kernel-source", cube)]
pub fn passes_ratio_test(forward: &[u32], query: u32, rule: &Rule) -> bool {
    is_far_ahead(forward[4 * query as usize], forward[4 * query as usize + 2], rule)
}
