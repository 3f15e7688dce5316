//! The kernels of the search, with the shapes and arguments that they share with the host.

use lanner_gpu::Target;

use crate::count::Count;
#[cfg(feature = "kernel-source")]
use crate::knn::kernels::{direct, encode, pick, prepare, rescan, scan, top_two};
use crate::knn::{Measure, Metric};

pub const THREADS: usize = 256;
/// Words that a cube of [`KNN_CONVERT`] takes.
pub const CUBE_WORDS: usize = THREADS * 16;

/// Consecutive train rows for which a product keeps only the best cost.
pub const GROUP_ROWS: usize = 16;
pub const PART_BYTES: usize = 16;
pub const PANEL_ROWS: usize = 64;
pub const PANEL_PARTS: usize = 8;
pub const PANEL_VECTORS: usize = PANEL_ROWS * PANEL_PARTS;

/// A tile is two panels, then a 32-bit bias for each row.
pub const TILE_ROWS: usize = 2 * PANEL_ROWS;
pub const TILE_VECTORS: usize = 2 * PANEL_VECTORS + TILE_ROWS / 4;
pub const SEARCH_QUERIES: usize = 256;
pub const REFINE_QUERIES: usize = THREADS / PANEL_PARTS;

pub const SCAN_THREADS: usize = 128;
pub const SCAN_QUERIES: usize = 2 * PANEL_ROWS;
pub const PICK_THREADS: usize = 128;
pub const DIRECT_GROUPS: usize = PICK_THREADS / GROUP_ROWS;
/// Neighbours that a cube of [`KNN_PICK`] can hold.
pub const GATHERED: usize = 2048;

// The words of a block's status.
/// Queries that need another launch.
pub const UNFINISHED: usize = 0;
/// Entries that cubes had for the host, and those written if that is more than fit.
pub const OFFERED: usize = 1;
pub const WRITTEN: usize = 2;
/// Set if a direct scan read a float that cannot be compared.
pub const HAS_MISFIT: usize = 3;
pub const STATUS_WORDS: usize = 4;

// Formulas: measures as kernels know them. Those of floats come last.
pub const BYTE_L2: u32 = 0;
pub const BYTE_L1: u32 = 1;
pub const BYTE_DOT: u32 = 2;
pub const BITS: u32 = 3;
pub const FLOAT_L2: u32 = 4;
pub const FLOAT_L1: u32 = 5;
pub const FLOAT_DOT: u32 = 6;

/// What a product sums over the words of two rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    ByteProduct,
    BitProduct,
    ByteDifference,
    FloatProduct,
    FloatDifference,
}

impl Operation {
    pub fn is_float(self) -> bool {
        matches!(self, Self::FloatProduct | Self::FloatDifference)
    }

    pub fn uses_tensor_cores(self, target: Target) -> bool {
        target.has_tensor_cores() && !matches!(self, Self::ByteDifference | Self::FloatDifference)
    }

    /// Instructions for a pair of rows of so many parts. Tensor cores leave little to the threads.
    pub fn instructions(self, parts: usize, target: Target) -> usize {
        if self.uses_tensor_cores(target) { 2 + parts.div_ceil(4) } else { 4 + 16 * parts }
    }
}

pub fn formula_and_operation(measure: Measure) -> (u32, Operation) {
    match (measure.metric, measure.in_floats) {
        (Metric::Hamming | Metric::Hamming2, _) => (BITS, Operation::BitProduct),
        (Metric::L2, false) => (BYTE_L2, Operation::ByteProduct),
        (Metric::L1, false) => (BYTE_L1, Operation::ByteDifference),
        (Metric::Dot, false) => (BYTE_DOT, Operation::ByteProduct),
        (Metric::L2, true) => (FLOAT_L2, Operation::FloatProduct),
        (Metric::L1, true) => (FLOAT_L1, Operation::FloatDifference),
        (Metric::Dot, true) => (FLOAT_DOT, Operation::FloatProduct),
    }
}

