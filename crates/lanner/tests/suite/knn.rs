use fastrand::Rng;
use lanner::{Array, ArrayView, KnnOptions, knn};
use proptest::prelude::*;

use crate::Subject;
use crate::inputs::{array, assert_error, check, random_rows};

crate::tests![
    equals_a_direct_search,
    extreme_rows_do_not_overflow,
    missing_neighbours_are_marked,
    finds_the_last_of_262144_rows,
    recovers_a_permutation_under_a_limit,
    ties_across_splits_and_chunks_go_to_the_first_row,
    mismatched_rows_are_refused,
];

/// The two nearest rows of each query, as indices and distances.
pub fn direct_search(query: &Array, train: &Array) -> (Vec<i32>, Vec<f32>) {
    let rows = |array: &'_ Array| {
        array.values::<u8>().unwrap().chunks(array.view().width()).map(<[u8]>::to_vec).collect::<Vec<_>>()
    };
    let train = rows(train);
    let nearest = rows(query).into_iter().flat_map(|query| {
        let squared =
            |row: &Vec<u8>| query.iter().zip(row).map(|(&a, &b)| i64::from(a.abs_diff(b)).pow(2)).sum::<i64>();
        let mut all: Vec<(i64, i32)> = train.iter().map(squared).zip(0..).collect();
        all.sort();
        [0, 1].map(|rank| {
            all.get(rank).map_or((-1, f32::INFINITY), |&(squared, index)| (index, (squared as f64).sqrt() as f32))
        })
    });
    nearest.unzip()
}

fn search<'a>(
    device: &lanner::Device,
    query: impl Into<ArrayView<'a>>,
    train: impl Into<ArrayView<'a>>,
) -> (Vec<i32>, Vec<f32>) {
    let neighbors = knn(device, query, train, &KnnOptions::default()).unwrap();
    (neighbors.indices().unwrap(), neighbors.distances().unwrap())
}

fn equals_a_direct_search(subject: &Subject) {
    let device = subject.open();
    let count = || prop_oneof![0..20usize, 120..136usize, 250..262usize, 300..700usize];
    // Two levels make many ties.
    let cases = (count(), count(), prop_oneof![Just(128), 1..128usize], prop_oneof![Just(2), Just(256)], any::<u64>());
    check(if subject.is_software { 24 } else { 100 }, cases, |(queries, rows, width, levels, seed)| {
        let mut rng = Rng::with_seed(seed);
        let stride = width + rng.usize(..3);
        let values: Vec<u8> =
            (0..(queries + rows) * stride).map(|_| (rng.usize(..levels) * 255 / (levels - 1)) as u8).collect();
        let query = ArrayView::strided(&values, width, queries, 1, stride).unwrap();
        let train = ArrayView::strided(&values[queries * stride..], width, rows, 1, stride).unwrap();
        let expected = direct_search(&query.to_array().unwrap(), &train.to_array().unwrap());
        assert_eq!(search(&device, query, train), expected);
        assert_eq!(search(&device, &device.upload(query).unwrap(), &device.upload(train).unwrap()), expected);
    });
}

fn extreme_rows_do_not_overflow(subject: &Subject) {
    let (device, both) = (subject.open(), array(&[[0u8; 128], [255; 128]].concat(), 128));
    for train in [&both, &array(&[255u8; 128], 128), &array(&[0u8; 256], 128)] {
        assert_eq!(search(&device, &both, train), direct_search(&both, train));
    }
}

fn missing_neighbours_are_marked(subject: &Subject) {
    let (device, query, train) = (subject.open(), array(&[0u8, 0], 2), array(&[3u8, 4], 2));
    assert_eq!(search(&device, &query, &train), (vec![0, -1], vec![5.0, f32::INFINITY]));
    let one = knn(&device, &query, &train, &KnnOptions { k: 1, ..Default::default() }).unwrap();
    assert_eq!((one.indices().unwrap(), one.distances().unwrap()), (vec![0], vec![5.0]));
}

fn finds_the_last_of_262144_rows(subject: &Subject) {
    let train = random_rows(262_144, 128, 1);
    let query = array(&train.values::<u8>().unwrap()[262_143 * 128..], 128);
    let (indices, distances) = search(&subject.open(), &query, &train);
    assert_eq!((indices[0], distances[0]), (262_143, 0.0));
    assert_eq!((indices, distances), direct_search(&query, &train));
}

fn recovers_a_permutation_under_a_limit(subject: &Subject) {
    // The smaller limit makes a GPU stream both sets.
    let cases = [(3000, 1_000_000), (50_000, 256_000_000)];
    for &(count, limit) in &cases[..if subject.is_software || subject.name.ends_with("baseline") { 1 } else { 2 }] {
        let (train, mut order) = (random_rows(count, 128, 2), (0..count as i32).collect::<Vec<_>>());
        Rng::with_seed(3).shuffle(&mut order);
        let rows = train.values::<u8>().unwrap().as_chunks::<128>().0;
        let query = array(&order.iter().flat_map(|&row| rows[row as usize]).collect::<Vec<_>>(), 128);
        let device = subject.open_with_limit(limit);
        assert!(search(&device, &query, &train).0.iter().step_by(2).eq(&order));
        assert!(device.stats().peak_bytes <= limit);
    }
}

fn ties_across_splits_and_chunks_go_to_the_first_row(subject: &Subject) {
    let distinct = random_rows(1001, 128, 4);
    let (query, train) = (random_rows(20, 128, 5), array(&distinct.values::<u8>().unwrap().repeat(9), 128));
    let expected = direct_search(&query, &train);
    assert_eq!(expected.0[1], expected.0[0] + 1001);
    for device in [subject.open(), subject.open_with_limit(1_000_000)] {
        assert_eq!(search(&device, &query, &train), expected);
    }
}

fn mismatched_rows_are_refused(subject: &Subject) {
    let (device, options, rows) = (subject.open(), KnnOptions::default(), random_rows(4, 128, 0));
    assert_error(knn(&device, &rows, &random_rows(4, 64, 0), &options), &["128 x u8", "64 x u8"]);
    assert_error(knn(&device, &rows, &array(&[0f32; 128], 128), &options), &["u8", "f32"]);
    assert_error(knn(&device, &rows, &rows, &KnnOptions { k: 0, ..options }), &["k is 0"]);
}
