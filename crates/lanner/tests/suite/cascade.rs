use std::ops::ControlFlow;

use lanner::{Array, ArrayView, Cascade, Color, DetectOptions, Detection, Error, imread};
use proptest::sample::select;
use rayon::prelude::*;

use crate::Subject;
use crate::cascade_reference::{Kind, Node, Plain};
use crate::inputs::{array, assert_error, blobs, check, random_rows};

crate::tests![
    equals_the_definition,
    large_windows_equal_the_definition,
    skips_carry_across_tiles,
    contrast_has_the_bits_of_float64,
    finds_the_astronaut_in_any_pixel_type,
    limits_and_batches_change_nothing,
    threads_share_a_cascade_under_a_tight_limit,
    bad_options_are_named,
];

fn ungrouped(scale_factor: f64) -> DetectOptions {
    DetectOptions { scale_factor, min_neighbors: 0, ..Default::default() }
}

fn astronaut(color: Color) -> Array {
    imread(concat!(env!("CARGO_MANIFEST_DIR"), "/../../samples/photos/astronaut.png"), color).unwrap()
}

/// Gives how many objects there are.
#[track_caller]
fn assert_as_defined(subject: &Subject, plain: &Plain, image: &Array, options: &DetectOptions) -> usize {
    let found = Cascade::from_xml(&plain.xml()).unwrap().detect(&subject.open(), image, options).unwrap();
    let expected = plain.detect(image.values().unwrap(), image.view().width(), options);
    found.iter().zip(&expected).for_each(|(found, expected)| assert_eq!(found, expected));
    assert_eq!(found.len(), expected.len());
    found.len()
}

fn equals_the_definition(subject: &Subject) {
    let cascades =
        (select(&[Kind::Upright, Kind::Tilted, Kind::Lbp]), [3..14usize, 3..14], 1..12usize, select(&[1usize, 4]));
    let total = std::cell::Cell::new(0);
    let inputs = (1..170usize, 1..90usize, 1.1..2.2f64, 0..3usize, 0..1000u64);
    check(
        24,
        (cascades, inputs),
        |((kind, window, stages, nodes), (width, height, scale_factor, min_neighbors, seed))| {
            let options = DetectOptions { min_neighbors, ..ungrouped(scale_factor) };
            let plain = Plain::random(kind, window, stages, nodes, seed);
            total.set(total.get() + assert_as_defined(subject, &plain, &blobs(width, height, 25, seed), &options));
        },
    );
    assert!(total.get() > 2000, "{total:?}");
}

fn large_windows_equal_the_definition(subject: &Subject) {
    for (kind, window) in
        [(Kind::Tilted, [128, 128]), (Kind::Upright, [512, 5]), (Kind::Lbp, [90, 110]), (Kind::Tilted, [60, 20])]
    {
        let image = blobs(window[0] + 70, window[1] + 9, 25, 1);
        assert!(assert_as_defined(subject, &Plain::random(kind, window, 2, 1, 3), &image, &ungrouped(2.0)) > 0);
    }
}

/// A stump on the window's first pixel, which the contrast leaves out.
fn stump(threshold: f32, leaves: [f32; 2]) -> (Vec<Node>, Vec<f32>) {
    (
        vec![Node { children: [0, -1], boxes: vec![([0, 0, 1, 1], 1.0)], is_tilted: false, threshold, set: None }],
        leaves.into(),
    )
}

/// Nearly all windows are rejected, in series far longer than a tile. Then nearly all pass, and overflow any list.
fn skips_carry_across_tiles(subject: &Subject) {
    let noise = random_rows(40, 1500, 1);
    let pixels: Vec<u8> =
        noise.values::<u8>().unwrap().iter().map(|&value| if value > 1 { value } else { 0 }).collect();
    for (leaves, least) in [([1.0, -1.0], 30), ([-1.0, 1.0], 10_000)] {
        let plain =
            Plain { window: [5, 5], stages: vec![(vec![stump(1e-9, leaves)], 0.0), (vec![stump(0.0, [1.0; 2])], 0.0)] };
        assert!(assert_as_defined(subject, &plain, &array(&pixels, 1500), &ungrouped(2.0)) > least);
    }
}

