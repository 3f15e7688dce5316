//! Cascades on a GPU. A pass resizes as many bands as fit, of one frame or several, and one launch scans all their tiles.
//! Nothing stays on the device between calls.

mod encoded;
mod pass;
pub mod registry;

use std::sync::OnceLock;

use lanner_gpu::{Buffer, Error, Job, Result, Target, Work};

use self::encoded::Encoded;
use self::pass::{MAX_BUFFER_BYTES, Pass};
use self::registry::*;
use super::Detection;
use super::model::Model;
use super::pyramid::Band;
use crate::ArrayView;
use crate::count::read_list;
use crate::resize::gpu::resize;

/// Further frames join a pass until it has this many windows, which fill any device.
const PASS_WINDOWS: usize = 1 << 23;
const MAX_PASS_BANDS: usize = 1024;
/// Hits that are read along with their count.
const FIRST_HITS: usize = 2047;

/// For WGSL and for CUDA.
pub type Programs = [OnceLock<Encoded>; 2];

struct Scanner<'a> {
    model: &'a Model,
    encoded: &'a Encoded,
    frames: &'a [ArrayView<'a>],
    /// What is still to do, from the end.
    waiting: Vec<Band>,
    /// Whether the list of hits has overflowed.
    is_dense: bool,
}

/// Each frame's windows, in any order.
pub fn run(
    job: &mut Job,
    model: &Model,
    programs: &Programs,
    frames: &[ArrayView],
    bands: &[Band],
) -> Result<Vec<Vec<Detection>>> {
    let target = job.gpu().adapter().target;
    let encoded = programs[usize::from(target != Target::Wgsl)].get_or_init(|| Encoded::new(model, target));
    // In reverse, a pass starts with the small copies, whose tiles take longest.
    let mut scanner =
        Scanner { model, encoded, frames, waiting: bands.iter().rev().cloned().collect(), is_dense: false };
    let (mut windows, total, mut done) =
        (vec![Vec::new(); frames.len()], bands.iter().map(Band::windows).sum::<usize>(), 0);
    while !scanner.waiting.is_empty() {
        job.retry_smaller(|job| {
            let first = scanner.plan(job)?;
            let pass = scanner.pass(job, first);
            let end = done + pass.bands.iter().map(Band::windows).sum::<usize>();
            job.begin_step(done as f64 / total as f64..0.99 * end as f64 / total as f64);
            let Some(hits) = scanner.scan(job, &pass)? else {
                scanner.is_dense = true;
                return Ok(());
            };
            for hit in hits.iter().filter(|hit| hit.mark != SKIPPED) {
                let (band, column, row) = pass.locate(hit);
                windows[band.frame].push(band.window(column, row, model.confidence(hit.sum)));
            }
            scanner.waiting.truncate(first);
            done = end;
            Result::Ok(())
        })?;
    }
    Ok(windows)
}

