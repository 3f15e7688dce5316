//! Keeps launches short on any device.
//!
//! A probe kernel gives the device's time per operation, and each launch states its operations. Launches predicted
//! to be brief run in batches. Any other runs alone, in slices, and each slice's time corrects that kernel's rate.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Launches predicted to take less than this are batched.
pub const BRIEF_SECONDS: f64 = 0.002;
/// The aim for a batch or slice: half of the 20 ms promised, which leaves room for uneven work.
pub const SLICE_SECONDS: f64 = 0.010;
/// The aim for a kernel's first slice, whose rate is only the probe's.
const FIRST_SLICE_SECONDS: f64 = 0.004;
/// A kernel is never taken to be slower than this many times the probe. Beyond it the time went to another
/// process, and smaller slices would only add waits.
const SLOWEST: f64 = 32.0;

/// The size of a launch.
#[derive(Clone, Copy, Debug)]
pub struct Work {
    pub(crate) cubes: u32,
    pub(crate) operations_per_cube: f64,
    may_end_early: bool,
}

impl Work {
    /// `cubes` cubes of about `operations_per_cube` instructions each, summed over a cube's threads.
    /// A factor of two either way does no harm.
    pub fn new(cubes: usize, operations_per_cube: usize) -> Self {
        let cubes = u32::try_from(cubes).expect("buffers are too small for a grid of 2^32 cubes");
        Self { cubes, operations_per_cube: operations_per_cube.max(1) as f64, may_end_early: false }
    }

    /// Marks the operations as an upper bound, so that a quick run on easy data is not taken for a quick kernel.
    pub fn at_most(self) -> Self {
        Self { may_end_early: true, ..self }
    }

    pub(crate) fn operations(&self) -> f64 {
        f64::from(self.cubes) * self.operations_per_cube
    }
}

/// One kernel's measured seconds per operation, or zero before its first timed slice.
#[derive(Default)]
pub struct Rate(AtomicU64);

impl Rate {
    fn measured(&self) -> Option<f64> {
        Some(f64::from_bits(self.0.load(Relaxed))).filter(|&rate| rate > 0.0)
    }

    pub fn predict(&self, work: &Work, probe: f64) -> f64 {
        work.operations() * self.measured().unwrap_or(probe)
    }

    /// How many of the remaining cubes to run next. Slices are made equal, so that the last is not a sliver whose
    /// time says little.
    pub fn next_slice(&self, work: &Work, remaining: u32, probe: f64) -> u32 {
        let (aim, rate) = self.measured().map_or((FIRST_SLICE_SECONDS, probe), |rate| (SLICE_SECONDS, rate));
        let slices = (f64::from(remaining) * work.operations_per_cube * rate / aim).ceil().max(1.0);
        ((f64::from(remaining) / slices).ceil() as u32).clamp(1, remaining)
    }

    /// Learns from a slice. A time shared with other jobs is only an upper bound.
    pub fn record(&self, work: &Work, cubes: u32, seconds: f64, had_device_alone: bool, probe: f64) {
        let before = self.measured().unwrap_or(probe);
        let seen = seconds / (f64::from(cubes) * work.operations_per_cube);
        let fastest = if work.may_end_early { probe } else { 0.0 };
        if had_device_alone || seen < before {
            // Slices at most double from one to the next.
            self.0.store(seen.max(before / 2.0).clamp(fastest, SLOWEST * probe).to_bits(), Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PROBE: f64 = 1e-9;

    /// The times of the slices of a launch on a device where the kernel runs at `true_rate`.
    fn slice_times(work: Work, true_rate: f64) -> Vec<f64> {
        let (rate, mut remaining, mut times) = (Rate::default(), work.cubes, Vec::new());
        while remaining > 0 {
            let cubes = rate.next_slice(&work, remaining, PROBE);
            times.push(f64::from(cubes) * work.operations_per_cube * true_rate);
            rate.record(&work, cubes, times[times.len() - 1], true, PROBE);
            remaining -= cubes;
        }
        times
    }

    #[test]
    fn slices_settle_at_the_aim_though_the_estimate_is_wrong() {
        for factor in [0.05, 1.0, 4.0] {
            let times = slice_times(Work::new(1_000_000, 10_000), PROBE * factor);
            assert!(times.iter().all(|&time| time < 0.020), "factor {factor}");
            assert!(times[times.len() / 2] > 0.009, "factor {factor}");
        }
    }

    #[test]
    fn easy_data_does_not_lengthen_later_slices() {
        let (rate, work) = (Rate::default(), Work::new(1000, 10_000).at_most());
        rate.record(&work, 1000, 1e-6, true, PROBE);
        assert_eq!(rate.predict(&work, PROBE), work.operations() * PROBE);
    }
}
