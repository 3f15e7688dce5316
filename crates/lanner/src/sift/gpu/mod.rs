//! SIFT on a GPU.
//!
//! If the whole pyramid fits, it is one tile and the features stay on the device. Otherwise each pass takes two
//! octaves in tiles, and leaves the start of the next pass, a sixteenth of the area, on the host.

mod features;
pub mod layout;
mod pyramid;
pub mod registry;
pub mod unread;

use std::ops::Range;

use lanner_gpu::Job;

use self::features::Selection;
use self::layout::place_of_mark;
use self::pyramid::TilePyramid;
use super::found::{self, Found};
use super::tiles::{self, Tile};
use super::{DESCRIPTOR_BYTES, Request};
use crate::array::Shape;
use crate::count::Count;
use crate::{Array, ArrayView, ElementType, Error, Features, Keypoint, Result};

const PASS_OCTAVES: usize = 2;
/// Room for keypoints per pixel of a pass's first octave, before it has to grow. Photos have a third of this or less.
const FIRST_DENSITY: f64 = 1.0 / 200.0;

/// What ends an attempt without features.
enum Setback {
    /// There are this many sites or keypoints per pixel.
    Denser(f64),
    BadPixel,
}

/// What a pass gives.
enum Outcome {
    Whole(Features),
    /// Each tile's features, and the first plane of the next pass, which is empty after the last.
    Tiles {
        features: Vec<Vec<Found>>,
        next_octave: usize,
        next_start: Array,
    },
}

type Attempt<T> = lanner_gpu::Result<std::result::Result<T, Setback>>;

/// Some octaves, and the tiles that they are made in.
struct Pass<'a> {
    request: &'a Request<'a>,
    /// The input for octave 0, and otherwise the first plane.
    source: ArrayView<'a>,
    octaves: Range<usize>,
    tiles: Vec<Tile>,
    density: f64,
}

pub fn run(job: &mut Job, request: &Request) -> Result<Features> {
    let (mut first, mut start, mut found, mut density) = (0, None::<Array>, Vec::new(), FIRST_DENSITY);
    while first < request.scales.octaves {
        let source = start.as_ref().map_or(request.image, Array::view);
        let attempt = job.retry_smaller(|job| {
            let pass = Pass::plan(job, request, source, first, density)?;
            if pass.is_whole() { pass.run_whole(job) } else { pass.run_tiles(job) }
        })?;
        match attempt {
            Ok(Outcome::Whole(features)) => return Ok(features),
            Ok(Outcome::Tiles { features, next_octave, next_start }) => {
                found.extend(features);
                (start, first) = (Some(next_start), next_octave);
            }
            Err(Setback::Denser(seen)) => density = 1.5 * seen,
            Err(Setback::BadPixel) => {
                return request.on_host(|_| Err(Error::Device("the GPU refused a pixel that the host accepts".into())));
            }
        }
    }
    found::collect(request, found)
}

impl<'a> Pass<'a> {
    /// All remaining octaves in one tile if that fits, and otherwise the fewest tiles that do.
    fn plan(
        job: &Job,
        request: &'a Request,
        source: ArrayView<'a>,
        first: usize,
        density: f64,
    ) -> lanner_gpu::Result<Self> {
        let (scales, size) = (request.scales, request.scales.size(first));
        let mut pass =
            Self { request, source, octaves: first..scales.octaves, tiles: Tile::grid(size, [1, 1], 0, 1), density };
        let mut counts = [1, 1];
        loop {
            let largest = pass.tiles.iter().max_by_key(|tile| tile.size().iter().product::<usize>());
            let Err(error) = job.check_fits(&pass.sizes(job, largest.expect("an octave has a tile"))) else {
                return Ok(pass);
            };
            pass.octaves.end = scales.octaves.min(first + PASS_OCTAVES);
            let margin = scales.margin(first, pass.octaves.len());
            counts = Tile::finer(size, counts, margin).ok_or(error)?;
            pass.tiles = Tile::grid(size, counts, margin, 1 << PASS_OCTAVES);
        }
    }

    /// Whether one tile gives the final result.
    fn is_whole(&self) -> bool {
        let needs_host = self.request.given.is_some() || self.request.options.spread;
        self.tiles.len() == 1 && self.octaves == (0..self.request.scales.octaves) && !needs_host
    }

    /// The keypoints that a tile has room for. Given ones are described in batches of this many.
    fn capacity(&self, tile: &Tile) -> usize {
        (tile.size().iter().product::<usize>() as f64 * self.density) as usize + 256
    }

