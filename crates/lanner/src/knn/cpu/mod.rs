//! The search on the CPU. Each vector lane holds one query and train words are broadcast, so a lane keeps its own
//! two best keys and nothing is reduced across lanes.

mod dot;

use std::ops::Range;

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use lanner_gpu::Result;
use parking_lot::Mutex;

use self::dot::{Dot, Pairs};
use super::{NO_NEIGHBORS, NearestTwo, Neighbor, ROW_BYTES};
use crate::array::Rows;
use crate::device::Instructions;
use crate::device::cpu::CpuJob;

/// Train rows that the 8-bit tag can tell apart.
const BLOCK_ROWS: usize = 256;
/// Train rows in the register tile.
const TILE_ROWS: usize = 4;
/// Queries in the widest register tile, and the most in a task.
const PANEL_QUERIES: usize = 64;
const TASK_QUERIES: usize = 512;
/// The most train rows in a task, which then takes 10 to 25 ms.
const TASK_ROWS: usize = 32_768;
/// A worker's packed queries and block of train rows, at two values a word.
const SCRATCH_WORDS: usize = (TASK_QUERIES + BLOCK_ROWS) * ROW_BYTES / 2;

struct Task<'a> {
    query: Rows<'a>,
    queries: Range<usize>,
    train: Rows<'a>,
    rows: Range<usize>,
    scratch: &'a mut [i32],
}

pub fn search(job: &mut CpuJob, query: Rows, train: Rows, step: Range<f64>) -> Result<Vec<NearestTwo>> {
    let (query_count, train_count) = (query.shape.height, train.shape.height);
    let wanted_tasks = job.threads() * 4;
    let task_queries = query_count.div_ceil(wanted_tasks).next_multiple_of(PANEL_QUERIES).min(TASK_QUERIES);
    let query_parts = query_count.div_ceil(task_queries);
    let task_rows = train_count.div_ceil(wanted_tasks.div_ceil(query_parts)).clamp(8 * BLOCK_ROWS, TASK_ROWS);
    let tasks = query_parts * train_count.div_ceil(task_rows);

    let mut nearest = vec![NO_NEIGHBORS; query_count];
    let parts: Vec<_> = nearest.chunks_mut(task_queries).map(Mutex::new).collect();
    let (instructions, (_, mut workers)) = (job.instructions(), job.scratch(&[], SCRATCH_WORDS * 4, tasks)?);
    job.begin_step(step);
    job.for_each(tasks, &mut workers, |index, scratch| {
        let (part, first_row) = (index % query_parts, index / query_parts * task_rows);
        let queries = part * task_queries..query_count.min((part + 1) * task_queries);
        let rows = first_row..train_count.min(first_row + task_rows);
        let found = run(&instructions, Task { query, queries, train, rows, scratch: &mut scratch.values() });
        for (nearest, found) in parts[part].lock().iter_mut().zip(found) {
            found.into_iter().for_each(|neighbor| offer(nearest, neighbor));
        }
    })?;
    Ok(nearest)
}

#[inline(always)]
fn offer(nearest: &mut NearestTwo, neighbor: Neighbor) {
    if neighbor < nearest[1] {
        *nearest = [nearest[0].min(neighbor), nearest[0].max(neighbor)];
    }
}

fn run(instructions: &Instructions, task: Task) -> Vec<NearestTwo> {
    #[cfg(target_arch = "x86_64")]
    if let Some(bytes) = dot::FourBytes::detect(instructions) {
        #[target_feature(enable = "avx2,fma,avxvnni")]
        fn with_avx_vnni(simd: fearless_simd::Avx2, bytes: dot::FourBytes, task: Task) -> Vec<NearestTwo> {
            run_task::<_, _, 3>(simd, bytes, task)
        }
        match instructions.level {
            fearless_simd::Level::Avx512(simd) => {
                return simd.vectorize(
                    #[inline(always)]
                    || run_task::<_, _, 4>(simd, bytes, task),
                );
            }
            // SAFETY: the level proves AVX2 and FMA, and `bytes` AVX-VNNI.
            fearless_simd::Level::Avx2(simd) => return unsafe { with_avx_vnni(simd, bytes, task) },
            _ => {}
        }
    }
    #[cfg(target_arch = "aarch64")]
    if let (Some(bytes), Some(simd)) = (dot::FourBytes::detect(instructions), instructions.level.as_neon()) {
        #[target_feature(enable = "dotprod")]
        fn with_udot(simd: fearless_simd::Neon, bytes: dot::FourBytes, task: Task) -> Vec<NearestTwo> {
            run_task::<_, _, 4>(simd, bytes, task)
        }
        // SAFETY: `bytes` proves the dot product extension.
        return unsafe { with_udot(simd, bytes, task) };
    }
    dispatch!(instructions.level, simd => run_task::<_, _, 2>(simd, Pairs, task))
}

