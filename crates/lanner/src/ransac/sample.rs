//! Drawing samples. The CPU and the kernels run this same code.

#[cfg(feature = "kernel-source")]
use cubecl::prelude::*;

/// Samples are drawn from, and scored on, at most this many pairs, spread through the input.
pub const MAX_SCORED: usize = 4096;
/// Samples are scored in groups, of which only the best is reported.
pub const GROUP: usize = 32;
/// The vote of a pair that has its destination to itself.
pub const FULL_VOTE: u32 = 1 << 12;
/// Slots of the table that counts the destinations in each cell.
pub const CELL_SLOTS: usize = 8192;
/// The member of a sample from which the others are seen.
pub const ORIGIN: u32 = 3;

#[cfg(not(feature = "kernel-source"))]
#[inline(always)]
fn wrapping_product(a: u32, b: u32) -> u32 {
    a.wrapping_mul(b)
}

/// Integers always wrap in a kernel.
#[cfg(feature = "kernel-source")]
#[cube]
fn wrapping_product(a: u32, b: u32) -> u32 {
    a * b
}

/// Scrambles bits, with the constants of MurmurHash3's finaliser.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn scramble(value: u32) -> u32 {
    let once = wrapping_product(value ^ (value >> 16), 0x85eb_ca6bu32);
    let twice = wrapping_product(once ^ (once >> 13), 0xc2b2_ae35u32);
    twice ^ (twice >> 16)
}

/// Which of `count` scored pairs is member `member` of a sample, of up to eight.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn draw(scrambled_seed: u32, sample: u32, member: u32, count: u32) -> u32 {
    let counter = (4 * sample + member % 4) ^ (member / 4 * 0xffff_ffffu32);
    ((scramble(scrambled_seed ^ counter) >> 12) * count) >> 20
}

/// Where scored pair `index` is in the input: at a random place in its own stretch, since inliers may come at
/// regular intervals.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn scored_pair(index: u32, scored: u32, all: u32) -> u32 {
    let start = index * (all / scored) + index * (all % scored) / scored;
    let end = (index + 1) * (all / scored) + (index + 1) * (all % scored) / scored;
    start + scramble(index) % (end - start)
}

/// A hash of the square cell that a point lies in. The conversions saturate on every device.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn cell_hash(x: f32, y: f32, cells_per_unit: f32) -> u32 {
    let column = (x * cells_per_unit) as i32;
    let row = (y * cells_per_unit) as i32;
    scramble(wrapping_product(column as u32, 0x9e37_79b1u32) ^ row as u32)
}

#[cfg_attr(feature = "kernel-source", derive(CubeType))]
#[derive(Clone, Copy, Default)]
pub struct Point {
    pub x: f32,
    pub y: f32,
}

/// `points` holds (x, y, x', y') for each pair. This is the point at `to` as seen from that at `from`.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn offset(points: &[f32], to: u32, from: u32) -> Point {
    Point { x: points[to as usize] - points[from as usize], y: points[to as usize + 1] - points[from as usize + 1] }
}

/// A sample's matrix, between offsets from its member [`ORIGIN`]. The rows start with `u`, `v` and `w`, the last column
/// with `z`, and the last element is the same for all models of a kind.
#[cfg_attr(feature = "kernel-source", derive(CubeType))]
#[derive(Clone, Copy, Default)]
pub struct Solution {
    pub u: Point,
    pub v: Point,
    pub w: Point,
    pub z: Point,
}
