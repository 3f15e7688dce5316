//! A cube finds the peaks in a tile of one layer. Only those are compared with the layers above and below.

use cubecl::prelude::*;

use crate::records::{field, find_record};
use crate::surf::gpu::{Layer, PLACE_BITS, Peak, SearchArgs, THREADS, TILE_COLUMNS, TILE_ROWS};
use crate::surf::method::{NO_FLOOR, hessian, neighbour, refine};

const SAMPLES: u32 = TILE_COLUMNS * TILE_ROWS;
const PEAK_WORDS: usize = size_of::<Peak>() / 4;

#[cube]
pub fn search(cube: u32, table: &[u32], sums: &[i32], peaks: &mut [Atomic<u32>], args: &SearchArgs) {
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
            judge(&plane, peaks, octave, layer, x, y, trace, args);
        }
        sync_cube();
    }
}

/// Lists a peak if it tops its surround, which lies around this thread's place in the plane.
#[cube]
fn judge(
    plane: &[f32],
    peaks: &mut [Atomic<u32>],
    octave: i32,
    layer: i32,
    x: u32,
    y: u32,
    trace: i32,
    args: &SearchArgs,
) {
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
    if values[13] > rival && size > 0.0 {
        let index = peaks[0].fetch_add(1u32);
        if index < args.capacity {
            let peak = (index as usize + 1) * PEAK_WORDS;
            peaks[peak].store(x | (layer as u32) << PLACE_BITS);
            peaks[peak + 1].store(y | (octave as u32) << PLACE_BITS);
            peaks[peak + 2].store(u32::reinterpret(centre_x));
            peaks[peak + 3].store(u32::reinterpret(centre_y));
            peaks[peak + 4].store(u32::reinterpret(select(trace < 0, -size, size)));
            peaks[peak + 5].store(u32::reinterpret(values[13]));
        }
    }
}