impl Scanner<'_> {
    fn pass(&self, job: &Job, first: usize) -> Pass<'_> {
        Pass::new(job.gpu(), self.encoded, self.frames, &self.waiting[first..], self.is_dense)
    }

    /// The first of the waiting bands that make the next pass. One that does not fit by itself is cut.
    fn plan(&mut self, job: &Job) -> Result<usize> {
        let (mut count, mut windows) = (0, 0);
        for frame in self.waiting.chunk_by(|a, b| a.frame == b.frame).rev() {
            (count, windows) = (count + frame.len(), windows + frame.iter().map(Band::windows).sum::<usize>());
            if count >= MAX_PASS_BANDS || windows >= PASS_WINDOWS {
                break;
            }
        }
        loop {
            let (first, rows) = (self.waiting.len() - count, self.waiting[self.waiting.len() - 1].rows.clone());
            let sizes = self.pass(job, first).all_sizes();
            let fits = match sizes.iter().find(|&&bytes| bytes > MAX_BUFFER_BYTES) {
                Some(&needed) => Err(Error::OutOfMemory { needed, allowed: MAX_BUFFER_BYTES }),
                None => job.check_fits(&sizes),
            };
            match fits {
                Err(_) if count > 1 => count /= 2,
                Err(_) if rows.len() > 1 => {
                    let (band, middle) = (self.waiting.remove(first), rows.start.midpoint(rows.end));
                    self.waiting.extend([band.with_rows(middle..rows.end), band.with_rows(rows.start..middle)]);
                }
                fits => return fits.map(|()| first),
            }
        }
    }

    /// Gives the hits, unless there was no room for them all.
    fn scan(&self, job: &mut Job, pass: &Pass) -> Result<Option<Vec<Hit>>> {
        let (model, encoded, capacity) = (self.model, self.encoded, pass.capacity as u32);
        job.reserve(&pass.all_sizes())?;
        let [cascade, table, pixels, tiles, marks, hits] = job.allocate_each(pass.sizes)?;
        job.upload(&cascade, bytemuck::cast_slice(&encoded.words))?;
        job.fill(&hits.slice(0..size_of::<Hit>()), 0)?;
        self.resize(job, pass, &table, &pixels)?;

        let kernel = match (model.is_lbp(), encoded.is_stored) {
            (false, false) => &CASCADE_HAAR,
            (true, false) => &CASCADE_LBP,
            (false, true) => &CASCADE_HAAR_STORED,
            (true, true) => &CASCADE_LBP_STORED,
        };
        let layout = &encoded.forms[0].layout;
        for first_tile in (0..pass.tiles).step_by(pass.tiles_at_once) {
            let args = ScanArgs {
                first_tile: first_tile as u32,
                pieces: pass.pieces.len() as u32,
                width: model.window[0] as u32,
                height: model.window[1] as u32,
                stages: model.stages.len() as u32,
                links: encoded.first_link as u32,
                has_tilted: layout.has_tilted.into(),
                low_bits: model.low_bits,
                faint_factor: model.faint_factor(),
                capacity,
                zero: 0,
            };
            let instructions = layout.windows() * encoded.instructions + 20 * layout.words();
            let work = Work::new(pass.tiles_at_once.min(pass.tiles - first_tile), instructions).at_most();
            // SAFETY: the pieces describe these buffers, features lie inside their windows, and hits beyond the capacity
            // are only counted.
            unsafe { job.launch(kernel, [&cascade, &cascade, &table, &pixels, &tiles, &marks, &hits], &args, work)? };
        }
        let work = Work::new(pass.capacity.div_ceil(THREADS), 40 * THREADS);
        // SAFETY: the scan has written each hit's marks, and the zeros that start their row.
        unsafe { job.launch(&CASCADE_SKIPS, [&marks, &hits], &SkipArgs { capacity }, work)? };

        Ok(read_list(job, &hits, pass.capacity, FIRST_HITS)?.ok())
    }

    fn resize(&self, job: &mut Job, pass: &Pass, table: &Buffer, pixels: &Buffer) -> Result<()> {
        let (words, picked) = pass.table();
        job.upload(table, bytemuck::cast_slice(&words))?;
        for (source, picked) in pass.sources.iter().zip(picked) {
            let (frame, row_bytes) = (self.frames[source.frame], self.frames[source.frame].shape.row_bytes());
            let image = if source.is_picked {
                let (image, rows) = (job.allocate(source.upload_bytes)?, frame.rows()?);
                job.upload_rows(&image.slice(0..picked.len() * row_bytes), row_bytes, |row| rows.row(picked[row]))?;
                image
            } else {
                frame.bind(job)?
            };
            let (steps, last) = ([row_bytes, frame.channels()], &pass.pieces[source.pieces.end - 1].plane);
            // SAFETY: the taps stay inside the image, and the pieces inside the pixels.
            unsafe { resize::<Piece>(job, [&image, table, pixels], steps, source.pieces.clone(), last)? };
        }
        Ok(())
    }
}
