use fastrand::Rng;
use lanner::{Array, ArrayView, Descriptors, Device, KnnOptions, Metric, RadiusOptions, TrainSet, knn, radius_search};
use proptest::prelude::*;
use proptest::sample::select;

use crate::Subject;
use crate::inputs::{METRICS, array, assert_error, check, random_mask, random_rows};
use crate::reference::{ranked, table};

crate::tests![
    equals_a_direct_search,
    radius_search_equals_a_direct_search,
    long_lists_are_whole,
    extreme_rows_do_not_overflow,
    missing_neighbours_are_marked,
    finds_the_last_of_262144_rows,
    recovers_a_permutation_under_a_limit,
    ties_across_splits_and_chunks_go_to_the_first_row,
    results_larger_than_the_limit_come_in_batches,
    a_train_set_serves_many_threads,
    bad_input_is_named,
];

pub fn search<'a>(
    device: &Device,
    query: impl Into<Descriptors<'a>>,
    train: impl Into<Descriptors<'a>>,
    k: usize,
    metric: Metric,
) -> (Vec<i32>, Vec<f32>) {
    let neighbors = knn(device, query, train, &KnnOptions { k, metric: Some(metric), mask: None }).unwrap();
    (neighbors.indices().unwrap(), neighbors.distances().unwrap())
}

pub fn direct_search(query: &Array, train: &Array, k: usize, metric: Metric) -> (Vec<i32>, Vec<f32>) {
    table(&ranked(query, train, metric, |_, _| true), k, metric)
}

/// Rows whose costs every device sums exactly.
#[derive(Clone, Copy, Debug)]
struct Case {
    queries: usize,
    rows: usize,
    width: usize,
    metric: Metric,
    /// Two make many ties.
    levels: usize,
    /// If given, the values are floats: bytes times this.
    scale: Option<f32>,
    mask_density: Option<f64>,
    seed: u64,
}

fn cases() -> impl Strategy<Value = Case> {
    let count = || prop_oneof![0..20usize, 60..68usize, 120..136usize, 250..262usize, 300..500usize];
    let width = prop_oneof![Just(128), Just(32), 1..128usize, 129..258usize];
    let scale = select(&[None, None, Some(1.0), Some(-0.25)][..]);
    let density = select(&[None, None, None, Some(0.6), Some(0.02)][..]);
    (count(), count(), width, select(&METRICS[..]), select(&[2, 256][..]), scale, density, any::<u64>()).prop_map(
        |(queries, rows, width, metric, levels, scale, mask_density, seed)| Case {
            queries,
            rows,
            width,
            metric,
            levels,
            scale: scale.filter(|_| !metric.is_binary()),
            mask_density,
            seed,
        },
    )
}

impl Case {
    /// Calls `test(query, train, mask, expected)` with strided rows on the host, and with rows on the device.
    fn run(&self, device: &Device, test: impl Fn(ArrayView, ArrayView, Option<ArrayView>, &[Vec<(i32, f64)>])) {
        let (&Self { queries, rows, width, levels, .. }, mut rng) = (self, Rng::with_seed(self.seed));
        let stride = width + rng.usize(..3);
        let bytes: Vec<u8> =
            (0..(queries + rows) * stride).map(|_| (rng.usize(..levels) * 255 / (levels - 1)) as u8).collect();
        let floats: Vec<f32> = bytes.iter().map(|&byte| f32::from(byte) * self.scale.unwrap_or(1.0)).collect();
        let [query, train] = [(0, queries), (queries * stride, rows)].map(|(start, height)| match self.scale {
            Some(_) => ArrayView::strided(&floats[start..], width, height, 1, stride).unwrap(),
            None => ArrayView::strided(&bytes[start..], width, height, 1, stride).unwrap(),
        });
        let allowed = self.mask_density.map(|density| random_mask(queries * rows, density, self.seed));
        let mask = allowed.as_ref().map(|allowed| ArrayView::new(allowed, rows, queries).unwrap());
        let allows = |query: usize, row: usize| allowed.as_ref().is_none_or(|allowed| allowed[query * rows + row] != 0);
        let expected = ranked(&query.to_array().unwrap(), &train.to_array().unwrap(), self.metric, allows);
        test(query, train, mask, &expected);
        let upload = |rows: ArrayView| device.upload(rows).unwrap();
        test(upload(query).view(), upload(train).view(), mask.map(upload).as_ref().map(Array::view), &expected);
    }
}

