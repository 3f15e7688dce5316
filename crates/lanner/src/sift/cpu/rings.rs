//! A tile's Gaussian planes, computed on demand and kept only near the row that is being searched.

use std::ops::Range;

use fearless_simd::Level;
use fearless_simd::prelude::*;
use parking_lot::Mutex;

use super::blur::{self, ROWS, reflect};
use crate::array::Rows;
use crate::features::tile::Tile;
use crate::sift::method::{Planes, WANDER, row_start};
use crate::sift::scales::{Blur, ScaleSpace};

/// Floats after a row's end that vector loops may read or write.
const SLACK: usize = blur::COLUMN_STEP;

/// What is held of an octave's first plane, which is every other pixel of the last octave. It wraps around both ways.
pub struct Start<'n>(Vec<Mutex<&'n mut [f32]>>);

impl<'n> Start<'n> {
    pub fn new(memory: &mut &'n mut [f32], [width, height]: [usize; 2]) -> Self {
        Self((0..height).map(|_| Mutex::new(memory.split_off_mut(..width).expect("the planes fit"))).collect())
    }

    /// Shows `visit` the two pieces that hold some columns of a row, each with its offset among them.
    #[inline(always)]
    fn visit(&self, y: usize, columns: Range<usize>, mut visit: impl FnMut(usize, &mut [f32])) {
        let mut row = self.0[y % self.0.len()].lock();
        let first = columns.start % row.len();
        let length = columns.len().min(row.len() - first);
        visit(0, &mut row[first..][..length]);
        visit(length, &mut row[..columns.len() - length]);
    }
}

/// Where an octave's first plane comes from.
#[derive(Clone, Copy)]
pub enum Source<'a, 'n> {
    /// The input, to be scaled by `gain`, doubled and blurred.
    Image {
        rows: Rows<'a>,
        gain: f32,
        level: Level,
    },
    Plane(&'a Start<'n>),
}

pub struct Rings<'a, 'n> {
    /// A ring for the doubled image, then one for each plane.
    pixels: &'a mut [f32],
    /// Rows between the two passes of a blur.
    between: &'a mut [f32],
    pub planes: Planes,
    scales: &'a ScaleSpace,
    tile: &'a Tile,
    source: Source<'a, 'n>,
    next_octave: Option<&'a Start<'n>>,
    /// For each ring, the rows made so far, and how far past the searched row it must be made.
    made: Vec<usize>,
    leads: Vec<usize>,
    /// For each ring, the columns that are made. Later planes need less of the margin.
    columns: Vec<Range<usize>>,
}

/// For each ring, the rows past the searched one that are read, and the height that holds all that is in use.
fn ring_extents(scales: &ScaleSpace) -> (Vec<usize>, usize) {
    let mut leads = vec![0; scales.layers + 4];
    let mut height = 0;
    for ring in (0..leads.len()).rev() {
        let read = ring.checked_sub(1).map_or(0, |layer| scales.reach(layer) + WANDER as usize);
        let blurred = scales.blurs.get(ring).map(|blur| (leads[ring + 1] + ROWS, blur.radius()));
        leads[ring] = read.max(blurred.map_or(0, |(lead, radius)| lead + radius));
        // The next blur reads a radius behind its own rows, and more where it reflects at the bottom.
        let behind = blurred.map_or(0, |(lead, radius)| leads[ring] - lead + radius + 3 * ROWS);
        height = height.max(behind).max(if ring == 0 { 0 } else { leads[ring] + read + ROWS + 1 });
    }
    (leads, height.next_power_of_two())
}

/// An odd number of cache lines, so that a column spreads over the cache's sets.
fn pitch_for(width: usize) -> usize {
    (width + SLACK).next_multiple_of(32) + 16
}

/// One more row than the ring has, for the same reason.
fn plane_floats(scales: &ScaleSpace, width: usize) -> usize {
    (ring_extents(scales).1 + 1) * pitch_for(width)
}

impl<'a, 'n> Rings<'a, 'n> {
    /// The memory for tiles up to this wide.
    pub fn floats(scales: &ScaleSpace, width: usize) -> usize {
        let radius = scales.blurs.iter().map(Blur::radius).max().unwrap_or(0);
        (scales.layers + 4) * plane_floats(scales, width) + blur::between_floats(width, radius)
    }

    pub fn new(
        memory: &'a mut [f32],
        scales: &'a ScaleSpace,
        octave: usize,
        tile: &'a Tile,
        source: Source<'a, 'n>,
        next_octave: Option<&'a Start<'n>>,
    ) -> Self {
        let ([width, height], (leads, ring_height)) = (tile.size(), ring_extents(scales));
        let plane = plane_floats(scales, width);
        let (pixels, between) = memory.split_at_mut(leads.len() * plane);
        let planes = Planes {
            start: plane as u32,
            plane: plane as u32,
            pitch: pitch_for(width) as u32,
            row_mask: ring_height as u32 - 1,
            width: width as i32,
            height: height as i32,
            octave: octave as u32,
            left: tile.window[0].start as i32,
            top: tile.window[1].start as i32,
        };
        let [core_x, core_y] = tile.local_core();
        // A blur takes its columns for a whole row, so it is wrong within its radius of their ends.
        let columns = (0..leads.len()).map(|ring| {
            scales.exact_margin(ring.saturating_sub(1))
                + ring.checked_sub(1).map_or(0, |layer| scales.blurs[layer].radius())
        });
        let columns = columns
            .map(|margin| core_x.start.saturating_sub(margin) / 16 * 16..width.min(core_x.end + margin))
            .collect();
        let first_row = |ring: usize| {
            ring.checked_sub(1).map_or(0, |layer| core_y.start.saturating_sub(scales.exact_margin(layer)) / 2 * 2)
        };
        Self {
            pixels,
            between,
            planes,
            scales,
            tile,
            source,
            next_octave,
            made: (0..leads.len()).map(first_row).collect(),
            leads,
            columns,
        }
    }

