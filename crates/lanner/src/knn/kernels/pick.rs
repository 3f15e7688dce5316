//! From the least cost of each group to a query's neighbours. A cube serves one query.
//!
//! The minima give a ceiling that the `k` nearest rows are under. Groups that may hold a row under it are measured in
//! order, and those rows gather in shared memory, where they are sorted, and kept or handed to the host. Ties can make that a whole
//! direct search, so a cube stops after a budget of groups, and notes behind its minima where to go on.

use cubecl::prelude::*;
use lanner_gpu::Target;

use super::U4;
use super::direct::{allowed_cost, measure_groups};
use crate::knn::cost::{MISSING, float_bits, float_cost};
use crate::knn::gpu::registry::{
    FLOAT_DOT, GATHERED, GROUP_ROWS, OFFERED, PICK_THREADS, PickArgs, Slack, UNFINISHED, WRITTEN,
};

/// Groups that are measured at once.
const PICK_GROUPS: usize = 4;
/// Minima that a thread loads at once.
const LOADS: usize = 8;
const MARK_WORDS: usize = LOADS * PICK_THREADS / 32;
/// The cost of 1e37, which no pair of rows reaches.
const HUGE: u32 = 0xfcf0_bdc2;

/// From a ceiling on a cost from the scan to one on the same pair's direct cost, or the other way.
///
/// For L2, let `n` be the length of the query's code and `r` its distance from the row's, whose length is then at
/// most `n + r`. The scan's sums are off by at most `summation * (3n² + 2r²)`. By the triangle inequality, rounding
/// to codes moves the distance by at most `rounding * (2n + r) + flushed`. The direct sum adds its own relative error.
#[cube]
fn loosen(ceiling: u32, norm: f32, formula: u32, slack: &Slack) -> u32 {
    let value = f32::reinterpret(float_bits(min(ceiling, HUGE)));
    let length = norm.sqrt();
    let of_sums = 3.0f32 * slack.summation * norm + slack.underflow;
    let growth = 1.0f32 + 2.0f32 * slack.rounding + 3.0f32 * slack.summation;
    let distance =
        max(value + of_sums, 0.0f32).sqrt() * growth + 2.2f32 * slack.rounding * length + 1.2f32 * slack.flushed;
    let mut loose = distance * distance + of_sums;
    if formula == FLOAT_DOT {
        let relative = 2.2f32 * slack.rounding + 2.0f32 * slack.summation;
        loose = value
            + (length * relative + 1.2f32 * slack.flushed) * slack.longest_row
            + length * slack.flushed_from_rows
            + slack.underflow;
    }
    select(slack.summation == 0.0 || ceiling >= HUGE, ceiling, float_cost(u32::reinterpret(loose)) + 1)
}

/// A value that at least `k` minima do not exceed. The groups are dealt into buckets, and each round takes its share
/// of `k` from the minima of 128 buckets.
#[cube]
fn kth_bound(minima: &[u32], start: usize, groups: usize, k: usize) -> u32 {
    let mut buckets = Shared::<[u32]>::new_slice(PICK_THREADS);
    let bound = Shared::<[Atomic<u32>]>::new_slice(1usize);
    let thread = UNIT_POS as usize;
    let rounds = k.div_ceil(PICK_THREADS * 5 / 8);
    let stride = rounds * PICK_THREADS;
    if thread == 0 {
        bound[0].store(0u32);
    }
    for round in 0..rounds {
        let mut least = MISSING.runtime();
        for first in range_stepped(round * PICK_THREADS + thread, groups, LOADS * stride) {
            #[unroll]
            for load in 0..LOADS {
                let group = first + load * stride;
                least = min(least, minima[start + select(group < groups, group, first)]);
            }
        }
        buckets[thread] = least;
        sync_cube();
        let mut lower = 0usize;
        for first in range_stepped(0usize, min(groups, PICK_THREADS), LOADS) {
            #[unroll]
            for load in 0..LOADS {
                lower += usize::cast_from(buckets[first + load] < least);
            }
        }
        if lower < k.div_ceil(rounds) {
            bound[0].fetch_max(least);
        }
        sync_cube();
    }
    bound[0].load()
}

