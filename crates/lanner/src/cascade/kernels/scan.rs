//! A cube takes a tile through all stages.
//!
//! Shared memory limits the speed, so each of 32 lanes takes only the windows that start in its own bank. Then no load
//! has a conflict, whichever windows are left. They are listed anew for each stage, bank by bank. Once they are few, one
//! list has them all, and several threads share the trees of each.
//!
//! A window is named by its row times 32, plus its bank.

use cubecl::prelude::*;

use super::U4;
use super::contrast::factor_of;
use super::features::gains;
use super::skips::series_before;
use super::tile::{Tile, box_sum, integrate, locate, sync, tilt};
use crate::cascade::gpu::registry::{ScanArgs, THREADS, TILE_SIDE};
use crate::cascade::program::MAX_TILE_WORDS;

const BANKS: u32 = TILE_SIDE as u32;
const WINDOWS: usize = TILE_SIDE * TILE_SIDE;
const FEW: u32 = 64;
/// The windows in each bank, in all, and in the fullest. Two stages have a set each.
const COUNTERS: u32 = BANKS + 2;
const NONE: u32 = u32::MAX;

#[cube]
fn column_of(tile: &Tile, window: u32) -> u32 {
    (window - window / BANKS * tile.pitch) % BANKS
}

#[cube]
fn first_corner(tile: &Tile, window: u32) -> u32 {
    tile.origin + window / BANKS * tile.pitch + column_of(tile, window)
}

#[cube]
fn is_inside(tile: &Tile, window: u32) -> bool {
    window / BANKS < tile.rows && column_of(tile, window) < tile.columns
}

/// Makes the integral images and the factors. Gives the rows in which this thread has a window that is worth evaluating.
#[cube]
fn prepare(
    pixels: &[u32],
    sums: &mut [u32],
    factors: &mut [u32],
    tile: &Tile,
    args: &ScanArgs,
    #[comptime] is_lbp: bool,
    #[comptime] is_stored: bool,
) -> u32 {
    if comptime![!is_lbp] {
        integrate(pixels, sums, tile, true, is_stored);
        for window in range_stepped(UNIT_POS, WINDOWS as u32, THREADS as u32) {
            if is_inside(tile, window) {
                factors[window as usize] =
                    box_sum(&*sums, first_corner(tile, window), tile.inner_top, tile.inner_bottom);
            }
        }
        sync(is_stored);
    }
    integrate(pixels, sums, tile, false, is_stored);
    let mut rows = 0u32;
    for window in range_stepped(UNIT_POS, WINDOWS as u32, THREADS as u32) {
        if is_inside(tile, window) {
            let mut bit = 1u32 << (window / BANKS);
            if comptime![!is_lbp] {
                let sum = box_sum(&*sums, first_corner(tile, window), tile.inner_top, tile.inner_bottom);
                let factor = factor_of((args.width - 2) * (args.height - 2), sum, factors[window as usize]);
                factors[window as usize] = u32::reinterpret(factor);
                bit = select(factor < args.faint_factor, bit, 0u32);
            }
            rows |= bit;
        }
    }
    if args.has_tilted != 0 {
        tilt(sums, tile, is_stored);
    }
    rows
}

/// Lists a thread's windows by their rank in the bank, and after those lists by their rank in all if that is low.
#[cube]
fn enlist(list: &mut [u32], counters: &[Atomic<u32>], set: u32, bank: u32, own_rows: u32) {
    if own_rows != 0 {
        let mut rows = own_rows;
        let mut rank = counters[(set + bank) as usize].fetch_add(rows.count_ones());
        let mut slot = counters[(set + BANKS) as usize].fetch_add(rows.count_ones());
        counters[(set + BANKS + 1) as usize].fetch_max(rank + rows.count_ones());
        while rows != 0 {
            let window = rows.trailing_zeros() * BANKS + bank;
            list[(rank * BANKS + bank) as usize] = window;
            if slot < FEW {
                list[WINDOWS + slot as usize] = window;
            }
            rows &= rows - 1;
            rank += 1;
            slot += 1;
        }
    }
}

/// Gives the bit of the window's row if it passes. Marks a rejection by the first stage, and notes a pass of the last.
#[cube]
fn judge(
    rejected: &[Atomic<u32>],
    hits: &mut [Atomic<u32>],
    tile: &Tile,
    window: u32,
    stage: u32,
    high: u32,
    low: u32,
    args: &ScanArgs,
) -> u32 {
    let passes = high + (low >> args.low_bits) < 0x8000_0000u32;
    let row = window / BANKS;
    let bit = tile.first_bit + column_of(tile, window);
    if !passes && stage == 0 {
        rejected[row as usize].fetch_or(1u32 << bit);
    }
    if passes && stage + 1 == args.stages {
        let hit = hits[0].fetch_add(1u32);
        if hit < args.capacity {
            let place = 4 * (hit as usize + 1);
            hits[place].store(tile.first_mark + row * tile.row_marks);
            hits[place + 1].store(bit);
            hits[place + 2].store(high);
            hits[place + 3].store(low);
        }
    }
    select(passes, 1u32 << row, 0u32)
}

