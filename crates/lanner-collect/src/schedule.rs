//! The order of the pairs.
//!
//! Photos have places, in the order of their names. A *band* of places is paired with all before it, so it can start as
//! soon as its own photos are described. Its pairs are cut into square blocks, column by column, so that only the band's
//! features and a column's are needed at a time, however many photos there are.

use std::collections::BTreeSet;
use std::ops::Range;

pub const BAND: usize = 64;

/// The wanted pairs of places, the earlier first.
pub enum Wanted {
    Within(usize),
    /// In the order of their later places.
    Listed(Vec<[usize; 2]>),
}

impl Wanted {
    pub fn listed(mut pairs: Vec<[usize; 2]>) -> Self {
        pairs.iter_mut().for_each(|pair| pair.sort_unstable());
        pairs.retain(|[earlier, later]| earlier != later);
        pairs.sort_unstable_by_key(|&[earlier, later]| [later, earlier]);
        pairs.dedup();
        Self::Listed(pairs)
    }

    pub fn count(&self, places: usize) -> usize {
        match self {
            Self::Within(window) => (0..places).map(|later| later.min(*window)).sum(),
            Self::Listed(pairs) => pairs.len(),
        }
    }

    pub fn of_band(&self, band: Range<usize>) -> Vec<[usize; 2]> {
        match self {
            Self::Within(window) => band
                .flat_map(|later| (later.saturating_sub(*window)..later).map(move |earlier| [earlier, later]))
                .collect(),
            Self::Listed(pairs) => {
                let [start, end] = [band.start, band.end].map(|place| pairs.partition_point(|pair| pair[1] < place));
                pairs[start..end].to_vec()
            }
        }
    }
}

/// Cuts a band's pairs into squares of `side` by `side` places. Sparse ones are joined while they need no more photos than
/// a full one.
pub fn blocks(mut pairs: Vec<[usize; 2]>, side: usize) -> Vec<Vec<[usize; 2]>> {
    let square = |pair: &[usize; 2]| pair.map(|place| place / side);
    pairs.sort_by_key(square);
    let (mut blocks, mut places) = (Vec::<Vec<_>>::new(), BTreeSet::new());
    for pairs in pairs.chunk_by(|one, other| square(one) == square(other)) {
        places.extend(pairs.as_flattened());
        match blocks.last_mut() {
            Some(block) if places.len() <= 2 * side && block.len() + pairs.len() <= side * side => block.extend(pairs),
            _ => {
                places = pairs.as_flattened().iter().copied().collect();
                blocks.push(pairs.to_vec());
            }
        }
    }
    blocks
}
