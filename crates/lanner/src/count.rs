//! Lengths that a kernel may have to look up, so that one stage can follow another without the host reading any.
//!
//! The host then plans for all that a list has room for, and cubes past its end do nothing.

use std::ops::Range;

use bytemuck::Pod;
#[cfg(feature = "kernel-source")]
use cubecl::prelude::*;
use lanner_gpu::{Buffer, Job, Result, SMALL_READ_BYTES};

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

/// Runs the recorded launches, and reads a list that starts with its length, in the room of one entry. If that is over
/// the capacity, it gives the length instead.
pub fn read_list<T: Pod>(
    job: &mut Job,
    list: &Buffer,
    capacity: usize,
    expected: usize,
) -> Result<std::result::Result<Vec<T>, usize>> {
    // The expected entries come along with the length, as far as a small read holds them, which saves a second wait.
    let mut entries: Vec<T> =
        job.read_vec(list, (1 + capacity.min(expected)).min(SMALL_READ_BYTES / size_of::<T>()))?;
    let length = bytemuck::cast_slice::<T, u32>(&entries)[0] as usize;
    if length > capacity {
        return Ok(Err(length));
    }
    if length >= entries.len() {
        entries = job.read_vec(list, 1 + length)?;
    }
    entries.truncate(1 + length);
    entries.remove(0);
    Ok(Ok(entries))
}
