//! Exact nearest neighbours by brute force.
//!
//! For one query `q`, the row `t` with the least `|q - t|²` has the least `|t|² - 2 q·t`, so a search is a matrix
//! product. So is one by Hamming distance, which is the squared distance of rows of bits. Products of bytes are
//! exact. Floats are multiplied at low precision only to rule rows out, by a bound on the error, and the rows that
//! remain are measured directly. No distance matrix is ever stored.

pub(crate) mod cost;
pub(crate) mod cpu;
mod descriptors;
pub(crate) mod gpu;
#[cfg(feature = "kernel-source")]
pub(crate) mod kernels;
mod metric;
mod results;
mod runs;
mod search;
mod shortlist;
mod train_set;

pub use self::descriptors::Descriptors;
pub(crate) use self::metric::Measure;
pub use self::metric::Metric;
pub use self::results::{NeighborLists, Neighbors};
pub(crate) use self::search::Search;
pub(crate) use self::shortlist::Neighbor;
pub use self::train_set::TrainSet;
pub(crate) use self::train_set::locate;
use crate::error::require;
use crate::{ArrayView, Device, Result};

/// Options of [`knn`].
#[derive(Clone, Copy, Debug)]
pub struct KnnOptions<'a> {
    /// Neighbours for each query. The default is 2.
    pub k: usize,
    /// The default is that of the features, and [`Metric::L2`] for bare rows.
    pub metric: Option<Metric>,
    /// A row of `u8` for each query, with a value for each train row. A query cannot have the rows where it is 0.
    pub mask: Option<ArrayView<'a>>,
}

impl Default for KnnOptions<'_> {
    fn default() -> Self {
        Self { k: 2, metric: None, mask: None }
    }
}

/// Finds each query's nearest train rows, exactly. Ties go to the lowest index.
///
/// Both sets hold `u8` or both `f32`, in rows of the same length.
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
    query: impl Into<Descriptors<'a>>,
    train: impl Into<Descriptors<'a>>,
    options: &KnnOptions,
) -> Result<Neighbors> {
    require!(options.k > 0, "k is 0, but must be at least 1");
    let search = Search::new(query.into(), train.into(), options.metric, options.mask)?;
    search.nearest(&mut device.job("knn")?, options.k, 0.0..1.0)
}

/// Options of [`radius_search`].
#[derive(Clone, Copy, Debug, Default)]
pub struct RadiusOptions<'a> {
    /// As in [`KnnOptions`].
    pub metric: Option<Metric>,
    /// As in [`KnnOptions`].
    pub mask: Option<ArrayView<'a>>,
}

/// Finds every train row whose distance from a query is at most `radius`, or whose dot product is at least that.
pub fn radius_search<'a>(
    device: &Device,
    query: impl Into<Descriptors<'a>>,
    train: impl Into<Descriptors<'a>>,
    radius: f32,
    options: &RadiusOptions,
) -> Result<NeighborLists> {
    let search = Search::new(query.into(), train.into(), options.metric, options.mask)?;
    require!(!radius.is_nan(), "the radius is NaN");
    require!(radius >= 0.0 || search.measure.metric == Metric::Dot, "the radius is {radius}, but cannot be negative");
    search.within(&mut device.job("radius")?, radius)
}
