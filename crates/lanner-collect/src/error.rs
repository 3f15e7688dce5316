use std::path::PathBuf;

/// Why a run failed. What it had finished is in the database.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An option, a file or a device is at fault, or the run was cancelled.
    #[error(transparent)]
    Lanner(#[from] lanner::Error),
    /// The database cannot be used.
    #[error("cannot use {}: {reason}", path.display())]
    Database {
        /// Its file.
        path: PathBuf,
        /// What is wrong with it.
        reason: String,
    },
}

/// The result type of this crate.
pub type Result<T> = std::result::Result<T, Error>;

pub fn invalid<T>(message: String) -> Result<T> {
    Err(lanner::Error::InvalidInput(message).into())
}
