//! A cube finds a keypoint's angle and its descriptor. Each sum is one thread's, so its order is fixed.

use cubecl::prelude::*;

use crate::count::count_of;
use crate::features::KEYPOINT_WORDS;
use crate::rounded::{cosine_and_sine, direction};
use crate::surf::gpu::{DESCRIBE_THREADS, DescribeArgs};
use crate::surf::method::*;

const GRID: u32 = 2 * ORIENT_RADIUS as u32 + 1;
const GRADIENTS: u32 = PATCH as u32 - 1;

/// The direction of the window whose wavelets have the longest sum. `scratch` has three words for each wavelet.
#[cube]
fn angle_of(sums: &[i32], field: &Field, scratch: &mut [f32], x: f32, y: f32, size: f32) -> f32 {
    let mut windows = Shared::<[f32]>::new_slice(2 * WINDOWS);
    let longest = Shared::<[Atomic<u32>]>::new_slice(1usize);
    for index in range_stepped(UNIT_POS, GRID * GRID, DESCRIBE_THREADS) {
        let column = (index % GRID) as i32 - ORIENT_RADIUS;
        let row = (index / GRID) as i32 - ORIENT_RADIUS;
        if column * column + row * row <= ORIENT_RADIUS * ORIENT_RADIUS {
            let (across, down) = wavelets(sums, field, x, y, size * SCALE_PER_SIZE, column, row);
            let weight = gaussian(column as f32, row as f32, ORIENT_SIGMA);
            scratch[3 * index as usize] = across * weight;
            scratch[3 * index as usize + 1] = down * weight;
            scratch[3 * index as usize + 2] = sector_of(across * weight, down * weight) as f32;
        }
    }
    if UNIT_POS == 0 {
        longest[0].store(0u32);
    }
    sync_cube();
    if UNIT_POS < WINDOWS as u32 {
        let mut across = 0.0f32;
        let mut down = 0.0f32;
        #[unroll]
        for index in 0..(GRID * GRID) as usize {
            if comptime![(index as i32 % 13 - 6).pow(2) + (index as i32 / 13 - 6).pow(2) <= ORIENT_RADIUS.pow(2)] {
                let from_opposite = ((scratch[3 * index + 2] - (2 * UNIT_POS) as f32).abs() - WINDOWS as f32).abs();
                if from_opposite >= comptime![WINDOWS as f32 - SECTOR_REACH as f32] {
                    across += scratch[3 * index];
                    down += scratch[3 * index + 1];
                }
            }
        }
        windows[2 * UNIT_POS as usize] = across;
        windows[2 * UNIT_POS as usize + 1] = down;
        // The lowest bits of the squared length give way to the window.
        longest[0].fetch_max((u32::reinterpret(across * across + down * down) | 127) - UNIT_POS);
    }
    sync_cube();
    let window = (127 - longest[0].load() % 128) as usize;
    direction(windows[2 * window], windows[2 * window + 1], 0u32)
}

#[cube]
pub fn describe(
    cube: u32,
    sums: &[i32],
    status: &[u32],
    keypoints: &mut [f32],
    descriptors: &mut [f32],
    args: &DescribeArgs,
) {
    if cube >= count_of(&args.keypoints, status) {
        terminate!();
    }
    let mut patch = Shared::<[f32]>::new_slice((3 * GRID * GRID) as usize);
    let mut gradients = Shared::<[f32]>::new_slice((2 * GRADIENTS * GRADIENTS) as usize);
    let mut values = Shared::<[f32]>::new_slice(DESCRIBE_THREADS as usize + 8);
    let keypoint = cube as usize * KEYPOINT_WORDS;
    let x = keypoints[keypoint];
    let y = keypoints[keypoint + 1];
    let size = keypoints[keypoint + 2];
    let mut angle = 0.0f32;
    if args.finds_angles != 0 {
        angle = angle_of(sums, &args.field, &mut patch, x, y, size);
        if UNIT_POS == 0 {
            keypoints[keypoint + 3] = angle;
        }
    } else {
        angle += keypoints[keypoint + 3];
    }

    let (cosine, sine) = cosine_and_sine(angle, 0u32);
    let step = cell_step(size);
    // Neighbouring threads keep as near to one row of the image as the angle allows.
    let is_steep = sine.abs() > cosine.abs();
    for index in range_stepped(UNIT_POS, (PATCH * PATCH) as u32, DESCRIBE_THREADS) {
        let column = select(is_steep, index / PATCH as u32, index % PATCH as u32);
        let row = select(is_steep, index % PATCH as u32, index / PATCH as u32);
        let across = (column as f32 - 10.0) * step;
        let down = (row as f32 - 10.0) * step;
        patch[row as usize * PATCH + column as usize] = cell_mean(
            sums,
            &args.field,
            x + (across * cosine - down * sine),
            y + (across * sine + down * cosine),
            step,
        );
    }
    sync_cube();
    for index in range_stepped(UNIT_POS, GRADIENTS * GRADIENTS, DESCRIBE_THREADS) {
        let (across, down) = gradient(&patch, (index + index / GRADIENTS) as usize);
        let weight = gaussian((index % GRADIENTS) as f32 - 9.5, (index / GRADIENTS) as f32 - 9.5, DESCRIBE_SIGMA);
        gradients[2 * index as usize] = across * weight;
        gradients[2 * index as usize + 1] = down * weight;
    }
    sync_cube();

    let bits = 2 + args.is_extended;
    let mut value = 0.0f32;
    if UNIT_POS >> bits < 16 {
        let first = (UNIT_POS >> bits) / 4 * 5 * GRADIENTS + (UNIT_POS >> bits) % 4 * 5;
        #[unroll]
        for index in 0..25u32 {
            let at = 2 * (first + comptime![index / 5 * GRADIENTS + index % 5]) as usize;
            value += share(gradients[at], gradients[at + 1], UNIT_POS & ((1u32 << bits) - 1), args.is_extended != 0);
        }
    }
    values[UNIT_POS as usize] = value * value;
    sync_cube();
    if UNIT_POS < 8 {
        let mut part = 0.0f32;
        #[unroll]
        for index in 0..DESCRIBE_THREADS / 8 {
            part += values[(UNIT_POS + 8 * index) as usize];
        }
        values[(DESCRIBE_THREADS + UNIT_POS) as usize] = part;
    }
    sync_cube();
    let mut squares = 0.0f32;
    #[unroll]
    for index in 0..8usize {
        squares += values[DESCRIBE_THREADS as usize + index];
    }
    if UNIT_POS >> bits < 16 {
        descriptors[((cube << (4 + bits)) + UNIT_POS) as usize] =
            select(squares > FLAT_SQUARES, value * squares.inverse_sqrt(), 0.0f32);
    }
}
