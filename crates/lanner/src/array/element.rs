//! Reading packed arrays in kernels.

use cubecl::prelude::*;

/// Value `index` of an array whose values have so many bytes: an integer, or the bits of a float.
#[cube]
pub fn packed_value(words: &[u32], index: u32, bytes: u32) -> u32 {
    let byte = index * bytes;
    (words[byte as usize / 4] >> (byte % 4 * 8)) & (0xffff_ffffu32 >> (32 - 8 * bytes))
}
