//! Lets a CPU task wait for an earlier one. Tasks start in order, so that one is running or done.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// Waking a thread takes as long as a small task, so a short wait only yields.
const EAGER: Duration = Duration::from_millis(5);
const NAP: Duration = Duration::from_micros(200);

#[derive(Default)]
pub struct Latch(AtomicBool);

pub struct Opener<'a>(&'a Latch);

impl Latch {
    /// Even a task that panics then lets the others end.
    pub fn open_on_drop(&self) -> Opener<'_> {
        Opener(self)
    }

    pub fn wait(&self) {
        let start = Instant::now();
        while !self.0.load(Ordering::Acquire) {
            if start.elapsed() < EAGER { std::thread::yield_now() } else { std::thread::sleep(NAP) }
        }
    }
}

impl Drop for Opener<'_> {
    fn drop(&mut self) {
        self.0.0.store(true, Ordering::Release);
    }
}
