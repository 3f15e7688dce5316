use fastrand::Rng;
use lanner::ElementType::{F32, U8, U16};
use lanner::{
    Algorithm, Device, DeviceOptions, ElementType, Error, Location, Method, Template, TemplateOptions, match_template,
};
use proptest::prelude::*;
use proptest::sample::select;

use crate::Subject;
use crate::correlation::ELEMENTS;
use crate::inputs::{array, assert_error, check};
use crate::sliding::{METHODS, Picture, sample, score};

crate::tests![
    equals_the_definition,
    small_templates_of_bytes_are_exact,
    faint_windows_beside_strong_edges_are_accurate,
    bright_faint_and_tiny_values_are_accurate,
    flat_and_black_windows_score_no_match,
    large_templates_are_right,
    any_limit_gives_the_same_scores_and_best,
    the_threads_of_a_call_change_nothing,
    a_template_serves_many_threads_and_sizes,
    bad_input_is_named,
];

const ALGORITHMS: [Algorithm; 3] = [Algorithm::Auto, Algorithm::Direct, Algorithm::Fft];

fn white(element: ElementType) -> f32 {
    match element {
        U8 => 255.0,
        U16 => 65535.0,
        _ => 1.0,
    }
}

/// Waves with noise, so that windows resemble each other.
fn scene(size: [usize; 2], channels: usize, element: ElementType, seed: u64) -> Picture {
    let mut rng = Rng::with_seed(seed);
    Picture::new(size, channels, element, |x, y| {
        white(element) * (0.4 + 0.2 * (x as f32 / 9.0).sin() + 0.2 * (y as f32 / 5.0).cos() + 0.2 * rng.f32())
    })
}

fn mask_of(size: [usize; 2], channels: usize, element: ElementType, seed: u64) -> Picture {
    let mut rng = Rng::with_seed(seed);
    Picture::new(size, channels, element, |x, y| if x + y > 0 && rng.f32() < 0.3 { 0.0 } else { 1.0 + 2.0 * rng.f32() })
}

/// Checks the scores against the definition, and the best against the scores. `grey` is one grey level.
#[track_caller]
fn assert_right(
    device: &Device,
    image: &Picture,
    template: &Picture,
    mask: Option<&Picture>,
    method: Method,
    algorithm: Algorithm,
    grey: f64,
) -> Vec<f32> {
    let (pixels, weights) = (image.array(), mask.map(Picture::array));
    let prepared = Template::new(
        &template.array(),
        &TemplateOptions { method, mask: weights.as_ref().map(Into::into), algorithm },
    )
    .unwrap();
    let scores = prepared.scores(device, &pixels).unwrap().values::<f32>().unwrap().to_vec();
    let [width, height] = prepared.output_size(image.size).unwrap();
    assert_eq!(scores.len(), width * height);

    let area = template.size[0] * template.size[1] * template.channels;
    let magnitude = (image.peak().max(template.peak()) * mask.map_or(1.0, Picture::peak)).powi(2) * area as f64;
    let (is_normed, is_difference) =
        (format!("{method:?}").ends_with("Normed"), format!("{method:?}").starts_with("Sqdiff"));
    let range = if is_difference {
        0.0..=f32::MAX
    } else if is_normed {
        -1.0..=1.0
    } else {
        f32::MIN..=f32::MAX
    };
    assert!(scores.iter().all(|score| range.contains(score)), "{method:?}, {algorithm:?}");
    for place in sample(scores.len(), 3_000_000 / area) {
        let (expected, deviation) = score(image, template, mask, method, [place % width, place / width]);
        let tolerance = match deviation {
            _ if !is_normed => 1e-6 * magnitude,
            0.0 => 0.0,
            _ if deviation >= grey / 2.0 => 1e-4 * expected.abs().max(1.0),
            _ => continue,
        };
        let (error, element) = ((f64::from(scores[place]) - expected).abs(), image.element);
        assert!(
            error <= tolerance,
            "{place} of {width}: {expected} is off by {error:e}; deviation {deviation}, {element}, {method:?}, {algorithm:?}, masked {}",
            mask.is_some()
        );
    }

    let sign = if is_difference { 1.0 } else { -1.0 };
    let best = (0..scores.len()).min_by(|&a, &b| (sign * scores[a]).partial_cmp(&(sign * scores[b])).unwrap()).unwrap();
    assert_eq!(
        prepared.best(device, &pixels).unwrap(),
        Location { x: best % width, y: best / width, score: scores[best] }
    );
    scores
}

