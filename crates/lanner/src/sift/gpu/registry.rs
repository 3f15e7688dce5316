//! SIFT's kernels, their arguments and their shapes.

use lanner_gpu::Table;

use super::layout::Pyramid;
use crate::count::Count;
use crate::features::gpu::registry::{Pixels, RECORD_ANGLES, Window};
use crate::sift::DESCRIPTOR_BYTES;
#[cfg(feature = "kernel-source")]
use crate::sift::kernels::{blur, describe, detect, double, orient};
use crate::sift::method::{Criteria, MAX_PEAKS, Planes};

/// Threads of the kernels that give each thread one item.
pub const THREADS: u32 = 256;
/// A blur cube reads this many columns, margins included, and writes this many rows.
pub const BLUR_COLUMNS: u32 = 256;
pub const BLUR_ROWS: u32 = 16;
/// Pixels that a detection cube searches.
pub const DETECT_COLUMNS: u32 = 128;
pub const DETECT_ROWS: u32 = 8;
pub const ORIENT_THREADS: u32 = 64;

pub const RECORD_WORDS: usize = RECORD_ANGLES + MAX_PEAKS;

/// The columns that a blur cube reads on either side of those it writes.
pub const fn blur_margin(radius: usize) -> u32 {
    radius.next_multiple_of(8) as u32
}

lanner_gpu::arguments! {
    pub struct DoubleArgs {
        pub pixels: Pixels,
        pub pitch: u32,
    }

    /// The plane that a blur writes.
    pub struct BlurShape {
        pub width: u32,
        pub height: u32,
        pub pitch: u32,
        /// The pitch of the next octave, if every other pixel goes there too; otherwise 0.
        pub half_pitch: u32,
    }

    pub struct BlurArgs {
        pub shape: BlurShape,
        pub taps: Table<f32, 14>,
    }

    pub struct WideBlurArgs {
        pub shape: BlurShape,
        pub is_vertical: u32,
        pub radius: u32,
        /// The weight at distance d is `centre_tap * exp(falloff * d²)`.
        pub centre_tap: f32,
        pub falloff: f32,
    }

    pub struct Area {
        pub left: i32,
        pub top: i32,
        pub right: i32,
        pub bottom: i32,
    }

    pub struct DetectArgs {
        pub planes: Planes,
        pub criteria: Criteria,
        pub search: Area,
        pub core: Area,
    }

    pub struct SiteArgs {
        pub pyramid: Pyramid,
        pub capacity: u32,
        /// Cubes in the launch.
        pub cubes: u32,
        pub mask: Window,
    }

    pub struct DescribeArgs {
        pub pyramid: Pyramid,
        pub keypoints: Count,
        pub max_radius: i32,
        pub is_root: u32,
    }
}

lanner_gpu::kernels! {
    pub static SIFT_DOUBLE = double::double(image, doubled, status; DoubleArgs), threads THREADS;
    pub static SIFT_COPY = double::copy(source, plane; DoubleArgs), threads THREADS;
    pub static SIFT_BLUR_5 = blur::blur(source, target, halved; BlurArgs; 5), threads THREADS;
    pub static SIFT_BLUR_6 = blur::blur(source, target, halved; BlurArgs; 6), threads THREADS;
    pub static SIFT_BLUR_8 = blur::blur(source, target, halved; BlurArgs; 8), threads THREADS;
    pub static SIFT_BLUR_10 = blur::blur(source, target, halved; BlurArgs; 10), threads THREADS;
    pub static SIFT_BLUR_13 = blur::blur(source, target, halved; BlurArgs; 13), threads THREADS;
    pub static SIFT_BLUR_WIDE = blur::blur_wide(source, target, halved; WideBlurArgs), threads THREADS;
    pub static SIFT_DETECT = detect::detect(vectors, pixels, marks; DetectArgs), threads DETECT_COLUMNS / 4 * DETECT_ROWS / 2;
    pub static SIFT_ORIENT = orient::orient(pixels, mask, sites, status, records; SiteArgs), threads ORIENT_THREADS;
    pub static SIFT_DESCRIBE = describe::describe(pixels, keypoints, status, descriptors; DescribeArgs), threads DESCRIPTOR_BYTES as u32;
}
