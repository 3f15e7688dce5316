//! What ORB and SURF do alike on every device: load a tile, find its sites, choose among them on the host, and describe
//! those. If the image is one tile, its features stay on the device.

use std::ops::Range;

use lanner_gpu::{Error, Failure, Result};

use super::selection::{Selection, is_unmasked, nearest_pixel};
use super::tile::Tile;
use super::{Features, Keypoint};
use crate::array::Shape;
use crate::device::Job;
use crate::device::cpu::CpuJob;
use crate::{Array, Device, Metric};

/// Keeps indices within 32 bits.
const MAX_TILE_PIXELS: usize = 1 << 27;

/// A keypoint that is not yet described.
#[derive(Clone, Copy, Default)]
pub struct Site {
    /// Its place in the result.
    pub order: u64,
    /// A detected one has no angle yet.
    pub keypoint: Keypoint,
    pub level: u8,
    /// FAST's score, or the sign of the Laplacian.
    pub score: i16,
}

impl Site {
    pub fn order_of(level: usize, x: usize, y: usize) -> u64 {
        (level as u64) << 48 | (y as u64) << 24 | x as u64
    }
}

pub enum Stop {
    /// A tile needs room for this many sites.
    Crowded(usize),
    Runtime(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Runtime(error)
    }
}

impl Failure for Stop {
    fn runtime(&self) -> Option<&Error> {
        if let Self::Runtime(error) = self { Some(error) } else { None }
    }
}

pub type Attempt<T> = std::result::Result<T, Stop>;

/// The host's part of a detector, for one image.
pub trait Method {
    const NAME: &str;
    const HAS_LAPLACIANS: bool;

    fn selection(&self) -> &Selection<'_>;
    /// Of one descriptor.
    fn descriptor(&self) -> (Shape, Metric);
    /// How far from its site a feature may read the image.
    fn margin(&self) -> usize;
    /// The sites that a GPU should have room for in so many pixels.
    fn room(&self, pixels: usize) -> usize;
    /// Drops some of a tile's sites, if that cannot change the choice among all.
    fn shortlist(&self, sites: &mut Vec<Site>);
    /// The indices to keep among ordered, unmasked sites.
    fn choose(&self, sites: &[Site]) -> Vec<usize>;

    fn keep_chosen(&self, sites: &mut Vec<Site>) {
        if self.selection().limit.is_some() {
            let chosen = self.choose(sites);
            chosen.iter().enumerate().for_each(|(place, &index)| sites[place] = sites[index]);
            sites.truncate(chosen.len());
        }
    }
}

/// A detector on one kind of device. `room` is for the sites of a tile.
pub trait Stages<J>: Method {
    type Loaded;

    /// The buffers that a tile needs.
    fn sizes(&self, job: &J, tile: &Tile, room: usize) -> Vec<usize>;
    fn load(&self, job: &mut J, tile: &Tile, room: usize) -> Result<Self::Loaded>;
    /// The sites in the tile's core, in their order.
    fn detect(&self, job: &mut J, loaded: &Self::Loaded) -> Attempt<Vec<Site>>;
    /// Unless the sites are given, it finds their angles too.
    fn describe(&self, job: &mut J, loaded: &Self::Loaded, sites: &[Site], are_given: bool) -> Attempt<Features>;
}

trait Worker {
    fn check_fits(&self, sizes: &[usize]) -> Result<()>;
    fn begin_step(&mut self, step: Range<f64>);
}

