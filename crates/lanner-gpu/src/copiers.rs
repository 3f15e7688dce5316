//! Threads for large copies. One core fills pinned memory several times more slowly than the bus drains it.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{Error, Result, with_helpers};

/// For each direction.
pub const MAX_COPIERS: usize = 8;

pub struct Copiers {
    threads: usize,
    helpers: OnceLock<Result<ThreadPool>>,
    idle: AtomicUsize,
}

impl Copiers {
    /// `threads` counts the caller's own.
    pub fn new(threads: usize) -> Self {
        let threads = threads.min(2 * MAX_COPIERS);
        Self { threads, helpers: OnceLock::new(), idle: AtomicUsize::new(threads - 1) }
    }

    /// For one copy.
    pub fn most(&self) -> usize {
        self.threads.min(MAX_COPIERS)
    }

    /// Runs `copy(0)`, which must be able to do all the work. Idle helpers run the next indices below `count`.
    pub fn run(&self, count: usize, copy: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
        let wanted = count.saturating_sub(1);
        let taken = self.idle.update(Relaxed, Relaxed, |idle| idle.saturating_sub(wanted)).min(wanted);
        if taken == 0 {
            return copy(0);
        }
        let helpers = self.helpers.get_or_init(|| {
            let builder =
                ThreadPoolBuilder::new().num_threads(self.threads - 1).thread_name(|i| format!("lanner-copy-{i}"));
            builder.build().map_err(|error| Error::Driver(format!("cannot start threads: {error}")))
        });
        let mut outcomes = vec![Ok(()); 1 + taken];
        let ((own, others), copy) = (outcomes.split_at_mut(1), &copy);
        with_helpers(helpers.as_ref().map_err(Error::clone)?, |send| {
            (1..).zip(others).for_each(|(index, outcome)| send(Box::new(move || *outcome = copy(index))));
            own[0] = copy(0);
        });
        self.idle.fetch_add(taken, Relaxed);
        outcomes.into_iter().collect()
    }
}
