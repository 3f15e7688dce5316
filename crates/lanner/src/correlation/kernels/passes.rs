//! A correlation by FFT in three passes over a group of tiles: rows forward; columns forward, times the spectrum and
//! back; rows back and into scores.
//!
//! The weights are real, so each tile is one part of a complex number, and nothing has to be untangled.

use cubecl::prelude::*;
use lanner_gpu::Target;

use super::deliver::{deliver_products, deliver_terms};
use super::numbers::{opaque, pair, part, point, precise_product, precise_sum, swapped, times_conjugate};
use super::pixels::{check_peak, magnitude, pixel};
use super::transform::{Line, transform};
use super::{F2, F4};
use crate::array::element::packed_value;
use crate::correlation::gpu::registry::{Delivery, FoldArgs, LoadArgs, POINTS, StoreArgs, THREADS, Tiles, WeightArgs};

const POINT_BITS: u32 = POINTS.ilog2();

/// A thread's row: the group, the row in its tiles, and where the thread's first point is stored.
#[derive(CubeType)]
struct Row {
    line: Line,
    group: u32,
    y: u32,
    first: usize,
    eighth: u32,
}

/// Only the first `rows` of each group have cubes.
#[cube]
fn own_row(cube: u32, tiles: &Tiles, rows: u32) -> Row {
    let lines = POINTS as u32 >> tiles.width_bits;
    let cubes = rows.div_ceil(lines);
    let eighth = (1u32 << tiles.width_bits) / 8;
    let index = UNIT_POS >> (tiles.width_bits - 3);
    let place = UNIT_POS & (eighth - 1);
    let group = cube / cubes;
    let y = cube % cubes * lines + index;
    Row {
        line: Line {
            length_bits: tiles.width_bits,
            spread_bits: 0u32,
            start: index << tiles.width_bits,
            place,
            zero: tiles.zero,
        },
        group,
        y,
        first: ((((group << tiles.height_bits) + y) << tiles.width_bits) + place) as usize,
        eighth,
    }
}

/// The thread's first pixel in a tile of its group.
#[cube]
fn origin(row: &Row, tiles: &Tiles, #[comptime] tile: u32, #[comptime] count: u32) -> (u32, u32) {
    let across = 1u32 << tiles.across_bits;
    let column = row.group % tiles.groups_across * across + (tile.runtime() & (across - 1));
    let line = row.group / tiles.groups_across * (count.runtime() >> tiles.across_bits)
        + (tile.runtime() >> tiles.across_bits);
    (column * tiles.step_x + row.line.place, line * tiles.step_y + row.y)
}

/// How many of the thread's points in that tile are results.
#[cube]
fn results(row: &Row, tiles: &Tiles, x: u32, y: u32, to: &Delivery) -> u32 {
    let room = min(tiles.step_x as i32 - row.line.place as i32, to.width as i32 - x as i32);
    select(
        room > 0 && row.y < tiles.step_y && y < to.height,
        (room as u32 + row.eighth - 1) >> (tiles.width_bits - 3),
        0u32,
    )
}

/// Gives the greatest magnitude.
#[cube]
fn load(
    image: &[u32],
    own: &mut Array<F4>,
    row: &Row,
    args: &LoadArgs,
    #[comptime] is_float: bool,
    #[comptime] is_precise: bool,
    #[comptime] target: Target,
) -> u32 {
    let source = &args.source;
    let count = comptime![if is_precise { 2u32 } else { 4u32 }];
    let mut peak = 0u32;
    #[unroll]
    for index in 0..8usize {
        let mut all = F4::empty();
        #[unroll]
        for tile in 0..count {
            let (left, y) = origin(row, &args.tiles, tile, count);
            let x = left + index as u32 * row.eighth;
            let value = pixel(image, source, x, y, is_float);
            peak = max(peak, magnitude(value));
            if is_precise {
                let mut both = precise_sum(pair(value, 0.0f32), pair(-source.offset, 0.0f32), row.line.zero, target)
                    * F2::new(source.gain);
                if args.squares != 0 {
                    both = precise_product(both, both, row.line.zero, target);
                }
                all.insert(comptime![tile as usize], both.extract(0usize));
                all.insert(comptime![tile as usize + 2], both.extract(1usize));
            } else {
                all.insert(comptime![tile as usize], (value - source.offset) * source.gain);
            }
        }
        own[index] = all;
    }
    peak
}

#[cube]
pub fn load_rows(
    cube: u32,
    image: &[u32],
    twiddles: &[F2],
    points: &mut [F4],
    status: &mut [u32],
    args: &LoadArgs,
    #[comptime] is_precise: bool,
    #[comptime] target: Target,
) {
    let row = own_row(cube, &args.tiles, args.tiles.given_rows);
    let mut own = Array::<F4>::new(8usize);
    if args.source.bytes == 4 {
        check_peak(load(image, &mut own, &row, args, true, is_precise, target), &args.source, status);
    } else {
        load(image, &mut own, &row, args, false, is_precise, target);
    }
    rows_forward(&mut own, twiddles, points, &row, is_precise, target);
}