lanner_gpu::arguments! {
    pub struct ConvertArgs {
        pub rows: u32,
        /// Bytes in a source row, or floats if it `narrows`.
        pub width: u32,
        pub row_words: u32,
        pub narrows: u32,
        pub adds_parity: u32,
    }

    pub struct MaskArgs {
        pub queries: u32,
        pub rows: u32,
        /// Bytes before the first query's, and from one query's to the next.
        pub skipped: u32,
        pub stride: u32,
        pub pitch: u32,
    }

    pub struct PassArgs {
        pub queries: Count,
        pub train_rows: Count,
        pub parts: u32,
        pub formula: u32,
        /// What a product adds to a key.
        pub weight: u32,
        pub splits: u32,
        /// The index of the chunk's first row in the whole train set. Past 0, earlier results are merged in.
        pub first_row: u32,
    }

    pub struct CentreArgs {
        pub rows: u32,
        pub row_words: u32,
    }

    pub struct EncodeArgs {
        pub rows: u32,
        pub parts: u32,
        pub slabs: u32,
        pub formula: u32,
        /// If not, the norms are zero.
        pub keeps_norms: u32,
        /// Whether codes are `f16`. They count in a unit that is a power of two.
        pub halves: u32,
        pub per_unit: f32,
        pub squared_unit: f32,
    }

    pub struct ScanArgs {
        pub queries: u32,
        pub panels: u32,
        pub split_panels: u32,
        /// Parts in a row of codes, and the slabs that they fill.
        pub parts: u32,
        pub slabs: u32,
        pub pitch: u32,
        pub has_mask: u32,
        /// A cost is `weight * sum`, plus the row's norm, plus the query's norm or else `base`.
        pub weight: f32,
        pub adds_norms: u32,
        pub base: u32,
    }

    /// A block of queries against a chunk of train rows.
    pub struct Block {
        pub queries: u32,
        pub rows: u32,
        pub parts: u32,
        pub formula: u32,
        /// Words for each query among the minima and the mask's bits.
        pub pitch: u32,
        pub has_mask: u32,
    }

    /// Bounds on the errors of a scan. All are zero if its costs are exact.
    pub struct Slack {
        /// Relative errors of a sum and of a code.
        pub summation: f32,
        pub rounding: f32,
        pub underflow: f32,
        /// The length of what a query's code and a row's lose because it is too small for `f16`.
        pub flushed: f32,
        pub flushed_from_rows: f32,
        pub longest_row: f32,
    }

    pub struct PickArgs {
        pub block: Block,
        pub slack: Slack,
        pub first_query: u32,
        pub first_row: u32,
        /// The neighbours wanted: at most `k`, with costs below `ceiling`.
        pub k: u32,
        pub ceiling: u32,
        /// `k` if they are kept on the device. If 0, they go to a list for the host with room for `capacity`.
        pub kept: u32,
        pub capacity: u32,
        /// Groups that a cube may measure.
        pub budget: u32,
        pub resumes: u32,
    }
}

macro_rules! search_kernel {
    ($name:ident, $operation:ident, $steps:expr) => {
        lanner_gpu::kernels! {
            pub static $name =
                top_two::search(queries, query_words, of_queries, of_rows, packed, partial; PassArgs; Operation::$operation, $steps, target),
                threads if target.has_tensor_cores() { 128 } else { 256 }, for target in [Sm61, Sm80, Sm90a];
        }
    };
}
search_kernel!(KNN_SEARCH_BYTES, ByteProduct, 4);
search_kernel!(KNN_SEARCH_BITS, BitProduct, 4);
search_kernel!(KNN_SEARCH_256_BITS, BitProduct, 1);

macro_rules! scan_kernel {
    ($name:ident, $operation:ident, $held_slabs:expr, $targets:tt) => {
        lanner_gpu::kernels! {
            pub static $name = scan::scan(
                queries, query_words, query_norms, train, train_norms, allowed, minima;
                ScanArgs; Operation::$operation, $held_slabs, target
            ), threads SCAN_THREADS as u32, for target in $targets;
        }
    };
}
scan_kernel!(KNN_SCAN_BYTES, ByteProduct, 4, [Sm61, Sm80, Sm90a]);
scan_kernel!(KNN_SCAN_BITS, BitProduct, 4, [Sm80, Sm90a]);
scan_kernel!(KNN_SCAN_FLOATS, FloatProduct, 4, [Sm80, Sm90a]);
// With one slab, more cubes fit a multiprocessor.
scan_kernel!(KNN_SCAN_SHORT_BYTES, ByteProduct, 1, [Sm61, Sm80, Sm90a]);
scan_kernel!(KNN_SCAN_SHORT_FLOATS, FloatProduct, 1, [Sm80, Sm90a]);
scan_kernel!(KNN_SCAN_BYTES_L1, ByteDifference, 1, [Sm80]);
scan_kernel!(KNN_SCAN_FLOATS_L1, FloatDifference, 1, [Sm80]);

lanner_gpu::kernels! {
    pub static KNN_CONVERT = prepare::convert(packed, rows; ConvertArgs), threads THREADS as u32;
    pub static KNN_PACK_MASK = prepare::pack_mask(mask, allowed; MaskArgs), threads THREADS as u32;
    pub static KNN_PACK = top_two::pack(train, of_queries, of_rows, packed; PassArgs; target), threads THREADS as u32, for target in [Sm61];
    pub static KNN_REFINE = rescan::refine(queries, train, of_queries, of_rows, partial, nearest; PassArgs; target),
        threads THREADS as u32, for target in [Sm61];
    pub static KNN_CENTRE = encode::find_centre(rows, centre; CentreArgs), threads THREADS as u32;
    pub static KNN_ENCODE = encode::encode(rows, centre, codes, norms; EncodeArgs; target),
        threads THREADS as u32, for target in [Sm61, Sm80];
    pub static KNN_DIRECT = direct::scan_directly(queries, train, allowed, minima, status; Block; target),
        threads PICK_THREADS as u32, for target in [Sm61];
    pub static KNN_PICK = pick::pick(queries, train, query_norms, allowed, minima, status, found; PickArgs; target),
        threads PICK_THREADS as u32, for target in [Sm61];
}
