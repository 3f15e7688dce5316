//! Resizing on a GPU. One launch makes any number of gray copies of a source, four pixels to a word.

use std::ops::Range;

use lanner_gpu::{Buffer, Job, Result, Work};

#[cfg(feature = "kernel-source")]
use super::kernel;

pub const THREADS: usize = 256;
/// A thread makes a word in this many rows.
pub const ROWS: usize = 4;

/// A copy, or a part of one. It starts a record of a table, and its places there are in words.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Plane {
    /// Among the cubes of its launch.
    pub first_cube: u32,
    pub first_word: u32,
    pub row_words: u32,
    pub height: u32,
    /// There is a tap for each byte of a row, and then one for each row.
    pub first_tap: u32,
}

impl Plane {
    pub fn cubes(&self) -> usize {
        (self.row_words as usize * (self.height as usize).div_ceil(ROWS)).div_ceil(THREADS)
    }

    pub fn words(&self) -> usize {
        self.row_words as usize * self.height as usize
    }

    pub fn taps(&self) -> usize {
        (4 * self.row_words + self.height) as usize
    }
}

lanner_gpu::arguments! {
    pub struct ResizeArgs {
        pub first_record: u32,
        pub records: u32,
        pub record_words: u32,
        /// Bytes of the source's rows and pixels.
        pub row_bytes: u32,
        pub channels: u32,
    }
}

lanner_gpu::kernels! {
    static RESIZE = kernel::resize(source, table, pixels; ResizeArgs), threads THREADS as u32;
}

/// Records making the planes of some records, the last of which is `last`.
///
/// # Safety
/// The table starts with records of type `R`. Their taps stay inside the source, and their planes inside the pixels.
pub unsafe fn resize<R>(
    job: &mut Job,
    [source, table, pixels]: [&Buffer; 3],
    [row_bytes, channels]: [usize; 2],
    records: Range<usize>,
    last: &Plane,
) -> Result<()> {
    let args = ResizeArgs {
        first_record: records.start as u32,
        records: records.len() as u32,
        record_words: size_of::<R>() as u32 / 4,
        row_bytes: row_bytes as u32,
        channels: channels as u32,
    };
    let work = Work::new(last.first_cube as usize + last.cubes(), THREADS * ROWS * 200 * channels);
    // SAFETY: the caller's.
    unsafe { job.launch(&RESIZE, [source, table, pixels], &args, work) }
}
