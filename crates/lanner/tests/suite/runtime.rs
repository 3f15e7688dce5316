use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};

use lanner::{Device, DeviceOptions, Error, knn, sift};

use crate::Subject;
use crate::inputs::{assert_error, assert_identical, blobs, random_rows};

crate::tests![
    uploads_come_back_unchanged,
    earlier_calls_leave_no_trace,
    threads_under_a_tight_limit_get_the_serial_results,
    progress_rises_to_one,
    a_cancelled_call_leaves_the_device_usable,
    bad_device_options_are_named,
];

const _: () = {
    const fn is_shareable<T: Send + Sync>() {}
    is_shareable::<(
        Device,
        lanner::Array,
        lanner::Features,
        lanner::Neighbors,
        lanner::Matches,
        lanner::TrainSet,
        lanner::Template,
        lanner::Cascade,
        Error,
    )>();
};

fn uploads_come_back_unchanged(subject: &Subject) {
    let device = subject.open();
    // From nothing to several rounds of staging memory, none a whole number of words.
    for (width, height) in [(5, 0), (1, 1), (333, 77), (3001, 3003)] {
        let array = random_rows(height, width, 1);
        let before = device.stats().downloaded_bytes;
        assert!(device.upload(&array).unwrap().values::<u8>().unwrap() == array.values::<u8>().unwrap());
        // A driver refuses to copy past the end of another library's allocation.
        assert!(device.stats().downloaded_bytes - before <= (width * height) as u64);
    }
}

fn earlier_calls_leave_no_trace(subject: &Subject) {
    let (device, image) = (subject.open(), blobs(100, 90, 40, 1));
    let first = sift(&device, &image, &Default::default()).unwrap();
    for (width, height) in [(150, 130), (100, 90), (99, 91)] {
        sift(&device, &random_rows(height, width, 2), &Default::default()).unwrap();
        assert_identical(&sift(&device, &image, &Default::default()).unwrap(), &first);
    }
}

fn threads_under_a_tight_limit_get_the_serial_results(subject: &Subject) {
    const LIMIT: usize = 6_000_000;
    let (serial, shared) = (subject.open(), subject.open_with_limit(LIMIT));
    std::thread::scope(|scope| {
        for thread in 0..8 {
            let (serial, shared) = (&serial, &shared);
            scope.spawn(move || {
                let image = blobs(60 + 9 * thread, 110 - 5 * thread, 60, thread as u64);
                let expected = sift(serial, &image, &Default::default()).unwrap();
                for _ in 0..if subject.is_software { 2 } else { 30 } {
                    let features = sift(shared, &image, &Default::default()).unwrap();
                    let nearest =
                        knn(shared, features.descriptors(), expected.descriptors(), &Default::default()).unwrap();
                    assert_identical(&features, &expected);
                    assert!(nearest.distances().unwrap().iter().step_by(2).all(|&distance| distance == 0.0));
                }
            });
        }
    });
    assert!(shared.stats().peak_bytes <= LIMIT && shared.stats().launches > 0);
}

/// Rows whose search takes several slices.
fn long_search(subject: &Subject) -> lanner::Array {
    random_rows(
        if subject.is_software {
            1500
        } else if subject.is_gpu() {
            400_000
        } else {
            8000
        },
        128,
        3,
    )
}

fn progress_rises_to_one(subject: &Subject) {
    let (reports, rows) = (Arc::new(Mutex::new(Vec::new())), long_search(subject));
    let log = reports.clone();
    // Helpers could finish a small job before the caller's thread has anything to report.
    let device = Device::with_options(&subject.name, &DeviceOptions { memory_limit: None, threads: Some(1) }).unwrap();
    let device = device.with_monitor(move |progress| {
        log.lock().unwrap().push(progress);
        ControlFlow::Continue(())
    });
    knn(&device, &rows, &rows, &Default::default()).unwrap();
    sift(&device, &blobs(200, 100, 200, 4), &Default::default()).unwrap();
    for operation in ["knn", "sift"] {
        let fractions: Vec<f64> = reports
            .lock()
            .unwrap()
            .iter()
            .filter(|report| report.operation == operation)
            .map(|report| report.fraction)
            .collect();
        assert!(fractions.is_sorted() && fractions.last() == Some(&1.0), "{operation}: {fractions:?}");
        assert!(fractions.iter().any(|fraction| (0.01..0.99).contains(fraction)), "{operation}: {fractions:?}");
    }
}

fn a_cancelled_call_leaves_the_device_usable(subject: &Subject) {
    let (device, rows) = (subject.open(), long_search(subject));
    let impatient =
        device.with_monitor(
            |progress| if progress.fraction > 0.0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) },
        );
    assert!(matches!(knn(&impatient, &rows, &rows, &Default::default()), Err(Error::Cancelled)));
    let few = random_rows(3, 128, 5);
    assert_eq!(
        knn(&device, &few, &few, &lanner::KnnOptions { k: 1, ..Default::default() }).unwrap().indices().unwrap(),
        [0, 1, 2]
    );
}

fn bad_device_options_are_named(subject: &Subject) {
    let with = |memory_limit, threads| Device::with_options(&subject.name, &DeviceOptions { memory_limit, threads });
    assert_error(with(Some(256), None), &["256 bytes", "1MB"]);
    assert_error(with(None, Some(0)), &["threads is 0"]);
    assert_error(Device::new(&format!("{}/z80", subject.name)), &["z80"]);
}
