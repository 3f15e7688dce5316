//! SIFT on a GPU.
//!
//! If the whole pyramid fits, it is one tile. Otherwise each pass takes two octaves in tiles, and leaves the start of the
//! next pass, a sixteenth of the area, on the host.

pub mod layout;
mod pyramid;
pub mod registry;
mod sites;

use std::ops::Range;

use lanner_gpu::{Buffer, Job, Result, Work};
use parking_lot::Mutex;

use self::layout::planes_of;
use self::pyramid::TilePyramid;
use self::registry::{DescribeArgs, RECORD_WORDS, SIFT_DESCRIBE};
use super::{Request, tiles};
use crate::array::Shape;
use crate::count::Count;
use crate::features::call::{Attempt, Call, Outcome};
use crate::features::gpu::whole::UnreadFeatures;
use crate::features::gpu::{Needs, Output, Pipeline, Stages, TileWork};
use crate::features::tile::Tile;
use crate::{Array, ArrayView, ElementType};

const PASS_OCTAVES: usize = 2;
/// Of a pass's first octave, for each keypoint that there is room for at first. Photos have a third of that or less.
const PIXELS_PER_SITE: usize = 200;

/// The octaves from one on: all of them if they are one tile.
struct Pass<'a> {
    request: &'a Request<'a>,
    first: usize,
    /// The first plane, unless that is made from the image.
    start: Option<Array>,
    /// That of the next pass, once a tile has handed on its part.
    next_start: Mutex<Option<Array>>,
}

pub fn run(job: &mut Job, request: &Request) -> Attempt<Outcome> {
    let (mut pipeline, mut pass, mut blocks) = (Pipeline::new(&request.call), Pass::first(request), Vec::new());
    loop {
        match pipeline.run(job, &pass, request.scales.share(pass.octaves(false)))? {
            Outcome::Tiles(more) => blocks.extend(more),
            whole => return Ok(whole),
        }
        (pass.first, pass.start) = (pass.octaves(false).end, pass.next_start.get_mut().take());
        if pass.start.is_none() {
            return Ok(Outcome::Tiles(blocks));
        }
    }
}

pub fn unread(job: &mut Job, request: &Request) -> Result<Option<UnreadFeatures>> {
    UnreadFeatures::find(job, &Pass::first(request))
}

impl<'a> Pass<'a> {
    fn first(request: &'a Request) -> Self {
        Self { request, first: 0, start: None, next_start: Mutex::default() }
    }

    fn octaves(&self, is_one_tile: bool) -> Range<usize> {
        let last = self.request.scales.octaves;
        self.first..if is_one_tile { last } else { last.min(self.first + PASS_OCTAVES) }
    }
}

impl Stages for Pass<'_> {
    type Layout = TilePyramid;
    const RECORD_WORDS: usize = RECORD_WORDS;

    fn call(&self) -> &Call<'_> {
        &self.request.call
    }

    fn later_source(&self) -> Option<ArrayView<'_>> {
        self.start.as_ref().map(Array::view)
    }

    fn size(&self) -> [usize; 2] {
        self.request.scales.size(self.first)
    }

    fn margin_and_alignment(&self) -> (usize, usize) {
        (self.request.scales.margin(self.first, self.octaves(false).len()), 1 << PASS_OCTAVES)
    }

    fn room(&self, pixels: usize) -> usize {
        256 + pixels / PIXELS_PER_SITE
    }

    fn lay_out(&self, tile: &Tile, capacity: usize) -> Result<(TilePyramid, Needs)> {
        let octaves = self.octaves(tile.core == self.size().map(|side| 0..side));
        let pyramid = TilePyramid::new(&self.request.scales, octaves, tile)?;
        let ([pixels, between, handed], [marks, sites]) =
            (pyramid.sizes(&self.request.scales), sites::sizes(&pyramid.layout, capacity));
        let area = tile.halved(usize::from(self.first == 0)).window;
        Ok((pyramid, Needs { area, scratch: vec![pixels, between, marks, sites], handed }))
    }

    fn assign(&self, tiles: &[Tile]) -> Vec<Vec<usize>> {
        let (mut assigned, octaves) = (vec![Vec::new(); tiles.len()], self.octaves(tiles.len() == 1));
        for (index, site) in self.request.call.given.iter().flatten().enumerate() {
            let (octave, pixel) = tiles::place_of(&site.keypoint, &self.request.scales);
            if octaves.contains(&octave) {
                assigned[Tile::owner(tiles, pixel.map(|place| place << (octave - self.first)))].push(index);
            }
        }
        assigned
    }

    fn load(&self, job: &mut Job, work: &TileWork<TilePyramid>) -> Result<()> {
        // An attempt in several tiles may have gone before.
        if work.handed.bytes() == 0 {
            *self.next_start.lock() = None;
        }
        pyramid::build(job, self.request, work)
    }

    fn detect(&self, job: &mut Job, work: &TileWork<TilePyramid>) -> Result<()> {
        sites::find(job, self.request, work)
    }

    fn describe(&self, job: &mut Job, work: &TileWork<TilePyramid>, output: &Output, count: Count) -> Result<()> {
        let (Request { scales, options, .. }, [pixels]) = (self.request, work.scratch());
        let max_radius = scales.patch_radius(scales.layers) as i32;
        let arguments =
            DescribeArgs { pyramid: work.layout.layout, keypoints: count, max_radius, is_root: options.root.into() };
        let buffers = [pixels, &output.keypoints, &work.list.status(), &output.descriptors];
        let cubes = Work::new(count.most as usize, 40_000 + sites::patch_operations(scales)).at_most();
        // SAFETY: both lists hold `count` entries, and the kernel clamps each keypoint's plane and patch to the pyramid.
        unsafe { job.launch(&SIFT_DESCRIBE, buffers, &arguments, cubes) }
    }

    /// Copies the tile's core of the next octave into that octave's whole first plane.
    fn take_handed(&self, job: &mut Job, TilePyramid { layout, tile }: &TilePyramid, handed: &Buffer) -> Result<()> {
        let (pitch, tile) =
            (4 * planes_of(layout, layout.octaves).pitch as usize, tile.halved(layout.octaves as usize));
        let ([width, height], mut start) = (self.request.scales.size(self.octaves(false).end), self.next_start.lock());
        let zeros = || {
            let mut plane = Array::try_zeros(Shape::plane(width, height, ElementType::F32), lanner_gpu::zeroed_vec)?;
            job.gpu().touch([plane.values_mut()]).map(|()| plane)
        };
        let plane = start.take().map_or_else(zeros, Ok)?;
        let ([xs, ys], [left, top]) = (&tile.core, tile.local_core().map(|range| range.start));
        let rows = start.insert(plane).values_mut::<f32>().chunks_exact_mut(width).skip(ys.start).take(ys.len());
        job.download_rows(
            handed,
            top * pitch + 4 * left,
            pitch,
            rows.map(|row| bytemuck::cast_slice_mut(&mut row[xs.clone()])),
        )
    }
}
