//! OpenCV skips the window after one that it saw the first stage reject. So a window is skipped if an odd number of
//! rejections directly precede it.
//!
//! A word marks the rejections of one row of a tile in its highest bits. An even number of ones fill it up.

use cubecl::prelude::*;

use crate::cascade::gpu::registry::{SKIPPED, SkipArgs, THREADS};

/// The ones directly below a bit.
#[cube]
pub fn series_before(marks: u32, bit: u32) -> u32 {
    ((marks << (31 - bit) << 1) ^ 0xffff_ffffu32).leading_zeros()
}

/// The scan cannot know a series that starts in an earlier tile.
#[cube]
pub fn drop_skipped(cube: u32, marks: &[u32], hits: &mut [u32], args: &SkipArgs) {
    let hit = cube * THREADS as u32 + UNIT_POS;
    if hit < min(hits[0], args.capacity) {
        let place = 4 * (hit as usize + 1);
        let mut word = hits[place] as usize;
        let mut series = series_before(marks[word], hits[place + 1]);
        if series == hits[place + 1] {
            word -= 1;
            while marks[word] == 0xffff_ffffu32 {
                word -= 1;
            }
            series += (marks[word] ^ 0xffff_ffffu32).leading_zeros();
        }
        if series % 2 == 1 {
            hits[place] = SKIPPED;
        }
    }
}
