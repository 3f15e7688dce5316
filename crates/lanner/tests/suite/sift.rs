//! Properties of SIFT. Its values are checked in the Python tests, against a NumPy reference and OpenCV.

use lanner::{Array, ArrayView, Device, Error, Features, Keypoint, SiftOptions, sift, sift_describe};
use proptest::prelude::*;

use crate::Subject;
use crate::inputs::{array, assert_error, assert_identical, assert_rows, blobs, check, descriptors};

crate::tests![
    a_blob_is_found_at_its_centre,
    agrees_with_the_cpu_at_any_size_and_stride,
    keeps_exactly_the_strongest_every_time,
    equal_responses_go_to_the_first,
    the_mask_applies_before_the_limit,
    pixel_types_give_the_same_features,
    colour_is_as_its_gray,
    describing_a_subset_gives_the_same_rows,
    odd_keypoints_are_described_safely,
    tiles_and_threads_change_nothing,
    large_images_run_under_512_mb,
    dense_features_outgrow_the_first_buffers,
    tiny_images_have_no_features,
    bad_input_is_named,
];

fn detect<'a>(device: &Device, image: impl Into<ArrayView<'a>>) -> Features {
    sift(device, image, &SiftOptions::default()).unwrap()
}

/// Asserts that nearly every feature has a twin, within the rounding of `f32`. A round blob has no clear direction,
/// so a few differ.
#[track_caller]
fn assert_alike(a: &Features, b: &Features) {
    let has_twin = |(one, row): &(&Keypoint, &[u8; 128])| {
        b.keypoints().unwrap().iter().zip(descriptors(b)).any(|(other, other_row)| {
            let is_near = (one.x - other.x).hypot(one.y - other.y) < 0.02 && (one.size / other.size - 1.0).abs() < 0.01;
            is_near && row.iter().zip(other_row).all(|(a, b)| a.abs_diff(*b) <= 2)
        })
    };
    let twins = a.keypoints().unwrap().iter().zip(descriptors(a)).filter(has_twin).count();
    assert!(a.len().max(b.len()) - twins <= 3 + a.len() / 100, "{twins} twins among {} and {}", a.len(), b.len());
}

fn strongest_rows(features: &Features, limit: usize, is_allowed: impl Fn(&Keypoint) -> bool) -> Vec<usize> {
    let keypoints = features.keypoints().unwrap();
    let mut rows: Vec<usize> = (0..keypoints.len()).filter(|&row| is_allowed(&keypoints[row])).collect();
    rows.sort_by(|&a, &b| keypoints[b].response.total_cmp(&keypoints[a].response));
    rows.truncate(limit);
    rows.sort();
    rows
}

fn a_blob_is_found_at_its_centre(subject: &Subject) {
    let pixel = |index: i32| 255.0 * (-((index % 128 - 64).pow(2) + (index / 128 - 64).pow(2)) as f32 / 32.0).exp();
    let features = detect(
        &subject.open(),
        &array(&(0..128 * 128).map(|index| pixel(index).round() as u8).collect::<Vec<_>>(), 128),
    );
    assert!(features.keypoints().unwrap().iter().any(|keypoint| (keypoint.x - 64.0).hypot(keypoint.y - 64.0) < 0.02));
}

fn agrees_with_the_cpu_at_any_size_and_stride(subject: &Subject) {
    let (device, cpu) = (subject.open(), Device::new("cpu/baseline").or_else(|_| Device::new("cpu")).unwrap());
    let side = || prop_oneof![6..24usize, 24..100usize, 108..130usize];
    check(
        if subject.is_software { 16 } else { 60 },
        (side(), side(), 0..4usize, any::<u64>()),
        |(width, height, extra, seed)| {
            let wider = blobs(width + extra, height, 40, seed);
            let image = ArrayView::strided(wider.values::<u8>().unwrap(), width, height, 1, width + extra).unwrap();
            let features = detect(&device, image);
            assert_alike(&features, &detect(&cpu, &image.to_array().unwrap()));
            assert_identical(&detect(&device, &device.upload(image).unwrap()), &features);
        },
    );
}

fn keeps_exactly_the_strongest_every_time(subject: &Subject) {
    let (device, image) = (subject.open(), blobs(200, 160, 40, 1));
    let all = detect(&device, &image);
    assert!(all.len() > 300);
    let repeats = if subject.is_software { 3 } else { 20 };
    for limit in std::iter::repeat_n(100, repeats).chain([1, all.len() - 1, all.len(), all.len() + 1, usize::MAX]) {
        let kept = sift(&device, &image, &SiftOptions { max_features: Some(limit), ..Default::default() }).unwrap();
        assert_rows(&kept, &all, strongest_rows(&all, limit, |_| true));
    }
}