#[cube]
fn rows_forward(
    own: &mut Array<F4>,
    twiddles: &[F2],
    points: &mut [F4],
    row: &Row,
    #[comptime] is_precise: bool,
    #[comptime] target: Target,
) {
    let mut shared = Shared::<[F4]>::new_slice(POINTS);
    transform(own, &mut shared, twiddles, &row.line, is_precise, target);
    #[unroll]
    for index in 0..8usize {
        points[row.first + index * row.eighth as usize] = own[index];
    }
}

/// The weights are the first tile of a group whose others are zero.
#[cube]
pub fn load_weights(
    cube: u32,
    weights: &[u32],
    twiddles: &[F2],
    points: &mut [F4],
    args: &WeightArgs,
    #[comptime] is_precise: bool,
    #[comptime] target: Target,
) {
    let source = &args.source;
    let row = own_row(cube, &args.tiles, args.tiles.given_rows);
    let mut own = Array::<F4>::new(8usize);
    #[unroll]
    for index in 0..8usize {
        let x = row.line.place + index as u32 * row.eighth;
        own[index] = F4::new(0.0f32);
        if x < source.width && row.y < source.height {
            let place = source.start + row.y * source.pitch + x * source.stride;
            let stored = packed_value(weights, place, source.bytes);
            let value = select(source.bytes == 4, f32::reinterpret(stored), stored as f32);
            let low = if is_precise { f32::reinterpret(weights[place as usize + 1]) } else { f32::new(0.0f32) };
            let centred = opaque(value - source.offset, args.tiles.zero, target) - args.offset_low;
            own[index] = point(centred * source.gain, 0.0f32, low * source.gain, 0.0f32);
        }
    }
    rows_forward(&mut own, twiddles, points, &row, is_precise, target);
}

/// A thread's column. Neighbouring threads have neighbouring columns, so that they read whole sectors.
#[derive(CubeType)]
struct Column {
    line: Line,
    first: usize,
    eighth: u32,
    /// Where the thread's first weight is in a spectrum.
    weight: usize,
}

#[cube]
fn own_column(cube: u32, tiles: &Tiles) -> Column {
    let spread_bits = POINT_BITS - tiles.height_bits;
    let cube_bits = tiles.width_bits - spread_bits;
    let index = cube & ((1u32 << cube_bits) - 1);
    let start = UNIT_POS & ((1u32 << spread_bits) - 1);
    let place = UNIT_POS >> spread_bits;
    Column {
        line: Line { length_bits: tiles.height_bits, spread_bits, start, place, zero: tiles.zero },
        first: (((((cube >> cube_bits) << tiles.height_bits) + place) << tiles.width_bits)
            + (index << spread_bits)
            + start) as usize,
        eighth: (1u32 << tiles.height_bits) / 8,
        weight: index as usize * POINTS + UNIT_POS as usize,
    }
}

#[cube]
fn load_column(points: &[F4], column: &Column, tiles: &Tiles) -> Array<F4> {
    let mut own = Array::<F4>::new(8usize);
    #[unroll]
    for index in 0..8usize {
        let down = index as u32 * column.eighth;
        own[index] = F4::new(0.0f32);
        if column.line.place + down < tiles.given_rows {
            own[index] = points[column.first + (down << tiles.width_bits) as usize];
        }
    }
    own
}

/// Stores the spectrum of a group's first tile in the order in which [`filter_columns`] reads it.
#[cube]
pub fn keep_columns(
    cube: u32,
    points: &[F4],
    twiddles: &[F2],
    spectrum: &mut [F2],
    tiles: &Tiles,
    #[comptime] is_precise: bool,
    #[comptime] target: Target,
) {
    let mut shared = Shared::<[F4]>::new_slice(POINTS);
    let column = own_column(cube, tiles);
    let mut own = load_column(points, &column, tiles);
    transform(&mut own, &mut shared, twiddles, &column.line, is_precise, target);
    let words = comptime![1 + usize::from(is_precise)];
    #[unroll]
    for index in 0..8usize {
        #[unroll]
        for word in 0..words {
            let value = pair(own[index].extract(comptime![2 * word]), own[index].extract(comptime![2 * word + 1]));
            spectrum[(column.weight + index * THREADS) * words + word] = value;
        }
    }
}

