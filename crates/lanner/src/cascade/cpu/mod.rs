//! Cascades on the CPU. A task takes a row of tiles from left to right, each from its pixels to its last stage.

mod features;
mod stages;
mod tile;

use std::sync::OnceLock;

use fearless_simd::dispatch;
use lanner_gpu::Result;

use self::stages::{Row, Scan};
use self::tile::{Lines, Tile};
use super::Detection;
use super::model::Model;
use super::program::{HaarNode, Layout, LbpNode, Program};
use super::pyramid::Band;
use crate::ArrayView;
use crate::device::cpu::CpuJob;
use crate::parts::parts;

/// The most rows of windows in a tile.
const ROWS: usize = 32;

/// For steps of 1 and 2.
pub type Programs = OnceLock<[Program; 2]>;

/// Each frame's windows, in any order.
pub fn run(
    job: &mut CpuJob,
    model: &Model,
    programs: &Programs,
    frames: &[ArrayView],
    bands: &[Band],
) -> Result<Vec<Vec<Detection>>> {
    let program_for = |step| Program::new(model, Layout::roomy(model, step, [Row::BITS as usize, ROWS]));
    let programs = programs.get_or_init(|| [1, 2].map(program_for));
    let cut = |band: &Band| {
        let (band, rows) = (band.clone(), programs[band.step - 1].layout.rows);
        parts(band.rows.clone(), band.rows.len().div_ceil(band.rows.len().div_ceil(rows)))
            .map(move |rows| band.with_rows(rows))
    };
    let tasks: Vec<Band> = bands.iter().flat_map(cut).collect();
    let images = frames.iter().map(ArrayView::rows).collect::<Result<Vec<_>>>()?;
    let words = Tile::words(&programs[0].layout).max(Tile::words(&programs[1].layout));
    let (level, (_, scratch)) = (job.instructions().level, job.scratch(&[], 4 * words, tasks.len())?);

    let mut workers: Vec<_> = scratch.iter().map(|scratch| (scratch, Lines::default(), Vec::new())).collect();
    job.for_each(tasks.len(), &mut workers, |task, (scratch, lines, found)| {
        let (band, mut memory) = (&tasks[task], scratch.values());
        let program = &programs[band.step - 1];
        let (mut tile, mut scan) = (Tile::new(model, program, &mut memory), Scan::new(model, band.rows.len()));
        for columns in parts(0..band.columns, program.layout.columns) {
            let alive = dispatch!(level, simd => tile.load(simd, images[band.frame], band, &columns, lines));
            let mut keep = |column, row, confidence| {
                found.push((band.frame, band.window(columns.start + column, band.rows.start + row, confidence)));
            };
            if model.is_lbp() {
                dispatch!(level, simd => scan.run::<_, LbpNode>(simd, &tile, alive, &mut keep));
            } else {
                dispatch!(level, simd => scan.run::<_, HaarNode>(simd, &tile, alive, &mut keep));
            }
        }
    })?;
    let mut windows = vec![Vec::new(); frames.len()];
    workers.into_iter().flat_map(|worker| worker.2).for_each(|(frame, window)| windows[frame].push(window));
    Ok(windows)
}
