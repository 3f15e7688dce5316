//! Threads for large uploads. One core fills pinned memory several times more slowly than the bus drains it.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::{Error, Result};

pub const MAX_COPIERS: usize = 8;

pub struct Copiers {
    most: usize,
    helpers: OnceLock<Result<ThreadPool>>,
    is_busy: AtomicBool,
}

impl Copiers {
    /// `threads` counts the caller's own.
    pub fn new(threads: usize) -> Self {
        Self { most: threads.min(MAX_COPIERS), helpers: OnceLock::new(), is_busy: AtomicBool::new(false) }
    }

    pub fn most(&self) -> usize {
        self.most
    }

    /// Runs `copy(0)`, which must be able to do all the work. Unless another call has the helpers, they run the other
    /// indices below `count`.
    pub fn run(&self, count: usize, copy: impl Fn(usize) -> Result<()> + Sync) -> Result<()> {
        if count == 1 {
            return copy(0);
        }
        let helpers = self.helpers.get_or_init(|| {
            let builder =
                ThreadPoolBuilder::new().num_threads(self.most - 1).thread_name(|i| format!("lanner-copy-{i}"));
            builder.build().map_err(|error| Error::Driver(format!("cannot start threads: {error}")))
        });
        let helpers = helpers.as_ref().map_err(Error::clone)?;
        if self.is_busy.swap(true, Relaxed) {
            return copy(0);
        }
        let mut outcomes = vec![Ok(()); count];
        helpers.in_place_scope(|scope| {
            let ((own, others), copy) = (outcomes.split_at_mut(1), &copy);
            (1..).zip(others).for_each(|(index, outcome)| scope.spawn(move |_| *outcome = copy(index)));
            own[0] = copy(0);
        });
        self.is_busy.store(false, Relaxed);
        outcomes.into_iter().collect()
    }
}
