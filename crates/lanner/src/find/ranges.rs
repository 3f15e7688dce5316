//! The angles and scales that a search covers.

use super::method::Limits;
use crate::Result;
use crate::error::require;

const MAX_ANGLE: f64 = 720.0;
const MAX_SCALE: f64 = 100.0;

#[derive(Clone, Copy)]
pub struct Ranges {
    pub angles: [f64; 2],
    pub scales: [f64; 2],
}

impl Ranges {
    pub fn new(angles: [f64; 2], scales: [f64; 2]) -> Result<Self> {
        let checks = [("angles", angles, -MAX_ANGLE, MAX_ANGLE), ("scales", scales, 1.0 / MAX_SCALE, MAX_SCALE)];
        for (name, [low, high], least, greatest) in checks {
            require!(
                [low, high].iter().all(|end| (least..=greatest).contains(end)),
                "{name} is {low} to {high}, but must lie within {least} to {greatest}"
            );
            let hint = if name == "angles" { "; write a range across 0 like -10 to 10" } else { "" };
            require!(low <= high, "{name} is {low} to {high}, which is reversed{hint}");
        }
        Ok(Self { angles, scales })
    }

    /// Whether the template is neither turned nor scaled.
    pub fn are_single(&self) -> bool {
        self.angles == [0.0; 2] && self.scales == [1.0; 2]
    }

    pub fn is_full_turn(&self) -> bool {
        self.angles[1] - self.angles[0] >= 360.0
    }

    /// Which of x, y, the angle and the scale can change.
    pub fn free(&self) -> [bool; 4] {
        [true, true, self.angles[0] < self.angles[1], self.scales[0] < self.scales[1]]
    }

    /// The nearest angle in the range.
    pub fn nearest_angle(&self, angle: f64) -> f64 {
        let [low, high] = self.angles;
        if self.is_full_turn() { low + (angle - low).rem_euclid(360.0) } else { angle.clamp(low, high) }
    }

    pub fn limits(&self) -> Limits {
        let [least_angle, greatest_angle] =
            if self.is_full_turn() { [-1e4, 1e4] } else { self.angles.map(|end| end as f32) };
        Limits {
            least_angle,
            greatest_angle,
            least_scale: self.scales[0] as f32,
            greatest_scale: self.scales[1] as f32,
        }
    }

    /// The scales in parts, each with the levels by which the scene is coarser than the template. A pixel of the
    /// template's level then spans 0.84 to 1.68 of the scene's.
    pub fn octaves(&self) -> impl Iterator<Item = (isize, [f64; 2])> {
        let [low, high] = self.scales;
        let [first, last] = self.scales.map(|scale| (scale.log2() + 0.25).floor() as isize);
        let start = move |octave: isize| (octave as f64 - 0.25).exp2().clamp(low, high);
        (first..=last).map(move |octave| (octave, [start(octave), start(octave + 1)]))
    }
}