    fn selection(&self) -> Selection<'a> {
        let (mask, limit) = (self.request.options.mask, self.request.strongest());
        // Tiles cannot see the whole mask, and without it they cannot tell which features are the strongest.
        if self.is_whole() {
            Selection { mask, limit }
        } else {
            Selection { mask: None, limit: limit.filter(|_| mask.is_none()) }
        }
    }

    fn sizes(&self, job: &Job, tile: &Tile) -> Vec<usize> {
        let pyramid = TilePyramid::sizes(job, self.request, self.source, &self.octaves, tile, self.is_whole());
        [&pyramid[..], &features::sizes(job, self.request, &self.octaves, tile, self.capacity(tile), &self.selection())]
            .concat()
    }

    /// Reserves a tile's memory and records the making of its planes.
    fn begin(&self, job: &mut Job, tile: &Tile) -> lanner_gpu::Result<TilePyramid> {
        job.reserve(&self.sizes(job, tile))?;
        TilePyramid::build(job, self.request, self.source, &self.octaves, tile, self.is_whole())
    }

    fn run_whole(&self, job: &mut Job) -> Attempt<Outcome> {
        let tile = &self.tiles[0];
        let pyramid = self.begin(job, tile)?;
        let detected =
            features::detect(job, self.request, &pyramid, tile, self.capacity(tile), &self.selection(), 0.0..1.0)?;
        Ok(detected.map(|detected| Outcome::Whole(detected.resident(job.gpu(), detected.count))))
    }

    fn run_tiles(&self, job: &mut Job) -> Attempt<Outcome> {
        let (scales, mut found) = (self.request.scales, Vec::new());
        let assigned = self.request.given.map(|given| tiles::assign(given, scales, self.octaves.clone(), &self.tiles));
        let [next_width, next_height] =
            if self.octaves.end < scales.octaves { scales.size(self.octaves.end) } else { [0, 0] };
        let mut next_start = Array::zeros(Shape::plane(next_width, next_height, ElementType::F32));
        let Range { start: begun, end: ended } = scales.share(self.octaves.clone());
        let share = |tiles: usize| begun + (ended - begun) * tiles as f64 / self.tiles.len() as f64;
        for (index, tile) in self.tiles.iter().enumerate() {
            let (pyramid, step) = (self.begin(job, tile)?, share(index)..share(index + 1));
            let features = match (self.request.given, &assigned) {
                (Some(given), Some(assigned)) => {
                    self.describe_tile(job, &pyramid, tile, given, &assigned[index], step)?
                }
                _ => self.detect_in_tile(job, &pyramid, tile, step)?,
            };
            match features {
                Ok(features) => found.push(features),
                Err(setback) => return Ok(Err(setback)),
            }
            if next_width > 0 {
                pyramid.read_next_start(job, tile, next_start.values_mut(), next_width)?;
            }
        }
        Ok(Ok(Outcome::Tiles { features: found, next_octave: self.octaves.end, next_start }))
    }

    fn detect_in_tile(
        &self,
        job: &mut Job,
        pyramid: &TilePyramid,
        tile: &Tile,
        step: Range<f64>,
    ) -> Attempt<Vec<Found>> {
        let detected =
            match features::detect(job, self.request, pyramid, tile, self.capacity(tile), &self.selection(), step)? {
                Ok(detected) => detected,
                Err(setback) => return Ok(Err(setback)),
            };
        let marks = job.read_vec(&detected.marks, detected.count)?.into_iter();
        let keypoints = job.read_vec(&detected.keypoints, detected.count)?;
        let descriptors = job.read_vec(&detected.descriptors, detected.count)?;
        let features = marks.zip(keypoints).zip(descriptors).map(|((mark, keypoint), descriptor)| {
            let (step, layer, y, x) = place_of_mark(&pyramid.layout, mark);
            let [left, top] = tile.halved(step as usize).window.map(|range| range.start);
            let order = [self.octaves.start + step as usize, layer as usize, top + y as usize, left + x as usize];
            Found { order, keypoint, descriptor }
        });
        Ok(Ok(features.collect()))
    }

    fn describe_tile(
        &self,
        job: &mut Job,
        pyramid: &TilePyramid,
        tile: &Tile,
        given: &[Keypoint],
        indices: &[usize],
        step: Range<f64>,
    ) -> Attempt<Vec<Found>> {
        job.begin_step(step);
        if pyramid.read_status(job)?[registry::STATUS_BAD_PIXEL] != 0 {
            return Ok(Err(Setback::BadPixel));
        }
        let capacity = self.capacity(tile);
        let [keypoints, descriptors] =
            job.allocate_each([size_of::<Keypoint>(), DESCRIPTOR_BYTES].map(|bytes| capacity * bytes))?;
        let mut found = Vec::with_capacity(indices.len());
        for batch in indices.chunks(capacity) {
            job.upload(&keypoints, bytemuck::cast_slice(&batch.iter().map(|&index| given[index]).collect::<Vec<_>>()))?;
            features::describe(job, self.request, pyramid, &keypoints, Count::of(0..batch.len(), None), &descriptors)?;
            let described = batch.iter().zip(job.read_vec(&descriptors, batch.len())?);
            found.extend(described.map(|(&index, descriptor)| Found {
                order: [index, 0, 0, 0],
                keypoint: given[index],
                descriptor,
            }));
        }
        Ok(Ok(found))
    }
}
