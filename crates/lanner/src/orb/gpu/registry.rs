//! ORB's kernels, their arguments and their shapes.

use crate::count::Count;
use crate::features::gpu::registry::{RECORD_ANGLES, Window};
#[cfg(feature = "kernel-source")]
use crate::orb::kernels::{corners, describe, list};
use crate::resize::gpu::Plane;

pub const THREADS: usize = 256;
pub const DESCRIBE_THREADS: usize = 128;
/// A cube finds the corners in this many words and rows.
pub const TILE_SIDE: usize = 30;
/// A cube lists the corners in this many words of scores. Levels start at multiples of it.
pub const CHUNK_WORDS: usize = 16 * THREADS;

/// A tile's part of a level. The table starts with these; the pattern and the taps follow.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Part {
    /// Its `first_word` is 0, as each level is made in a slice of its own.
    pub plane: Plane,
    /// In the pixels, and in the scores.
    pub first_word: u32,
    pub first_tile: u32,
    /// Of the window's corner in the level, and of the level.
    pub corner: [u32; 2],
    pub size: [u32; 2],
    /// The first column and row that are searched, and their ends, in the window.
    pub search: [u32; 4],
    pub hopefuls: u32,
    pub scale: f32,
}

pub const RECORD_WORDS: usize = RECORD_ANGLES + 1;

lanner_gpu::arguments! {
    pub struct FindArgs {
        pub levels: u32,
        pub threshold: u32,
        /// Of the list.
        pub capacity: u32,
        pub patch_size: f32,
        pub mask: Window,
        pub zero: u32,
    }

    pub struct DescribeArgs {
        pub keypoints: Count,
        /// Where the pattern is in the table: a word for each point, with x below y, both plus 128.
        pub pattern: u32,
        pub points: u32,
        pub wta_k: u32,
        pub radius: i32,
        pub patch_size: i32,
        pub are_given: u32,
        pub zero: u32,
    }
}

lanner_gpu::kernels! {
    pub static ORB_CORNERS = corners::find(table, pixels, mask, scores, histograms; FindArgs), threads THREADS as u32;
    pub static ORB_COUNT = list::list(table, scores, histograms, counts, status, records; FindArgs; false), threads THREADS as u32;
    pub static ORB_LIST = list::list(table, scores, histograms, counts, status, records; FindArgs; true), threads THREADS as u32;
    pub static ORB_HARRIS = list::measure(table, pixels, status, records; FindArgs), threads THREADS as u32;
    pub static ORB_DESCRIBE = describe::describe(table, pixels, status, places, keypoints, descriptors; DescribeArgs; target),
        threads DESCRIBE_THREADS as u32, for target in [Sm61];
}
