//! An image in one tile.

use std::sync::Arc;

use lanner_gpu::{Buffer, Gpu, Job, Result};

use super::list::{Tally, TallyWords};
use super::plan::{Memory, Plan};
use super::{Output, Stages, TileWork};
use crate::array::Shape;
use crate::count::Count;
use crate::features::call::Attempt;
use crate::features::site::Site;
use crate::stored::Stored;
use crate::{Array, Features, Metric};

fn begin<'p, S: Stages>(job: &mut Job, plan: &'p Plan<S>) -> Result<TileWork<'p, S::Layout>> {
    let (mut memory, shared) = plan.reserve(job)?;
    let lane = plan.allocate_lane(job, &mut memory)?;
    plan.upload(job, 0, &lane)?;
    plan.begin(job, 0, &shared, &lane, 0)
}

impl Output {
    /// Records choosing and describing as many keypoints as the list turns out to have.
    pub(super) fn fill<S: Stages>(&self, job: &mut Job, stages: &S, work: &TileWork<S::Layout>) -> Result<()> {
        work.list.emit(job, self)?;
        stages.describe(job, work, self, Count::of(0..self.count, Some(&work.list.status())))
    }

    /// The first `count` features, once they are written.
    fn resident(&self, gpu: &Arc<Gpu>, count: usize, row: Shape, metric: Metric) -> Features {
        let descriptors = Array::resident(Shape { height: count, ..row }, gpu, self.descriptors.clone());
        Features {
            keypoints: Stored::resident(gpu, self.keypoints.clone(), count),
            descriptors,
            metric,
            laplacians: None,
        }
    }
}

/// Unless the caller has set their number, the host reads it between the stages, so that the result holds no spare memory.
pub(super) fn run<S: Stages>(job: &mut Job, plan: &Plan<S>) -> Attempt<Features> {
    let (stages, call) = (plan.stages, plan.stages.call());
    let (work, is_counted) = (begin(job, plan)?, call.given.is_none() && !plan.is_limited());
    let (tally, mut count) = (work.list.tally(), plan.rows);
    if is_counted {
        job.begin_step(0.0..0.7);
        count = tally.read(job)?;
        job.begin_step(0.7..1.0);
    }
    let output = Output::allocate(job, &mut Memory::Reservation, call, count)?;
    if let Some(given) = &call.given {
        output.describe(job, stages, &work, given.iter().copied())?;
        tally.read(job)?;
    } else if call.selection.spread {
        work.list.emit(job, &output)?;
        let sites = job.read_vec(&output.places, count)?.into_iter().zip(job.read_vec(&output.keypoints, count)?);
        let sites = call.selection.chosen(sites.map(|(place, keypoint)| Site { place, keypoint }).collect());
        count = sites.len();
        output.describe(job, stages, &work, sites.into_iter())?;
    } else {
        output.fill(job, stages, &work)?;
        if !is_counted {
            count = tally.read(job)?;
        }
    }
    let places = if call.gives_laplacians() { job.read_vec(&output.places, count)? } else { Vec::new() };
    job.finish()?;
    Ok(Features {
        laplacians: call.laplacians(places.into_iter()),
        ..output.resident(job.gpu(), count, call.row, call.metric)
    })
}

/// Detected features whose number the host has not read.
pub struct UnreadFeatures {
    gpu: Arc<Gpu>,
    tally: Tally,
    output: Output,
    row: Shape,
    metric: Metric,
}

impl UnreadFeatures {
    /// Gives nothing if the image needs tiles, or the host must see the features.
    pub fn find(job: &mut Job, stages: &impl Stages) -> Result<Option<Self>> {
        let (plan, call) = (Plan::new(job, stages, 0.0, None)?, stages.call());
        if !plan.is_whole || call.selection.spread || call.has_laplacians {
            return Ok(None);
        }
        let (work, output) = (begin(job, &plan)?, Output::allocate(job, &mut Memory::Reservation, call, plan.rows)?);
        output.fill(job, stages, &work)?;
        job.finish()?;
        Ok(Some(Self { gpu: job.gpu().clone(), tally: work.list.tally(), output, row: call.row, metric: call.metric }))
    }

    /// The first word is the number of features.
    pub fn status(&self) -> &Buffer {
        &self.tally.counters
    }

    pub fn with_all_rows(&self) -> Features {
        self.output.resident(&self.gpu, self.output.count, self.row, self.metric)
    }

    /// Reads the numbers. Gives nothing if features did not fit, or a pixel was refused.
    pub fn settle(job: &mut Job, both: [Self; 2]) -> Result<Option<[Features; 2]>> {
        let mut words: [TallyWords; 2] = [[0; _]; 2];
        let mut reads: Vec<_> =
            both.iter().zip(&mut words).map(|(one, words)| (one.status(), bytemuck::cast_slice_mut(words))).collect();
        job.read(&mut reads)?;
        let [a, b] = [0, 1].map(|image| {
            let Self { gpu, tally, output, row, metric } = &both[image];
            tally.check(&words[image]).ok().map(|count| output.resident(gpu, count, *row, *metric))
        });
        Ok(a.zip(b).map(Into::into))
    }
}
