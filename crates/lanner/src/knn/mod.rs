//! Exact nearest neighbours by brute force.
//!
//! For one query `q`, the row `t` with the least `|q - t|²` has the greatest score `2 q·t - |t|²`, so the search is
//! a matrix product. With up to 128 bytes a row a score fits 24 bits. That leaves 8 bits for a tag that falls as the
//! row index rises, so one integer maximum finds the best score and breaks ties toward the lowest index. No
//! distance matrix is ever stored.

mod cpu;
mod gpu;
#[cfg(feature = "kernel-source")]
mod kernels;

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::device::Job;
use crate::error::require;
use crate::stored::Stored;
use crate::{ArrayView, Device, ElementType, Error, Result};

/// Shorter descriptors are padded to this many bytes with zeros.
const ROW_BYTES: usize = 128;
/// The index and the squared distance of a neighbour that does not exist.
pub(crate) const MISSING: u32 = u32::MAX;

/// How the distance between two descriptors is measured.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Metric {
    /// Euclidean distance.
    #[default]
    L2,
}

impl std::str::FromStr for Metric {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        require!(name.eq_ignore_ascii_case("l2"), "the metric {name:?} is not supported; use \"l2\"");
        Ok(Self::L2)
    }
}

/// Options of [`knn`].
#[derive(Clone, Copy, Debug)]
pub struct KnnOptions {
    /// Neighbours for each query: 1 or 2. The default is 2.
    pub k: usize,
    /// The distance.
    pub metric: Metric,
}

impl Default for KnnOptions {
    fn default() -> Self {
        Self { k: 2, metric: Metric::L2 }
    }
}

/// One neighbour. The order of the fields makes the derived order: nearest first, then lowest index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Neighbor {
    pub squared_distance: u32,
    pub index: u32,
}

pub(crate) type NearestTwo = [Neighbor; 2];
const NO_NEIGHBORS: NearestTwo = [Neighbor { squared_distance: MISSING, index: MISSING }; 2];

/// The result of [`knn`]: `k` neighbours for each query, nearest first.
pub struct Neighbors {
    k: usize,
    nearest: Stored<NearestTwo>,
}

impl Neighbors {
    /// The number of queries.
    pub fn len(&self) -> usize {
        self.nearest.len()
    }

    /// Whether there were no queries.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Neighbours for each query.
    pub fn k(&self) -> usize {
        self.k
    }

    /// Train rows, `k` for each query. A missing neighbour is -1.
    pub fn indices(&self) -> Result<Vec<i32>> {
        self.column(|neighbor| neighbor.index as i32)
    }

    /// Distances, `k` for each query. A missing neighbour is at infinity.
    pub fn distances(&self) -> Result<Vec<f32>> {
        self.column(|neighbor| match neighbor.squared_distance {
            MISSING => f32::INFINITY,
            squared => (squared as f32).sqrt(),
        })
    }

    fn column<T>(&self, value: impl Fn(&Neighbor) -> T) -> Result<Vec<T>> {
        let nearest = self.nearest.host()?;
        Ok(nearest.as_flattened().iter().step_by(2 / self.k).map(value).collect())
    }
}

impl std::fmt::Debug for Neighbors {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Neighbors").field("len", &self.len()).field("k", &self.k).finish()
    }
}

/// Finds each query's nearest train rows. Rows are 1 to 128 values of `u8`.
///
/// The result is exact and the same on every device; ties go to the lowest index.
///
/// ```
/// use lanner::{ArrayView, Device, knn};
///
/// let (query, train) = (ArrayView::new(&[0u8, 0], 2, 1)?, ArrayView::new(&[6u8, 8, 3, 4], 2, 2)?);
/// let neighbors = knn(&Device::new("cpu")?, query, train, &Default::default())?;
/// assert_eq!((neighbors.indices()?, neighbors.distances()?), (vec![1, 0], vec![5.0, 10.0]));
/// # Ok::<(), lanner::Error>(())
/// ```
pub fn knn<'a>(
    device: &Device,
    query: impl Into<ArrayView<'a>>,
    train: impl Into<ArrayView<'a>>,
    options: &KnnOptions,
) -> Result<Neighbors> {
    require!((1..=2).contains(&options.k), "k is {}, but must be 1 or 2", options.k);
    let nearest = nearest_two(&mut device.job("knn")?, query.into(), train.into(), 0.0..1.0)?;
    Ok(Neighbors { k: options.k, nearest })
}

/// The search, as the part `step` of a job.
pub(crate) fn nearest_two(
    job: &mut Job,
    query: ArrayView,
    train: ArrayView,
    step: Range<f64>,
) -> Result<Stored<NearestTwo>> {
    let describe = |rows: &ArrayView| format!("{} x {}", rows.width(), rows.element_type());
    let (query_row, train_row) = (describe(&query), describe(&train));
    require!(query.channels() == 1 && train.channels() == 1, "descriptors must be two-dimensional arrays");
    require!(query_row == train_row, "query rows are {query_row} but train rows are {train_row}");
    require!(
        query.element_type() == ElementType::U8 && (1..=ROW_BYTES).contains(&query.width()),
        "descriptors are {query_row}, but must be 1 to {ROW_BYTES} values of u8"
    );
    if query.height() == 0 || train.height() == 0 {
        return Ok(vec![NO_NEIGHBORS; query.height()].into());
    }
    Ok(match job {
        Job::Cpu(job) => cpu::search(job, query.rows()?, train.rows()?, step)?.into(),
        Job::Gpu(job) => job.retry_smaller(|job| gpu::search(job, query, train, step.clone()))?,
    })
}
