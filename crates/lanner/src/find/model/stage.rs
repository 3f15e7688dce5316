//! The points with which a pose is refined at one level of a template.
//!
//! A step of Gauss and Newton is linear in the scene's values at the points, with weights that depend on the template
//! alone (the inverse compositional method of Baker and Matthews).

use nalgebra::{Matrix4, Vector4};

use super::steering;
use super::survey::{Sample, Survey, mean_of, noise_energy};
use crate::find::method::{MAX_REFINE_POINTS, POINT_ROWS};
use crate::find::pose::Point;
use crate::find::ranges::Ranges;

/// Of a level that is searched, where most candidates are.
const FIRST_POINTS: usize = 160;
const DAMPING: f64 = 0.02;

pub struct Stage {
    /// The first word of the rows, their length, and the points in them.
    pub points: u32,
    pub length: u32,
    pub count: usize,
    pub radius: f32,
    /// The share of the level's pixels that are not among the points.
    pub left_out: f32,
    /// What is left of a score when the scene is read between its pixels.
    pub retention: f32,
    /// How much more a mismatch may weigh at this level than in the whole template.
    pub sensitivity: f32,
}

impl Stage {
    /// Gives nothing if the points are flat.
    pub fn new(words: &mut Vec<u32>, survey: &Survey, pivot: Point, ranges: &Ranges, is_first: bool) -> Option<Self> {
        let (samples, pivot) =
            (survey.pick(if is_first { FIRST_POINTS } else { MAX_REFINE_POINTS }), survey.local(pivot));
        let (count, mean) = (samples.len() as f64, f64::from(mean_of(samples.iter().map(|one| one.value))));
        let norm = samples.iter().map(|one| (f64::from(one.value) - mean).powi(2)).sum::<f64>().sqrt();
        if norm < 1e-18 {
            return None;
        }
        let radius = mean_of(samples.iter().map(|one| (one.place - pivot).norm_squared())).sqrt().max(1.0);
        let with_derivatives = |one: &Sample| {
            let (lever, slope) = ((one.place - pivot) / radius, one.slope);
            let derivatives = Vector4::new(slope.x, slope.y, lever.perp(&slope), lever.dot(&slope));
            ((f64::from(one.value) - mean) / norm, derivatives.cast::<f64>() / norm)
        };
        let mut points: Vec<_> = samples.iter().map(with_derivatives).collect();
        // What a change of brightness or contrast explains is taken out.
        let of_brightness = points.iter().map(|point| point.1).sum::<Vector4<f64>>() / count;
        let of_contrast: Vector4<f64> = points.iter().map(|point| point.1 * point.0).sum();
        points.iter_mut().for_each(|(value, derivatives)| *derivatives -= of_brightness + of_contrast * *value);
        let products: Matrix4<f64> = points.iter().map(|point| point.1 * point.1.transpose()).sum();
        let steering = steering(&products, ranges.free(), DAMPING);

        let some: Vec<_> = samples.iter().copied().step_by(samples.len().div_ceil(FIRST_POINTS)).collect();
        let retention = survey.likeness_between_pixels(words, &some).powf(0.6);
        let (first, length) = (words.len(), samples.len().next_multiple_of(16));
        words.resize(first + POINT_ROWS * length, 0);
        for (index, (sample, (value, derivatives))) in samples.iter().zip(points).enumerate() {
            let (place, weights) = (sample.place - pivot, (steering * derivatives).cast::<f32>());
            let column = [place.x, place.y, 1.0, value as f32, weights.x, weights.y, weights.z, weights.w];
            (0..).zip(column).for_each(|(row, entry)| words[first + row * length + index] = entry.to_bits());
        }
        Some(Self {
            points: first as u32,
            length: length as u32,
            count: samples.len(),
            radius,
            left_out: 1.0 - samples.len() as f32 / survey.area as f32,
            retention,
            // A mismatch may be smoother than the template, and than noise.
            sensitivity: survey.energy.max(noise_energy(survey.level)).sqrt() / survey.energy,
        })
    }
}