/// Keeps the windows of which this tile cannot tell that they are skipped.
#[cube]
fn unskipped(rejected: &[Atomic<u32>], tile: &Tile, bank: u32, own_rows: u32) -> u32 {
    let mut kept = own_rows;
    let mut rows = own_rows;
    while rows != 0 {
        let row = rows.trailing_zeros();
        let bit = tile.first_bit + column_of(tile, row * BANKS + bank);
        let series = series_before(rejected[row as usize].load(), bit);
        kept ^= select(series < bit, (series % 2) << row, 0u32);
        rows &= rows - 1;
    }
    kept
}

#[cube]
fn scan_tile(
    vectors: &[U4],
    words: &[u32],
    pixels: &[u32],
    sums: &mut [u32],
    marks: &mut [u32],
    hits: &mut [Atomic<u32>],
    tile: &Tile,
    args: &ScanArgs,
    #[comptime] is_lbp: bool,
    #[comptime] is_stored: bool,
) {
    let mut factors = Shared::<[u32]>::new_slice(comptime![if is_lbp { 1 } else { WINDOWS }]);
    let mut list = Shared::<[u32]>::new_slice(WINDOWS + FEW as usize);
    let counters = Shared::<[Atomic<u32>]>::new_slice(2 * COUNTERS as usize);
    let rejected = Shared::<[Atomic<u32>]>::new_slice(TILE_SIDE);
    // The high and low words of the sums that threads share. There are then at most half as many windows as threads.
    let shares = Shared::<[Atomic<u32>]>::new_slice(THREADS);
    shares[UNIT_POS as usize].store(0u32);
    if UNIT_POS < BANKS {
        rejected[UNIT_POS as usize].store((1u32 << tile.first_bit) - 1);
    }
    if UNIT_POS < COUNTERS {
        counters[UNIT_POS as usize].store(0u32);
    }
    let mut rows = prepare(pixels, sums, &mut factors, tile, args, is_lbp, is_stored);
    let mut bank = UNIT_POS % BANKS;

    for stage in 0..args.stages {
        let set = stage % 2 * COUNTERS;
        let record = vectors[stage as usize];
        enlist(&mut list, &counters, set, bank, rows);
        sync_cube();
        let count = counters[(set + BANKS) as usize].load();
        if count == 0 {
            break;
        }
        if UNIT_POS < COUNTERS {
            counters[(COUNTERS - set + UNIT_POS) as usize].store(0u32);
        }
        let slots = select(count <= FEW, count, BANKS * counters[(set + BANKS + 1) as usize].load());
        let sharers = select(stage == 0, 1u32, max(THREADS as u32 / slots, 1u32));
        let sharer = UNIT_POS / slots;
        let own_slot = UNIT_POS - sharer * slots;
        let end = select(count <= FEW, count, BANKS * counters[(set + UNIT_POS % BANKS) as usize].load());
        let mut window = NONE.runtime();
        rows = 0;
        for slot in range_stepped(own_slot, select(sharer < sharers, end, 0u32), THREADS as u32) {
            window = list[select(count <= FEW, WINDOWS as u32 + slot, slot) as usize];
            let factor = if is_lbp { 0.0f32.runtime() } else { f32::reinterpret(factors[window as usize]) };
            let (high, low) = gains(
                vectors,
                words,
                &*sums,
                tile.nodes,
                first_corner(tile, window),
                factor,
                record.extract(0usize) + sharer,
                record.extract(1usize),
                sharers,
                args,
                is_lbp,
            );
            if sharers == 1 {
                rows |= judge(
                    &rejected,
                    hits,
                    tile,
                    window,
                    stage,
                    record.extract(2usize) + high,
                    record.extract(3usize) + low,
                    args,
                );
            } else {
                shares[slot as usize].fetch_add(high);
                shares[slot as usize + THREADS / 2].fetch_add(low);
            }
        }
        sync_cube();
        bank = window % BANKS;
        if sharers > 1 && sharer == 0 && window != NONE {
            let high = record.extract(2usize) + shares[own_slot as usize].exchange(0u32);
            let low = record.extract(3usize) + shares[own_slot as usize + THREADS / 2].exchange(0u32);
            rows = judge(&rejected, hits, tile, window, stage, high, low, args);
        }
        if stage == 0 {
            rows = unskipped(&rejected, tile, bank, rows);
        }
    }

    if UNIT_POS < tile.rows {
        let mark = (tile.first_mark + UNIT_POS * tile.row_marks) as usize;
        marks[mark] = rejected[UNIT_POS as usize].load();
        if tile.column_index == 0 {
            marks[mark - 1] = 0;
        }
    }
}

/// With no `shared_words`, each cube has its part of `tiles`.
#[cube]
pub fn scan(
    cube: u32,
    vectors: &[U4],
    words: &[u32],
    table: &[u32],
    pixels: &[u32],
    tiles: &mut [u32],
    marks: &mut [u32],
    hits: &mut [Atomic<u32>],
    args: &ScanArgs,
    #[comptime] is_lbp: bool,
    #[comptime] shared_words: usize,
) {
    if comptime![shared_words == 0] {
        let tile = locate(table, args.first_tile + cube, cube * MAX_TILE_WORDS as u32, args);
        scan_tile(vectors, words, pixels, tiles, marks, hits, &tile, args, is_lbp, true);
    } else {
        let mut sums = Shared::<[u32]>::new_slice(shared_words);
        let tile = locate(table, args.first_tile + cube, 0u32, args);
        scan_tile(vectors, words, pixels, &mut sums, marks, hits, &tile, args, is_lbp, false);
    }
}
