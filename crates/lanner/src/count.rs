//! Lengths that a kernel may have to look up, so that one stage can follow another without the host reading any.
//!
//! The host then plans for all that a list has room for, and cubes past its end do nothing.

use std::ops::Range;

#[cfg(feature = "kernel-source")]
use cubecl::prelude::*;
use lanner_gpu::Buffer;

/// In place of `skipped`: the list has exactly `most` entries.
const KNOWN: u32 = u32::MAX;

lanner_gpu::arguments! {
    pub struct Count {
        pub most: u32,
        skipped: u32,
    }
}

impl Count {
    /// The entries of a list in this range. If there is a `length`, the list ends where its first word says.
    pub fn of(range: Range<usize>, length: Option<&Buffer>) -> Self {
        Self { most: range.len() as u32, skipped: length.map_or(KNOWN, |_| range.start as u32) }
    }
}

#[cfg(feature = "kernel-source")]
#[cube]
pub fn count_of(count: &Count, length: &[u32]) -> u32 {
    let mut entries = count.most;
    if count.skipped != KNOWN {
        entries = min(max(length[0], count.skipped) - count.skipped, count.most);
    }
    entries
}
