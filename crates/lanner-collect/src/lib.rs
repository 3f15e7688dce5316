//! Matches whole photo collections into a database that COLMAP opens.
//!
//! ```
//! use std::ops::ControlFlow;
//!
//! # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))?;
//! # let scratch = tempfile::tempdir()?;
//! # let database = scratch.path().join("photos.db");
//! let devices = lanner_collect::open_devices("auto", &Default::default())?;
//! let options = lanner_collect::Options::default();
//! let summary = lanner_collect::collect(&devices, "samples/photos", database, &options, |_| ControlFlow::Continue(()))?;
//! assert_eq!((summary.photos, summary.pairs), (8, 28));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A [`Collection`] owns the database, hands out [`Task`]s and stores their [`Outcome`]s. A task needs nothing else but a
//! device and the features of its photos, so it can run anywhere. [`collect`] runs them on the threads of this machine.

mod camera;
mod collection;
mod database;
mod devices;
mod error;
mod extraction;
mod folder;
mod options;
mod pair_list;
mod schedule;
mod task;
mod threads;
mod verification;

pub use collection::{Collection, Progress, Summary};
pub use devices::open_devices;
pub use error::{Error, Result};
pub use folder::Skipped;
pub use options::{Options, Pairing, Settings};
pub use task::{Features, Outcome, Task};
pub use threads::collect;
