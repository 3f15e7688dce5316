//! A tile's sites on the device, and the choice of keypoints among them.

use lanner_gpu::{ALIGNMENT, Buffer, Job, Result, Table, Work};

use super::registry::*;
use crate::features::call::{Attempt, Stop};

pub const CHUNK_BYTES: usize = 4 * CHUNK_STRIDE as usize;
/// The status has its words, then for each group its keypoints at the cut-off or above, then the histograms.
const STRONG: usize = ALIGNMENT;
const HISTOGRAMS: usize = 2 * ALIGNMENT;

/// What to keep of a list.
#[derive(Clone)]
pub struct Choice {
    /// For each group.
    pub limits: Vec<usize>,
    /// Responses of a lower cost are dropped.
    pub floor: u32,
}

impl Choice {
    /// The most keypoints from a list that has room for so many.
    pub fn rows(&self, capacity: usize) -> usize {
        self.limits.iter().fold(0, |sum: usize, &limit| sum.saturating_add(limit)).min(capacity)
    }
}

/// A detector writes its sites' records in order, and where each group of them ends.
#[derive(Clone)]
pub struct List {
    pub records: Buffer,
    pub capacity: usize,
    tallies: Buffer,
    counters: Buffer,
    select: SelectArgs,
}

fn cubes(capacity: usize, groups: usize) -> usize {
    capacity / THREADS as usize + groups
}

impl List {
    /// Of the records and the tallies.
    pub fn sizes(capacity: usize, record_words: usize, groups: usize) -> [usize; 2] {
        [4 * record_words * capacity, 8 * cubes(capacity, groups)]
    }

    pub fn counter_bytes(groups: usize) -> usize {
        HISTOGRAMS + RANK_PASSES as usize * groups * 4 * 256
    }

    /// Records clearing the counters.
    pub fn begin(
        job: &mut Job,
        [records, tallies, counters]: [&Buffer; 3],
        capacity: usize,
        record_words: usize,
        Choice { limits, floor }: &Choice,
    ) -> Result<Self> {
        job.fill(counters, 0)?;
        let select = SelectArgs {
            capacity: capacity as u32,
            rows: 0,
            record_words: record_words as u32,
            passes: if limits.iter().any(|&limit| limit < capacity) { RANK_PASSES } else { 0 },
            floor: *floor,
            groups: limits.len() as u32,
            limits: Table(std::array::from_fn(|group| {
                limits.get(group).filter(|&&limit| limit < capacity).map_or(u32::MAX, |&limit| limit as u32)
            })),
        };
        Ok(Self { records: records.clone(), capacity, tallies: tallies.clone(), counters: counters.clone(), select })
    }

    /// Once keypoints are emitted, its first word is their number.
    pub fn status(&self) -> Buffer {
        self.counters.slice(0..STRONG)
    }

    fn histograms(&self, passes: std::ops::Range<u32>) -> Buffer {
        let start = |pass: u32| HISTOGRAMS + (pass * self.select.groups) as usize * 4 * 256;
        self.counters.slice(start(passes.start)..start(passes.end))
    }

    /// Records listing the bits that are set in whole chunks of marks, as one group.
    pub fn list_marks(&self, job: &mut Job, marks: &Buffer, sites: &Buffer) -> Result<()> {
        assert!(sites.bytes() >= 4 * self.capacity);
        let chunks = marks.bytes() / CHUNK_BYTES;
        let args = MarkArgs { chunks: chunks as u32, capacity: self.capacity as u32 };
        let work = Work::new(chunks, 256 * 250 + 4 * chunks).at_most();
        // SAFETY: the kernel stops at the capacity.
        unsafe { job.launch(&FEATURES_MARKS, [marks, sites, &self.status()], &args, work) }
    }

    fn work(&self) -> Work {
        Work::new(cubes(self.capacity, self.select.groups as usize), 256 * 600 + self.capacity / 16).at_most()
    }

    /// Records finding each group's cut-off, and counting the keypoints.
    pub fn rank(&self, job: &mut Job) -> Result<()> {
        let (status, strong) = (self.status(), self.counters.slice(STRONG..HISTOGRAMS));
        for passes in 0..self.select.passes {
            let buffers = [&self.records, &status, &self.histograms(0..passes), &self.histograms(passes..passes + 1)];
            // SAFETY: the kernel reads only listed sites, and there is a histogram for each pass and group.
            unsafe { job.launch(&FEATURES_RANK, buffers, &SelectArgs { passes, ..self.select }, self.work())? };
        }
        let buffers = [&self.records, &status, &self.histograms(0..RANK_PASSES), &strong, &self.tallies];
        // SAFETY: as above, and there are two tallies for each cube.
        unsafe { job.launch(&FEATURES_TALLY, buffers, &self.select, self.work()) }
    }

    /// Records writing the chosen keypoints and their places, as far as there is room.
    pub fn emit(&self, job: &mut Job, rows: &super::Output) -> Result<()> {
        let (status, strong) = (self.status(), self.counters.slice(STRONG..HISTOGRAMS));
        let histograms = self.histograms(0..RANK_PASSES);
        let buffers = [&self.records, &status, &histograms, &strong, &self.tallies, &rows.places, &rows.keypoints];
        // SAFETY: the kernel writes the keypoints that the tallies have counted, up to the rows of the output.
        unsafe {
            job.launch(&FEATURES_EMIT, buffers, &SelectArgs { rows: rows.count as u32, ..self.select }, self.work())
        }
    }

    pub fn tally(&self) -> Tally {
        Tally { counters: self.counters.clone(), select: self.select }
    }
}

/// What is needed to learn how many keypoints a ranked list has.
pub struct Tally {
    pub counters: Buffer,
    select: SelectArgs,
}

pub type TallyWords = [u32; STRONG / 4 + MAX_GROUPS];

impl Tally {
    /// Runs the recorded launches.
    pub fn read(&self, job: &mut Job) -> Attempt<usize> {
        let mut words: TallyWords = [0; _];
        job.read(&mut [(&self.counters, bytemuck::cast_slice_mut(&mut words))])?;
        self.check(&words)
    }

    pub fn check(&self, words: &TallyWords) -> Attempt<usize> {
        let SelectArgs { capacity, groups, limits, .. } = self.select;
        let keypoints: u32 = words[STRONG / 4..].iter().zip(limits.0).map(|(&strong, limit)| strong.min(limit)).sum();
        let most = keypoints.max(words[STATUS_ENDS + groups as usize - 1]);
        match words[STATUS_BAD_PIXEL] {
            0 if most <= capacity => Ok(keypoints as usize),
            0 => Err(Stop::Crowded(most as usize)),
            _ => Err(Stop::BadPixel),
        }
    }
}
