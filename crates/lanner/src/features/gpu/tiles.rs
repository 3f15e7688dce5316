//! An image in several tiles. While the device works on one, the next is uploaded and the last is downloaded.

use std::ops::Range;

use lanner_gpu::{Buffer, Job, Result, Transfer};

use super::list::Tally;
use super::plan::Plan;
use super::{Output, Stages};
use crate::features::call::{Attempt, Call, Stop};
use crate::features::found::{Block, Run};
use crate::features::leaders::Leaders;
use crate::features::selection::is_unmasked;
use crate::features::site::Place;

/// Of descriptors, in a block beyond those of its first tile.
const MAX_SPARE_BYTES: usize = 24 << 20;

/// A tile, and a batch of the sites that are given in it.
struct Turn<'a> {
    tile: usize,
    given: &'a [usize],
}

/// A turn whose launches have run.
struct Finished<'a, L> {
    turn: &'a Turn<'a>,
    layout: &'a L,
    tally: Tally,
    output: &'a Output,
    handed: Buffer,
}

pub fn run<S: Stages>(job: &mut Job, plan: &Plan<S>, leaders: &mut Leaders, step: Range<f64>) -> Attempt<Vec<Block>> {
    let (stages, call, assigned) = (plan.stages, plan.stages.call(), plan.stages.assign(&plan.tiles));
    let turns: Vec<_> = (0..)
        .zip(&assigned)
        .flat_map(|(tile, own)| {
            own.chunks(plan.rows).chain(own.is_empty().then_some(&[][..])).map(move |given| Turn { tile, given })
        })
        .collect();
    let (mut memory, shared) = plan.reserve(job)?;
    let lanes = [plan.allocate_lane(job, &mut memory)?, plan.allocate_lane(job, &mut memory)?];
    let mut output = || Output::allocate(job, &mut memory, call, plan.rows);
    let outputs = [output()?, output()?];
    let (mut blocks, mut finished) = (Vec::new(), None);
    plan.upload(job, 0, &lanes[0])?;
    for index in 0..=turns.len() {
        let share = |turn: usize| step.start + (step.end - step.start) * turn as f64 / (turns.len() + 1) as f64;
        job.begin_step(share(index)..share(index + 1));
        let last = finished.take();
        if let Some(turn) = turns.get(index) {
            let (work, output) =
                (plan.begin(job, turn.tile, &shared, &lanes[index % 2], leaders.floor())?, &outputs[index % 2]);
            match &call.given {
                Some(given) => output.describe(job, stages, &work, turn.given.iter().map(|&index| given[index]))?,
                None => output.fill(job, stages, &work)?,
            }
            finished =
                Some(Finished { turn, layout: work.layout, tally: work.list.tally(), output, handed: work.handed });
        }
        let (mut outcome, mut copies) = (Ok(()), Vec::<Transfer>::new());
        if let Some(next) = turns.get(index + 1) {
            copies.push(Box::new(|job| plan.upload(job, next.tile, &lanes[(index + 1) % 2])));
        }
        if let Some(last) = &last {
            if last.handed.bytes() > 0 {
                copies.push(Box::new(|job| stages.take_handed(job, last.layout, &last.handed)));
            }
            copies.push(Box::new(|job| {
                outcome = last.download(job, call, &mut blocks, leaders, turns.len() - index);
                Ok(())
            }));
        }
        job.finish_while(copies)?;
        outcome?;
    }
    Ok(blocks)
}

impl<L> Finished<'_, L> {
    fn download(
        &self,
        job: &mut Job,
        call: &Call,
        blocks: &mut Vec<Block>,
        leaders: &mut Leaders,
        later_turns: usize,
    ) -> std::result::Result<(), Stop> {
        let count = self.tally.read(job)? + self.turn.given.len();
        let Run { places, keypoints, descriptors } = room_in(job, blocks, call, count, later_turns)?.add_run(count);
        job.read(&mut [
            (&self.output.places, bytemuck::cast_slice_mut(places)),
            (&self.output.keypoints, bytemuck::cast_slice_mut(keypoints)),
            (&self.output.descriptors, descriptors),
        ])?;
        places.iter_mut().zip(self.turn.given).for_each(|(place, &index)| *place = Place(index as u64));
        if leaders.is_limited() {
            let mask = call.selection.mask_rows()?;
            keypoints.iter().filter(|one| is_unmasked(mask.as_ref(), one)).for_each(|one| leaders.add(one.response));
        }
        Ok(())
    }
}

/// A block with room for `count` features. A new one foresees as many from each later turn, unless there is a limit.
fn room_in<'b>(
    job: &Job,
    blocks: &'b mut Vec<Block>,
    call: &Call,
    count: usize,
    later_turns: usize,
) -> Result<&'b mut Block> {
    if blocks.last().is_none_or(|block| block.room() < count) {
        let turns = if call.selection.quotas.is_empty() { later_turns } else { later_turns.min(1) };
        let mut block = Block::new(call, count + (count * turns * 9 / 8).min(MAX_SPARE_BYTES / call.row.bytes()))?;
        job.gpu().touch(block.bytes_mut())?;
        blocks.push(block);
    }
    Ok(blocks.last_mut().expect("there is a block"))
}
