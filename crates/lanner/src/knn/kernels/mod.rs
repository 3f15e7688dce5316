//! The kernels of the search.
//!
//! Rows are first padded to whole parts of 16 bytes. For a product they are then reordered into panels of 64 rows by
//! 8 parts: 8 x 8 core matrices of 8 rows by one part, as tensor cores read them. A thread of a tensor-core product
//! gets columns `2 * lane` and `2 * lane + 1` of every 8, so the rows are shuffled to make those 16 results
//! consecutive train rows: one group.

pub mod direct;
pub mod encode;
pub mod pick;
mod portable;
pub mod prepare;
pub mod rescan;
pub mod scan;
mod tensor;
pub mod top_two;
pub mod words;

use cubecl::prelude::*;

use super::gpu::registry::{GROUP_ROWS, PANEL_ROWS};

pub type U2 = Vector<u32, Const<2>>;
pub type U4 = Vector<u32, Const<4>>;
type F4 = Vector<f32, Const<4>>;

/// Threads that share a query in a product. Each has one group of a panel.
const LANES: usize = PANEL_ROWS / GROUP_ROWS;

/// Where part `part` of row `row` lies in panels that follow each other.
#[cube]
fn packed_place(row: usize, part: usize) -> usize {
    (row / 64 * 8 + row % 16 / 2) * 64 + part * 8 + row % 64 / 16 * 2 + row % 2
}
