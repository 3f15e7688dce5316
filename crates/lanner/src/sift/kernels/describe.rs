use cubecl::prelude::*;

use super::{fixed_point_product, fixed_point_scale, gradient};
use crate::features::KEYPOINT_WORDS;
use crate::sift::DESCRIPTOR_BYTES;
use crate::sift::gpu::layout::planes_of;
use crate::sift::gpu::registry::DescribeArgs;
use crate::sift::method::{CLIP, Patch, Planes, descriptor_byte, level_of, patch_of, row_span, row_start};

/// Copies of the histogram, interleaved so that threads with different copies never meet in a bank.
const COPIES: usize = 16;
/// Threads along a row of the patch.
const ROW_THREADS: u32 = 16;

/// The sum over the cube's 128 threads, in a fixed order.
#[cube]
fn cube_sum(value: f32) -> f32 {
    let mut values = Shared::<[f32]>::new_slice(DESCRIPTOR_BYTES + 8);
    let thread = UNIT_POS as usize;
    values[thread] = value;
    sync_cube();
    if thread < 8 {
        let mut part = f32::new(0.0f32);
        #[unroll]
        for step in 0..DESCRIPTOR_BYTES / 8 {
            part += values[8 * step + thread];
        }
        values[DESCRIPTOR_BYTES + thread] = part;
    }
    sync_cube();
    let mut sum = f32::new(0.0f32);
    #[unroll]
    for part in 0..8usize {
        sum += values[DESCRIPTOR_BYTES + part];
    }
    sum
}

/// Each pixel of the patch votes for the two directions of the four cells around it.
#[cube]
fn vote(pixels: &[f32], planes: &Planes, layer: i32, patch: &Patch, votes: &[Atomic<u32>]) {
    // A bin's weights sum to the area of a cell, or to that of the window if that is less.
    let side = (2 * patch.radius + 1) as f32;
    let scale = fixed_point_scale(min(2.0 / (patch.cos * patch.cos + patch.sin * patch.sin) + 4.0, side * side));
    let top = max(-patch.radius, 1 - patch.y) + (UNIT_POS / ROW_THREADS) as i32;
    let bottom = min(patch.radius, planes.height - 2 - patch.y);
    let copy = (UNIT_POS as usize % COPIES) as i32;
    for dy in range_stepped(top, bottom + 1, comptime![DESCRIPTOR_BYTES as i32 / ROW_THREADS as i32]) {
        let (first, last) = row_span(patch, planes, dy);
        let row_index = row_start(planes, layer, patch.y + dy);
        for dx in range_stepped(first + (UNIT_POS % ROW_THREADS) as i32, last + 1, ROW_THREADS as i32) {
            let (length, turns) = gradient(pixels, planes, row_index + (patch.x + dx) as usize);
            let along = patch.cos * dx as f32 - patch.sin * dy as f32;
            let down = patch.sin * dx as f32 + patch.cos * dy as f32;
            let weighted = length * scale * ((along * along + down * down) * -0.125f32).exp();

            let direction = 8.0f32 * (turns - patch.turns) + 16.0;
            let next_share = direction - direction.floor();
            let bin = direction as i32;
            let column = (along + 1.5).floor();
            let row = (down + 1.5).floor();
            let right_share = along + 1.5 - column;
            let lower_share = down + 1.5 - row;
            let corner = (4.0 * row + column) as i32 * comptime![8 * COPIES as i32] + copy;
            let own_slot = corner + (bin & 7) * COPIES as i32;
            let next_slot = corner + ((bin + 1) & 7) * COPIES as i32;
            #[unroll]
            for cell in 0..4i32 {
                let is_lower = comptime![cell >= 2];
                let is_right = comptime![cell % 2 == 1];
                let row_share = if is_lower { lower_share } else { 1.0 - lower_share };
                let column_share = if is_right { right_share } else { 1.0 - right_share };
                let has_row = (row + comptime![(cell / 2) as f32 - 1.5]).abs() < 2.0;
                let has_column = (column + comptime![(cell % 2) as f32 - 1.5]).abs() < 2.0;
                if has_row && has_column {
                    let share = weighted * row_share * column_share;
                    let offset = comptime![(cell / 2 * 4 + cell % 2) * 8 * COPIES as i32];
                    votes[(own_slot + offset) as usize].fetch_add(fixed_point_product(share, 1.0 - next_share));
                    votes[(next_slot + offset) as usize].fetch_add(fixed_point_product(share, next_share));
                }
            }
        }
    }
}

/// A cube describes a keypoint. After the voting, each thread finishes one of the 128 values.
#[cube]
pub fn describe(cube: u32, pixels: &[f32], keypoints: &[f32], descriptors: &mut [u32], args: &DescribeArgs) {
    let votes = Shared::<[Atomic<u32>]>::new_slice(DESCRIPTOR_BYTES * COPIES);
    let mut bytes = Shared::<[u32]>::new_slice(DESCRIPTOR_BYTES);
    let thread = UNIT_POS as usize;
    #[unroll]
    for copy in 0..COPIES {
        votes[copy * DESCRIPTOR_BYTES + thread].store(0u32);
    }
    let keypoint = cube as usize * KEYPOINT_WORDS;
    let size = keypoints[keypoint + 2];
    let pyramid = &args.pyramid;
    let layers = pyramid.criteria.layers;
    let level = level_of(size, &pyramid.criteria) - 1 - pyramid.first_octave as i32 * layers;
    let own_level = clamp(level, 0i32, pyramid.octaves as i32 * layers - 1) as u32;
    let planes = planes_of(pyramid, own_level / layers as u32);
    let patch =
        patch_of(&planes, keypoints[keypoint], keypoints[keypoint + 1], size, keypoints[keypoint + 3], args.max_radius);
    sync_cube();
    vote(pixels, &planes, (own_level % layers as u32) as i32 + 1, &patch, &votes);
    sync_cube();

    let mut sum = 0u32;
    #[unroll]
    for copy in 0..COPIES {
        sum += votes[thread * COPIES + (thread * COPIES / 32 + copy) % COPIES].load();
    }
    let value = sum as f32;
    let clipped = min(value, CLIP * cube_sum(value * value).sqrt());
    let is_root = args.is_root != 0;
    bytes[thread] = descriptor_byte(clipped, cube_sum(select(is_root, clipped, clipped * clipped)), is_root);
    sync_cube();
    if thread < DESCRIPTOR_BYTES / 4 {
        let mut word = 0u32;
        #[unroll]
        for byte in 0..4usize {
            word |= bytes[4 * thread + byte] << comptime![8 * byte as u32];
        }
        descriptors[cube as usize * (DESCRIPTOR_BYTES / 4) + thread] = word;
    }
}
