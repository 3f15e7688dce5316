use fastrand::Rng;
use lanner::{Device, Features, Homography, Keypoint, RansacOptions, find_homography, match_features};
use proptest::prelude::*;

use crate::Subject;
use crate::inputs::{assert_error, check, random_rows};

crate::tests![
    recovers_random_models_among_outliers,
    exact_pairs_give_float64_accuracy_at_any_scale,
    a_crowd_at_one_destination_does_not_win,
    chance_and_degenerate_pairs_give_no_model,
    a_line_with_outliers_gives_no_model,
    finds_twenty_true_pairs_of_two_hundred,
    few_consistent_pairs_give_a_model,
    inliers_at_regular_intervals_are_found,
    repeats_and_agrees_with_the_cpu,
    many_matches_are_scored_on_a_subset,
    bad_input_is_named,
];

type Pairs = (Vec<[f64; 2]>, Vec<[f64; 2]>);

const CORNERS: [[f64; 2]; 4] = [[0.0, 0.0], [1000.0, 0.0], [1000.0, 1000.0], [0.0, 1000.0]];

fn point(rng: &mut Rng) -> [f64; 2] {
    [1000.0 * rng.f64(), 1000.0 * rng.f64()]
}

/// Any rotation, perhaps mirrored, with scale and perspective.
fn random_model(rng: &mut Rng) -> Homography {
    let ((sin, cos), scale) = ((rng.f64() * 6.3).sin_cos(), 0.6 + rng.f64());
    let (flip, [x, y], tilt) =
        (if rng.bool() { scale } else { -scale }, point(rng), point(rng).map(|value| (value - 400.0) * 5e-7));
    let matrix = [[flip * cos, -scale * sin, x], [flip * sin, scale * cos, y], [tilt[0], tilt[1], 1.0]];
    Homography { matrix, inliers: Vec::new() }
}

/// The first `inliers` pairs follow the model within `noise`. The others have the destination of another point.
fn pairs(model: &Homography, inliers: usize, count: usize, noise: f64, rng: &mut Rng) -> Pairs {
    let pair = |index| {
        let src = point(rng);
        let dst = model.transform(if index < inliers { src } else { point(rng) });
        (src, dst.map(|value| value + noise * (2.0 * rng.f64() - 1.0)))
    };
    (0..count).map(pair).unzip()
}

fn find(device: &Device, (src, dst): &Pairs) -> Option<Homography> {
    find_homography(device, (src, dst), &Default::default()).unwrap()
}

fn distance(a: [f64; 2], b: [f64; 2]) -> f64 {
    (a[0] - b[0]).hypot(a[1] - b[1])
}

fn corner_error(a: &Homography, b: &Homography) -> f64 {
    CORNERS.iter().map(|&corner| distance(a.transform(corner), b.transform(corner))).sum::<f64>() / 4.0
}

fn recovers_random_models_among_outliers(subject: &Subject) {
    let device = subject.open();
    check(20, (60..300usize, 1..5usize, any::<u64>()), |(inliers, factor, seed)| {
        let mut rng = Rng::with_seed(seed);
        let truth = random_model(&mut rng);
        let pairs = pairs(&truth, inliers, factor * inliers, 0.8, &mut rng);
        let found = find(&device, &pairs).unwrap();
        assert!(corner_error(&found, &truth) < 1.0 && found.matrix[2][2] == 1.0);
        let within = pairs.0.iter().zip(&pairs.1).map(|(&src, &dst)| distance(found.transform(src), dst) <= 3.0);
        assert!(
            within.eq(found.inliers.iter().copied()) && found.inliers[..inliers].iter().all(|&is_inlier| is_inlier)
        );
    });
}

fn exact_pairs_give_float64_accuracy_at_any_scale(subject: &Subject) {
    let (device, mut rng) = (subject.open(), Rng::with_seed(1));
    // Pixels, normalised coordinates, and map coordinates in metres.
    for (scale, offset) in [(1.0, 0.0), (1e-3, -0.5), (0.05, 5e6), (1e4, 0.0)] {
        let (src, dst) = pairs(&random_model(&mut rng), 50, 80, 0.0, &mut rng);
        let [src, dst] = [src, dst]
            .map(|points| points.iter().map(|point| point.map(|value| value * scale + offset)).collect::<Vec<_>>());
        let options = RansacOptions { threshold: 0.5 * scale, ..Default::default() };
        let found = find_homography(&device, (&src, &dst), &options).unwrap().unwrap();
        let worst = (0..50).map(|index| distance(found.transform(src[index]), dst[index])).fold(0.0, f64::max);
        assert!(worst < 1e-9 * scale + 2e-11 * offset.abs(), "{worst} at scale {scale}");
    }
}

fn a_crowd_at_one_destination_does_not_win(subject: &Subject) {
    let (device, shift) =
        (subject.open(), Homography { matrix: [[1.0, 0.0, 10.0], [0.0, 1.0, 5.0], [0.0, 0.0, 1.0]], inliers: vec![] });
    for seed in 0..10 {
        let mut rng = Rng::with_seed(seed);
        let (src, mut dst) = pairs(&shift, 20, 50, 0.0, &mut rng);
        dst[20..].fill_with(|| [499.5 + rng.f64(), 499.5 + rng.f64()]);
        let found = find(&device, &(src, dst)).unwrap();
        assert!(corner_error(&found, &shift) < 1e-6);
        assert_eq!(found.inliers, [[true; 20].as_slice(), &[false; 30]].concat());
    }
}

