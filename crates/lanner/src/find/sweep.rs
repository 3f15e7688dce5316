//! Lays out the search of one octave in one tile, and sets the scores that candidates need on their way.

use super::method::{Grid, Limits, RUN, Rung};
use super::model::{Model, Octave, Stage};
use super::pyramid::Plane;
use crate::features::tile::Area;

pub struct Sweep {
    pub grid: Grid,
    /// Of angles, at all scales.
    pub runs: usize,
    /// From coarse to fine.
    pub rungs: Vec<Rung>,
    pub limits: Limits,
}

/// The score at a stage of an instance that just reaches `min_score`.
fn expected(stage: &Stage, min_score: f32) -> f32 {
    (1.0 + (min_score.max(0.05).powi(-2) - 1.0) * stage.sensitivity).powf(-0.5)
}

/// The standard deviation of a score that is taken on so many of the pixels.
fn sampling_error(score: f32, count: usize) -> f32 {
    (1.0 - score * score) / (count as f32).sqrt()
}

/// The middles of the fewest equal parts of a range that are no longer than `step`: the first, the distance and the count.
fn spaced([low, high]: [f64; 2], step: f64) -> (f64, f64, usize) {
    let count = if low < high { ((high - low) / step).ceil() } else { 1.0 };
    (low + (high - low) / count / 2.0, (high - low) / count, count as usize)
}

impl Sweep {
    /// `core` is counted from the corner of the tile, whose levels are `planes`.
    pub fn new(model: &Model, octave: &Octave, min_score: f32, planes: &[Plane], core: &Area) -> Option<Self> {
        let ((top, level), probe) = (octave.rungs[0], &octave.probe);
        let finest = octave.rungs[octave.rungs.len() - 1].1;
        let zoom_of = |stage: usize, level: usize| (stage as f32 - level as f32).exp2();
        // At another scale the scene's level is blurred more, or less, than the template's.
        let mismatch = |stage: &Stage, zoom: f32| {
            let is_in_step = octave.scales.iter().all(|scale| (0.9..1.1).contains(&(*scale as f32 * zoom)));
            if is_in_step { 1.0 } else { stage.retention }
        };
        let rung = |&(stage, level): &(usize, usize)| {
            let (zoom, covered, stage) = (zoom_of(stage, level), 1 << (2 * stage), model.stages[stage].as_ref()?);
            let score = expected(stage, min_score) * stage.retention * mismatch(stage, zoom);
            // The less of the template a level shows, the less its score tells.
            let unseen = (1.0 - (covered * stage.area) as f32 / model.area as f32).max(1.0 - stage.energy);
            let slack = 0.015 + 0.035 * (unseen * 3.0).min(1.0);
            // Even all its pixels are only a sample of the scene's, which lie between them.
            let pixels = (stage.area as f32 * (octave.scales[0] as f32 * zoom).powi(2)).min(stage.area as f32);
            let left_out = (1.0 - stage.count as f32 / pixels).max(0.25);
            let error = sampling_error(score, stage.count.min(pixels as usize + 1)) * left_out.sqrt();
            Some(Rung {
                scene: planes[level],
                unit: (1 << level) as f32,
                zoom,
                points: stage.points,
                length: stage.length,
                radius: stage.radius,
                last_step: if level == finest { 0.12 } else { 0.25 },
                threshold: score - slack - 2.0 * error,
            })
        };
        let (rungs, unit, zoom) =
            (octave.rungs.iter().filter_map(rung).collect(), (1 << level) as f32, zoom_of(top, level));

        let stage = model.stages[top].as_ref()?;
        let score = expected(stage, min_score) * probe.retention * mismatch(stage, zoom);
        let (first_angle, angle_step, angles) = if model.ranges.is_full_turn() {
            let (_, step, count) = spaced([0.0, 360.0], probe.angle_step);
            (0.0, step, count)
        } else {
            spaced(model.ranges.angles, probe.angle_step)
        };
        let (first_scale, scale_step, scales) = spaced(octave.scales.map(f64::ln), probe.scale_step);
        let [xs, ys] = core.clone().map(|range| range.start >> level..range.end.div_ceil(1 << level));
        let pivot = (model.pivot / f64::from(1 << top)).cast::<f32>();
        let grid = Grid {
            scene: planes[level],
            left: xs.start as u32,
            top: ys.start as u32,
            right: xs.end as u32,
            bottom: ys.end as u32,
            unit,
            zoom,
            template: model.planes[top],
            pivot_x: pivot.x,
            pivot_y: pivot.y,
            points: probe.points,
            count: probe.count,
            first_angle: first_angle as f32,
            angle_step: angle_step as f32,
            angles: angles as u32,
            first_scale: first_scale.exp() as f32,
            scale_step: scale_step as f32,
            threshold: (score - 0.01 - sampling_error(score, probe.count as usize)).max(0.01),
        };
        Some(Self { grid, runs: scales * angles.div_ceil(RUN as usize), rungs, limits: model.ranges.limits() })
    }

    /// How many square blocks of this side cover the core, across and down.
    pub fn blocks(&self, side: usize) -> [usize; 2] {
        [self.grid.right - self.grid.left, self.grid.bottom - self.grid.top]
            .map(|length| (length as usize).div_ceil(side))
    }
}