fn equal_responses_go_to_the_first(subject: &Subject) {
    let cell = blobs(16, 16, 30, 2);
    let pixels: Vec<u8> =
        (0..192 * 192).map(|index| cell.values::<u8>().unwrap()[index / 192 % 16 * 16 + index % 16]).collect();
    let (device, image) = (subject.open(), array(&pixels, 192));
    let all = detect(&device, &image);
    let mut responses: Vec<u32> = all.keypoints().unwrap().iter().map(|keypoint| keypoint.response.to_bits()).collect();
    responses.sort();
    responses.dedup();
    assert!(all.len() > 300 && responses.len() < all.len() / 2);
    for limit in [7, 70, 200] {
        let kept = sift(&device, &image, &SiftOptions { max_features: Some(limit), ..Default::default() }).unwrap();
        assert_rows(&kept, &all, strongest_rows(&all, limit, |_| true));
    }
}

fn the_mask_applies_before_the_limit(subject: &Subject) {
    let (device, image) = (subject.open(), blobs(151, 120, 40, 3));
    let is_open = |x: usize, y: usize| (x / 7 + y / 5).is_multiple_of(2);
    let mask = array(&(0..151 * 120).map(|index| u8::from(is_open(index % 151, index / 151))).collect::<Vec<_>>(), 151);
    let all = detect(&device, &image);
    for limit in [None, Some(30)] {
        let kept =
            sift(&device, &image, &SiftOptions { mask: Some(mask.view()), max_features: limit, ..Default::default() })
                .unwrap();
        let is_allowed = |keypoint: &Keypoint| is_open((keypoint.x + 0.5) as usize, (keypoint.y + 0.5) as usize);
        assert_rows(&kept, &all, strongest_rows(&all, limit.unwrap_or(usize::MAX), is_allowed));
    }
}

fn converted<T: lanner::Element>(image: &Array, convert: impl Fn(u8) -> T) -> Array {
    array(&image.values::<u8>().unwrap().iter().map(|&value| convert(value)).collect::<Vec<_>>(), image.view().width())
}

fn pixel_types_give_the_same_features(subject: &Subject) {
    let (device, image) = (subject.open(), blobs(141, 99, 40, 4));
    let expected = detect(&device, &image);
    assert_alike(&detect(&device, &converted(&image, |value| u16::from(value) * 257)), &expected);
    assert_alike(&detect(&device, &converted(&image, |value| f32::from(value) / 255.0)), &expected);
    let twelve_bits = SiftOptions { white_level: Some(255.0 * 16.0), ..Default::default() };
    assert_alike(&sift(&device, &converted(&image, |value| u16::from(value) * 16), &twelve_bits).unwrap(), &expected);
    let rgb: Vec<u8> = image.values::<u8>().unwrap().iter().flat_map(|&value| [value; 3]).collect();
    assert_identical(&detect(&device, ArrayView::strided(&rgb, 141, 99, 3, 3 * 141).unwrap()), &expected);
}

fn colour_is_as_its_gray(subject: &Subject) {
    fn compare<T: lanner::Element>(device: &Device, channels: usize, convert: fn(u8) -> T) {
        let planes = [4, 5, 6, 7].map(|seed| blobs(301, 59, 40, seed));
        let value = |index: usize| convert(planes[index % channels].values::<u8>().unwrap()[index / channels]);
        let values: Vec<T> = (0..301 * 59 * channels).map(value).collect();
        let colour = ArrayView::strided(&values, 301, 59, channels, 301 * channels).unwrap();
        assert_alike(&detect(device, colour), &detect(device, &colour.to_gray().unwrap()));
    }
    // The limit makes a GPU take the image in tiles.
    for device in [subject.open(), subject.open_with_limit(if subject.is_gpu() { 2_500_000 } else { 50_000_000 })] {
        compare(&device, 3, |value| value);
        compare(&device, 2, |value| value);
        compare(&device, 4, |value| u16::from(value) * 257);
        compare(&device, 3, |value| f32::from(value) / 255.0);
    }
}

fn describing_a_subset_gives_the_same_rows(subject: &Subject) {
    let (device, image) = (subject.open(), blobs(200, 150, 40, 5));
    let all = detect(&device, &image);
    let keypoints = all.keypoints().unwrap();
    let large: Vec<usize> = (0..all.len()).filter(|&row| keypoints[row].size > 5.0).collect();
    for rows in [large, (0..all.len()).rev().collect(), vec![]] {
        let given: Vec<Keypoint> = rows.iter().map(|&row| keypoints[row]).collect();
        assert_rows(&sift_describe(&device, &image, &given, &Default::default()).unwrap(), &all, rows);
    }
}

fn odd_keypoints_are_described_safely(subject: &Subject) {
    let (device, cpu, image) = (subject.open(), Device::new("cpu").unwrap(), blobs(90, 37, 40, 6));
    let mut given = Vec::new();
    for (x, y) in [(-0.5, -0.5), (90.0, 37.0), (0.0, 36.0), (44.3, 20.7)] {
        for (size, angle) in [(0.001, 0.0), (1.0, 90.0), (3.0, -1.0), (9.0, 180.0), (30.0, 725.0), (1e7, 45.0)] {
            given.push(Keypoint { x, y, size, angle, response: 0.0 });
        }
    }
    let [described, on_cpu] =
        [&device, &cpu].map(|device| sift_describe(device, &image, &given, &Default::default()).unwrap());
    for ((row, cpu_row), keypoint) in descriptors(&described).iter().zip(descriptors(&on_cpu)).zip(&given) {
        assert!(row.iter().zip(cpu_row).all(|(a, b)| a.abs_diff(*b) <= 2), "{keypoint:?}: {row:?} and {cpu_row:?}");
    }
}

