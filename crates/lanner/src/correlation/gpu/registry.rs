//! The kernels of correlation, with the shapes and arguments that they share with the host.

#[cfg(feature = "kernel-source")]
use crate::correlation::kernels::{best, boxes, bytes, direct, passes};
use crate::correlation::score::{Gauge, Scoring};

pub const THREADS: usize = 256;

/// The results of a cube of [`CORRELATE_FLOATS`], on each side, and the most weights on a side in one launch.
pub const FLOAT_TILE: usize = 64;
pub const FLOAT_BLOCK: usize = 24;

/// The same for [`CORRELATE_BYTES`].
pub const BYTE_TILE: [usize; 2] = [128, 32];
pub const BYTE_BLOCK: [usize; 2] = [81, 96];
pub const BYTE_THREADS: usize = 128;
/// A row of a template of bytes is a word for each place in it, with the four bytes from there. So many start before it.
pub const BYTE_LEAD: usize = 15;

/// A cube of a pass of the FFT holds so many points, which is also the longest transform.
pub const POINTS: usize = 8 * THREADS;
pub const SHORTEST: usize = 8;

/// Windows in a cube of a sum across, and scores in one of [`CORRELATE_BEST`].
pub const BOX_WINDOWS: usize = 8 * THREADS;
pub const BEST_SCORES: usize = 16 * THREADS;

// The words of the status.
pub const HAS_MISFIT: usize = 0;
pub const HAS_DOUBT: usize = 1;
pub const STATUS_WORDS: usize = 2;

lanner_gpu::arguments! {
    /// One channel of some pixels. Places count values.
    pub struct Source {
        pub start: u32,
        pub pitch: u32,
        pub stride: u32,
        pub bytes: u32,
        pub width: u32,
        pub height: u32,
        /// The pixel that kernels know as (0, 0).
        pub left: i32,
        pub top: i32,
        pub offset: f32,
        pub gain: f32,
        /// The greatest magnitude that a pixel may have.
        pub limit: f32,
    }

    /// Where a part's numerators go, and what becomes of them. Energies are packed.
    pub struct Delivery {
        pub start: u32,
        pub pitch: u32,
        pub stride: u32,
        pub width: u32,
        pub height: u32,
        /// Whether there are earlier numerators and energies to add to, and whether these are the last.
        pub adds: u32,
        pub adds_energy: u32,
        pub finishes: u32,
        pub factor: f32,
        pub scoring: Scoring,
    }

    pub struct DirectArgs {
        pub source: Source,
        pub delivery: Delivery,
        /// Of the block of weights.
        pub width: u32,
        pub height: u32,
    }

    /// Tiles come in groups that share their points: four tiles, or two at twice the precision.
    pub struct Tiles {
        /// Logarithms of a tile's sides, and of the tiles across a group.
        pub width_bits: u32,
        pub height_bits: u32,
        pub across_bits: u32,
        /// From tile to tile.
        pub step_x: u32,
        pub step_y: u32,
        pub groups_across: u32,
        /// The rows that are not zero, and those that give results.
        pub given_rows: u32,
        pub wanted_rows: u32,
        /// A 0 that no compiler can see.
        pub zero: u32,
    }

    pub struct LoadArgs {
        pub source: Source,
        pub tiles: Tiles,
        /// Only at twice the precision.
        pub squares: u32,
    }

    /// At twice the precision, the next channel holds what the floats lack.
    pub struct WeightArgs {
        pub source: Source,
        pub tiles: Tiles,
        pub offset_low: f32,
    }

    pub struct StoreArgs {
        pub tiles: Tiles,
        pub delivery: Delivery,
    }

    pub struct FoldArgs {
        pub delivery: Delivery,
        /// Where the squares, the means and the levers start. If there are no squares, the windows bring the energy.
        pub squares: u32,
        pub means: u32,
        pub levers: u32,
        pub of_squares: f32,
        /// Each as a float and what that lacks.
        pub constant: f32,
        pub constant_low: f32,
        pub of_lever: f32,
        pub of_lever_low: f32,
        pub zero: u32,
    }

    /// A band of rows of windows.
    pub struct Band {
        pub first_row: u32,
        pub rows: u32,
        /// Columns of pixels.
        pub columns: u32,
        /// Of a window.
        pub width: u32,
        pub height: u32,
        /// Whether a column's two sums have 64 bits.
        pub is_deep: u32,
    }

    pub struct DownArgs {
        pub source: Source,
        pub band: Band,
        /// The rows that a thread slides through.
        pub run: u32,
        pub per_step: f32,
        pub base: i32,
    }

    pub struct AcrossArgs {
        pub band: Band,
        pub gauge: Gauge,
        pub delivery: Delivery,
    }

    pub struct BestArgs {
        pub scores: u32,
        pub sign: f32,
    }
}

