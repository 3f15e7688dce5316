//! A thread for each query: first count the matches of each cube, then write each at its place.

use cubecl::prelude::*;

use super::gpu::THREADS;
use super::rule::{Rule, is_match};
use crate::features::KEYPOINT_WORDS;
use crate::scan::{cube_scan, sum_of_earlier_cubes};

#[cube]
fn matches_of(forward: &[u32], backward: &[u32], query: u32, rule: &Rule) -> u32 {
    let passes = is_match(forward, backward, min(query, rule.queries - 1), rule);
    u32::cast_from(passes && query < rule.queries)
}

#[cube]
pub fn count(cube: u32, forward: &[u32], backward: &[u32], counts: &mut [u32], rule: &Rule) {
    let (_, total) = cube_scan(matches_of(forward, backward, cube * THREADS + UNIT_POS, rule));
    if UNIT_POS == 0 {
        counts[cube as usize] = total;
    }
}

#[cube]
pub fn gather(
    cube: u32,
    forward: &[u32],
    backward: &[u32],
    counts: &[u32],
    a: &[f32],
    b: &[f32],
    pairs: &mut [u32],
    points: &mut [f32],
    rule: &Rule,
) {
    let query = cube * THREADS + UNIT_POS;
    let own = matches_of(forward, backward, query, rule);
    let (before, _) = cube_scan(own);
    let place = (sum_of_earlier_cubes(counts, 0u32, 1u32, cube) + before) as usize;
    if own != 0 {
        let partner = forward[4 * query as usize + 1];
        pairs[3 * place] = query;
        pairs[3 * place + 1] = partner;
        pairs[3 * place + 2] = forward[4 * query as usize];
        #[unroll]
        for axis in 0..2usize {
            points[4 * place + axis] = a[query as usize * KEYPOINT_WORDS + axis];
            points[4 * place + 2 + axis] = b[partner as usize * KEYPOINT_WORDS + axis];
        }
    }
}
