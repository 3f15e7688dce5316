//! Sums of the levels in each window, and of their squares: first down the columns, then across.
//!
//! Narrow sums are the two words of a pair. Wide ones take a pair each, the low word first.

use cubecl::prelude::*;
use lanner_gpu::source::bounded;

use super::U2;
use super::deliver::deliver_terms;
use crate::array::element::packed_value;
use crate::correlation::gpu::registry::{AcrossArgs, BOX_WINDOWS, Band, DownArgs, THREADS, Windows};
use crate::correlation::score::{CENTRED, Gauge, Window, exact_terms, window_of_bytes, window_terms};
use crate::limbs::{self, Limbs, wide_product};

/// Rows whose loads overlap.
const LOADS: usize = 8;
const OWN: usize = BOX_WINDOWS / THREADS;

#[cube]
fn words(low: u32, high: u32) -> U2 {
    let mut both = U2::empty();
    both.insert(0usize, low);
    both.insert(1usize, high);
    both
}

#[cube]
fn as_limbs(value: U2) -> Limbs {
    let mut all = Limbs::new(0u32);
    all.insert(0usize, value.extract(0usize));
    all.insert(1usize, value.extract(1usize));
    all
}

#[cube]
fn as_pair(value: Limbs) -> U2 {
    words(value.extract(0usize), value.extract(1usize))
}

#[cube]
fn add(a: U2, b: U2, #[comptime] is_wide: bool) -> U2 {
    if is_wide { as_pair(limbs::add(as_limbs(a), as_limbs(b), 2usize)) } else { a + b }
}

#[cube]
fn subtract(a: U2, b: U2, #[comptime] is_wide: bool) -> U2 {
    if is_wide { as_pair(limbs::subtract(as_limbs(a), as_limbs(b), 2usize)) } else { a - b }
}

/// The level in row `y` of the column that starts at `first`. Windows lie inside the image, so only spare loads need
/// the clamp.
#[cube]
fn level(image: &[u32], args: &DownArgs, first: u32, y: u32, #[comptime] bytes: u32) -> u32 {
    let place = first + min(y, args.source.height - 1) * args.source.pitch;
    if comptime![bytes == 4] {
        ((f32::reinterpret(image[place as usize]) * args.per_step).round() as i32 - args.base) as u32
    } else {
        packed_value(image, place, bytes)
    }
}

/// What a level adds to the sums: the level and its square in one pair, or in two.
#[cube]
fn term(level: u32, #[comptime] plane: usize, #[comptime] is_deep: bool) -> U2 {
    if comptime![!is_deep] {
        words(level, level * level)
    } else if comptime![plane == 0] {
        words(level, 0u32)
    } else {
        as_pair(wide_product(level, level))
    }
}

#[cube]
fn enter(sums: &mut Array<U2>, level: u32, #[comptime] is_deep: bool) {
    #[unroll]
    for plane in 0..comptime![1 + usize::from(is_deep)] {
        sums[plane] = add(sums[plane], term(level, plane, is_deep), is_deep);
    }
}

#[cube]
fn slide(image: &[u32], columns: &mut [U2], args: &DownArgs, x: u32, first: u32, #[comptime] bytes: u32) {
    let band = &args.band;
    let is_deep = comptime![bytes > 1];
    let start = args.source.start + (args.source.left as u32 + x) * args.source.stride;
    let planes = comptime![1 + usize::from(is_deep)];
    let top = args.source.top as u32 + band.first_row + first;
    let mut sums = Array::<U2>::new(planes);
    #[unroll]
    for plane in 0..planes {
        sums[plane] = U2::new(0u32);
    }
    let whole = (band.height - 1) / LOADS as u32 * LOADS as u32;
    for done in range_stepped(0u32, whole, LOADS as u32) {
        #[unroll]
        for row in 0..LOADS as u32 {
            enter(&mut sums, level(image, args, start, top + done + row, bytes), is_deep);
        }
    }
    #[unroll]
    for row in 0..LOADS as u32 - 1 {
        let entering = level(image, args, start, top + whole + row, bytes);
        enter(&mut sums, select(whole + row < band.height - 1, entering, 0u32), is_deep);
    }
    let rows = min(args.run, band.rows - first);
    for done in range_stepped(0u32, rows, LOADS as u32) {
        let mut levels = Array::<U2>::new(LOADS);
        #[unroll]
        for row in 0..LOADS {
            let y = top + done + row as u32;
            levels[row] =
                words(level(image, args, start, y + band.height - 1, bytes), level(image, args, start, y, bytes));
        }
        #[unroll]
        for row in 0..LOADS {
            #[unroll]
            for plane in 0..planes {
                let whole = add(sums[plane], term(levels[row].extract(0usize), plane, is_deep), is_deep);
                if done + (row as u32) < rows {
                    columns[((plane as u32 * band.rows + first + done + row as u32) * band.columns + x) as usize] =
                        whole;
                }
                sums[plane] = subtract(whole, term(levels[row].extract(1usize), plane, is_deep), is_deep);
            }
        }
    }
}

