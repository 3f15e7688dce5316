//! Lists of neighbours of any length, which arrive as sorted runs in any order.

use std::ops::Range;

use lanner_gpu::Result;

use super::Neighbor;
use super::search::check_result_fits;
use super::shortlist::merge_from_end;

#[derive(Default)]
pub struct Runs {
    /// Kept as they came, since joining them would cost as much as all else.
    batches: Vec<Vec<Neighbor>>,
    entries: usize,
    runs: Vec<Run>,
}

struct Run {
    query: u32,
    batch: u32,
    range: Range<usize>,
}

impl Runs {
    /// At least the number of neighbours.
    pub fn len(&self) -> usize {
        self.entries
    }

    /// Adds a run to a batch. Before it goes an entry with its length and its query.
    pub fn write(batch: &mut Vec<Neighbor>, query: u32, run: &[Neighbor]) {
        batch.push(Neighbor { cost: run.len() as u32, index: query });
        batch.extend_from_slice(run);
    }

    /// Takes a batch of runs as [`write`](Self::write) or a kernel leaves them.
    pub fn append(&mut self, batch: Vec<Neighbor>) -> Result<()> {
        self.entries += batch.len();
        check_result_fits(self.entries)?;
        let mut place = 0;
        while let Some(&Neighbor { cost: length, index: query }) = batch.get(place) {
            let range = place + 1..place + 1 + length as usize;
            place = range.end;
            self.runs.push(Run { query, batch: self.batches.len() as u32, range });
        }
        self.batches.push(batch);
        Ok(())
    }

    fn neighbors(&self, run: &Run) -> &[Neighbor] {
        &self.batches[run.batch as usize][run.range.clone()]
    }

    /// Calls `visit` with each query that has neighbours, in rising order, and its `k` nearest. Now and then it calls
    /// `go_on`, which may cancel.
    pub fn for_each(
        mut self,
        k: usize,
        mut go_on: impl FnMut() -> Result<()>,
        mut visit: impl FnMut(u32, &[Neighbor]),
    ) -> Result<()> {
        self.runs.sort_unstable_by_key(|run| run.query);
        let (mut merged, mut spare, mut unreported) = (Vec::new(), Vec::new(), 0);
        for runs in self.runs.chunk_by(|a, b| a.query == b.query) {
            let mut list = self.neighbors(&runs[0]);
            if runs.len() > 1 {
                merged.clear();
                self.merge_runs(runs, &mut merged, &mut spare);
                list = &merged;
            }
            visit(runs[0].query, &list[..k.min(list.len())]);
            unreported += list.len();
            if unreported > 1 << 20 {
                unreported = 0;
                go_on()?;
            }
        }
        Ok(())
    }

    /// Appends the runs' neighbours in order.
    fn merge_runs(&self, runs: &[Run], merged: &mut Vec<Neighbor>, spare: &mut Vec<Neighbor>) {
        let (start, (early, late)) = (merged.len(), runs.split_at(runs.len() / 2));
        if early.is_empty() {
            return merged.extend_from_slice(self.neighbors(&late[0]));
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
        let mut kept = Vec::new();
        std::mem::take(self).for_each(k, go_on, |query, list| Self::write(&mut kept, query, list))?;
        self.append(kept)
    }
}
