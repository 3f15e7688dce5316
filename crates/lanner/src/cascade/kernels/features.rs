//! The gains of a window's trees.

use cubecl::prelude::*;

use super::U4;
use super::tile::box_sum;
use crate::cascade::gpu::registry::ScanArgs;

/// The gain's two words if the node sends the window left, or zeros; and whether it does.
#[derive(CubeType)]
struct Turn {
    high: u32,
    low: u32,
    is_left: bool,
}

/// A compiler that fused a product and a sum would round them otherwise than OpenCV. It cannot see through `zero`.
#[cube]
fn weighted(sum: u32, weight: u32, zero: u32) -> f32 {
    f32::reinterpret(u32::reinterpret(i32::reinterpret(sum) as f32 * f32::reinterpret(weight)) ^ zero)
}

#[cube]
fn haar(vectors: &[U4], sums: &[u32], node: usize, window: u32, factor: f32, zero: u32) -> Turn {
    let boxes = vectors[node];
    let rest = vectors[node + 1];
    let weights = vectors[node + 2];
    let first = box_sum(sums, window, boxes.extract(0usize), boxes.extract(1usize));
    let second = box_sum(sums, window, boxes.extract(2usize), boxes.extract(3usize));
    let mut value = weighted(first, weights.extract(0usize), zero) + weighted(second, weights.extract(1usize), zero);
    if weights.extract(2usize) != 0 {
        value +=
            weighted(box_sum(sums, window, rest.extract(0usize), rest.extract(1usize)), weights.extract(2usize), zero);
    }
    let is_left = value * factor < f32::reinterpret(weights.extract(3usize));
    Turn {
        high: select(is_left, rest.extract(2usize), 0u32),
        low: select(is_left, rest.extract(3usize), 0u32),
        is_left,
    }
}

#[cube]
fn half_of(offsets: U4, #[comptime] index: usize) -> u32 {
    offsets.extract(comptime![index / 2]) >> comptime![index as u32 % 2 * 16] & 0xffff
}

#[cube]
fn lbp(vectors: &[U4], words: &[u32], sums: &[u32], node: usize, window: u32) -> Turn {
    let offsets = vectors[node];
    let gain = vectors[node + 1];
    let mut corners = Array::<u32>::new(16usize);
    #[unroll]
    for index in 0..16usize {
        let row = window + half_of(offsets, comptime![4 + index / 4]);
        corners[index] = sums[(row + half_of(offsets, comptime![index % 4])) as usize];
    }
    let centre = corners[5] - corners[6] - corners[9] + corners[10];
    let mut code = 0u32;
    #[unroll]
    for bit in 0..8usize {
        // The first corners of the cells, from the lowest bit: against the clock from the left.
        let at = comptime![[4usize, 8, 9, 10, 6, 2, 1, 0][bit]];
        let cell = corners[at] - corners[at + 1] - corners[at + 4] + corners[at + 5];
        code |= select(cell >= centre, comptime![1u32 << bit], 0u32);
    }
    let is_left = (words[4 * (node + 2) + code as usize / 32] >> (code % 32) & 1) != 0;
    Turn {
        high: select(is_left, gain.extract(2usize), 0u32),
        low: select(is_left, gain.extract(3usize), 0u32),
        is_left,
    }
}

/// Every `stride`th tree from `first` to `end`. `nodes` is the first vector of the nodes.
#[cube]
pub fn gains(
    vectors: &[U4],
    words: &[u32],
    sums: &[u32],
    nodes: u32,
    window: u32,
    factor: f32,
    first: u32,
    end: u32,
    stride: u32,
    args: &ScanArgs,
    #[comptime] is_lbp: bool,
) -> (u32, u32) {
    let mut high = 0u32;
    let mut low = 0u32;
    let mut root = first;
    let mut node = first;
    while root < end {
        let turn = if is_lbp {
            lbp(vectors, words, sums, (nodes + 4 * node) as usize, window)
        } else {
            haar(vectors, sums, (nodes + 3 * node) as usize, window, factor, args.zero)
        };
        high += turn.high;
        low += turn.low;
        let mut next = 0u32;
        if args.links != 0 {
            next = words[(args.links + node) as usize] >> select(turn.is_left, 0u32, 16u32) & 0xffff;
        }
        root += select(next == 0, stride, 0u32);
        node = select(next == 0, root, next);
    }
    (high, low)
}
