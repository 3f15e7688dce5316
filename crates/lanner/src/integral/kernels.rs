//! A sum is one, two or four limbs. Floats are summed as 128-bit fixed point, since not every
//! GPU has `f64`. Integers also make the result independent of the order of the additions.

use cubecl::prelude::*;

use super::gpu::{Band, CopyArgs, DiagonalArgs, FinishArgs, Lines, ScanArgs, THREADS, TILE_ROWS};
use crate::array::element::packed_value;
use crate::limbs::{Limbs, add, load, store, subtract};

/// A word times 2^shift, for a shift of any sign and size.
#[cube]
fn shifted(word: u32, shift: i32) -> u32 {
    let distance = max(shift, -shift) as u32;
    select(distance < 32, select(shift < 0, word >> (distance & 31), word << (distance & 31)), 0u32)
}

#[cube]
fn widened(word: u32, shift: i32) -> Limbs {
    let mut sum = Limbs::empty();
    #[unroll]
    for limb in 0..4usize {
        sum.insert(limb, shifted(word, shift - comptime![32 * limb as i32]));
    }
    sum
}

/// What a pixel adds to the sums.
#[cube]
fn term(bits: u32, band: &Band, #[comptime] limbs: usize) -> Limbs {
    let mut value = Limbs::new(0u32);
    if comptime![limbs < 4] {
        value.insert(0usize, select(band.squares != 0, bits * bits, bits));
    } else {
        // The float is `mantissa * 2^(exponent - 150)`.
        let biased = (bits >> 23) & 255;
        let exponent = max(biased, 1u32) as i32;
        let mantissa = (bits & 0x007f_ffff) | select(biased > 0, 0x0080_0000u32, 0u32);
        if band.squares != 0 {
            let shift = 2 * (exponent - 150) - band.unit_exponent;
            let high = mantissa >> 12;
            let low = mantissa & 4095;
            value = add(widened(high * high, shift + 24), widened(2 * high * low, shift + 12), limbs);
            value = add(value, widened(low * low, shift), limbs);
        } else {
            value = widened(mantissa, exponent - 150 - band.unit_exponent);
            if bits >> 31 != 0 {
                value = subtract(Limbs::new(0u32), value, limbs);
            }
        }
    }
    value
}

/// The sum of all tiles above and to the left. Every thread must call it.
#[cube]
pub fn corner_of(edges: &[u32], tile_x: usize, tile_y: usize, across: usize, #[comptime] limbs: usize) -> Limbs {
    let mut shares = Shared::<[u32]>::new_slice(comptime![(THREADS + 16) * limbs]);
    let thread = UNIT_POS as usize;
    let mut sum = Limbs::new(0u32);
    for above in range_stepped(thread, select(tile_x > 0, tile_y, 0usize), THREADS) {
        sum = add(sum, load(edges, (above * across + tile_x) * TILE_ROWS - 1, limbs), limbs);
    }
    store(&mut shares, thread, sum, limbs);
    sync_cube();
    if thread < 16 {
        #[unroll]
        for other in 1..THREADS / 16 {
            sum = add(sum, load(&shares, 16 * other + thread, limbs), limbs);
        }
        store(&mut shares, THREADS + thread, sum, limbs);
    }
    sync_cube();
    let mut corner = Limbs::new(0u32);
    #[unroll]
    for other in 0..16usize {
        corner = add(corner, load(&shares, THREADS + other, limbs), limbs);
    }
    corner
}

/// A tile's part of the first column, and of the image's first row.
#[cube]
pub fn write_zeros(sums: &mut [u32], tile_x: usize, tile_y: usize, band: &Band, #[comptime] limbs: usize) {
    let thread = UNIT_POS as usize;
    let x = tile_x * THREADS + thread;
    let y = tile_y * TILE_ROWS + thread;
    let channels = band.channels as usize;
    if tile_y == 0 && band.has_earlier == 0 && x < band.width as usize {
        store(sums, (x + 1) * channels + band.channel as usize, Limbs::new(0u32), limbs);
    }
    if tile_x == 0 && thread <= TILE_ROWS && (thread > 0 || tile_y == 0) && y <= band.height as usize {
        store(sums, y * (band.width as usize + 1) * channels + band.channel as usize, Limbs::new(0u32), limbs);
    }
}

