//! The one instruction that kernels need and CubeCL lacks.

#![expect(missing_docs, reason = "`#[cube]` makes a module without any")]

use cubecl::prelude::*;

use crate::Target;

/// CubeCL cannot write WGSL's `dot4U8Packed`. `cargo xtask kernels` puts it in place of a `clamp` with this bound.
pub const BYTE_DOT_MARK: u32 = 0xd074_d074;

/// Adds the dot product of two words of four bytes to a sum, in one instruction where there is one.
#[cube]
pub fn byte_dot(a: u32, b: u32, sum: u32, #[comptime] target: Target) -> u32 {
    // In `gpu_asm!` a mutable variable would be passed by address.
    let start = sum + u32::new(0);
    if comptime![target == Target::Wgsl] {
        start + clamp(a, b, BYTE_DOT_MARK)
    } else if comptime![target == Target::Sm50] {
        let mut total = start;
        #[unroll]
        for byte in 0..4u32 {
            total += ((a >> (8 * byte)) & 255) * ((b >> (8 * byte)) & 255);
        }
        total
    } else {
        let result: u32;
        gpu_asm!("dp4a.u32.u32 {}, {}, {}, {};", out(_) result, in(_) a, in(_) b, in(_) start, options(pure, nomem));
        result
    }
}
