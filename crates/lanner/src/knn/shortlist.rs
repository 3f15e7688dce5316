//! Keeping the nearest of the rows that are offered.

use bytemuck::{Pod, Zeroable};

use super::cost::MISSING;

/// The derived order is that of results: nearest first, then lowest index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub struct Neighbor {
    pub cost: u32,
    pub index: u32,
}

impl Neighbor {
    pub const NONE: Self = Self { cost: MISSING, index: MISSING };

    /// The same order in one comparison.
    pub fn rank(&self) -> u64 {
        u64::from(self.cost) << 32 | u64::from(self.index)
    }
}

const SHORT: usize = 16;

/// The `k` nearest neighbours offered so far, among some that are not yet sorted out.
#[derive(Clone, Default)]
pub struct Shortlist {
    found: Vec<Neighbor>,
    /// A row of this cost or more is of no use, if its index is higher than those offered.
    pub ceiling: u32,
}

impl Shortlist {
    pub fn restart(&mut self, ceiling: u32) {
        self.found.clear();
        self.ceiling = ceiling;
    }

    /// A short list is kept sorted. A long one is cut back when it has doubled, which is linear in all.
    #[inline]
    pub fn offer(&mut self, neighbor: Neighbor, k: usize) {
        let mut place = self.found.len();
        self.found.push(neighbor);
        if k <= SHORT {
            while place > 0 && self.found[place - 1].rank() > neighbor.rank() {
                self.found[place] = self.found[place - 1];
                place -= 1;
            }
            self.found[place] = neighbor;
        } else if place >= k.saturating_mul(2) {
            self.found.select_nth_unstable_by_key(k - 1, Neighbor::rank);
        } else {
            return;
        }
        self.found.truncate(k);
        self.ceiling = self.found.get(k - 1).map_or(self.ceiling, |last| last.cost.min(self.ceiling));
    }

    pub fn sort(&mut self, k: usize) {
        if k > SHORT {
            self.found.sort_unstable_by_key(Neighbor::rank);
        }
        self.found.truncate(k);
    }

    pub fn found(&self) -> &[Neighbor] {
        &self.found
    }
}

/// Merges sorted neighbours into a sorted row, which drops its farthest.
pub fn merge(row: &mut [Neighbor], found: &[Neighbor]) {
    let (mut old, mut new) = (row.len(), 0);
    while old > 0 && new < found.len() && found[new].rank() < row[old - 1].rank() {
        (old, new) = (old - 1, new + 1);
    }
    merge_from_end(row, &found[..new]);
}

/// Merges `found` with the sorted start of `row`, whose end has room for it. No branch depends on the order.
pub fn merge_from_end(row: &mut [Neighbor], found: &[Neighbor]) {
    let (mut old, mut new) = (row.len() - found.len(), found.len());
    while old > 0 && new > 0 {
        let takes_old = row[old - 1].rank() > found[new - 1].rank();
        row[old + new - 1] = std::hint::select_unpredictable(takes_old, row[old - 1], found[new - 1]);
        (old, new) = (old - usize::from(takes_old), new - usize::from(!takes_old));
    }
    row[..new].copy_from_slice(&found[..new]);
}
