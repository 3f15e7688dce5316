use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use crate::{Error, Result};

/// How far a call has come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Progress {
    /// The operation, such as `"sift"`.
    pub operation: &'static str,
    /// The share that is done, from 0 to 1. It never falls during a call.
    pub fraction: f64,
}

/// Called on the caller's thread between slices of work. Returning `Break` cancels the call.
pub type Monitor = Arc<dyn Fn(Progress) -> ControlFlow<()> + Send + Sync>;

/// Turns the progress of one step into that of the whole call, and tells the monitor.
pub struct Reporter {
    monitor: Option<Monitor>,
    progress: Progress,
    step: Range<f64>,
}

impl Reporter {
    /// A reporter whose first step is the whole call.
    pub fn new(operation: &'static str, monitor: Option<Monitor>) -> Self {
        Self { monitor, progress: Progress { operation, fraction: 0.0 }, step: 0.0..1.0 }
    }

    /// Starts a step that covers the given part of the call.
    pub fn begin_step(&mut self, step: Range<f64>) {
        self.step = step;
    }

    /// Ends the current step, and reports that this share of the call is done.
    pub fn reach(&mut self, share: f64) -> Result<()> {
        self.step = share..share;
        self.report(0.0)
    }

    /// Reports the share of the current step that is done. Fails with [`Error::Cancelled`] if the monitor says so.
    pub fn report(&mut self, share: f64) -> Result<()> {
        let fraction = self.step.start + (self.step.end - self.step.start) * share;
        self.progress.fraction = self.progress.fraction.max(fraction).min(1.0);
        match &self.monitor {
            Some(monitor) if monitor(self.progress).is_break() => Err(Error::Cancelled),
            _ => Ok(()),
        }
    }
}
