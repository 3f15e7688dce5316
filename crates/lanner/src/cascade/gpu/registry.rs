//! The cascade's kernels, their arguments and their shapes.

use lanner_gpu::Target;

#[cfg(feature = "kernel-source")]
use crate::cascade::kernels::{scan, skips};
use crate::resize::gpu::Plane;

pub const THREADS: usize = 256;
/// A tile has at most this many columns and rows of windows: one column for each bank of shared memory.
pub const TILE_SIDE: usize = 32;
/// In place of a hit's mark: the scan would have skipped the window.
pub const SKIPPED: u32 = u32::MAX;

/// What the lists of windows leave of 32 KiB, or of 44.
pub const fn shared_tile_words(target: Target) -> usize {
    if matches!(target, Target::Wgsl) { 5700 } else { 8700 }
}

/// A band in a pass. The table that kernels read starts with these, and places in it are in words.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Piece {
    /// Its cubes are numbered among those of its frame.
    pub plane: Plane,
    pub first_tile: u32,
    /// Of windows.
    pub columns: u32,
    pub rows: u32,
    /// Each row of windows has a word of zeros, and then a word of marks for each tile.
    pub first_mark: u32,
    /// The base-2 logarithm of the step, and the rest of the layout.
    pub step_bits: u32,
    pub tile_columns: u32,
    pub tile_rows: u32,
    pub pitch: u32,
    pub phase: u32,
    pub inner: [u32; 2],
    /// The first vector of the nodes for this layout.
    pub nodes: u32,
}

/// A window that has passed. The list starts with their count, in the room of one.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Hit {
    /// The word and the bit of the window's mark. A tile's last column has the highest bit.
    pub mark: u32,
    pub bit: u32,
    pub sum: [i32; 2],
}

lanner_gpu::arguments! {
    /// The cascade starts with a vector for each stage: its first root, the end of its roots, and its start.
    pub struct ScanArgs {
        pub first_tile: u32,
        pub pieces: u32,
        pub width: u32,
        pub height: u32,
        pub stages: u32,
        /// The word at which each node's two links are, or 0 if all trees are stumps.
        pub links: u32,
        pub has_tilted: u32,
        pub low_bits: u32,
        pub faint_factor: f32,
        /// Hits that the list has room for.
        pub capacity: u32,
        pub zero: u32,
    }

    pub struct SkipArgs {
        pub capacity: u32,
    }
}

// `vectors` and `words` are the same cascade. The stored forms keep a tile that is too large for shared memory in `tiles`.
lanner_gpu::kernels! {
    pub static CASCADE_HAAR = scan::scan(vectors, words, table, pixels, tiles, marks, hits; ScanArgs; false, shared_tile_words(target)), threads THREADS as u32, cubes 5, for target in [];
    pub static CASCADE_LBP = scan::scan(vectors, words, table, pixels, tiles, marks, hits; ScanArgs; true, shared_tile_words(target)), threads THREADS as u32, cubes 5, for target in [];
    pub static CASCADE_HAAR_STORED = scan::scan(vectors, words, table, pixels, tiles, marks, hits; ScanArgs; false, 0), threads THREADS as u32;
    pub static CASCADE_LBP_STORED = scan::scan(vectors, words, table, pixels, tiles, marks, hits; ScanArgs; true, 0), threads THREADS as u32;
    pub static CASCADE_SKIPS = skips::drop_skipped(marks, hits; SkipArgs), threads THREADS as u32;
}
