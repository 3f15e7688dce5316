//! Arithmetic on 32-bit words of rows. Sums of floats travel as their bits.

use cubecl::prelude::*;
use lanner_gpu::Target;
use lanner_gpu::source::byte_dot;

use super::{F4, U4};
use crate::knn::cost::{PRODUCT_BASE, float_cost};
use crate::knn::gpu::registry::{BITS, BYTE_DOT, BYTE_L1, BYTE_L2, FLOAT_DOT, FLOAT_L1, FLOAT_L2, Operation};

#[cube]
fn byte_differences(a: u32, b: u32, sum: u32, #[comptime] target: Target) -> u32 {
    let start = sum + u32::new(0);
    if comptime![target == Target::Wgsl] {
        // Two bytes at a time: bit 8 of 256 + a - b tells whether to negate its low byte.
        let mut total = 0u32;
        #[unroll]
        for odd in 0..2u32 {
            let biased = (((a >> (8 * odd)) & 0x00ff_00ff) | 0x0100_0100) - ((b >> (8 * odd)) & 0x00ff_00ff);
            let is_negative = ((biased >> 8) & 0x0001_0001) ^ 0x0001_0001;
            total += ((biased & 0x00ff_00ff) ^ (is_negative * 255)) + is_negative;
        }
        start + (total & 0xffff) + (total >> 16)
    } else {
        let result: u32;
        gpu_asm!(
            "vabsdiff4.u32.u32.u32.add {}, {}, {}, {};",
            out(_) result, in(_) a, in(_) b, in(_) start, options(pure, nomem)
        );
        result
    }
}

/// Adds an operation on two parts to a sum.
#[cube]
pub fn accumulate(sum: u32, a: U4, b: U4, #[comptime] operation: Operation, #[comptime] target: Target) -> u32 {
    let mut total = sum;
    #[unroll]
    for word in 0..4usize {
        let x = a.extract(word);
        let y = b.extract(word);
        if comptime![operation == Operation::ByteProduct] {
            total = byte_dot(x, y, total, target);
        } else if comptime![operation == Operation::BitProduct] {
            total += (x & y).count_ones();
        } else if comptime![operation == Operation::ByteDifference] {
            total = byte_differences(x, y, total, target);
        } else if comptime![operation == Operation::FloatProduct] {
            total = u32::reinterpret(fma(f32::reinterpret(x), f32::reinterpret(y), f32::reinterpret(total)));
        } else {
            total = u32::reinterpret(f32::reinterpret(total) + (f32::reinterpret(x) - f32::reinterpret(y)).abs());
        }
    }
    total
}

/// Adds what two parts give to a direct distance. This is the definition of each metric on a GPU.
#[cube]
pub fn add_distance(sum: u32, a: U4, b: U4, formula: u32, #[comptime] target: Target) -> u32 {
    if formula == FLOAT_L2 {
        let difference = U4::reinterpret(F4::reinterpret(a) - F4::reinterpret(b));
        accumulate(sum, difference, difference, Operation::FloatProduct, target)
    } else if formula == FLOAT_L1 {
        accumulate(sum, a, b, Operation::FloatDifference, target)
    } else if formula == FLOAT_DOT {
        accumulate(sum, a, b, Operation::FloatProduct, target)
    } else {
        add_integer_distance(sum, a, b, formula, target)
    }
}

#[cube]
pub fn add_integer_distance(sum: u32, a: U4, b: U4, formula: u32, #[comptime] target: Target) -> u32 {
    if formula == BYTE_L2 {
        let with_a = accumulate(sum, a, a, Operation::ByteProduct, target);
        accumulate(with_a, b, b, Operation::ByteProduct, target)
            - 2 * accumulate(0u32, a, b, Operation::ByteProduct, target)
    } else if formula == BITS {
        accumulate(sum, a ^ b, a ^ b, Operation::BitProduct, target)
    } else if formula == BYTE_L1 {
        accumulate(sum, a, b, Operation::ByteDifference, target)
    } else {
        accumulate(sum, a, b, Operation::ByteProduct, target)
    }
}

/// What eight threads have left in `sums[first]` and the next seven, added as integers and as floats.
#[cube]
pub fn row_sums(sums: &[u32], first: usize) -> (u32, f32) {
    let mut integer = 0u32;
    let mut float = 0.0f32;
    #[unroll]
    for thread in 0..8usize {
        integer += sums[first + thread];
        float += f32::reinterpret(sums[first + thread]);
    }
    (integer, float)
}

/// The cost of a row whose distance eight threads have summed.
#[cube]
pub fn row_cost(sums: &[u32], first: usize, formula: u32) -> u32 {
    let (integer, float) = row_sums(sums, first);
    let of_floats = float_cost(u32::reinterpret(select(formula == FLOAT_DOT, -float, float)));
    select(formula >= FLOAT_L2, of_floats, select(formula == BYTE_DOT, PRODUCT_BASE - integer, integer))
}
