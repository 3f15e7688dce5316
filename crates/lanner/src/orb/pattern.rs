//! The pixels that a descriptor compares. They are OpenCV's, so that vocabularies trained on its descriptors fit.

use std::sync::LazyLock;

use super::OrbOptions;
use super::method::BLUR_RADIUS;

const LEARNED_PATCH_SIZE: usize = 31;
pub const POINTS: usize = 512;

/// Two points to a line. See `NOTICE`.
static LEARNED: LazyLock<Vec<i8>> = LazyLock::new(|| {
    include_str!("pattern.txt").split_whitespace().map(|word| word.parse().expect("the table holds bytes")).collect()
});

pub struct Pattern {
    /// x and y. Each comparison takes the next `wta_k`.
    pub points: Vec<[i8; 2]>,
    /// The patch that holds the disc, and the blurred pattern at any angle.
    pub radius: usize,
}

/// Marsaglia's multiply-with-carry generator, with OpenCV's multiplier. It gives numbers below its argument.
fn generator(mut state: u64) -> impl FnMut(usize) -> usize {
    move |count| {
        state = (state & 0xffff_ffff) * 4_164_903_690 + (state >> 32);
        state as u32 as usize % count
    }
}

impl Pattern {
    pub fn new(options: &OrbOptions) -> Self {
        let (half, mut random) = (options.patch_size / 2, generator(0x3498_5739));
        let mut points: Vec<[i8; 2]> = match options.patch_size {
            LEARNED_PATCH_SIZE => LEARNED.as_chunks().0.to_vec(),
            _ => (0..POINTS).map(|_| [(); 2].map(|()| random(2 * half + 1) as i8 - half as i8)).collect(),
        };
        if options.wta_k > 2 {
            let (pool, mut random) = (std::mem::take(&mut points), generator(0x1234_5678));
            while points.len() < 128 * options.wta_k {
                let point = pool[random(POINTS)];
                if !points[points.len() - points.len() % options.wta_k..].contains(&point) {
                    points.push(point);
                }
            }
        }
        let square = points.iter().map(|&[x, y]| i32::from(x).pow(2) + i32::from(y).pow(2)).max().unwrap_or(0);
        Self { points, radius: half.max((f64::from(square).sqrt() + 0.51) as usize + BLUR_RADIUS) }
    }
}
