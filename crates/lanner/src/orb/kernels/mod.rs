//! ORB's kernels.

pub mod corners;
pub mod describe;
pub mod list;

use cubecl::prelude::*;

use super::gpu::registry::Part;

const PART_WORDS: u32 = size_of::<Part>() as u32 / 4;

/// Four bytes that start `skipped` bytes into two words.
#[cube]
fn straddling(low: u32, high: u32, skipped: u32) -> u32 {
    low >> (8 * skipped) | high << (31 - 8 * skipped) << 1
}
