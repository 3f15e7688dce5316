//! The points and steps with which a level of a template is searched for.

use nalgebra::{Matrix2, Rotation2};

use super::survey::{Offset, Survey};
use crate::find::method::MAX_SEARCH_POINTS;
use crate::find::pose::Point;
use crate::find::ranges::Ranges;

const MIN_POINTS: usize = 64;
/// Half a step of angle or scale leaves this much of the score.
const HALF_STEP_LIKENESS: f32 = 0.94;
/// The longest step: in pixels at the farthest point, from which a refinement still finds its way, and in radians.
const MAX_STEP_PIXELS: f32 = 2.2;
const MAX_STEP: f32 = 0.3;
/// Over the template's. Points of a pose that is a little off may fall on it.
const BACKGROUND_VARIANCE: f32 = 3.0;

pub struct Probe {
    /// The first word of the points, and their number.
    pub points: u32,
    pub count: u32,
    /// In degrees, and as a logarithm.
    pub angle_step: f64,
    pub scale_step: f64,
    /// What is left of a score at the worst place between the poses that are tried.
    pub retention: f32,
}

impl Probe {
    pub fn new(words: &mut Vec<u32>, survey: &Survey, pivot: Point, ranges: &Ranges) -> Self {
        let (samples, pivot) = (survey.pick(MAX_SEARCH_POINTS), survey.local(pivot));
        let reach = samples.iter().map(|one| (one.place - pivot).norm()).fold(1.0, f32::max);
        let likeness = |turn: f32, growth: f32, shift: Offset| {
            let matrix: Matrix2<f32> = Rotation2::new(turn).matrix() * growth.exp();
            survey.likeness(words, &samples, BACKGROUND_VARIANCE, |place| pivot + shift + matrix * (place - pivot))
        };
        let longest_step = |is_free: bool, [turn, growth]: [f32; 2]| {
            let steps = std::iter::successors(Some(MAX_STEP.min(MAX_STEP_PIXELS / reach)), |step| Some(step * 0.85));
            let is_short = |step: &f32| {
                step * reach < 0.5 || likeness(turn * step, growth * step, Offset::zeros()) >= HALF_STEP_LIKENESS
            };
            if is_free { steps.into_iter().find(is_short).unwrap_or_default() } else { 0.0 }
        };
        let [_, _, turns, grows] = ranges.free();
        let (turn, growth) = (longest_step(turns, [0.5, 0.0]), longest_step(grows, [0.0, 0.5]));
        let corners = [[1.0, 1.0, 1.0], [1.0, -1.0, -1.0], [-1.0, 1.0, -1.0], [-1.0, -1.0, 1.0]];
        let at_corner = |[x, y, side]: [f32; 3]| likeness(turn * side / 2.0, growth * x / 2.0, Offset::new(x, y) / 2.0);
        let retention = corners.map(at_corner).iter().sum::<f32>() / 4.0;

        // A lower score needs more points to stand out from chance.
        let count = (36.0 / (retention.powi(2) * survey.energy.sqrt())) as usize;
        let (first, picked) = (words.len(), survey.pick(count.clamp(MIN_POINTS, MAX_SEARCH_POINTS)));
        words.extend(picked.iter().flat_map(|one| [one.place.x - pivot.x, one.place.y - pivot.y]).map(f32::to_bits));
        let (angle_step, scale_step) = (f64::from(turn).to_degrees(), growth.into());
        Self { points: first as u32, count: picked.len() as u32, angle_step, scale_step, retention }
    }
}
