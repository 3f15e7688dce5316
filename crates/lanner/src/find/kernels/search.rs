//! A cube scores a run of poses at each pixel of a block, and lists the peaks. A thread has a few pixels of a column.

use cubecl::prelude::*;

use super::append;
use crate::find::gpu::registry::{BLOCK, BLOCK_CORE, SearchArgs, THREADS};
use crate::find::method::{ANGLE_MARGIN, Grid, Guess, MAX_SEARCH_POINTS, RUN, pose_of, run_length, search_point};
use crate::find::pyramid;

const PAD: i32 = pyramid::PAD as i32;
const SIDE: usize = BLOCK as usize;
const ROWS: usize = (BLOCK * BLOCK / THREADS) as usize;

/// Divides a product by the norm of values with these sums, once their mean is taken out.
#[cube]
fn normed_by(product: f32, sum: f32, squares: f32, per_count: f32) -> f32 {
    product / (squares - sum * per_count * sum).max(1e-36f32).sqrt()
}

/// Scores a thread's pixels, from (x, y) down. `reaches` has how far the points go left, right, up and down.
#[cube]
#[expect(clippy::too_many_arguments)]
fn score(
    pyramid: &[f32],
    offsets: &[i32],
    weights: &[f32],
    reaches: &[i32],
    grid: &Grid,
    x: i32,
    y: i32,
    scores: &mut [f32],
) {
    let least_x = reaches[0] - PAD;
    let most_x = grid.scene.width as i32 + PAD - 1 - reaches[1];
    let least_y = reaches[2] - PAD;
    let most_y = grid.scene.height as i32 + PAD - 1 - reaches[3];
    #[unroll]
    for row in 0..ROWS {
        scores[row] = -1.0f32;
    }
    if x >= least_x && x <= most_x && y + ROWS as i32 > least_y && y <= most_y && least_y <= most_y {
        let mut firsts = Array::<i32>::new(ROWS);
        let mut origins = Array::<f32>::new(ROWS);
        let mut sums = Array::<f32>::new(3 * ROWS);
        #[unroll]
        for row in 0..ROWS {
            firsts[row] =
                grid.scene.first as i32 + min(max(y + row as i32, least_y), most_y) * grid.scene.pitch as i32 + x;
            origins[row] = pyramid[(firsts[row] + offsets[0]) as u32 as usize];
            sums[3 * row] = 0.0;
            sums[3 * row + 1] = 0.0;
            sums[3 * row + 2] = 0.0;
        }
        let mut weight_sum = 0.0f32;
        let mut weight_squares = 0.0f32;
        for point in 1..grid.count as usize {
            let offset = offsets[point];
            let weight = weights[point] - weights[0];
            weight_sum += weight;
            weight_squares = fma(weight, weight, weight_squares);
            #[unroll]
            for row in 0..ROWS {
                let value = pyramid[(firsts[row] + offset) as u32 as usize] - origins[row];
                sums[3 * row] = fma(value, weight, sums[3 * row]);
                sums[3 * row + 1] += value;
                sums[3 * row + 2] = fma(value, value, sums[3 * row + 2]);
            }
        }
        let per_count = 1.0f32 / grid.count as f32;
        #[unroll]
        for row in 0..ROWS {
            let product = sums[3 * row] - weight_sum * per_count * sums[3 * row + 1];
            let normed = normed_by(product, weight_sum, weight_squares, per_count);
            if y + row as i32 >= least_y && y + row as i32 <= most_y {
                scores[row] = normed_by(normed, sums[3 * row + 1], sums[3 * row + 2], per_count);
            }
        }
    }
}

