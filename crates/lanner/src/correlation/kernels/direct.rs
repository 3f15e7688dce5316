//! Direct sums of products of floats. A thread has a column of 16 results, so one pixel serves up to four weights.

use cubecl::prelude::*;
use lanner_gpu::source::bounded;

use super::F4;
use super::deliver::deliver_products;
use super::pixels::{check_peak, magnitude, pixel};
use crate::correlation::gpu::registry::{DirectArgs, FLOAT_BLOCK, FLOAT_TILE, Source, THREADS};

const PITCH: usize = FLOAT_TILE + FLOAT_BLOCK;
const OWN: usize = FLOAT_TILE * FLOAT_TILE / THREADS;

/// Each 32 threads load four rows at a time. Gives the greatest magnitude.
#[cube]
fn stage(
    image: &[u32],
    staged: &mut [f32],
    source: &Source,
    left: u32,
    top: u32,
    columns: u32,
    rows: u32,
    #[comptime] is_float: bool,
) -> u32 {
    let mut peak = 0u32;
    for first in range_stepped(UNIT_POS / 32 * 4, rows, comptime![THREADS as u32 / 8]) {
        let mut values = Array::<f32>::new(12usize);
        #[unroll]
        for index in 0..12usize {
            let x = min(UNIT_POS % 32 + comptime![index as u32 % 3 * 32], columns - 1);
            values[index] = pixel(image, source, left + x, top + first + comptime![index as u32 / 3], is_float);
        }
        #[unroll]
        for index in 0..12usize {
            let x = min(UNIT_POS % 32 + comptime![index as u32 % 3 * 32], columns - 1);
            peak = max(peak, magnitude(values[index]));
            staged[(first as usize + index / 3) * PITCH + x as usize] = (values[index] - source.offset) * source.gain;
        }
    }
    peak
}

/// `weights` holds columns, each padded with zeros to a multiple of four.
#[cube]
pub fn correlate(
    cube: u32,
    image: &[u32],
    weights: &[F4],
    energies: &[f32],
    map: &mut [f32],
    status: &mut [u32],
    args: &DirectArgs,
) {
    let mut staged = Shared::<[f32]>::new_slice(PITCH * PITCH);
    let tile = FLOAT_TILE as u32;
    let across = args.delivery.width.div_ceil(tile);
    let left = cube % across * tile;
    let top = cube / across * tile;
    let quads = args.height.div_ceil(4);
    let columns = tile + args.width - 1;
    if args.source.bytes == 4 {
        check_peak(
            stage(image, &mut staged, &args.source, left, top, columns, tile + 4 * quads, true),
            &args.source,
            status,
        );
    } else {
        stage(image, &mut staged, &args.source, left, top, columns, tile + 4 * quads, false);
    }
    sync_cube();

    let x = UNIT_POS % tile;
    let y = UNIT_POS / tile * OWN as u32;
    let mut sums = Array::<f32>::new(OWN);
    #[unroll]
    for own in 0..OWN {
        sums[own] = 0.0;
    }
    for column in 0..args.width {
        for quad in 0..quads {
            let four = weights[(column * quads + quad) as usize];
            let first = bounded((y + 4 * quad) as usize * PITCH + (x + column) as usize);
            #[unroll]
            for row in 0..OWN + 3 {
                let value = staged[first + row * PITCH];
                #[unroll]
                for tap in 0..4usize {
                    if comptime![row >= tap && row - tap < OWN] {
                        let own = comptime![row - tap];
                        sums[own] = fma(value, four.extract(tap), sums[own]);
                    }
                }
            }
        }
    }
    if left + x < args.delivery.width && top + y < args.delivery.height {
        let valid = args.delivery.height - top - y;
        deliver_products(&sums, OWN, valid, left + x, top + y, 0u32, 1u32, energies, map, status, &args.delivery);
    }
}
