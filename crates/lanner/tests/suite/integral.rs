use fastrand::Rng;
use lanner::{
    Array, ArrayView, Device, DeviceOptions, Element, IntegralKind, IntegralOptions, integral, integral_into,
};
use proptest::prelude::*;
use proptest::sample::select;

use crate::Subject;
use crate::inputs::{array, assert_error, check, random_rows};

crate::tests![
    equals_the_definition,
    floats_keep_their_digits,
    any_shape_and_limit_gives_the_same_sums,
    white_images_do_not_overflow,
    bad_input_is_named,
];

const KINDS: [IntegralKind; 3] = [IntegralKind::Sums, IntegralKind::Squares, IntegralKind::Tilted];

/// Each sum of `term(pixel)`, straight from its definition. The Python tests compare the results with OpenCV's.
fn by_definition<T: Element>(image: &Array, kind: IntegralKind, term: fn(f64) -> f64) -> Vec<f64> {
    let (view, values) = (image.view(), image.values::<T>().unwrap());
    let (width, channels) = (view.width(), view.channels());
    let sum = |x: usize, y: usize, channel: usize| {
        let columns = |row: usize| {
            if kind == IntegralKind::Tilted { x.saturating_sub(y - row)..width.min(x + y - row - 1) } else { 0..x }
        };
        let pixels =
            (0..y).flat_map(|row| columns(row).map(move |column| values[(row * width + column) * channels + channel]));
        pixels
            .map(|pixel| term(pixel.into().into()).powi(if kind == IntegralKind::Squares { 2 } else { 1 }))
            .sum::<f64>()
    };
    let places = 0..(view.height() + 1) * (width + 1) * channels;
    places.map(|place| sum(place / channels % (width + 1), place / channels / (width + 1), place % channels)).collect()
}

fn check_integers<T: Element>(
    device: &Device,
    values: &[T],
    [width, height, channels]: [usize; 3],
    kind: IntegralKind,
) {
    let image = ArrayView::strided(values, width, height, channels, width * channels + 1).unwrap();
    let expected: Vec<i64> =
        by_definition::<T>(&image.to_array().unwrap(), kind, |value| value).iter().map(|&sum| sum as i64).collect();
    let whole = integral(device, image, &IntegralOptions { kind, wrap: false }).unwrap();
    assert_eq!(whole.shape(), [height + 1, width + 1, channels]);
    assert!(whole.values::<i64>().unwrap() == expected);
    let mut used = vec![-1i64; expected.len()];
    integral_into(device, image, &IntegralOptions { kind, wrap: false }, &mut used).unwrap();
    assert!(used == expected);
    let wrapped = integral(device, &device.upload(image).unwrap(), &IntegralOptions { kind, wrap: true }).unwrap();
    assert!(wrapped.values::<u32>().unwrap().iter().copied().eq(expected.iter().map(|&sum| sum as u32)));
}

fn sizes() -> impl Strategy<Value = [usize; 3]> {
    let sides = prop_oneof![
        (0..5usize, 0..5usize),
        (14..50usize, 30..70usize),
        (254..260usize, 1..36usize),
        (511..516usize, 1..5usize)
    ];
    (sides, select(&[1, 1, 1, 2, 3, 4][..])).prop_map(|((width, height), channels)| [width, height, channels])
}

fn equals_the_definition(subject: &Subject) {
    let device = subject.open();
    check(40, (sizes(), select(&KINDS[..]), any::<bool>(), any::<u64>()), |(size, kind, is_deep, seed)| {
        let mut rng = Rng::with_seed(seed);
        let values: Vec<u16> = (0..(size[0] * size[2] + 1) * size[1]).map(|_| rng.u16(..)).collect();
        if is_deep {
            check_integers(&device, &values, size, kind);
        } else {
            check_integers(&device, &values.iter().map(|&value| value as u8).collect::<Vec<_>>(), size, kind);
        }
    });
}

fn floats_keep_their_digits(subject: &Subject) {
    let (device, scales) = (subject.open(), select(&[1.0, 1e-38, 1e38][..]));
    check(20, (sizes(), select(&KINDS[..]), scales, any::<u64>()), |([width, height, channels], kind, scale, seed)| {
        let mut rng = Rng::with_seed(seed);
        let values: Vec<f32> =
            (0..width * channels * height).map(|_| (rng.f32() - 0.4) * scale / (1 << rng.u32(..12)) as f32).collect();
        let image = ArrayView::strided(&values, width, height, channels, width * channels).unwrap().to_array().unwrap();
        let options = IntegralOptions { kind, wrap: false };
        let (found, expected) =
            (integral(&device, &image, &options).unwrap(), by_definition::<f32>(&image, kind, |value| value));
        // A tilted sum is a difference of two sums over whole rows.
        let sizes = by_definition::<f32>(&image, kind, f64::abs);
        let all =
            if kind == IntegralKind::Tilted { values.iter().map(|&value| f64::from(value.abs())).sum() } else { 0.0 };
        for ((found, expected), size) in found.values::<f64>().unwrap().iter().zip(expected).zip(sizes) {
            assert!((found - expected).abs() <= 1e-12 * size.max(all), "{found:e} is not {expected:e}");
        }
        let resident = integral(&device, &device.upload(&image).unwrap(), &options).unwrap();
        assert!(resident.values::<f64>().unwrap() == found.values::<f64>().unwrap());
    });
}

