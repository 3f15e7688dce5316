//! Cutting work into pieces.

use std::ops::Range;

/// Consecutive ranges of `size`, the last of which may be shorter.
pub fn parts(whole: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    whole.clone().step_by(size).map(move |first| first..whole.end.min(first + size))
}
