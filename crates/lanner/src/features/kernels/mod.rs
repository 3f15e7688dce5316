//! What the kernels of all detectors share.

pub mod marks;
pub mod pixels;
pub mod strongest;

use cubecl::prelude::*;

use super::gpu::registry::{RECORD_PEAKS, RECORD_RESPONSE};

/// Writes a site's record but for its angles.
#[cube]
#[expect(clippy::too_many_arguments)]
pub fn write_record(
    records: &mut [u32],
    record: usize,
    low: u32,
    high: u32,
    x: f32,
    y: f32,
    size: f32,
    response: f32,
    peaks: u32,
) {
    records[record] = low;
    records[record + 1] = high;
    records[record + 2] = u32::reinterpret(x);
    records[record + 3] = u32::reinterpret(y);
    records[record + 4] = u32::reinterpret(size);
    records[record + RECORD_RESPONSE] = u32::reinterpret(response);
    records[record + RECORD_PEAKS] = peaks;
}
