//! Every operation on seeded inputs of random sizes, with its result as plain numbers.

use std::sync::LazyLock;

use fastrand::Rng;
use lanner::{
    Array, Cascade, DetectOptions, Device, ElementType, Features, FindOptions, ImageMatchOptions, KnnOptions,
    MatchOptions, Metric, OrbOptions, RansacOptions, Result,
};

use crate::inputs::{array, blobs, random_rows};

/// The generator, and the most pixels on a side.
pub struct Inputs(pub Rng, pub usize);

impl Inputs {
    fn image(&mut self) -> Array {
        blobs(self.0.usize(80..=self.1), self.0.usize(80..=self.1), 60, self.0.u64(..))
    }

    /// An image and its top left corner.
    fn scene(&mut self) -> (Array, Array) {
        let (image, side) = (self.image(), self.0.usize(24..48));
        let rows = image.values::<u8>().unwrap().chunks(image.view().width()).take(side);
        let corner = array(&Vec::from_iter(rows.flat_map(|row| row[..side].iter().copied())), side);
        (image, corner)
    }

    fn rows(&mut self, width: usize) -> [Array; 2] {
        [(); 2].map(|()| random_rows(self.0.usize(1..3 * self.1), width, self.0.u64(..)))
    }

    /// Two thirds are shifted, by more the nearer they are if the scene is deep.
    fn pairs(&mut self, depth: f64) -> (Vec<[f64; 2]>, Vec<[f64; 2]>) {
        let pair = |index| {
            let [x, y, nearness] = [(); 3].map(|()| 1000.0 * self.0.f64());
            ([x, y], if index % 3 == 0 { [y, nearness] } else { [x + 20.0 + depth * nearness, y] })
        };
        (0..self.1).map(pair).unzip()
    }
}

fn numbers<T: Copy + Into<f64>>(values: &[T]) -> Vec<f64> {
    values.iter().map(|&value| value.into()).collect()
}

fn of_features(features: Features) -> Result<Vec<f64>> {
    let rows = features.descriptors();
    let rows = if rows.view().element_type() == ElementType::U8 {
        numbers(rows.values::<u8>()?)
    } else {
        numbers(rows.values::<f32>()?)
    };
    Ok([numbers::<f32>(bytemuck::cast_slice(features.keypoints()?)), rows].concat())
}

fn of_matches(matches: &lanner::Matches) -> Result<Vec<f64>> {
    Ok(matches.pairs()?.iter().flat_map(|pair| [pair.a.into(), pair.b.into(), f64::from(pair.distance)]).collect())
}

pub struct Operation {
    pub name: &'static str,
    /// Other tiles may change a value by this much.
    pub tolerance: f64,
    pub run: fn(&Device, &mut Inputs) -> Result<Vec<f64>>,
}

impl Operation {
    #[track_caller]
    pub fn assert_same(&self, found: &[f64], expected: &[f64]) {
        assert_eq!(found.len(), expected.len(), "{}", self.name);
        let is_near = |(a, b): (&f64, &f64)| a == b || (a - b).abs() <= self.tolerance;
        assert!(found.iter().zip(expected).all(is_near), "{} gave other values", self.name);
    }
}

const fn exact(name: &'static str, run: fn(&Device, &mut Inputs) -> Result<Vec<f64>>) -> Operation {
    Operation { name, tolerance: 0.0, run }
}

static EYES: LazyLock<Cascade> = LazyLock::new(|| Cascade::new("eye").unwrap());

pub const OPERATIONS: &[Operation] = &[
    exact("sift", |device, inputs| of_features(lanner::sift(device, &inputs.image(), &Default::default())?)),
    exact("orb", |device, inputs| {
        of_features(lanner::orb(device, &inputs.image(), &OrbOptions { levels: 3, ..Default::default() })?)
    }),
    #[cfg(feature = "surf")]
    exact("surf", |device, inputs| {
        of_features(lanner::surf(device, &inputs.image(), &lanner::SurfOptions { octaves: 2, ..Default::default() })?)
    }),
    exact("knn", |device, inputs| {
        let [a, b] = inputs.rows(24).map(|rows| {
            array(&Vec::from_iter(rows.values::<u8>().unwrap().iter().map(|&byte| f32::from(byte) / 7.0)), 24)
        });
        Ok(numbers(&lanner::knn(device, &a, &b, &KnnOptions { k: 5, ..Default::default() })?.indices()?))
    }),
    exact("radius_search", |device, inputs| {
        let ([a, b], options) = (inputs.rows(32), lanner::RadiusOptions { metric: Some(Metric::Hamming), mask: None });
        Ok(numbers(&lanner::radius_search(device, &a, &b, 115.0, &options)?.indices))
    }),
    exact("match", |device, inputs| {
        let ([a, b], options) =
            (inputs.rows(16), MatchOptions { ratio: Some(0.95), cross_check: true, ..Default::default() });
        of_matches(&lanner::match_features(device, &a, &b, &options)?)
    }),
    exact("match_pairs", |device, inputs| {
        let ([a, b], options) = (inputs.rows(128), lanner::PairOptions { ratio: 0.99, ..Default::default() });
        Ok(numbers(
            lanner::match_pairs(device, &[a.view(), b.view()], &[[0, 1], [1, 0]], &options)?.concat().as_flattened(),
        ))
    }),
    exact("match_images", |device, inputs| {
        let image = inputs.image();
        let found = lanner::match_images(device, &image, &image, &ImageMatchOptions::default())?;
        Ok([of_matches(&found.matches)?, found.homography.map_or(Vec::new(), |found| found.matrix.concat())].concat())
    }),
    exact("find_homography", |device, inputs| {
        let (src, dst) = inputs.pairs(0.0);
        Ok(lanner::find_homography(device, (&src, &dst), &RansacOptions::default())?.unwrap().matrix.concat())
    }),
    exact("find_fundamental", |device, inputs| {
        let (src, dst) = inputs.pairs(0.1);
        Ok(lanner::find_fundamental(device, (&src, &dst), &RansacOptions::default())?.unwrap().matrix.concat())
    }),
    exact("integral", |device, inputs| {
        Ok(lanner::integral(device, &inputs.image(), &Default::default())?
            .values::<i64>()?
            .iter()
            .map(|&sum| sum as f64)
            .collect())
    }),
    exact("detect", |device, inputs| {
        let options = DetectOptions { min_neighbors: 0, scale_factor: 1.4, ..Default::default() };
        let found = EYES.detect(device, &inputs.image(), &options)?;
        Ok(found.iter().flat_map(|one| [one.x, one.y, one.width].map(|value| value as f64)).collect())
    }),
    Operation {
        name: "match_template",
        tolerance: 1e-3,
        run: |device, inputs| {
            let (image, corner) = inputs.scene();
            Ok(numbers(lanner::match_template(device, &image, &corner, &Default::default())?.values::<f32>()?))
        },
    },
    Operation {
        name: "find",
        tolerance: 0.1,
        run: |device, inputs| {
            let ((image, corner), angles) = (inputs.scene(), [-10.0, 10.0]);
            let hits = lanner::find(
                device,
                &image,
                &corner,
                &FindOptions { min_score: 0.95, max_hits: Some(1), angles, ..Default::default() },
            )?;
            Ok(hits.iter().flat_map(|hit| [hit.x, hit.y, hit.angle]).collect())
        },
    },
];
