use cubecl::prelude::*;

use super::{fixed_point_product, fixed_point_scale, gradient};
use crate::features::gpu::registry::{RECORD_ANGLES, STATUS_ENDS};
use crate::features::kernels::pixels::is_unmasked;
use crate::features::kernels::write_record;
use crate::features::site::{high_word, low_word};
use crate::sift::gpu::layout::{place_of_mark, planes_of};
use crate::sift::gpu::registry::{ORIENT_THREADS, RECORD_WORDS, SiteArgs};
use crate::sift::method::{Blob, DIRECTIONS, Planes, Site, level_at, measure, peak_angle, row_start, smoothed};

/// Neighbouring pixels mostly hit the same bin. Copies of the histogram keep their votes from waiting in line.
const COPIES: usize = 8;

#[cube]
fn vote(pixels: &[f32], planes: &Planes, site: &Site, blob: &Blob, votes: &[Atomic<u32>]) {
    let left = max(-blob.radius, 1 - site.x);
    let top = max(-blob.radius, 1 - site.y);
    let columns = min(blob.radius, planes.width - 2 - site.x) - left + 1;
    let rows = min(blob.radius, planes.height - 2 - site.y) - top + 1;
    let scale = fixed_point_scale(2.0 - 3.2 / blob.falloff);
    let per_column = 1.0 / columns as f32;
    for sample in range_stepped(UNIT_POS as i32, rows * columns, ORIENT_THREADS as i32) {
        let row = ((sample as f32 + 0.5) * per_column) as i32;
        let dx = left + sample - row * columns;
        let dy = top + row;
        let (length, turns) =
            gradient(pixels, planes, row_start(planes, site.layer, site.y + dy) + (site.x + dx) as usize);
        let weight = (blob.falloff * (dx * dx + dy * dy) as f32).exp();
        let bin = (DIRECTIONS as f32 * turns + (DIRECTIONS as f32 + 0.5)) as usize;
        let wrapped = select(bin >= DIRECTIONS, bin - DIRECTIONS, bin);
        votes[wrapped * COPIES + UNIT_POS as usize % COPIES].fetch_add(fixed_point_product(length, weight * scale));
    }
}

/// A cube measures a site and finds its directions. A masked site gets none.
#[cube]
pub fn orient(
    cube: u32,
    pixels: &[f32],
    mask: &[u32],
    sites: &[u32],
    status: &[u32],
    records: &mut [u32],
    args: &SiteArgs,
) {
    let votes = Shared::<[Atomic<u32>]>::new_slice(DIRECTIONS * COPIES);
    let mut raw = Shared::<[f32]>::new_slice(DIRECTIONS);
    let mut histogram = Shared::<[f32]>::new_slice(DIRECTIONS);
    let mut angles = Shared::<[f32]>::new_slice(DIRECTIONS);
    let bin = UNIT_POS as usize;
    for index in range_stepped(cube, min(status[STATUS_ENDS], args.capacity), args.cubes) {
        for slot in range_stepped(bin, DIRECTIONS * COPIES, ORIENT_THREADS as usize) {
            votes[slot].store(0u32);
        }
        let (step, layer, y, x) = place_of_mark(&args.pyramid, sites[index as usize]);
        let planes = planes_of(&args.pyramid, step);
        let site = Site { layer, x, y };
        let blob = measure(pixels, &planes, &args.pyramid.criteria, &site);
        sync_cube();
        if is_unmasked(mask, &args.mask, blob.x, blob.y) {
            vote(pixels, &planes, &site, &blob, &votes);
        }
        sync_cube();
        if bin < DIRECTIONS {
            let mut sum = 0u32;
            #[unroll]
            for copy in 0..COPIES {
                sum += votes[bin * COPIES + (bin / 4 + copy) % COPIES].load();
            }
            raw[bin] = sum as f32;
        }
        sync_cube();
        if bin < DIRECTIONS {
            histogram[bin] = smoothed(&raw, bin);
        }
        sync_cube();
        if bin < DIRECTIONS {
            let mut highest = f32::new(0.0f32);
            #[unroll]
            for other in 0..DIRECTIONS {
                highest = max(highest, histogram[other]);
            }
            angles[bin] = peak_angle(&histogram, bin, highest);
        }
        sync_cube();
        if bin == 0 {
            let record = index as usize * RECORD_WORDS;
            let mut peaks = 0usize;
            #[unroll]
            for other in 0..DIRECTIONS {
                let angle = angles[other];
                if angle >= 0.0 {
                    records[record + RECORD_ANGLES + peaks] = u32::reinterpret(angle);
                    peaks += 1;
                }
            }
            let low = low_word((planes.left + x) as u32, 0u32);
            let high = high_word(level_at(planes.octave, layer), (planes.top + y) as u32);
            write_record(records, record, low, high, blob.x, blob.y, blob.size, blob.response, peaks as u32);
        }
    }
}
