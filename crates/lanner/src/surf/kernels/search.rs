//! A cube finds the peaks in a tile of one layer. Only those are compared with the layers above and below.

use cubecl::prelude::*;

use crate::features::gpu::registry::{RECORD_ANGLES, RECORD_PEAKS, STATUS_ENDS, STATUS_SPARE};
use crate::features::kernels::marks::set_mark;
use crate::features::kernels::pixels::is_unmasked;
use crate::features::kernels::write_record;
use crate::features::site::{high_word, low_word};
use crate::records::{field, find_record};
use crate::surf::gpu::{Layer, RECORD_WORDS, SearchArgs, THREADS, TILE_COLUMNS, TILE_ROWS};
use crate::surf::method::{NO_FLOOR, UPRIGHT, hessian, level_at, neighbour, refine};

const SAMPLES: u32 = TILE_COLUMNS * TILE_ROWS;

/// The peaks come in any order. Each is a record that has its mark in place of its number of angles.
#[cube]
#[expect(clippy::too_many_arguments)]
pub fn search(
    cube: u32,
    table: &[u32],
    sums: &[i32],
    mask: &[u32],
    marks: &mut [Atomic<u32>],
    status: &mut [Atomic<u32>],
    peaks: &mut [u32],
    args: &SearchArgs,
) {
    let mut plane = Shared::<[f32]>::new_slice(SAMPLES as usize);
    let mut list = Shared::<[u32]>::new_slice(SAMPLES as usize);
    let mut hopefuls = Shared::<[u32]>::new_slice(SAMPLES as usize);
    let count = Shared::<[Atomic<u32>]>::new_slice(2usize);
    let record = find_record(
        table,
        0u32,
        args.layers,
        comptime![size_of::<Layer>() as u32 / 4],
        cube,
        comptime![field!(Layer, first_cube)],
    );
    let octave = table[record + comptime![field!(Layer, octave)]] as i32;
    let layer = table[record + comptime![field!(Layer, layer)]] as i32;
    let search = record + comptime![field!(Layer, search)];
    let right = table[search + 2];
    let bottom = table[search + 3];
    let across = (right - table[search]).div_ceil(TILE_COLUMNS - 2);
    let tile = cube - table[record + comptime![field!(Layer, first_cube)]];
    let left = table[search] + tile % across * (TILE_COLUMNS - 2) - 1;
    let top = table[search + 1] + tile / across * (TILE_ROWS - 2) - 1;
    let column = UNIT_POS % TILE_COLUMNS;
    if UNIT_POS < 2 {
        count[UNIT_POS as usize].store(0u32);
    }
    for row in range_stepped(UNIT_POS / TILE_COLUMNS, min(TILE_ROWS, bottom + 1 - top), THREADS / TILE_COLUMNS) {
        let x = min(left + column, right) as i32;
        let (value, _) = hessian(sums, &args.field, octave, layer, x, (top + row) as i32, args.field.threshold);
        plane[(row * TILE_COLUMNS + column) as usize] = value;
    }
    sync_cube();
    for row in range_stepped(UNIT_POS / TILE_COLUMNS + 1, min(TILE_ROWS - 1, bottom - top), THREADS / TILE_COLUMNS) {
        let sample = row * TILE_COLUMNS + column;
        let own = plane[sample as usize];
        if own > args.field.threshold && column > 0 && column < TILE_COLUMNS - 1 && left + column < right {
            let mut greatest = own;
            #[unroll]
            for index in 0..9u32 {
                let other = sample + comptime![index / 3 * TILE_COLUMNS + index % 3] - (TILE_COLUMNS + 1);
                greatest = max(greatest, plane[other as usize]);
            }
            if own >= greatest {
                list[count[0].fetch_add(1u32) as usize] = sample;
            }
        }
    }
    sync_cube();

    // Most peaks fall to the sample directly above or below.
    for entry in range_stepped(UNIT_POS, count[0].load(), THREADS) {
        let sample = list[entry as usize];
        let x = (left + sample % TILE_COLUMNS) as i32;
        let y = (top + sample / TILE_COLUMNS) as i32;
        let (above, _) = hessian(sums, &args.field, octave, layer + 1, x, y, NO_FLOOR);
        let (below, _) = hessian(sums, &args.field, octave, layer - 1, x, y, NO_FLOOR);
        if plane[sample as usize] >= max(above, below) {
            hopefuls[count[1].fetch_add(1u32) as usize] = sample;
        }
    }
    sync_cube();

    // For each that is left, 27 threads evaluate its surround, and the one at the centre judges it.
    let index = UNIT_POS % 32;
    for first in range_stepped(0u32, count[1].load(), THREADS / 32) {
        let is_busy = first + UNIT_POS / 32 < count[1].load() && index < 27;
        let sample = hopefuls[select(is_busy, first + UNIT_POS / 32, first) as usize];
        let x = left + sample % TILE_COLUMNS;
        let y = top + sample / TILE_COLUMNS;
        let mut trace = 0i32;
        if is_busy {
            let (value, own_trace) = neighbour(sums, &args.field, octave, layer, x as i32, y as i32, index as i32);
            plane[UNIT_POS as usize] = value;
            trace = own_trace;
        }
        sync_cube();
        if is_busy && index == 13 {
            let (centre_x, centre_y, size) = judge(&plane, octave, layer, x, y, args);
            if size > 0.0 && is_unmasked(mask, &args.mask, centre_x, centre_y) {
                let first_mark = table[record + comptime![field!(Layer, first_mark)]];
                let mark = first_mark + (y - table[search + 1]) * (right - table[search]) + x - table[search];
                set_mark(marks, mark);
                let slot = status[STATUS_SPARE].fetch_add(1u32);
                if slot < args.capacity {
                    let low = low_word(x, select(trace < 0, 1u32, 0u32));
                    let high = high_word(level_at(octave, layer), y);
                    let response = plane[UNIT_POS as usize];
                    write_record(
                        peaks,
                        slot as usize * RECORD_WORDS,
                        low,
                        high,
                        centre_x,
                        centre_y,
                        size,
                        response,
                        mark,
                    );
                }
            }
        }
        sync_cube();
    }
}

