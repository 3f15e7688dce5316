use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};

use lanner::{
    Array, ArrayView, Detector, Device, Error, ImageMatchOptions, ImageMatches, MatchOptions, SiftOptions,
    find_homography, match_features, match_images,
};

use crate::Subject;
use crate::inputs::{array, assert_error, assert_identical, blobs, check, random_mask};

crate::tests![
    equals_the_stages_in_turn,
    blank_dense_and_tiled_images_equal_the_stages,
    nothing_returns_before_the_homography,
    errors_name_the_image,
    progress_rises_to_one_and_can_cancel,
];

#[track_caller]
fn assert_equals_the_stages(device: &Device, [a, b]: [ArrayView; 2], options: &ImageMatchOptions) -> ImageMatches {
    let found = match_images(device, a, b, options).unwrap();
    let [a, b] = [(a, 0), (b, 1)].map(|(image, side)| options.detectors[side].detect(device, image).unwrap());
    let matches = match_features(device, &a, &b, &options.matching).unwrap();
    assert_identical(&found.features[0], &a);
    assert_identical(&found.features[1], &b);
    assert_eq!(found.matches.pairs().unwrap(), matches.pairs().unwrap());
    assert_eq!(found.matches.points().unwrap(), matches.points().unwrap());
    assert_eq!(found.homography, find_homography(device, &matches, &options.homography).unwrap());
    found
}

/// The image without its first 8 columns and 4 rows.
fn cropped(image: &Array) -> ArrayView<'_> {
    let (width, height) = (image.view().width(), image.view().height());
    ArrayView::strided(&image.values::<u8>().unwrap()[4 * width + 8..], width - 8, height - 4, 1, width).unwrap()
}

fn equals_the_stages_in_turn(subject: &Subject) {
    let (device, most) = (subject.open(), if subject.is_software { 170 } else { 900usize });
    let limits = proptest::option::weighted(0.4, 1..300usize);
    check(6, (40..most, 40..most, limits, 0..4, 0..1000u64), |(width, height, max_features, tests, seed)| {
        let (image, mask) = (blobs(width, height, 80, seed), array(&random_mask(width * height, 0.7, seed), width));
        let sift = SiftOptions { max_features, ..Default::default() };
        let options = ImageMatchOptions {
            detectors: [SiftOptions { mask: Some(mask.view()), ..sift }, sift].map(Detector::Sift),
            matching: MatchOptions {
                ratio: (tests < 2).then_some(0.8),
                cross_check: tests % 2 == 0,
                ..Default::default()
            },
            ..Default::default()
        };
        assert_equals_the_stages(&device, [image.view(), cropped(&image)], &options);
    });
}

fn blank_dense_and_tiled_images_equal_the_stages(subject: &Subject) {
    let (device, image, blank) = (subject.open(), blobs(120, 90, 60, 1), array(&[7u8; 2500], 50));
    let mut options = ImageMatchOptions::default();
    options.matching.cross_check = true;
    for pair in [[&image, &blank], [&blank, &image], [&blank, &blank], [&image, &array(&[1u8], 1)]] {
        assert!(assert_equals_the_stages(&device, pair.map(Array::view), &options).matches.is_empty());
    }
    let large = blobs(260, 200, 200, 2);
    assert_equals_the_stages(&subject.open_with_limit(7_000_000), [large.view(), cropped(&large)], &options);

    let dots: Vec<u8> = (0..96 * 96).map(|at| if at % 6 < 3 && at / 96 % 6 < 3 { 255 } else { 0 }).collect();
    let found = assert_equals_the_stages(&device, [image.view(), array(&dots, 96).view()], &options);
    assert!(found.features[1].len() > 96 * 96 / 50 + 256, "{found:?} would fit at once");
}

fn nothing_returns_before_the_homography(subject: &Subject) {
    let (device, image, seen) = (subject.open(), blobs(160, 120, 60, 3), Arc::new(Mutex::new(Vec::new())));
    let (log, same) = (seen.clone(), device.clone());
    let watched = device.with_monitor(move |progress| {
        log.lock().unwrap().push((progress.fraction, same.stats().downloaded_bytes));
        ControlFlow::Continue(())
    });
    let mut options = ImageMatchOptions::default();
    options.matching.cross_check = true;
    let found = match_images(&watched, &image, cropped(&image), &options).unwrap();
    assert_eq!(found.homography.unwrap().transform([50.0, 60.0]).map(f64::round), [42.0, 56.0]);
    // The matches are done at this share.
    assert!(seen.lock().unwrap().iter().any(|&(share, bytes)| share > 0.949 && bytes == 0));
}

fn errors_name_the_image(subject: &Subject) {
    let (device, image, mut floats) = (subject.open(), blobs(60, 50, 60, 4), vec![0.5f32; 900]);
    floats[62] = f32::NAN;
    let result = match_images(&device, &image, &array(&floats, 30), &Default::default());
    assert_error(result, &["second image", "(2, 2) is NaN"]);
    assert_error(match_images(&device, &array::<u8>(&[], 4), &image, &Default::default()), &["first image", "4x0"]);
}

fn progress_rises_to_one_and_can_cancel(subject: &Subject) {
    let (device, image, shares) = (subject.open(), blobs(100, 80, 60, 5), Arc::new(Mutex::new(Vec::new())));
    let (log, caller) = (shares.clone(), std::thread::current().id());
    let watched = device.with_monitor(move |progress| {
        assert_eq!((progress.operation, std::thread::current().id()), ("match", caller));
        log.lock().unwrap().push(progress.fraction);
        ControlFlow::Continue(())
    });
    match_images(&watched, &image, &image, &Default::default()).unwrap();
    let shares = shares.lock().unwrap();
    assert!(shares.is_sorted() && shares.last() == Some(&1.0));
    let impatient = device.with_monitor(|_| ControlFlow::Break(()));
    assert!(matches!(match_images(&impatient, &image, &image, &Default::default()), Err(Error::Cancelled)));
}
