use fastrand::Rng;
use lanner::{Device, Fundamental, RansacOptions, find_fundamental};
use nalgebra::{Matrix3, Rotation3, Vector3};
use proptest::prelude::*;

use crate::Subject;
use crate::inputs::check;

crate::tests![
    recovers_random_motions_among_outliers,
    exact_pairs_give_float64_accuracy_at_any_scale,
    a_dominant_plane_does_not_hide_the_rest,
    a_flat_scene_and_a_still_camera_keep_their_inliers,
    chance_and_degenerate_pairs_give_no_model,
    few_pairs_give_a_model_unless_more_are_asked_for,
];

type Pairs = (Vec<[f64; 2]>, Vec<[f64; 2]>);

fn signed(rng: &mut Rng) -> f64 {
    2.0 * rng.f64() - 1.0
}

/// Exact pairs from a camera that turns and moves any way. The first `flat` are on one plane.
fn scene(count: usize, flat: usize, rng: &mut Rng) -> Pairs {
    let turn = Rotation3::new(Vector3::new(0.2 * signed(rng), 0.2 * signed(rng), 3.0 * signed(rng)));
    let shift = Vector3::from_fn(|_, _| signed(rng)).normalize();
    let pair = |index| {
        let ray = Vector3::new(0.5 * signed(rng), 0.5 * signed(rng), 1.0);
        let point = ray * if index < flat { 8.0 / (1.0 + 0.3 * ray.x) } else { 3.0 + 3.0 * rng.f64() };
        [point, turn * point + shift].map(|seen| [seen.x, seen.y].map(|value| 500.0 + 1000.0 * value / seen.z)).into()
    };
    (0..count).map::<(_, _), _>(pair).unzip()
}

/// With noise, and after them so many pairs of unrelated points.
fn spoilt((src, dst): &Pairs, outliers: usize, rng: &mut Rng) -> Pairs {
    let mut spoil = |points: &[[f64; 2]]| {
        let mut points: Vec<_> = points.iter().map(|point| point.map(|value| value + 0.5 * signed(rng))).collect();
        points.extend((0..outliers).map(|_| [1000.0 * rng.f64(), 1000.0 * rng.f64()]));
        points
    };
    (spoil(src), spoil(dst))
}

fn find(device: &Device, (src, dst): &Pairs) -> Option<Fundamental> {
    find_fundamental(device, (src, dst), &RansacOptions { max_iterations: 20_000, ..Default::default() }).unwrap()
}

fn sampson_errors(found: &Fundamental, (src, dst): &Pairs) -> Vec<f64> {
    let matrix = Matrix3::from(found.matrix).transpose();
    let error = |(src, dst): (&[f64; 2], &[f64; 2])| {
        let [p, q] = [src, dst].map(|point| Vector3::new(point[0], point[1], 1.0));
        q.dot(&(matrix * p)).abs() / (matrix * p).xy().norm().hypot(matrix.tr_mul(&q).xy().norm())
    };
    src.iter().zip(dst).map(error).collect()
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn recovers_random_motions_among_outliers(subject: &Subject) {
    let device = subject.open();
    check(30, (prop_oneof![9 => 60..300usize, 1 => Just(5000)], 0..13usize, any::<u64>()), |(count, tenths, seed)| {
        let mut rng = Rng::with_seed(seed);
        let exact = scene(count, 0, &mut rng);
        let pairs = spoilt(&exact, count * tenths / 10, &mut rng);
        let found = find(&device, &pairs).unwrap();
        assert!(mean(&sampson_errors(&found, &exact)) < 0.3);
        assert!(sampson_errors(&found, &pairs).iter().map(|&error| error <= 3.0).eq(found.inliers.iter().copied()));
        let strengths = Matrix3::from(found.matrix).singular_values();
        assert!(strengths[2] < 1e-9 * strengths[1] && (strengths.norm() - 1.0).abs() < 1e-12);
        assert_eq!(find(&device, &pairs), Some(found));
    });
}

fn exact_pairs_give_float64_accuracy_at_any_scale(subject: &Subject) {
    let (device, mut rng) = (subject.open(), Rng::with_seed(1));
    for (scale, offset) in [(1.0, 0.0), (1e-3, -0.5), (0.05, 5e4), (1e4, 0.0)] {
        let (src, dst) = scene(50, 0, &mut rng);
        let pairs: Pairs = [src, dst]
            .map(|points| points.iter().map(|point| point.map(|value| value * scale + offset)).collect())
            .into();
        let options = RansacOptions { threshold: scale, ..Default::default() };
        let found = find_fundamental(&device, (&pairs.0, &pairs.1), &options).unwrap().unwrap();
        let error = mean(&sampson_errors(&found, &pairs));
        assert!(error < 1e-7 * scale + 1e-10 * offset.abs(), "{error} at scale {scale}");
    }
}

fn a_dominant_plane_does_not_hide_the_rest(subject: &Subject) {
    let device = subject.open();
    check(20, any::<u64>(), |seed| {
        let mut rng = Rng::with_seed(seed);
        let found = find(&device, &spoilt(&scene(520, 500, &mut rng), 60, &mut rng)).unwrap();
        assert!(found.inliers[..520].iter().all(|&is_inlier| is_inlier));
    });
}

fn a_flat_scene_and_a_still_camera_keep_their_inliers(subject: &Subject) {
    let (device, mut rng) = (subject.open(), Rng::with_seed(2));
    let flat = scene(100, 100, &mut rng);
    let grid: Vec<_> = (0..100).map(|index| [index % 10, index / 10].map(|step| f64::from(90 * step))).collect();
    for pairs in [spoilt(&flat, 30, &mut rng), (flat.0.clone(), flat.0.clone()), (grid.clone(), grid), flat] {
        assert!(find(&device, &pairs).unwrap().inliers[..100].iter().all(|&is_inlier| is_inlier));
    }
}

fn chance_and_degenerate_pairs_give_no_model(subject: &Subject) {
    let (device, mut rng) = (subject.open(), Rng::with_seed(3));
    for count in [0, 7, 8, 9, 12, 20, 50, 200].repeat(if subject.is_software { 1 } else { 10 }) {
        let (src, dst) = spoilt(&Pairs::default(), count, &mut rng);
        assert_eq!(find(&device, &(src.repeat(2), dst.repeat(2))), None, "{count} pairs twice");
        assert_eq!(find(&device, &(src.clone(), vec![[5.0; 2]; count])), None, "{count} pairs to one point");
        assert_eq!(
            find(&device, &(src.clone(), dst.iter().map(|point| [point[0]; 2]).collect())),
            None,
            "{count} pairs to a line"
        );
        assert_eq!(find(&device, &(src, dst)), None, "{count} pairs");
    }
}

fn few_pairs_give_a_model_unless_more_are_asked_for(subject: &Subject) {
    let (device, mut rng) = (subject.open(), Rng::with_seed(4));
    for count in [8, 9, 12] {
        assert_eq!(find(&device, &scene(count, 0, &mut rng)).unwrap().inliers, vec![true; count]);
    }
    let (src, dst) = spoilt(&scene(20, 0, &mut rng), 10, &mut rng);
    for (min_inliers, is_found) in [(20, true), (25, false), (usize::MAX, false)] {
        let found = find_fundamental(&device, (&src, &dst), &RansacOptions { min_inliers, ..Default::default() });
        assert_eq!(found.unwrap().is_some(), is_found);
    }
}
