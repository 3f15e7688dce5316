//! Correlation on a GPU. The result is made in parts. While one is computed, the next one's pixels come in and the last
//! one's results go out.

mod layout;
mod part;
mod passes;
mod plan;
pub mod registry;
mod weights;

use std::sync::Arc;

use bytemuck::Zeroable;
use lanner_gpu::{Buffer, Job, Result, Transfer, Work};

use self::layout::{Area, Buffers, Layout, Map};
use self::part::Part;
use self::plan::Engine;
use self::registry::{BEST_SCORES, BestArgs, CORRELATE_BEST, Delivery, HAS_DOUBT, HAS_MISFIT, STATUS_WORDS, Source};
use self::weights::Weights;
use super::pattern::MAX_MAGNITUDE;
use super::request::{Attempt, Best, NO_BEST, Request, Stop, Target};
use crate::array::Shape;
use crate::{Array, ElementType};

/// A float, and what it lacks.
fn split(value: f64) -> [f32; 2] {
    [value as f32, (value - f64::from(value as f32)) as f32]
}

/// The first channel of packed pixels.
fn source_of(shape: Shape) -> Source {
    Source {
        pitch: (shape.width * shape.channels) as u32,
        stride: shape.channels as u32,
        bytes: shape.element.bytes() as u32,
        width: shape.width as u32,
        height: shape.height as u32,
        ..Zeroable::zeroed()
    }
}

/// Bytes can be neither misfits nor in doubt.
fn has_status(request: &Request) -> bool {
    request.image.element_type() != ElementType::U8
}

pub fn run(job: &mut Job, request: &Request, target: &mut Target) -> Attempt<()> {
    let layout = Layout::new(job, request, target)?;
    let known = Weights::recall(job, request, &layout.plan);
    let buffers = layout.allocate(job, request, known.is_none())?;
    job.begin_step(0.0..0.0);
    if has_status(request) {
        job.fill(&buffers.status, 0)?;
    }
    let weights = known.map_or_else(|| Weights::prepare(job, request, &layout.plan, &buffers).map(Arc::new), Ok)?;
    let stream =
        Stream { request, layout: &layout, buffers: &buffers, weights: &weights, parts: layout.parts(request) };
    match target {
        Target::Anywhere(array) if layout.map == Map::Whole => {
            stream.run(job, |_, _| Ok(()))?;
            **array = Some(Array::resident(request.shape(), job.gpu(), buffers.maps[0].clone()));
        }
        Target::Best(best) => {
            **best = NO_BEST;
            stream.run(job, |job, index| stream.read_best(job, index).map(|found| **best = found.min(**best)))?;
        }
        _ => {
            let values = target.on_host(request.shape(), lanner_gpu::zeroed_vec)?.unwrap_or_default();
            stream.run(job, |job, index| stream.download(job, index, values))?;
        }
    }
    request.pattern.remember(weights);
    Ok(())
}

struct Stream<'a> {
    request: &'a Request<'a>,
    layout: &'a Layout,
    buffers: &'a Buffers,
    weights: &'a Weights,
    parts: Vec<Area>,
}

