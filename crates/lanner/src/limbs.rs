//! Wide integers for kernels: one, two or four 32-bit limbs, the lowest first. Arithmetic wraps.

use cubecl::prelude::*;

pub type Limbs = Vector<u32, Const<4>>;

#[cube]
pub fn load(values: &[u32], index: usize, #[comptime] limbs: usize) -> Limbs {
    let mut sum = Limbs::new(0u32);
    #[unroll]
    for limb in 0..limbs {
        sum.insert(limb, values[index * limbs + limb]);
    }
    sum
}

#[cube]
pub fn store(values: &mut [u32], index: usize, sum: Limbs, #[comptime] limbs: usize) {
    #[unroll]
    for limb in 0..limbs {
        values[index * limbs + limb] = sum.extract(limb);
    }
}

#[cube]
fn add_with_carry(a: Limbs, b: Limbs, first_carry: u32, #[comptime] limbs: usize) -> Limbs {
    let mut sum = Limbs::new(0u32);
    let mut carry = first_carry;
    #[unroll]
    for limb in 0..limbs {
        let partial = a.extract(limb) + b.extract(limb);
        let whole = partial + carry;
        carry = u32::cast_from(partial < a.extract(limb) || whole < partial);
        sum.insert(limb, whole);
    }
    sum
}

#[cube]
pub fn add(a: Limbs, b: Limbs, #[comptime] limbs: usize) -> Limbs {
    add_with_carry(a, b, 0u32, limbs)
}

#[cube]
pub fn subtract(a: Limbs, b: Limbs, #[comptime] limbs: usize) -> Limbs {
    add_with_carry(a, b ^ Limbs::new(0xffff_ffffu32), 1u32, limbs)
}

/// The whole product of two words, in two limbs.
#[cube]
pub fn wide_product(a: u32, b: u32) -> Limbs {
    let inner = (a >> 16) * (b & 0xffff) + (((a & 0xffff) * (b & 0xffff)) >> 16);
    let outer = (a & 0xffff) * (b >> 16) + (inner & 0xffff);
    let mut product = Limbs::new(0u32);
    product.insert(0usize, a * b);
    product.insert(1usize, (a >> 16) * (b >> 16) + (inner >> 16) + (outer >> 16));
    product
}
