//! What searches give.

use fearless_simd::{Level, dispatch};
use lanner_gpu::zeroed_vec;

use super::Measure;
use super::runs::Runs;
use super::shortlist::Neighbor;
use crate::Result;
use crate::device::Job;
use crate::stored::Stored;

/// The result of [`knn`](super::knn): `k` neighbours for each query, nearest first.
pub struct Neighbors {
    pub(super) k: usize,
    pub(crate) measure: Measure,
    /// Neighbours stored for each query: at least 2. Any more that were asked for are missing.
    pub(crate) columns: usize,
    pub(crate) nearest: Stored<Neighbor>,
}

impl Neighbors {
    /// The number of queries.
    pub fn len(&self) -> usize {
        self.nearest.len() / self.columns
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
        self.table(|neighbor| neighbor.index as i32)
    }

    /// Distances, `k` for each query. A missing neighbour is at infinity, or has a product of minus infinity.
    pub fn distances(&self) -> Result<Vec<f32>> {
        self.table(|neighbor| self.measure.distance(neighbor.cost))
    }

    fn table<T>(&self, value: impl Fn(&Neighbor) -> T) -> Result<Vec<T>> {
        let nearest = self.nearest.host()?;
        if self.columns == self.k {
            return Ok(nearest.iter().map(value).collect());
        }
        let rows = nearest.chunks(self.columns);
        Ok(rows.flat_map(|row| (0..self.k).map(|rank| row.get(rank).unwrap_or(&Neighbor::NONE))).map(value).collect())
    }
}

impl std::fmt::Debug for Neighbors {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Neighbors").field("len", &self.len()).field("k", &self.k).finish()
    }
}

/// The result of [`radius_search`](super::radius_search): the neighbours of each query in turn, nearest first.
#[derive(Clone, Debug, PartialEq)]
pub struct NeighborLists {
    /// Query `q` has the entries from `offsets[q]` up to `offsets[q + 1]`.
    pub offsets: Vec<usize>,
    /// Train rows.
    pub indices: Vec<i32>,
    /// Their distances.
    pub distances: Vec<f32>,
}

impl NeighborLists {
    pub(super) fn new(runs: Runs, queries: usize, measure: Measure, job: &mut Job) -> Result<Self> {
        let (mut indices, mut costs) = (zeroed_vec::<i32>(runs.len())?, zeroed_vec::<u32>(runs.len())?);
        let (mut offsets, mut end) = (Vec::with_capacity(queries + 1), 0);
        runs.for_each(
            usize::MAX,
            || job.report(0.0),
            |query, list| {
                offsets.resize(query as usize + 1, end);
                for ((index, cost), neighbor) in indices[end..].iter_mut().zip(&mut costs[end..]).zip(list) {
                    (*index, *cost) = (neighbor.index as i32, neighbor.cost);
                }
                end += list.len();
            },
        )?;
        offsets.resize(queries + 1, end);
        indices.truncate(end);
        costs.truncate(end);
        dispatch!(Level::new(), _ => costs.iter_mut().for_each(|cost| *cost = measure.distance(*cost).to_bits()));
        job.report(1.0)?;
        Ok(Self { offsets, indices, distances: bytemuck::cast_vec(costs) })
    }
}
