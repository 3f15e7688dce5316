//! Tables of records that kernels read by word, since an argument block cannot be indexed.

use cubecl::prelude::*;

/// The word of a record that holds a field.
macro_rules! field {
    ($record:ty, $($name:ident).+) => {
        std::mem::offset_of!($record, $($name).+) / 4
    };
}
pub(crate) use field;

/// Among `count` records of so many `words`, the start of the last whose word `field` is at most `value`.
#[cube]
pub fn find_record(table: &[u32], first: u32, count: u32, words: u32, value: u32, #[comptime] field: usize) -> usize {
    let mut found = first;
    let mut left = count;
    while left > 1 {
        let half = left / 2;
        found += select(table[((found + half) * words) as usize + field] <= value, half, 0u32);
        left -= half;
    }
    (found * words) as usize
}
