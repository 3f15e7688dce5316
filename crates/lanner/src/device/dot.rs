//! The instructions that differ between CPUs: combine the values of two 32-bit words, and add them to a sum.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::Instructions;

pub trait Dot<S: Simd>: Copy {
    fn product(self, sums: S::i32s, queries: S::i32s, train: S::i32s) -> S::i32s;

    /// What has been added up, once all products are in.
    #[inline(always)]
    fn total(self, sums: S::i32s) -> S::i32s {
        sums
    }

    /// Adds the lesser of each two values, since `|a - b|` is `a + b - 2 min(a, b)`.
    #[inline(always)]
    fn minimum(self, sums: S::i32s, queries: S::i32s, train: S::i32s) -> S::i32s {
        let least = queries.bitcast::<S::u8s>().min(train.bitcast::<S::u8s>());
        self.product(sums, S::i32s::splat(sums.token(), 0x0101_0101), least.bitcast())
    }
}

/// A loop over products, which can keep `VECTORS` vectors by four rows of sums in registers.
pub trait DotWork {
    fn run<S: Simd, const VECTORS: usize>(self, simd: S, dot: impl Dot<S>);
}

/// Runs the work with [`FourBytes`] if it takes them and the CPU has them, or else with [`Pairs`].
pub fn with_dot(instructions: &Instructions, takes_bytes: bool, work: impl DotWork) {
    #[cfg(target_arch = "x86_64")]
    if let Some(bytes) = FourBytes::detect(instructions).filter(|_| takes_bytes) {
        // With any feature of the level left out, its operations would not be inlined.
        #[target_feature(enable = "avx2,bmi1,bmi2,cmpxchg16b,f16c,fma,fxsr,lzcnt,movbe,popcnt,xsave,avxvnni")]
        fn with_avx_vnni(work: impl DotWork, simd: fearless_simd::Avx2, bytes: FourBytes) {
            work.run::<_, 3>(simd, bytes);
        }
        return match instructions.level {
            Level::Avx512(simd) => simd.vectorize(
                #[inline(always)]
                || work.run::<_, 4>(simd, bytes),
            ),
            // SAFETY: `bytes` proves AVX-VNNI, and the level the rest.
            Level::Avx2(simd) => unsafe { with_avx_vnni(work, simd, bytes) },
            _ => unreachable!("only these levels come with a byte dot product"),
        };
    }
    #[cfg(target_arch = "aarch64")]
    if let (Some(bytes), Level::Neon(simd)) =
        (FourBytes::detect(instructions).filter(|_| takes_bytes), instructions.level)
    {
        #[target_feature(enable = "dotprod")]
        fn with_udot(work: impl DotWork, simd: fearless_simd::Neon, bytes: FourBytes) {
            work.run::<_, 4>(simd, bytes);
        }
        // SAFETY: `bytes` proves the dot product extension.
        return unsafe { with_udot(work, simd, bytes) };
    }
    dispatch!(instructions.level, simd => work.run::<_, 2>(simd, Pairs));
}

/// Runs work on words of four values under 128. Its totals are right in their low 16 bits.
pub fn with_seven_bit_dot(instructions: &Instructions, work: impl DotWork) {
    #[cfg(target_arch = "x86_64")]
    if let (Level::Avx2(simd), false) = (instructions.level, instructions.has_byte_dot) {
        return simd.vectorize(
            #[inline(always)]
            || work.run::<_, 2>(simd, x86::SevenBits),
        );
    }
    if instructions.has_byte_dot {
        return with_dot(instructions, true, work);
    }
    dispatch!(Level::baseline(), simd => work.run::<_, 2>(simd, SplitBytes));
}

/// The even bytes and the odd ones, each as 16-bit pairs.
#[derive(Clone, Copy)]
struct SplitBytes;

impl<S: Simd> Dot<S> for SplitBytes {
    #[inline(always)]
    fn product(self, sums: S::i32s, queries: S::i32s, train: S::i32s) -> S::i32s {
        const EVEN: i32 = 0x00ff_00ff;
        let sums = Dot::<S>::product(Pairs, sums, queries & EVEN, train & EVEN);
        Dot::<S>::product(Pairs, sums, (queries >> 8) & EVEN, (train >> 8) & EVEN)
    }
}

/// 16-bit pairs, which every instruction set has.
#[derive(Clone, Copy)]
pub struct Pairs;