macro_rules! worker {
    ($job:ty) => {
        impl Worker for $job {
            fn check_fits(&self, sizes: &[usize]) -> Result<()> {
                self.check_fits(sizes)
            }

            fn begin_step(&mut self, step: Range<f64>) {
                self.begin_step(step);
            }
        }
    };
}
worker!(CpuJob<'_>);
worker!(lanner_gpu::Job<'_>);

/// `given` are described in their order. Their angles are from 0 to 360.
pub fn run<M>(device: &Device, method: &M, given: Option<&[Site]>) -> crate::Result<Features>
where
    M: for<'j> Stages<CpuJob<'j>> + for<'j> Stages<lanner_gpu::Job<'j>>,
{
    let (mut job, mut pipeline) = (device.job(M::NAME)?, Pipeline { method, given, density: 0.0 });
    loop {
        let attempt = match &mut job {
            Job::Cpu(job) => pipeline.attempt(job),
            Job::Gpu(job) => job.retry_smaller(|job| pipeline.attempt(job)),
        };
        match attempt {
            Ok(features) => return Ok(job.report(1.0).map(|()| features)?),
            Err(Stop::Runtime(error)) => return Err(error.into()),
            // Launches that are still recorded would hold on to their memory.
            Err(Stop::Crowded(_)) => {
                if let Job::Gpu(job) = &mut job {
                    job.finish()?;
                }
            }
        }
    }
}

/// Sites for keypoints that a caller gives.
pub fn given_sites(keypoints: &[Keypoint], level_of: impl Fn(f32) -> u8) -> Vec<Site> {
    let site = |(order, keypoint): (u64, &Keypoint)| {
        let keypoint = Keypoint { angle: keypoint.angle.rem_euclid(360.0), ..*keypoint };
        Site { order, keypoint, level: level_of(keypoint.size), score: 0 }
    };
    (0..).zip(keypoints).map(site).collect()
}

struct Pipeline<'a, M> {
    method: &'a M,
    given: Option<&'a [Site]>,
    /// Sites for each pixel of the most crowded tile so far, with room to spare.
    density: f64,
}

impl<M: Method> Pipeline<'_, M> {
    fn room(&self, tile: &Tile) -> usize {
        let pixels = tile.core[0].len() * tile.core[1].len();
        self.method.room(pixels).max((pixels as f64 * self.density) as usize)
    }

    /// The fewest tiles that fit.
    fn plan<J: Worker>(&self, job: &J) -> Result<Vec<Tile>>
    where
        M: Stages<J>,
    {
        let (size, margin, mut counts) = (self.method.selection().size, self.method.margin(), [1, 1]);
        loop {
            let tiles = Tile::grid(size, counts, margin, 1);
            // The largest goes first, so that an error states its needs.
            let largest = tiles.iter().max_by_key(|tile| tile.size().iter().product::<usize>());
            let fits = largest.into_iter().chain(&tiles).try_for_each(|tile| match tile.size().iter().product() {
                needed if needed > MAX_TILE_PIXELS => Err(Error::OutOfMemory { needed, allowed: MAX_TILE_PIXELS }),
                _ => job.check_fits(&self.method.sizes(job, tile, self.room(tile))),
            });
            match fits {
                Ok(()) => return Ok(tiles),
                Err(error) => counts = Tile::finer(size, counts, margin.max(32)).ok_or(error)?,
            }
        }
    }

    fn attempt<J: Worker>(&mut self, job: &mut J) -> Attempt<Features>
    where
        M: Stages<J>,
    {
        let (method, tiles) = (self.method, self.plan(job)?);
        let mut assigned = vec![Vec::new(); tiles.len()];
        for site in self.given.unwrap_or_default() {
            assigned[Tile::owner(&tiles, nearest_pixel(&site.keypoint, method.selection().size))].push(*site);
        }
        let (mut all_sites, mut parts) = (Vec::new(), Vec::new());
        for (index, (tile, given)) in tiles.iter().zip(assigned).enumerate() {
            let share = |part: f64| (index as f64 + part) / tiles.len() as f64;
            let (sites, mut features) =
                self.run_tile(job, tile, given, tiles.len() == 1, share).inspect_err(|stop| {
                    if let Stop::Crowded(count) = stop {
                        self.density = 1.25 * (count + 1) as f64 / (tile.core[0].len() * tile.core[1].len()) as f64;
                    }
                })?;
            if tiles.len() == 1 {
                features.laplacians = self.laplacians(sites.iter());
                return Ok(features);
            }
            all_sites.extend(sites.into_iter().zip(0..).map(|(site, row)| (site, index, row)));
            parts.push((features.keypoints.into_host()?, features.descriptors.into_host()?));
        }

        // Each tile is a sorted run.
        all_sites.sort_by_key(|entry| entry.0.order);
        if self.given.is_none() && method.selection().limit.is_some() {
            let kept = method.choose(&all_sites.iter().map(|entry| entry.0).collect::<Vec<_>>());
            all_sites = kept.into_iter().map(|index| all_sites[index]).collect();
        }
        let (shape, metric) = method.descriptor();
        let rows = parts.iter().map(|part| part.1.view().rows()).collect::<Result<Vec<_>>>()?;
        let descriptors = all_sites.iter().map(|&(_, part, row)| rows[part].row(row));
        Ok(Features {
            keypoints: all_sites.iter().map(|&(_, part, row)| parts[part].0[row]).collect::<Vec<_>>().into(),
            descriptors: Array::join(Shape { height: all_sites.len(), ..shape }, descriptors),
            metric,
            laplacians: self.laplacians(all_sites.iter().map(|entry| &entry.0)),
        })
    }

    fn run_tile<J: Worker>(
        &self,
        job: &mut J,
        tile: &Tile,
        mut sites: Vec<Site>,
        is_whole: bool,
        share: impl Fn(f64) -> f64,
    ) -> Attempt<(Vec<Site>, Features)>
    where
        M: Stages<J>,
    {
        let method = self.method;
        job.begin_step(share(0.0)..share(0.2));
        let loaded = method.load(job, tile, self.room(tile))?;
        if self.given.is_none() {
            job.begin_step(share(0.2)..share(0.6));
            sites = method.detect(job, &loaded)?;
            if let Some(mask) = method.selection().mask_rows()? {
                sites.retain(|site| is_unmasked(Some(&mask), site.keypoint.x, site.keypoint.y));
            }
            if is_whole {
                method.keep_chosen(&mut sites);
            } else {
                method.shortlist(&mut sites);
            }
        }
        job.begin_step(share(0.6)..share(0.99));
        let features = method.describe(job, &loaded, &sites, self.given.is_some())?;
        Ok((sites, features))
    }

    fn laplacians<'s>(&self, sites: impl Iterator<Item = &'s Site>) -> Option<Vec<i8>> {
        (M::HAS_LAPLACIANS && self.given.is_none()).then(|| sites.map(|site| site.score as i8).collect())
    }
}

/// Describes sites on the CPU. `describe` fills the rows of some, and may set their keypoints' angles.
pub fn describe_on_cpu<T: bytemuck::Pod + Send>(
    job: &mut CpuJob,
    method: &impl Method,
    sites: &[Site],
    describe: impl Fn(&[Site], &mut [Keypoint], &mut [T]) + Sync,
) -> Result<Features> {
    const TASK_SITES: usize = 64;
    let (shape, metric) = method.descriptor();
    let mut keypoints: Vec<_> = sites.iter().map(|site| site.keypoint).collect();
    let mut descriptors = Array::zeros(Shape { height: sites.len(), ..shape });
    let outputs = keypoints.chunks_mut(TASK_SITES).zip(descriptors.values_mut().chunks_mut(TASK_SITES * shape.width));
    job.map(sites.chunks(TASK_SITES).zip(outputs), |(sites, (keypoints, rows))| describe(sites, keypoints, rows))?;
    Ok(Features { keypoints: keypoints.into(), descriptors, metric, laplacians: None })
}