/// What a sum across does with a window's sums.
#[cfg(feature = "kernel-source")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Windows {
    /// Joins them with exact products.
    Exact,
    /// Leaves their terms for products that are still to come. They have 32 bits, or 64.
    Narrow,
    Wide,
}

macro_rules! fft_kernels {
    ($rows:ident, $weights:ident, $spectrum:ident, $columns:ident, $is_precise:expr, $cubes:literal) => {
        lanner_gpu::kernels! {
            pub static $rows = passes::load_rows(image, twiddles, points, status; LoadArgs; $is_precise, target),
                threads THREADS as u32, cubes $cubes, for target in [];
            pub static $weights = passes::load_weights(weights, twiddles, points; WeightArgs; $is_precise, target),
                threads THREADS as u32, for target in [];
            pub static $spectrum = passes::keep_columns(points, twiddles, spectrum; Tiles; $is_precise, target),
                threads THREADS as u32, for target in [];
            pub static $columns = passes::filter_columns(spectrum, twiddles, points; Tiles; $is_precise, target),
                threads THREADS as u32, cubes 3, for target in [];
        }
    };
}
fft_kernels!(FFT_ROWS, FFT_WEIGHTS, FFT_SPECTRUM, FFT_COLUMNS, false, 4);
fft_kernels!(PRECISE_ROWS, PRECISE_WEIGHTS, PRECISE_SPECTRUM, PRECISE_COLUMNS, true, 3);

lanner_gpu::kernels! {
    pub static FFT_SCORES = passes::score_rows(points, twiddles, energies, map, status; StoreArgs; target),
        threads THREADS as u32, for target in [];
    pub static PRECISE_SUMS = passes::store_rows(points, twiddles, sums; StoreArgs; target),
        threads THREADS as u32, for target in [];
    pub static PRECISE_FOLD = passes::fold(sums, energies, map; FoldArgs; target), threads THREADS as u32, for target in [];
    pub static CORRELATE_FLOATS = direct::correlate(image, weights, energies, map, status; DirectArgs), threads THREADS as u32;
    pub static CORRELATE_BYTES = bytes::correlate(image, template, products; DirectArgs; target),
        threads BYTE_THREADS as u32, cubes 4, for target in [Sm61, Sm80];
    pub static BOX_DOWN = boxes::sum_down(image, columns; DownArgs; false), threads THREADS as u32;
    pub static BOX_DOWN_DEEP = boxes::sum_down(image, columns; DownArgs; true), threads THREADS as u32;
    pub static BOX_EXACT = boxes::sum_across(columns, products, energies, map; AcrossArgs; Windows::Exact), threads THREADS as u32, cubes 4;
    pub static BOX_NARROW = boxes::sum_across(columns, products, energies, map; AcrossArgs; Windows::Narrow), threads THREADS as u32, cubes 4;
    pub static BOX_WIDE = boxes::sum_across(columns, products, energies, map; AcrossArgs; Windows::Wide), threads THREADS as u32, cubes 3;
    pub static CORRELATE_BEST = best::find_best(map, candidates; BestArgs), threads THREADS as u32;
}