#[cube]
pub fn filter_columns(
    cube: u32,
    spectrum: &[F2],
    twiddles: &[F2],
    points: &mut [F4],
    tiles: &Tiles,
    #[comptime] is_precise: bool,
    #[comptime] target: Target,
) {
    let mut shared = Shared::<[F4]>::new_slice(POINTS);
    let column = own_column(cube, tiles);
    let mut own = load_column(&*points, &column, tiles);
    transform(&mut own, &mut shared, twiddles, &column.line, is_precise, target);
    #[unroll]
    for index in 0..8usize {
        own[index] = swapped(times_conjugate(
            own[index],
            spectrum,
            column.weight + index * THREADS,
            tiles.zero,
            is_precise,
            target,
        ));
    }
    transform(&mut own, &mut shared, twiddles, &column.line, is_precise, target);
    #[unroll]
    for index in 0..8usize {
        let down = index as u32 * column.eighth;
        if column.line.place + down < tiles.wanted_rows {
            points[column.first + (down << tiles.width_bits) as usize] = own[index];
        }
    }
}

/// The thread's points of the finished sums.
#[cube]
fn rows_back(
    points: &[F4],
    twiddles: &[F2],
    row: &Row,
    #[comptime] is_precise: bool,
    #[comptime] target: Target,
) -> Array<F4> {
    let mut shared = Shared::<[F4]>::new_slice(POINTS);
    let mut own = Array::<F4>::new(8usize);
    #[unroll]
    for index in 0..8usize {
        own[index] = points[row.first + index * row.eighth as usize];
    }
    transform(&mut own, &mut shared, twiddles, &row.line, is_precise, target);
    #[unroll]
    for index in 0..8usize {
        own[index] = swapped(own[index]);
    }
    own
}

#[cube]
pub fn score_rows(
    cube: u32,
    points: &[F4],
    twiddles: &[F2],
    energies: &[f32],
    map: &mut [f32],
    status: &mut [u32],
    args: &StoreArgs,
    #[comptime] target: Target,
) {
    let row = own_row(cube, &args.tiles, args.tiles.wanted_rows);
    let own = rows_back(points, twiddles, &row, false, target);
    #[unroll]
    for tile in 0..4u32 {
        let (x, y) = origin(&row, &args.tiles, tile, 4u32);
        let mut sums = Array::<f32>::new(8usize);
        #[unroll]
        for index in 0..8usize {
            sums[index] = own[index].extract(comptime![tile as usize]);
        }
        let valid = results(&row, &args.tiles, x, y, &args.delivery);
        deliver_products(&sums, 8usize, valid, x, y, row.eighth, 0u32, energies, map, status, &args.delivery);
    }
}

/// Precise sums go to a packed plane, from the delivery's `start`.
#[cube]
pub fn store_rows(
    cube: u32,
    points: &[F4],
    twiddles: &[F2],
    sums: &mut [F2],
    args: &StoreArgs,
    #[comptime] target: Target,
) {
    let row = own_row(cube, &args.tiles, args.tiles.wanted_rows);
    let own = rows_back(points, twiddles, &row, true, target);
    #[unroll]
    for tile in 0..2u32 {
        let (x, y) = origin(&row, &args.tiles, tile, 2u32);
        let valid = results(&row, &args.tiles, x, y, &args.delivery);
        #[unroll]
        for index in 0..8usize {
            if (index as u32) < valid {
                let place = (args.delivery.start + y * args.delivery.width + x + index as u32 * row.eighth) as usize;
                let mut sum = part(own[index], comptime![tile as usize]);
                if args.delivery.adds != 0 {
                    sum = precise_sum(sum, sums[place], args.tiles.zero, target);
                }
                sums[place] = sum;
            }
        }
    }
}

/// Joins a channel's precise sums into its terms, which no longer cancel and so fit a float.
#[cube]
pub fn fold(
    cube: u32,
    sums: &[F2],
    energies: &mut [f32],
    map: &mut [f32],
    args: &FoldArgs,
    #[comptime] target: Target,
) {
    let place = cube * THREADS as u32 + UNIT_POS;
    let to = &args.delivery;
    if place < to.width * to.height {
        let mut numerator = sums[place as usize] * F2::new(to.factor);
        let mut energy = F2::new(0.0f32);
        if args.squares != 0 {
            let squares = sums[(args.squares + place) as usize];
            numerator = precise_sum(numerator, squares * F2::new(args.of_squares), args.zero, target);
            numerator = precise_sum(numerator, pair(args.constant, args.constant_low), args.zero, target);
            let lever = precise_product(
                sums[(args.levers + place) as usize],
                pair(args.of_lever, args.of_lever_low),
                args.zero,
                target,
            );
            energy = precise_sum(
                squares,
                -precise_product(sums[(args.means + place) as usize], lever, args.zero, target),
                args.zero,
                target,
            );
        }
        let own_numerator = numerator.extract(0usize) + numerator.extract(1usize);
        let own_energy = energy.extract(0usize) + energy.extract(1usize);
        deliver_terms(own_numerator, own_energy, true, place % to.width, place / to.width, energies, map, to);
    }
}
