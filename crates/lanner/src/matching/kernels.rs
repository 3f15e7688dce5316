//! Lists are compacted in two launches: first each cube counts its entries, then it writes each at its place.

use cubecl::prelude::*;

use super::gpu::{ClaimArgs, GatherArgs, THREADS};
use super::rule::{Rule, passes_ratio_test};
use crate::count::count_of;
use crate::features::KEYPOINT_WORDS;
use crate::scan::{cube_scan, sum_of_earlier_cubes};

/// Whether there is such a query, and it passes the ratio test.
#[cube]
fn is_distinct(forward: &[u32], length: &[u32], query: u32, rule: &Rule) -> bool {
    passes_ratio_test(forward, min(query, rule.queries.most - 1), rule) && query < count_of(&rule.queries, length)
}

/// Notes how many entries a cube has, and adds them to those of all cubes.
#[cube]
fn count_entries(cube: u32, own: u32, counts: &mut [u32], total: &mut [Atomic<u32>]) {
    let (_, entries) = cube_scan(own);
    if UNIT_POS == 0 {
        counts[cube as usize] = entries;
        total[0].fetch_add(entries);
    }
}

/// Sets the flag of each train row that a query would be matched to.
#[cube]
pub fn claim(cube: u32, forward: &[u32], length: &[u32], flags: &mut [u32], rule: &Rule) {
    let query = cube * THREADS + UNIT_POS;
    if is_distinct(forward, length, query, rule) {
        flags[forward[4 * query as usize + 1] as usize] = 1;
    }
}

#[cube]
fn flag_of(flags: &[u32], row: u32, args: &ClaimArgs) -> u32 {
    select(row < args.rows, flags[min(row, args.rows - 1) as usize], 0u32)
}

#[cube]
pub fn count_claimed(cube: u32, flags: &[u32], counts: &mut [u32], total: &mut [Atomic<u32>], args: &ClaimArgs) {
    count_entries(cube, flag_of(flags, cube * THREADS + UNIT_POS, args), counts, total);
}

/// Copies the claimed rows, and replaces the flag of each by its place among them.
#[cube]
pub fn copy_claimed(
    cube: u32,
    train: &[u32],
    counts: &[u32],
    flags: &mut [u32],
    claimed: &mut [u32],
    args: &ClaimArgs,
) {
    let mut rows = Shared::<[u32]>::new_slice(THREADS as usize);
    let row = cube * THREADS + UNIT_POS;
    let own = flag_of(&*flags, row, args);
    let (before, total) = cube_scan(own);
    let first = sum_of_earlier_cubes(counts, 0u32, 1u32, cube);
    if own != 0 {
        flags[row as usize] = first + before;
        rows[before as usize] = row;
    }
    sync_cube();
    for word in range_stepped(UNIT_POS, total * args.row_words, THREADS) {
        let source = rows[(word / args.row_words) as usize] * args.row_words + word % args.row_words;
        claimed[(first * args.row_words + word) as usize] = train[source as usize];
    }
}

/// `backward` has the nearest queries of the claimed rows, at their `places`.
#[cube]
fn matches_of(forward: &[u32], length: &[u32], places: &[u32], backward: &[u32], query: u32, rule: &Rule) -> u32 {
    let mut passes = is_distinct(forward, length, query, rule);
    if passes && rule.cross_checks != 0 {
        passes = backward[4 * places[forward[4 * query as usize + 1] as usize] as usize + 1] == query;
    }
    u32::cast_from(passes)
}

/// Also leaves a flag for each query that has a match.
#[cube]
pub fn count(
    cube: u32,
    forward: &[u32],
    length: &[u32],
    places: &[u32],
    backward: &[u32],
    flags: &mut [u32],
    counts: &mut [u32],
    total: &mut [Atomic<u32>],
    rule: &Rule,
) {
    let own = matches_of(forward, length, places, backward, cube * THREADS + UNIT_POS, rule);
    flags[(cube * THREADS + UNIT_POS) as usize] = own;
    count_entries(cube, own, counts, total);
}

#[cube]
pub fn gather(
    cube: u32,
    forward: &[u32],
    flags: &[u32],
    counts: &[u32],
    a: &[f32],
    b: &[f32],
    pairs: &mut [u32],
    points: &mut [f32],
    args: &GatherArgs,
) {
    let query = cube * THREADS + UNIT_POS;
    let own = flags[query as usize];
    let (before, _) = cube_scan(own);
    let place = (sum_of_earlier_cubes(counts, 0u32, 1u32, cube) + before) as usize;
    if own != 0 {
        let partner = forward[4 * query as usize + 1];
        pairs[3 * place] = query;
        pairs[3 * place + 1] = forward[4 * query as usize];
        pairs[3 * place + 2] = partner;
        if args.has_points != 0 {
            #[unroll]
            for axis in 0..2usize {
                points[4 * place + axis] = a[query as usize * KEYPOINT_WORDS + axis];
                points[4 * place + 2 + axis] = b[partner as usize * KEYPOINT_WORDS + axis];
            }
        }
    }
}
