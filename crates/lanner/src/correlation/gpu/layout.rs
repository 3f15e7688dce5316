//! Cuts the result into parts whose buffers fit the memory limit.

use std::ops::Range;

use lanner_gpu::{Buffer, Job, Result, footprint};

use super::plan::{Engine, Plan};
use super::registry::{BEST_SCORES, STATUS_WORDS};
use super::weights::Weights;
use crate::correlation::request::{Request, Target};
use crate::parts::parts;

/// Keeps indices within 32 bits and scratch modest. Parts that are copied are smaller, so that copies overlap work.
const MAX_PART: usize = 1 << 25;
const MAX_COPIED_PART: usize = 1 << 22;
/// Sums of columns take no more than this beyond the FFT's scratch, which they share.
const COLUMN_BYTES: usize = 32 << 20;

/// A rectangle of the result, or of the image.
pub type Area = [Range<usize>; 2];

/// Where the parts' scores are written.
#[derive(Clone, Copy, PartialEq)]
pub enum Map {
    /// Into the whole result, which stays on the device.
    Whole,
    /// Into buffers that take turns at being downloaded.
    Copied,
    /// Into one that is searched for its best.
    Searched,
}

#[derive(Clone, Copy)]
pub struct Layout {
    pub plan: Plan,
    pub map: Map,
    pub is_in_place: bool,
    part: [usize; 2],
}

pub struct Buffers {
    /// Pixels and results of two parts in turn.
    pub staging: [Buffer; 2],
    pub maps: [Buffer; 2],
    pub candidates: [Buffer; 2],
    pub energies: Buffer,
    /// Sums of columns, and later the FFT's points.
    pub scratch: Buffer,
    /// Exact or precise sums.
    pub sums: Buffer,
    pub status: Buffer,
}

impl Layout {
    /// The plan follows from the limit alone, so that its rounding does not depend on other calls, unless they leave no
    /// room for it. The parts follow from what is free.
    pub fn new(job: &Job, request: &Request, target: &Target) -> Result<Self> {
        let (gpu, mut refusal) = (job.gpu(), None);
        let is_in_place = request.image.on(gpu).is_some() && request.image.shape.bytes() < 1 << 32;
        let maps: &[Map] = match target {
            Target::Host(_) => &[Map::Copied],
            Target::Anywhere(_) => &[Map::Whole, Map::Copied],
            Target::Best(_) => &[Map::Searched],
        };
        let plans = Plan::candidates(request, gpu.adapter().target);
        let least = |plan: Plan, map, is_in_place| Self {
            plan,
            map,
            is_in_place,
            part: [0, 1].map(|axis| plan.granule()[axis].min(request.size[axis])),
        };
        let bytes = |layout: Self| layout.all_sizes(request, true).into_iter().map(footprint).sum::<usize>();
        let is_modest = |&plan: &Plan| bytes(least(plan, Map::Copied, false)) <= gpu.memory_limit();
        let smallest = || plans.iter().copied().min_by_key(|&plan| bytes(least(plan, Map::Copied, false)));
        for plan in plans.iter().copied().filter(is_modest).chain(std::iter::once_with(smallest).flatten()) {
            let prepares = Weights::recall(job, request, &plan).is_none();
            for layout in maps.iter().map(|&map| least(plan, map, is_in_place)) {
                match job.check_fits(&layout.all_sizes(request, prepares)) {
                    Ok(()) => return Ok(layout.grown(job, request, prepares)),
                    Err(error) => refusal = Some(error),
                }
            }
        }
        Err(refusal.expect("there is a plan"))
    }

    /// The largest even parts that fit. The side that is longest beside the pattern is cut first.
    fn grown(self, job: &Job, request: &Request, prepares: bool) -> Self {
        let (granule, granules, mut counts) = (self.plan.granule(), self.plan.granules(request.size), [1, 1]);
        let most = if self.is_in_place && self.map != Map::Copied { MAX_PART } else { MAX_COPIED_PART };
        loop {
            let spans = [0, 1].map(|axis| granules[axis].div_ceil(counts[axis]));
            let part = [0, 1].map(|axis| (spans[axis] * granule[axis]).min(request.size[axis]));
            let layout = Self { part, ..self };
            let is_short = part[0] * part[1] * request.shape().channels <= most
                && layout.reach()[0] * layout.reach()[1] <= 2 * MAX_PART;
            if spans == [1, 1] || (is_short && job.check_fits(&layout.all_sizes(request, prepares)).is_ok()) {
                return layout;
            }
            // Long rows are copied more quickly.
            let ratio = |axis: usize| {
                if spans[axis] > 1 {
                    part[axis] as f64 / (request.pattern.size()[axis] + [256, 16][axis]) as f64
                } else {
                    0.0
                }
            };
            let axis = usize::from(ratio(1) > ratio(0));
            counts[axis] += counts[axis].div_ceil(4);
        }
    }

