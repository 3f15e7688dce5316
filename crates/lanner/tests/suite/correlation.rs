use fastrand::Rng;
use lanner::{Algorithm, ArrayView, CorrelateOptions, Device, ElementType, Mode, convolve, correlate, correlate_into};
use proptest::prelude::*;
use proptest::sample::select;

use crate::Subject;
use crate::inputs::{array, assert_error, check};
use crate::sliding::{Picture, products, sample};

crate::tests![
    equals_the_definition,
    every_length_of_transform_is_right,
    long_kernels_and_tight_limits_are_right,
    convolution_turns_the_kernel,
    bad_input_is_named,
];

const MODES: [Mode; 3] = [Mode::Valid, Mode::Same, Mode::Full];
pub const ELEMENTS: [ElementType; 3] = [ElementType::U8, ElementType::U16, ElementType::F32];

fn noise(size: [usize; 2], channels: usize, element: ElementType, seed: u64) -> Picture {
    let (mut rng, least) = (Rng::with_seed(seed), if element == ElementType::F32 { -100.0 } else { 0.0 });
    Picture::new(size, channels, element, |_, _| least + 255.0 * rng.f32())
}

#[track_caller]
fn assert_right(device: &Device, image: &Picture, kernel: &Picture, options: CorrelateOptions, flips: bool) {
    let result = if flips { convolve } else { correlate }(device, &image.array(), &kernel.array(), &options).unwrap();
    let (view, values) = (result.view(), result.values::<f32>().unwrap());
    assert_eq!([view.width(), view.height()], options.mode.output_size(image.size, kernel.size).unwrap());
    assert_eq!(view.channels(), image.channels);
    let lead = kernel.size.map(|side| [0, side / 2, side - 1][options.mode as usize] as isize);
    let area = (kernel.size[0] * kernel.size[1]) as f64;
    let tolerance = 2e-6 * image.peak() * kernel.norm() * area.sqrt();
    for place in sample(values.len(), (3e6 / area) as usize) {
        let (x, y) = (place / image.channels % view.width(), place / image.channels / view.width());
        let expected =
            products(image, kernel, [x as isize - lead[0], y as isize - lead[1]], place % image.channels, flips);
        assert!(
            (f64::from(values[place]) - expected).abs() <= tolerance,
            "({x}, {y}): {} is not {expected}, {options:?}",
            values[place]
        );
    }
}

fn equals_the_definition(subject: &Subject) {
    let device = subject.open();
    let side = || prop_oneof![1..4usize, 4..70usize, 62..140usize];
    let sizes = ([side(), side()], [1..30usize, 1..30usize], select(&[1, 1, 2, 3, 4][..]));
    let options = (
        select(&MODES[..]),
        select(&[Algorithm::Auto, Algorithm::Direct, Algorithm::Fft, Algorithm::Tiles([32, 40])][..]),
    );
    let cases = (sizes, options, [select(&ELEMENTS[..]), select(&ELEMENTS[..])], any::<bool>(), any::<u64>());
    check(40, cases, |((size, kernel, channels), (mode, algorithm), [of_image, of_kernel], flips, seed)| {
        let kernel = [0, 1].map(|axis| if mode == Mode::Valid { kernel[axis].min(size[axis]) } else { kernel[axis] });
        let (image, kernel) = (noise(size, channels, of_image, seed), noise(kernel, 1, of_kernel, !seed));
        assert_right(&device, &image, &kernel, CorrelateOptions { mode, algorithm }, flips);
    });
}

fn every_length_of_transform_is_right(subject: &Subject) {
    let (device, kernel) = (subject.open(), noise([3, 3], 1, ElementType::F32, 1));
    for bits in 3..=11 {
        for [width, height] in [[1 << bits, 8], [8, 1 << bits]] {
            let image = noise([width + 9, height + 9], 1, ElementType::F32, bits);
            assert_right(
                &device,
                &image,
                &kernel,
                CorrelateOptions { mode: Mode::Same, algorithm: Algorithm::Tiles([width, height]) },
                false,
            );
        }
    }
}

