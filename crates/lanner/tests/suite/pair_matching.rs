use fastrand::Rng;
use lanner::{Array, ArrayView, Device, Metric, PairOptions, match_pairs};
use proptest::prelude::*;

use crate::Subject;
use crate::inputs::{array, assert_error, check};
use crate::reference::ranked;

crate::tests![
    equals_the_tests_applied_to_direct_searches,
    long_sets_and_tight_limits_change_nothing,
    bad_input_is_named
];

/// Noisy copies of rows from one pool, so that there are matches, near misses and ties. Each value comes `repeats` times:
/// with 4, the bounds of the CPU are tight.
fn related_sets(lengths: &[usize], repeats: usize, rng: &mut Rng) -> Vec<Array> {
    let count = lengths.iter().max().unwrap() + 1;
    let pool: Vec<[u8; 128]> =
        (0..count).map(|row| std::array::from_fn(|_| if row == 0 { 255 } else { rng.u8(..) })).collect();
    let mut set = |&length: &usize| {
        let rows = (0..length).flat_map(|_| {
            let noise = [0, 20, 60, 120, 200][rng.usize(..5)];
            let row = pool[rng.usize(..count)].map(|value| value.saturating_sub(rng.u8(..=noise)));
            (0..128).map(move |at| row[at / repeats])
        });
        array(&rows.collect::<Vec<_>>(), 128)
    };
    lengths.iter().map(&mut set).collect()
}

fn direct_matches(a: &Array, b: &Array, options: &PairOptions) -> Vec<[u32; 2]> {
    let claim = |all: &Vec<(i32, f64)>| {
        let &(row, distance) = all.first()?;
        let is_distinct = all.get(1).is_none_or(|second| distance < options.ratio * second.1);
        (is_distinct && distance as f32 <= options.max_distance).then_some(row as u32)
    };
    let [forward, backward] =
        [(a, b), (b, a)].map(|(a, b)| Vec::from_iter(ranked(a, b, Metric::L2, |_, _| true).iter().map(claim)));
    let claims = (0..).zip(forward).filter_map(|(own, other)| Some([own, other?]));
    claims.filter(|&[own, other]| backward[other as usize] == Some(own)).collect()
}

fn matches(device: &Device, sets: &[Array], pairs: &[[usize; 2]], options: &PairOptions) -> Vec<Vec<[u32; 2]>> {
    match_pairs(device, &Vec::from_iter(sets.iter().map(Array::view)), pairs, options).unwrap()
}

fn equals_the_tests_applied_to_direct_searches(subject: &Subject) {
    let device = subject.open();
    let lengths = proptest::array::uniform3(prop_oneof![0..3usize, 3..40usize, 100..300usize, 400..600usize]);
    let pairs = proptest::collection::vec(proptest::array::uniform2(0..3usize), 0..5);
    let tests = (prop_oneof![Just(1.0), 0.5..1.0], prop_oneof![Just(f32::INFINITY), 200.0..700f32]);
    check(24, (lengths, pairs, tests, any::<u64>()), |(lengths, pairs, (ratio, max_distance), seed)| {
        let (sets, options) = (
            related_sets(&lengths, [1, 4, 4, 64][seed as usize % 4], &mut Rng::with_seed(seed)),
            PairOptions { ratio, max_distance },
        );
        let expected: Vec<_> = pairs.iter().map(|&[a, b]| direct_matches(&sets[a], &sets[b], &options)).collect();
        assert_eq!(matches(&device, &sets, &pairs, &options), expected);
    });
}

fn long_sets_and_tight_limits_change_nothing(subject: &Subject) {
    let sets = related_sets(&[17_000, 300, 700, 900], 4, &mut Rng::with_seed(1));
    let (pairs, options) = ([[1, 0], [2, 3], [3, 1], [1, 2], [3, 3]], PairOptions::default());
    let expected = matches(&Device::new("cpu").unwrap(), &sets, &pairs, &options);
    assert!(expected[0].len() > 20);
    assert_eq!(matches(&subject.open(), &sets, &pairs, &options), expected);
    let tight = subject.open_with_limit(1_000_000);
    assert_eq!(matches(&tight, &sets, &pairs, &options), expected);
    assert!(tight.stats().peak_bytes <= 1_000_000);
}

fn bad_input_is_named(subject: &Subject) {
    let (device, options) = (subject.open(), PairOptions::default());
    let [good, short] = [128, 32].map(|width| ArrayView::new(&[0u8; 128], width, 128 / width).unwrap());
    assert_error(match_pairs(&device, &[good, short], &[], &options), &["set 1 has rows of 32 x u8"]);
    assert_error(match_pairs(&device, &[good], &[[0, 1]], &options), &["pair 0 is [0, 1], but there are 1 sets"]);
    assert_error(match_pairs(&device, &[], &[], &PairOptions { ratio: 0.0, ..options }), &["ratio is 0"]);
    assert_error(
        match_pairs(&device, &[], &[], &PairOptions { max_distance: f32::NAN, ..options }),
        &["max_distance is NaN"],
    );
}
