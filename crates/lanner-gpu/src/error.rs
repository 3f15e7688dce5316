/// What can go wrong in the runtime.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The API has no driver, or the driver has no usable device.
    #[error("{0}")]
    Unavailable(String),
    /// The job does not fit.
    #[error("{needed} bytes are needed but only {allowed} are allowed")]
    OutOfMemory {
        /// Bytes that the job asked for.
        needed: usize,
        /// Bytes that the limit, or the card, leaves for it.
        allowed: usize,
    },
    /// The driver refused a call or lost the device.
    #[error("{0}")]
    Driver(String),
    /// The caller's monitor asked to stop.
    #[error("cancelled")]
    Cancelled,
    /// GPU drivers do not survive `fork`.
    #[error("a GPU was started before this process forked; start worker processes with `spawn`, or use the CPU")]
    Forked,
}

/// The runtime's result type.
pub type Result<T> = std::result::Result<T, Error>;

/// An algorithm's own error, which may be one of the runtime.
pub trait Failure: From<Error> {
    /// The runtime's error, if it is one.
    fn runtime(&self) -> Option<&Error>;
}

impl Failure for Error {
    fn runtime(&self) -> Option<&Error> {
        Some(self)
    }
}