fn long_kernels_and_tight_limits_are_right(subject: &Subject) {
    let device = subject.open();
    for (size, kernel) in [([9000, 2], [4100, 1]), ([3, 5000], [2, 2500])] {
        let (image, kernel) = (noise(size, 1, ElementType::F32, 1), noise(kernel, 1, ElementType::F32, 2));
        assert_right(&device, &image, &kernel, CorrelateOptions { mode: Mode::Full, algorithm: Algorithm::Fft }, true);
    }
    let tight = subject.open_with_limit(1_000_000);
    let (image, kernel) = (noise([700, 330], 2, ElementType::F32, 3), noise([9, 6], 1, ElementType::F32, 4));
    for algorithm in [Algorithm::Direct, Algorithm::Tiles([64, 64]), Algorithm::Fft] {
        let options = CorrelateOptions { mode: Mode::Same, algorithm };
        assert_right(&tight, &image, &kernel, options, false);
        if algorithm != Algorithm::Fft {
            let (whole, mut parts) = (
                correlate(&device, &device.upload(&image.array()).unwrap(), &kernel.array(), &options).unwrap(),
                vec![f32::NAN; 700 * 330 * 2],
            );
            correlate_into(&tight, &image.array(), &kernel.array(), &options, &mut parts).unwrap();
            assert!(whole.values::<f32>().unwrap() == parts, "{algorithm:?}");
        }
    }
    assert!(tight.stats().peak_bytes <= 1_000_000);
}

fn convolution_turns_the_kernel(subject: &Subject) {
    let (device, image, kernel) = (subject.open(), array(&[1u8, 2, 3, 4, 5, 6, 7, 8, 9], 3), array(&[1u8, 0, 0, 0], 2));
    for algorithm in [Algorithm::Direct, Algorithm::Fft] {
        let options = CorrelateOptions { algorithm, ..Default::default() };
        let results = [correlate(&device, &image, &kernel, &options), convolve(&device, &image, &kernel, &options)];
        for (result, expected) in results.into_iter().zip([[1.0, 2.0, 4.0, 5.0], [5.0, 6.0, 8.0, 9.0]]) {
            assert!(
                result
                    .unwrap()
                    .values::<f32>()
                    .unwrap()
                    .iter()
                    .zip(expected)
                    .all(|(value, expected)| (value - expected).abs() < 1e-5)
            );
        }
    }
}

fn bad_input_is_named(subject: &Subject) {
    let (device, mut floats, kernel) = (subject.open(), vec![1f32; 90 * 70], array(&[1f32; 6], 3));
    for (value, words) in [(f32::NAN, "is NaN"), (f32::NEG_INFINITY, "is -inf"), (3e20, "within ±1e14")] {
        floats[90 * 70 - 1] = value;
        for algorithm in [Algorithm::Direct, Algorithm::Fft] {
            let options = CorrelateOptions { algorithm, ..Default::default() };
            assert_error(correlate(&device, &array(&floats, 90), &kernel, &options), &["image", "(89, 69)", words]);
        }
        assert_error(
            correlate(&device, &kernel, &array(&floats, 90), &Default::default()),
            &["kernel", "(89, 69)", words],
        );
    }
    let tall = array(&[1f32; 6], 2);
    assert_error(correlate(&device, &kernel, &tall, &Default::default()), &["2x3", "3x2"]);
    assert_error(correlate(&device, &kernel, &array::<f32>(&[], 2), &Default::default()), &["2x0", "3x2", "empty"]);
    assert_error(
        correlate(&device, &kernel, ArrayView::strided(&[0u8; 3], 1, 1, 3, 3).unwrap(), &Default::default()),
        &["3 channels"],
    );
    assert_error(
        correlate_into(&device, &kernel, &kernel, &Default::default(), &mut [0.0; 2]),
        &["1 values", "room for 2"],
    );
    let options = CorrelateOptions { algorithm: Algorithm::Tiles([2, 8]), ..Default::default() };
    assert_error(correlate(&device, &kernel, &kernel, &options), &["2x8", "3x2"]);
}
