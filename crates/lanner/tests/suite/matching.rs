use fastrand::Rng;
use lanner::{Array, Device, Features, Keypoint, MatchOptions, find_homography, match_features, sift};
use proptest::prelude::*;

use crate::Subject;
use crate::inputs::{array, assert_error, blobs, check};
use crate::knn::direct_search;

crate::tests![
    equals_the_tests_applied_to_a_direct_search,
    the_ratio_test_is_strict,
    a_blank_image_gives_no_matches,
    features_from_another_device_are_accepted,
    only_counts_leave_the_device_before_the_homography,
];

fn features_of(descriptors: Array) -> Features {
    let keypoint = |row: usize| Keypoint { x: row as f32, y: -(row as f32), ..Default::default() };
    Features::new((0..descriptors.view().height()).map(keypoint).collect(), descriptors).unwrap()
}

fn equals_the_tests_applied_to_a_direct_search(subject: &Subject) {
    let device = subject.open();
    let cases =
        (0..600usize, prop_oneof![0..3usize, 3..400usize], proptest::option::of(0.5..1.0), any::<bool>(), any::<u64>());
    check(24, cases, |(count_a, count_b, ratio, cross_check, seed)| {
        let mut rng = Rng::with_seed(seed);
        let [a, b] = [count_a, count_b]
            .map(|count| features_of(array(&(0..count * 3).map(|_| rng.u8(..40)).collect::<Vec<_>>(), 3)));
        let ((forward, distances), (backward, _)) =
            (direct_search(a.descriptors(), b.descriptors()), direct_search(b.descriptors(), a.descriptors()));
        let expected: Vec<_> = (0..count_a)
            .filter(|&row| forward[2 * row] >= 0)
            .filter(|&row| {
                ratio.is_none_or(|ratio| f64::from(distances[2 * row]) < ratio * f64::from(distances[2 * row + 1]))
            })
            .filter(|&row| !cross_check || backward[2 * forward[2 * row] as usize] == row as i32)
            .map(|row| (row as u32, forward[2 * row] as u32, distances[2 * row]))
            .collect();

        let matches = match_features(&device, &a, &b, &MatchOptions { ratio, cross_check }).unwrap();
        assert_eq!(
            matches.pairs().unwrap().iter().map(|pair| (pair.a, pair.b, pair.distance())).collect::<Vec<_>>(),
            expected
        );
        let points = expected.iter().map(|&(a, b, _)| [a, b].map(|row| [row as f32, -(row as f32)]));
        assert_eq!(matches.points().unwrap(), points.collect::<Vec<_>>());
    });
}

fn the_ratio_test_is_strict(subject: &Subject) {
    let (device, a, b) = (subject.open(), features_of(array(&[0u8], 1)), features_of(array(&[40u8, 50], 1)));
    let with_ratio = |ratio| match_features(&device, &a, &b, &MatchOptions { ratio: Some(ratio), cross_check: false });
    assert_eq!([0.8, 0.801].map(|ratio| with_ratio(ratio).unwrap().len()), [0, 1]);
    for ratio in [0.0, 1.5, f64::NAN] {
        assert_error(with_ratio(ratio), &["ratio is"]);
    }
}

fn a_blank_image_gives_no_matches(subject: &Subject) {
    let device = subject.open();
    let blank = sift(&device, &array(&[90u8; 64 * 64], 64), &Default::default()).unwrap();
    let other = sift(&device, &blobs(64, 64, 60, 1), &Default::default()).unwrap();
    assert_eq!((blank.descriptors().view().height(), blank.descriptors().view().width()), (0, 128));
    for (a, b) in [(&blank, &other), (&other, &blank), (&blank, &blank)] {
        let matches = match_features(&device, a, b, &MatchOptions { cross_check: true, ..Default::default() }).unwrap();
        assert!(matches.is_empty() && matches.points().unwrap().is_empty());
        assert_eq!(find_homography(&device, &matches, &Default::default()).unwrap(), None);
    }
}

fn features_from_another_device_are_accepted(subject: &Subject) {
    let [one, other, cpu] = [subject.open(), subject.open(), Device::new("cpu").unwrap()];
    let image = blobs(96, 80, 60, 2);
    let (a, b) = (sift(&one, &image, &Default::default()).unwrap(), sift(&cpu, &image, &Default::default()).unwrap());
    let [here, there, on_cpu] =
        [&one, &other, &cpu].map(|device| match_features(device, &a, &b, &Default::default()).unwrap());
    assert!(
        here.len() > 20
            && here.pairs().unwrap() == there.pairs().unwrap()
            && here.pairs().unwrap() == on_cpu.pairs().unwrap()
    );
    assert!(find_homography(&other, &here, &Default::default()).unwrap().is_some());
}

fn only_counts_leave_the_device_before_the_homography(subject: &Subject) {
    let (device, image) = (subject.open(), blobs(160, 120, 60, 3));
    let [a, b] = [0; 2].map(|_| sift(&device, &image, &Default::default()).unwrap());
    let matches = match_features(&device, &a, &b, &MatchOptions { cross_check: true, ..Default::default() }).unwrap();
    assert!(matches.len() > 100 && device.stats().downloaded_bytes < 64);
    let homography = find_homography(&device, &matches, &Default::default()).unwrap().unwrap();
    assert_eq!(homography.transform([50.0, 60.0]).map(|value| (value * 1e6).round()), [50e6, 60e6]);
    assert_eq!(device.stats().uploaded_bytes, if subject.is_gpu() { 2 * 160 * 120 } else { 0 });
}
