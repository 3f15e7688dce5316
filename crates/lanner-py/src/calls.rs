//! Running a library call from Python: without the GIL, open to Ctrl-C, and with errors as exceptions.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lanner::Error;
use parking_lot::Mutex;
use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;

use crate::device::Device;

pyo3::import_exception!(lanner._errors, InvalidInputError);
pyo3::import_exception!(lanner._errors, DeviceError);
pyo3::import_exception!(lanner._errors, OutOfMemoryError);
pyo3::import_exception!(lanner._errors, DecodeError);

/// Taking the GIL can mean waiting for another thread, so a call looks at signals only this often.
const CHECK_EVERY: Duration = Duration::from_millis(40);

pub fn exception(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::InvalidInput(_) => InvalidInputError::new_err(message),
        Error::OutOfMemory { .. } => OutOfMemoryError::new_err(message),
        Error::Decode { .. } => DecodeError::new_err(message),
        // With a number, Python picks the subclass, such as FileNotFoundError.
        Error::Io { path, cause } => {
            PyOSError::new_err((cause.raw_os_error(), cause.kind().to_string(), path.into_os_string()))
        }
        _ => DeviceError::new_err(message),
    }
}

/// Converts an integer argument, with an error that names it.
pub fn unsigned<T: TryFrom<i128>>(name: &str, value: i128) -> PyResult<T> {
    let cause = if value < 0 { "cannot be negative" } else { "is too large" };
    T::try_from(value).map_err(|_| InvalidInputError::new_err(format!("{name} is {value}, which {cause}")))
}

/// Takes the share of a call that is done, and tells whether to go on.
pub type Watch = Box<dyn Fn(f64) -> ControlFlow<()> + Send + Sync>;

/// An exception from a signal handler or from `progress` cancels the work and is raised.
pub fn watched<T: Send>(
    py: Python,
    progress: Option<Py<PyAny>>,
    work: impl FnOnce(Watch) -> PyResult<T> + Send,
) -> PyResult<T> {
    let (raised, last_check) = (Arc::new(Mutex::new(None)), Mutex::new(Instant::now()));
    let (slot, has_ended) = (raised.clone(), Mutex::new(false));
    let watch = Box::new(move |fraction: f64| {
        let is_end = progress.is_some() && fraction >= 1.0 && !std::mem::replace(&mut *has_ended.lock(), true);
        if !is_end && last_check.lock().elapsed() < CHECK_EVERY {
            return ControlFlow::Continue(());
        }
        let outcome = Python::attach(|py| {
            py.check_signals()?;
            progress.as_ref().map_or(Ok(()), |progress| progress.call1(py, (fraction,)).map(drop))
        });
        *last_check.lock() = Instant::now();
        outcome.map_or_else(
            |error| {
                *slot.lock() = Some(error);
                ControlFlow::Break(())
            },
            ControlFlow::Continue,
        )
    });
    py.detach(|| work(watch)).map_err(|error| raised.lock().take().unwrap_or(error))
}

/// A [`watched`] call on one device.
pub fn call<T: Send>(
    device: &Bound<Device>,
    progress: Option<Py<PyAny>>,
    work: impl FnOnce(&lanner::Device) -> lanner::Result<T> + Send,
) -> PyResult<T> {
    let (py, device) = (device.py(), &device.get().0);
    watched(py, progress, |watch| work(&device.with_monitor(move |report| watch(report.fraction))).map_err(exception))
}
