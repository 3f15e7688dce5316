//! Lanner's GPU runtime. It knows no vision: it moves bytes and runs kernels, and owns the promises on memory,
//! launch length, threads and cancellation.
//!
//! A [`Gpu`] is one card behind CUDA or wgpu. Each call on it opens a [`Job`], which has a stream of its own,
//! reserves its memory, records launches, and runs them in slices when it needs a result.

mod backend;
mod builtin;
#[cfg(feature = "kernel-source")]
mod byte_dot;
mod copiers;
mod cuda;
mod error;
mod gpu;
mod helpers;
mod host;
mod job;
mod kernel;
mod pace;
mod pool;
mod portable;
mod probe;
mod progress;
#[cfg(feature = "kernel-source")]
pub mod source;
mod tripwire;

pub use backend::{Handle, SMALL_READ_BYTES};
pub use cuda::{BORROW_ALIGNMENT, CudaMemory};
pub use error::{Error, Failure, Result};
pub use gpu::{Adapter, Api, Gpu, Stats};
pub use helpers::{Errand, with_helpers};
pub use host::zeroed_vec;
pub use job::{Job, Transfer};
pub use kernel::{Compiled, Kernel, Table, Target, Variant};
pub use pace::Work;
pub use pool::{ALIGNMENT, Buffer, Pool, Reservation, footprint};
pub use progress::{Monitor, Progress, Reporter};
pub use tripwire::Tripwire;
