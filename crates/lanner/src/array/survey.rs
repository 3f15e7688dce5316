//! One pass over values for the least and the greatest, which also shows whether all are finite.

use std::cmp::{max_by, min_by};

#[cfg(feature = "kernel-source")]
use cubecl::prelude::*;
use lanner_gpu::{Buffer, Job, Result, Work};

#[cfg(feature = "kernel-source")]
use super::element::packed_value;
use super::{ElementType, Rows};

const THREADS: usize = 256;
const CUBE_VALUES: usize = THREADS * 16;
/// The size of the `status` that [`survey`] needs.
pub const SURVEY_BYTES: usize = 12;

/// A NaN among the values is at one end. No values give zeros.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub least: f32,
    pub greatest: f32,
}

impl Extent {
    /// The greatest magnitude, or NaN if there is one. Magnitudes order like their bits.
    pub fn peak(&self) -> f32 {
        f32::from_bits(self.least.abs().to_bits().max(self.greatest.abs().to_bits()))
    }

    pub fn join(self, other: Self) -> Self {
        Self {
            least: min_by(self.least, other.least, f32::total_cmp),
            greatest: max_by(self.greatest, other.greatest, f32::total_cmp),
        }
    }

    fn from_ranks(ranks: [i32; 2]) -> Self {
        let [least, greatest] =
            if ranks[0] > ranks[1] { [0; 2] } else { ranks }.map(|rank| f32::from_bits(ranked(rank) as u32));
        Self { least, greatest }
    }
}

/// Turns a float's bits into an integer that orders as floats do, and back.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
fn ranked(bits: i32) -> i32 {
    bits ^ ((bits >> 31) & 0x7fff_ffff)
}

#[inline(always)]
pub fn extent(rows: Rows) -> Extent {
    #[inline(always)]
    fn ends<T: bytemuck::Pod, R: Ord + Copy>(rows: Rows, mut ends: [R; 2], rank: impl Fn(T) -> R) -> [R; 2] {
        for run in rows.runs::<T>() {
            for &value in run {
                ends = [ends[0].min(rank(value)), ends[1].max(rank(value))];
            }
        }
        ends
    }
    let of_integer = |value: f32| value.to_bits() as i32;
    Extent::from_ranks(match rows.shape.element {
        ElementType::U8 => ends(rows, [u8::MAX, 0], |value| value).map(|end| of_integer(end.into())),
        ElementType::U16 => ends(rows, [u16::MAX, 0], |value| value).map(|end| of_integer(end.into())),
        ElementType::F32 => ends(rows, [i32::MAX, i32::MIN], ranked),
    })
}

lanner_gpu::arguments! {
    pub struct SurveyArgs {
        pub values: u32,
        pub element_bytes: u32,
    }
}

lanner_gpu::kernels! {
    static SURVEY = survey_values(words, status; SurveyArgs), threads THREADS as u32;
}

/// The [`extent`] of the first `count` values of a buffer, and whether they are all natural numbers.
pub fn survey(
    job: &mut Job,
    values: &Buffer,
    count: usize,
    element: ElementType,
    status: &Buffer,
) -> Result<(Extent, bool)> {
    job.fill(status, 0)?;
    // The kernel counts bytes in 32 bits.
    for part in crate::parts::parts(0..count * element.bytes(), 1 << 31) {
        let args = SurveyArgs { values: (part.len() / element.bytes()) as u32, element_bytes: element.bytes() as u32 };
        let work = Work::new((args.values as usize).div_ceil(CUBE_VALUES), CUBE_VALUES * 30);
        // SAFETY: the kernel clamps its indices to the values.
        unsafe { job.launch(&SURVEY, [&values.slice(part.start..part.end.next_multiple_of(4)), status], &args, work)? };
    }
    let status = job.read_vec::<i32>(status, 3)?;
    Ok((Extent::from_ranks([!status[0] ^ i32::MIN, status[1] ^ i32::MIN]), status[2] == 0))
}

/// Raises `status[1]` to the greatest rank, counted from 0, and `status[0]` to the complement of the least.
/// `status[2]` becomes 1 if a value is no natural number.
#[cfg(feature = "kernel-source")]
#[cube]
fn survey_values(cube: u32, words: &[u32], status: &mut [Atomic<u32>], args: &SurveyArgs) {
    let highest = Shared::<[Atomic<u32>]>::new_slice(3usize);
    if UNIT_POS < 3 {
        highest[UNIT_POS as usize].store(0u32);
    }
    let mut lowness = 0u32;
    let mut height = 0u32;
    let mut is_unnatural = false;
    #[unroll]
    for step in 0..CUBE_VALUES / THREADS {
        let place = min((cube as usize * CUBE_VALUES + step * THREADS) as u32 + UNIT_POS, args.values - 1);
        let stored = packed_value(words, place, args.element_bytes);
        let bits = select(args.element_bytes == 4, stored, u32::reinterpret(stored as f32));
        let rank = ranked(bits as i32) as u32 ^ 0x8000_0000u32;
        lowness = max(lowness, rank ^ 0xffff_ffffu32);
        height = max(height, rank);
        is_unnatural |= f32::reinterpret(bits).abs().floor() != f32::reinterpret(bits);
    }
    sync_cube();
    highest[0].fetch_max(lowness);
    highest[1].fetch_max(height);
    if is_unnatural && highest[2].load() == 0 {
        highest[2].store(1u32);
    }
    sync_cube();
    if UNIT_POS < 3 {
        status[UNIT_POS as usize].fetch_max(highest[UNIT_POS as usize].load());
    }
}