/// A cube takes a tile of one channel, 256 pixels wide, a few rows at a time. A thread first sums down a column, and
/// then along a segment of a row.
///
/// The first launch leaves each tile's sums of columns in `columns`, and those of its first 1, 2, ... rows in `edges`.
/// Once both are scanned over the tiles, a launch that `writes` starts from them and fills `sums`, whose first row
/// holds the sums of any earlier bands.
#[cube]
pub fn sum_tile(
    cube: u32,
    image: &[u32],
    columns: &mut [u32],
    edges: &mut [u32],
    sums: &mut [u32],
    band: &Band,
    #[comptime] limbs: usize,
    #[comptime] writes: bool,
) {
    let rows = comptime![16 / limbs];
    let segments = comptime![THREADS / rows];
    // One more word for each segment spreads the threads over the banks.
    let pitch = comptime![THREADS + segments];
    let mut staged = Shared::<[u32]>::new_slice(comptime![16 * pitch]);
    let mut totals = Shared::<[u32]>::new_slice(comptime![THREADS * limbs]);
    let thread = UNIT_POS as usize;
    let width = band.width as usize;
    let channels = band.channels as usize;
    let across = width.div_ceil(THREADS);
    let tile_x = cube as usize % across;
    let tile_y = cube as usize / across;
    let x = tile_x * THREADS + thread;
    let own_edges = cube as usize * TILE_ROWS;

    let mut column = Limbs::new(0u32);
    let mut corner = Limbs::new(0u32);
    if writes {
        if tile_y > 0 {
            column = load(&*columns, (tile_y - 1) * width + min(x, width - 1), limbs);
        }
        corner = corner_of(&*edges, tile_x, tile_y, across, limbs);
        write_zeros(sums, tile_x, tile_y, band, limbs);
    }

    for part in 0..TILE_ROWS / rows {
        let first_y = tile_y * TILE_ROWS + part * rows;
        #[unroll]
        for row in 0..rows {
            let y = first_y + row;
            let pixel = min(y, band.height as usize - 1) * width + min(x, width - 1);
            let bits = packed_value(image, (pixel * channels) as u32 + band.channel, band.element_bytes);
            column = add(column, term(select(x < width && y < band.height as usize, bits, 0u32), band, limbs), limbs);
            store(&mut staged, row * pitch + thread + thread / rows, column, limbs);
        }
        sync_cube();

        let row = thread / segments;
        let segment = thread % segments;
        let start = row * pitch + segment * (rows + 1);
        let mut prefix = Limbs::new(0u32);
        #[unroll]
        for step in 0..rows {
            prefix = add(prefix, load(&staged, start + step, limbs), limbs);
        }
        store(&mut totals, thread, prefix, limbs);
        sync_cube();

        let edge = own_edges + part * rows + row;
        prefix = Limbs::new(0u32);
        if writes && tile_x > 0 {
            prefix = add(load(&*edges, edge - TILE_ROWS, limbs), corner, limbs);
        }
        if writes || segment == segments - 1 {
            for earlier in 0..select(writes, segment, segments) {
                prefix = add(prefix, load(&totals, row * segments + earlier, limbs), limbs);
            }
        }
        if writes {
            #[unroll]
            for step in 0..rows {
                prefix = add(prefix, load(&staged, start + step, limbs), limbs);
                store(&mut staged, start + step, prefix, limbs);
            }
            sync_cube();
            write_rows(&staged, sums, tile_x, first_y, band, limbs);
            sync_cube();
        } else if segment == segments - 1 {
            store(edges, edge, prefix, limbs);
        }
    }
    if !writes && x < width {
        store(columns, tile_y * width + x, column, limbs);
    }
}

/// The threads are turned so that each group of them writes whole sectors of the cache.
#[cube]
fn write_rows(staged: &[u32], sums: &mut [u32], tile_x: usize, first_y: usize, band: &Band, #[comptime] limbs: usize) {
    let rows = comptime![16 / limbs];
    let channels = band.channels as usize;
    let corners = band.width as usize + 1;
    #[unroll]
    for row in 0..rows {
        let row_start = (first_y + row + 1) * corners;
        let place = (UNIT_POS as usize + THREADS - (row_start + 1) % 32) % THREADS;
        let corner = tile_x * THREADS + place + 1;
        if first_y + row < band.height as usize && corner < corners {
            let mut sum = load(staged, comptime![row * (THREADS + THREADS / rows)] + place + place / rows, limbs);
            if band.has_earlier != 0 {
                sum = add(sum, load(&*sums, corner * channels + band.channel as usize, limbs), limbs);
            }
            store(sums, (row_start + corner) * channels + band.channel as usize, sum, limbs);
        }
    }
}

/// The first cubes scan the columns down the tiles, and the others the edges across them.
#[cube]
pub fn scan_both(cube: u32, columns: &mut [u32], edges: &mut [u32], args: &ScanArgs, #[comptime] limbs: usize) {
    let of_columns = args.columns.lines.div_ceil(THREADS as u32);
    if cube < of_columns {
        scan_lines(cube, columns, &args.columns, limbs);
    } else {
        scan_lines(cube - of_columns, edges, &args.edges, limbs);
    }
}

