//! SIFT on the CPU. Each octave is cut into tiles, and a tile streams from top to bottom through rings of rows that
//! stay in the cache. Only the first plane of each later octave is stored whole.
//!
//! All octaves are one list of tasks, so that no thread sleeps between them. A tile waits only for those under it.

mod blur;
mod describe;
mod detect;
mod gradient;
mod leaders;
mod orient;
mod rings;

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use parking_lot::Mutex;

use self::describe::Describer;
use self::detect::Detector;
use self::leaders::Leaders;
use self::rings::{Rings, Source};
use super::found::{self, Found};
use super::method::{measure, patch_of};
use super::tiles::{self, Tile};
use super::{Request, WHITE};
use crate::array::Rows;
use crate::device::cpu::CpuJob;
use crate::device::latch::Latch;
use crate::features::selection::is_unmasked;
use crate::{Features, Keypoint, Result};

/// Long rows suit the prefetcher and waste little on margins; this much still keeps a task under 50 ms.
const MAX_CORE: [usize; 2] = [2048, 1100];
/// What a row and a task cost beyond their pixels, in pixels.
const ROW_PIXELS: usize = 64;
const TASK_PIXELS: usize = 300;

/// The grid whose slowest thread, margins included, has the least to do.
fn tiles_for(size: [usize; 2], margin: usize, threads: usize) -> Vec<Tile> {
    let least = [0, 1].map(|axis| size[axis].div_ceil(MAX_CORE[axis].max(4 * margin)));
    let more = threads.min(16);
    let grids = (0..more).flat_map(|x| (0..more).map(move |y| [least[0] + x, least[1] + y]));
    let time = |counts: &[usize; 2]| {
        // Later planes need less of the margin, and each row has a fixed cost.
        let side = |axis: usize| size[axis].div_ceil(counts[axis]) + margin * (counts[axis] - 1).min(2) / 2;
        let tasks = counts[0] * counts[1];
        tasks.div_ceil(threads) * (side(0) + ROW_PIXELS) * side(1) + TASK_PIXELS * tasks.min(threads)
    };
    Tile::grid(size, grids.min_by_key(time).unwrap_or(least), margin, 2)
}

pub fn run(job: &mut CpuJob, request: &Request) -> Result<Features> {
    let (scales, level) = (request.scales, job.instructions().level);
    let (image, mask) = (request.image.rows()?, request.selection.mask_rows()?);
    let plan: Vec<_> =
        (0..scales.octaves).map(|o| tiles_for(scales.size(o), scales.margin(o, 1), job.threads())).collect();
    let widest = plan.iter().flatten().map(|tile| tile.size()[0]).max().unwrap_or(0);
    let tasks: Vec<_> =
        (0..).zip(&plan).flat_map(|(octave, tiles)| (0..tiles.len()).map(move |index| (octave, index))).collect();
    let most_tiles = plan.iter().map(Vec::len).max().unwrap_or(0);
    let start_floats = (1..scales.octaves).map(|octave| scales.size(octave).iter().product::<usize>()).sum::<usize>();
    let ring_bytes = Rings::floats(scales, widest) * size_of::<f32>();
    let (starts, mut workers) = job.scratch(&[start_floats * size_of::<f32>()], ring_bytes, most_tiles)?;
    let mut memory = starts[0].values::<f32>();
    let mut free = &mut memory[..];
    let mut rows_of = |octave: usize| {
        let [width, height] = if octave < scales.octaves { scales.size(octave) } else { [0, 0] };
        (0..height).map(|_| Mutex::new(free.split_off_mut(..width).expect("the planes fit"))).collect()
    };
    let next_rows: Vec<Vec<_>> = (1..=scales.octaves).map(&mut rows_of).collect();
    let assigned: Option<Vec<_>> = request
        .given
        .map(|given| (0..).zip(&plan).map(|(o, tiles)| tiles::assign(given, scales, o..o + 1, tiles)).collect());

    let done: Vec<Vec<_>> = plan.iter().map(|tiles| tiles.iter().map(|_| Latch::default()).collect()).collect();
    let (found, leaders) = (Mutex::new(Vec::new()), Leaders::new(request.strongest()));
    job.for_each(tasks.len(), &mut workers, |task, scratch| {
        let (octave, index) = tasks[task];
        let (tile, _opener, mut memory) = (&plan[octave][index], done[octave][index].open_on_drop(), scratch.values());
        let source = if let Some(last) = octave.checked_sub(1) {
            plan[last]
                .iter()
                .zip(&done[last])
                .filter(|(source, _)| source.feeds(tile))
                .for_each(|(_, done)| done.wait());
            Source::Plane(&next_rows[last])
        } else {
            Source::Image { rows: image, gain: WHITE / request.white_level() }
        };
        let mut rings = Rings::new(&mut memory, scales, octave, tile, source, &next_rows[octave]);
        let mut features = dispatch!(level, simd => match (request.given, &assigned) {
            (Some(given), Some(assigned)) => describe_given(simd, request, &mut rings, given, &assigned[octave][index]),
            _ => detect_and_describe(simd, request, &mut rings, tile, mask.as_ref(), &leaders),
        });
        // In runs, they take the one thread that joins all tiles far less time to order.
        features.sort_by_cached_key(Found::rank);
        found.lock().push(features);
    })?;
    found::collect(request, found.into_inner())
}

