//! The slow, obvious search that the others are tested against. The Python tests compare it with OpenCV's.

use lanner::{Array, ElementType, Metric};

pub fn rows(array: &Array) -> Vec<Vec<f64>> {
    let values: Vec<f64> = match array.view().element_type() {
        ElementType::U8 => array.values::<u8>().unwrap().iter().map(|&value| value.into()).collect(),
        _ => array.values::<f32>().unwrap().iter().map(|&value| value.into()).collect(),
    };
    values.chunks(array.view().width()).map(<[f64]>::to_vec).collect()
}

pub fn distance(a: &[f64], b: &[f64], metric: Metric) -> f64 {
    let sum = |term: fn(f64, f64) -> f64| a.iter().zip(b).map(|(&a, &b)| term(a, b)).sum::<f64>();
    match metric {
        Metric::L2 => sum(|a, b| (a - b) * (a - b)).sqrt(),
        Metric::L1 => sum(|a, b| (a - b).abs()),
        Metric::Hamming => sum(|a, b| (a as u8 ^ b as u8).count_ones().into()),
        Metric::Hamming2 => sum(|a, b| (0..4).filter(|cell| (a as u8 ^ b as u8) >> (2 * cell) & 3 != 0).count() as f64),
        _ => sum(|a, b| a * b),
    }
}

/// For each query, the rows that it is allowed and their distances, nearest first.
pub fn ranked(
    query: &Array,
    train: &Array,
    metric: Metric,
    allows: impl Fn(usize, usize) -> bool,
) -> Vec<Vec<(i32, f64)>> {
    let (train, sign) = (rows(train), if metric == Metric::Dot { -1.0 } else { 1.0 });
    let rank = |(place, query): (usize, Vec<f64>)| {
        let allowed = (0..train.len()).filter(|&row| allows(place, row));
        let mut all: Vec<_> = allowed.map(|row| (row as i32, distance(&query, &train[row], metric))).collect();
        all.sort_by(|a, b| (sign * a.1).partial_cmp(&(sign * b.1)).unwrap());
        all
    };
    rows(query).into_iter().enumerate().map(rank).collect()
}

/// The first `k` of each ranking, as `knn` gives them.
pub fn table(ranked: &[Vec<(i32, f64)>], k: usize, metric: Metric) -> (Vec<i32>, Vec<f32>) {
    let missing = (-1, if metric == Metric::Dot { f32::NEG_INFINITY } else { f32::INFINITY });
    let entries = ranked.iter().flat_map(|all| (0..k).map(|rank| all.get(rank)));
    entries.map(|entry| entry.map_or(missing, |&(index, distance)| (index, distance as f32))).unzip()
}