fn equals_the_definition(subject: &Subject) {
    let device = subject.open();
    let side = || prop_oneof![0..3usize, 3..70usize, 120..140usize];
    let sizes = ([side(), side()], [1..36usize, 1..30usize], select(&[1, 1, 2, 3, 4][..]));
    let options = (
        select(&METHODS[..]),
        select(&ALGORITHMS[..]),
        proptest::option::weighted(0.4, (select(&[U8, F32][..]), any::<bool>())),
    );
    check(
        64,
        (sizes, options, select(&ELEMENTS[..]), any::<u64>()),
        |((extra, size, channels), (method, algorithm, mask), element, seed)| {
            let image = scene([size[0] + extra[0], size[1] + extra[1]], channels, element, seed);
            let mask = mask.map(|(element, has_all)| mask_of(size, if has_all { channels } else { 1 }, element, seed));
            let grey = f64::from(white(element) / 255.0).min(1.0);
            assert_right(
                &device,
                &image,
                &scene(size, channels, element, !seed),
                mask.as_ref(),
                method,
                algorithm,
                grey,
            );
        },
    );
}

fn small_templates_of_bytes_are_exact(subject: &Subject) {
    let device = subject.open();
    for (size, algorithm) in [
        ([1, 1], Algorithm::Auto),
        ([16, 16], Algorithm::Auto),
        ([18, 5], Algorithm::Auto),
        ([83, 3], Algorithm::Direct),
        ([2, 99], Algorithm::Direct),
        ([128, 128], Algorithm::Direct),
    ] {
        let image = scene([size[0] + 131, size[1] + if size[0] > 100 { 2 } else { 34 }], 1, U8, 1);
        let (template, options) =
            (image.crop([7, 1], size), |method| TemplateOptions { method, algorithm, mask: None });
        for method in [Method::Sqdiff, Method::Ccorr] {
            let scores = match_template(&device, &image.array(), &template.array(), &options(method)).unwrap();
            let scores = scores.values::<f32>().unwrap();
            for place in sample(scores.len(), 3_000_000 / (size[0] * size[1])) {
                assert_eq!(
                    scores[place],
                    score(&image, &template, None, method, [place % 132, place / 132]).0 as f32,
                    "{size:?} at {place}"
                );
            }
        }
        assert_right(&device, &image, &template, None, Method::CcoeffNormed, algorithm, 1.0);
    }
}

/// The worst case for the FFT: windows of half a grey level, in tiles that span the whole range.
fn faint_windows_beside_strong_edges_are_accurate(subject: &Subject) {
    let device = subject.open();
    for (element, top, grey) in [(U8, 255.0, 1.0), (U16, 65535.0, 1.0), (F32, 1.0, 1.0 / 255.0), (F32, 65535.0, 1.0)] {
        let mut rng = Rng::with_seed(2);
        let image = Picture::new([150, 100], 1, element, |x, y| {
            let noise = grey * [0.0, 1.0, 0.0, 1.0, 0.0, 1.0, 1.0, 2.0][rng.usize(..8)];
            if (x / 50 + y / 50) % 2 == 0 { noise } else { top - noise }
        });
        for (corner, size) in [([40, 10], [20, 20]), ([5, 5], [12, 12])] {
            let (template, binary, weighted) =
                (image.crop(corner, size), mask_of(size, 1, U8, 3), mask_of(size, 1, F32, 4));
            for algorithm in [Algorithm::Direct, Algorithm::Fft] {
                assert_right(&device, &image, &template, None, Method::CcoeffNormed, algorithm, grey.into());
            }
            for (mask, method) in [
                (None, Method::CcorrNormed),
                (None, Method::SqdiffNormed),
                (Some(&binary), Method::CcoeffNormed),
                (Some(&weighted), Method::CcoeffNormed),
                (Some(&binary), Method::SqdiffNormed),
            ] {
                assert_right(&device, &image, &template, mask, method, Algorithm::Fft, grey.into());
            }
        }
    }
}

