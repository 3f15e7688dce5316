//! The native half of the Python package. `python/lanner` checks and converts arguments, and documents the API.

mod arrays;
mod calls;
mod cascade;
mod collect;
mod correlation;
mod detectors;
mod device;
mod dlpack;
mod extremes;
mod features;
mod find;
mod integral;
mod knn;
mod matching;
mod opencv;
mod resident;
mod results;

use pyo3::prelude::*;

/// Runs the `lanner` command and gives its exit status.
#[pyfunction]
fn run_command(py: Python, command_line: Vec<std::ffi::OsString>) -> u8 {
    py.detach(|| lanner_cli::run(command_line))
}

/// Replaces a file by the one whose path `fill` gets, unless that raises.
#[pyfunction]
fn replace_file(path: std::path::PathBuf, fill: &Bound<PyAny>) -> PyResult<()> {
    lanner_cli::replace_file(&path, |temporary| fill.call1((temporary.path(),)).map(drop))
}

#[pymodule]
mod _lanner {
    #[pymodule_export]
    #[expect(non_upper_case_globals)]
    const version: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    use crate::{
        arrays::imread,
        cascade::Cascade,
        collect::{Collection, collect, run_task},
        correlation::{Template, correlate},
        device::{Device, DeviceInfo, Stats, devices},
        dlpack::{borrow_tensor, lend_tensor},
        extremes::min_max_loc,
        features::{Features, batch_features, detect_features},
        find::{Finder, find, find_many},
        integral::integral,
        knn::{TrainSet, holds_floats, knn, radius_search},
        matching::{Matches, find_fundamental, find_homography, match_features, match_images},
        opencv::{bgr_to_gray, fit_homography, group_rectangles, perspective_transform},
        replace_file,
        resident::{DeviceArray, upload_bytes},
        run_command,
    };
}
