//! Costs: distances as `u32`, so that one comparison ranks rows under any metric. The least cost is the nearest.
//!
//! L2 costs are squared, and products are negated. The CPU and the kernels run this same code.

#[cfg(feature = "kernel-source")]
use cubecl::prelude::*;

/// The index and the cost of a neighbour that does not exist.
pub const MISSING: u32 = u32::MAX;
/// The cost of two rows of bytes is this less their product.
pub const PRODUCT_BASE: u32 = 0x7fff_ffff;
const SIGN: u32 = 0x8000_0000;

/// The cost of a float's bits. Costs order as floats do, and both zeros have the same.
#[cfg_attr(feature = "kernel-source", cube)]
pub fn float_cost(bits: u32) -> u32 {
    if bits > SIGN { SIGN - (bits - SIGN) } else { bits | SIGN }
}

/// The bits of the float that has this cost.
#[cfg_attr(feature = "kernel-source", cube)]
pub fn float_bits(cost: u32) -> u32 {
    if cost < SIGN { (SIGN - cost) | SIGN } else { cost - SIGN }
}

/// A bound on the relative error of a sum of `terms` products in `f32`, in any order, even if additions truncate.
pub fn summation_error(terms: usize) -> f32 {
    (terms + 16) as f32 * 2.0 * f32::EPSILON
}

/// A bound on what such a sum loses to underflow.
pub const UNDERFLOW: f32 = 1e-32;