/// Many bands, tiles and steps. Sums of these floats are exact.
fn any_shape_and_limit_gives_the_same_sums(subject: &Subject) {
    let one_thread = Device::with_options("cpu", &DeviceOptions { memory_limit: None, threads: Some(1) }).unwrap();
    let devices = [subject.open(), subject.open_with_limit(6_000_000)];
    for (width, height) in [(700, 900), (20_000, 40), (3, if subject.is_software { 2000 } else { 20_000 })] {
        let bytes = random_rows(height, width, 1);
        let floats =
            array(&bytes.values::<u8>().unwrap().iter().map(|&byte| f32::from(byte)).collect::<Vec<_>>(), width);
        let pixels = bytes.values::<u8>().unwrap();
        let pixel = |x: usize, y: usize| if x < width && y < height { i64::from(pixels[y * width + x]) } else { 0 };
        for (kind, device) in KINDS.into_iter().flat_map(|kind| devices.iter().map(move |device| (kind, device))) {
            let options = IntegralOptions { kind, wrap: false };
            let found = integral(device, &bytes, &options).unwrap();
            let sums = found.values::<i64>().unwrap();
            let at = |x: usize, y: usize| sums[y * (width + 1) + x];
            // With a first row of zeros, these differences define the sums.
            assert!(sums[..=width].iter().all(|&sum| sum == 0));
            for (x, y) in (2..=height).flat_map(|y| (1..width).map(move |x| (x, y))) {
                match kind {
                    IntegralKind::Tilted => assert_eq!(
                        at(x, y) - at(x - 1, y - 1) - at(x + 1, y - 1) + at(x, y - 2),
                        pixel(x - 1, y - 1) + pixel(x - 1, y - 2)
                    ),
                    _ => assert_eq!(
                        at(x, y) - at(x - 1, y) - at(x, y - 1) + at(x - 1, y - 1),
                        pixel(x - 1, y - 1).pow(1 + u32::from(kind == IntegralKind::Squares))
                    ),
                }
            }
            assert!(sums == integral(&one_thread, &bytes, &options).unwrap().values::<i64>().unwrap());
            let mut of_floats = vec![f64::NAN; sums.len()];
            integral_into(device, &floats, &options, &mut of_floats).unwrap();
            assert!(of_floats.into_iter().eq(sums.iter().map(|&sum| sum as f64)));
        }
    }
    assert!(devices[1].stats().peak_bytes <= 6_000_000);
}

fn white_images_do_not_overflow(subject: &Subject) {
    let last = |image: &Array, kind| {
        *integral(&subject.open(), image, &IntegralOptions { kind, wrap: false })
            .unwrap()
            .values::<i64>()
            .unwrap()
            .last()
            .unwrap()
    };
    assert_eq!(last(&array(&vec![255u8; 2902 * 2902], 2902), IntegralKind::Sums), 2_147_509_020);
    let long = array(&vec![u16::MAX; 140_000], 140_000);
    assert_eq!(
        [last(&long, IntegralKind::Sums), last(&long, IntegralKind::Squares)],
        [140_000 * 65_535, 140_000 * 65_535 * 65_535]
    );
}

fn bad_input_is_named(subject: &Subject) {
    let (device, mut values) = (subject.open(), vec![1f32; 300 * 4]);
    assert_error(
        integral(&device, &array(&values, 300), &IntegralOptions { wrap: true, ..Default::default() }),
        &["wrap", "f32"],
    );
    assert_error(
        integral(&device, &array(&values, 300), &Default::default()).unwrap().values::<i64>(),
        &["F64", "I64"],
    );
    assert_error(integral_into(&device, &array(&values, 300), &Default::default(), &mut [0f64; 9]), &["1505", "9"]);
    for (value, kind) in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY].into_iter().zip(KINDS) {
        values[300 + 299] = value;
        for image in [array(&values, 300), device.upload(&array(&values, 300)).unwrap()] {
            assert_error(
                integral(&device, &image, &IntegralOptions { kind, wrap: false }),
                &["(299, 1)", &value.to_string()],
            );
        }
    }
}
