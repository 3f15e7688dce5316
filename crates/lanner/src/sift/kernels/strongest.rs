//! Turns sites into keypoints, keeping the strongest. A thread takes one site.
//!
//! Positive floats order like their bits, so the cut-off response is found a byte at a time from histograms. Then
//! each cube tallies its keypoints above the cut-off and at it, and those sums give every keypoint its place.

use cubecl::prelude::*;

use crate::features::KEYPOINT_WORDS;
use crate::scan::{cube_scan, sum_of_earlier_cubes};
use crate::sift::gpu::registry::{
    RECORD_ANGLES, RECORD_PEAKS, RECORD_RESPONSE, RECORD_WORDS, STATUS_KEYPOINTS, STATUS_SITES, SelectArgs, THREADS,
};

/// The bits of this thread's response and its number of keypoints, which is 0 past the last site.
#[cube]
fn own_site(cube: u32, records: &[f32], sites: u32, args: &SelectArgs) -> (u32, u32) {
    let site = cube * THREADS + UNIT_POS;
    let mut response = 0u32;
    let mut peaks = 0u32;
    if site < min(sites, args.capacity) {
        response = u32::reinterpret(records[site as usize * RECORD_WORDS + RECORD_RESPONSE]);
        peaks = records[site as usize * RECORD_WORDS + RECORD_PEAKS] as u32;
    }
    (response, peaks)
}

/// The leading bytes of the cut-off that the complete histograms give, and how many keypoints with those bytes are
/// still wanted. With fewer keypoints than the limit the cut-off is 0.
#[cube]
fn cut_off(histograms: &[Atomic<u32>], args: &SelectArgs) -> (u32, u32) {
    let mut choice = Shared::<[u32]>::new_slice(2usize);
    let mut prefix = 0u32;
    let mut wanted = args.limit;
    for pass in 0..args.passes {
        let byte = 255 - UNIT_POS;
        let count = histograms[(pass * 256 + byte) as usize].load();
        let (stronger, _) = cube_scan(count);
        if stronger < wanted && (stronger + count >= wanted || byte == 0) {
            choice[0] = byte;
            choice[1] = wanted - stronger;
        }
        sync_cube();
        prefix |= choice[0] << (24 - 8 * pass);
        wanted = choice[1];
    }
    (prefix, wanted)
}

#[cube]
pub fn rank(cube: u32, records: &[f32], status: &[u32], histograms: &mut [Atomic<u32>], args: &SelectArgs) {
    let counts = Shared::<[Atomic<u32>]>::new_slice(256usize);
    counts[UNIT_POS as usize].store(0u32);
    let (response, peaks) = own_site(cube, records, status[STATUS_SITES], args);
    let (prefix, _) = cut_off(&*histograms, args);
    sync_cube();
    let byte = (response ^ prefix) >> (24 - 8 * args.passes);
    if peaks != 0 && byte < 256 {
        counts[byte as usize].fetch_add(peaks);
    }
    sync_cube();
    let count = counts[UNIT_POS as usize].load();
    if count != 0 {
        histograms[(args.passes * 256 + UNIT_POS) as usize].fetch_add(count);
    }
}

#[cube]
pub fn tally(
    cube: u32,
    records: &[f32],
    status: &mut [Atomic<u32>],
    histograms: &[Atomic<u32>],
    tallies: &mut [u32],
    args: &SelectArgs,
) {
    let (response, peaks) = own_site(cube, records, status[STATUS_SITES].load(), args);
    let (cut, _) = cut_off(histograms, args);
    let (_, above) = cube_scan(select(response > cut, peaks, 0u32));
    let (_, level) = cube_scan(select(response == cut, peaks, 0u32));
    if UNIT_POS == 0 {
        tallies[2 * cube as usize] = above;
        tallies[2 * cube as usize + 1] = level;
        status[STATUS_KEYPOINTS].fetch_add(above + level);
    }
}

#[cube]
pub fn emit(
    cube: u32,
    records: &[f32],
    sites: &[u32],
    status: &[u32],
    histograms: &[Atomic<u32>],
    tallies: &[u32],
    keypoints: &mut [f32],
    marks: &mut [u32],
    args: &SelectArgs,
) {
    let (response, peaks) = own_site(cube, records, status[STATUS_SITES], args);
    let (cut, wanted) = cut_off(histograms, args);
    let own_above = select(response > cut, peaks, 0u32);
    let own_level = select(response == cut, peaks, 0u32);
    let (above_in_cube, _) = cube_scan(own_above);
    let (level_in_cube, _) = cube_scan(own_level);
    let above = sum_of_earlier_cubes(tallies, 0u32, 2u32, cube) + above_in_cube;
    let level = sum_of_earlier_cubes(tallies, 1u32, 2u32, cube) + level_in_cube;

    // Of the keypoints at the cut-off, the first `wanted` are kept.
    let first = above + min(level, wanted);
    let end = min(above + own_above + min(level + own_level, wanted), args.capacity);
    let site = (cube * THREADS + UNIT_POS) as usize;
    for place in first..end {
        let keypoint = place as usize * KEYPOINT_WORDS;
        #[unroll]
        for word in 0..3usize {
            keypoints[keypoint + word] = records[site * RECORD_WORDS + word];
        }
        keypoints[keypoint + 3] = records[site * RECORD_WORDS + RECORD_ANGLES + (place - first) as usize];
        keypoints[keypoint + 4] = f32::reinterpret(response);
        marks[place as usize] = sites[site];
    }
}
