//! Measures a device's speed when it opens.

use std::time::Instant;

use crate::builtin::{PROBE, PROBE_ROUND_OPERATIONS, PROBE_WORDS, ProbeArgs};
use crate::pace::BRIEF_SECONDS;
use crate::{Job, Result, Work};

const ROUNDS: usize = 64;

/// Seconds per operation.
#[derive(Clone, Copy, Default)]
pub struct Speed {
    pub whole_device: f64,
    /// For a cube that runs alone.
    pub one_cube: f64,
}

pub fn measure(job: &mut Job) -> Result<Speed> {
    let bytes = PROBE_WORDS as usize * 4;
    job.reserve(&[bytes])?;
    let data = job.allocate(bytes)?;
    job.fill(&data, 0)?;
    let mut time = |cubes: usize, rounds: usize| {
        let mut least = f64::INFINITY;
        for _ in 0..2 {
            // SAFETY: the kernel wraps its indices at PROBE_WORDS.
            unsafe { job.launch(&PROBE, [&data], &ProbeArgs { rounds: rounds as u32 }, Work::new(cubes, 1))? };
            let start = Instant::now();
            job.finish()?;
            least = least.min(start.elapsed().as_secs_f64());
        }
        Result::Ok(least)
    };
    // The first launches load the kernel.
    let fixed = time(1, 1)?.min(time(1, 1)?);
    // The work grows until the fixed cost of a launch is a small part of its time.
    let mut rate = |shape: fn(usize) -> (usize, usize), most: usize| {
        let mut size = 2;
        loop {
            let (cubes, rounds) = shape(size);
            let seconds = time(cubes, rounds)?;
            if seconds > (8.0 * fixed).min(BRIEF_SECONDS + fixed) || size >= most {
                return Result::Ok(
                    (seconds - fixed).max(seconds / 4.0) / (cubes * rounds * PROBE_ROUND_OPERATIONS) as f64,
                );
            }
            size *= 4;
        }
    };
    Ok(Speed { whole_device: rate(|size| (size, ROUNDS), 1 << 15)?, one_cube: rate(|size| (1, size * ROUNDS), 128)? })
}
