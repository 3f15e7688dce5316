//! ORB on the CPU. All threads share each step, in bands of rows or runs of sites.

mod corners;
mod describe;

use fearless_simd::dispatch;
use lanner_gpu::Result;

use self::describe::Describer;
use super::levels::Parts;
use super::{OrbScore, Request};
use crate::array::{Rows, Shape};
use crate::device::cpu::CpuJob;
use crate::features::call::Call;
use crate::features::cpu::Stages;
use crate::features::leaders::Tags;
use crate::features::selection::is_unmasked;
use crate::features::site::{Place, Site};
use crate::features::tile::{Area, Tile, pixels};
use crate::parts::parts;
use crate::resize::cpu::Resizer;
use crate::{ElementType, Keypoint};

/// Pixels in a task, and the bands whose hopefuls one measures.
const BAND_PIXELS: usize = 1 << 16;
const MEASURED_BANDS: usize = 4;

pub struct Pyramid<'m> {
    parts: Vec<Tile>,
    planes: Vec<Rows<'m>>,
    simd: fearless_simd::Level,
}

impl Request<'_> {
    fn level_bytes(&self, parts: &Parts, level: usize) -> usize {
        if level == self.options.first_level { 0 } else { pixels(&parts.levels[level].window) }
    }

    #[inline(always)]
    fn keypoint_at(&self, place: Place) -> Keypoint {
        let (level, [x, y]) = place.level_and_pixel();
        let scale = self.levels[level].scale;
        let size = self.options.patch_size as f32 * scale;
        Keypoint { x: x as f32 * scale, y: y as f32 * scale, size, angle: 0.0, response: place.tag().into() }
    }
}

fn band_rows(width: usize) -> usize {
    (BAND_PIXELS / width).max(16)
}

fn corner(area: &Area) -> [usize; 2] {
    area.clone().map(|range| range.start)
}

impl Stages for Request<'_> {
    type Loaded<'m> = Pyramid<'m>;

    fn call(&self) -> &Call<'_> {
        &self.call
    }

    fn margin(&self) -> usize {
        self.margin()
    }

    fn needs(&self, tile: &Tile) -> (Area, usize) {
        let parts = Parts::new(self, tile);
        let bytes = (0..self.levels.len()).map(|level| self.level_bytes(&parts, level)).sum();
        (parts.source, bytes)
    }

    fn load<'m>(&self, job: &mut CpuJob, tile: &Tile, gray: Rows<'m>, mut memory: &'m mut [u8]) -> Result<Pyramid<'m>> {
        let (parts, simd_level, mut planes) = (Parts::new(self, tile), job.instructions().level, Vec::new());
        for (index, (level, part)) in self.levels.iter().zip(&parts.levels).enumerate() {
            let own = memory.split_off_mut(..self.level_bytes(&parts, index)).expect("the levels fit");
            let (source, origin) = match level.parent {
                Some(parent) => (planes[parent], corner(&parts.levels[parent].window)),
                None => (gray, corner(&parts.source)),
            };
            let ([xs, ys], [width, height]) = (&part.window, part.size());
            job.map(own.chunks_mut(band_rows(width) * width).zip(bands_of(ys, width)), |(band, ys)| {
                dispatch!(simd_level, simd => {
                    let mut resizer = Resizer::default();
                    resizer.aim(level.axes[0], xs.clone(), origin[0]);
                    for (row, tap) in band.chunks_exact_mut(width).zip(level.axes[1].taps(ys, origin[1])) {
                        row.copy_from_slice(&resizer.row(simd, source, tap)[..width]);
                    }
                })
            })?;
            planes.push(match own {
                [] => gray.window(xs.start - origin[0], ys.start - origin[1], width, height),
                _ => Rows::packed(Shape::plane(width, height, ElementType::U8), own),
            });
        }
        Ok(Pyramid { parts: parts.levels, planes, simd: simd_level })
    }

    fn detect(
        &self,
        job: &mut CpuJob,
        Pyramid { parts, planes, simd }: &Pyramid,
        tags: &mut [Tags],
    ) -> Result<Vec<Site>> {
        let (selection, mask) = (&self.call.selection, self.call.selection.mask_rows()?);
        let searched = parts.iter().map(Tile::local_core).enumerate().filter(|(_, [xs, _])| !xs.is_empty());
        let bands =
            searched.flat_map(|(level, [xs, ys])| bands_of(&ys, xs.len()).map(move |ys| (level, [xs.clone(), ys])));
        let found = job.map(bands, |(level, area)| {
            let corners = dispatch!(*simd, simd => corners::find(simd, planes[level], &area, self.threshold()));
            let [left, top] = corner(&parts[level].window);
            let places = corners.into_iter().map(|([x, y], score)| Place::new(level, [left + x, top + y], score));
            let places: Vec<_> = places.filter(|&place| is_unmasked(mask.as_ref(), &self.keypoint_at(place))).collect();
            (level, Tags::of(places.iter().copied()), places)
        })?;
        found.iter().for_each(|(level, own, _)| tags[*level].add(own));
        let admits: Vec<_> =
            tags.iter().zip(&selection.quotas).map(|(tags, quota)| tags.admission(quota.hopefuls)).collect();
        let sites = job.map(found.chunks(MEASURED_BANDS), |bands| {
            let mut sites = Vec::new();
            dispatch!(*simd, simd => for &(level, _, ref places) in bands {
                let [left, top] = corner(&parts[level].window);
                for &place in places.iter().filter(|&&place| admits[level](place)) {
                    let (mut keypoint, (_, [x, y])) = (self.keypoint_at(place), place.level_and_pixel());
                    if self.options.score == OrbScore::Harris {
                        keypoint.response = corners::measure(simd, planes[level], x - left, y - top);
                    }
                    sites.push(Site { place, keypoint });
                }
            });
            sites
        })?;
        Ok(sites.concat())
    }

    fn describer(
        &self,
        Pyramid { parts, planes, simd }: &Self::Loaded<'_>,
    ) -> impl Fn(&[Site], &mut [Keypoint], &mut [u8]) + Sync {
        let describer = Describer::new(self);
        move |sites, keypoints, rows| {
            dispatch!(*simd, _ => {
                let mut patch = describer.patch();
                for ((site, keypoint), row) in sites.iter().zip(keypoints).zip(rows.as_chunks_mut().0) {
                    let (level, pixel) = site.place.level_and_pixel();
                    describer.cut(&mut patch, planes[level], &parts[level], self.levels[level].size, pixel);
                    if self.call.given.is_none() {
                        keypoint.angle = describer.angle(&patch);
                    }
                    *row = describer.describe(&mut patch, keypoint.angle);
                }
            })
        }
    }
}

fn bands_of(rows: &std::ops::Range<usize>, width: usize) -> impl Iterator<Item = std::ops::Range<usize>> + use<> {
    parts(rows.clone(), band_rows(width))
}
