//! Points of the FFT. One is two complex numbers, or if `is_precise` one complex number and then what its floats lack.
//!
//! Precise sums and products keep their rounding errors (Knuth's two-sum, Dekker's product), which gives about 46 bits
//! on GPUs that have no `f64`.

use cubecl::prelude::*;
use lanner_gpu::Target;

use super::{F2, F4};

/// Shader compilers may rearrange sums as if they were exact, which would lose the errors. This stops them.
#[cube]
pub fn opaque(value: f32, zero: u32, #[comptime] target: Target) -> f32 {
    if comptime![target == Target::Wgsl] { f32::reinterpret(u32::reinterpret(value) ^ zero) } else { value }
}

#[cube]
pub fn pair(first: f32, second: f32) -> F2 {
    let mut both = F2::empty();
    both.insert(0usize, first);
    both.insert(1usize, second);
    both
}

#[cube]
pub fn precise_sum(a: F2, b: F2, zero: u32, #[comptime] target: Target) -> F2 {
    let x = a.extract(0usize);
    let y = b.extract(0usize);
    let sum = opaque(x + y, zero, target);
    let of_y = opaque(sum - x, zero, target);
    let error = opaque(x - opaque(sum - of_y, zero, target), zero, target) + opaque(y - of_y, zero, target);
    pair(sum, error + (a.extract(1usize) + b.extract(1usize)))
}

/// The leading 12 bits, whose products are exact.
#[cube]
fn head(value: f32) -> f32 {
    f32::reinterpret(u32::reinterpret(value) & 0xffff_f000u32)
}

#[cube]
pub fn precise_product(a: F2, b: F2, zero: u32, #[comptime] target: Target) -> F2 {
    let x = a.extract(0usize) + f32::new(0.0f32);
    let y = b.extract(0usize) + f32::new(0.0f32);
    let lows = fma(x, b.extract(1usize), a.extract(1usize) * y);
    if comptime![target == Target::Wgsl] {
        // WGSL's `fma` may round twice.
        let product = opaque(x * y, zero, target);
        let x_tail = opaque(x - head(x), zero, target);
        let y_tail = opaque(y - head(y), zero, target);
        let first = opaque(head(x) * head(y) - product, zero, target);
        let second = opaque(first + head(x) * y_tail, zero, target);
        let third = opaque(second + x_tail * head(y), zero, target);
        pair(product, opaque(third + x_tail * y_tail, zero, target) + lows)
    } else {
        // With a rounding mode, the product is not fused into a later sum.
        let product: f32;
        gpu_asm!("mul.rn.f32 {}, {}, {};", out(_) product, in(_) x, in(_) y, options(pure, nomem));
        pair(product, fma(x, y, -product) + lows)
    }
}

/// The same point with as little as can be in its low floats, whose own rounding errors are then the least.
#[cube]
pub fn tidied(a: F4, zero: u32, #[comptime] target: Target) -> F4 {
    let mut tidy = F4::empty();
    #[unroll]
    for index in 0..2usize {
        let high = opaque(a.extract(index) + a.extract(comptime![index + 2]), zero, target);
        tidy.insert(index, high);
        tidy.insert(
            comptime![index + 2],
            a.extract(comptime![index + 2]) - opaque(high - a.extract(index), zero, target),
        );
    }
    tidy
}

/// The real part of a precise point, or the imaginary.
#[cube]
pub fn part(point: F4, #[comptime] index: usize) -> F2 {
    pair(point.extract(index), point.extract(comptime![index + 2]))
}

#[cube]
pub fn point(a: f32, b: f32, c: f32, d: f32) -> F4 {
    let mut all = F4::empty();
    all.insert(0usize, a);
    all.insert(1usize, b);
    all.insert(2usize, c);
    all.insert(3usize, d);
    all
}

#[cube]
pub fn of_parts(real: F2, imaginary: F2) -> F4 {
    point(real.extract(0usize), imaginary.extract(0usize), real.extract(1usize), imaginary.extract(1usize))
}

/// Times -i.
#[cube]
pub fn turned(a: F4) -> F4 {
    point(a.extract(1usize), -a.extract(0usize), a.extract(3usize), -a.extract(2usize))
}

/// Real and imaginary parts change places. Before and after a forward transform, that makes it an inverse one.
#[cube]
pub fn swapped(a: F4) -> F4 {
    point(a.extract(1usize), a.extract(0usize), a.extract(3usize), a.extract(2usize))
}

#[cube]
pub fn plus(a: F4, b: F4, zero: u32, #[comptime] is_precise: bool, #[comptime] target: Target) -> F4 {
    if is_precise {
        of_parts(
            precise_sum(part(a, 0usize), part(b, 0usize), zero, target),
            precise_sum(part(a, 1usize), part(b, 1usize), zero, target),
        )
    } else {
        a + b
    }
}

#[cube]
pub fn scaled(a: F4, factor: F2, zero: u32, #[comptime] is_precise: bool, #[comptime] target: Target) -> F4 {
    if is_precise {
        of_parts(
            precise_product(part(a, 0usize), factor, zero, target),
            precise_product(part(a, 1usize), factor, zero, target),
        )
    } else {
        a * F4::new(factor.extract(0usize))
    }
}

/// Times the conjugate of entry `index` of a table. A precise entry is followed by what it lacks.
#[cube]
pub fn times_conjugate(
    a: F4,
    table: &[F2],
    index: usize,
    zero: u32,
    #[comptime] is_precise: bool,
    #[comptime] target: Target,
) -> F4 {
    let high = table[index * comptime![1 + usize::from(is_precise)]];
    let low = if is_precise { table[2 * index + 1] } else { high };
    let real = scaled(a, pair(high.extract(0usize), low.extract(0usize)), zero, is_precise, target);
    let imaginary = scaled(turned(a), pair(high.extract(1usize), low.extract(1usize)), zero, is_precise, target);
    plus(real, imaginary, zero, is_precise, target)
}