/// A thread turns steps `first..end` of one line into running sums, from the sum before them.
#[cube]
fn scan_lines(cube: u32, values: &mut [u32], args: &Lines, #[comptime] limbs: usize) {
    // Steps whose loads overlap.
    let loads = comptime![64 / limbs];
    let line = cube * THREADS as u32 + UNIT_POS;
    let start = (line / args.run * args.run_stride + line % args.run) as usize;
    let stride = args.step_stride as usize;
    if line < args.lines {
        let mut sum = load(&*values, start + (args.first as usize - 1) * stride, limbs);
        for first in range_stepped(args.first as usize, args.end as usize, loads) {
            let mut terms = Array::<Limbs>::new(loads);
            #[unroll]
            for step in 0..loads {
                terms[step] = load(&*values, start + min(first + step, args.end as usize - 1) * stride, limbs);
            }
            #[unroll]
            for step in 0..loads {
                sum = add(sum, terms[step], limbs);
                if first + step < args.end as usize {
                    store(values, start + (first + step) * stride, sum, limbs);
                }
            }
        }
    }
}

/// A thread sums the rows' prefix sums, which are differences of `sums`, along one diagonal of one channel. It
/// starts in `first_row` or at an edge: a rising diagonal at the right one, with all rows so far.
#[cube]
pub fn sum_diagonals(cube: u32, sums: &[u32], along: &mut [u32], args: &DiagonalArgs, #[comptime] limbs: usize) {
    let channels = args.channels as usize;
    let width = args.width as usize;
    let pitch = (width + 1) * channels;
    let line = cube as usize * THREADS + UNIT_POS as usize;
    let diagonal = line / channels;
    let inward = min(diagonal, width);
    let y = args.first_row as usize + diagonal - inward;
    let rises = args.rises != 0;
    if y <= args.last_row as usize {
        let mut place = y * pitch + select(rises, inward, width - inward) * channels + line % channels;
        let mut sum = Limbs::new(0u32);
        if diagonal == inward {
            sum = load(&*along, place, limbs);
        } else {
            if rises {
                sum = load(sums, place, limbs);
            }
            store(along, place, sum, limbs);
        }
        for _ in 0..min(inward, args.last_row as usize - y) {
            place = select(rises, place - channels, place + channels) + pitch;
            let end = select(rises, place, place - channels);
            sum = add(sum, subtract(load(sums, end, limbs), load(sums, end - pitch, limbs), limbs), limbs);
            store(along, place, sum, limbs);
        }
    }
}

/// The 32 bits of a sum from bit `first` up.
#[cube]
fn bits_from(sum: Limbs, first: i32) -> u32 {
    let mut bits = 0u32;
    #[unroll]
    for limb in 0..4usize {
        bits |= shifted(sum.extract(limb), comptime![32 * limb as i32] - first);
    }
    bits
}

/// The `f64` of a fixed-point sum, rounded toward zero, as two limbs.
#[cube]
fn as_double(sum: Limbs, unit_exponent: i32) -> Limbs {
    let sign = sum.extract(3usize) & 0x8000_0000u32;
    let mut magnitude = sum;
    if sign != 0 {
        magnitude = subtract(Limbs::new(0u32), sum, 4usize);
    }
    let mut top = i32::new(-1);
    #[unroll]
    for limb in 0..4usize {
        let word = magnitude.extract(limb);
        top = select(word != 0, comptime![32 * limb as i32 + 31] - word.leading_zeros() as i32, top);
    }
    let exponent = (top + unit_exponent + 1023) as u32;
    let mut double = Limbs::new(0u32);
    double.insert(0usize, bits_from(magnitude, top - 52));
    double.insert(
        1usize,
        select(top < 0, 0u32, sign | (exponent << 20) | (bits_from(magnitude, top - 20) & 0x000f_ffff)),
    );
    double
}

/// Gives the sums their final form: less `falling` if they are tilted, and as `f64` if they are of floats.
#[cube]
pub fn finish(
    cube: u32,
    sums: &[u32],
    falling: &[u32],
    result: &mut [u32],
    args: &FinishArgs,
    #[comptime] limbs: usize,
) {
    let place = cube as usize * THREADS + UNIT_POS as usize;
    if place < args.values as usize {
        let mut sum = load(sums, place, limbs);
        if args.is_tilted != 0 {
            sum = subtract(sum, load(falling, place, limbs), limbs);
        }
        if comptime![limbs == 4] {
            sum = as_double(sum, args.unit_exponent);
        }
        store(result, place, sum, comptime![limbs.min(2)]);
    }
}

/// Makes a band's last row the first of the next.
#[cube]
pub fn copy_row(cube: u32, words: &mut [u32], args: &CopyArgs) {
    let word = cube * THREADS as u32 + UNIT_POS;
    if word < args.words {
        words[word as usize] = words[(args.from + word) as usize];
    }
}
