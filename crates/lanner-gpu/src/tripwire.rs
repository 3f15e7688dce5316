use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Makes one step of a kind fail, so that tests can reach every path of recovery.
#[derive(Default)]
pub struct Tripwire(AtomicUsize);

impl Tripwire {
    /// Lets so many steps pass, and fails the next.
    pub fn arm(&self, passing: usize) {
        self.0.store(passing + 1, Relaxed);
    }

    /// Tells whether it had yet to fail a step.
    pub fn disarm(&self) -> bool {
        self.0.swap(0, Relaxed) > 0
    }

    pub(crate) fn trips(&self) -> bool {
        self.0.try_update(Relaxed, Relaxed, |left| left.checked_sub(1)) == Ok(1)
    }
}
