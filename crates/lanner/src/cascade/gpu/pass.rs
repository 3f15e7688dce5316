//! The bands that are on the device together, and where each lies in the buffers.

use std::ops::Range;

use lanner_gpu::Gpu;

use super::encoded::Encoded;
use super::registry::{Hit, Piece, TILE_SIDE};
use crate::ArrayView;
use crate::cascade::program::MAX_TILE_WORDS;
use crate::cascade::pyramid::Band;
use crate::resize::TAP_SHIFT;
use crate::resize::gpu::Plane;

/// Kernels number bytes with 32 bits.
pub const MAX_BUFFER_BYTES: usize = 1 << 31;
/// The list has room for so many hits, and for one in so many windows, unless that has proved too little.
const MIN_HITS: usize = 4095;
const WINDOWS_PER_HIT: usize = 256;

/// The pieces of one frame.
pub struct Source {
    pub frame: usize,
    pub pieces: Range<usize>,
    /// Whether only the rows that its one piece blends are uploaded.
    pub is_picked: bool,
    /// 0 if the frame is on the device.
    pub upload_bytes: usize,
}

pub struct Pass<'a> {
    pub bands: &'a [Band],
    pub pieces: Vec<Piece>,
    pub sources: Vec<Source>,
    pub tiles: usize,
    /// Tiles in one launch.
    pub tiles_at_once: usize,
    pub capacity: usize,
    /// Bytes of the cascade, table, pixels, stored tiles, marks and hits.
    pub sizes: [usize; 6],
}

impl<'a> Pass<'a> {
    pub fn new(gpu: &Gpu, encoded: &Encoded, frames: &[ArrayView], bands: &'a [Band], is_dense: bool) -> Self {
        let (mut pieces, mut sources) = (Vec::new(), Vec::new());
        let (mut tiles, mut words, mut marks, mut table) = (0, 0, 0, bands.len() * size_of::<Piece>() / 4);
        let take = |next: &mut usize, count: usize| std::mem::replace(next, *next + count) as u32;
        for own in bands.chunk_by(|a, b| a.frame == b.frame) {
            let (first, image, mut resizers, mut height) = (pieces.len(), frames[own[0].frame], 0, 0);
            for band in own {
                let (form, row_words) =
                    (&encoded.forms[band.step - 1], band.pixels(0, &(0..band.columns)).len().div_ceil(4));
                let (layout, rows) = (form.layout, band.rows.len());
                let across = band.columns.div_ceil(layout.columns);
                height = band.pixels(1, &band.rows).len();
                let mut plane =
                    Plane { row_words: row_words as u32, height: height as u32, ..bytemuck::Zeroable::zeroed() };
                plane.first_cube = take(&mut resizers, plane.cubes());
                plane.first_word = take(&mut words, plane.words());
                plane.first_tap = take(&mut table, plane.taps());
                pieces.push(Piece {
                    plane,
                    first_tile: take(&mut tiles, across * rows.div_ceil(layout.rows)),
                    columns: band.columns as u32,
                    rows: rows as u32,
                    first_mark: take(&mut marks, (across + 1) * rows),
                    step_bits: band.step.ilog2(),
                    tile_columns: layout.columns as u32,
                    tile_rows: layout.rows as u32,
                    pitch: layout.pitch as u32,
                    phase: layout.phase as u32,
                    inner: bytemuck::cast(form.inner),
                    nodes: form.first_vector as u32,
                });
            }
            let is_in_place = image.is_readable_on(gpu);
            let is_picked = !is_in_place && own.len() == 1;
            let rows = if is_picked {
                own[0].axis(1).sources(&own[0].pixels(1, &own[0].rows)).len().min(2 * height)
            } else {
                image.height()
            };
            let upload_bytes = if is_in_place { 0 } else { (rows * image.shape.row_bytes()).next_multiple_of(4) };
            sources.push(Source { frame: own[0].frame, pieces: first..pieces.len(), is_picked, upload_bytes });
        }
        let windows: usize = bands.iter().map(Band::windows).sum();
        let capacity = if is_dense { windows } else { windows.min(MIN_HITS + windows / WINDOWS_PER_HIT) };
        let tile_bytes = if encoded.is_stored { 4 * MAX_TILE_WORDS } else { 0 };
        let room = (gpu.memory_limit() / 4).checked_div(tile_bytes).map(|room| room.clamp(1, 4 * gpu.processors()));
        let tiles_at_once = tiles.min(room.unwrap_or(tiles));
        let hit_bytes = (1 + capacity) * size_of::<Hit>();
        let sizes = [4 * encoded.words.len(), 4 * table, 4 * words, tiles_at_once * tile_bytes, 4 * marks, hit_bytes];
        Self { bands, pieces, sources, tiles, tiles_at_once, capacity, sizes }
    }

    pub fn all_sizes(&self) -> Vec<usize> {
        self.sizes.into_iter().chain(self.sources.iter().map(|source| source.upload_bytes)).collect()
    }

    /// The pieces and their taps. Also gives the rows that each source picks.
    pub fn table(&self) -> (Vec<u32>, Vec<Vec<usize>>) {
        let mut table = Vec::with_capacity(self.sizes[1] / 4);
        table.extend_from_slice(bytemuck::cast_slice(&self.pieces));
        let add_taps = |source: &Source| {
            let mut picked = Vec::new();
            for (band, piece) in self.bands[source.pieces.clone()].iter().zip(&self.pieces[source.pieces.clone()]) {
                table.extend(band.axis(0).taps(0..4 * piece.plane.row_words as usize, 0));
                let first_down = table.len();
                table.extend(band.axis(1).taps(band.pixels(1, &band.rows), 0));
                for tap in table[first_down..].iter_mut().filter(|_| source.is_picked) {
                    let row = (*tap >> TAP_SHIFT) as usize;
                    picked.extend(picked.last().map_or(row, |&last: &usize| row.max(last + 1))..row + 2);
                    *tap -= ((row + 2 - picked.len()) as u32) << TAP_SHIFT;
                }
            }
            picked
        };
        let picked = self.sources.iter().map(add_taps).collect();
        (table, picked)
    }

    /// The band, column and row of a hit.
    pub fn locate(&self, hit: &Hit) -> (&Band, usize, usize) {
        let index = self.pieces.partition_point(|piece| piece.first_mark <= hit.mark) - 1;
        let (band, Piece { first_mark, columns, tile_columns, .. }) = (&self.bands[index], self.pieces[index]);
        let (mark, row_marks) = (hit.mark - first_mark, columns.div_ceil(tile_columns) + 1);
        let column = mark % row_marks * tile_columns + hit.bit - TILE_SIDE as u32;
        (band, column as usize, band.rows.start + (mark / row_marks) as usize)
    }
}