/// Writes a row as words of `values` values each, less `offset`. Gives the sum of the row and of its squares.
#[inline(always)]
fn pack_row(row: &[u8], values: usize, offset: u8, words: &mut [i32]) -> (i32, i32) {
    let mut padded = [0; ROW_BYTES];
    let row: &[u8; ROW_BYTES] = row.try_into().unwrap_or_else(|_| {
        padded[..row.len()].copy_from_slice(row);
        &padded
    });
    if values == 4 {
        bytemuck::cast_slice_mut(words)
            .iter_mut()
            .zip(row)
            .for_each(|(byte, value)| *byte = value.wrapping_sub(offset));
    } else {
        bytemuck::cast_slice_mut(words).iter_mut().zip(row).for_each(|(half, &value)| *half = i16::from(value));
    }
    let values = row.iter().map(|&value| i32::from(value));
    (values.clone().sum(), values.map(|value| value * value).sum())
}

/// Searches with register tiles of `VECTORS` vectors of queries.
#[inline(always)]
fn run_task<S: Simd, D: Dot<S>, const VECTORS: usize>(simd: S, dot: D, task: Task) -> Vec<NearestTwo> {
    let (row_words, lanes) = (ROW_BYTES / D::VALUES, S::i32s::LEN);
    let panel_queries = VECTORS * lanes;
    let (panels, block) = task.scratch.split_at_mut(task.queries.len().next_multiple_of(panel_queries) * row_words);

    // A panel holds word 0 of all its queries, then word 1, and so on.
    let mut norms = Vec::with_capacity(task.queries.len());
    for (place, query) in task.queries.clone().enumerate() {
        let words = &mut block[..row_words];
        norms.push(pack_row(task.query.row(query), D::VALUES, D::QUERY_OFFSET, words).1);
        let column = &mut panels[place / panel_queries * panel_queries * row_words + place % panel_queries..];
        column.iter_mut().step_by(panel_queries).zip(&*words).for_each(|(target, &word)| *target = word);
    }

    let mut nearest = vec![NO_NEIGHBORS; norms.len()];
    for first_row in task.rows.clone().step_by(BLOCK_ROWS) {
        let count = BLOCK_ROWS.min(task.rows.end - first_row);
        let block = &mut block[..count.next_multiple_of(TILE_ROWS) * row_words];
        // A row's key is 512 * dot + bias. Padding rows are zero, so their key stays the least.
        let mut biases = [i32::MIN; BLOCK_ROWS];
        block[count * row_words..].fill(0);
        for (place, words) in block.chunks_exact_mut(row_words).take(count).enumerate() {
            let (sum, norm) = pack_row(task.train.row(first_row + place), D::VALUES, 0, words);
            biases[place] = (2 * i32::from(D::QUERY_OFFSET) * sum - norm) << 8 | (255 - place as i32);
        }

        let queries = nearest.chunks_mut(panel_queries).zip(norms.chunks(panel_queries));
        for (panel, (nearest, norms)) in panels.chunks_exact(panel_queries * row_words).zip(queries) {
            let keys = best_keys::<S, D, VECTORS>(simd, dot, panel, block, &biases);
            for (place, (nearest, norm)) in nearest.iter_mut().zip(norms).enumerate() {
                for key in keys[place / lanes].iter().map(|keys| keys.as_slice()[place % lanes]) {
                    let squared_distance = (norm - (key >> 8)) as u32;
                    if squared_distance >= nearest[1].squared_distance || key == i32::MIN {
                        break;
                    }
                    offer(
                        nearest,
                        Neighbor { squared_distance, index: (first_row + 255 - (key & 255) as usize) as u32 },
                    );
                }
            }
        }
    }
    nearest
}

/// The two greatest keys of each query of a panel over a block of train rows.
#[inline(always)]
fn best_keys<S: Simd, D: Dot<S>, const VECTORS: usize>(
    simd: S,
    dot: D,
    panel: &[i32],
    block: &[i32],
    biases: &[i32],
) -> [[S::i32s; 2]; VECTORS] {
    let (row_words, lanes) = (ROW_BYTES / D::VALUES, S::i32s::LEN);
    let panel = &panel[..row_words * VECTORS * lanes];
    let mut best = [[S::i32s::splat(simd, i32::MIN); 2]; VECTORS];
    for (rows, biases) in block.chunks_exact(TILE_ROWS * row_words).zip(biases.chunks_exact(TILE_ROWS)) {
        let mut sums = [[S::i32s::splat(simd, 0); VECTORS]; TILE_ROWS];
        for word in 0..row_words {
            for (row, sums) in sums.iter_mut().enumerate() {
                let train = S::i32s::splat(simd, rows[row * row_words + word]);
                for (vector, sum) in sums.iter_mut().enumerate() {
                    let queries = S::i32s::from_slice(simd, &panel[(word * VECTORS + vector) * lanes..][..lanes]);
                    *sum = dot.accumulate(*sum, queries, train);
                }
            }
        }
        for (sums, &bias) in sums.iter().zip(biases) {
            for (&sum, best) in sums.iter().zip(&mut best) {
                let key = (sum << 9) + bias;
                *best = [best[0].max(key), best[1].max(best[0].min(key))];
            }
        }
    }
    best
}
