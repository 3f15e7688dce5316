use cubecl::prelude::*;

use super::Kind;
use super::gpu::{PREPARE_THREADS, PrepareArgs, SCORE_THREADS, ScoreArgs};
use super::sample::{CELL_SLOTS, FULL_VOTE, GROUP, MAX_SCORED, ORIGIN, Solution, cell_hash, draw, scored_pair};
use crate::count::count_of;
use crate::fundamental::sample as seven;
use crate::homography::sample as four;

type F4 = Vector<f32, Const<4>>;

/// Pairs that a thread holds in registers while it goes through a group's models.
const OWN_PAIRS: usize = 8;

#[cube]
fn cell_slot(pair: F4, args: &PrepareArgs) -> usize {
    cell_hash(pair.extract(2usize), pair.extract(3usize), args.cells_per_unit) as usize % CELL_SLOTS
}

/// One cube picks the scored pairs and shares out the votes of each cell of destinations.
#[cube]
pub fn prepare(_cube: u32, pairs: &[F4], length: &[u32], scored: &mut [F4], votes: &mut [u32], args: &PrepareArgs) {
    let all = count_of(&args.pairs, length);
    let count = min(all, MAX_SCORED as u32);
    let counts = Shared::<[Atomic<u32>]>::new_slice(CELL_SLOTS);
    for slot in range_stepped(UNIT_POS as usize, CELL_SLOTS, PREPARE_THREADS as usize) {
        counts[slot].store(0u32);
    }
    sync_cube();
    for index in range_stepped(UNIT_POS, count, PREPARE_THREADS) {
        let pair = pairs[scored_pair(index, count, all) as usize];
        scored[index as usize] = pair;
        counts[cell_slot(pair, args)].fetch_add(1u32);
    }
    sync_cube();
    for index in range_stepped(UNIT_POS, count, PREPARE_THREADS) {
        votes[index as usize] = FULL_VOTE / counts[cell_slot(scored[index as usize], args)].load();
    }
}

#[cube]
fn keep(solution: &Solution, models: &mut [F4]) {
    let mut rows = F4::empty();
    rows.insert(0usize, solution.u.x);
    rows.insert(1usize, solution.u.y);
    rows.insert(2usize, solution.v.x);
    rows.insert(3usize, solution.v.y);
    models[GROUP + UNIT_POS as usize] = rows;
    let mut edges = F4::empty();
    edges.insert(0usize, solution.w.x);
    edges.insert(1usize, solution.w.y);
    edges.insert(2usize, solution.z.x);
    edges.insert(3usize, solution.z.y);
    models[2 * GROUP + UNIT_POS as usize] = edges;
}

