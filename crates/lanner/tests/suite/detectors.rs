//! What all detectors promise alike. Python's tests hold each to its definition. SURF takes part if it is built.

use std::ops::ControlFlow;

use lanner::{
    Array, ArrayView, Detector, Device, Error, Features, Keypoint, OrbOptions, OrbScore, SiftOptions, SurfOptions,
};
use proptest::sample::select;

use crate::Subject;
use crate::inputs::{array, assert_error, assert_identical, assert_rows, blobs, check, random_rows};

crate::tests![
    orb_is_the_same_on_every_device,
    tiles_change_nothing,
    tiles_take_any_pixels_from_anywhere,
    a_crowded_tile_loses_nothing,
    a_larger_image_leaves_no_trace,
    given_keypoints_get_their_rows_again,
    masks_apply_before_the_limit,
    spreading_reaches_faint_parts,
    pixel_types_and_batches_agree,
    small_images_and_bad_options,
];

/// Few octaves and levels keep the margins of tiles small.
fn detectors(limit: Option<usize>, mask: Option<ArrayView>, spread: bool) -> Vec<Detector> {
    let mut all = vec![
        Detector::Orb(OrbOptions {
            max_features: limit.unwrap_or(usize::MAX),
            mask,
            spread,
            levels: 4,
            ..Default::default()
        }),
        Detector::Surf(SurfOptions { max_features: limit, mask, spread, octaves: 2, ..Default::default() }),
        Detector::Sift(SiftOptions { max_features: limit, mask, spread, ..Default::default() }),
    ];
    all.retain(|detector| cfg!(feature = "surf") || !matches!(detector, Detector::Surf(_)));
    all
}

fn orb_is_the_same_on_every_device(subject: &Subject) {
    let (device, plain, total) = (subject.open(), Device::new("cpu").unwrap(), std::cell::Cell::new(0));
    let pyramids = (1.05..2.1f32, 1..7usize, 0..2usize, select(&[0, 9, 31usize]), select(&[3, 20, 60u8]));
    let descriptors = (2..5usize, select(&[OrbScore::Harris, OrbScore::Fast]), select(&[5, 20, 31, 95usize]));
    check(16, (pyramids, descriptors, 9..300usize, 9..200usize, 1..900usize), |case| {
        let (
            (scale_factor, levels, first, edge_threshold, fast_threshold),
            (wta_k, score, patch_size),
            width,
            height,
            max_features,
        ) = case;
        let first_level = first.min(levels - 1);
        let options = OrbOptions {
            max_features,
            scale_factor,
            levels,
            edge_threshold,
            first_level,
            wta_k,
            score,
            patch_size,
            fast_threshold,
            ..Default::default()
        };
        let image = if max_features % 3 == 0 { random_rows(height, width, 1) } else { blobs(width, height, 12, 1) };
        let [found, expected] = [&device, &plain].map(|device| lanner::orb(device, &image, &options).unwrap());
        assert_identical(&found, &expected);
        assert!(found.len() <= max_features);
        total.set(total.get() + found.len());
    });
    assert!(total.get() > 1000, "{total:?}");
}

fn tiles_change_nothing(subject: &Subject) {
    let (roomy, image) = (subject.open(), blobs(1150, 560, 150, 2));
    let mask = array(&(0..1150 * 560).map(|at| u8::from(at % 1150 % 90 < 60)).collect::<Vec<_>>(), 1150);
    for (limit, mask, spread) in [(None, None, false), (Some(700), None, false), (Some(300), Some(mask.view()), true)] {
        for detector in
            detectors(limit, mask, spread).into_iter().filter(|detector| !matches!(detector, Detector::Sift(_)))
        {
            let bytes = if subject.is_gpu() { 2_000_000 } else { 1_000_000 };
            let (tight, expected) = (subject.open_with_limit(bytes), detector.detect(&roomy, &image).unwrap());
            let found = detector.detect(&tight, &image).unwrap();
            assert_identical(&found, &expected);
            assert_eq!(found.laplacians(), expected.laplacians());
            assert!(found.len() >= limit.unwrap_or(1000) / 2 && tight.stats().peak_bytes <= bytes);
            if limit.is_none() {
                assert_identical(&detector.describe(&tight, &image, expected.keypoints().unwrap()).unwrap(), &expected);
            }
        }
    }
}

