use super::cost::{MISSING, PRODUCT_BASE, float_bits};
use crate::{Error, Result};

/// How two descriptors are compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Metric {
    /// Euclidean distance.
    #[default]
    L2,
    /// The sum of absolute differences.
    L1,
    /// The number of bits that differ, for bytes.
    Hamming,
    /// The number of pairs of bits that differ, for bytes.
    Hamming2,
    /// The dot product. The nearest row has the greatest, and "distances" are the products.
    Dot,
}

impl Metric {
    /// Whether it takes rows of bytes as packed bits.
    pub fn is_binary(self) -> bool {
        matches!(self, Self::Hamming | Self::Hamming2)
    }
}

impl std::fmt::Display for Metric {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl std::str::FromStr for Metric {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let all = [
            ("l2", Self::L2),
            ("l1", Self::L1),
            ("hamming", Self::Hamming),
            ("hamming2", Self::Hamming2),
            ("dot", Self::Dot),
        ];
        crate::error::named(name, "a metric", &all)
    }
}

/// A metric, and whether it is summed in floats or in exact integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Measure {
    pub metric: Metric,
    pub in_floats: bool,
}

impl Measure {
    /// Bytes in a row of `width` values, as it is compared.
    ///
    /// For `hamming2` each pair of bits is joined by its parity. Two pairs that differ then do so in exactly two of
    /// three bits, so the plain Hamming distance is twice the one wanted.
    pub fn row_bytes(self, width: usize) -> usize {
        match self.metric {
            Metric::Hamming2 => 2 * width,
            _ if self.in_floats => 4 * width,
            _ => width,
        }
    }

    /// What callers see of a cost.
    #[inline(always)]
    pub fn distance(self, cost: u32) -> f32 {
        let value = if self.in_floats { f32::from_bits(float_bits(cost)) } else { cost as f32 };
        match self.metric {
            Metric::Dot if cost == MISSING => f32::NEG_INFINITY,
            _ if cost == MISSING => f32::INFINITY,
            Metric::Dot if self.in_floats => 0.0 - value,
            Metric::Dot => PRODUCT_BASE.wrapping_sub(cost) as i32 as f32,
            Metric::L2 => value.sqrt(),
            Metric::Hamming2 => value / 2.0,
            Metric::L1 | Metric::Hamming => value,
        }
    }

    /// The least cost whose [`distance`](Self::distance) is outside a radius.
    pub fn ceiling(self, radius: f32) -> u32 {
        // The distances that are not numbers belong to costs beyond both infinities.
        let is_inside = |cost: u32| match self.distance(cost) {
            distance if distance.is_nan() => cost < 1 << 31,
            distance if self.metric == Metric::Dot => distance >= radius,
            distance => distance <= radius,
        };
        (0..32)
            .rev()
            .fold(0, |ceiling, bit| if is_inside(ceiling + (1 << bit) - 1) { ceiling + (1 << bit) } else { ceiling })
    }
}