/// A thread slides a window's height down a run of one column.
#[cube]
pub fn sum_down(cube: u32, image: &[u32], columns: &mut [U2], args: &DownArgs, #[comptime] is_deep: bool) {
    let item = cube * THREADS as u32 + UNIT_POS;
    let first = item / args.band.columns * args.run;
    if first < args.band.rows {
        let x = item % args.band.columns;
        if comptime![!is_deep] {
            slide(image, columns, args, x, first, 1u32);
        } else if args.source.bytes == 2 {
            slide(image, columns, args, x, first, 2u32);
        } else {
            slide(image, columns, args, x, first, 4u32);
        }
    }
}

#[cube]
fn column_sum(columns: &[U2], band: &Band, place: u32, #[comptime] plane: usize, #[comptime] is_wide: bool) -> U2 {
    let count = band.rows * band.columns;
    let stored = columns[(min(place, count - 1) + band.is_deep * plane as u32 * count) as usize];
    if is_wide {
        words(
            select(band.is_deep != 0, stored.extract(0usize), stored.extract(plane)),
            band.is_deep * stored.extract(1usize),
        )
    } else {
        stored
    }
}

/// One more pair for each 16 spreads runs of 8 or 16 over the banks.
#[cube]
fn padded(index: usize) -> usize {
    bounded(index + index / 16)
}

/// The sums of the windows from `first` on, of which a thread gets every 256th. The rows of the band are taken as one
/// long row. Each sum differs from the one before by two columns, so all follow from the first by a prefix sum.
#[cube]
fn window_sums(
    columns: &[U2],
    shared: &mut [U2],
    band: &Band,
    first: u32,
    #[comptime] plane: usize,
    #[comptime] is_wide: bool,
) -> Array<U2> {
    let thread = UNIT_POS as usize % THREADS;
    // After the changes come the threads' shares of the first sum, their totals, and those of groups of 16.
    let shares = comptime![BOX_WINDOWS * 17 / 16];
    let totals = comptime![shares + THREADS * 17 / 16];
    let groups = comptime![totals + THREADS * 17 / 16];
    let mut own = Array::<U2>::new(OWN);
    #[unroll]
    for index in 0..OWN {
        let place = first + (index * THREADS + thread) as u32;
        own[index] = subtract(
            column_sum(columns, band, place + band.width, plane, is_wide),
            column_sum(columns, band, place, plane, is_wide),
            is_wide,
        );
    }
    let mut share = U2::new(0u32);
    for column in range_stepped(UNIT_POS, band.width, THREADS as u32) {
        share = add(share, column_sum(columns, band, first + column, plane, is_wide), is_wide);
    }
    sync_cube();
    #[unroll]
    for index in 0..OWN {
        shared[padded(thread) + comptime![index * THREADS * 17 / 16]] = own[index];
    }
    shared[shares + padded(thread)] = share;
    sync_cube();

    let mut total = U2::new(0u32);
    #[unroll]
    for index in 0..OWN {
        own[index] = total;
        total = add(total, shared[padded(thread * OWN) + index], is_wide);
    }
    shared[totals + padded(thread)] = total;
    sync_cube();
    if thread < 32 {
        let mut before = U2::new(0u32);
        #[unroll]
        for member in 0..16usize {
            let value = shared[shares + 17 * thread + member];
            shared[shares + 17 * thread + member] = before;
            before = add(before, value, is_wide);
        }
        shared[groups + thread] = before;
    }
    sync_cube();
    if thread < 16 {
        let mut before = U2::new(0u32);
        #[unroll]
        for group in 0..31usize {
            if group < 16 + thread {
                before = add(before, shared[groups + group], is_wide);
            }
        }
        shared[groups + 32 + thread] = before;
    }
    sync_cube();
    let start = add(shared[groups + 32 + thread / 16], shared[totals + padded(thread)], is_wide);
    #[unroll]
    for index in 0..OWN {
        shared[padded(thread * OWN) + index] = add(start, own[index], is_wide);
    }
    sync_cube();
    #[unroll]
    for index in 0..OWN {
        own[index] = shared[padded(thread) + comptime![index * THREADS * 17 / 16]];
    }
    own
}

