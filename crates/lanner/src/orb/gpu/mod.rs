//! ORB on a GPU. Each level is a group of the list.

pub mod registry;

use lanner_gpu::{Job, Result, Work};

use self::registry::*;
use super::levels::{Level, Parts};
use super::{OrbScore, Request};
use crate::count::Count;
use crate::features::call::Call;
use crate::features::gpu::input::gray_bytes;
use crate::features::gpu::{Needs, Output, Stages, TileWork, check_addressable};
use crate::features::tile::Tile;
use crate::resize::gpu::{Plane, resize};

/// Where a tile lies in the buffers.
pub struct Layout {
    parts: Parts,
    records: Vec<Part>,
    words: usize,
    tiles: usize,
    table_words: usize,
}

impl Layout {
    fn new(request: &Request, tile: &Tile) -> Self {
        let (parts, mut words, mut tiles) = (Parts::new(request, tile), 0, 0);
        let mut table_words = request.levels.len() * size_of::<Part>() / 4 + request.pattern.points.len();
        let record = |(index, (level, part)): (usize, (&Level, &Tile))| {
            let ([width, height], [xs, ys]) = (part.size(), part.local_core());
            let (row_words, first_tap) = (width.div_ceil(4) as u32, table_words as u32);
            let hopefuls = request.call.selection.quotas.get(index).map_or(0, |quota| quota.hopefuls);
            let record = Part {
                plane: Plane { first_cube: 0, first_word: 0, row_words, height: height as u32, first_tap },
                first_word: words as u32,
                first_tile: tiles as u32,
                corner: part.window.clone().map(|range| range.start as u32),
                size: level.size.map(|side| side as u32),
                search: [xs.start, ys.start, xs.end, ys.end].map(|edge| edge as u32),
                hopefuls: hopefuls.try_into().unwrap_or(u32::MAX),
                scale: level.scale,
            };
            words += record.plane.words().next_multiple_of(CHUNK_WORDS);
            tiles += width.div_ceil(4 * TILE_SIDE) * height.div_ceil(TILE_SIDE);
            table_words += record.plane.taps();
            record
        };
        let records = request.levels.iter().zip(&parts.levels).enumerate().map(record).collect();
        Self { parts, records, words, tiles, table_words }
    }

    /// `origin` is the pixel at which the image's buffer starts.
    fn table(&self, request: &Request, origin: [usize; 2]) -> Vec<u32> {
        let mut table = Vec::with_capacity(self.table_words);
        table.extend_from_slice(bytemuck::cast_slice(&self.records));
        table.extend(
            request.pattern.points.iter().map(|&[x, y]| u32::from(x as u8 ^ 128) | u32::from(y as u8 ^ 128) << 8),
        );
        for (level, part) in request.levels.iter().zip(&self.parts.levels) {
            let origin = level.parent.map_or(origin, |parent| self.records[parent].corner.map(|edge| edge as usize));
            let end = table.len() + part.size()[0].next_multiple_of(4);
            table.extend(level.axes[0].taps(part.window[0].clone(), origin[0]));
            table.resize(end, table[table.len() - 1]);
            table.extend(level.axes[1].taps(part.window[1].clone(), origin[1]));
        }
        table
    }
}

