//! A checked search, and the choice between bytes and floats.

use std::ops::Range;

use super::cost::MISSING;
use super::results::{NeighborLists, Neighbors};
use super::runs::Runs;
use super::shortlist::Neighbor;
use super::{Descriptors, Measure, Metric, cpu, gpu};
use crate::device::Job;
use crate::device::cpu::check_host_fits;
use crate::error::require;
use crate::{ArrayView, ElementType, Error, Result};

/// Up to this many queries, measuring each pair is quicker than recoding the train rows for a matrix product.
pub const FEW_QUERIES: usize = 4;
/// Sums over this many bytes stay below 2^24, so floats give the same costs as integers.
const EXACT_IN_FLOATS: usize = 258;

#[derive(Clone, Copy)]
pub struct Search<'a> {
    pub query: Descriptors<'a>,
    pub train: Descriptors<'a>,
    /// A row of bytes for each query, with 0 for the train rows that it may not have.
    pub mask: Option<ArrayView<'a>>,
    pub measure: Measure,
}

/// Why a back end gave up.
pub enum Stop {
    /// A float is no byte in a search in bytes, or cannot be compared at all.
    Misfit,
    Runtime(lanner_gpu::Error),
}

impl From<lanner_gpu::Error> for Stop {
    fn from(error: lanner_gpu::Error) -> Self {
        Self::Runtime(error)
    }
}

impl lanner_gpu::Failure for Stop {
    fn runtime(&self) -> Option<&lanner_gpu::Error> {
        if let Self::Runtime(error) = self { Some(error) } else { None }
    }
}

pub type Attempt<T> = std::result::Result<T, Stop>;

/// Refuses a result that the host could not hold, with the copy that callers read.
pub fn check_result_fits(neighbors: usize) -> lanner_gpu::Result<()> {
    check_host_fits(neighbors.saturating_mul(2 * size_of::<Neighbor>()))
}

impl<'a> Search<'a> {
    pub fn new(
        query: Descriptors<'a>,
        train: Descriptors<'a>,
        metric: Option<Metric>,
        mask: Option<ArrayView<'a>>,
    ) -> Result<Self> {
        let (query_row, train_row) = (query.row_type("query")?, train.row_type("train")?);
        require!(query_row == train_row, "query rows are {query_row} but train rows are {train_row}");
        if let (None, Some(one), Some(other)) = (metric, query.metric, train.metric) {
            require!(one == other, "the query features are compared by {one} but the train features by {other}");
        }
        let metric = metric.or(query.metric).or(train.metric).unwrap_or_default();
        let has_floats = query.rows.element_type() == ElementType::F32;
        require!(!(has_floats && metric.is_binary()), "{metric} compares bits packed in u8, but rows are {query_row}");
        if let Some(mask) = mask {
            let (given, wanted) = ([mask.height(), mask.width()], [query.len(), train.len()]);
            require!(
                given == wanted && mask.channels() == 1,
                "the mask is {given:?}, but queries by train rows are {wanted:?}"
            );
            require!(
                mask.element_type() == ElementType::U8,
                "the mask holds {}, but must hold u8",
                mask.element_type()
            );
        }

        // Floats are first taken for bytes, which they often are, unless that is known to be wrong or of no use.
        let is_surveyed =
            |side: &Descriptors, as_bytes| side.survey.is_some_and(|survey| survey.bytes.is_some() == as_bytes);
        let gains_nothing =
            query.len() <= FEW_QUERIES && query.rows.width() <= EXACT_IN_FLOATS && !is_surveyed(&train, true);
        let in_floats = has_floats && (is_surveyed(&query, false) || is_surveyed(&train, false) || gains_nothing);
        Ok(Self { query, train, mask, measure: Measure { metric, in_floats } })
    }

    /// Each query's `k` nearest rows, as the part `step` of a job.
    pub fn nearest(mut self, job: &mut Job, k: usize, step: Range<f64>) -> Result<Neighbors> {
        check_result_fits(self.query.len().saturating_mul(k))?;
        // Two cost no more than one.
        let columns = k.min(self.train.len()).max(2);
        let nearest = match job {
            _ if self.is_empty() => vec![Neighbor::NONE; self.query.len() * columns].into(),
            Job::Cpu(job) => self.run(|search| cpu::nearest(job, search, columns, step.clone()))?.into(),
            Job::Gpu(job) => self.run(|search| gpu::nearest(job, search, columns, step.clone()))?,
        };
        Ok(Neighbors { k, measure: self.measure, columns, nearest })
    }

    pub fn within(mut self, job: &mut Job, radius: f32) -> Result<NeighborLists> {
        // The rest of the time goes to putting the lists in order.
        const STEP: Range<f64> = 0.0..0.95;
        let runs = match job {
            _ if self.is_empty() => Runs::default(),
            Job::Cpu(job) => self.run(|search| cpu::within(job, search, search.measure.ceiling(radius), STEP))?,
            Job::Gpu(job) => {
                self.run(|search| gpu::runs(job, search, MISSING as usize, search.measure.ceiling(radius), STEP))?
            }
        };
        NeighborLists::new(runs, self.query.len(), self.measure, job)
    }

    /// 16-byte parts in a row as it is compared.
    pub fn parts(&self) -> usize {
        self.measure.row_bytes(self.query.rows.width()).div_ceil(16)
    }

    /// Whether only the device knows the length of a side. Such a side is SIFT's, and the result stays there.
    pub fn is_unread(&self) -> bool {
        self.query.length.or(self.train.length).is_some()
    }

    fn is_empty(&self) -> bool {
        self.query.len() == 0 || self.train.len() == 0
    }

    fn run<T>(&mut self, mut attempt: impl FnMut(&Self) -> Attempt<T>) -> Result<T> {
        loop {
            match attempt(self) {
                Ok(found) => return Ok(found),
                Err(Stop::Runtime(error)) => return Err(error.into()),
                Err(Stop::Misfit) if !self.measure.in_floats => self.measure.in_floats = true,
                Err(Stop::Misfit) => {
                    self.query.check_values("query")?;
                    self.train.check_values("train")?;
                    return Err(Error::InvalidInput("the descriptors changed during the search".into()));
                }
            }
        }
    }
}
