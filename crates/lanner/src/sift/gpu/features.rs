//! From a tile's planes to its keypoints and descriptors.

use std::ops::Range;
use std::sync::Arc;

use lanner_gpu::{Buffer, Gpu, Job, Result, Work};

use super::layout::{CHUNK_STRIDE, chunks_of, planes_of};
use super::pyramid::{TilePyramid, is_addressable, layout_of};
use super::registry::*;
use super::{Attempt, Setback};
use crate::array::Shape;
use crate::count::Count;
use crate::sift::method::Planes;
use crate::sift::tiles::Tile;
use crate::sift::{DESCRIPTOR_BYTES, Request};
use crate::{ArrayView, ElementType, Features, Keypoint, Metric};

/// Bytes for each keypoint in the output: the keypoint, its descriptor, and its site's mark.
const OUTPUT_BYTES: [usize; 3] = [size_of::<Keypoint>(), DESCRIPTOR_BYTES, 4];
const CHUNK_BYTES: usize = 4 * CHUNK_STRIDE as usize;
/// A cube of `orient` takes up to this many sites, so that few are launched for nothing.
const SITES_PER_CUBE: usize = 4;

/// Which features the device should keep.
pub struct Selection<'a> {
    pub mask: Option<ArrayView<'a>>,
    pub limit: Option<usize>,
}

pub struct Detected {
    pub count: usize,
    pub keypoints: Buffer,
    pub descriptors: Buffer,
    pub marks: Buffer,
}

impl Detected {
    /// The first `count` rows.
    pub fn resident(&self, gpu: &Arc<Gpu>, count: usize) -> Features {
        let row = Shape::plane(DESCRIPTOR_BYTES, 1, ElementType::U8);
        Features::resident(gpu, [self.keypoints.clone(), self.descriptors.clone()], count, (row, Metric::L2))
    }
}

/// The bytes of the marks, the sites, their records, the histograms and the tallies.
fn scratch_sizes(layout: &super::layout::Pyramid, capacity: usize) -> [usize; 5] {
    let chunks: u32 = (0..layout.octaves).map(|step| chunks_of(layout, step)).sum();
    let tallies = 2 * capacity.div_ceil(THREADS as usize);
    [
        chunks as usize * CHUNK_BYTES,
        4 * capacity,
        4 * RECORD_WORDS * capacity,
        4 * 256 * RANK_PASSES as usize,
        4 * tallies,
    ]
}

/// All that [`detect`] may allocate.
pub fn sizes(
    job: &Job,
    request: &Request,
    octaves: &Range<usize>,
    tile: &Tile,
    capacity: usize,
    selection: &Selection,
) -> Vec<usize> {
    let scratch = is_addressable(request, tile).then(|| scratch_sizes(&layout_of(request, octaves, tile), capacity));
    let mask = selection.mask.map(|mask| mask.upload_bytes(job.gpu()));
    scratch.into_iter().flatten().chain(OUTPUT_BYTES.map(|bytes| bytes * capacity)).chain(mask).collect()
}

/// Detects and describes. The host reads only the counts, in between, to size the output exactly.
pub fn detect(
    job: &mut Job,
    request: &Request,
    pyramid: &TilePyramid,
    tile: &Tile,
    capacity: usize,
    selection: &Selection,
    step: Range<f64>,
) -> Attempt<Detected> {
    let middle = step.start + 0.8 * (step.end - step.start);
    job.begin_step(step.start..middle);
    let sites = Sites::find(job, request, pyramid, tile, capacity, selection)?;
    let counts = match sites.room.check(&pyramid.read_status(job)?) {
        Ok(counts) => counts,
        Err(setback) => return Ok(Err(setback)),
    };
    job.begin_step(middle..step.end);
    sites.describe(job, request, pyramid, Some(counts)).map(Ok)
}

/// What a tile has room for.
#[derive(Clone, Copy)]
pub struct Room {
    select: SelectArgs,
    pixels: usize,
}

#[derive(Clone, Copy)]
pub struct Counts {
    sites: usize,
    pub keypoints: usize,
}

impl Room {
    pub fn check(&self, status: &[u32]) -> std::result::Result<Counts, Setback> {
        let [sites, keypoints] = [status[STATUS_SITES], status[STATUS_KEYPOINTS].min(self.select.limit)];
        if status[STATUS_BAD_PIXEL] != 0 {
            return Err(Setback::BadPixel);
        }
        if sites.max(keypoints) > self.select.capacity {
            return Err(Setback::Denser(f64::from(sites.max(keypoints)) / self.pixels as f64));
        }
        Ok(Counts { sites: sites as usize, keypoints: keypoints as usize })
    }
}

/// The sites of a tile, oriented and ranked.
pub struct Sites {
    pub room: Room,
    /// The sites, their records, the histograms and the tallies.
    buffers: [Buffer; 4],
}

fn selecting(sites: usize) -> Work {
    Work::new(sites.div_ceil(THREADS as usize), 256 * 600 + sites / 16).at_most()
}

