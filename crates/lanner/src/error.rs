use std::path::PathBuf;

/// Why a call failed. The message names the cause and the values.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument or option is out of range, or two do not agree.
    #[error("{0}")]
    InvalidInput(String),
    /// The named device is missing.
    #[error("device {name} is not available: {reason}")]
    DeviceUnavailable {
        /// The name that was asked for.
        name: String,
        /// Why it cannot be used.
        reason: String,
    },
    /// The driver failed, or the device was lost.
    #[error("{0}")]
    Device(String),
    /// The job does not fit the memory limit, even in tiles.
    #[error("out of memory: {needed} bytes are needed but only {allowed} are allowed")]
    OutOfMemory {
        /// The least that the job needs.
        needed: usize,
        /// What the limit, or the device, leaves for it.
        allowed: usize,
    },
    /// The monitor given to [`Device::with_monitor`](crate::Device::with_monitor) asked to stop.
    #[error("cancelled")]
    Cancelled,
    /// A file could not be opened.
    #[error("cannot read {}: {cause}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// The system's error.
        cause: std::io::Error,
    },
    /// A file is not an image or a cascade that can be decoded.
    #[error("cannot decode {}: {reason}", path.display())]
    Decode {
        /// The file.
        path: PathBuf,
        /// The decoder's message.
        reason: String,
    },
}

/// The library's result type.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// Says which of several inputs is at fault, if one is.
    pub(crate) fn about(self, input: impl std::fmt::Display) -> Self {
        if let Self::InvalidInput(cause) = self { Self::InvalidInput(format!("{input}: {cause}")) } else { self }
    }
}

impl From<lanner_gpu::Error> for Error {
    fn from(error: lanner_gpu::Error) -> Self {
        match error {
            lanner_gpu::Error::OutOfMemory { needed, allowed } => Self::OutOfMemory { needed, allowed },
            lanner_gpu::Error::Cancelled => Self::Cancelled,
            other => Self::Device(other.to_string()),
        }
    }
}

/// The choice that has this name, in any case. `what` is "a mode", say.
pub(crate) fn named<T: Copy>(name: &str, what: &str, choices: &[(&str, T)]) -> Result<T> {
    let choice = choices.iter().find(|choice| choice.0.eq_ignore_ascii_case(name.trim()));
    choice.map(|choice| choice.1).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|choice| choice.0).collect();
        let (last, others) = names.split_last().expect("there are choices");
        Error::InvalidInput(format!("{name:?} is not {what}; use {} or {last}", others.join(", ")))
    })
}

/// Returns [`Error::InvalidInput`] unless the condition holds. A NaN in a comparison fails it.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::InvalidInput(format!($($message)+)));
        }
    };
}
pub(crate) use require;
