//! One pass over floats for their greatest magnitude, which also shows whether all are finite.

#[cfg(feature = "kernel-source")]
use cubecl::prelude::*;
use lanner_gpu::{Buffer, Job, Result, Work};

use super::Rows;

const THREADS: usize = 256;
const CUBE_WORDS: usize = THREADS * 16;
/// The size of the `status` that [`survey`] needs.
pub const SURVEY_BYTES: usize = 8;

/// The greatest magnitude, or NaN if there is one. Magnitudes order like their bits.
#[inline(always)]
pub fn peak(rows: Rows) -> f32 {
    let mut peak = 0;
    for run in rows.runs::<i32>() {
        peak = run.iter().fold(peak, |peak, &bits| peak.max(bits & i32::MAX));
    }
    f32::from_bits(peak as u32)
}

lanner_gpu::arguments! {
    pub struct SurveyArgs {
        pub values: u32,
    }
}

lanner_gpu::kernels! {
    static SURVEY = survey_words(floats, status; SurveyArgs), threads THREADS as u32;
}

/// The [`peak`] of the first `count` floats of a buffer, and whether they are all natural numbers.
pub fn survey(job: &mut Job, floats: &Buffer, count: usize, status: &Buffer) -> Result<(f32, bool)> {
    job.fill(status, 0)?;
    let work = Work::new(count.div_ceil(CUBE_WORDS), CUBE_WORDS * 30);
    // SAFETY: the kernel clamps its indices to the values.
    unsafe { job.launch(&SURVEY, [floats, status], &SurveyArgs { values: count as u32 }, work)? };
    let status = job.read_vec::<u32>(status, 2)?;
    Ok((f32::from_bits(status[0]), status[1] == 0))
}

/// Raises `status[0]` to the bits of the greatest magnitude, and `status[1]` to 1 if a float is no natural number.
#[cfg(feature = "kernel-source")]
#[cube]
fn survey_words(cube: u32, floats: &[u32], status: &mut [Atomic<u32>], args: &SurveyArgs) {
    let highest = Shared::<[Atomic<u32>]>::new_slice(2usize);
    if UNIT_POS < 2 {
        highest[UNIT_POS as usize].store(0u32);
    }
    let mut peak = 0u32;
    let mut is_unnatural = false;
    #[unroll]
    for step in 0..CUBE_WORDS / THREADS {
        let bits =
            floats[min(cube as usize * CUBE_WORDS + step * THREADS + UNIT_POS as usize, args.values as usize - 1)];
        peak = max(peak, bits & 0x7fff_ffff);
        is_unnatural |= f32::reinterpret(bits).abs().floor() != f32::reinterpret(bits);
    }
    sync_cube();
    highest[0].fetch_max(peak);
    if is_unnatural && highest[1].load() == 0 {
        highest[1].store(1u32);
    }
    sync_cube();
    if UNIT_POS < 2 {
        status[UNIT_POS as usize].fetch_max(highest[UNIT_POS as usize].load());
    }
}
