//! The search on the CPU, as tasks of some queries by a range of train rows. Each starts from the ceilings that
//! earlier tasks have reached, and merges what it finds into the result.

mod codes;
mod direct;
mod gated;
mod sweep;
mod task;

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fearless_simd::dispatch;
use parking_lot::Mutex;

use self::codes::Coder;
pub use self::direct::cost;
use self::gated::GATED_ROWS;
use self::sweep::MAX_PANEL;
pub use self::task::set_bits;
use self::task::{MAX_BLOCK_ROWS, Task};
use super::cost::MISSING;
use super::runs::Runs;
use super::search::{Attempt, FEW_QUERIES, Search, Stop};
use super::shortlist::{Shortlist, merge};
use super::{Measure, Neighbor};
use crate::array::Rows;
use crate::device::Instructions;
use crate::device::cpu::CpuJob;

/// A task's queries stay in the second-level cache as 16-bit codes.
const TASK_QUERY_BYTES: usize = 512 << 10;
const MAX_TASK_QUERIES: usize = 1024;
/// Pairs times the bytes of a row. A task takes a few milliseconds, and under 100 if it must measure every pair.
const TASK_WORK: usize = 1 << 30;
const MAX_TASK_PAIRS: usize = 1 << 23;

/// What all tasks of a search share.
struct Plan<'a> {
    query: Rows<'a>,
    train: Rows<'a>,
    mask: Option<Rows<'a>>,
    measure: Measure,
    k: usize,
    is_train_checked: bool,
    instructions: Instructions,
    task_queries: usize,
    task_rows: usize,
    block_rows: usize,
    /// The coarse one, and the fine one.
    coders: [OnceLock<Coder>; 2],
    needs_fine_codes: AtomicBool,
}

impl<'a> Plan<'a> {
    fn new(job: &CpuJob, search: &Search<'a>, k: usize) -> lanner_gpu::Result<Self> {
        let (measure, queries, rows) = (search.measure, search.query.len(), search.train.len());
        let (row_bytes, wanted_tasks) = (measure.row_bytes(search.query.rows.width()), job.threads() * 4);
        // Long lists take longer to keep than their pairs to sweep, and to merge than a short range to search.
        let listed = if k <= rows { k } else { 0 };
        let most_queries = (TASK_QUERY_BYTES.min(job.memory_limit() / 4) / row_bytes).min(MAX_TASK_QUERIES);
        let task_queries = queries.div_ceil(wanted_tasks).min(most_queries).max(1).next_multiple_of(MAX_PANEL);
        let task_queries = task_queries.min(queries).min(((1 << 18) / listed.max(1)).max(1));
        let most_pairs = (TASK_WORK / row_bytes).min(MAX_TASK_PAIRS / if measure.in_floats { 3 } else { 1 });
        let most_rows = most_pairs / task_queries.max(MAX_PANEL);
        let task_rows = rows.div_ceil(wanted_tasks.div_ceil(queries.div_ceil(task_queries))).max(2048).min(most_rows);
        Ok(Self {
            query: search.query.source(measure.in_floats).rows()?,
            train: search.train.source(measure.in_floats).rows()?,
            mask: search.mask.map(|mask| mask.rows()).transpose()?,
            measure,
            k,
            is_train_checked: search.train.survey.is_some(),
            instructions: job.instructions(),
            task_queries,
            task_rows: task_rows.max(listed / 8).next_multiple_of(GATED_ROWS),
            block_rows: if row_bytes <= 1024 && queries > FEW_QUERIES { MAX_BLOCK_ROWS } else { GATED_ROWS },
            coders: Default::default(),
            needs_fine_codes: AtomicBool::new(false),
        })
    }

    /// A worker's codes of queries and of a block of rows, then both as they are compared.
    fn scratch_sizes(&self) -> [usize; 4] {
        let code_bytes = (2 * self.query.shape.width).next_multiple_of(4);
        let sizes = [
            (self.task_queries + MAX_PANEL) * code_bytes,
            self.block_rows * code_bytes,
            self.task_queries * direct::buffer_bytes(self.query.shape, self.measure),
            self.block_rows * direct::buffer_bytes(self.train.shape, self.measure),
        ];
        sizes.map(|bytes| bytes.next_multiple_of(64))
    }