impl<S: Simd> Dot<S> for Pairs {
    #[inline(always)]
    fn product(self, sums: S::i32s, queries: S::i32s, train: S::i32s) -> S::i32s {
        sums + queries.bitcast::<S::i16s>().pairwise_dot_product(train.bitcast::<S::i16s>())
    }

    #[inline(always)]
    fn minimum(self, sums: S::i32s, queries: S::i32s, train: S::i32s) -> S::i32s {
        sums + queries.bitcast::<S::i16s>().min(train.bitcast::<S::i16s>()).pairwise_widening_add()
    }
}

/// What is subtracted from each query byte for [`FourBytes`], where the instruction wants one side signed.
pub const QUERY_OFFSET: u8 = if cfg!(target_arch = "x86_64") { 128 } else { 0 };

/// Four bytes at once. A value is proof that the CPU has the instruction.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[derive(Clone, Copy)]
pub struct FourBytes(());

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
impl FourBytes {
    pub fn detect(instructions: &Instructions) -> Option<Self> {
        instructions.has_byte_dot.then_some(Self(()))
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{_mm256_add_epi16, _mm256_dpbusd_avx_epi32, _mm256_maddubs_epi16, _mm512_dpbusd_epi32};

    use fearless_simd::prelude::*;
    use fearless_simd::{Avx2, Avx512, i16x16, i32x8, i32x16};

    use super::{Dot, FourBytes};

    /// Each half of a lane sums two of the four products, and may wrap.
    #[derive(Clone, Copy)]
    pub struct SevenBits;

    impl Dot<Avx2> for SevenBits {
        #[inline(always)]
        fn product(self, sums: i32x8<Avx2>, queries: i32x8<Avx2>, train: i32x8<Avx2>) -> i32x8<Avx2> {
            // SAFETY: the vectors' type proves AVX2.
            unsafe { _mm256_add_epi16(sums.into(), _mm256_maddubs_epi16(train.into(), queries.into())) }
                .simd_into(sums.simd)
        }

        #[inline(always)]
        fn total(self, sums: i32x8<Avx2>) -> i32x8<Avx2> {
            sums.bitcast::<i16x16<Avx2>>().pairwise_widening_add()
        }
    }

    impl Dot<Avx512> for FourBytes {
        #[inline(always)]
        fn product(self, sums: i32x16<Avx512>, queries: i32x16<Avx512>, train: i32x16<Avx512>) -> i32x16<Avx512> {
            // SAFETY: the `Avx512` level includes VNNI.
            unsafe { _mm512_dpbusd_epi32(sums.into(), train.into(), queries.into()) }.simd_into(sums.simd)
        }
    }

    impl Dot<Avx2> for FourBytes {
        #[inline(always)]
        fn product(self, sums: i32x8<Avx2>, queries: i32x8<Avx2>, train: i32x8<Avx2>) -> i32x8<Avx2> {
            // SAFETY: with the `Avx2` level, `self` proves AVX-VNNI.
            unsafe { _mm256_dpbusd_avx_epi32(sums.into(), train.into(), queries.into()) }.simd_into(sums.simd)
        }
    }
}

#[cfg(target_arch = "aarch64")]
mod arm {
    use std::arch::aarch64::int32x4_t;

    use fearless_simd::prelude::*;
    use fearless_simd::{Neon, i32x4};

    use super::{Dot, FourBytes};

    /// Its intrinsic is not yet stable.
    #[inline]
    #[target_feature(enable = "dotprod")]
    fn udot(mut sums: int32x4_t, a: int32x4_t, b: int32x4_t) -> int32x4_t {
        // SAFETY: the instruction touches only these registers.
        unsafe {
            std::arch::asm!("udot {0:v}.4s, {1:v}.16b, {2:v}.16b", inout(vreg) sums, in(vreg) a, in(vreg) b, options(pure, nomem, nostack));
        }
        sums
    }

    impl Dot<Neon> for FourBytes {
        #[inline(always)]
        fn product(self, sums: i32x4<Neon>, queries: i32x4<Neon>, train: i32x4<Neon>) -> i32x4<Neon> {
            // SAFETY: `self` proves the dot product extension.
            unsafe { udot(sums.into(), queries.into(), train.into()) }.simd_into(sums.simd)
        }
    }
}
