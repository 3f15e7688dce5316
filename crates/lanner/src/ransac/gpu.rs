//! Scores samples on a GPU. It runs ahead of the search, since thousands of samples take no longer than one.

use std::ops::Range;

use lanner_gpu::{Buffer, Job, Result, Work};

#[cfg(feature = "kernel-source")]
use super::kernels;
use super::pairs::{Pairs, cells_per_unit};
use super::sample::{GROUP, MAX_SCORED, scramble};
use super::search::Winner;
use super::{Kind, PointPairs, RansacOptions};
use crate::count::Count;

pub const PREPARE_THREADS: u32 = 256;
pub const SCORE_THREADS: u32 = 256;
/// Groups in the first launch, which is enough for a homography of 15% of the pairs, and the most in a later one.
const FIRST_GROUPS: usize = 384;
const MOST_GROUPS: usize = 8192;

lanner_gpu::arguments! {
    pub struct PrepareArgs {
        pub pairs: Count,
        pub cells_per_unit: f32,
    }

    pub struct ScoreArgs {
        pub scored: Count,
        pub seed: u32,
        pub threshold: f32,
        pub first_group: u32,
    }
}

lanner_gpu::kernels! {
    static RANSAC_PREPARE = kernels::prepare(pairs, length, scored, votes; PrepareArgs), threads PREPARE_THREADS;
    static HOMOGRAPHY_SCORE = kernels::score(pairs, points, votes, length, winners; ScoreArgs; Kind::Homography),
        threads SCORE_THREADS;
    static FUNDAMENTAL_SCORE = kernels::score(pairs, points, votes, length, winners; ScoreArgs; Kind::Fundamental),
        threads SCORE_THREADS;
}

fn first_groups(options: &RansacOptions) -> Range<usize> {
    0..FIRST_GROUPS.min(options.max_iterations.div_ceil(GROUP))
}

pub struct GpuScorer<'a, 'j> {
    job: &'a mut Job<'j>,
    scored: Buffer,
    votes: Buffer,
    length: Buffer,
    results: Buffer,
    arguments: ScoreArgs,
    /// The winners of this kind from group `arguments.first_group` on.
    kind: Kind,
    winners: Vec<Winner>,
}

impl<'a, 'j> GpuScorer<'a, 'j> {
    /// For so many pairs, or for as many of them as a `length` on the device says.
    fn new(
        job: &'a mut Job<'j>,
        kind: Kind,
        pairs: usize,
        length: Option<&Buffer>,
        options: &RansacOptions,
    ) -> Result<Self> {
        let count = pairs.min(MAX_SCORED);
        let sizes = [16 * count, 4 * count, MOST_GROUPS * size_of::<Winner>()];
        job.reserve(&sizes)?;
        let [scored, votes, results] = job.allocate_each(sizes)?;
        let arguments = ScoreArgs {
            scored: Count::of(0..count, length),
            seed: scramble(options.seed),
            threshold: options.threshold as f32,
            first_group: 0,
        };
        let length = length.cloned().unwrap_or_else(|| votes.unused());
        Ok(Self { job, scored, votes, length, results, arguments, kind, winners: Vec::new() })
    }

    /// Scores the first groups. Matches are used where they lie, and come back with the winners, for the refit.
    pub fn start(
        job: &'a mut Job<'j>,
        kind: Kind,
        input: PointPairs,
        options: &RansacOptions,
    ) -> Result<(Pairs, Self)> {
        let mut scorer = Self::new(job, kind, input.len(), None, options)?;
        let resident = match input {
            PointPairs::Matches(matches) => matches.stored_points().and_then(|points| points.on(scorer.job.gpu())),
            PointPairs::Points(..) => None,
        };
        let pairs = if let Some(points) = resident {
            let mut matched = vec![[0f32; 4]; input.len()];
            scorer.prepare(points, Count::of(0..input.len(), None), options)?;
            scorer.score(first_groups(options), (points, bytemuck::cast_slice_mut(&mut matched)))?;
            Pairs::from_matched(&matched, options.threshold)
        } else {
            let pairs = Pairs::new(input, options.threshold)?;
            scorer.job.upload(&scorer.scored, bytemuck::cast_slice(&pairs.points))?;
            scorer.job.upload(&scorer.votes, bytemuck::cast_slice(&pairs.votes))?;
            scorer.score(first_groups(options), (&scorer.votes.unused(), &mut []))?;
            pairs
        };
        Ok((pairs, scorer))
    }

    /// The same for matched points whose number is a word on the device. It comes back with the winners.
    pub fn start_unread(
        job: &'a mut Job<'j>,
        kind: Kind,
        points: &Buffer,
        total: &Buffer,
        options: &RansacOptions,
    ) -> Result<(Pairs, Self)> {
        let (room, mut count) = (points.bytes() / 16, 0u32);
        let mut scorer = Self::new(job, kind, room, Some(total), options)?;
        scorer.prepare(points, Count::of(0..room, Some(total)), options)?;
        scorer.score(first_groups(options), (total, bytemuck::bytes_of_mut(&mut count)))?;
        Ok((Pairs::from_matched(&scorer.job.read_vec(points, count as usize)?, options.threshold), scorer))
    }

    fn prepare(&mut self, points: &Buffer, pairs: Count, options: &RansacOptions) -> Result<()> {
        let arguments = PrepareArgs { pairs, cells_per_unit: cells_per_unit(options.threshold) };
        let (buffers, work) = (
            [points, &self.length, &self.scored, &self.votes],
            Work::new(1, 200 * self.arguments.scored.most as usize),
        );
        // SAFETY: the kernel picks up to `MAX_SCORED` of the pairs, and both outputs have room for them.
        unsafe { self.job.launch(&RANSAC_PREPARE, buffers, &arguments, work) }
    }

    /// Scores some groups, and makes one more read in the same wait.
    fn score(&mut self, groups: Range<usize>, also: (&Buffer, &mut [u8])) -> Result<()> {
        self.arguments.first_group = groups.start as u32;
        let (kernel, per_pair) = match self.kind {
            Kind::Homography => (&HOMOGRAPHY_SCORE, 20),
            Kind::Fundamental => (&FUNDAMENTAL_SCORE, 25),
        };
        // If most pairs are inliers, every sample is plausible and is scored.
        let work = Work::new(groups.len(), GROUP * (8000 + per_pair * self.arguments.scored.most as usize)).at_most();
        // SAFETY: samples are drawn among the scored pairs, and `results` holds the most groups.
        unsafe {
            self.job.launch(
                kernel,
                [&self.scored, &self.scored, &self.votes, &self.length, &self.results],
                &self.arguments,
                work,
            )?
        };
        self.winners.resize(groups.len(), Winner::default());
        self.job.read(&mut [(&self.results, bytemuck::cast_slice_mut(&mut self.winners)), also])
    }

    pub fn winners(&mut self, kind: Kind, groups: Range<usize>, expected_end: usize) -> Result<Vec<Winner>> {
        if std::mem::replace(&mut self.kind, kind) != kind
            || groups.end > self.arguments.first_group as usize + self.winners.len()
        {
            let end = expected_end.min(groups.start + (8 * groups.end).clamp(FIRST_GROUPS, MOST_GROUPS));
            self.job.begin_step(groups.start as f64 / expected_end as f64..end as f64 / expected_end as f64);
            self.score(groups.start..end, (&self.votes.unused(), &mut []))?;
        }
        Ok(self.winners[groups.start - self.arguments.first_group as usize..][..groups.len()].to_vec())
    }
}