impl Stages for Request<'_> {
    type Layout = Layout;
    const RECORD_WORDS: usize = RECORD_WORDS;

    fn call(&self) -> &Call<'_> {
        &self.call
    }

    fn margin_and_alignment(&self) -> (usize, usize) {
        (self.margin(), 1)
    }

    fn room(&self, pixels: usize) -> usize {
        // Photos have a corner for every 15 to 100 pixels, over all levels.
        let hopefuls = if self.options.spread { usize::MAX } else { self.options.max_features.saturating_mul(3) };
        1024 + (pixels / 16).min(hopefuls)
    }

    fn groups(&self) -> usize {
        self.levels.len()
    }

    fn lay_out(&self, tile: &Tile, _: usize) -> Result<(Layout, Needs)> {
        let layout = Layout::new(self, tile);
        let (area, pixels, histograms) = (layout.parts.source.clone(), 4 * layout.words, 4 * 256 * self.levels.len());
        check_addressable(pixels, 1 << 31)?;
        let gray = if self.call.image.is_in_bytes(self.call.white_level) { 0 } else { gray_bytes(&area) };
        let scratch = vec![4 * layout.table_words, pixels, gray, pixels, histograms, pixels / CHUNK_WORDS];
        Ok((layout, Needs { area, scratch, handed: 0 }))
    }

    fn load(&self, job: &mut Job, work: &TileWork<Layout>) -> Result<()> {
        let (layout, [table, pixels, gray]) = (work.layout, work.scratch());
        let (image, channels) = match gray.bytes() {
            0 => (work.source.clone(), self.call.image.channels()),
            _ => (work.source.to_gray_bytes(job, &self.call, gray, &work.list.status())?, 1),
        };
        let window = image.window;
        let origin = [window.left - window.first % window.pitch, window.top - window.first / window.pitch];
        job.upload(table, bytemuck::cast_slice(&layout.table(self, origin.map(|edge| edge as usize))))?;
        let pixels_of = |record: &Part| {
            pixels.slice(4 * record.first_word as usize..4 * (record.first_word as usize + record.plane.words()))
        };
        for (index, (level, record)) in self.levels.iter().zip(&layout.records).enumerate() {
            let (source, steps) = match level.parent.map(|parent| &layout.records[parent]) {
                Some(parent) => (pixels_of(parent), [4 * parent.plane.row_words as usize, 1]),
                None => (image.buffer.clone(), [window.pitch as usize * channels, channels]),
            };
            // SAFETY: each window holds what the next level blends.
            unsafe {
                resize::<Part>(job, [&source, table, &pixels_of(record)], steps, index..index + 1, &record.plane)?
            };
        }
        Ok(())
    }

    fn detect(&self, job: &mut Job, work: &TileWork<Layout>) -> Result<()> {
        let ([table, pixels, _, scores, histograms, counts], chunks) =
            (work.scratch(), work.layout.words / CHUNK_WORDS);
        let (status, records, capacity) = (&work.list.status(), &work.list.records, work.list.capacity);
        let args = FindArgs {
            levels: self.levels.len() as u32,
            threshold: self.threshold().into(),
            capacity: capacity as u32,
            patch_size: self.options.patch_size as f32,
            mask: work.mask.window,
            zero: 0,
        };
        let (finding, listing) =
            (Work::new(work.layout.tiles, 4096 * 150).at_most(), Work::new(chunks, THREADS * 600 + 8 * chunks));
        // Later tiles add to the histograms, which raises the score that their hopefuls need.
        if work.is_first {
            job.fill(histograms, 0)?;
        }
        // SAFETY: reads are clamped to each level, corners lie 4 pixels inside it, and the list stops at its capacity.
        unsafe {
            job.launch(&ORB_CORNERS, [table, pixels, &work.mask.buffer, scores, histograms], &args, finding)?;
            job.launch(&ORB_COUNT, [table, scores, histograms, counts, status, records], &args, listing)?;
            job.launch(&ORB_LIST, [table, scores, histograms, counts, status, records], &args, listing)?;
            if self.options.score == OrbScore::Harris {
                let work = Work::new(capacity.div_ceil(THREADS), THREADS * 1000).at_most();
                job.launch(&ORB_HARRIS, [table, pixels, status, records], &args, work)?;
            }
        }
        Ok(())
    }

    fn describe(&self, job: &mut Job, work: &TileWork<Layout>, output: &Output, count: Count) -> Result<()> {
        let [table, pixels] = work.scratch();
        let args = DescribeArgs {
            keypoints: count,
            pattern: (size_of_val(&work.layout.records[..]) / 4) as u32,
            points: self.pattern.points.len() as u32,
            wta_k: self.options.wta_k as u32,
            radius: self.pattern.radius as i32,
            patch_size: self.options.patch_size as i32,
            are_given: self.call.given.is_some().into(),
            zero: 0,
        };
        let cubes = Work::new(count.most as usize, 80_000 + 100 * self.pattern.radius.pow(2)).at_most();
        let buffers = [table, pixels, &work.list.status(), &output.places, &output.keypoints, &output.descriptors];
        // SAFETY: each window holds the mirrored patch of any site in its tile's core, and each site has its rows.
        unsafe { job.launch(&ORB_DESCRIBE, buffers, &args, cubes) }
    }
}