/// Sets a bit for each group from `first` on whose minimum is under the gate, and one in the last word for each word
/// that has any.
#[cube]
fn mark_groups(minima: &[u32], start: usize, first: usize, groups: usize, gate: u32, marks: &[Atomic<u32>]) {
    let thread = UNIT_POS as usize;
    let mut values = Array::<u32>::new(LOADS);
    #[unroll]
    for load in 0..LOADS {
        values[load] = minima[start + min(first + load * PICK_THREADS + thread, groups - 1)];
    }
    sync_cube();
    if thread <= MARK_WORDS {
        marks[thread].store(0u32);
    }
    sync_cube();
    #[unroll]
    for load in 0..LOADS {
        let place = load * PICK_THREADS + thread;
        if values[load] < gate && first + place < groups {
            marks[place / 32].fetch_or(1u32 << (UNIT_POS % 32));
            marks[MARK_WORDS].fetch_or(1u32 << (place / 32) as u32);
        }
    }
    sync_cube();
}

/// A bitonic network in which every comparison puts the lesser first, so that it needs no padding.
#[cube]
fn sort(costs: &mut [u32], indices: &mut [u32], count: usize) {
    let mut half = 1usize;
    while half < count {
        let mut distance = half;
        while distance > 0 {
            for pair in range_stepped(UNIT_POS as usize, (count + distance) / 2, PICK_THREADS) {
                let low = 2 * pair - (pair & (distance - 1));
                let high = low ^ select(distance == half, 2 * half - 1, distance);
                if high < count {
                    let cost = costs[low];
                    let index = indices[low];
                    if costs[high] < cost || (costs[high] == cost && indices[high] < index) {
                        costs[low] = costs[high];
                        indices[low] = indices[high];
                        costs[high] = cost;
                        indices[high] = index;
                    }
                }
            }
            sync_cube();
            distance /= 2;
        }
        half *= 2;
    }
}

/// Appends a run for the host, if there is room: its length and query, then its neighbours.
#[cube]
fn hand_over(
    costs: &[u32],
    indices: &[u32],
    count: u32,
    query: u32,
    status: &mut [Atomic<u32>],
    found: &mut [u32],
    capacity: u32,
) -> bool {
    let mut first = Shared::<[u32]>::new_slice(1usize);
    if UNIT_POS == 0 && count > 0 {
        first[0] = status[OFFERED].fetch_add(1 + count);
        if first[0] + count < capacity {
            found[2 * first[0] as usize] = count;
            found[2 * first[0] as usize + 1] = query;
        } else if first[0] <= capacity {
            status[WRITTEN].store(first[0]);
        }
    }
    sync_cube();
    let fits = count == 0 || first[0] + count < capacity;
    if fits {
        for entry in range_stepped(UNIT_POS as usize, count as usize, PICK_THREADS) {
            let place = 2 * (first[0] as usize + 1 + entry);
            found[place] = costs[entry];
            found[place + 1] = indices[entry];
        }
    }
    fits
}