    pub fn pixels(&self) -> &[f32] {
        self.pixels
    }

    /// Makes all that a search of row `y`, and the features that it finds, will read. `y` must not fall.
    #[inline(always)]
    pub fn advance<S: Simd>(&mut self, simd: S, y: usize) {
        for ring in 1..self.leads.len() {
            // The last ring pulls the others along, so none runs further ahead than it must.
            self.pull(simd, self.leads.len() - ring, y + self.leads[self.leads.len() - ring] + 1);
        }
    }

    /// Completes this tile's part of the next octave.
    #[inline(always)]
    pub fn finish<S: Simd>(&mut self, simd: S) {
        self.pull(simd, self.scales.layers + 1, self.tile.local_core()[1].end);
    }

    /// Makes the first `rows` rows of a ring, and of those before it what that takes.
    #[inline(always)]
    fn pull<S: Simd>(&mut self, simd: S, ring: usize, rows: usize) {
        let height = self.planes.height as usize;
        let first_ring = usize::from(matches!(self.source, Source::Plane(_)));
        while self.made[ring] < rows.min(height) {
            let is_starved = |ring: usize| {
                ring > first_ring
                    && self.made[ring - 1] < height.min(self.made[ring] + ROWS + self.scales.blurs[ring - 1].radius())
            };
            let ready = (0..=ring).rfind(|&ring| !is_starved(ring)).expect("the first ring is never starved");
            let rows = self.made[ready]..height.min(self.made[ready] + ROWS);
            simd.vectorize(
                #[inline(always)]
                || {
                    if ready == first_ring {
                        rows.clone().for_each(|y| self.load_row(ready, y));
                    } else {
                        self.blur_rows(simd, ready, rows.start);
                    }
                    if ready == self.scales.layers + 1 {
                        rows.clone().step_by(2).for_each(|y| self.pass_on_row(y));
                    }
                },
            );
            self.made[ready] = rows.end;
        }
    }

    #[inline(always)]
    fn row_offset(&self, y: usize) -> usize {
        (y & self.planes.row_mask as usize) * self.planes.pitch as usize
    }

    #[inline(always)]
    fn load_row(&mut self, ring: usize, y: usize) {
        let start = ring * self.planes.plane as usize + self.row_offset(y);
        let (target, left, y) = (
            &mut self.pixels[start..][..self.planes.width as usize],
            self.planes.left as usize,
            self.planes.top as usize + y,
        );
        match self.source {
            Source::Plane(start) => start.visit(y, left..left + target.len(), |offset, piece| {
                target[offset..][..piece.len()].copy_from_slice(piece)
            }),
            Source::Image { rows, gain, level } => double_row(level, &rows, gain, [left, y], self.between, target),
        }
    }

    #[inline(always)]
    fn blur_rows<S: Simd>(&mut self, simd: S, ring: usize, first: usize) {
        let (blur, plane, height) =
            (&self.scales.blurs[ring - 1], self.planes.plane as usize, self.planes.height as usize);
        let sources = (0..ROWS + 2 * blur.radius()).map(|row| (first + row) as isize - blur.radius() as isize);
        let sources: Vec<usize> = sources.map(|y| self.row_offset(reflect(y, height))).collect();
        let targets = std::array::from_fn(|row| self.row_offset(first + row));
        let (before, from_here) = self.pixels.split_at_mut(ring * plane);
        let Range { start, end } = self.columns[ring];
        let source = &before[(ring - 1) * plane + start..];
        blur::blur_rows(
            simd,
            &blur.taps,
            source,
            &sources,
            self.between,
            &mut from_here[start..],
            targets,
            end - start,
        );
    }

    /// Gives every other pixel of an even row of the core to the next octave.
    #[inline(always)]
    fn pass_on_row(&self, y: usize) {
        let (whole_y, columns) = (self.planes.top as usize + y, &self.tile.core[0]);
        if let Some(next) = self.next_octave.filter(|_| self.tile.core[1].contains(&(whole_y + 1))) {
            let start = row_start(&self.planes, self.scales.layers as i32, y as i32) + self.tile.local_core()[0].start;
            let pairs = self.pixels[start..].as_chunks::<2>().0;
            next.visit(whole_y / 2, columns.start / 2..columns.end / 2, |offset, piece| {
                piece.iter_mut().zip(&pairs[offset..]).for_each(|(half, pair)| *half = pair[0])
            });
        }
    }
}

/// Row `y` of the doubled image from column `left`, which is even. Even pixels are the input's, odd ones lie halfway.
#[inline(always)]
fn double_row(level: Level, image: &Rows, gain: f32, [left, y]: [usize; 2], spare: &mut [f32], target: &mut [f32]) {
    let (means, below) = spare[..target.len() + 2].split_at_mut(target.len() / 2 + 1);
    image.read_gray(level, left / 2, y / 2, means);
    image.read_gray(level, left / 2, y.div_ceil(2).min(image.shape.height - 1), below);
    means.iter_mut().zip(below).for_each(|(mean, below)| *mean = (*mean + *below) * (0.5 * gain));
    if let Some(past_edge) = Some(image.shape.width - left / 2).filter(|&inside| inside < means.len()) {
        means[past_edge] = means[past_edge - 1];
    }
    for ((pair, &here), &next) in target.as_chunks_mut::<2>().0.iter_mut().zip(&*means).zip(&means[1..]) {
        *pair = [here, 0.5 * (here + next)];
    }
}
