//! Reading one channel of an image.

use cubecl::prelude::*;

use crate::array::element::packed_value;
use crate::correlation::gpu::registry::{HAS_MISFIT, Source};

/// The value at (x, y), or the offset outside the image. There is no branch, so that many loads overlap.
#[cube]
pub fn pixel(image: &[u32], source: &Source, x: u32, y: u32, #[comptime] is_float: bool) -> f32 {
    let column = (x as i32 + source.left) as u32;
    let row = (y as i32 + source.top) as u32;
    let is_inside = column < source.width && row < source.height;
    let place = select(is_inside, source.start + row * source.pitch + column * source.stride, 0u32);
    let value = if is_float {
        f32::reinterpret(image[place as usize])
    } else {
        packed_value(image, place, source.bytes) as f32
    };
    select(is_inside, value, source.offset)
}

/// Shader compilers may assume that there is no NaN, so magnitudes are compared by their bits.
#[cube]
pub fn magnitude(value: f32) -> u32 {
    u32::reinterpret(value) & 0x7fff_ffff
}

#[cube]
pub fn check_peak(peak: u32, source: &Source, status: &mut [u32]) {
    if peak > u32::reinterpret(source.limit) {
        status[HAS_MISFIT] = 1;
    }
}