/// A window whose first pixel is 1, and whose inside has this `area * squares - sum²`.
fn window_with(radicand: u64) -> Option<([usize; 2], Vec<u8>)> {
    let choices =
        (20..126u64).flat_map(|side| (120 * side * side..136 * side * side).map(move |sum| (side, side * side, sum)));
    let mut choices = choices.filter(|&(_, area, _)| (400 * area * area..9000 * area * area).contains(&radicand));
    let (side, area, sum) = choices.find(|&(_, area, sum)| (radicand + sum * sum) % (2 * area) == sum % 2 * area)?;
    let mut inside: Vec<u64> = (0..area).map(|index| (sum + index) / area).collect();
    let mut missing = (radicand + sum * sum) / area - inside.iter().map(|value| value * value).sum::<u64>();
    for [a, b] in inside.as_chunks_mut().0.iter_mut().filter(|[a, b]| a == b) {
        let spread = (missing / 2).isqrt().min(110);
        (*a, *b, missing) = (*a + spread, *b - spread, missing - 2 * spread * spread);
    }
    assert_eq!(missing, 0);
    let (side, mut pixels) = (side as usize, vec![1; (side as usize + 2).pow(2)]);
    inside
        .iter()
        .enumerate()
        .for_each(|(at, &value)| pixels[(at / side + 1) * (side + 2) + at % side + 1] = value as u8);
    Some(([side + 2; 2], pixels))
}

/// The radicands are those whose inverse root is nearest to halfway between two floats, where rounding twice shows.
fn contrast_has_the_bits_of_float64(subject: &Subject) {
    let device = subject.open();
    for (exponent, closeness) in [(-38, 1e-13), (-39, 1e-14), (-41, 2e-16), (-43, 1e-17)] {
        let radicands =
            ((1u32 << 24) + 1..1 << 25).step_by(2).map(|odd| (f64::from(odd) * 2f64.powi(exponent - 1)).powi(-2));
        let hard = radicands.filter(|radicand| (radicand - radicand.round()).abs() < closeness * radicand);
        let windows: Vec<_> = hard
            .filter_map(|radicand| Some((radicand.round(), window_with(radicand.round() as u64)?)))
            .take(8)
            .collect();
        assert!(!windows.is_empty());
        for (radicand, (window, pixels)) in windows {
            let factor = (1.0 / radicand.sqrt()) as f32;
            let trees = vec![stump(factor, [0.0, 1.0]), stump(factor.next_up(), [2.0, 0.0])];
            let cascade = Cascade::from_xml(&Plain { window, stages: vec![(trees, 0.0)] }.xml()).unwrap();
            let found = cascade.detect(&device, &array(&pixels, window[0]), &ungrouped(2.0)).unwrap();
            assert_eq!(found[0].confidence, 3.0, "{radicand}");
        }
    }
}

fn finds_the_astronaut_in_any_pixel_type(subject: &Subject) {
    let (device, cascade, gray) = (subject.open(), Cascade::new("face").unwrap(), astronaut(Color::Gray));
    let options = DetectOptions { min_size: Some([60, 60]), ..Default::default() };
    let expected = cascade.detect(&device, &gray, &options).unwrap();
    assert!(matches!(expected[..], [Detection { x: 177, y: 66, width: 95, height: 95, .. }, ..]), "{expected:?}");
    let values = gray.values::<u8>().unwrap().iter();
    let deep = array(&values.clone().map(|&value| u16::from(value) * 257).collect::<Vec<_>>(), 512);
    let floats = array(&values.map(|&value| f32::from(value) / 255.0).collect::<Vec<_>>(), 512);
    for image in [deep, floats, device.upload(&astronaut(Color::Rgb)).unwrap(), astronaut(Color::Rgb)] {
        assert_eq!(cascade.detect(&device, &image, &options).unwrap(), expected);
    }
    let all = cascade.detect(&device, &gray, &DetectOptions { min_neighbors: 0, ..options }).unwrap();
    let largest =
        cascade.detect(&device, &gray, &DetectOptions { min_neighbors: 0, largest_only: true, ..options }).unwrap();
    let width = all.iter().map(|window| window.width).max().unwrap();
    assert_eq!(largest, [*all.iter().find(|window| window.width == width).unwrap()]);
}

