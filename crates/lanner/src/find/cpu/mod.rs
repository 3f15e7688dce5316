//! The search on the CPU.

mod measure;
mod pairs;
mod products;
mod refine;
mod search;

use std::ops::Range;

use fearless_simd::{Level, dispatch};
use lanner_gpu::Result;

use self::search::{BLOCK_CORE, MAP_BYTES, Searcher};
use super::call::{Call, Found, Surface};
use super::gauge::Products;
use super::method::{Guess, Piece};
use super::model::Model;
use super::pyramid::{PAD, Pyramid, halve, repeat_ends};
use super::sweep::Sweep;
use crate::ElementType;
use crate::array::survey::extent;
use crate::array::{Rows, Shape};
use crate::correlation::MAX_MAGNITUDE;
use crate::device::cpu::{CpuJob, Scratch};

/// Pixels that a task writes of a level, or measures.
const LEVEL_TASK_PIXELS: usize = 1 << 16;
const MEASURE_TASK_PIXELS: u32 = 1 << 13;

pub fn run(job: &mut CpuJob, call: &Call) -> Result<Found> {
    let bytes = |tile: &_| 4 * call.pyramid(tile).words;
    let tiles = call.tiles(|tile| job.check_fits(&[bytes(tile), 2 * MAP_BYTES]))?;
    let largest = tiles.iter().map(bytes).max().unwrap_or_default();
    let (shared, maps) = job.scratch(&[largest], MAP_BYTES, job.threads())?;
    let (scene, mut words) = (call.scene.rows()?, shared[0].values::<f32>());
    let mut found = vec![Vec::new(); call.orders.len()];
    for (index, tile) in tiles.iter().enumerate() {
        job.report(index as f64 / tiles.len() as f64)?;
        let window = scene.area(&tile.window);
        if !build_pyramid(job, window, &call.pyramid(tile), &mut words)? {
            return Ok(None);
        }
        let mut surface = CpuSurface { job, window, pyramid: bytemuck::cast_slice(&words), maps: &maps };
        call.visit(&mut surface, &tiles, index, &mut found)?;
    }
    Ok(Some(found))
}

/// Tells whether all pixels are in range.
fn build_pyramid(job: &mut CpuJob, window: Rows, pyramid: &Pyramid, words: &mut [f32]) -> Result<bool> {
    let simd = job.instructions().level;
    let read = |y: usize, row: &mut [f32]| {
        window.read_gray(simd, 0, y, row);
        let floats = Rows::packed(Shape::plane(row.len(), 1, ElementType::F32), bytemuck::cast_slice(row));
        window.shape.element != ElementType::F32 || dispatch!(simd, _ => extent(floats)).peak() <= MAX_MAGNITUDE
    };
    for (level, plane) in pyramid.planes.iter().enumerate().skip(usize::from(!pyramid.has_base)) {
        let (finer, own) = words[..plane.words().end].split_at_mut(plane.words().start);
        let (pitch, [width, height]) = (plane.pitch as usize, plane.size());
        let rows = LEVEL_TASK_PIXELS.div_ceil(pitch).max(16);
        let fill = |(band, target): (usize, &mut [f32])| {
            let (source, mut is_fine) = (pyramid.planes[level.saturating_sub(1)], true);
            match level {
                0 => (band * rows..).zip(target.chunks_exact_mut(pitch)).for_each(|(y, row): (usize, _)| {
                    is_fine &= read(y.saturating_sub(PAD).min(height - 1), &mut row[PAD..][..width]);
                    repeat_ends(row, width);
                }),
                1 => halve(simd, source.size(), band * rows, target, |y, row| is_fine &= read(y, row)),
                _ => {
                    halve(simd, source.size(), band * rows, target, |y, row| row.copy_from_slice(&finer[source.row(y)]))
                }
            }
            is_fine
        };
        if job.map(own.chunks_mut(rows * pitch).enumerate(), fill)?.contains(&false) {
            return Ok(false);
        }
    }
    Ok(true)
}

struct CpuSurface<'a, 'j> {
    job: &'a mut CpuJob<'j>,
    window: Rows<'a>,
    pyramid: &'a [u32],
    maps: &'a [Scratch],
}

impl CpuSurface<'_, '_> {
    fn simd(&self) -> Level {
        self.job.instructions().level
    }
}

impl Surface for CpuSurface<'_, '_> {
    fn choose(&mut self, _model: &Model) -> Result<()> {
        Ok(())
    }

    fn search(&mut self, model: &Model, sweep: &Sweep, step: Range<f64>) -> Result<Vec<Guess>> {
        let ([across, down], level, pyramid) = (sweep.blocks(BLOCK_CORE), self.simd(), self.pyramid);
        let mut workers: Vec<_> = self.maps.iter().map(|maps| (maps, Vec::new())).collect();
        self.job.begin_step(step.clone());
        self.job.for_each(across * down * sweep.runs, &mut workers, |task, (maps, found)| {
            let (block, searcher) = (task / sweep.runs, Searcher { pyramid, words: &model.words, grid: &sweep.grid });
            let (corner, run) = ([block % across, block / across], (task % sweep.runs) as u32);
            let peaks = dispatch!(level, simd => searcher.peaks(simd, corner, run, &mut maps.values()));
            dispatch!(level, simd => refine::keep_good(simd, pyramid, &model.words, sweep, &peaks, found));
        })?;
        self.job.report(step.end)?;
        Ok(workers.into_iter().flat_map(|(_, found)| found).collect())
    }

    fn measure(&mut self, model: &Model, pieces: &[Piece]) -> Result<Vec<Products>> {
        let (level, window) = (self.simd(), self.window);
        let largest = pieces.iter().map(|piece| piece.width * piece.height).max().unwrap_or(1);
        let tasks = pieces.chunks(MEASURE_TASK_PIXELS.div_ceil(largest) as usize);
        let measure = |piece| dispatch!(level, simd => measure::products(simd, window, &model.words, piece));
        Ok(self.job.map(tasks, |own| own.iter().map(measure).collect::<Vec<_>>())?.concat())
    }
}