fn bright_faint_and_tiny_values_are_accurate(subject: &Subject) {
    let device = subject.open();
    for (element, least, grey) in
        [(U8, 254.0, 1.0), (U16, 65534.0, 1.0), (F32, -4e6, 0.25), (F32, 1e-25, 1e-26), (F32, 0.0, 1e13)]
    {
        let mut rng = Rng::with_seed(5);
        let image = Picture::new([96, 96], 1, element, |_, _| least + grey * f32::from(rng.bool()));
        for algorithm in [Algorithm::Direct, Algorithm::Fft] {
            let scores = assert_right(
                &device,
                &image,
                &image.crop([10, 20], [32, 32]),
                None,
                Method::CcoeffNormed,
                algorithm,
                (0.9 * grey).into(),
            );
            assert!(scores[20 * 65 + 10] > 0.999_99);
        }
    }
}

fn flat_and_black_windows_score_no_match(subject: &Subject) {
    let device = subject.open();
    for element in ELEMENTS {
        let mut rng = Rng::with_seed(6);
        let image = Picture::new([64, 64], 1, element, |x, y| {
            white(element) * if x < 32 { rng.f32() } else { 0.7 * f32::from(y > 40) }
        });
        let (template, ones, holes) =
            (image.crop([10, 10], [8, 8]), Picture::new([8, 8], 1, U8, |_, _| 255.0), mask_of([8, 8], 1, U8, 7));
        for method in [Method::SqdiffNormed, Method::CcorrNormed, Method::CcoeffNormed] {
            let right = |template: &Picture, mask, algorithm| {
                assert_right(&device, &image, template, mask, method, algorithm, f64::from(white(element) / 255.0))
            };
            assert!(right(&template, Some(&ones), Algorithm::Auto) == right(&template, None, Algorithm::Auto));
            right(&template, Some(&holes), Algorithm::Auto);
            right(&image.crop([40, 0], [8, 8]), None, Algorithm::Fft);
            for mask in [None, Some(&holes)] {
                let scores = right(&image.crop([40, 50], [8, 8]), mask, Algorithm::Fft);
                assert!(method != Method::CcoeffNormed || scores.iter().all(|&score| score == 0.0));
            }
        }
    }
    let options = TemplateOptions { method: Method::SqdiffNormed, ..Default::default() };
    let score = match_template(&device, &array(&[5u8, 1, 2, 8], 2), &array(&[1u8, 5, 7, 1], 2), &options).unwrap();
    assert!((score.values::<f32>().unwrap()[0] - 1.254_108_6).abs() < 1e-6);
}

fn large_templates_are_right(subject: &Subject) {
    let device = subject.open();
    for (element, extra, size, is_masked) in
        [(U8, [60, 30], [300, 150], false), (U16, [40, 3], [2100, 3], false), (F32, [3, 40], [3, 2100], true)]
    {
        let image = scene([size[0] + extra[0], size[1] + extra[1]], 1, element, 8);
        let mask = is_masked.then(|| mask_of(size, 1, F32, 9));
        for method in [Method::SqdiffNormed, Method::CcoeffNormed] {
            assert_right(&device, &image, &image.crop([2, 1], size), mask.as_ref(), method, Algorithm::Fft, 0.0);
        }
    }
}

fn any_limit_gives_the_same_scores_and_best(subject: &Subject) {
    const LIMIT: usize = 1_000_000;
    let (roomy, tight) = (subject.open(), subject.open_with_limit(LIMIT));
    let tiles = Algorithm::Tiles([64, 32]);
    for (size, channels, element, algorithm, is_masked) in [
        ([900, 300], 1, U8, Algorithm::Direct, false),
        ([40, 3000], 3, U8, tiles, false),
        ([3000, 40], 1, F32, tiles, false),
        ([400, 150], 1, U16, tiles, true),
    ] {
        let (image, mask) = (scene(size, channels, element, 10), mask_of([13, 9], 1, U8, 11).array());
        let (corner, pixels) = ([size[0] - 13, size[1] - 10], image.array());
        let options = TemplateOptions { algorithm, mask: is_masked.then(|| mask.view()), ..Default::default() };
        let template = Template::new(&image.crop(corner, [13, 9]).array(), &options).unwrap();
        let whole = template.scores(&roomy, &roomy.upload(&pixels).unwrap()).unwrap();
        assert!(
            template.scores(&tight, &pixels).unwrap().values::<f32>().unwrap() == whole.values::<f32>().unwrap(),
            "{size:?}"
        );
        let best = template.best(&tight, &pixels).unwrap();
        assert_eq!([best.x, best.y], corner);
    }
    assert!(tight.stats().peak_bytes <= LIMIT);
    let huge = scene([1200, 1200], 1, U8, 12).array();
    assert!(matches!(match_template(&tight, &huge, &huge, &Default::default()), Err(Error::OutOfMemory { .. })));
}