/// Also, memory does not depend on which side is long.
fn tiles_take_any_pixels_from_anywhere(subject: &Subject) {
    let (roomy, length) = (subject.open(), if subject.is_software { 3001 } else { 15_001 });
    for (width, height) in [(length, 141), (141, length)] {
        let planes = [1, 2, 3].map(|seed| blobs(width, height, 300, seed));
        let value = |index: usize| f32::from(planes[index % 3].values::<u8>().unwrap()[index / 3]);
        let values: Vec<_> = (0..3 * width * height).map(|index| value(index) / 250.0).collect();
        let colour = ArrayView::strided(&values, width, height, 3, 3 * width).unwrap();
        let bytes = if subject.is_gpu() { 6_000_000 + width * height } else { 2_500_000 };
        let (tight, on_cpu) = (subject.open_with_limit(bytes), Device::new("cpu").unwrap());
        let resident = tight.upload(&planes[0]).unwrap();
        for detector in detectors(Some(400), Some(planes[1].view()), false) {
            for image in [colour, resident.view()] {
                let found = detector.detect(&tight, image).unwrap();
                let other = if matches!(detector, Detector::Orb(_)) { &on_cpu } else { &roomy };
                assert_identical(&found, &detector.detect(other, image).unwrap());
                assert!(found.len() > 100 && tight.stats().peak_bytes <= bytes, "{}", found.len());
            }
        }
        for (detector, image) in detectors(None, None, false).into_iter().zip(&planes) {
            let all = detector.detect(&roomy, image).unwrap();
            let rows = (0..all.len()).rev().step_by(7);
            let given: Vec<_> = rows.clone().map(|row| all.keypoints().unwrap()[row]).collect();
            assert_rows(&detector.describe(&tight, image, &given).unwrap(), &all, rows);
        }
        let mut spoilt = values.clone();
        spoilt[values.len() - 2] = f32::NAN;
        for detector in detectors(None, None, false) {
            let refused = detector.detect(&tight, ArrayView::strided(&spoilt, width, height, 3, 3 * width).unwrap());
            assert_error(refused, &[&format!("({}, {}) is NaN", width - 1, height - 1)]);
        }
    }
}

/// The last tiles have more features than a first plan has room for, and all of them tie.
fn a_crowded_tile_loses_nothing(subject: &Subject) {
    let (width, smooth) = (2400, blobs(2400, 120, 400, 4));
    let dot = |x: usize, y: usize| [40, 120, 250, 120, 40, 0][x % 6].min([40, 120, 250, 120, 40, 0][y % 6]);
    let pixel = |(at, &own): (usize, &u8)| if at % width < 1700 { own } else { dot(at % width, at / width) };
    let image = array(&smooth.values::<u8>().unwrap().iter().enumerate().map(pixel).collect::<Vec<_>>(), width);
    let (roomy, tight) =
        (subject.open(), subject.open_with_limit(if subject.is_gpu() { 6_000_000 } else { 2_500_000 }));
    let limits = [Some(300), None].into_iter().skip(subject.is_software.into());
    for detector in limits.flat_map(|limit| detectors(limit, None, false)) {
        let found = detector.detect(&tight, &image).unwrap();
        assert!(found.len() >= 200);
        assert_identical(&found, &detector.detect(&roomy, &image).unwrap());
    }
}

/// Noise has more features than a first plan has room for.
fn a_larger_image_leaves_no_trace(subject: &Subject) {
    let (device, a, b) = (subject.open(), blobs(150, 130, 20, 3), random_rows(560, 601, 4));
    for detector in detectors(None, None, false) {
        let first = detector.detect(&device, &a).unwrap();
        assert!(first.len() > 20 && detector.detect(&device, &b).unwrap().len() > first.len());
        assert_identical(&detector.detect(&device, &a).unwrap(), &first);
    }
}

fn given_keypoints_get_their_rows_again(subject: &Subject) {
    let (device, image) = (subject.open(), blobs(180, 150, 20, 5));
    for detector in detectors(None, None, false) {
        let all = detector.detect(&device, &image).unwrap();
        let rows: Vec<_> = (0..all.len()).rev().step_by(3).collect();
        let given: Vec<_> = rows.iter().map(|&row| all.keypoints().unwrap()[row]).collect();
        assert_rows(&detector.describe(&device, &image, &given).unwrap(), &all, rows);
        // At the corners, of any size and angle, and more of them than were foreseen.
        let extreme = |index: usize| {
            let ([x, y], size) =
                ([[-0.5, -0.5], [180.0, 150.0], [0.0, 149.0]][index % 3], [0.001, 30.0, 500.0, 1e7][index % 4]);
            Keypoint { x, y, size, angle: index as f32 * -77.0, response: 0.0 }
        };
        let given: Vec<_> = (0..if subject.is_software { 24 } else { 3000 }).map(extreme).collect();
        let described = detector.describe(&device, &image, &given).unwrap();
        assert_eq!(described.keypoints().unwrap(), given);
        assert!(described.descriptors().values::<f32>().unwrap_or_default().iter().all(|value| value.abs() <= 1.0));
    }
}

