//! Measures a level of a template on a sample of its pixels, and picks those that tell most.

use nalgebra::Vector2;

use crate::find::method::{counts, template_at, value_of};
use crate::find::pose::Point;
use crate::find::pyramid::Plane;

pub type Offset = Vector2<f32>;

/// Pixels in a sample, unless the detail lies in fewer than `MIN_DETAILED` of them.
const SAMPLED: usize = 2048;
const MIN_DETAILED: f32 = 100.0;
/// A level is searched if it has so many pixels and such a share of the template's variance.
const MIN_AREA: usize = 64;
const MIN_ENERGY: f32 = 0.15;
/// A large level needs only half the share that noise would keep.
const LARGE_AREA: usize = 1024;
/// Nor is it searched if more than this share of its pixels are on its outline.
const MAX_RIM: f32 = 0.6;

#[derive(Clone, Copy)]
pub struct Sample {
    pub place: Offset,
    pub value: f32,
    pub slope: Offset,
    is_on_rim: bool,
}

pub struct Survey {
    pub level: usize,
    pub plane: Plane,
    /// Pixels that count.
    pub area: usize,
    /// The level's share of the template's variance.
    pub energy: f32,
    samples: Vec<Sample>,
    /// How much each tells: they average 1.
    worths: Vec<f32>,
}

/// The share of the variance of white noise that a level keeps.
pub fn noise_energy(level: usize) -> f32 {
    if level == 0 { 1.0 } else { 0.3 / 4f32.powi(level as i32) }
}

/// One pixel in each stretch of `stride`, at places that follow no pattern of the template's.
fn sample(words: &[u32], plane: &Plane, stride: usize) -> Vec<Sample> {
    let (pitch, first, end) = (plane.pitch as usize, plane.first as usize, plane.row(plane.height as usize - 1).end);
    let jitter = |stretch: usize| ((stretch as u32).wrapping_mul(0x9e37_79b9) as usize * stride) >> 32;
    let indices = (first..end).step_by(stride).enumerate().map(|(stretch, start)| start + jitter(stretch));
    let sample = |index: usize| {
        let value = value_of(words[index]);
        let slope = |step: usize| {
            let [before, after] = [words[index - step], words[index + step]];
            let rise = value_of(after) - value_of(before) - (counts(after) - counts(before)) * value;
            rise / (counts(before) + counts(after)).max(1.0)
        };
        let is_on_rim = [index - 1, index + 1, index - pitch, index + pitch].iter().any(|&next| words[next] == 0);
        let offset = (index - first) as u32;
        let place = Offset::new((offset % plane.pitch) as f32, (offset / plane.pitch) as f32);
        Sample { place, value, slope: Offset::new(slope(1), slope(pitch)), is_on_rim }
    };
    let mut samples = Vec::with_capacity((end - first).div_ceil(stride).min(2 * SAMPLED));
    samples.extend(indices.filter(|&index| index < end && words[index] != 0).map(sample));
    samples
}

pub fn mean_of(values: impl ExactSizeIterator<Item = f32>) -> f32 {
    let count = values.len().max(1) as f64;
    (values.map(f64::from).sum::<f64>() / count) as f32
}

impl Survey {
    /// `energy` is still the variance.
    fn new(words: &[u32], plane: Plane, level: usize) -> Self {
        let area = words[plane.words()].iter().map(|&word| word & 1).sum::<u32>() as usize;
        let mut stride = area.div_ceil(SAMPLED);
        loop {
            let samples = sample(words, &plane, stride);
            let steepness = mean_of(samples.iter().map(|one| one.slope.norm_squared())).max(1e-30);
            let peakedness = mean_of(samples.iter().map(|one| (one.slope.norm_squared() / steepness).powi(2)));
            if stride > 1 && (peakedness < 1.0 || samples.len() as f32 / peakedness < MIN_DETAILED) {
                stride = stride.div_ceil(8);
                continue;
            }
            let mean = mean_of(samples.iter().map(|one| one.value));
            let energy = mean_of(samples.iter().map(|one| (one.value - mean).powi(2)));
            let (per_energy, per_steepness) = (energy.max(1e-30).recip(), steepness.recip());
            let worth = |one: &Sample| {
                (1.0 + (one.value - mean).powi(2) * per_energy + one.slope.norm_squared() * per_steepness) / 3.0
            };
            return Self { level, plane, area, energy, worths: samples.iter().map(worth).collect(), samples };
        }
    }

