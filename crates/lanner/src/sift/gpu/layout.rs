//! Where a tile's pyramid and marks lie in their buffers. The host and the kernels run this same code.

#[cfg(feature = "kernel-source")]
use cubecl::prelude::*;

use crate::features::gpu::registry::CHUNK_BITS;
use crate::sift::method::{Criteria, Planes};

lanner_gpu::arguments! {
    /// The octaves of one tile.
    pub struct Pyramid {
        pub criteria: Criteria,
        pub first_octave: u32,
        pub octaves: u32,
        /// The window in the first octave.
        pub width: u32,
        pub height: u32,
        pub left: u32,
        pub top: u32,
    }
}

/// Rows start on cache lines.
#[cfg_attr(feature = "kernel-source", cube)]
fn pitch_of(pyramid: &Pyramid, step: u32) -> u32 {
    (((pyramid.width >> step) + 31) >> 5) << 5
}

/// Planes start where a buffer may be sliced.
#[cfg_attr(feature = "kernel-source", cube)]
fn plane_of(pyramid: &Pyramid, step: u32) -> u32 {
    ((pitch_of(pyramid, step) * (pyramid.height >> step) + 63) >> 6) << 6
}

/// The planes of the octave `step` after the first.
#[cfg_attr(feature = "kernel-source", cube)]
pub fn planes_of(pyramid: &Pyramid, step: u32) -> Planes {
    let mut earlier = 0u32;
    for other in 0..step {
        earlier += plane_of(pyramid, other);
    }
    Planes {
        start: earlier * (pyramid.criteria.layers as u32 + 3),
        plane: plane_of(pyramid, step),
        pitch: pitch_of(pyramid, step),
        row_mask: 0xffff_ffffu32,
        width: (pyramid.width >> step) as i32,
        height: (pyramid.height >> step) as i32,
        octave: pyramid.first_octave + step,
        left: (pyramid.left >> step) as i32,
        top: (pyramid.top >> step) as i32,
    }
}

/// The chunks of marks of one octave: a bit for each float of its searched layers.
#[cfg_attr(feature = "kernel-source", cube)]
pub fn chunks_of(pyramid: &Pyramid, step: u32) -> u32 {
    (pyramid.criteria.layers as u32 * plane_of(pyramid, step) - 1) / CHUNK_BITS + 1
}

/// The octave's step, the layer, the row and the column of a mark's bit.
#[cfg(feature = "kernel-source")]
#[cube]
pub fn place_of_mark(pyramid: &Pyramid, mark: u32) -> (u32, i32, i32, i32) {
    let mut step = 0u32;
    let mut bit = mark;
    while bit >= chunks_of(pyramid, step) * CHUNK_BITS {
        bit -= chunks_of(pyramid, step) * CHUNK_BITS;
        step += 1;
    }
    let plane = plane_of(pyramid, step);
    let pitch = pitch_of(pyramid, step);
    (step, (bit / plane + 1) as i32, (bit % plane / pitch) as i32, (bit % plane % pitch) as i32)
}
