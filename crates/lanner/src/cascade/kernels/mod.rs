//! The cascade's kernels.

mod contrast;
mod features;
pub mod scan;
pub mod skips;
mod tile;

use cubecl::prelude::*;

type U4 = Vector<u32, Const<4>>;