#[inline(always)]
fn detect_and_describe<S: Simd>(
    simd: S,
    request: &Request,
    rings: &mut Rings,
    tile: &Tile,
    mask: Option<&Rows>,
    leaders: &Leaders,
) -> Vec<Found> {
    let (scales, planes) = (request.scales, rings.planes);
    let (mut detector, mut describer) = (Detector::new(scales, tile), Describer::new(request.options.root));
    let (mut found, mut sites, mut angles) = (Vec::new(), Vec::new(), Vec::new());
    for y in tile.search_area()[1].clone() {
        rings.advance(simd, y);
        detector.search_row(simd, rings.pixels(), &planes, y, &mut sites);
        for site in sites.drain(..) {
            let blob = measure(rings.pixels(), &planes, &scales.criteria, &site);
            if !leaders.admits(blob.response) || !is_unmasked(mask, blob.x, blob.y) {
                continue;
            }
            orient::peak_angles(simd, rings.pixels(), &planes, &site, &blob, &mut angles);
            for angle in angles.drain(..) {
                let keypoint = Keypoint { x: blob.x, y: blob.y, size: blob.size, angle, response: blob.response };
                let patch =
                    patch_of(&planes, blob.x, blob.y, blob.size, angle, scales.patch_radius(scales.layers) as i32);
                let order =
                    [planes.octave as i32, site.layer, planes.top + site.y, planes.left + site.x].map(|v| v as usize);
                found.push(Found {
                    order,
                    keypoint,
                    descriptor: describer.describe(simd, rings.pixels(), &planes, site.layer, &patch),
                });
                leaders.add(blob.response);
            }
        }
    }
    rings.finish(simd);
    found
}

#[inline(always)]
fn describe_given<S: Simd>(
    simd: S,
    request: &Request,
    rings: &mut Rings,
    given: &[Keypoint],
    indices: &[usize],
) -> Vec<Found> {
    let (scales, planes) = (request.scales, rings.planes);
    let (mut describer, mut found, mut indices) = (Describer::new(request.options.root), Vec::new(), indices.to_vec());
    indices.sort_by(|&a, &b| given[a].y.total_cmp(&given[b].y));
    for index in indices {
        let keypoint @ Keypoint { x, y, size, angle, .. } = given[index];
        let patch = patch_of(&planes, x, y, size, angle, scales.patch_radius(scales.layers) as i32);
        rings.advance(simd, patch.y.max(0) as usize);
        let descriptor = describer.describe(simd, rings.pixels(), &planes, scales.place_of(size).1 as i32, &patch);
        found.push(Found { order: [index, 0, 0, 0], keypoint, descriptor });
    }
    rings.finish(simd);
    found
}
