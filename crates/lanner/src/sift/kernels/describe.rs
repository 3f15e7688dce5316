use cubecl::prelude::*;

use super::{fixed_point_product, fixed_point_scale, gradient};
use crate::count::count_of;
use crate::features::KEYPOINT_WORDS;
use crate::sift::DESCRIPTOR_BYTES;
use crate::sift::gpu::layout::planes_of;
use crate::sift::gpu::registry::DescribeArgs;
use crate::sift::method::{CLIP, Patch, Planes, descriptor_byte, level_of, patch_of, row_span, row_start};

const THREADS: usize = DESCRIPTOR_BYTES;
/// Threads along a row of the patch.
const ROW_THREADS: u32 = 16;
/// Neighbouring pixels mostly hit the same bin. Copies of the histogram keep their votes from waiting in line.
const COPIES: usize = 8;
/// A cell has a ninth direction that wraps round, and a frame of spare cells takes the votes that fall outside; one
/// spare column serves both sides. So a pixel's eight votes go to fixed offsets from one slot, with no test.
const CELL_SLOTS: usize = 9 * COPIES;
const ROW_SLOTS: usize = 5 * CELL_SLOTS;
const SLOTS: usize = 6 * ROW_SLOTS + CELL_SLOTS;

/// The sum over the cube, in a fixed order.
#[cube]
fn cube_sum(value: f32) -> f32 {
    let mut values = Shared::<[f32]>::new_aligned_slice(THREADS + 8, 16usize);
    let thread = UNIT_POS as usize;
    values[thread] = value;
    sync_cube();
    if thread < 8 {
        let mut part = f32::new(0.0f32);
        #[unroll]
        for step in 0..THREADS / 8 {
            part += values[8 * step + thread];
        }
        values[THREADS + thread] = part;
    }
    sync_cube();
    let mut sum = f32::new(0.0f32);
    #[unroll]
    for part in 0..8usize {
        sum += values[THREADS + part];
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
    let copy = (UNIT_POS as usize % COPIES) as f32;
    for dy in range_stepped(top, bottom + 1, comptime![THREADS as i32 / ROW_THREADS as i32]) {
        let (first, last) = row_span(patch, planes, dy);
        let row_index = row_start(planes, layer, patch.y + dy);
        for dx in range_stepped(first + (UNIT_POS % ROW_THREADS) as i32, last + 1, ROW_THREADS as i32) {
            let (length, turns) = gradient(pixels, planes, row_index + (patch.x + dx) as usize);
            let along = fma(patch.cos, dx as f32, -patch.sin * dy as f32);
            let down = fma(patch.sin, dx as f32, patch.cos * dy as f32);
            let weighted = length * scale * (fma(along, along, down * down) * -0.125f32).exp();

            let turned = turns - patch.turns;
            let direction = min((turned - turned.floor()) * 8.0f32, 7.999_999f32);
            let column = clamp(along + 2.5, 0.0f32, 4.999_999f32);
            let row = clamp(down + 2.5, 0.0f32, 4.999_999f32);
            let cell = fma(row.floor(), ROW_SLOTS as f32, fma(column.floor(), CELL_SLOTS as f32, copy));
            let slot = fma(direction.floor(), COPIES as f32, cell) as usize;

            let next_share = direction - direction.floor();
            let lower = weighted * (row - row.floor());
            #[unroll]
            for row_step in 0..2usize {
                let in_row = if comptime![row_step == 0] { weighted - lower } else { lower };
                #[unroll]
                for column_step in 0..2usize {
                    let right_share = column - column.floor();
                    let share = in_row * if comptime![column_step == 0] { 1.0f32 - right_share } else { right_share };
                    let offset = comptime![row_step * ROW_SLOTS + column_step * CELL_SLOTS];
                    votes[slot + offset].fetch_add(fixed_point_product(share, 1.0 - next_share));
                    votes[slot + comptime![offset + COPIES]].fetch_add(fixed_point_product(share, next_share));
                }
            }
        }
    }
}

/// The votes for one of the 128 values.
#[cube]
fn count_votes(votes: &[Atomic<u32>], value: usize) -> f32 {
    let slot = (value / 32 + 1) * ROW_SLOTS + (value / 8 % 4 + 1) * CELL_SLOTS + value % 8 * COPIES;
    let mut sum = 0u32;
    #[unroll]
    for copy in 0..COPIES {
        sum += votes[slot + copy].load();
    }
    if value & 7 == 0 {
        #[unroll]
        for copy in 0..COPIES {
            sum += votes[slot + 8 * COPIES + copy].load();
        }
    }
    sum as f32
}

/// A cube describes a keypoint. After the voting, each thread finishes one of the 128 values.
#[cube]
pub fn describe(
    cube: u32,
    pixels: &[f32],
    keypoints: &[f32],
    status: &[u32],
    descriptors: &mut [u32],
    args: &DescribeArgs,
) {
    if cube >= count_of(&args.keypoints, status) {
        terminate!();
    }
    let votes = Shared::<[Atomic<u32>]>::new_slice(SLOTS);
    let mut bytes = Shared::<[u32]>::new_slice(DESCRIPTOR_BYTES);
    let thread = UNIT_POS as usize;
    // The spare rows are never read.
    #[unroll]
    for step in 0..comptime![(4 * ROW_SLOTS).div_ceil(THREADS)] {
        votes[ROW_SLOTS + step * THREADS + thread].store(0u32);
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

    let value = count_votes(&votes, thread);
    let clipped = min(value, cube_sum(value * value).sqrt() * CLIP);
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