    /// Up to the last level that is not flat.
    pub fn of_levels(words: &[u32], planes: &[Plane]) -> Vec<Self> {
        let mut surveys: Vec<_> = (0..).zip(planes).map(|(level, &plane)| Self::new(words, plane, level)).collect();
        let variance = surveys[0].energy.max(1e-30);
        surveys.iter_mut().for_each(|survey| survey.energy = (survey.energy / variance).min(1.0));
        surveys.truncate(1 + surveys[1..].iter().take_while(|survey| survey.energy > 1e-7).count());
        surveys
    }

    /// The coarsest level that still shows the template well enough to search for it.
    pub fn coarsest_fit(surveys: &[Self]) -> usize {
        let fits = |survey: &&Self| {
            (survey.area >= MIN_AREA && survey.energy >= MIN_ENERGY)
                || (survey.area >= LARGE_AREA && survey.energy >= noise_energy(survey.level) / 2.0)
        };
        let is_thick = |survey: &&Self| mean_of(survey.samples.iter().map(|one| f32::from(one.is_on_rim))) <= MAX_RIM;
        surveys[1..].iter().take_while(fits).take_while(is_thick).count()
    }

    /// Of the squared slopes.
    pub fn centre(&self) -> Offset {
        let weighted = |one: &Sample| one.place.push(1.0).cast::<f64>() * f64::from(one.slope.norm_squared() + 1e-30);
        let sums: nalgebra::Vector3<f64> = self.samples.iter().map(weighted).sum();
        (sums.xy() / sums.z).cast()
    }

    /// A place in the first plane, in this one.
    pub fn local(&self, place: Point) -> Offset {
        (place / f64::from(1 << self.level)).cast()
    }

    /// At most `count` samples, spread over the template and more likely the more they tell.
    pub fn pick(&self, count: usize) -> Vec<Sample> {
        if self.samples.len() <= count {
            return self.samples.clone();
        }
        // No sample can be picked twice, so the others' chances rise.
        let mut factor = count as f32 / self.samples.len() as f32;
        for _ in 0..3 {
            factor *= count as f32 / self.worths.iter().map(|worth| (worth * factor).min(1.0)).sum::<f32>();
        }
        let (mut picked, mut chance, mut due) = (Vec::with_capacity(count), 0.0, 0.5);
        for (sample, worth) in self.samples.iter().zip(&self.worths) {
            chance += f64::from((worth * factor).min(1.0));
            if chance > due && picked.len() < count {
                picked.push(*sample);
                due = picked.len() as f64 + (0.5 + picked.len() as f64 * 0.618_034).fract();
            }
        }
        picked
    }

    /// The correlation of samples with the template at the places that `moved` gives them. `background` is the variance
    /// beside the template, over its own.
    pub fn likeness(
        &self,
        words: &[u32],
        samples: &[Sample],
        background: f32,
        moved: impl Fn(Offset) -> Offset,
    ) -> f32 {
        let (mut sums, mut strays) = ([0f32; 6], 0.0);
        for sample in samples {
            let place = moved(sample.place);
            let (value, coverage) = template_at(words, &self.plane, place.x, place.y);
            let [a, b] = [sample.value, value].map(|value| value - samples[0].value);
            let terms = if coverage > 0.2 { [1.0, a, b, a * a, b * b, a * b] } else { [0.0; 6] };
            sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
            // The pixels of a coarse level keep a distance from the outline.
            strays += if self.level == 0 { 1.0 - coverage } else { 0.5 * (1.0 - coverage).powi(2) }.powi(2);
        }
        let [count, a, b, a_squares, b_squares, products] = sums.map(f64::from);
        let background = 1.0 + f64::from(background * strays) / count;
        let norms = (a_squares - a * a / count) * (b_squares - b * b / count) * background;
        if norms > 0.0 { ((products - a * b / count) / norms.sqrt()).clamp(0.0, 1.0) as f32 } else { 0.0 }
    }

    /// The [`likeness`](Self::likeness) half a pixel off on both axes.
    pub fn likeness_between_pixels(&self, words: &[u32], samples: &[Sample]) -> f32 {
        let shifted = |x: f32| self.likeness(words, samples, 0.0, |place| place + Offset::new(x, 0.5));
        shifted(0.5).min(shifted(-0.5))
    }
}