fn limits_and_batches_change_nothing(subject: &Subject) {
    let cascade = Cascade::from_xml(&Plain::random(Kind::Lbp, [9, 12], 9, 1, 5).xml()).unwrap();
    let (roomy, tight, options) = (subject.open(), subject.open_with_limit(1_000_000), ungrouped(2.5));
    let images = [(1500, 700), (8, 300), (40, 30), (20_000, 14), (14, 20_000)]
        .map(|(width, height)| random_rows(height, width, 2));
    let expected: Vec<_> = images.iter().map(|image| cascade.detect(&roomy, image, &options).unwrap()).collect();
    assert!(expected[0].len() > 100 && expected[1].is_empty());
    for device in [&roomy, &tight] {
        assert!(cascade.detect_batch(device, &images.each_ref().map(Array::view), &options).unwrap() == expected);
    }
    assert!(tight.stats().peak_bytes <= 1_000_000);
    let impatient =
        tight.with_monitor(
            |progress| if progress.fraction > 0.0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) },
        );
    assert!(matches!(cascade.detect(&impatient, &images[0], &options), Err(Error::Cancelled)));
}

/// The threads are rayon's, which run other tasks if a call lets them while it holds memory.
fn threads_share_a_cascade_under_a_tight_limit(subject: &Subject) {
    let (serial, shared, cascade) = (subject.open(), subject.open_with_limit(1_000_000), Cascade::new("eye").unwrap());
    let (photo, options) = (astronaut(Color::Gray), ungrouped(1.2));
    let crop = |index: usize| {
        ArrayView::strided(&photo.values::<u8>().unwrap()[70 * 512 + 170..], 60 + 9 * index, 110 - 5 * index, 1, 512)
            .unwrap()
    };
    let expected: Vec<_> = (0..8).map(|index| cascade.detect(&serial, crop(index), &options).unwrap()).collect();
    assert!(expected.iter().all(|windows| !windows.is_empty()));
    rayon::ThreadPoolBuilder::new().num_threads(8).build().unwrap().install(|| {
        (0..if subject.is_software { 24 } else { 400 }).into_par_iter().with_max_len(1).for_each(|call| {
            assert_eq!(cascade.detect(&shared, crop(call % 8), &options).unwrap(), expected[call % 8]);
        });
    });
    assert!(shared.stats().peak_bytes <= 1_000_000);
}

fn bad_options_are_named(subject: &Subject) {
    let (device, cascade, image) = (subject.open(), Cascade::new("eye").unwrap(), random_rows(30, 30, 1));
    let detect = |options| cascade.detect(&device, &image, &options);
    for scale_factor in [1.0, 0.5, f64::NAN, f64::INFINITY] {
        assert_error(detect(ungrouped(scale_factor)), &["scale_factor is", "1.001"]);
    }
    assert_error(
        detect(DetectOptions { min_size: Some([50, 9]), max_size: Some([40, 40]), ..Default::default() }),
        &["50x9", "40x40"],
    );
    assert_error(detect(DetectOptions { white_level: Some(0.0), ..Default::default() }), &["white_level is 0"]);
    let (bright, wide) = (array(&[0.5f32, 200.0], 2), random_rows(1, 5_000_000, 1));
    assert_error(
        cascade.detect_batch(&device, &[image.view(), bright.view()], &Default::default()),
        &["image 1", "(1, 0) is 200"],
    );
    assert_error(cascade.detect(&device, &wide, &Default::default()), &["5000000x1", "2^22"]);
    assert_eq!(cascade.detect(&device, ArrayView::new::<u8>(&[], 0, 9).unwrap(), &Default::default()).unwrap(), []);
}
