//! The kernels that detectors share, their arguments and the words of their buffers.

use lanner_gpu::Table;

#[cfg(feature = "kernel-source")]
use crate::features::kernels::{marks, pixels, strongest};

pub const THREADS: u32 = 256;
/// Of quotas.
pub const MAX_GROUPS: usize = 32;

// The words of the status.
#[cfg(feature = "kernel-source")]
pub const STATUS_KEYPOINTS: usize = 0;
pub const STATUS_BAD_PIXEL: usize = 1;
/// For the detector's own use.
#[cfg(all(feature = "kernel-source", feature = "surf"))]
pub const STATUS_SPARE: usize = 2;
/// For each group, where its sites end in the list.
pub const STATUS_ENDS: usize = 3;

// A site's record has the words of its place, x, y, the size and the response, its number of angles, and those.
#[cfg(feature = "kernel-source")]
pub const RECORD_RESPONSE: usize = 5;
pub const RECORD_PEAKS: usize = 6;
pub const RECORD_ANGLES: usize = RECORD_PEAKS + 1;

/// Selection finds the cut-off response a byte at a time, with a histogram for each.
pub const RANK_PASSES: u32 = 4;

/// Marks are a bit for each place that could be a site, in the order of the output. They come in chunks, each followed
/// by its count and padding.
pub const CHUNK_WORDS: u32 = 2048;
pub const CHUNK_BITS: u32 = 32 * CHUNK_WORDS;
pub const CHUNK_STRIDE: u32 = CHUNK_WORDS + 64;

lanner_gpu::arguments! {
    /// An area of an image, in a buffer of packed rows.
    pub struct Window {
        /// Its corner in the image, and its size, which is 0 for a missing mask.
        pub left: u32,
        pub top: u32,
        pub width: u32,
        pub height: u32,
        /// Pixels of the buffer before its corner, and from row to row.
        pub first: u32,
        pub pitch: u32,
    }

    pub struct Pixels {
        pub window: Window,
        pub element_bytes: u32,
        pub channels: u32,
        /// Makes white 255.
        pub gain: f32,
        /// The greatest magnitude that a pixel may have.
        pub limit: f32,
        pub zero: u32,
    }

    pub struct MarkArgs {
        pub chunks: u32,
        pub capacity: u32,
    }

    pub struct SelectArgs {
        /// Sites that the list has room for, and keypoints that the output has.
        pub capacity: u32,
        pub rows: u32,
        pub record_words: u32,
        /// Histograms that are complete.
        pub passes: u32,
        /// Responses of a lower cost are dropped.
        pub floor: u32,
        pub groups: u32,
        /// The keypoints to keep of each group.
        pub limits: Table<u32, MAX_GROUPS>,
    }
}

lanner_gpu::kernels! {
    pub static FEATURES_GRAY = pixels::gray_bytes(image, bytes, status; Pixels), threads THREADS;
    pub static FEATURES_MARKS = marks::list(marks, sites, status; MarkArgs), threads THREADS;
    pub static FEATURES_RANK = strongest::rank(records, status, histograms, next; SelectArgs), threads THREADS;
    pub static FEATURES_TALLY = strongest::tally(records, status, histograms, strong, tallies; SelectArgs), threads THREADS;
    pub static FEATURES_EMIT = strongest::emit(records, status, histograms, strong, tallies, places, keypoints; SelectArgs), threads THREADS;
}