fn equals_a_direct_search(subject: &Subject) {
    let (device, k) = (subject.open(), prop_oneof![1..3usize, 1..3usize, 3..20usize, 90..600usize]);
    check(if subject.is_software { 60 } else { 200 }, (cases(), k), |(case, k)| {
        case.run(&device, |query, train, mask, expected| {
            let found = knn(&device, query, train, &KnnOptions { k, metric: Some(case.metric), mask }).unwrap();
            assert!((found.indices().unwrap(), found.distances().unwrap()) == table(expected, k, case.metric));
        });
    });
}

fn radius_search_equals_a_direct_search(subject: &Subject) {
    let device = subject.open();
    check(if subject.is_software { 16 } else { 60 }, (cases(), 0..40usize), |(case, rank)| {
        case.run(&device, |query, train, mask, expected| {
            // A distance that occurs, so that the edge is tested.
            let radius = expected.iter().flatten().nth(rank).map_or(f32::INFINITY, |entry| entry.1 as f32);
            let is_inside =
                |distance: f32| if case.metric == Metric::Dot { distance >= radius } else { distance <= radius };
            let found =
                radius_search(&device, query, train, radius, &RadiusOptions { metric: Some(case.metric), mask })
                    .unwrap();
            assert_eq!(found.offsets.len(), case.queries + 1);
            for (ends, all) in found.offsets.windows(2).zip(expected) {
                let inside =
                    all.iter().map(|&(index, distance)| (index, distance as f32)).filter(|entry| is_inside(entry.1));
                assert!((ends[0]..ends[1]).map(|entry| (found.indices[entry], found.distances[entry])).eq(inside));
            }
        });
    });
}

/// Far more neighbours than a cube holds, or than the host takes at a time.
fn long_lists_are_whole(subject: &Subject) {
    let (query, train) = (random_rows(12, 5, 1), random_rows(30_000, 5, 2));
    let expected = ranked(&query, &train, Metric::L2, |_, _| true);
    let device = subject.open_with_limit(1_000_000);
    for k in [1024, 1025, 31_000] {
        assert!(search(&device, &query, &train, k, Metric::L2) == table(&expected, k, Metric::L2), "k is {k}");
    }
    let all = radius_search(&device, &query, &train, f32::INFINITY, &Default::default()).unwrap();
    assert!((all.indices, all.distances) == table(&expected, 30_000, Metric::L2));
}

fn extreme_rows_do_not_overflow(subject: &Subject) {
    let device = subject.open();
    for (width, metric) in [128, 129, 32_768].into_iter().flat_map(|width| METRICS.map(|metric| (width, metric))) {
        let of = |values: &[u8]| array(&values.iter().flat_map(|&value| vec![value; width]).collect::<Vec<_>>(), width);
        let query = of(&[0, 255].repeat(5));
        for train in [of(&[0, 255]), of(&[255]), of(&[0, 0])] {
            let expected = direct_search(&query, &train, 2, metric);
            assert_eq!(search(&device, &query, &train, 2, metric), expected, "{metric}, {width} wide");
        }
    }
}

fn missing_neighbours_are_marked(subject: &Subject) {
    let (device, query, train) = (subject.open(), array(&[0u8, 0], 2), array(&[3u8, 4], 2));
    assert_eq!(search(&device, &query, &train, 2, Metric::L2), (vec![0, -1], vec![5.0, f32::INFINITY]));
    assert_eq!(search(&device, &query, &train, 1, Metric::L2), (vec![0], vec![5.0]));
}

fn finds_the_last_of_262144_rows(subject: &Subject) {
    let train = random_rows(262_144, 128, 1);
    let query = array(&train.values::<u8>().unwrap()[262_143 * 128..], 128);
    let (indices, distances) = search(&subject.open(), &query, &train, 2, Metric::L2);
    assert_eq!((indices[0], distances[0]), (262_143, 0.0));
    assert_eq!((indices, distances), direct_search(&query, &train, 2, Metric::L2));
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
        for k in [2, 3] {
            assert!(search(&device, &query, &train, k, Metric::L2).0.iter().step_by(k).eq(&order));
        }
        assert!(device.stats().peak_bytes <= limit);
    }
}

