//! Turns sites into keypoints, keeping the strongest of each group. A thread takes one site, and a cube has one group.
//!
//! Responses order like their costs, so a group's cut-off is found a byte at a time from histograms. Then each cube
//! tallies its keypoints above the cut-off and at it, and those sums give every keypoint its row.

use cubecl::prelude::*;

use crate::features::KEYPOINT_WORDS;
use crate::features::gpu::registry::*;
use crate::knn::cost::float_cost;
use crate::scan::{cube_scan, sum_of_earlier_cubes};

#[derive(CubeType)]
struct Own {
    group: u32,
    /// The group's keypoints to keep. It is 0 for a cube with no sites, as all are if the list has overflowed.
    limit: u32,
    first_cube: u32,
    record: usize,
    cost: u32,
    /// The site's keypoints: 0 past the last site.
    peaks: u32,
}

#[cube]
fn own_site(cube: u32, records: &[u32], status: &[u32], args: &SelectArgs) -> Own {
    let mut group = 0u32;
    let mut limit = 0u32;
    let mut first_cube = 0u32;
    let mut site = 0u32;
    let mut own_end = 0u32;
    let mut start = 0u32;
    let mut cubes = 0u32;
    #[unroll]
    for index in 0..MAX_GROUPS {
        if comptime![index as u32] < args.groups {
            let end = status[STATUS_ENDS + index];
            if cube >= cubes {
                group = comptime![index as u32];
                limit = args.limits[index];
                first_cube = cubes;
                site = start + (cube - cubes) * THREADS + UNIT_POS;
                own_end = end;
            }
            cubes += (end - start).div_ceil(THREADS);
            start = end;
        }
    }
    if cube >= cubes || start > args.capacity {
        limit = 0u32;
    }
    let record = (site * args.record_words) as usize;
    let mut cost = 0u32;
    let mut peaks = 0u32;
    if site < own_end && limit != 0 {
        cost = float_cost(records[record + RECORD_RESPONSE]);
        peaks = select(cost >= args.floor, records[record + RECORD_PEAKS], 0u32);
    }
    Own { group, limit, first_cube, record, cost, peaks }
}

/// The leading bytes of the cut-off that the complete histograms give, and how many keypoints with those bytes are
/// still wanted. With fewer keypoints than the limit the cut-off is 0.
#[cube]
fn cut_off(histograms: &[u32], own: &Own, args: &SelectArgs) -> (u32, u32) {
    let mut choice = Shared::<[u32]>::new_slice(2usize);
    let mut prefix = 0u32;
    let mut wanted = own.limit;
    for pass in 0..args.passes {
        let byte = 255 - UNIT_POS;
        let count = histograms[((pass * args.groups + own.group) * 256 + byte) as usize];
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
pub fn rank(
    cube: u32,
    records: &[u32],
    status: &[u32],
    histograms: &[u32],
    next: &mut [Atomic<u32>],
    args: &SelectArgs,
) {
    let own = own_site(cube, records, status, args);
    if own.limit == 0 {
        terminate!();
    }
    let counts = Shared::<[Atomic<u32>]>::new_slice(256usize);
    counts[UNIT_POS as usize].store(0u32);
    let (prefix, _) = cut_off(histograms, &own, args);
    sync_cube();
    let byte = (own.cost ^ prefix) >> (24 - 8 * args.passes);
    if own.peaks != 0 && byte < 256 {
        counts[byte as usize].fetch_add(own.peaks);
    }
    sync_cube();
    let count = counts[UNIT_POS as usize].load();
    if count != 0 {
        next[(own.group * 256 + UNIT_POS) as usize].fetch_add(count);
    }
}

/// A cube's keypoints above the cut-off, under 2^16 times those at it.
#[cube]
fn packed_peaks(own: &Own, cut: u32) -> u32 {
    select(own.cost > cut, own.peaks, 0u32) | select(own.cost == cut, own.peaks << 16, 0u32)
}

#[cube]
pub fn tally(
    cube: u32,
    records: &[u32],
    status: &[u32],
    histograms: &[u32],
    strong: &mut [Atomic<u32>],
    tallies: &mut [u32],
    args: &SelectArgs,
) {
    let own = own_site(cube, records, status, args);
    if own.limit == 0 {
        terminate!();
    }
    let (cut, _) = cut_off(histograms, &own, args);
    let (_, both) = cube_scan(packed_peaks(&own, cut));
    if UNIT_POS == 0 {
        tallies[2 * cube as usize] = both & 0xffff;
        tallies[2 * cube as usize + 1] = both >> 16;
        strong[own.group as usize].fetch_add((both & 0xffff) + (both >> 16));
    }
}

/// The keypoints that the first groups keep.
#[cube]
#[allow(clippy::needless_range_loop)]
fn kept_by(strong: &[u32], groups: u32, args: &SelectArgs) -> u32 {
    let mut kept = 0u32;
    #[unroll]
    for index in 0..MAX_GROUPS {
        if comptime![index as u32] < groups {
            kept += min(strong[index], args.limits[index]);
        }
    }
    kept
}

#[cube]
#[expect(clippy::too_many_arguments)]
pub fn emit(
    cube: u32,
    records: &[u32],
    status: &mut [u32],
    histograms: &[u32],
    strong: &[u32],
    tallies: &[u32],
    places: &mut [u32],
    keypoints: &mut [u32],
    args: &SelectArgs,
) {
    if cube == 0 && UNIT_POS == 0 {
        status[STATUS_KEYPOINTS] = kept_by(strong, args.groups, args);
    }
    let own = own_site(cube, records, &*status, args);
    if own.limit == 0 {
        terminate!();
    }
    let (cut, wanted) = cut_off(histograms, &own, args);
    let both = packed_peaks(&own, cut);
    let (before, _) = cube_scan(both);
    let above = sum_of_earlier_cubes(tallies, 2 * own.first_cube, 2u32, cube - own.first_cube) + (before & 0xffff);
    let level = sum_of_earlier_cubes(tallies, 2 * own.first_cube + 1, 2u32, cube - own.first_cube) + (before >> 16);

    // Of the keypoints at the cut-off, the first `wanted` are kept.
    let earlier = kept_by(strong, own.group, args) + above;
    let first = earlier + min(level, wanted);
    for row in first..min(earlier + (both & 0xffff) + min(level + (both >> 16), wanted), args.rows) {
        let keypoint = row as usize * KEYPOINT_WORDS;
        places[2 * row as usize] = records[own.record];
        places[2 * row as usize + 1] = records[own.record + 1];
        #[unroll]
        for word in 0..3usize {
            keypoints[keypoint + word] = records[own.record + 2 + word];
        }
        keypoints[keypoint + 3] = records[own.record + RECORD_ANGLES + (row - first) as usize];
        keypoints[keypoint + 4] = records[own.record + RECORD_RESPONSE];
    }
}