impl Stream<'_> {
    /// `take(job, index)` copies out a finished part.
    fn run(&self, job: &mut Job, mut take: impl FnMut(&mut Job, usize) -> Result<()> + Send) -> Attempt<()> {
        let (count, has_copies) = (self.parts.len(), !self.layout.is_in_place || self.layout.map != Map::Whole);
        self.upload(job, 0)?;
        for index in 0..count {
            job.begin_step(index as f64 / count as f64..(index + 1) as f64 / count as f64);
            self.record(job, index)?;
            if count > 1 && has_copies {
                let mut copies: Vec<Transfer> = Vec::new();
                if index + 1 < count && !self.layout.is_in_place {
                    copies.push(Box::new(|job| self.upload(job, index + 1)));
                }
                if index > 0 && self.layout.map != Map::Whole {
                    copies.push(Box::new(|job| take(job, index - 1)));
                }
                job.finish_while(copies)?;
            }
            // Looking now and then spares the rest of a run that must be done again.
            if has_status(self.request) && (index + 1 == count || (has_copies && index.is_power_of_two())) {
                match job.read_vec::<u32>(&self.buffers.status, STATUS_WORDS)? {
                    status if status[HAS_MISFIT] != 0 => return Err(Stop::Misfit),
                    status if status[HAS_DOUBT] != 0 => return Err(Stop::Doubt),
                    _ => {}
                }
            }
        }
        if !has_copies {
            job.begin_step(0.0..1.0);
        }
        take(job, count - 1)?;
        Ok(job.finish()?)
    }

    fn upload(&self, job: &mut Job, index: usize) -> Result<()> {
        if self.layout.is_in_place {
            return Ok(());
        }
        let [xs, ys] = self.layout.window(self.request, &self.parts[index]);
        let window = self.request.image.rows()?.window(xs.start, ys.start, xs.len(), ys.len());
        window.upload(job, &self.buffers.staging[index % 2], window.shape.row_bytes())
    }

    fn record(&self, job: &mut Job, index: usize) -> Result<()> {
        let (request, Layout { plan, map, is_in_place, .. }, part) = (self.request, self.layout, &self.parts[index]);
        let (image, [xs, ys]): (&Buffer, Area) = match request.image.on(job.gpu()).filter(|_| *is_in_place) {
            Some(image) => (image, [0..request.image.width(), 0..request.image.height()]),
            None => (&self.buffers.staging[index % 2], self.layout.window(request, part)),
        };
        let source = Source {
            left: part[0].start as i32 - (request.lead[0] + xs.start) as i32,
            top: part[1].start as i32 - (request.lead[1] + ys.start) as i32,
            offset: request.levels.offset,
            gain: request.levels.gain(),
            limit: MAX_MAGNITUDE,
            ..source_of(Shape { width: xs.len(), height: ys.len(), ..request.image.shape })
        };
        let (channels, [width, height]) = (request.shape().channels, part.clone().map(|range| range.len()));
        let (start, pitch) = if *map == Map::Whole {
            (part[1].start * request.size[0] + part[0].start, request.size[0])
        } else {
            (0, width)
        };
        let delivery = Delivery {
            start: (start * channels) as u32,
            pitch: (pitch * channels) as u32,
            stride: channels as u32,
            width: width as u32,
            height: height as u32,
            factor: request.levels.factor(),
            scoring: request.levels.scoring(request.is_precise || plan.engine == Engine::Bytes),
            ..Zeroable::zeroed()
        };
        let (buffers, scores) = (self.buffers, &self.buffers.maps[index % 2]);
        Part { request, plan, weights: self.weights, buffers, image, map: scores, source, delivery }.record(job)?;
        if *map == Map::Searched {
            let args = BestArgs { scores: (width * height) as u32, sign: request.sign() };
            let work = Work::new((width * height).div_ceil(BEST_SCORES), BEST_SCORES * 20);
            // SAFETY: the kernel clamps its reads to the scores, and each cube has a candidate.
            unsafe { job.launch(&CORRELATE_BEST, [scores, &buffers.candidates[index % 2]], &args, work)? };
        }
        Ok(())
    }

    fn read_best(&self, job: &mut Job, index: usize) -> Result<Best> {
        let [xs, ys] = &self.parts[index];
        let candidates =
            job.read_vec::<[u32; 2]>(&self.buffers.candidates[index % 2], (xs.len() * ys.len()).div_ceil(BEST_SCORES))?;
        let [cost, place] = candidates.into_iter().min().expect("a part has a score");
        Ok((cost, ys.start + place as usize / xs.len(), xs.start + place as usize % xs.len()))
    }

    fn download(&self, job: &mut Job, index: usize, values: &mut [f32]) -> Result<()> {
        let ([xs, ys], shape, map) = (&self.parts[index], self.request.shape(), &self.buffers.maps[index % 2]);
        let rows = &mut bytemuck::cast_slice_mut(values)[ys.start * shape.row_bytes()..ys.end * shape.row_bytes()];
        if xs.len() == shape.width {
            return job.read(&mut [(map, rows)]);
        }
        let columns = xs.start * shape.pixel_bytes()..xs.end * shape.pixel_bytes();
        job.download_rows(
            map,
            0,
            columns.len(),
            rows.chunks_exact_mut(shape.row_bytes()).map(|row| &mut row[columns.clone()]),
        )
    }
}
