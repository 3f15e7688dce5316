//! SIFT on the CPU. Each octave is cut into tiles, and a tile streams from top to bottom through rings of rows that
//! stay in the cache. Only the first plane of each later octave is stored.
//!
//! All octaves of a wave are one list of tasks, so that no thread sleeps between them. A tile waits only for those under it.

mod blur;
mod describe;
mod detect;
mod gradient;
mod orient;
mod rings;
mod sweep;

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use parking_lot::Mutex;

use self::describe::Describer;
use self::detect::Detector;
use self::rings::{Rings, Source, Start};
use self::sweep::Sweep;
use super::method::{level_at, measure, patch_of};
use super::{DESCRIPTOR_BYTES, Request, WHITE, tiles};
use crate::Keypoint;
use crate::array::Rows;
use crate::device::cpu::CpuJob;
use crate::device::latch::Latch;
use crate::features::call::{Attempt, Call, Outcome};
use crate::features::cpu::check_exposure;
use crate::features::found::Block;
use crate::features::leaders::Leaders;
use crate::features::selection::is_unmasked;
use crate::features::site::{Place, Site};
use crate::features::tile::Tile;

struct Found {
    /// Or a given keypoint's index. A site's features stay in their order.
    place: Place,
    keypoint: Keypoint,
    descriptor: [u8; DESCRIPTOR_BYTES],
}

pub fn run(job: &mut CpuJob, request: &Request) -> Attempt<Outcome> {
    let (Request { call, scales, .. }, level) = (request, job.instructions().level);
    let (image, mask, sweep) = (call.image.rows()?, call.selection.mask_rows()?, Sweep::fit(job, scales)?);
    job.begin_step(0.0..0.0);
    check_exposure(job, call)?;
    let most_tiles = sweep.waves.iter().flatten().map(|strip| strip.tiles.len()).max().unwrap_or(0);
    let (planes, mut workers) = job.scratch(&[sweep.plane_bytes()], sweep.ring_bytes, most_tiles)?;
    let mut memory = planes[0].values::<f32>();
    let mut free = &mut memory[..];
    let starts: Vec<_> = sweep.held[1..].iter().map(|&size| Start::new(&mut free, size)).collect();
    let assigned = sweep.assign(call.given.iter().flatten().map(|site| tiles::place_of(&site.keypoint, scales)));

    let done: Vec<_> = sweep.tiles.iter().map(|_| Latch::default()).collect();
    // What the leaders rule out depends on timing, but never includes a feature of the result.
    let (blocks, leaders) = (Mutex::new(Vec::new()), Mutex::new(Leaders::new(&call.selection)));
    for (number, wave) in sweep.waves.iter().enumerate() {
        let tasks: Vec<_> =
            wave.iter().flat_map(|strip| strip.tiles.clone().map(|index| (strip.octave, index))).collect();
        let share = |waves: usize| 0.99 * waves as f64 / sweep.waves.len() as f64;
        job.begin_step(share(number)..share(number + 1));
        job.try_for_each(tasks.len(), &mut workers, |task, scratch| {
            let (octave, index) = tasks[task];
            let (tile, _opener, mut memory) = (&sweep.tiles[index], done[index].open_on_drop(), scratch.values());
            let under = wave.iter().filter(|strip| strip.octave + 1 == octave).flat_map(|strip| strip.tiles.clone());
            under.filter(|&source| sweep.tiles[source].feeds(tile)).for_each(|source| done[source].wait());
            let source = match octave.checked_sub(1) {
                Some(last) => Source::Plane(&starts[last]),
                None => Source::Image { rows: image, gain: WHITE / call.white(), level },
            };
            let mut rings = Rings::new(&mut memory, scales, octave, tile, source, starts.get(octave));
            let found = dispatch!(level, simd => match &call.given {
                Some(given) => describe_given(simd, request, &mut rings, given, &assigned[index]),
                None => detect_and_describe(simd, request, &mut rings, tile, mask.as_ref(), &leaders),
            });
            in_order(call, &found).map(|block| blocks.lock().push(block))
        })?;
    }
    Ok(Outcome::Tiles(blocks.into_inner()))
}

fn in_order(call: &Call, found: &[Found]) -> lanner_gpu::Result<Block> {
    let (mut block, mut ordered) = (Block::new(call, found.len())?, Vec::from_iter(found));
    ordered.sort_by_key(|one| one.place);
    let run = block.add_run(found.len());
    for (index, (one, row)) in ordered.into_iter().zip(run.descriptors.as_chunks_mut().0).enumerate() {
        (run.places[index], run.keypoints[index], *row) = (one.place, one.keypoint, one.descriptor);
    }
    Ok(block)
}

#[inline(always)]
fn detect_and_describe<S: Simd>(
    simd: S,
    request: &Request,
    rings: &mut Rings,
    tile: &Tile,
    mask: Option<&Rows>,
    leaders: &Mutex<Leaders>,
) -> Vec<Found> {
    let (scales, planes) = (&request.scales, rings.planes);
    let (mut detector, mut describer) = (Detector::new(scales, tile), Describer::new(request.options.root));
    let (mut found, mut sites, mut angles) = (Vec::new(), Vec::new(), Vec::new());
    let is_limited = leaders.lock().is_limited();
    for y in tile.search_area()[1].clone() {
        rings.advance(simd, y);
        detector.search_row(simd, rings.pixels(), &planes, y, &mut sites);
        for site in sites.drain(..) {
            let blob = measure(rings.pixels(), &planes, &scales.criteria, &site);
            let point = Keypoint { x: blob.x, y: blob.y, size: blob.size, angle: 0.0, response: blob.response };
            if (is_limited && !leaders.lock().admits(blob.response)) || !is_unmasked(mask, &point) {
                continue;
            }
            orient::peak_angles(simd, rings.pixels(), &planes, &site, &blob, &mut angles);
            for angle in angles.drain(..) {
                let keypoint = Keypoint { angle, ..point };
                let patch =
                    patch_of(&planes, blob.x, blob.y, blob.size, angle, scales.patch_radius(scales.layers) as i32);
                let pixel = [planes.left + site.x, planes.top + site.y].map(|place| place as usize);
                found.push(Found {
                    place: Place::new(level_at(planes.octave, site.layer) as usize, pixel, 0),
                    keypoint,
                    descriptor: describer.describe(simd, rings.pixels(), &planes, site.layer, &patch),
                });
                if is_limited {
                    leaders.lock().add(blob.response);
                }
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
    given: &[Site],
    indices: &[usize],
) -> Vec<Found> {
    let (scales, planes) = (&request.scales, rings.planes);
    let (mut describer, mut found, mut indices) = (Describer::new(request.options.root), Vec::new(), indices.to_vec());
    indices.sort_by(|&a, &b| given[a].keypoint.y.total_cmp(&given[b].keypoint.y));
    for index in indices {
        let keypoint @ Keypoint { x, y, size, angle, .. } = given[index].keypoint;
        let patch = patch_of(&planes, x, y, size, angle, scales.patch_radius(scales.layers) as i32);
        rings.advance(simd, patch.y.max(0) as usize);
        let descriptor = describer.describe(simd, rings.pixels(), &planes, scales.place_of(size).1 as i32, &patch);
        found.push(Found { place: Place(index as u64), keypoint, descriptor });
    }
    rings.finish(simd);
    found
}
