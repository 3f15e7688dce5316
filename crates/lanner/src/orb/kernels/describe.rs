//! A cube copies a keypoint's patch, finds its angle, and blurs only the pixels that the pattern lands on.

use cubecl::prelude::*;
use lanner_gpu::Target;
use lanner_gpu::source::byte_dot;

use super::{PART_WORDS, straddling};
use crate::array::element::packed_value;
use crate::count::count_of;
use crate::features::KEYPOINT_WORDS;
use crate::features::site::split_words;
use crate::orb::gpu::registry::{DESCRIBE_THREADS, DescribeArgs, Part};
use crate::orb::method::{BLUR, BLUR_RADIUS, blurred, descriptor_byte, is_in_disc, mirrored, turned};
use crate::orb::pattern::POINTS;
use crate::orb::{DESCRIPTOR_BYTES, MAX_PATCH_SIZE};
use crate::records::field;
use crate::rounded::{cosine_and_sine, direction};

/// The pattern's corners turn out to √2 times half its side.
const MAX_RADIUS: usize = MAX_PATCH_SIZE / 2 * 142 / 100 + 1 + BLUR_RADIUS;
const PATCH_WORDS: usize = (2 * MAX_RADIUS + 1) * (MAX_RADIUS / 2 + 2);

/// The blurred pixel whose 7x7 start at this byte.
#[cube]
fn sample(patch: &[u32], pitch: u32, byte: u32, #[comptime] target: Target) -> u32 {
    let mut sum = 0u32;
    #[unroll]
    for row in 0..7usize {
        let word = (byte / 4 + row as u32 * pitch) as usize;
        let middle = patch[word + 1];
        let left = straddling(patch[word], middle, byte % 4);
        let right = straddling(middle, patch[word + 2], byte % 4);
        let half = byte_dot(left, comptime![BLUR[0] | BLUR[1] << 8 | BLUR[2] << 16 | BLUR[3] << 24], 0u32, target);
        sum += byte_dot(right, comptime![BLUR[4] | BLUR[5] << 8 | BLUR[6] << 16], half, target)
            * comptime![BLUR[row.min(6 - row)]];
    }
    blurred(sum)
}

#[cube]
#[expect(clippy::too_many_arguments)]
pub fn describe(
    cube: u32,
    table: &[u32],
    pixels: &[u32],
    status: &[u32],
    places: &[u32],
    keypoints: &mut [f32],
    descriptors: &mut [u32],
    args: &DescribeArgs,
    #[comptime] target: Target,
) {
    if cube >= count_of(&args.keypoints, status) {
        terminate!();
    }
    let mut patch = Shared::<[u32]>::new_slice(PATCH_WORDS);
    let mut values = Shared::<[u32]>::new_slice(POINTS);
    let mut bytes = Shared::<[u32]>::new_slice(DESCRIPTOR_BYTES);
    let moments = Shared::<[Atomic<u32>]>::new_slice(2usize);
    let (level, column, row) = split_words(places[2 * cube as usize], places[2 * cube as usize + 1]);
    let part = (level * PART_WORDS) as usize;
    let x = column as i32;
    let y = row as i32;
    let width = table[part + comptime![field!(Part, size)]] as i32;
    let height = table[part + comptime![field!(Part, size) + 1]] as i32;
    let left = table[part + comptime![field!(Part, corner)]];
    let top = table[part + comptime![field!(Part, corner) + 1]];
    let first_word = table[part + comptime![field!(Part, first_word)]];
    let row_words = table[part + comptime![field!(Part, plane.row_words)]];
    if UNIT_POS < 2 {
        moments[UNIT_POS as usize].store(0u32);
    }
    sync_cube();

    let pitch = args.radius as u32 / 2 + 2;
    let mut moment_x = 0i32;
    let mut moment_y = 0i32;
    for index in range_stepped(UNIT_POS, (2 * args.radius as u32 + 1) * pitch, DESCRIBE_THREADS as u32) {
        let down = (index / pitch) as i32 - args.radius;
        let row = 4 * (first_word + (mirrored(y + down, height) as u32 - top) * row_words);
        let mut word = 0u32;
        #[unroll]
        for byte in 0..4u32 {
            let across = (index % pitch * 4 + byte) as i32 - args.radius;
            let pixel = packed_value(pixels, row + mirrored(x + min(across, args.radius), width) as u32 - left, 1u32);
            let weight = select(is_in_disc(across, down, args.patch_size / 2), pixel as i32, 0i32);
            moment_x += across * weight;
            moment_y += down * weight;
            word |= pixel << (8 * byte);
        }
        patch[index as usize] = word;
    }
    moments[0].fetch_add(u32::reinterpret(moment_x));
    moments[1].fetch_add(u32::reinterpret(moment_y));
    sync_cube();

    let own_angle = cube as usize * KEYPOINT_WORDS + 3;
    let mut angle = 0.0f32;
    if args.are_given != 0 {
        angle += keypoints[own_angle];
    } else {
        angle = direction(
            i32::reinterpret(moments[0].load()) as f32,
            i32::reinterpret(moments[1].load()) as f32,
            args.zero,
        );
        if UNIT_POS == 0 {
            keypoints[own_angle] = angle;
        }
    }
    let (cosine, sine) = cosine_and_sine(angle, args.zero);
    let centre = args.radius - BLUR_RADIUS as i32;
    for index in range_stepped(UNIT_POS, args.points, DESCRIBE_THREADS as u32) {
        let point = table[(args.pattern + index) as usize] as i32;
        let (across, down) = turned(((point & 255) - 128) as f32, ((point >> 8) - 128) as f32, cosine, sine, args.zero);
        values[index as usize] =
            sample(&patch, pitch, (centre + down) as u32 * 4 * pitch + (centre + across) as u32, target);
    }
    sync_cube();
    if UNIT_POS < DESCRIPTOR_BYTES as u32 {
        bytes[UNIT_POS as usize] = descriptor_byte(&values, UNIT_POS as usize, args.wta_k as usize);
    }
    sync_cube();
    if UNIT_POS < DESCRIPTOR_BYTES as u32 / 4 {
        let first = 4 * UNIT_POS as usize;
        descriptors[cube as usize * (DESCRIPTOR_BYTES / 4) + UNIT_POS as usize] =
            bytes[first] | bytes[first + 1] << 8 | bytes[first + 2] << 16 | bytes[first + 3] << 24;
    }
}