    /// The pixels that a part reads.
    fn reach(&self) -> [usize; 2] {
        let Plan { block, blocks, .. } = self.plan;
        [0, 1].map(|axis| self.part[axis].next_multiple_of(self.plan.granule()[axis]) + block[axis] * blocks[axis] - 1)
    }

    pub fn parts(&self, request: &Request) -> Vec<Area> {
        let rows = parts(0..request.size[1], self.part[1]);
        rows.flat_map(|ys| parts(0..request.size[0], self.part[0]).map(move |xs| [xs, ys.clone()])).collect()
    }

    /// Those of a part's pixels that lie in the image.
    pub fn window(&self, request: &Request, part: &Area) -> Area {
        let image = [request.image.width(), request.image.height()];
        [0, 1].map(|axis| {
            let inside = |place: usize| place.saturating_sub(request.lead[axis]).min(image[axis]);
            inside(part[axis].start)..inside(part[axis].start + self.reach()[axis])
        })
    }

    /// Bytes for each sum of a column.
    pub fn column_bytes(request: &Request) -> usize {
        if request.image.shape.element.bytes() == 1 { 8 } else { 16 }
    }

    fn sizes(&self, request: &Request) -> [usize; 10] {
        let (plan, image, results) = (&self.plan, request.image.shape, self.part[0] * self.part[1]);
        let (reach, turns) = (self.reach(), usize::from(self.part != request.size));
        let window = reach[0].min(image.width) * reach[1].min(image.height) * image.pixel_bytes();
        let staging = if self.is_in_place { 0 } else { window.next_multiple_of(4) };
        let map =
            if self.map == Map::Whole { request.shape().bytes() } else { results * request.shape().pixel_bytes() };
        let candidates = if self.map == Map::Searched { 8 * results.div_ceil(BEST_SCORES) } else { 0 };
        let column_row = (self.part[0] + request.pattern.size()[0] - 1) * Self::column_bytes(request);
        let has_columns = request.slides() || plan.engine == Engine::Bytes;
        let columns = if has_columns { column_row * self.part[1].min(COLUMN_BYTES.div_ceil(column_row)) } else { 0 };
        let (points, sums) = match &plan.engine {
            Engine::Bytes => (0, 4 * results),
            Engine::Floats => (0, 0),
            Engine::Fft(fft) => {
                let points = 16 * fft.points() * plan.granules(self.part).iter().product::<usize>();
                (points, if fft.is_precise { 8 * results * request.pattern.sums().len() } else { 0 })
            }
        };
        let keeps_energies = request.pattern.method.is_some_and(|method| method.is_normed())
            && (plan.engine != Engine::Bytes || image.channels > 1);
        let second_map = turns * usize::from(self.map == Map::Copied) * map;
        let energies = usize::from(keeps_energies) * 4 * results;
        [
            staging,
            turns * staging,
            map,
            second_map,
            candidates,
            candidates,
            energies,
            points.max(columns),
            sums,
            4 * STATUS_WORDS,
        ]
    }

    fn all_sizes(&self, request: &Request, prepares: bool) -> Vec<usize> {
        let weights = prepares.then(|| Weights::sizes(request, &self.plan));
        self.sizes(request).into_iter().chain(weights.into_iter().flatten()).collect()
    }

    /// Also reserves room for the weights if it `prepares` them.
    pub fn allocate(&self, job: &mut Job, request: &Request, prepares: bool) -> Result<Buffers> {
        job.reserve(&self.all_sizes(request, prepares))?;
        let [pixels, next_pixels, map, next_map, found, next_found, energies, scratch, sums, status] =
            job.allocate_each(self.sizes(request))?;
        let maps = if self.map == Map::Copied { [map, next_map] } else { [map.clone(), map] };
        Ok(Buffers {
            staging: [pixels, next_pixels],
            maps,
            candidates: [found, next_found],
            energies,
            scratch,
            sums,
            status,
        })
    }
}
