use fastrand::Rng;
use lanner::{
    Array, ArrayView, Device, Features, Keypoint, Match, MatchOptions, Matches, Metric, TrainSet, find_homography,
    match_features, sift,
};
use proptest::prelude::*;

use crate::Subject;
use crate::inputs::{METRICS, array, assert_error, blobs, check, random_mask, random_rows};
use crate::reference::ranked;

crate::tests![
    equals_the_tests_applied_to_a_direct_search,
    a_large_cross_check_equals_two_full_searches,
    a_match_into_a_train_set_names_its_image,
    the_ratio_test_is_strict,
    a_blank_image_gives_no_matches,
    features_from_another_device_are_accepted,
    only_counts_leave_the_device_before_the_homography,
];

fn features_of(descriptors: Array) -> Features {
    let keypoint = |row: usize| Keypoint { x: row as f32, y: -(row as f32), ..Default::default() };
    Features::new((0..descriptors.view().height()).map(keypoint).collect(), descriptors).unwrap()
}

/// The query, train row and distance of each match.
fn direct_matches(a: &Array, b: &Array, options: &MatchOptions, allowed: Option<&[u8]>) -> Vec<(u32, u32, f32)> {
    let (metric, rows) = (options.metric.unwrap_or_default(), b.view().height());
    let allows = |query: usize, row: usize| allowed.is_none_or(|allowed| allowed[query * rows + row] != 0);
    let (forward, backward) = (ranked(a, b, metric, allows), ranked(b, a, metric, |row, query| allows(query, row)));
    let passes = |(query, all): (i32, &Vec<(i32, f64)>)| {
        let &(row, distance) = all.first()?;
        let is_distinct = options.ratio.zip(all.get(1)).is_none_or(|(ratio, second)| distance < ratio * second.1);
        let is_mutual = !options.cross_check || backward[row as usize][0].0 == query;
        (is_distinct && is_mutual).then_some((query as u32, row as u32, distance as f32))
    };
    (0..).zip(&forward).filter_map(passes).collect()
}

fn triples(matches: &Matches) -> Vec<(u32, u32, f32)> {
    matches.pairs().unwrap().iter().map(|pair| (pair.a, pair.b, pair.distance)).collect()
}

fn equals_the_tests_applied_to_a_direct_search(subject: &Subject) {
    let device = subject.open();
    let sizes = (0..600usize, prop_oneof![0..3usize, 3..400usize], 3..5usize);
    let tests =
        (proptest::option::of(0.5..1.0), proptest::bool::weighted(0.7), proptest::option::weighted(0.3, 0.01..0.9));
    let cases = (sizes, tests, proptest::sample::select(&METRICS[..]), any::<[bool; 2]>(), any::<u64>());
    check(
        48,
        cases,
        |((count_a, count_b, width), (ratio, cross_check, density), metric, [are_floats, are_resident], seed)| {
            let mut rng = Rng::with_seed(seed);
            let [a, b] = [count_a, count_b].map(|count| {
                let bytes: Vec<u8> = (0..count * width).map(|_| rng.u8(..40)).collect();
                let floats: Vec<f32> = bytes.iter().map(|&byte| f32::from(byte) / 4.0).collect();
                let rows = if are_floats && !metric.is_binary() { array(&floats, width) } else { array(&bytes, width) };
                features_of(if are_resident { device.upload(&rows).unwrap() } else { rows }).with_metric(metric)
            });
            let allowed = density.map(|density| random_mask(count_a * count_b, density, seed));
            let mask = allowed.as_ref().map(|allowed| ArrayView::new(allowed, count_b, count_a).unwrap());
            let options =
                MatchOptions { ratio: ratio.filter(|_| metric != Metric::Dot), cross_check, metric: None, mask };
            let by_metric = MatchOptions { metric: Some(metric), ..options };
            let expected = direct_matches(a.descriptors(), b.descriptors(), &by_metric, allowed.as_deref());

            let matches = match_features(&device, &a, &b, &options).unwrap();
            assert_eq!(triples(&matches), expected);
            let points = expected.iter().map(|&(a, b, _)| [a, b].map(|row| [row as f32, -(row as f32)]));
            assert_eq!(matches.points().unwrap(), points.collect::<Vec<_>>());
        },
    );
}

/// Enough claims for several searches back, each among its own rivals.
fn a_large_cross_check_equals_two_full_searches(subject: &Subject) {
    let (device, a, b) = (subject.open(), random_rows(3000, 3, 1), random_rows(3000, 3, 2));
    let options = MatchOptions { ratio: None, cross_check: true, ..Default::default() };
    let expected = direct_matches(&a, &b, &options, None);
    assert!(expected.len() > 1100);
    assert_eq!(triples(&match_features(&device, &a, &b, &options).unwrap()), expected);
}

fn a_match_into_a_train_set_names_its_image(subject: &Subject) {
    let (device, images) =
        (subject.open(), [&[10u8, 20][..], &[], &[50, 90, 70]].map(|rows| features_of(array(rows, 1))));
    let (query, train) = (features_of(array(&[71u8, 19], 1)), TrainSet::new(&device, &images).unwrap());
    let matches = match_features(&device, &query, &train, &Default::default()).unwrap();
    let expected = [Match { a: 0, b: 2, image: 2, distance: 1.0 }, Match { a: 1, b: 1, image: 0, distance: 1.0 }];
    assert_eq!(matches.pairs().unwrap(), expected);
    assert_eq!(matches.points().unwrap(), [[[0.0, 0.0], [2.0, -2.0]], [[1.0, -1.0], [1.0, -1.0]]]);
    assert_error(find_homography(&device, &matches, &Default::default()), &["3 images"]);

    let bare = match_features(&device, query.descriptors(), &train, &Default::default()).unwrap();
    assert_eq!(bare.pairs().unwrap(), expected);
    assert_error(bare.points(), &["no points"]);
    let of_bits = query.with_metric(Metric::Hamming);
    assert_error(match_features(&device, &of_bits, &train, &Default::default()), &["hamming", "l2"]);
    assert_error(
        match_features(&device, &of_bits, &train, &MatchOptions { metric: Some(Metric::Dot), ..Default::default() }),
        &["ratio", "dot"],
    );
}

fn the_ratio_test_is_strict(subject: &Subject) {
    let (device, a, b) = (subject.open(), features_of(array(&[0u8], 1)), features_of(array(&[40u8, 50], 1)));
    let with_ratio =
        |ratio| match_features(&device, &a, &b, &MatchOptions { ratio: Some(ratio), ..Default::default() });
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
    assert!(matches.len() > 100 && device.stats().downloaded_bytes < 1000);
    let homography = find_homography(&device, &matches, &Default::default()).unwrap().unwrap();
    assert_eq!(homography.transform([50.0, 60.0]).map(|value| (value * 1e6).round()), [50e6, 60e6]);
    assert_eq!(device.stats().uploaded_bytes, if subject.is_gpu() { 2 * 160 * 120 } else { 0 });
}