fn chance_and_degenerate_pairs_give_no_model(subject: &Subject) {
    let device = subject.open();
    for seed in 0..if subject.is_software { 1 } else { 10 } {
        let mut rng = Rng::with_seed(seed);
        let unrelated = pairs(&random_model(&mut rng), 0, 200, 0.0, &mut rng);
        assert_eq!(find(&device, &unrelated), None);
        // SIFT repeats a point for each of its directions.
        assert_eq!(find(&device, &(unrelated.0[..20].repeat(3), unrelated.1[..20].repeat(3))), None);
    }
    let line = |count: usize| {
        (0..count).map(|step| [0.7 * (step * step) as f64, 5.0 + 0.3 * (step * step) as f64]).collect::<Vec<_>>()
    };
    let few = |count: usize| CORNERS[..count].to_vec();
    for pairs in [
        (line(4), line(4)),
        (line(4), few(4)),
        (line(30), line(30)),
        (few(3), few(3)),
        (few(0), few(0)),
        (line(9), vec![[1.0; 2]; 9]),
    ] {
        assert_eq!(find(&device, &pairs), None);
    }
}

fn a_line_with_outliers_gives_no_model(subject: &Subject) {
    let (device, mut rng) = (subject.open(), Rng::with_seed(8));
    let model = random_model(&mut rng);
    let (mut src, mut dst) = pairs(&model, 0, 15, 0.0, &mut rng);
    for step in 0..40 {
        let on_line = [25.0 * f64::from(step), 300.0 + 10.0 * f64::from(step)];
        src.push(on_line);
        dst.push(model.transform(on_line).map(|value| value + rng.f64() - 0.5));
    }
    assert_eq!(find(&device, &(src, dst)), None);
}

fn finds_twenty_true_pairs_of_two_hundred(subject: &Subject) {
    let device = subject.open();
    for seed in 0..if subject.is_software { 3 } else { 20 } {
        let mut rng = Rng::with_seed(seed);
        let truth = random_model(&mut rng);
        let found = find(&device, &pairs(&truth, 20, 200, 0.8, &mut rng)).unwrap();
        assert!(
            found.inliers[..20].iter().all(|&is_inlier| is_inlier) && corner_error(&found, &truth) < 4.0,
            "seed {seed}"
        );
    }
}

fn few_consistent_pairs_give_a_model(subject: &Subject) {
    let (device, mut rng) = (subject.open(), Rng::with_seed(2));
    for (inliers, count) in [(4, 4), (5, 5), (6, 6), (7, 10)] {
        let truth = random_model(&mut rng);
        let found = find(&device, &pairs(&truth, inliers, count, 0.0, &mut rng)).unwrap();
        assert!(corner_error(&found, &truth) < 1e-6, "{inliers} of {count}");
    }
}

fn inliers_at_regular_intervals_are_found(subject: &Subject) {
    let (device, mut rng) = (subject.open(), Rng::with_seed(6));
    for (count, period) in [(1024, 2), (2048, 4), (6144, 3), (16_384, 2)] {
        let truth = random_model(&mut rng);
        let (src, mut dst) = pairs(&truth, count, count, 0.5, &mut rng);
        (0..count).filter(|index| index % period != period - 1).for_each(|index| dst[index] = point(&mut rng));
        assert!(corner_error(&find(&device, &(src, dst)).unwrap(), &truth) < 0.3, "every {period} of {count}");
    }
}

fn repeats_and_agrees_with_the_cpu(subject: &Subject) {
    let (device, mut rng) = (subject.open(), Rng::with_seed(3));
    let pairs = pairs(&random_model(&mut rng), 150, 1000, 2.0, &mut rng);
    let (found, on_cpu) = (find(&device, &pairs).unwrap(), find(&Device::new("cpu").unwrap(), &pairs).unwrap());
    assert_eq!(find(&device, &pairs).as_ref(), Some(&found));
    assert!(corner_error(&found, &on_cpu) < 0.01);
}

fn many_matches_are_scored_on_a_subset(subject: &Subject) {
    let (device, mut rng) = (subject.open(), Rng::with_seed(4));
    let (truth, count) = (random_model(&mut rng), 4500);
    let (src, dst) = pairs(&truth, count / 2, count, 0.5, &mut rng);
    let [a, b] = [src, dst].map(|points| {
        let keypoints = points.iter().map(|&[x, y]| Keypoint { x: x as f32, y: y as f32, ..Default::default() });
        Features::new(keypoints.collect(), random_rows(count, 16, 5)).unwrap()
    });
    let matches = match_features(&device, &a, &b, &Default::default()).unwrap();
    let found = find_homography(&device, &matches, &Default::default()).unwrap().unwrap();
    assert!(found.inliers.len() == count && corner_error(&found, &truth) < 0.1);
}

fn bad_input_is_named(subject: &Subject) {
    let (device, options, mut bad) = (subject.open(), RansacOptions::default(), CORNERS);
    bad[2][1] = f64::NAN;
    assert_error(find_homography(&device, (&CORNERS, &bad), &options), &["dst point 2", "NaN"]);
    assert_error(find_homography(&device, (&CORNERS[..], &CORNERS[..3]), &options), &["4 source", "3 dest"]);
    assert_error(
        find_homography(&device, (&CORNERS, &CORNERS), &RansacOptions { threshold: 0.0, ..options }),
        &["threshold is 0"],
    );
    assert_error(
        find_homography(&device, (&CORNERS, &CORNERS), &RansacOptions { confidence: 1.0, ..options }),
        &["confidence is 1"],
    );
}
