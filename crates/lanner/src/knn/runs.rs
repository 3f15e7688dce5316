//! Lists of neighbours of any length, which arrive as sorted runs in any order.

use std::ops::Range;

use lanner_gpu::Result;

use super::Neighbor;
use super::search::check_result_fits;
use super::shortlist::merge_from_end;

#[derive(Default)]
pub struct Runs {
    neighbors: Vec<Neighbor>,
    /// Each run's query, and its place among the neighbours.
    runs: Vec<(u32, Range<usize>)>,
}

impl Runs {
    /// At least the number of neighbours.
    pub fn len(&self) -> usize {
        self.neighbors.len()
    }

    pub fn reserve(&mut self, more: usize) -> Result<()> {
        check_result_fits(self.len() + more)?;
        self.neighbors.reserve(more);
        Ok(())
    }

    pub fn push(&mut self, query: u32, run: &[Neighbor]) {
        self.runs.push((query, self.len()..self.len() + run.len()));
        self.neighbors.extend_from_slice(run);
    }

    /// Takes the runs that `write` puts in `count` entries. Before each is an entry with its length and its query.
    pub fn append(&mut self, count: usize, write: impl FnOnce(&mut [Neighbor]) -> Result<()>) -> Result<()> {
        let mut place = self.len();
        self.reserve(count)?;
        self.neighbors.resize(place + count, Neighbor::NONE);
        write(&mut self.neighbors[place..])?;
        while let Some(&Neighbor { cost: length, index: query }) = self.neighbors.get(place) {
            self.runs.push((query, place + 1..place + 1 + length as usize));
            place += 1 + length as usize;
        }
        Ok(())
    }

    /// Calls `visit` with each query that has neighbours, in rising order, and its `k` nearest. Now and then it calls
    /// `go_on`, which may cancel.
    pub fn for_each(
        mut self,
        k: usize,
        mut go_on: impl FnMut() -> Result<()>,
        mut visit: impl FnMut(u32, &[Neighbor]),
    ) -> Result<()> {
        self.runs.sort_unstable_by_key(|run| run.0);
        let (mut merged, mut spare, mut unreported) = (Vec::new(), Vec::new(), 0);
        for runs in self.runs.chunk_by(|a, b| a.0 == b.0) {
            let mut list = &self.neighbors[runs[0].1.clone()];
            if runs.len() > 1 {
                merged.clear();
                self.merge_runs(runs, &mut merged, &mut spare);
                list = &merged;
            }
            visit(runs[0].0, &list[..k.min(list.len())]);
            unreported += list.len();
            if unreported > 1 << 20 {
                unreported = 0;
                go_on()?;
            }
        }
        Ok(())
    }

    /// Appends the runs' neighbours in order.
    fn merge_runs(&self, runs: &[(u32, Range<usize>)], merged: &mut Vec<Neighbor>, spare: &mut Vec<Neighbor>) {
        let (start, (early, late)) = (merged.len(), runs.split_at(runs.len() / 2));
        if early.is_empty() {
            return merged.extend_from_slice(&self.neighbors[late[0].1.clone()]);
        }
        self.merge_runs(early, merged, spare);
        let middle = merged.len();
        self.merge_runs(late, merged, spare);
        spare.clear();
        spare.extend_from_slice(&merged[middle..]);
        merge_from_end(&mut merged[start..], spare);
    }

    /// Drops all but each query's `k` nearest.
    pub fn prune(&mut self, k: usize, go_on: impl FnMut() -> Result<()>) -> Result<()> {
        std::mem::take(self).for_each(k, go_on, |query, list| self.push(query, list))
    }
}
