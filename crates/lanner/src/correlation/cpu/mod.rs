//! Correlation on the CPU. A thread takes a tile, or two for the FFT, and keeps it in its cache from the pixels to the
//! scores. Tiles too large or too few for that are taken one at a time, and all threads share each step.

mod boxes;
mod direct;
mod fft;
mod plan;
mod rows;
mod sink;
mod source;
mod transform;

use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;
use parking_lot::Mutex;

use self::direct::Taps;
use self::fft::Spectra;
use self::plan::{Engine, Plan};
use self::rows::{Scorer, Sums};
use self::sink::Sink;
use self::source::Source;
use super::request::{Attempt, Request, Target};
use crate::device::cpu::CpuJob;
use crate::parts::parts;

/// A rectangle of the result.
type Tile = [Range<usize>; 2];

/// Who does a step.
struct Crew<'a, 'j>(Option<&'a mut CpuJob<'j>>);

impl Crew<'_, '_> {
    fn threads(&self) -> usize {
        self.0.as_ref().map_or(1, |job| job.threads())
    }

    /// Enough for all threads to end together.
    fn tasks(&self) -> usize {
        self.0.as_ref().map_or(1, |job| 2 * job.threads())
    }

    fn run<T: Send>(
        &mut self,
        items: impl Iterator<Item = T>,
        task: impl Fn(usize, T) -> Attempt<()> + Sync,
    ) -> Attempt<()> {
        let Some(job) = &mut self.0 else { return items.enumerate().try_for_each(|(index, item)| task(index, item)) };
        let items: Vec<_> = items.map(|item| Mutex::new(Some(item))).collect();
        job.try_for_each(items.len(), &mut vec![(); job.threads()], |index, ()| {
            task(index, items[index].lock().take().expect("a task runs once"))
        })
    }
}

/// Takes `count` values off the front of scratch memory, in whole cache lines.
fn carve<'a, T: Pod>(memory: &mut &'a mut [u8], count: usize) -> &'a mut [T] {
    let bytes = memory.split_off_mut(..(count * size_of::<T>()).next_multiple_of(64)).expect("the plan has room");
    &mut bytemuck::cast_slice_mut(bytes)[..count]
}

enum Weights {
    Taps(Taps),
    Single(Spectra<f32>),
    Double(Spectra<f64>),
}

struct Prepared {
    plan: Plan,
    weights: Weights,
}

pub fn run(job: &mut CpuJob, request: &Request, target: &mut Target) -> Attempt<()> {
    let (plan, pattern) = (Plan::new(request, job.instructions(), job.memory_limit()), request.pattern);
    let [columns, rows] = [0, 1].map(|axis| parts(0..request.size[axis], plan.step[axis]).collect::<Vec<_>>());
    let tiles: Vec<Tile> = rows.iter().flat_map(|ys| columns.iter().map(move |xs| [xs.clone(), ys.clone()])).collect();
    let batches: Vec<_> = tiles.chunks(plan.tiles_at_once()).collect();
    let is_shared = plan.shares_steps(batches.len(), job.threads());
    // The weights are not scratch, as they may outlive the call, but they count against the limit.
    let workers = if is_shared { 1 } else { batches.len() };
    let (_, mut scratch) = job.scratch(&[plan.weight_bytes(request)], plan.batch_bytes(request), workers)?;

    job.begin_step(0.0..0.0);
    let prepared = match pattern.recall(|prepared: &Prepared| prepared.plan == plan) {
        Some(prepared) => prepared,
        None => {
            let (mut memory, level) = (scratch[0].values::<u8>(), job.instructions().level);
            let crew = &mut Crew(is_shared.then_some(&mut *job));
            let weights = match plan.engine {
                Engine::Direct(lanes) => Weights::Taps(Taps::new(pattern, lanes)?),
                Engine::Single => Weights::Single(Spectra::new(crew, level, pattern, plan.size, &mut memory)?),
                Engine::Double => Weights::Double(Spectra::new(crew, level, pattern, plan.size, &mut memory)?),
            };
            Arc::new(Prepared { plan, weights })
        }
    };
    pattern.remember(prepared.clone());

    let (sink, instructions) = (Sink::new(job, request, target, plan.step[0])?, job.instructions());
    let image = request.image.rows()?;
    let run_batch = |crew: &mut Crew, tiles: &[Tile], mut memory: &mut [u8]| {
        let totals = carve(&mut memory, plan.total_values(request));
        (0..image.shape.channels).try_for_each(|channel| {
            let (source, memory) = (Source::new(request, image, channel, instructions.level), &mut *memory);
            let weights = channel.min(pattern.shape().channels - 1);
            let sums: Sums = match &prepared.weights {
                Weights::Taps(taps) => {
                    if taps.are_final
                        && let Some(mut rows) = sink.rows(&tiles[0])
                    {
                        let rows = rows.iter_mut().map(|row| bytemuck::cast_slice_mut(row)).collect();
                        return taps.correlate_into(instructions, &source, weights, &tiles[0], rows, memory);
                    }
                    taps.correlate(instructions, &source, weights, &tiles[0], memory)?
                }
                Weights::Single(spectra) => {
                    Sums::Single(spectra.correlate(crew, &source, weights, tiles, plan.step, memory)?)
                }
                Weights::Double(spectra) => {
                    Sums::Double(spectra.correlate(crew, &source, weights, tiles, plan.step, memory)?)
                }
            };
            let is_final = matches!(&prepared.weights, Weights::Taps(taps) if taps.are_final);
            Scorer::new(request, &source, sums, is_final, &sink).run(crew, tiles, plan.step, totals)
        })
    };
    if is_shared {
        for (index, tiles) in batches.iter().enumerate() {
            job.report(index as f64 / batches.len() as f64)?;
            run_batch(&mut Crew(Some(job)), tiles, &mut scratch[0].values())?;
        }
        return Ok(());
    }
    job.begin_step(0.0..1.0);
    job.try_for_each(batches.len(), &mut scratch, |index, scratch| {
        run_batch(&mut Crew(None), batches[index], &mut scratch.values())
    })
}
