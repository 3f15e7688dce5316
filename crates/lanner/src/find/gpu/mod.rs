//! The search on a GPU.

pub mod registry;

use std::ops::Range;

use lanner_gpu::{Buffer, Job, Result, Work};

use self::registry::*;
use super::call::{Call, Found, Surface};
use super::gauge::{MAX_PIECE_HEIGHT, MAX_PIECE_WIDTH, Products};
use super::method::{Guess, Piece, RUN, Rung};
use super::model::Model;
use super::pyramid::Pyramid;
use super::sweep::Sweep;
use crate::ElementType;
use crate::correlation::MAX_MAGNITUDE;
use crate::count::read_list;
use crate::features::gpu::input::Input;
use crate::features::gpu::registry::{Pixels, STATUS_BAD_PIXEL, Window};
use crate::features::tile::{Tile, pixels};

/// Candidates that a list holds. The least is more than one cube can find.
const MIN_GUESSES: usize = (BLOCK_CORE * BLOCK_CORE / 4 * RUN) as usize + 1;
const MAX_GUESSES: usize = 1 << 21;
const MAX_PIECES: usize = 1 << 14;
const MAX_RUNGS: usize = 32;
/// Of a search, before its candidates are refined.
const MAX_CUBES: usize = 1 << 22;

/// The sizes of the buffers of a [`GpuSurface`], and first that of the room for the tile's pixels.
fn sizes(job: &Job, call: &Call, tile: &Tile) -> [usize; 9] {
    let (gpu, model) = (job.gpu(), call.orders.iter().map(|order| order.model.words.len()).max().unwrap_or(0));
    let guesses =
        (gpu.budget() / 16 / size_of::<Guess>()).min(pixels(&tile.window) / 4).clamp(MIN_GUESSES, MAX_GUESSES);
    let (list, pieces) =
        ((1 + guesses) * size_of::<Guess>(), (gpu.budget() / 16 / size_of::<Products>()).clamp(64, MAX_PIECES));
    [
        call.scene.area_bytes(gpu, &tile.window),
        4 * call.pyramid(tile).words,
        4 * (STATUS_BAD_PIXEL + 1),
        4 * model,
        MAX_RUNGS * size_of::<Rung>(),
        list,
        list,
        pieces * size_of::<Piece>(),
        pieces * size_of::<Products>(),
    ]
}

pub fn run(job: &mut Job, call: &Call) -> Result<Found> {
    let tiles = call.tiles(|tile| job.check_fits(&sizes(job, call, tile)))?;
    let each = tiles.iter().map(|tile| sizes(job, call, tile));
    let sizes = each.reduce(|a, b| std::array::from_fn(|index| a[index].max(b[index]))).unwrap_or_default();
    job.reserve(&sizes)?;
    let [room, pyramid, status, words, rungs, guesses, survivors, pieces, products] = &job.allocate_each(sizes)?;
    let mut found = vec![Vec::new(); call.orders.len()];
    job.fill(status, 0)?;
    for (index, tile) in tiles.iter().enumerate() {
        job.report(index as f64 / tiles.len() as f64)?;
        Input::upload(job, Some(call.scene), &tile.window, room)?;
        let input = Input::new(job, Some(call.scene), &tile.window, room);
        let (image, pixels) =
            (&input.buffer, pixels_of(input.window, call.scene.element_type(), call.scene.channels()));
        let mut surface =
            GpuSurface { job, image, pixels, pyramid, status, words, rungs, guesses, survivors, pieces, products };
        surface.build_pyramid(&call.pyramid(tile))?;
        call.visit(&mut surface, &tiles, index, &mut found)?;
        if call.scene.element_type() == ElementType::F32
            && job.read_vec::<u32>(status, STATUS_BAD_PIXEL + 1)?[STATUS_BAD_PIXEL] != 0
        {
            return Ok(None);
        }
    }
    Ok(Some(found))
}

fn pixels_of(window: Window, element: ElementType, channels: usize) -> Pixels {
    Pixels {
        window,
        element_bytes: element.bytes() as u32,
        channels: channels as u32,
        gain: 1.0,
        limit: MAX_MAGNITUDE,
        zero: 0,
    }
}

struct GpuSurface<'a, 'j> {
    job: &'a mut Job<'j>,
    image: &'a Buffer,
    pixels: Pixels,
    pyramid: &'a Buffer,
    status: &'a Buffer,
    words: &'a Buffer,
    rungs: &'a Buffer,
    /// Lists that start with their length, in the room of one entry.
    guesses: &'a Buffer,
    survivors: &'a Buffer,
    pieces: &'a Buffer,
    products: &'a Buffer,
}

impl GpuSurface<'_, '_> {
    fn build_pyramid(&mut self, pyramid: &Pyramid) -> Result<()> {
        let room_of = |level: usize| {
            let words = pyramid.planes[level].words();
            self.pyramid.slice(4 * words.start..4 * words.end)
        };
        for (level, plane) in pyramid.planes.iter().enumerate().skip(usize::from(!pyramid.has_base)) {
            let (mut buffer, mut source) = (self.image.clone(), self.pixels);
            if level > 1 {
                let finer = pyramid.planes[level - 1];
                let first = finer.first - finer.words().start as u32;
                let window =
                    Window { left: 0, top: 0, width: finer.width, height: finer.height, first, pitch: finer.pitch };
                (buffer, source) =
                    (room_of(level - 1), Pixels { limit: f32::MAX, ..pixels_of(window, ElementType::F32, 1) });
            }
            let args = LevelArgs {
                source,
                width: plane.width,
                height: plane.height,
                cubes_across: plane.pitch.div_ceil(LEVEL_WIDTH),
            };
            let cubes = args.cubes_across as usize * plane.padded_rows().len().div_ceil(LEVEL_HEIGHT as usize);
            let (kernel, operations) = if level == 0 { (&FIND_BASE, 60) } else { (&FIND_HALVE, 300) };
            let work = Work::new(cubes, (LEVEL_WIDTH * LEVEL_HEIGHT * operations) as usize);
            // SAFETY: the kernels clamp their reads to the window, and write only the padded plane.
            unsafe { self.job.launch(kernel, [&buffer, &room_of(level), self.status], &args, work)? };
        }
        Ok(())
    }