fn masks_apply_before_the_limit(subject: &Subject) {
    let (device, image) = (subject.open(), blobs(260, 200, 15, 6));
    let mask = array(&(0..260 * 200).map(|at| u8::from(at % 260 < 130)).collect::<Vec<_>>(), 260);
    let masked = |limit| {
        detectors(limit, Some(mask.view()), false).into_iter().map(|detector| detector.detect(&device, &image).unwrap())
    };
    for ((whole, half), few) in detectors(None, None, false).into_iter().zip(masked(None)).zip(masked(Some(20))) {
        let whole = whole.detect(&device, &image).unwrap();
        assert_rows(&half, &whole, (0..whole.len()).filter(|&row| whole.keypoints().unwrap()[row].x < 129.5));
        assert!(
            few.len() == 20
                && few.keypoints().unwrap().iter().all(|keypoint| half.keypoints().unwrap().contains(keypoint))
        );
    }
}

fn spreading_reaches_faint_parts(subject: &Subject) {
    let (device, image) = (subject.open(), blobs(400, 220, 10, 7));
    let fade = |(at, &value): (usize, &u8)| if at % 400 < 200 { value } else { value / 2 + 64 };
    let image = array(&image.values::<u8>().unwrap().iter().enumerate().map(fade).collect::<Vec<_>>(), 400);
    for (plain, spread) in detectors(Some(60), None, false).into_iter().zip(detectors(Some(60), None, true)) {
        let [plain, spread] = [plain, spread].map(|detector| detector.detect(&device, &image).unwrap());
        let faint =
            |features: &Features| features.keypoints().unwrap().iter().filter(|keypoint| keypoint.x > 200.0).count();
        assert!(
            spread.len() == 60 && faint(&plain) < 10 && faint(&spread) > 20,
            "{} {}",
            faint(&plain),
            faint(&spread)
        );
    }
}

fn pixel_types_and_batches_agree(subject: &Subject) {
    let (device, gray) = (subject.open(), blobs(140, 120, 15, 8));
    let values = gray.values::<u8>().unwrap();
    let colour: Vec<u8> = values.iter().flat_map(|&value| [value; 3]).collect();
    let colour = ArrayView::strided(&colour, 140, 120, 3, 420).unwrap();
    let images = [
        array(&values.iter().map(|&value| u16::from(value) * 257).collect::<Vec<_>>(), 140),
        array(&values.iter().map(|&value| f32::from(value) / 255.0).collect::<Vec<_>>(), 140),
        colour.to_array().unwrap(),
        device.upload(colour).unwrap(),
        blobs(90, 170, 15, 9),
    ];
    let (views, bright) = (images.each_ref().map(Array::view), array(&[9f32], 1));
    for detector in detectors(Some(50), None, false) {
        let (expected, batch) =
            (detector.detect(&device, &gray).unwrap(), detector.detect_batch(&device, &views).unwrap());
        batch
            .iter()
            .zip(views)
            .for_each(|(found, image)| assert_identical(found, &detector.detect(&device, image).unwrap()));
        if !matches!(detector, Detector::Sift(_)) {
            batch[..4].iter().for_each(|found| assert_identical(found, &expected));
        }
        assert_error(
            detector.detect_batch(&device, &[views[0], bright.view(), bright.view()]),
            &["image 1", "(0, 0) is 9"],
        );
        assert!(matches!(
            detector.detect_batch(&device.with_monitor(|_| ControlFlow::Break(())), &views),
            Err(Error::Cancelled)
        ));
    }
}

fn small_images_and_bad_options(subject: &Subject) {
    let (device, image) = (subject.open(), random_rows(40, 40, 1));
    for (detector, (width, height)) in
        detectors(None, None, false).iter().flat_map(|one| [(one, (1, 1)), (one, (3, 500)), (one, (500, 3))])
    {
        assert!(detector.detect(&device, &random_rows(height, width, 1)).unwrap().is_empty());
    }
    detectors(None, None, true)[1..]
        .iter()
        .for_each(|detector| assert_error(detector.detect(&device, &image), &["spread", "max_features"]));
    let (orb, surf) = (OrbOptions::default(), SurfOptions::default());
    for (options, words) in [
        (OrbOptions { max_features: 0, ..orb }, "max_features is 0"),
        (OrbOptions { scale_factor: f32::NAN, ..orb }, "scale_factor is NaN"),
        (OrbOptions { levels: 0, ..orb }, "levels is 0"),
        (OrbOptions { first_level: 5, scale_factor: 2.0, ..orb }, "32 times"),
        (OrbOptions { wta_k: 5, ..orb }, "wta_k is 5"),
        (OrbOptions { patch_size: 96, ..orb }, "patch_size is 96"),
    ] {
        assert_error(lanner::orb(&device, &image, &options), &[words]);
    }
    for (options, words) in [
        (SurfOptions { hessian_threshold: -1.0, ..surf }, "is -1"),
        (SurfOptions { octaves: 7, ..surf }, "octaves is 7"),
    ] {
        assert_error(
            lanner::surf(&device, &image, &options),
            &[if cfg!(feature = "surf") { words } else { "--features surf" }],
        );
    }
}
