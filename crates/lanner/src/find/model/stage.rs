//! The points with which a pose is refined at one level of a template.

use super::survey::{Survey, mean_of, noise_energy};
use crate::find::ascent::POINT_ROWS;
use crate::find::method::MAX_REFINE_POINTS;
use crate::find::pose::Point;

/// Of a level that is searched, where most candidates are.
const FIRST_POINTS: usize = 160;

pub struct Stage {
    /// The first word of the rows, their length, and the points in them.
    pub points: u32,
    pub length: u32,
    pub count: usize,
    pub radius: f32,
    /// Pixels of the level that count.
    pub area: usize,
    /// Its share of the template's variance.
    pub energy: f32,
    /// What is left of a score when the scene is read between its pixels.
    pub retention: f32,
    /// How much more a mismatch may weigh at this level than in the whole template.
    pub sensitivity: f32,
}

impl Stage {
    /// Gives nothing if the points are flat.
    pub fn new(words: &mut Vec<u32>, survey: &Survey, pivot: Point, is_first: bool) -> Option<Self> {
        let (samples, pivot) =
            (survey.pick(if is_first { FIRST_POINTS } else { MAX_REFINE_POINTS }), survey.local(pivot));
        let mean = f64::from(mean_of(samples.iter().map(|one| one.value)));
        let norm = samples.iter().map(|one| (f64::from(one.value) - mean).powi(2)).sum::<f64>().sqrt();
        if norm < 1e-18 {
            return None;
        }
        let some: Vec<_> = samples.iter().copied().step_by(samples.len().div_ceil(FIRST_POINTS)).collect();
        let retention = survey.likeness_between_pixels(words, &some).powf(0.6);
        let (first, length) = (words.len(), samples.len().next_multiple_of(16));
        words.resize(first + POINT_ROWS * length, 0);
        for (index, sample) in samples.iter().enumerate() {
            let (place, value) = (sample.place - pivot, (f64::from(sample.value) - mean) / norm);
            let column = [place.x, place.y, 1.0, value as f32];
            (0..).zip(column).for_each(|(row, entry)| words[first + row * length + index] = entry.to_bits());
        }
        Some(Self {
            points: first as u32,
            length: length as u32,
            count: samples.len(),
            radius: mean_of(samples.iter().map(|one| (one.place - pivot).norm_squared())).sqrt().max(1.0),
            area: survey.area,
            energy: survey.energy,
            retention,
            // A mismatch may be smoother than the template, and than noise.
            sensitivity: survey.energy.max(noise_energy(survey.level)).sqrt() / survey.energy,
        })
    }
}