    fn capacity(&self) -> usize {
        self.guesses.bytes() / size_of::<Guess>() - 1
    }

    /// Lists the candidates of some blocks and runs, as far as they fit, and gives their number.
    fn list(&mut self, sweep: &Sweep, [blocks, runs]: &[Range<usize>; 2]) -> Result<usize> {
        let args = SearchArgs {
            grid: sweep.grid,
            blocks_across: sweep.blocks(BLOCK_CORE as usize)[0] as u32,
            first_block: blocks.start as u32,
            first_run: runs.start as u32,
            runs: runs.len() as u32,
            capacity: self.capacity() as u32,
        };
        let operations = BLOCK * BLOCK * RUN.min(sweep.grid.angles) * (60 + 7 * sweep.grid.count);
        let work = Work::new(blocks.len() * runs.len(), operations as usize).at_most();
        self.job.fill(&self.guesses.slice(0..4), 0)?;
        // SAFETY: the kernel keeps all points within the padded planes, and writes no entry beyond the capacity.
        unsafe { self.job.launch(&FIND_SEARCH, [self.pyramid, self.words, self.guesses], &args, work)? };
        Ok(self.job.read_vec::<u32>(self.guesses, 1)?[0] as usize)
    }

    fn refine(&mut self, sweep: &Sweep, count: usize) -> Result<Vec<Guess>> {
        let args = RefineArgs { limits: sweep.limits, rungs: sweep.rungs.len() as u32 };
        let work =
            Work::new(count, sweep.rungs.iter().map(|rung| 3 * (8000 + 70 * rung.length as usize)).sum()).at_most();
        self.job.fill(&self.survivors.slice(0..4), 0)?;
        let buffers = [self.pyramid, self.words, self.rungs, self.guesses, self.survivors];
        // SAFETY: there are `count` guesses and room for as many survivors, and reads are clamped to the padded planes.
        unsafe { self.job.launch(&FIND_REFINE, buffers, &args, work)? };
        Ok(read_list(self.job, self.survivors, count, 2048)?.expect("no more survive than there were"))
    }
}

impl Surface for GpuSurface<'_, '_> {
    fn choose(&mut self, model: &Model) -> Result<()> {
        self.job.upload(self.words, bytemuck::cast_slice(&model.words))
    }

    /// A part of the search whose candidates do not fit the list is done again in smaller parts.
    fn search(&mut self, _model: &Model, sweep: &Sweep, step: Range<f64>) -> Result<Vec<Guess>> {
        self.job.upload(self.rungs, bytemuck::cast_slice(&sweep.rungs))?;
        let blocks = sweep.blocks(BLOCK_CORE as usize).iter().product::<usize>();
        let share = |cubes: usize| step.start + (step.end - step.start) * cubes as f64 / (blocks * sweep.runs) as f64;
        let (mut parts, mut found, mut done) = (vec![[0..blocks, 0..sweep.runs]], Vec::new(), 0);
        let mut most_cubes = MAX_CUBES;
        while let Some(part) = parts.pop() {
            let cubes = part[0].len() * part[1].len();
            if cubes > most_cubes {
                let (axis, mut halves) = (usize::from(part[0].len() == 1), [part.clone(), part]);
                let middle = halves[0][axis].start + halves[0][axis].len() / 2;
                (halves[0][axis].start, halves[1][axis].end) = (middle, middle);
                parts.extend(halves);
                continue;
            }
            self.job.begin_step(share(done)..share(done + cubes * 2 / 3));
            let count = self.list(sweep, &part)?;
            if count > self.capacity() {
                most_cubes = (cubes * self.capacity() / count * 3 / 4).max(1);
                parts.push(part);
                continue;
            }
            self.job.begin_step(share(done + cubes * 2 / 3)..share(done + cubes));
            if count > 0 {
                found.extend(self.refine(sweep, count)?);
            }
            done += cubes;
        }
        self.job.report(step.end)?;
        Ok(found)
    }

    fn measure(&mut self, _model: &Model, pieces: &[Piece]) -> Result<Vec<Products>> {
        let mut all = Vec::with_capacity(pieces.len());
        for batch in pieces.chunks(self.pieces.bytes() / size_of::<Piece>()) {
            self.job.upload(self.pieces, bytemuck::cast_slice(batch))?;
            let largest = batch.iter().map(|piece| (piece.width * piece.height) as usize).max().unwrap_or(0);
            assert!(largest <= MAX_PIECE_WIDTH * MAX_PIECE_HEIGHT);
            let buffers = [self.image, self.words, self.pieces, self.products, self.status];
            // SAFETY: reads are clamped to the window and the padded planes, and each piece has room for its products.
            unsafe {
                self.job.launch(
                    &FIND_MEASURE,
                    buffers,
                    &self.pixels,
                    Work::new(batch.len(), 20_000 + 250 * largest).at_most(),
                )?
            };
            all.extend(self.job.read_vec::<Products>(self.products, batch.len())?);
        }
        Ok(all)
    }
}