#[cube]
pub fn search(cube: u32, pyramid: &[f32], words: &[u32], guesses: &mut [Atomic<u32>], args: &SearchArgs) {
    let mut offsets = Shared::<[i32]>::new_slice(MAX_SEARCH_POINTS);
    let mut weights = Shared::<[f32]>::new_slice(MAX_SEARCH_POINTS);
    let mut map = Shared::<[f32]>::new_slice(SIDE * SIDE);
    let all_reaches = Shared::<[Atomic<u32>]>::new_slice(4 * RUN as usize);
    let grid = &args.grid;
    let block = args.first_block + cube / args.runs;
    let run = args.first_run + cube % args.runs;
    let column = UNIT_POS % BLOCK;
    let first_row = UNIT_POS / BLOCK * ROWS as u32;
    let x = (grid.left + block % args.blocks_across * BLOCK_CORE + column) as i32 - 1;
    let y = (grid.top + block / args.blocks_across * BLOCK_CORE + first_row) as i32 - 1;
    if UNIT_POS < 4 * RUN {
        all_reaches[UNIT_POS as usize].store(0u32);
    }
    sync_cube();

    // Of the last pose: a pixel's score if it was a peak, and the highest around it.
    let mut peaks = Array::<f32>::new(ROWS);
    let mut highest = Array::<f32>::new(ROWS);
    #[unroll]
    for row in 0..ROWS {
        peaks[row] = -1.0f32;
        highest[row] = -1.0f32;
    }
    let poses = run_length(grid, run);
    for step in 0..poses {
        let (angle, scale) = pose_of(grid, run, step);
        if UNIT_POS < grid.count {
            let (across, down, value) = search_point(words, grid, UNIT_POS, angle, scale);
            offsets[UNIT_POS as usize] = down * grid.scene.pitch as i32 + across;
            weights[UNIT_POS as usize] = value;
            all_reaches[(4 * step + u32::cast_from(across > 0)) as usize].fetch_max(across.abs() as u32);
            all_reaches[(4 * step + 2 + u32::cast_from(down > 0)) as usize].fetch_max(down.abs() as u32);
        }
        sync_cube();
        let mut reaches = Array::<i32>::new(4usize);
        #[unroll]
        for side in 0..4usize {
            reaches[side] = all_reaches[4 * step as usize + side].load() as i32;
        }
        let mut scores = Array::<f32>::new(ROWS);
        score(pyramid, &offsets, &weights, reaches.as_slice(), grid, x, y, scores.as_mut_slice());
        #[unroll]
        for row in 0..ROWS {
            map[(first_row as usize + row) * SIDE + column as usize] = scores[row];
        }
        sync_cube();

        #[unroll]
        for row in 0..ROWS {
            let own_row = first_row + row as u32;
            let is_in_core = column > 0 && column <= BLOCK_CORE && own_row > 0 && own_row <= BLOCK_CORE;
            if is_in_core && x < grid.right as i32 && y + (row as i32) < grid.bottom as i32 {
                let above = ((own_row - 1) * BLOCK + column - 1) as usize;
                let below = above + 2 * SIDE;
                let before = max(max(map[above], map[above + 1]), max(map[above + 2], map[above + SIDE]));
                let after = max(max(map[below], map[below + 1]), max(map[below + 2], map[above + SIDE + 2]));
                let own = scores[row];
                let around = max(own, max(before, after));
                let place_x = x as f32 * grid.unit;
                let place_y = (y + row as i32) as f32 * grid.unit;
                if peaks[row] > 0.0 && around <= peaks[row] + ANGLE_MARGIN {
                    let guess =
                        Guess { x: place_x, y: place_y, angle: angle - grid.angle_step, scale, score: peaks[row] };
                    append(guesses, args.capacity, &guess);
                }
                let is_peak =
                    own >= grid.threshold && own > before && own >= after && highest[row] <= own + ANGLE_MARGIN;
                if is_peak && step + 1 == poses {
                    append(guesses, args.capacity, &Guess { x: place_x, y: place_y, angle, scale, score: own });
                }
                peaks[row] = select(is_peak, own, -1.0f32);
                highest[row] = around;
            }
        }
    }
}
