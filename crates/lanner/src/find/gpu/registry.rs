//! The kernels of the search, and their arguments.

use crate::features::gpu::registry::Pixels;
#[cfg(feature = "kernel-source")]
use crate::find::kernels::{measure, peaks, pyramid, refine, search};
use crate::find::method::{Grid, Limits};

pub const THREADS: u32 = 256;
pub const REFINE_THREADS: u32 = 32;
pub const MEASURE_THREADS: u32 = 128;
/// What a cube writes of a level.
pub const LEVEL_WIDTH: u32 = 32;
pub const LEVEL_HEIGHT: u32 = 16;
/// A cube searches a square, whose rim of one pixel is only for its core's peaks to be checked against.
pub const BLOCK: u32 = 32;
pub const BLOCK_CORE: u32 = BLOCK - 2;
/// Scores that a thread checks for peaks.
pub const PEAK_SCORES: u32 = 8;

lanner_gpu::arguments! {
    pub struct LevelArgs {
        pub source: Pixels,
        /// Of the level, without its padding.
        pub width: u32,
        pub height: u32,
        pub cubes_across: u32,
    }

    pub struct SearchArgs {
        pub grid: Grid,
        pub blocks_across: u32,
        pub first_block: u32,
        pub first_run: u32,
        pub runs: u32,
        pub capacity: u32,
    }

    pub struct RefineArgs {
        pub limits: Limits,
        pub rungs: u32,
    }

    pub struct PeakArgs {
        pub width: u32,
        pub height: u32,
        pub min_score: f32,
    }
}

lanner_gpu::kernels! {
    pub static FIND_BASE = pyramid::copy(image, plane, status; LevelArgs), threads THREADS;
    pub static FIND_HALVE = pyramid::halve(image, plane, status; LevelArgs), threads THREADS;
    pub static FIND_SEARCH = search::search(pyramid, words, guesses; SearchArgs), threads THREADS;
    pub static FIND_REFINE = refine::refine(pyramid, words, rungs, guesses, survivors; RefineArgs), threads REFINE_THREADS;
    pub static FIND_MEASURE = measure::measure(image, words, pieces, totals, status; Pixels), threads MEASURE_THREADS;
    pub static FIND_PEAKS = peaks::list(map, peaks; PeakArgs), threads THREADS;
}
