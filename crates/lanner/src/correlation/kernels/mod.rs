//! The kernels of correlation.

pub mod best;
pub mod boxes;
pub mod bytes;
mod deliver;
pub mod direct;
mod numbers;
pub mod passes;
mod pixels;
mod transform;

use cubecl::prelude::*;

type F2 = Vector<f32, Const<2>>;
type F4 = Vector<f32, Const<4>>;
type U2 = Vector<u32, Const<2>>;
type U4 = Vector<u32, Const<4>>;