fn ties_across_splits_and_chunks_go_to_the_first_row(subject: &Subject) {
    let distinct = random_rows(1001, 128, 4);
    let (query, train) = (random_rows(20, 128, 5), array(&distinct.values::<u8>().unwrap().repeat(9), 128));
    for (k, metric) in [(2, Metric::L2), (2, Metric::Hamming), (12, Metric::L2), (5, Metric::L1)] {
        let expected = direct_search(&query, &train, k, metric);
        assert!(metric.is_binary() || expected.0[1] == expected.0[0] + 1001);
        for device in [subject.open(), subject.open_with_limit(1_000_000)] {
            assert_eq!(search(&device, &query, &train, k, metric), expected);
        }
    }
}

fn results_larger_than_the_limit_come_in_batches(subject: &Subject) {
    let (query, train, device) = (random_rows(1500, 7, 6), random_rows(700, 7, 7), subject.open_with_limit(1_000_000));
    let allowed = random_mask(1500 * 700, 0.5, 8);
    let options = KnnOptions { k: 100, metric: None, mask: Some(ArrayView::new(&allowed, 700, 1500).unwrap()) };
    let found = knn(&device, &query, &train, &options).unwrap();
    let expected = ranked(&query, &train, Metric::L2, |query, row| allowed[query * 700 + row] != 0);
    assert!((found.indices().unwrap(), found.distances().unwrap()) == table(&expected, 100, Metric::L2));
    assert!(device.stats().peak_bytes <= 1_000_000);
}

fn a_train_set_serves_many_threads(subject: &Subject) {
    let as_floats = |rows: Array, offset: f32| {
        array(&rows.values::<u8>().unwrap().iter().map(|&byte| f32::from(byte) + offset).collect::<Vec<_>>(), 24)
    };
    let (device, whole) = (subject.open(), as_floats(random_rows(500, 24, 9), 0.0));
    let images = [0..200, 200..200, 200..500]
        .map(|rows| array(&whole.values::<f32>().unwrap()[24 * rows.start..24 * rows.end], 24));
    let train = TrainSet::new(&device, &images).unwrap();
    assert_eq!([199, 200, 500].map(|row| train.locate(row)), [Some((0, 199)), Some((2, 0)), None]);
    // Its floats are bytes, so bytes were all that went to the device.
    assert_eq!(device.stats().uploaded_bytes, if subject.is_gpu() { 500 * 24 } else { 0 });
    std::thread::scope(|scope| {
        for thread in 0..6 {
            let (device, train, whole) = (&device, &train, &whole);
            scope.spawn(move || {
                let query = as_floats(random_rows(1 + 20 * thread, 24, thread as u64), [0.0, 0.5][thread % 2]);
                assert_eq!(search(device, &query, train, 3, Metric::L2), direct_search(&query, whole, 3, Metric::L2));
            });
        }
    });
}

fn bad_input_is_named(subject: &Subject) {
    let (device, options, rows) = (subject.open(), KnnOptions::default(), random_rows(4, 128, 0));
    let (floats, long) = (array(&[0f32; 128], 128), random_rows(1, 32_769, 0));
    assert_error(knn(&device, &rows, &random_rows(4, 64, 0), &options), &["128 x u8", "64 x u8"]);
    assert_error(knn(&device, &rows, &floats, &options), &["128 x u8", "128 x f32"]);
    assert_error(knn(&device, &long, &long, &options), &["32769", "32768"]);
    assert_error(knn(&device, &rows, &rows, &KnnOptions { k: 0, ..options }), &["k is 0"]);
    assert_error(knn(&device, &rows, &rows, &KnnOptions { k: 1 << 60, ..options }), &["bytes are needed"]);
    assert_error(
        knn(&device, &floats, &floats, &KnnOptions { metric: Some(Metric::Hamming), ..options }),
        &["hamming", "f32"],
    );
    assert_error(
        knn(&device, &rows, &rows, &KnnOptions { mask: Some(rows.view()), ..options }),
        &["[4, 128]", "[4, 4]"],
    );
    assert_error(radius_search(&device, &rows, &rows, -1.0, &Default::default()), &["radius is -1"]);
    assert_error(TrainSet::new(&device, [&rows, &floats]), &["image 0", "128 x u8", "image 1", "128 x f32"]);
}
