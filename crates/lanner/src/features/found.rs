//! The features of tiles, and how they are joined.

use std::ops::Range;

use lanner_gpu::{Result, zeroed_vec};

use super::call::Call;
use super::leaders::Tags;
use super::selection::{Quota, is_unmasked};
use super::site::Place;
use super::{Features, Keypoint};
use crate::Array;
use crate::array::{Rows, Shape};
use crate::device::Job;

/// Features that a task of joining takes, unless that makes too many.
const TASK_FEATURES: usize = 8192;
const MAX_TASKS: usize = 64;
/// Samples for each task, to find places that cut the features evenly.
const TASK_SAMPLES: usize = 16;

/// Room for the features of one tile or more, each of which gives an ordered run.
pub struct Block {
    /// Or the indices of given keypoints.
    places: Vec<Place>,
    keypoints: Vec<Keypoint>,
    descriptors: Array,
    runs: Vec<Range<usize>>,
}

pub struct Run<'b> {
    pub places: &'b mut [Place],
    pub keypoints: &'b mut [Keypoint],
    pub descriptors: &'b mut [u8],
}

impl Block {
    pub fn new(call: &Call, count: usize) -> Result<Self> {
        let descriptors = Array::try_zeros(Shape { height: count, ..call.row }, zeroed_vec)?;
        Ok(Self { places: zeroed_vec(count)?, keypoints: zeroed_vec(count)?, descriptors, runs: Vec::new() })
    }

    pub fn bytes_mut(&mut self) -> [&mut [u8]; 3] {
        [
            self.descriptors.values_mut(),
            bytemuck::cast_slice_mut(&mut self.keypoints),
            bytemuck::cast_slice_mut(&mut self.places),
        ]
    }

    fn used(&self) -> usize {
        self.runs.last().map_or(0, |run| run.end)
    }

    pub fn room(&self) -> usize {
        self.places.len() - self.used()
    }

    /// The next `count` features, for the caller to fill.
    pub fn add_run(&mut self, count: usize) -> Run<'_> {
        let (run, row_bytes) = (self.used()..self.used() + count, self.descriptors.view().shape.row_bytes());
        self.runs.push(run.clone());
        Run {
            descriptors: &mut self.descriptors.values_mut()[run.start * row_bytes..run.end * row_bytes],
            places: &mut self.places[run.clone()],
            keypoints: &mut self.keypoints[run],
        }
    }

    /// For a block that is one full run.
    pub fn into_features(self, call: &Call) -> Features {
        let laplacians = call.laplacians(self.places.into_iter());
        Features { keypoints: self.keypoints.into(), descriptors: self.descriptors, metric: call.metric, laplacians }
    }
}

#[derive(Clone, Copy)]
struct Entry {
    place: Place,
    block: u32,
    row: u32,
}

/// Orders the features, applies the mask and keeps the chosen. Each task takes a range of places from all runs.
pub fn join(job: &mut Job, call: &Call, blocks: &[Block]) -> Result<Features> {
    let mask = call.selection.mask_rows()?;
    job.report(0.99)?;
    let lists = job.map(shares(call, blocks).into_iter(), |(places, quota)| {
        let mut entries = entries_in(blocks, &places, quota.hopefuls, mask.as_ref());
        entries.sort_by_key(|entry| entry.place);
        call.selection.keep(
            &mut entries,
            |entry| &blocks[entry.block as usize].keypoints[entry.row as usize],
            quota.count,
        );
        entries
    })?;

    let (count, row_bytes) = (lists.iter().map(Vec::len).sum(), call.row.bytes());
    let sources = blocks.iter().map(|block| block.descriptors.view().rows()).collect::<Result<Vec<_>>>()?;
    let mut keypoints = zeroed_vec::<Keypoint>(count)?;
    let mut descriptors = Array::try_zeros(Shape { height: count, ..call.row }, zeroed_vec)?;
    let (mut free_keypoints, mut free_rows) = (&mut keypoints[..], descriptors.values_mut::<u8>());
    let pieces = lists.iter().flat_map(|list| list.chunks(2 * TASK_FEATURES)).filter_map(|entries| {
        let rows = free_rows.split_off_mut(..entries.len() * row_bytes)?;
        Some((entries, free_keypoints.split_off_mut(..entries.len())?, rows))
    });
    job.map(pieces, |(entries, keypoints, rows)| {
        for ((entry, keypoint), target) in entries.iter().zip(keypoints).zip(rows.chunks_exact_mut(row_bytes)) {
            *keypoint = blocks[entry.block as usize].keypoints[entry.row as usize];
            target.copy_from_slice(sources[entry.block as usize].row(entry.row as usize));
        }
    })?;
    let laplacians = call.laplacians(lists.iter().flatten().map(|entry| entry.place));
    Ok(Features { keypoints: keypoints.into(), descriptors, metric: call.metric, laplacians })
}

/// The places of each quota, or any even ranges if all features are kept.
fn shares(call: &Call, blocks: &[Block]) -> Vec<(Range<Place>, Quota)> {
    let total: usize = blocks.iter().map(Block::used).sum();
    if call.selection.quotas.iter().any(|quota| quota.count < total) {
        return call.selection.groups().collect();
    }
    let step = (total / MAX_TASKS).max(TASK_FEATURES) / TASK_SAMPLES;
    let mut samples: Vec<Place> = blocks
        .iter()
        .flat_map(|block| block.places[..block.used()].iter().copied().skip(step / 2).step_by(step))
        .collect();
    samples.sort_unstable();
    let inner = samples.into_iter().step_by(TASK_SAMPLES).skip(1);
    let bounds: Vec<_> = [Place(0)].into_iter().chain(inner).chain([Place(u64::MAX)]).collect();
    bounds.windows(2).map(|pair| (pair[0]..pair[1], Quota { count: usize::MAX, hopefuls: usize::MAX })).collect()
}

/// The unmasked hopefuls among some places.
fn entries_in(blocks: &[Block], wanted: &Range<Place>, hopefuls: usize, mask: Option<&Rows>) -> Vec<Entry> {
    let unmasked = (0..).zip(blocks).flat_map(|(block, Block { places, keypoints, runs, .. })| {
        let rows = runs.iter().flat_map(|run| {
            let first_at = |bound: Place| run.start + places[run.clone()].partition_point(|&place| place < bound);
            first_at(wanted.start)..first_at(wanted.end)
        });
        rows.filter(move |&row| is_unmasked(mask, &keypoints[row])).map(move |row| Entry {
            place: places[row],
            block,
            row: row as u32,
        })
    });
    let tags = Tags::of(unmasked.clone().map(|entry| entry.place));
    let (admits, mut entries) = (tags.admission(hopefuls), Vec::with_capacity(tags.total()));
    unmasked.filter(|entry| admits(entry.place)).for_each(|entry| entries.push(entry));
    entries
}