#[cube]
pub fn pick(
    cube: u32,
    queries: &[U4],
    train: &[U4],
    query_norms: &[f32],
    allowed: &[u32],
    minima: &mut [u32],
    status: &mut [Atomic<u32>],
    found: &mut [u32],
    args: &PickArgs,
    #[comptime] target: Target,
) {
    let mut costs = Shared::<[u32]>::new_slice(GATHERED);
    let mut indices = Shared::<[u32]>::new_slice(GATHERED);
    let mut shares = Shared::<[u32]>::new_slice(PICK_GROUPS * PICK_THREADS);
    let marks = Shared::<[Atomic<u32>]>::new_slice(MARK_WORDS + 1);
    let gathered = Shared::<[Atomic<u32>]>::new_slice(1usize);
    let block = &args.block;
    let thread = UNIT_POS as usize;
    let query = cube as usize;
    let groups = (block.rows as usize).div_ceil(GROUP_ROWS);
    let kept = args.kept as usize;
    let start = query * block.pitch as usize;
    let note = start + block.pitch as usize - 2;
    let mut norm = 0.0f32;
    if args.slack.summation != 0.0 {
        norm = query_norms[query];
    }

    let mut cursor = 0usize;
    let mut ceiling = args.ceiling;
    if args.resumes != 0 {
        cursor = minima[note] as usize;
        ceiling = minima[note + 1];
    } else if args.k as usize <= groups {
        let bound = kth_bound(&*minima, start, groups, args.k as usize);
        ceiling = min(ceiling, loosen(min(bound, MISSING - 1) + 1, norm, block.formula, &args.slack));
    }

    if cursor < groups {
        let mut count = 0usize;
        if kept > 0 && (args.resumes != 0 || args.first_row > 0) {
            count = kept;
            ceiling = min(ceiling, found[2 * (query * kept + kept - 1)]);
            for rank in range_stepped(thread, kept, PICK_THREADS) {
                costs[rank] = found[2 * (query * kept + rank)];
                indices[rank] = found[2 * (query * kept + rank) + 1];
            }
        }
        let full = select(kept == 0, GATHERED, min(2 * kept + 128, GATHERED)) - PICK_GROUPS * GROUP_ROWS;
        let mut budget = args.budget;
        while cursor < groups && budget > 0 {
            let gate = loosen(ceiling, norm, block.formula, &args.slack);
            let last_safe = cursor;
            sync_cube();
            if thread == 0 {
                gathered[0].store(count as u32);
            }
            while cursor < groups && budget > 0 && count <= full {
                let first = cursor;
                mark_groups(&*minima, start, first, groups, gate, &marks);
                let mut words = marks[MARK_WORDS].load();
                let mut word = 0u32;
                let mut bits = 0u32;
                while (words | bits) != 0 && budget > 0 && count <= full {
                    // Slots that stay empty name a group past the end.
                    let mut chosen = Array::<usize>::new(PICK_GROUPS);
                    let mut row = 0usize;
                    #[unroll]
                    for slot in 0..PICK_GROUPS {
                        chosen[slot] = groups;
                        if (words | bits) != 0 && budget > 0 {
                            if bits == 0 {
                                word = words.trailing_zeros();
                                words &= words - 1;
                                bits = marks[word as usize].load();
                            }
                            chosen[slot] = first + (32 * word + bits.trailing_zeros()) as usize;
                            bits &= bits - 1;
                            budget -= 1;
                            cursor = chosen[slot] + 1;
                        }
                        row = select(thread / GROUP_ROWS == slot, chosen[slot] * GROUP_ROWS + thread % GROUP_ROWS, row);
                    }
                    measure_groups(queries, train, query, &chosen, PICK_GROUPS, &mut shares, block, target);
                    sync_cube();
                    if thread < PICK_GROUPS * GROUP_ROWS {
                        let cost = allowed_cost(&shares, allowed, query, row, block);
                        if cost < ceiling {
                            let slot = gathered[0].fetch_add(1u32) as usize;
                            costs[slot] = cost;
                            indices[slot] = args.first_row + row as u32;
                        }
                    }
                    sync_cube();
                    count = gathered[0].load() as usize;
                }
                if (words | bits) == 0 {
                    cursor = first + LOADS * PICK_THREADS;
                }
            }

            sort(&mut costs, &mut indices, count);
            if kept > 0 {
                if count >= kept {
                    count = kept;
                    // Later rows have higher indices, so they lose ties.
                    ceiling = min(ceiling, costs[kept - 1]);
                }
            } else {
                // The host would have to merge the runs of a query, so one that outlasts the first launch starts again.
                let is_deferred = args.resumes == 0 && budget == 0 && cursor < groups;
                let offered = select(is_deferred, 0u32, count as u32);
                let fits = hand_over(&costs, &indices, offered, args.first_query + cube, status, found, args.capacity);
                if is_deferred || !fits {
                    cursor = last_safe;
                    budget = 0;
                }
                count = 0;
            }
        }

        for rank in range_stepped(thread, kept, PICK_THREADS) {
            found[2 * (query * kept + rank)] = select(rank < count, costs[rank], MISSING);
            found[2 * (query * kept + rank) + 1] = select(rank < count, indices[rank], MISSING);
        }
        if thread == 0 {
            minima[note] = cursor as u32;
            minima[note + 1] = ceiling;
            if cursor < groups {
                status[UNFINISHED].fetch_add(1u32);
            }
        }
    }
}
