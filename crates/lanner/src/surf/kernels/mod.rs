//! SURF's kernels.

pub mod describe;
pub mod search;
