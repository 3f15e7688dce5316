//! Runs every test on every device of this machine, and on each instruction set that a device can be held to.
//!
//! The tests of a missing back end show as ignored. They fail if `LANNER_REQUIRE` names it, and in CI for wgpu.

mod abuse;
mod cascade;
mod cascade_reference;
mod correlation;
mod detectors;
mod find;
mod fundamental;
mod homography;
mod image_matching;
mod inputs;
mod integral;
mod knn;
mod knn_floats;
mod matching;
mod operations;
mod pair_matching;
mod reference;
mod runtime;
mod sift;
mod sliding;
mod template;

use std::env;

use lanner::{Device, DeviceOptions};
use libtest_mimic::{Arguments, Trial};

/// The device under test.
#[derive(Clone)]
pub struct Subject {
    name: String,
    /// Software GPUs get smaller inputs where size is not the point.
    is_software: bool,
}

impl Subject {
    fn open(&self) -> Device {
        Device::new(&self.name).unwrap()
    }

    fn open_with_limit(&self, bytes: usize) -> Device {
        Device::with_options(&self.name, &DeviceOptions { memory_limit: Some(bytes), threads: None }).unwrap()
    }

    fn is_gpu(&self) -> bool {
        !self.name.starts_with("cpu")
    }
}

type Test = (&'static str, fn(&Subject));

/// Lists a module's tests under their names.
#[macro_export]
macro_rules! tests {
    ($($name:ident),* $(,)?) => {
        pub const TESTS: &[$crate::Test] = &[$((concat!(module_path!(), "::", stringify!($name)), $name)),*];
    };
}

fn main() {
    let devices = lanner::devices();
    let required =
        env::var("LANNER_REQUIRE").unwrap_or_default() + if env::var_os("CI").is_some() { ",wgpu" } else { "" };
    let mut subjects = Vec::new();
    for backend in ["cpu", "wgpu", "cuda"] {
        // The first device of a back end is the best.
        let Some(device) = devices.iter().find(|device| device.name.starts_with(backend)) else {
            subjects.push((Subject { name: backend.into(), is_software: false }, !required.contains(backend)));
            continue;
        };
        let variants = device.variants.iter().skip(1).map(|variant| format!("{}/{variant}", device.name));
        let names = std::iter::once(device.name.clone()).chain(variants);
        subjects.extend(names.map(|name| (Subject { name, is_software: device.is_software }, false)));
    }

    let mut trials = Vec::new();
    for (name, test) in [
        abuse::TESTS,
        runtime::TESTS,
        sift::TESTS,
        detectors::TESTS,
        knn::TESTS,
        knn_floats::TESTS,
        matching::TESTS,
        pair_matching::TESTS,
        homography::TESTS,
        fundamental::TESTS,
        image_matching::TESTS,
        integral::TESTS,
        correlation::TESTS,
        template::TESTS,
        find::TESTS,
        cascade::TESTS,
    ]
    .concat()
    {
        for (subject, is_missing) in subjects.iter().cloned() {
            let name = format!("{}[{}]", name.trim_start_matches("suite::"), subject.name);
            let run = move || {
                test(&subject);
                Ok(())
            };
            trials.push(Trial::test(name, run).with_ignored_flag(is_missing));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