/// The x, y and size of a peak whose surround lies around this thread's place in the plane. The size is 0 unless it tops that.
#[cube]
fn judge(plane: &[f32], octave: i32, layer: i32, x: u32, y: u32, args: &SearchArgs) -> (f32, f32, f32) {
    let mut values = Array::<f32>::new(27usize);
    let mut rival = args.field.threshold;
    #[unroll]
    for index in 0..27usize {
        values[index] = plane[UNIT_POS as usize + index - 13];
        if comptime![index != 13] {
            rival = max(rival, values[index]);
        }
    }
    let (centre_x, centre_y, size) = refine(values.as_slice(), octave, layer, x as i32, y as i32);
    (centre_x, centre_y, select(values[13] > rival, size, 0.0f32))
}

/// A thread moves a peak to where its mark is in the list.
#[cube]
#[allow(clippy::manual_memcpy)]
pub fn order(cube: u32, peaks: &[u32], sites: &[u32], status: &[u32], records: &mut [u32], args: &SearchArgs) {
    let count = min(status[STATUS_ENDS], args.capacity);
    if cube * THREADS + UNIT_POS < count {
        let peak = (cube * THREADS + UNIT_POS) as usize * RECORD_WORDS;
        let record = find_record(sites, 0u32, count, 1u32, peaks[peak + RECORD_PEAKS], 0usize) * RECORD_WORDS;
        #[unroll]
        for word in 0..RECORD_PEAKS {
            records[record + word] = peaks[peak + word];
        }
        records[record + RECORD_PEAKS] = 1u32;
        records[record + RECORD_ANGLES] = comptime![UPRIGHT.to_bits()];
    }
}