fn tiles_and_threads_change_nothing(subject: &Subject) {
    let in_threads = |threads| {
        Device::with_options(&subject.name, &lanner::DeviceOptions { threads: Some(threads), memory_limit: None })
            .unwrap()
    };
    let whole = in_threads(1);
    let cases = [(901, 61, 4_000_000), (47, 1203, 4_000_000), (561, 483, 30_000_000)];
    for (width, height, limit) in cases {
        let (image, tiled) = (
            blobs(width, height, 150, 7),
            if subject.is_gpu() { subject.open_with_limit(limit) } else { in_threads(12) },
        );
        let all = detect(&whole, &image);
        assert_identical(&detect(&tiled, &image), &all);
        assert!(!subject.is_gpu() || tiled.stats().peak_bytes <= limit && whole.stats().peak_bytes > limit);
        if width.min(height) < 100 || !subject.is_software {
            assert_identical(
                &sift_describe(&tiled, &image, all.keypoints().unwrap(), &Default::default()).unwrap(),
                &all,
            );
            let mask = converted(&image, |value| u8::from(value > 128));
            for mask in [None, Some(mask.view())] {
                let options = SiftOptions { mask, max_features: Some(50), ..Default::default() };
                assert_identical(&sift(&tiled, &image, &options).unwrap(), &sift(&whole, &image, &options).unwrap());
            }
        }
    }
}

fn large_images_run_under_512_mb(subject: &Subject) {
    // The long side of the first is past every 16-bit limit.
    let cases: &[_] = if subject.is_software {
        &[(33_000, 16, 30_000_000)]
    } else {
        &[(70_000, 64, 512_000_000), (5456, 3632, 512_000_000)]
    };
    for &(width, height, limit) in cases {
        let (image, limited) = (blobs(width, height, 2000, 8), subject.open_with_limit(limit));
        let features = detect(&limited, &image);
        assert!(features.keypoints().unwrap().iter().any(|keypoint| keypoint.x > 0.99 * width as f32));
        assert_identical(&features, &detect(&subject.open(), &image));
        assert!(limited.stats().peak_bytes <= limit);
    }
}

fn dense_features_outgrow_the_first_buffers(subject: &Subject) {
    let dots = |index: usize| 128.0 + 60.0 * ((0.9 * (index % 140) as f32).sin() + (0.8 * (index / 140) as f32).sin());
    let image = array(&(0..140 * 140).map(|index| dots(index) as u8).collect::<Vec<_>>(), 140);
    let features = detect(&subject.open(), &image);
    assert!(features.len() > 1200, "{}", features.len());
    assert_alike(&features, &detect(&Device::new("cpu").unwrap(), &image));
}

fn tiny_images_have_no_features(subject: &Subject) {
    let device = subject.open();
    for (width, height) in [(1, 1), (3, 500), (500, 3), (5, 5)] {
        assert!(detect(&device, &blobs(width, height, 10, 9)).is_empty());
    }
}

fn bad_input_is_named(subject: &Subject) {
    let (device, image, options) = (subject.open(), blobs(40, 30, 40, 10), SiftOptions::default());
    for (value, words) in [(f32::NAN, "NaN"), (-f32::NAN, "NaN"), (f32::NEG_INFINITY, "-inf"), (200.0, "white_level")] {
        let mut pixels = [0.5f32; 40 * 30];
        (pixels[7 * 40 + 39], pixels[20 * 40]) = (value, value);
        assert_error(sift(&device, &array(&pixels, 40), &options), &["(39, 7)", words]);
    }
    assert_error(sift(&device, ArrayView::new::<u8>(&[], 0, 9).unwrap(), &options), &["empty", "0x9"]);
    assert_error(
        sift(&device, &image, &SiftOptions { mask: Some(blobs(30, 40, 9, 0).view()), ..options }),
        &["30x40", "40x30"],
    );
    assert_error(sift(&device, &image, &SiftOptions { sigma: f32::NAN, ..options }), &["sigma is NaN"]);
    assert_error(sift(&device, &image, &SiftOptions { layers: 0, ..options }), &["layers is 0"]);
    assert_error(sift(&device, &image, &SiftOptions { max_features: Some(0), ..options }), &["max_features is 0"]);
    let outside = Keypoint { x: 41.0, y: 3.0, size: 2.0, ..Default::default() };
    assert_error(sift_describe(&device, &image, &[outside], &options), &["keypoint 0", "40x30"]);

    let refused = sift(&subject.open_with_limit(1_000_000), &blobs(900, 900, 10_000, 0), &options);
    assert!(
        matches!(refused, Err(Error::OutOfMemory { needed, allowed }) if needed > 1_000_000 && allowed == 1_000_000),
        "{refused:?}"
    );
}