#[cube]
fn as_float(value: U2) -> f32 {
    fma(value.extract(1usize) as f32, 4_294_967_296.0f32, value.extract(0usize) as f32)
}

/// The mean that floats give may be a few levels off. What that leaves over corrects it.
#[cube]
fn wide_window(sum: U2, squares: U2, gauge: &Gauge) -> Window {
    let rough = (as_float(sum) * gauge.per_pixel) as u32;
    let over = (sum.extract(0usize) - rough * gauge.pixels as u32) as i32;
    let correction = (over as f32 * gauge.per_pixel).round() as i32;
    let whole = (rough as i32 + correction) as u32;
    let rest = over - correction * gauge.pixels;
    let factor = add(sum, words(rest as u32, (rest >> 31) as u32), true);
    let product = as_pair(wide_product(whole, factor.extract(0usize))) + words(0u32, whole * factor.extract(1usize));
    Window { whole: whole as i32, rest, squares: as_float(subtract(squares, product, true)) }
}

#[cube]
pub fn sum_across(
    cube: u32,
    columns: &[U2],
    products: &[u32],
    energies: &mut [f32],
    map: &mut [f32],
    args: &AcrossArgs,
    #[comptime] windows: Windows,
) {
    let mut shared = Shared::<[U2]>::new_slice(comptime![(BOX_WINDOWS + 2 * THREADS) * 17 / 16 + 48]);
    let band = &args.band;
    let to = &args.delivery;
    let first = cube * BOX_WINDOWS as u32;
    let is_wide = comptime![windows == Windows::Wide];
    let mut xs = Array::<u32>::new(OWN);
    let mut ys = Array::<u32>::new(OWN);
    let mut exact = Array::<u32>::new(OWN);
    let mut x = (first + UNIT_POS) % band.columns;
    let mut y = (first + UNIT_POS) / band.columns + band.first_row;
    #[unroll]
    for index in 0..OWN {
        xs[index] = x;
        ys[index] = y;
        if comptime![windows == Windows::Exact] {
            exact[index] = products[min(y * to.width + x, to.width * to.height - 1) as usize];
        }
        x += THREADS as u32 % band.columns;
        y += THREADS as u32 / band.columns + u32::cast_from(x >= band.columns);
        x = min(x, x - band.columns);
    }
    let sums = window_sums(columns, &mut shared, band, first, 0usize, is_wide);
    let mut squares = Array::<U2>::new(OWN);
    if is_wide {
        let second = window_sums(columns, &mut shared, band, first, 1usize, is_wide);
        #[unroll]
        for index in 0..OWN {
            squares[index] = second[index];
        }
    }
    #[unroll]
    for index in 0..OWN {
        let x = xs[index];
        let y = ys[index];
        let sum = sums[index].extract(0usize) as i32;
        let of_squares = sums[index].extract(1usize) as i32;
        if x < to.width && y < band.first_row + band.rows {
            if comptime![windows == Windows::Exact] {
                let (numerator, energy) =
                    exact_terms(exact[index] as i32, sum, of_squares, &args.gauge, to.scoring.form);
                deliver_terms(numerator, energy, true, x, y, energies, map, to);
            } else if is_wide {
                deliver_window(&wide_window(sums[index], squares[index], &args.gauge), x, y, energies, map, args);
            } else {
                deliver_window(&window_of_bytes(sum, of_squares, &args.gauge), x, y, energies, map, args);
            }
        }
    }
}

#[cube]
fn deliver_window(window: &Window, x: u32, y: u32, energies: &mut [f32], map: &mut [f32], args: &AcrossArgs) {
    let form = args.delivery.scoring.form;
    let (numerator, energy) = window_terms(window, &args.gauge, form);
    deliver_terms(numerator, energy, form != CENTRED, x, y, energies, map, &args.delivery);
}