/// A cube takes a group: 32 threads solve its samples, then all score the plausible ones. `pairs` and `points` are
/// the same values.
#[cube]
pub fn score(
    cube: u32,
    pairs: &[F4],
    points: &[f32],
    votes: &[u32],
    length: &[u32],
    winners: &mut [u32],
    args: &ScoreArgs,
    #[comptime] kind: Kind,
) {
    let scored = count_of(&args.scored, length);
    // For each sample: its origin, then u and v, then w and z.
    let mut models = Shared::<[F4]>::new_slice(3 * GROUP);
    let mut are_plausible = Shared::<[u32]>::new_slice(GROUP);
    let scores = Shared::<[Atomic<u32>]>::new_slice(GROUP);
    let thread = UNIT_POS as usize;
    let first_sample = (args.first_group + cube) * GROUP as u32;
    if thread < GROUP {
        let sample = first_sample + UNIT_POS;
        let a = draw(args.seed, sample, 0u32, scored);
        let b = draw(args.seed, sample, 1u32, scored);
        let c = draw(args.seed, sample, 2u32, scored);
        let origin = draw(args.seed, sample, ORIGIN, scored);
        if comptime![kind == Kind::Homography] {
            let src = four::quad(points, 0u32, a, b, c, origin);
            let dst = four::quad(points, 2u32, a, b, c, origin);
            let is_plausible = four::is_plausible(&src, &dst, args.threshold);
            if is_plausible {
                keep(&four::solve(&src, &dst), &mut models);
            }
            are_plausible[thread] = u32::cast_from(is_plausible);
        } else {
            let choice = seven::solve(
                &seven::member(points, a, origin),
                &seven::member(points, b, origin),
                &seven::member(points, c, origin),
                &seven::member(points, draw(args.seed, sample, 4u32, scored), origin),
                &seven::member(points, draw(args.seed, sample, 5u32, scored), origin),
                &seven::member(points, draw(args.seed, sample, 6u32, scored), origin),
                &seven::member(points, draw(args.seed, sample, 7u32, scored), origin),
            );
            keep(&choice.solution, &mut models);
            are_plausible[thread] = u32::cast_from(choice.is_plausible);
        }
        models[thread] = pairs[origin as usize];
        scores[thread].store(0u32);
    }
    sync_cube();

    for first in range_stepped(UNIT_POS, scored, SCORE_THREADS * OWN_PAIRS as u32) {
        let mut own_pairs = Array::<F4>::new(OWN_PAIRS);
        let mut own_votes = Array::<u32>::new(OWN_PAIRS);
        #[unroll]
        for own in 0..OWN_PAIRS {
            let index = first + own as u32 * SCORE_THREADS;
            own_pairs[own] = pairs[min(index, scored - 1) as usize];
            own_votes[own] = select(index < scored, votes[min(index, scored - 1) as usize], 0u32);
        }
        for sample in 0..GROUP {
            if are_plausible[sample] != 0 {
                let origin = models[sample];
                let rows = models[GROUP + sample];
                let edges = models[2 * GROUP + sample];
                let mut sum = 0u32;
                #[unroll]
                for own in 0..OWN_PAIRS {
                    let is_inlier = if comptime![kind == Kind::Homography] {
                        is_mapped(own_pairs[own] - origin, rows, edges, args.threshold)
                    } else {
                        is_on_its_line(own_pairs[own] - origin, rows, edges, args.threshold)
                    };
                    sum += select(is_inlier, own_votes[own], 0u32);
                }
                if sum != 0 {
                    scores[sample].fetch_add(sum);
                }
            }
        }
    }
    sync_cube();

    if thread == 0 {
        // A score has 25 bits. Below them, ties go to the first sample.
        let mut best = 0u32;
        #[unroll]
        for sample in 0..GROUP {
            best = max(best, scores[sample].load() * GROUP as u32 + comptime![(GROUP - 1 - sample) as u32]);
        }
        winners[2 * cube as usize] = best / GROUP as u32;
        winners[2 * cube as usize + 1] = first_sample + (GROUP as u32 - 1) - best % GROUP as u32;
    }
}

/// Errors are scaled by the depth, which saves a division. Behind the horizon the bound is negative.
#[cube]
fn is_mapped(pair: F4, rows: F4, edges: F4, threshold: f32) -> bool {
    let x = pair.extract(0usize);
    let y = pair.extract(1usize);
    let depth = fma(x, edges.extract(0usize), fma(y, edges.extract(1usize), 1.0f32));
    let across = fma(pair.extract(2usize), depth, -fma(x, rows.extract(0usize), y * rows.extract(1usize)));
    let down = fma(pair.extract(3usize), depth, -fma(x, rows.extract(2usize), y * rows.extract(3usize)));
    fma(across, across, down * down) < depth * depth.abs() * (threshold * threshold)
}

/// Sampson's error is the residual over the length of its gradient.
#[cube]
fn is_on_its_line(pair: F4, rows: F4, edges: F4, threshold: f32) -> bool {
    let x = pair.extract(0usize);
    let y = pair.extract(1usize);
    let u = pair.extract(2usize);
    let v = pair.extract(3usize);
    let by_x = fma(u, rows.extract(0usize), fma(v, rows.extract(2usize), edges.extract(0usize)));
    let by_y = fma(u, rows.extract(1usize), fma(v, rows.extract(3usize), edges.extract(1usize)));
    let by_u = fma(x, rows.extract(0usize), fma(y, rows.extract(1usize), edges.extract(2usize)));
    let by_v = fma(x, rows.extract(2usize), fma(y, rows.extract(3usize), edges.extract(3usize)));
    let residual = fma(u, by_u, fma(v, by_v, fma(x, edges.extract(0usize), y * edges.extract(1usize))));
    let slope = fma(by_x, by_x, fma(by_y, by_y, fma(by_u, by_u, by_v * by_v)));
    residual * residual < slope * (threshold * threshold)
}
