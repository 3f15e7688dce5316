//! Floats that low precision cannot tell apart, so that only a right error bound finds their neighbours.

use fastrand::Rng;
use lanner::{Metric, TrainSet, knn};
use proptest::prelude::*;
use proptest::sample::select;

use crate::Subject;
use crate::inputs::{array, assert_error, check};
use crate::knn::{direct_search, search};
use crate::reference::{distance, ranked, rows};

crate::tests![
    the_filter_loses_no_neighbour,
    rounding_that_all_goes_one_way_loses_no_neighbour,
    equal_rows_go_to_the_first,
    one_late_fraction_makes_a_search_in_floats,
    unusable_values_are_located,
];

#[derive(Clone, Copy, Debug)]
enum Data {
    Uniform,
    /// Tight clusters, far apart.
    Clusters,
    /// One value in 500 is a million times larger.
    Outliers,
    /// Each column has its own scale, and most values are zero.
    Sparse,
}

fn generate(data: Data, count: usize, width: usize, rng: &mut Rng) -> Vec<f32> {
    let centres: Vec<f32> = (0..3 * width).map(|_| 300.0 * rng.f32()).collect();
    let value = |place: usize| {
        let noise = rng.f32() - 0.5;
        match data {
            Data::Uniform => noise,
            Data::Clusters => centres[place % centres.len()] + noise,
            Data::Outliers => noise * if rng.usize(..500) == 0 { 1e6 } else { 1.0 },
            Data::Sparse => noise * 10f32.powi(-((place % width % 7) as i32)) * f32::from(rng.usize(..8) == 0),
        }
    };
    (0..count * width).map(value).collect()
}

fn the_filter_loses_no_neighbour(subject: &Subject) {
    let (device, tight) = (subject.open(), subject.open_with_limit(1_000_000));
    let data = select(&[Data::Uniform, Data::Clusters, Data::Outliers, Data::Sparse][..]);
    let placing = select(&[(1.0, 0.0), (1.0, 0.0), (1.0, 3000.0), (1e8, 0.0), (1e-9, 0.0)][..]);
    let metric = select(&[Metric::L2, Metric::L2, Metric::L1, Metric::Dot][..]);
    let shape = (9..70usize, 200..3000usize, select(&[2, 16, 61, 64, 200, 256, 300, 600][..]), 1..12usize);
    check(if subject.is_software { 12 } else { 60 }, (data, placing, metric, shape, any::<u64>()), |case| {
        let (data, (scale, offset), metric, (queries, train_rows, width, k), seed) = case;
        let train_rows = if subject.is_software { train_rows.min(100_000 / width) } else { train_rows };
        let values = generate(data, queries + train_rows, width, &mut Rng::with_seed(seed));
        let values: Vec<f32> = values.iter().map(|value| value * scale + offset).collect();
        let (query, train) = (array(&values[..queries * width], width), array(&values[queries * width..], width));
        let (indices, distances) = search(&device, &query, &train, k, metric);

        // Bit for bit what a search without a filter gives, as one of a few queries is, and under any limit.
        for (place, few) in values[..queries * width].chunks(4 * width).enumerate() {
            let (own_indices, own_distances) = search(&device, &array(few, width), &train, k, metric);
            assert_eq!(own_indices, indices[4 * k * place..][..own_indices.len()]);
            assert_eq!(own_distances, distances[4 * k * place..][..own_indices.len()]);
        }
        assert_eq!(search(&tight, &query, &train, k, metric), (indices.clone(), distances.clone()));

        let (query_rows, train_rows) = (rows(&query), rows(&train));
        for (place, all) in ranked(&query, &train, metric, |_, _| true).iter().enumerate() {
            for (rank, &(best_index, best)) in all[..k].iter().enumerate() {
                let (query, index) = (&query_rows[place], indices[k * place + rank]);
                let terms =
                    |row: i32| query.iter().zip(&train_rows[row as usize]).map(|(a, b)| (a * b).abs()).sum::<f64>();
                let tolerance = 3e-6 * if metric == Metric::Dot { terms(index).max(terms(best_index)) } else { best };
                assert!((distance(query, &train_rows[index as usize], metric) - best).abs() <= tolerance);
                assert!((f64::from(distances[k * place + rank]) - best).abs() <= tolerance);
            }
        }
    });
}

/// Rows with all values equal reach the triangle inequality's bound, where random errors would cancel.
fn rounding_that_all_goes_one_way_loses_no_neighbour(subject: &Subject) {
    let (device, mut rng) = (subject.open(), Rng::with_seed(1));
    let mut level_rows = |count: usize| {
        let level = |_| [(rng.i32(-4000..4000) + [-20_000, 20_000][rng.usize(..2)]) as f32 / 16_384.0; 16];
        array(&(0..count).flat_map(level).collect::<Vec<_>>(), 16)
    };
    let (query, train) = (level_rows(200), level_rows(6000));
    for metric in [Metric::L2, Metric::L1, Metric::Dot] {
        assert_eq!(
            search(&device, &query, &train, 3, metric).0,
            direct_search(&query, &train, 3, metric).0,
            "{metric}"
        );
    }
}

/// Every group is a candidate, which takes a GPU several launches.
fn equal_rows_go_to_the_first(subject: &Subject) {
    let mut values = vec![0.1f32; 5000 * 8];
    values[4990 * 8] = 0.3;
    let found = search(&subject.open(), &array(&[0.3f32; 12 * 8], 8), &array(&values, 8), 3, Metric::L2);
    assert_eq!(found.0, [4990, 0, 1].repeat(12));
}

fn one_late_fraction_makes_a_search_in_floats(subject: &Subject) {
    let (device, query) = (subject.open_with_limit(1_000_000), array(&[7f32; 10 * 16], 16));
    for (value, expected) in [(7.5, 0.5), (-1.0, 8.0), (256.0, 249.0), (255.0, 248.0)] {
        let mut values = vec![200f32; 20_000 * 16];
        values[19_999 * 16..].fill(7.0);
        values[19_999 * 16 + 15] = value;
        assert_eq!(search(&device, &query, &array(&values, 16), 1, Metric::L2), (vec![19_999; 10], vec![expected; 10]));
    }
}

fn unusable_values_are_located(subject: &Subject) {
    let device = subject.open();
    for (value, name) in [(f32::NAN, "NaN"), (-f32::NAN, "NaN"), (f32::NEG_INFINITY, "-inf"), (2e15, "2e15")] {
        let mut values = vec![1f32; 3000 * 5];
        values[2999 * 5 + 4] = value;
        let bad = device.upload(&array(&values, 5)).unwrap();
        for good in [array(&[0f32; 5], 5), array(&[0.5f32; 100], 5)] {
            assert_error(knn(&device, &good, &bad, &Default::default()), &["train[2999, 4]", name]);
            assert_error(knn(&device, &bad, &good, &Default::default()), &["query[2999, 4]", name]);
            assert_error(TrainSet::new(&device, [&good, &bad]), &["image 1[2999, 4]", name]);
        }
    }
}
