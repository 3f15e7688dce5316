//! With no ranges: the peaks of the exact score map, which is made in tiles.

use std::sync::OnceLock;

use fearless_simd::Level;
use lanner_gpu::{Error, Work};

use super::cutout::Cutout;
use super::gpu::registry::{FIND_PEAKS, PEAK_SCORES, PeakArgs, THREADS};
use crate::array::{Rows, Shape};
use crate::correlation::MAX_MAGNITUDE;
use crate::count::read_list;
use crate::device::Job;
use crate::features::tile::{Tile, pixels};
use crate::parts::parts;
use crate::{Array, ArrayView, Device, ElementType, Result, Template, TemplateOptions};

/// Scores in a tile, if the memory limit allows.
const TILE_SCORES: usize = 1 << 24;
const TASK_SCORES: usize = 1 << 17;

/// The pixel of the scene under the template's first, and the score.
pub type Peak = ([usize; 2], f32);

pub struct Mapper {
    cutout: Cutout,
    /// For scenes of the template's type, and for the others, which are compared as floats.
    templates: [OnceLock<Template>; 2],
}

fn gray_floats(image: ArrayView) -> Result<Array> {
    let (rows, width) = (image.rows()?, image.width());
    Ok(Array::build(Shape::plane(width, image.height(), ElementType::F32), |values: &mut [f32]| {
        values.chunks_exact_mut(width).enumerate().for_each(|(y, row)| rows.read_gray(Level::new(), 0, y, row));
    }))
}

impl Mapper {
    pub fn new(cutout: Cutout) -> Self {
        Self { cutout, templates: Default::default() }
    }

    fn template(&self, in_floats: bool) -> Result<&Template> {
        let (slot, [width, height]) = (&self.templates[usize::from(in_floats)], self.cutout.size());
        if let Some(template) = slot.get() {
            return Ok(template);
        }
        let mask = self.cutout.mask.as_ref().map(|mask| ArrayView::new(mask, width, height)).transpose()?;
        let floats = in_floats.then(|| gray_floats(self.cutout.gray.view())).transpose()?;
        let pixels = floats.as_ref().unwrap_or(&self.cutout.gray);
        let template = Template::new(pixels, &TemplateOptions { mask, ..Default::default() })?;
        Ok(slot.get_or_init(|| template))
    }

    /// Tiles round differently, so each also gives the peaks just beyond its core, and none is lost between two.
    /// `nearest` is the scene, or a copy of it on the device.
    pub fn peaks(&self, device: &Device, scene: ArrayView, nearest: ArrayView, min_score: f32) -> Result<Vec<Peak>> {
        let in_floats = scene.element_type() != self.cutout.gray.view().element_type();
        let (template, [wide, high]) = (self.template(in_floats)?, self.cutout.size());
        let size = template.output_size([scene.width(), scene.height()])?;
        let allowed = (device.memory_limit() / 24).min(TILE_SCORES.max(4 * wide * high));
        let tiles = Tile::fewest(size, 2, 1, |tiles| match pixels(&Tile::largest(&tiles).window) {
            needed if needed > allowed => Err(Error::OutOfMemory { needed, allowed }),
            _ => Ok(tiles),
        })?;
        let mut peaks = Vec::new();
        for (index, Tile { window: [xs, ys], .. }) in tiles.iter().enumerate() {
            let share = |index: usize| index as f64 / tiles.len() as f64;
            let part = device.for_part("find", share(index)..share(index + 1));
            let window =
                || scene.rows().map(|rows| rows.window(xs.start, ys.start, xs.len() + wide - 1, ys.len() + high - 1));
            let scores = match (in_floats, scene.channels()) {
                (false, 1) if tiles.len() == 1 => template.scores(&part, nearest),
                (false, 1) => template.scores(&part, window()?.view()),
                (false, _) => template.scores(&part, &window()?.view().to_gray()?),
                (true, _) => template.scores(&part, &gray_floats(window()?.view())?),
            };
            // The map's only complaint can be of a pixel, which it counts from the tile's corner.
            let scores = scores.map_err(|error| match error {
                crate::Error::InvalidInput(_) => scene.beyond("scene", MAX_MAGNITUDE),
                other => other,
            })?;
            let found = peaks_in(
                &mut device.for_part("find", share(index + 1)..share(index + 1)).job("find")?,
                &scores,
                min_score,
            )?;
            let is_inner = |at: usize, range: &std::ops::Range<usize>, side: usize| {
                (at > range.start || at == 0) && (at + 1 < range.end || at + 1 == side)
            };
            let placed = found.into_iter().map(|([x, y], score)| ([xs.start + x, ys.start + y], score));
            peaks.extend(placed.filter(|([x, y], _)| is_inner(*x, xs, size[0]) && is_inner(*y, ys, size[1])));
        }
        Ok(peaks)
    }
}

/// The scores of at least `min_score` that are above their neighbours. Of equal neighbours the first is a peak.
fn peaks_in(job: &mut Job, map: &Array, min_score: f32) -> lanner_gpu::Result<Vec<Peak>> {
    let (width, height) = (map.view().width(), map.view().height());
    if let Job::Gpu(job) = job
        && let Some(scores) = map.view().on(job.gpu())
        && let capacity = width.div_ceil(2) * height.div_ceil(2)
        && job.reserve(&[8 * (1 + capacity)]).is_ok()
    {
        let (list, args) =
            (job.allocate(8 * (1 + capacity))?, PeakArgs { width: width as u32, height: height as u32, min_score });
        job.fill(&list.slice(0..4), 0)?;
        let work = Work::new(
            (width * height).div_ceil((PEAK_SCORES * THREADS) as usize),
            (PEAK_SCORES * THREADS * 30) as usize,
        );
        // SAFETY: the kernel clamps its reads to the map, and no two peaks are neighbours, so the list holds all.
        unsafe { job.launch(&FIND_PEAKS, [scores, &list], &args, work)? };
        let peaks = read_list::<[u32; 2]>(job, &list, capacity, 512)?.expect("the list holds all peaks");
        let peak = |[index, score]: [u32; 2]| ([index as usize % width, index as usize / width], f32::from_bits(score));
        return Ok(peaks.into_iter().map(peak).collect());
    }
    let rows = map.view().rows()?;
    let band = |ys: std::ops::Range<usize>| ys.flat_map(|y| peaks_in_row(rows, y, min_score)).collect::<Vec<_>>();
    Ok(job.map(parts(0..height, TASK_SCORES.div_ceil(width)), band)?.concat())
}

fn peaks_in_row(map: Rows<'_>, y: usize, min_score: f32) -> impl Iterator<Item = Peak> {
    let (row, Shape { width, height, .. }) = (map.row::<f32>(y), map.shape);
    let is_peak = move |&x: &usize| {
        let is_below =
            |v: usize, u: usize| map.row::<f32>(v)[u] < row[x] || (map.row::<f32>(v)[u] == row[x] && (v, u) >= (y, x));
        let around = |at: usize, side: usize| at.saturating_sub(1)..side.min(at + 2);
        row[x] >= min_score && around(y, height).all(|v| around(x, width).all(|u| is_below(v, u)))
    };
    // Without an early exit the common case is vectorised.
    let has_any =
        move |xs: &std::ops::Range<usize>| row[xs.clone()].iter().fold(false, |any, &score| any | (score >= min_score));
    parts(0..width, 64).filter(has_any).flatten().filter(is_peak).map(move |x| ([x, y], row[x]))
}
