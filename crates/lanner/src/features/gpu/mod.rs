//! What all detectors do alike on a GPU: plan tiles, choose among their sites, and bring the features together.
//!
//! A detector only records launches. If the image is one tile, its features stay on the device.

pub mod input;
pub mod list;
mod plan;
pub mod registry;
mod tiles;
pub mod whole;

use std::ops::Range;

use lanner_gpu::{Buffer, Error, Job, Result};

use self::input::Input;
use self::list::List;
use self::plan::{Memory, Plan};
use super::Keypoint;
use super::call::{Attempt, Call, Outcome, Stop};
use super::leaders::Leaders;
use super::site::{Place, Site};
use super::tile::{Area, Tile};
use crate::ArrayView;
use crate::count::Count;

/// A detector, for one image or for a part of its scales.
pub trait Stages: Sync {
    /// Where a tile lies in the detector's buffers.
    type Layout: Sync;
    const RECORD_WORDS: usize;

    fn call(&self) -> &Call<'_>;
    /// What the tiles read in place of the image, if they are not the first of the call.
    fn later_source(&self) -> Option<ArrayView<'_>> {
        None
    }
    /// Of what is cut into tiles.
    fn size(&self) -> [usize; 2] {
        self.call().selection.size
    }
    /// How far from its site a feature may read, and what the tiles' edges must be multiples of.
    fn margin_and_alignment(&self) -> (usize, usize);
    /// The sites that a core of so many pixels has room for at first.
    fn room(&self, pixels: usize) -> usize;
    /// Of the list.
    fn groups(&self) -> usize {
        1
    }
    /// Fails if the kernels could not reach all of the tile.
    fn lay_out(&self, tile: &Tile, capacity: usize) -> Result<(Self::Layout, Needs)>;
    /// For each tile, the indices of the given sites that it describes.
    fn assign(&self, tiles: &[Tile]) -> Vec<Vec<usize>> {
        self.call().assign(tiles)
    }

    /// Records making what the later stages read.
    fn load(&self, job: &mut Job, work: &TileWork<Self::Layout>) -> Result<()>;
    /// Records filling the list with the unmasked sites in the tile's core.
    fn detect(&self, job: &mut Job, work: &TileWork<Self::Layout>) -> Result<()>;
    /// Records describing keypoints. Unless they are given or have them, it finds their angles too.
    fn describe(&self, job: &mut Job, work: &TileWork<Self::Layout>, output: &Output, count: Count) -> Result<()>;
    /// Takes to the host what a finished tile hands on to later ones.
    fn take_handed(&self, _job: &mut Job, _layout: &Self::Layout, _handed: &Buffer) -> Result<()> {
        Ok(())
    }
}

pub struct Needs {
    /// Of the source.
    pub area: Area,
    /// Bytes of the detector's own buffers, and of what it hands on.
    pub scratch: Vec<usize>,
    pub handed: usize,
}

/// A tile with its buffers.
pub struct TileWork<'p, L> {
    pub layout: &'p L,
    pub source: Input,
    pub mask: Input,
    /// Of the sizes that it needs. They have what the tile before has left in them.
    scratch: Vec<Buffer>,
    pub is_first: bool,
    pub handed: Buffer,
    pub list: List,
}

impl<L> TileWork<'_, L> {
    pub fn scratch<const N: usize>(&self) -> &[Buffer; N] {
        self.scratch.first_chunk().expect("a detector has the buffers that it needs")
    }
}

/// Room for `count` features.
pub struct Output {
    pub count: usize,
    pub places: Buffer,
    pub keypoints: Buffer,
    pub descriptors: Buffer,
}

impl Output {
    fn sizes(call: &Call, count: usize) -> [usize; 3] {
        [size_of::<Place>(), size_of::<Keypoint>(), call.row.bytes()].map(|bytes| bytes * count)
    }

    fn allocate(job: &mut Job, memory: &mut Memory, call: &Call, count: usize) -> Result<Self> {
        let [places, keypoints, descriptors] = memory.take_each(job, Self::sizes(call, count))?;
        Ok(Self { count, places, keypoints, descriptors })
    }

    /// Records describing sites from the host.
    fn describe<S: Stages>(
        &self,
        job: &mut Job,
        stages: &S,
        work: &TileWork<S::Layout>,
        sites: impl Iterator<Item = Site>,
    ) -> Result<()> {
        let (places, keypoints): (Vec<_>, Vec<_>) = sites.map(|site| (site.place, site.keypoint)).unzip();
        job.upload(&self.places, bytemuck::cast_slice(&places))?;
        job.upload(&self.keypoints, bytemuck::cast_slice(&keypoints))?;
        stages.describe(job, work, self, Count::of(0..places.len(), None))
    }
}

pub fn check_addressable(needed: usize, allowed: usize) -> Result<()> {
    if needed > allowed { Err(Error::OutOfMemory { needed, allowed }) } else { Ok(()) }
}

/// What the passes of a call have learnt about its image.
pub struct Pipeline {
    /// Features for each pixel of the most crowded tile, with room to spare.
    density: f64,
    leaders: Leaders,
    /// The bytes that the last pass has had.
    block: Option<usize>,
}

impl Pipeline {
    pub fn new(call: &Call) -> Self {
        Self { density: 0.0, block: None, leaders: Leaders::new(&call.selection) }
    }

    /// `step` is its part of the call.
    pub fn run(&mut self, job: &mut Job, stages: &impl Stages, step: Range<f64>) -> Attempt<Outcome> {
        loop {
            let mut pixels = 1;
            let attempt = job.retry_smaller(|job| {
                let (plan, mut leaders) = (Plan::new(job, stages, self.density, self.block)?, self.leaders.clone());
                pixels = plan.pixels;
                if plan.is_whole {
                    return whole::run(job, &plan).map(Outcome::Whole);
                }
                let blocks = tiles::run(job, &plan, &mut leaders, step.clone())?;
                (self.leaders, self.block) = (leaders, plan.block());
                Ok(Outcome::Tiles(blocks))
            });
            let Err(Stop::Crowded(count)) = attempt else { return attempt };
            self.density = 1.5 * count as f64 / pixels as f64;
        }
    }
}