    #[inline(always)]
    fn coder(&self) -> &Coder {
        let is_fine = self.needs_fine_codes.load(Relaxed);
        self.coders[usize::from(is_fine)].get_or_init(|| {
            dispatch!(self.instructions.level, _ => Coder::new(self.instructions, self.measure, is_fine, self.query, self.train))
        })
    }

    /// `start` sets the ceilings of a task's lists, and `end` takes what they have found. Both are told its first
    /// query.
    fn run(
        &self,
        job: &mut CpuJob,
        start: impl Fn(usize, &mut [Shortlist]) + Sync,
        end: impl Fn(usize, &mut [Shortlist]) -> lanner_gpu::Result<()> + Sync,
    ) -> Attempt<()> {
        let (queries, rows) = (self.query.shape.height, self.train.shape.height);
        let parts = queries.div_ceil(self.task_queries);
        let tasks = parts * rows.div_ceil(self.task_rows);
        let (_, scratch) = job.scratch(&[], self.scratch_sizes().iter().sum(), tasks)?;
        let mut workers: Vec<_> = scratch.into_iter().map(|scratch| (scratch, Vec::new())).collect();
        job.try_for_each(tasks, &mut workers, |index, (scratch, lists)| {
            let (first_query, first_row) = (index % parts * self.task_queries, index / parts * self.task_rows);
            let queries = first_query..queries.min(first_query + self.task_queries);
            lists.resize(queries.len(), Shortlist::default());
            start(first_query, lists);
            let rows = first_row..rows.min(first_row + self.task_rows);
            let mut task = Task { plan: self, queries, rows, lists, measured: [0; 2] };
            dispatch!(self.instructions.level, simd => task.run(simd, &mut scratch.values())).ok_or(Stop::Misfit)?;
            if task.was_filter_weak() {
                self.needs_fine_codes.store(true, Relaxed);
            }
            lists.iter_mut().for_each(|list| list.sort(self.k));
            Ok(end(first_query, lists)?)
        })
    }
}

pub fn nearest(job: &mut CpuJob, search: &Search, k: usize, step: Range<f64>) -> Attempt<Vec<Neighbor>> {
    let (plan, mut nearest) = (Plan::new(job, search, k)?, vec![Neighbor::NONE; search.query.len() * k]);
    let parts: Vec<_> = nearest.chunks_mut(plan.task_queries * k).map(Mutex::new).collect();
    let start = |first: usize, lists: &mut [Shortlist]| {
        for (row, list) in parts[first / plan.task_queries].lock().chunks(k).zip(lists) {
            // Tasks end in any order, so a row may yet win a tie with the last.
            list.restart(row[k - 1].cost.saturating_add(1));
        }
    };
    job.begin_step(step);
    plan.run(job, start, |first, lists| {
        parts[first / plan.task_queries]
            .lock()
            .chunks_mut(k)
            .zip(lists)
            .for_each(|(row, list)| merge(row, list.found()));
        Ok(())
    })?;
    Ok(nearest)
}

/// For each query, the rows that cost less than `ceiling`.
pub fn within(job: &mut CpuJob, search: &Search, ceiling: u32, step: Range<f64>) -> Attempt<Runs> {
    let (plan, runs) = (Plan::new(job, search, MISSING as usize)?, Mutex::new(Runs::default()));
    let start = |_, lists: &mut [Shortlist]| lists.iter_mut().for_each(|list| list.restart(ceiling));
    job.begin_step(step);
    plan.run(job, start, |first, lists| {
        let mut batch = Vec::with_capacity(lists.iter().map(|list| 1 + list.found().len()).sum());
        for (query, list) in (first as u32..).zip(lists).filter(|(_, list)| !list.found().is_empty()) {
            Runs::write(&mut batch, query, list.found());
        }
        runs.lock().append(batch)
    })?;
    Ok(runs.into_inner())
}
