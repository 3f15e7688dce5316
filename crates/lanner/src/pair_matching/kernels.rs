//! `pairs` holds the first tile and the length of each pair's two sets. A claim is a row of the other set, then the row
//! that claims it. `spans` holds the number of all claims, a spare word, and each pair's first claim and their number.

use cubecl::prelude::*;
use lanner_gpu::Target;

use super::gpu::{PairArgs, THREADS};
use crate::knn::cost::MISSING;
use crate::knn::gpu::registry::{BYTE_L2, GROUP_ROWS, Operation, PANEL_PARTS, TILE_ROWS, TILE_VECTORS};
use crate::knn::kernels::top_two::{
    BIASES, best_groups, first_own_query, group_of, own_queries, pass_between, store_keys,
};
use crate::knn::kernels::words::add_integer_distance;
use crate::knn::kernels::{U2, U4};
use crate::matching::rule::is_far_ahead;
use crate::scan::cube_scan;

/// One pair, in the direction of the launch.
#[derive(CubeType)]
struct Sides {
    queries: u32,
    first_claim: u32,
    query_tile: u32,
    train_tile: u32,
    train_rows: u32,
}

#[cube]
fn sides_of(pair: u32, pairs: &[u32], spans: &[u32], args: &PairArgs) -> Sides {
    let own = (4 * pair + 2 * args.is_backward) as usize;
    let other = own ^ 2;
    let mut queries = pairs[own + 1];
    let mut first_claim = 0u32;
    if args.is_backward != 0 {
        first_claim = spans[2 * pair as usize + 2];
        queries = spans[2 * pair as usize + 3];
    }
    Sides { queries, first_claim, query_tile: pairs[own], train_tile: pairs[other], train_rows: pairs[other + 1] }
}

/// Which row of its set a query is.
#[cube]
fn own_row(query: u32, sides: &Sides, claims: &[u32], args: &PairArgs) -> u32 {
    let mut row = query;
    if args.is_backward != 0 {
        row = claims[2 * (sides.first_claim + query) as usize];
    }
    row
}

/// A cube searches one split for 256 queries of one pair. `rows` and `row_words` are the same bytes.
#[cube]
pub fn search(
    cube: u32,
    rows: &[U4],
    row_words: &[u32],
    packed: &[U4],
    pairs: &[u32],
    spans: &[u32],
    claims: &[u32],
    partial: &mut [U2],
    args: &PairArgs,
    #[comptime] target: Target,
) {
    let query_cube = cube % (args.pitch / THREADS);
    let slab = cube / (args.pitch / THREADS);
    let split = slab % args.pass.splits;
    let sides = sides_of(slab / args.pass.splits, pairs, spans, args);
    let pass = pass_between(&args.pass, sides.queries, sides.train_rows);
    if query_cube * THREADS >= pass.queries || split >= pass.splits {
        terminate!();
    }
    let first_tile = (sides.train_tile + split * pass.split_tiles) as usize;
    let end_tile = min(
        first_tile + pass.split_tiles as usize,
        (sides.train_tile + pass.train_rows.div_ceil(TILE_ROWS as u32)) as usize,
    );
    let first_query = first_own_query(query_cube, target);
    let mut starts = Array::<usize>::new(comptime![own_queries(target)]);
    #[unroll]
    for own in 0..comptime![own_queries(target)] {
        let row = own_row(min((first_query + 8 * own) as u32, pass.queries - 1), &sides, claims, args);
        starts[own] = (sides.query_tile as usize * TILE_ROWS + row as usize) * PANEL_PARTS;
    }
    let best = best_groups(
        rows,
        row_words,
        &starts,
        packed,
        first_tile,
        end_tile,
        &pass,
        Operation::ByteProduct,
        4usize,
        target,
    );
    store_keys(&best, first_query, &pass, partial, (slab * args.pitch) as usize, target);
}