fn the_threads_of_a_call_change_nothing(subject: &Subject) {
    let image = scene([900, 500], 1, U16, 15);
    let (pixels, pattern) = (image.array(), image.crop([9, 9], [400, 300]).array());
    for pattern in [pattern, image.crop([9, 9], [20, 20]).array()] {
        let [alone, shared] = [1, 5].map(|threads| {
            let device =
                Device::with_options(&subject.name, &DeviceOptions { memory_limit: None, threads: Some(threads) })
                    .unwrap();
            match_template(&device, &pixels, &pattern, &Default::default()).unwrap()
        });
        assert!(alone.values::<f32>().unwrap() == shared.values::<f32>().unwrap());
    }
}

fn a_template_serves_many_threads_and_sizes(subject: &Subject) {
    let (device, pattern) = (subject.open(), scene([20, 20], 1, U8, 13).array());
    let options = TemplateOptions { algorithm: Algorithm::Fft, ..Default::default() };
    let template = Template::new(&pattern, &options).unwrap();
    std::thread::scope(|scope| {
        for thread in 0..6 {
            let (device, template, pattern) = (&device, &template, &pattern);
            scope.spawn(move || {
                let image = scene([30 + 40 * thread, 150 - 20 * thread], 1, U8, thread as u64).array();
                let alone = match_template(device, &image, pattern, &options).unwrap();
                for _ in 0..if subject.is_software { 2 } else { 20 } {
                    assert!(
                        template.scores(device, &image).unwrap().values::<f32>().unwrap()
                            == alone.values::<f32>().unwrap()
                    );
                }
            });
        }
    });
    let image = device.upload(&scene([300, 200], 1, U8, 14).array()).unwrap();
    template.best(&device, &image).unwrap();
    let before = device.stats();
    template.best(&device, &image).unwrap();
    assert_eq!(device.stats().uploaded_bytes, before.uploaded_bytes);
    assert!(device.stats().downloaded_bytes - before.downloaded_bytes < 200);
}

fn bad_input_is_named(subject: &Subject) {
    let (device, image, template) = (subject.open(), array(&[1u8; 12], 4), array(&[1u8; 4], 2));
    let plain = |image, template| match_template(&device, image, template, &Default::default());
    let (tall, empty, floats, bad) =
        (array(&[1u8; 8], 2), array::<u8>(&[], 2), array(&[1f32; 4], 2), array(&[0.0, 1.0, f32::NAN, 1.0], 2));
    assert_error(plain(&image, &tall), &["template is 2x4", "image 4x3"]);
    assert_error(plain(&image, &empty), &["template is 2x0", "image 4x3"]);
    assert_error(plain(&image, &floats), &["1 x f32", "1 x u8"]);
    assert_error(plain(&floats, &bad), &["template", "(0, 1) is NaN"]);
    let resident = device.upload(&bad).unwrap();
    for image in [&bad, &resident] {
        assert_error(plain(image, &floats), &["image", "(0, 1) is NaN"]);
    }
    let masks = [
        (array(&[0u8; 4], 2), "all 0"),
        (array(&[1u8; 2], 2), "2x1"),
        (array(&[1.0, -1.0, 0.0, 0.0], 2), "(1, 0) is -1"),
        (array(&[1u16; 4], 2), "u16"),
    ];
    for (mask, words) in masks {
        assert_error(
            Template::new(&template, &TemplateOptions { mask: Some(mask.view()), ..Default::default() }),
            &["mask", words],
        );
    }
}
