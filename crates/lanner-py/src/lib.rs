//! The native half of the Python package. `python/lanner` checks and converts arguments, and documents the API.

mod arrays;
mod calls;
mod cascade;
mod correlation;
mod detectors;
mod device;
mod features;
mod find;
mod integral;
mod knn;
mod matching;
mod results;

use pyo3::prelude::*;

/// Runs the `lanner` command and gives its exit status.
#[pyfunction]
fn run_command(py: Python, command_line: Vec<std::ffi::OsString>) -> u8 {
    py.detach(|| lanner_cli::run(command_line))
}

#[pymodule]
mod _lanner {
    #[pymodule_export]
    #[expect(non_upper_case_globals)]
    const version: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    use crate::{
        arrays::{DeviceArray, imread},
        cascade::Cascade,
        correlation::{Template, correlate},
        device::{Device, DeviceInfo, Stats, devices},
        features::{Features, batch_features, detect_features},
        find::{Finder, find, find_many},
        integral::integral,
        knn::{TrainSet, holds_floats, knn, radius_search},
        matching::{Matches, find_homography, match_features, match_images},
        run_command,
    };
}