/// A thread finds the row that one query claims, if any. The keys give the least cost of the two best groups, which
/// already fails most queries. The others measure the rows of the best group.
#[cube]
pub fn pick(
    cube: u32,
    rows: &[U4],
    packed: &[u32],
    pairs: &[u32],
    spans: &[u32],
    claims: &[u32],
    partial: &[U4],
    partners: &mut [u32],
    args: &PairArgs,
    #[comptime] target: Target,
) {
    let pair = cube / (args.pitch / THREADS);
    let query = cube % (args.pitch / THREADS) * THREADS + UNIT_POS;
    let sides = sides_of(pair, pairs, spans, args);
    if query >= sides.queries {
        terminate!();
    }
    let pass = pass_between(&args.pass, sides.queries, sides.train_rows);
    let mut best = 0u32;
    let mut next = 0u32;
    let mut group = 0u32;
    for split in 0..pass.splits {
        #[unroll]
        for half in 0..2u32 {
            let keys = partial[(2 * ((pair * args.pass.splits + split) * args.pitch + query) + half) as usize];
            #[unroll]
            for slot in 0..4usize {
                let key = keys.extract(slot);
                next = max(next, min(best, key));
                group = select(
                    key > best,
                    group_of(key, split * pass.split_tiles, 2 * half + comptime![slot as u32 / 2]),
                    group,
                );
                best = max(best, key);
            }
        }
    }

    // The query's own bias holds its norm.
    let row = sides.query_tile as usize * TILE_ROWS + own_row(query, &sides, claims, args) as usize;
    let bias = packed[4 * (row / TILE_ROWS * TILE_VECTORS + BIASES) + row % TILE_ROWS];
    let cost_of_zero = 0x0100_0000u32 - (bias >> 8);
    let least = select(best == 0, MISSING, cost_of_zero - (best >> 8));
    let mut second = select(next == 0, MISSING, cost_of_zero - (next >> 8));
    let mut partner = MISSING.runtime();
    if least < args.ceiling && is_far_ahead(least, second, &args.rule) {
        let mut parts = Array::<U4>::new(PANEL_PARTS);
        #[unroll]
        for part in 0..PANEL_PARTS {
            parts[part] = rows[row * PANEL_PARTS + part];
        }
        for member in group * GROUP_ROWS as u32..min((group + 1) * GROUP_ROWS as u32, sides.train_rows) {
            let start = (sides.train_tile as usize * TILE_ROWS + member as usize) * PANEL_PARTS;
            let mut cost = 0u32;
            #[unroll]
            for part in 0..PANEL_PARTS {
                cost = add_integer_distance(cost, parts[part], rows[start + part], BYTE_L2, target);
            }
            if cost == least && partner == MISSING {
                partner = member;
            } else {
                second = min(second, cost);
            }
        }
    }
    let mut is_kept = is_far_ahead(least, second, &args.rule);
    if args.is_backward != 0 {
        is_kept = is_kept && partner == claims[2 * (sides.first_claim + query) as usize + 1];
    }
    partners[(pair * args.pitch + query) as usize] = select(is_kept, partner, MISSING);
}

/// A cube lists one pair's claims in order. The pairs take their places as they come.
#[cube]
pub fn gather(
    pair: u32,
    pairs: &[u32],
    spans: &[u32],
    claims: &[u32],
    partners: &[u32],
    new_spans: &mut [Atomic<u32>],
    new_claims: &mut [u32],
    args: &PairArgs,
) {
    let mut first_claim = Shared::<[u32]>::new_slice(1usize);
    let sides = sides_of(pair, pairs, spans, args);
    let share = sides.queries.div_ceil(THREADS);
    let end = min((UNIT_POS + 1) * share, sides.queries);
    let mut own = 0u32;
    for query in UNIT_POS * share..end {
        own += u32::cast_from(partners[(pair * args.pitch + query) as usize] != MISSING);
    }
    let (before, total) = cube_scan(own);
    if UNIT_POS == 0 {
        first_claim[0] = new_spans[0].fetch_add(total);
        new_spans[2 * pair as usize + 2].store(first_claim[0]);
        new_spans[2 * pair as usize + 3].store(total);
    }
    sync_cube();
    let mut place = (first_claim[0] + before) as usize;
    for query in UNIT_POS * share..end {
        let partner = partners[(pair * args.pitch + query) as usize];
        if partner != MISSING {
            new_claims[2 * place] = partner;
            new_claims[2 * place + 1] = own_row(query, &sides, claims, args);
            place += 1;
        }
    }
}
