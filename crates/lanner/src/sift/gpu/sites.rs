//! From a tile's planes to its oriented sites.

use std::ops::Range;

use lanner_gpu::{Buffer, Job, Result, Work};

use super::layout::{Pyramid, chunks_of, planes_of};
use super::pyramid::{TilePyramid, layers};
use super::registry::*;
use crate::features::gpu::TileWork;
use crate::features::gpu::list::CHUNK_BYTES;
use crate::sift::Request;
use crate::sift::method::Planes;
use crate::sift::scales::ScaleSpace;

/// A cube of `orient` takes up to this many sites, so that few are launched for nothing.
const SITES_PER_CUBE: usize = 4;

/// The bytes of the marks, and of their list.
pub fn sizes(layout: &Pyramid, capacity: usize) -> [usize; 2] {
    let chunks: u32 = (0..layout.octaves).map(|step| chunks_of(layout, step)).sum();
    [chunks as usize * CHUNK_BYTES, 4 * capacity]
}

pub fn find(job: &mut Job, request: &Request, work: &TileWork<TilePyramid>) -> Result<()> {
    let ([pixels, _, marks, sites], list) = (work.scratch(), &work.list);
    mark_sites(job, work.layout, pixels, marks)?;
    list.list_marks(job, marks, sites)?;
    let cubes = list.capacity.div_ceil(SITES_PER_CUBE);
    let arguments = SiteArgs {
        pyramid: work.layout.layout,
        capacity: list.capacity as u32,
        cubes: cubes as u32,
        mask: work.mask.window,
    };
    let orient = Work::new(cubes, SITES_PER_CUBE * (20_000 + 8 * patch_operations(&request.scales) / 25)).at_most();
    // SAFETY: the kernel stops at the capacity. Sites lie inside their planes, and their points are clamped to the mask.
    unsafe {
        job.launch(&SIFT_ORIENT, [pixels, &work.mask.buffer, sites, &list.status(), &list.records], &arguments, orient)
    }
}

/// Sets a bit for each site in the tile's core.
fn mark_sites(
    job: &mut Job,
    TilePyramid { layout, tile }: &TilePyramid,
    pixels: &Buffer,
    marks: &Buffer,
) -> Result<()> {
    job.fill(marks, 0)?;
    let (criteria, mut first_byte) = (layout.criteria, 0);
    for step in 0..layout.octaves {
        let (planes, tile) = (planes_of(layout, step), tile.halved(step as usize));
        let area = |[x, y]: [Range<usize>; 2]| Area {
            left: x.start as i32,
            top: y.start as i32,
            right: x.end as i32,
            bottom: y.end as i32,
        };
        let (search, core) = (area(tile.search_area()), area(tile.local_core()));
        let pixels = layers(pixels, &planes, 0..criteria.layers as usize + 3);
        let own_marks = marks.slice(first_byte..first_byte + chunks_of(layout, step) as usize * CHUNK_BYTES);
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
pub fn patch_operations(scales: &ScaleSpace) -> usize {
    200 * scales.patch_radius(scales.layers.div_ceil(2)).pow(2)
}
