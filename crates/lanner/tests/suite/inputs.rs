//! Seeded inputs, and comparisons that several tests use.

use fastrand::Rng;
use lanner::{Array, ArrayView, Features, Metric};
use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

pub const METRICS: [Metric; 5] = [Metric::L2, Metric::L1, Metric::Hamming, Metric::Hamming2, Metric::Dot];

/// Checks a property on the same cases every run, and shrinks a failure.
pub fn check<S: Strategy>(cases: u32, strategy: S, property: impl Fn(S::Value)) {
    let config = Config { cases, failure_persistence: None, max_shrink_iters: 32, ..Config::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let outcome = runner.run(&strategy, |case| {
        property(case);
        Ok(())
    });
    outcome.unwrap();
}

pub fn array<T: lanner::Element>(values: &[T], width: usize) -> Array {
    ArrayView::new(values, width, values.len() / width).unwrap().to_array().unwrap()
}

pub fn random_rows(count: usize, width: usize, seed: u64) -> Array {
    let mut bytes = vec![0; count * width];
    Rng::with_seed(seed).fill(&mut bytes);
    array(&bytes, width)
}

/// Bytes of which a share is not zero.
pub fn random_mask(count: usize, density: f64, seed: u64) -> Vec<u8> {
    let mut rng = Rng::with_seed(seed);
    (0..count).map(|_| if rng.f64() < density { 1 << rng.u8(..8) } else { 0 }).collect()
}

/// Light and dark blobs of many sizes, one for every `spacing` pixels.
pub fn blobs(width: usize, height: usize, spacing: usize, seed: u64) -> Array {
    let (mut rng, mut pixels) = (Rng::with_seed(seed), vec![128f32; width * height]);
    for _ in 0..width * height / spacing + 1 {
        let (x, y) = (rng.usize(..width), rng.usize(..height));
        let (sigma, stretch) = (1.1 / (rng.f32() + 0.003).sqrt(), 0.6 + 0.8 * rng.f32());
        let (amplitude, reach) = (180.0 * (rng.f32() - 0.5), (5.0 * sigma) as usize);
        for row in y.saturating_sub(reach)..height.min(y + reach) {
            for column in x.saturating_sub(reach)..width.min(x + reach) {
                let (dx, dy) = (column as f32 - x as f32, row as f32 - y as f32);
                pixels[row * width + column] +=
                    amplitude * (-(dx * dx * stretch + dy * dy) / (2.0 * sigma * sigma)).exp();
            }
        }
    }
    array(&pixels.iter().map(|&value| value as u8).collect::<Vec<_>>(), width)
}

pub fn descriptors(features: &Features) -> &[[u8; 128]] {
    features.descriptors().values::<u8>().unwrap().as_chunks().0
}

fn row_bytes(features: &Features, row: usize) -> &[u8] {
    let rows = features.descriptors();
    let bytes = rows.values::<u8>().unwrap_or_else(|_| bytemuck::cast_slice(rows.values::<f32>().unwrap()));
    &bytes[row * bytes.len() / features.len()..][..bytes.len() / features.len()]
}

/// Asserts that `part` is, bit for bit, these rows of `whole`.
#[track_caller]
pub fn assert_rows(part: &Features, whole: &Features, rows: impl IntoIterator<Item = usize>) {
    let rows: Vec<usize> = rows.into_iter().collect();
    assert_eq!(part.len(), rows.len());
    for (place, row) in rows.into_iter().enumerate() {
        assert_eq!(part.keypoints().unwrap()[place], whole.keypoints().unwrap()[row], "keypoint {place}");
        assert_eq!(row_bytes(part, place), row_bytes(whole, row), "descriptor {place}");
    }
}

#[track_caller]
pub fn assert_identical(a: &Features, b: &Features) {
    assert_rows(a, b, 0..b.len());
}

#[track_caller]
pub fn assert_error<T: std::fmt::Debug>(result: lanner::Result<T>, words: &[&str]) {
    let message = result.unwrap_err().to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message:?} lacks one of {words:?}");
}
