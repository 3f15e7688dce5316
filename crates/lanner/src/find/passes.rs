//! Takes a call through its passes over the scene. Most need one.

use super::call::{Call, Order};
use super::pose::{Point, Pose};
use super::thinning::sorted;
use super::{Finder, Hit, cpu, gpu};
use crate::correlation::MAX_MAGNITUDE;
use crate::device::Job;
use crate::{Array, ArrayView, Device, Result};

/// A low minimum score makes candidates of nearly all peaks. So if only the best are wanted, these are tried first.
const FIRST_SCORES: [f32; 3] = [0.8, 0.65, 0.5];

/// The minimum score of each of a finder's passes.
fn scores_of(finder: &Finder) -> Vec<f32> {
    let is_worth =
        |score: &f32| finder.max_hits.is_some() && finder.mapper.is_none() && *score > finder.min_score + 0.1;
    FIRST_SCORES.into_iter().filter(is_worth).chain([finder.min_score]).collect()
}

/// `copy` is from [`copy_on`], if the caller has made one.
pub fn run(device: &Device, scene: ArrayView, copy: Option<Array>, finders: &[&Finder]) -> Result<Vec<Vec<Hit>>> {
    let passes = finders.iter().map(|finder| scores_of(finder).len()).max().unwrap_or(0);
    let maps = finders.iter().filter(|finder| finder.mapper.is_some()).count();
    let copy = if maps + passes > 1 && copy.is_none() { copy_on(device, scene)? } else { copy };
    let nearest = copy.as_ref().map_or(scene, Array::view);
    let mut steps = (0..).map(|step: usize| [step, step + 1].map(|step| 0.99 * step as f64 / (maps + passes) as f64));
    let mut next_part =
        || steps.next().map(|[start, end]| device.for_part("find", start..end)).expect("steps never end");

    let (mut found, mut open) = (vec![Vec::new(); finders.len()], Vec::from_iter(0..finders.len()));
    for pass in 0..passes {
        let mut orders = Vec::new();
        for finder in open.iter().map(|&index| finders[index]) {
            let (model, min_score, mut peaks) = (&finder.model, scores_of(finder)[pass], Vec::new());
            if let Some(mapper) = &finder.mapper {
                let pose = |([x, y], score): ([usize; 2], f32)| Pose {
                    place: Point::new(x as f64 - 0.5, y as f64 - 0.5) - model.corners[0],
                    angle: 0.0,
                    scale: 1.0,
                    score,
                };
                peaks = finder
                    .select(mapper.peaks(&next_part(), scene, nearest, min_score)?.into_iter().map(pose).collect());
            }
            orders.push(Order { model, min_score, peaks });
        }
        let (call, part) = (Call { scene: nearest, orders }, next_part());
        let poses = match part.job("find")? {
            Job::Cpu(mut job) => cpu::run(&mut job, &call)?,
            Job::Gpu(mut job) => job.retry_smaller(|job| gpu::run(job, &call))?,
        };
        for (&index, poses) in open.iter().zip(poses.ok_or_else(|| scene.beyond("scene", MAX_MAGNITUDE))?) {
            found[index] = if finders[index].mapper.is_some() { sorted(poses) } else { finders[index].select(poses) };
        }
        open.retain(|&index| {
            pass + 1 < scores_of(finders[index]).len() && Some(found[index].len()) != finders[index].max_hits
        });
        if open.is_empty() {
            break;
        }
    }
    device.reporter("find").reach(1.0)?;
    Ok(finders.iter().zip(found).map(|(finder, poses)| poses.iter().map(|pose| finder.hit(pose)).collect()).collect())
}

/// A copy for several passes to share, if this is a GPU with ample room for one.
pub fn copy_on(device: &Device, scene: ArrayView) -> Result<Option<Array>> {
    let Job::Gpu(job) = device.job("find")? else { return Ok(None) };
    let is_worth = (1..job.gpu().budget().min(1 << 33) / 8).contains(&scene.upload_bytes(job.gpu()));
    drop(job);
    match is_worth.then(|| device.for_part("find", 0.0..0.0).upload(scene)).transpose() {
        Err(crate::Error::OutOfMemory { .. }) => Ok(None),
        outcome => outcome,
    }
}
