//! Marks the sites of an octave.

use cubecl::prelude::*;

use super::F4;
use crate::features::kernels::marks::set_mark;
use crate::sift::gpu::registry::{Area, DETECT_COLUMNS, DETECT_ROWS, DetectArgs};
use crate::sift::method::{is_extremum, row_start, settle};

/// Layers that a thread screens at once.
const LAYERS: usize = 3;

#[cube]
fn contains(area: &Area, x: i32, y: i32) -> bool {
    x >= area.left && x < area.right && y >= area.top && y < area.bottom
}

/// Of 4 x 2 pixels in three layers, those that pass the threshold and the neighbours that this thread has loaded.
/// Bit `8 * layer + 4 * row + column` stands for each.
#[cube]
fn screen(vectors: &[F4], args: &DetectArgs, first_layer: i32, x: i32, y: i32) -> u32 {
    let mut blurred = Array::<F4>::new(2 * (LAYERS + 3));
    #[unroll]
    for index in 0..2 * (LAYERS + 3) {
        let layer = min(first_layer + comptime![index as i32 / 2 - 1], args.criteria.layers + 2);
        blurred[index] = vectors[(row_start(&args.planes, layer, y + comptime![index as i32 % 2]) + x as usize) / 4];
    }
    let mut differences = Array::<F4>::new(2 * (LAYERS + 2));
    #[unroll]
    for index in 0..2 * (LAYERS + 2) {
        differences[index] = blurred[index + 2] - blurred[index];
    }
    let threshold = max(args.criteria.candidate, 1e-20f32);
    let mut passed = 0u32;
    #[unroll]
    for index in 2..2 * (LAYERS + 1) {
        let own = differences[index];
        let beside = differences[comptime![index ^ 1]];
        let most = max(max(differences[index - 2], differences[index + 2]), beside);
        let least = min(min(differences[index - 2], differences[index + 2]), beside);
        #[unroll]
        for column in 0..4usize {
            let value = own.extract(column);
            let left = own.extract(comptime![column.abs_diff(1)]);
            let right = own.extract(comptime![if column == 3 { 2 } else { column + 1 }]);
            let is_top = value >= max(most.extract(column), max(left, right)) && value > threshold;
            let is_bottom = value <= min(least.extract(column), min(left, right)) && value < -threshold;
            passed |= select(is_top || is_bottom, comptime![1u32 << (4 * (index - 2) + column)], 0u32);
        }
    }
    passed
}

/// `vectors` and `pixels` are the same planes.
#[cube]
pub fn detect(cube: u32, vectors: &[F4], pixels: &[f32], marks: &mut [Atomic<u32>], args: &DetectArgs) {
    let planes = &args.planes;
    let cubes_across = (planes.width as u32).div_ceil(DETECT_COLUMNS);
    let left = (cube % cubes_across * DETECT_COLUMNS + UNIT_POS % (DETECT_COLUMNS / 4) * 4) as i32;
    let top = (cube / cubes_across * DETECT_ROWS + UNIT_POS / (DETECT_COLUMNS / 4) * 2) as i32;
    if left + 4 > args.search.left && left < args.search.right && top + 2 > args.search.top && top < args.search.bottom
    {
        for first_layer in range_stepped(1i32, args.criteria.layers + 1, LAYERS as i32) {
            let mut passed = screen(vectors, args, first_layer, left, top);
            while passed != 0 {
                let bit = passed.trailing_zeros() as i32;
                passed &= passed - 1;
                let layer = first_layer + (bit >> 3);
                let x = left + (bit & 3);
                let y = top + ((bit >> 2) & 1);
                if layer <= args.criteria.layers && contains(&args.search, x, y) {
                    mark_if_site(pixels, marks, args, layer, x, y);
                }
            }
        }
    }
}

#[cube]
fn mark_if_site(pixels: &[f32], marks: &mut [Atomic<u32>], args: &DetectArgs, layer: i32, x: i32, y: i32) {
    if is_extremum(pixels, &args.planes, layer, x, y) {
        let site = settle(pixels, &args.planes, &args.criteria, layer, x, y);
        if site.layer != 0 && contains(&args.core, site.x, site.y) {
            set_mark(marks, row_start(&args.planes, site.layer - 1, site.y) as u32 + site.x as u32);
        }
    }
}
