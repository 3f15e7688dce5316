//! ORB on the CPU. All threads share each step, in bands of rows or runs of sites.

mod corners;
mod describe;

use fearless_simd::dispatch;
use lanner_gpu::Result;

use self::describe::Describer;
use super::levels::Parts;
use super::{OrbScore, Request};
use crate::array::{Rows, Shape};
use crate::device::cpu::{CpuJob, Scratch};
use crate::features::pipeline::{Attempt, Method, Site, Stages, describe_on_cpu};
use crate::features::selection::is_unmasked;
use crate::features::tile::Tile;
use crate::parts::parts;
use crate::resize::cpu::Resizer;
use crate::{ElementType, Features};

/// Pixels and sites in a task.
const BAND_PIXELS: usize = 1 << 16;
const RUN_SITES: usize = 512;

pub struct Pyramid {
    parts: Parts,
    /// The levels but for the image itself, one after another.
    memory: Scratch,
}

impl Request<'_> {
    fn level_bytes(&self, parts: &Parts, level: usize) -> usize {
        if level == self.options.first_level { 0 } else { parts.levels[level].size().iter().product() }
    }

    fn level_rows<'r>(&self, image: Rows<'r>, part: &Tile, bytes: &'r [u8]) -> Rows<'r> {
        let ([width, height], [xs, ys]) = (part.size(), &part.window);
        if bytes.is_empty() {
            return image.window(xs.start, ys.start, width, height);
        }
        Rows::packed(Shape::plane(width, height, ElementType::U8), bytes)
    }

    fn planes<'r>(&'r self, parts: &Parts, mut memory: &'r [u8]) -> Result<Vec<Rows<'r>>> {
        let image = self.image.rows()?;
        let plane = |(level, part)| {
            self.level_rows(image, part, memory.split_off(..self.level_bytes(parts, level)).expect("the levels fit"))
        };
        Ok(parts.levels.iter().enumerate().map(plane).collect())
    }
}

fn band_rows(width: usize) -> usize {
    (BAND_PIXELS / width).max(16)
}

impl Stages<CpuJob<'_>> for Request<'_> {
    type Loaded = Pyramid;

    fn sizes(&self, _: &CpuJob, tile: &Tile, _: usize) -> Vec<usize> {
        let parts = Parts::new(self, tile);
        vec![(0..self.levels.len()).map(|level| self.level_bytes(&parts, level)).sum()]
    }

    fn load(&self, job: &mut CpuJob, tile: &Tile, room: usize) -> Result<Pyramid> {
        let (parts, image, simd_level) = (Parts::new(self, tile), self.image.rows()?, job.instructions().level);
        let memory = job.scratch(&self.sizes(job, tile, room), 0, 1)?.0.remove(0);
        let mut bytes = memory.values::<u8>();
        let (mut free, mut planes) = (&mut bytes[..], Vec::new());
        for (index, (level, part)) in self.levels.iter().zip(&parts.levels).enumerate() {
            let own = free.split_off_mut(..self.level_bytes(&parts, index)).expect("the levels fit");
            let origin = |parent: usize| parts.levels[parent].window.clone().map(|range| range.start);
            let (source, origin) = level.parent.map_or((image, [0, 0]), |parent| (planes[parent], origin(parent)));
            let ([xs, ys], width) = (&part.window, part.size()[0]);
            job.map(own.chunks_mut(band_rows(width) * width).zip(bands_of(ys, width)), |(band, ys)| {
                dispatch!(simd_level, simd => {
                    let mut resizer = Resizer::default();
                    resizer.aim(level.axes[0], xs.clone(), origin[0]);
                    for (row, tap) in band.chunks_exact_mut(width).zip(level.axes[1].taps(ys, origin[1])) {
                        row.copy_from_slice(&resizer.row(simd, source, tap)[..width]);
                    }
                })
            })?;
            planes.push(self.level_rows(image, part, own));
        }
        drop(bytes);
        Ok(Pyramid { parts, memory })
    }

    fn detect(&self, job: &mut CpuJob, Pyramid { parts, memory }: &Pyramid) -> Attempt<Vec<Site>> {
        let (bytes, simd_level, mask) = (memory.values(), job.instructions().level, self.selection.mask_rows()?);
        let (planes, cores) = (self.planes(parts, &bytes)?, parts.levels.iter().map(Tile::local_core).enumerate());
        let searched = cores.filter(|(_, [xs, _])| !xs.is_empty());
        let bands =
            searched.flat_map(|(level, [xs, ys])| bands_of(&ys, xs.len()).map(move |ys| (level, [xs.clone(), ys])));
        let found = job.map(bands, |(level, area)| {
            let corners = dispatch!(simd_level, simd => corners::find(simd, planes[level], &area, self.threshold()));
            let [left, top] = parts.levels[level].window.clone().map(|range| range.start);
            let sites =
                corners.into_iter().map(|([x, y], score)| self.site(level, [left + x, top + y], score, score.into()));
            sites.filter(|site| is_unmasked(mask.as_ref(), site.keypoint.x, site.keypoint.y)).collect::<Vec<_>>()
        })?;
        let mut sites = found.concat();
        self.shortlist(&mut sites);
        if self.options.score == OrbScore::Harris {
            job.map(sites.chunks_mut(RUN_SITES), |sites| {
                dispatch!(simd_level, simd => for site in sites {
                    let (level, [x, y]) = (usize::from(site.level), self.pixel_of(site));
                    let [xs, ys] = &parts.levels[level].window;
                    site.keypoint.response = corners::measure(simd, planes[level], x - xs.start, y - ys.start);
                })
            })?;
        }
        Ok(sites)
    }

    fn describe(
        &self,
        job: &mut CpuJob,
        Pyramid { parts, memory }: &Pyramid,
        sites: &[Site],
        are_given: bool,
    ) -> Attempt<Features> {
        let (bytes, simd_level) = (memory.values(), job.instructions().level);
        let (planes, describer) = (self.planes(parts, &bytes)?, Describer::new(self));
        Ok(describe_on_cpu(job, self, sites, |sites, keypoints, rows: &mut [u8]| {
            dispatch!(simd_level, _ => {
                let mut patch = describer.patch();
                for ((site, keypoint), row) in sites.iter().zip(keypoints).zip(rows.as_chunks_mut().0) {
                    let level = usize::from(site.level);
                    describer.cut(&mut patch, planes[level], &parts.levels[level], self.levels[level].size, self.pixel_of(site));
                    if !are_given {
                        keypoint.angle = describer.angle(&patch);
                    }
                    *row = describer.describe(&mut patch, keypoint.angle);
                }
            })
        })?)
    }
}

fn bands_of(rows: &std::ops::Range<usize>, width: usize) -> impl Iterator<Item = std::ops::Range<usize>> + use<> {
    parts(rows.clone(), band_rows(width))
}