impl Sites {
    /// Only records the launches.
    pub fn find(
        job: &mut Job,
        request: &Request,
        pyramid: &TilePyramid,
        tile: &Tile,
        capacity: usize,
        selection: &Selection,
    ) -> Result<Self> {
        let [marks, sites, records, histograms, tallies] =
            job.allocate_each(scratch_sizes(&pyramid.layout, capacity))?;
        let mask = selection.mask.map_or(Ok(sites.unused()), |mask| mask.bind(job))?;
        let status = &pyramid.status;
        mark_sites(job, pyramid, tile, &marks)?;

        let (chunks, cubes) = (marks.bytes() / CHUNK_BYTES, capacity.div_ceil(SITES_PER_CUBE));
        let mask_width = selection.mask.map_or(0, |mask| mask.width() as u32);
        let list = SiteArgs { pyramid: pyramid.layout, capacity: capacity as u32, cubes: chunks as u32, mask_width };
        let orient = Work::new(cubes, SITES_PER_CUBE * (20_000 + 8 * patch_operations(request) / 25)).at_most();
        // SAFETY: both kernels stop at the capacity. Sites lie inside their planes, and their points inside the mask.
        unsafe {
            job.launch(
                &SIFT_LIST,
                [&marks, &sites, status],
                &list,
                Work::new(chunks, 256 * 250 + 4 * chunks).at_most(),
            )?;
            job.launch(
                &SIFT_ORIENT,
                [&pyramid.pixels, &mask, &sites, status, &records],
                &SiteArgs { cubes: cubes as u32, ..list },
                orient,
            )?;
        }

        let limit = selection.limit.filter(|&limit| limit < capacity);
        let mut select =
            SelectArgs { capacity: capacity as u32, limit: limit.map_or(u32::MAX, |limit| limit as u32), passes: 0 };
        if limit.is_some() {
            job.fill(&histograms, 0)?;
            for _ in 0..RANK_PASSES {
                // SAFETY: the kernel reads only listed sites, and there is a histogram for each pass.
                unsafe { job.launch(&SIFT_RANK, [&records, status, &histograms], &select, selecting(capacity))? };
                select.passes += 1;
            }
        }
        // SAFETY: as above, and there are two tallies for each cube.
        unsafe { job.launch(&SIFT_TALLY, [&records, status, &histograms, &tallies], &select, selecting(capacity))? };

        Ok(Self {
            room: Room { select, pixels: tile.size().iter().product() },
            buffers: [sites, records, histograms, tallies],
        })
    }

    /// Without `counts`, the output has as many rows as there is room for.
    pub fn describe(
        &self,
        job: &mut Job,
        request: &Request,
        pyramid: &TilePyramid,
        counts: Option<Counts>,
    ) -> Result<Detected> {
        let (select, [sites, records, histograms, tallies]) = (&self.room.select, &self.buffers);
        let most = Counts { sites: select.capacity as usize, keypoints: select.capacity.min(select.limit) as usize };
        let Counts { sites: site_count, keypoints: count } = counts.unwrap_or(most);
        let [keypoints, descriptors, marks] = job.allocate_each(OUTPUT_BYTES.map(|bytes| bytes * count))?;
        let buffers = [records, sites, &pyramid.status, histograms, tallies, &keypoints, &marks];
        // SAFETY: the kernel writes the keypoints that the tallies have counted, up to the limit and the capacity.
        unsafe { job.launch(&SIFT_EMIT, buffers, select, selecting(site_count))? };
        let rows = Count::of(0..count, counts.is_none().then_some(&pyramid.status));
        describe(job, request, pyramid, &keypoints, rows, &descriptors)?;
        job.finish()?;
        Ok(Detected { count, keypoints, descriptors, marks })
    }
}

/// Sets a bit for each site in the tile's core.
fn mark_sites(job: &mut Job, pyramid: &TilePyramid, tile: &Tile, marks: &Buffer) -> Result<()> {
    job.fill(marks, 0)?;
    let (criteria, mut first_byte) = (pyramid.layout.criteria, 0);
    for step in 0..pyramid.layout.octaves {
        let (planes, tile) = (planes_of(&pyramid.layout, step), tile.halved(step as usize));
        let area = |[x, y]: [Range<usize>; 2]| Area {
            left: x.start as i32,
            top: y.start as i32,
            right: x.end as i32,
            bottom: y.end as i32,
        };
        let (search, core) = (area(tile.search_area()), area(tile.local_core()));
        let pixels = pyramid.layers(&planes, 0..criteria.layers as usize + 3);
        let own_marks = marks.slice(first_byte..first_byte + chunks_of(&pyramid.layout, step) as usize * CHUNK_BYTES);
        first_byte += own_marks.bytes();
        let cubes = (planes.width as u32).div_ceil(DETECT_COLUMNS) * (planes.height as u32).div_ceil(DETECT_ROWS);
        let work = Work::new(cubes as usize, (DETECT_COLUMNS * DETECT_ROWS) as usize * 50 * criteria.layers as usize);
        let arguments = DetectArgs { planes: Planes { start: 0, ..planes }, criteria, search, core };
        // SAFETY: the search area and every walk keep clear of the planes' borders, and each pixel has a bit.
        unsafe { job.launch(&SIFT_DETECT, [&pixels, &pixels, &own_marks], &arguments, work.at_most())? };
    }
    Ok(())
}

/// Instructions for a patch of middling size.
fn patch_operations(request: &Request) -> usize {
    200 * request.scales.patch_radius(request.scales.layers.div_ceil(2)).pow(2)
}

/// Records describing the first `count` keypoints.
pub fn describe(
    job: &mut Job,
    request: &Request,
    pyramid: &TilePyramid,
    keypoints: &Buffer,
    count: Count,
    descriptors: &Buffer,
) -> Result<()> {
    let max_radius = request.scales.patch_radius(request.scales.layers) as i32;
    let arguments =
        DescribeArgs { pyramid: pyramid.layout, keypoints: count, max_radius, is_root: request.options.root.into() };
    let work = Work::new(count.most as usize, 40_000 + patch_operations(request)).at_most();
    // SAFETY: both lists hold `count` entries, and the kernel clamps each keypoint's plane and patch to the pyramid.
    unsafe { job.launch(&SIFT_DESCRIBE, [&pyramid.pixels, keypoints, &pyramid.status, descriptors], &arguments, work) }
}
