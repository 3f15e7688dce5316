//! What a search needs of a template.

mod planes;
mod probe;
mod stage;
mod survey;

pub use self::probe::Probe;
pub use self::stage::Stage;
use self::survey::Survey;
use super::cutout::Cutout;
use super::pose::{Point, area, rectangle};
use super::pyramid::Plane;
use super::ranges::Ranges;

/// Directions in which the outline touches the mask.
const OUTLINE_CORNERS: usize = 24;
/// A larger instance goes from the scene's second level straight to the comparison of all its pixels.
const MAX_BASE_AREA: f64 = 20_000.0;

/// Scales at which the same level of the scene is searched.
pub struct Octave {
    pub scales: [f64; 2],
    /// Levels of the template and of the scene, from coarse to fine. The first pair is searched, and all are refined.
    pub rungs: Vec<(usize, usize)>,
    pub probe: Probe,
}

pub struct Model {
    pub ranges: Ranges,
    /// The planes and the points, as devices read them.
    pub words: Vec<u32>,
    /// The pixels that count, cropped to them, and their halvings.
    pub planes: Vec<Plane>,
    /// The number of those pixels, if there are ranges.
    pub area: usize,
    /// Poses turn about the centre of the detail, which then moves least. This is its place in the first plane.
    pub pivot: Point,
    /// From the pivot: the template's corners, the planes' corners, a convex outline of the pixels that count, and one of them.
    pub corners: [Point; 4],
    pub crop: [Point; 4],
    pub outline: Vec<Point>,
    pub anchor: Point,
    /// By level. One that is not used, or is flat, is missing.
    pub stages: Vec<Option<Stage>>,
    pub octaves: Vec<Octave>,
}

impl Model {
    pub fn new(cutout: &Cutout, ranges: Ranges) -> Self {
        let (mut words, planes) = planes::build(cutout, !ranges.are_single());
        let (origin, outline) = (Point::from(cutout.bounds().map(|range| range.start as f64)), outline_of(cutout));
        let frame = |size: [usize; 2]| rectangle(Point::repeat(-0.5), Point::from(size.map(|side| side as f64 - 0.5)));
        let crop = frame(planes[0].size());
        let (mut pivot, mut stages, mut octaves) = (crop[0].lerp(&crop[2], 0.5), Vec::new(), Vec::new());
        let mut counted = 0;
        if !ranges.are_single() {
            let surveys = Survey::of_levels(&words, &planes);
            counted = surveys[0].area;
            let top = Survey::coarsest_fit(&surveys);
            pivot = surveys[top].centre().cast() * f64::from(1 << top);
            for (octave, scales) in ranges.octaves() {
                // The scene has no level finer than its pixels, so the last stages of a small instance share the first.
                let finest = level_for((scales[0] * scales[1]).sqrt(), surveys.len());
                let level_of = |stage: usize| stage.saturating_add_signed(octave);
                let mut rungs: Vec<_> =
                    (finest..=top.max(finest)).rev().map(|stage| (stage, level_of(stage))).collect();
                if area(&outline) * scales[0].powi(2) > MAX_BASE_AREA {
                    rungs.truncate(1 + rungs[1..].iter().filter(|(_, level)| *level > 0).count());
                }
                let probe = Probe::new(&mut words, &surveys[rungs[0].0], pivot, &ranges);
                octaves.push(Octave { scales, rungs, probe });
            }
            let is_used = |level: usize| octaves.iter().flat_map(|octave| &octave.rungs).any(|rung| rung.0 == level);
            let mut stage = |survey: &Survey| Stage::new(&mut words, survey, pivot, survey.level >= top);
            stages = surveys.iter().map(|survey| is_used(survey.level).then(|| stage(survey)).flatten()).collect();
        }
        let [x, _, y] = cutout.spans[cutout.spans.len() / 2];
        Self {
            corners: frame(cutout.size()).map(|corner| corner - origin - pivot),
            crop: crop.map(|corner| corner - pivot),
            outline: outline.iter().map(|corner| corner - origin - pivot).collect(),
            anchor: Point::new(x as f64, y as f64) - origin - pivot,
            ranges,
            words,
            planes,
            area: counted,
            pivot,
            stages,
            octaves,
        }
    }

    /// How far the pixels that count reach from the pivot.
    pub fn reach(&self) -> f64 {
        self.crop.iter().map(Point::norm).fold(0.0, f64::max)
    }

    /// Beyond this scale the template fits a scene of this size at no angle: it covers more, or is longer than the diagonal.
    pub fn greatest_scale_in(&self, size: [usize; 2]) -> f64 {
        let (room, sides) = (Point::from(size.map(|side| side as f64 + 2.0)), self.crop[2] - self.crop[0]);
        (room.product() / area(&self.outline)).sqrt().min(room.norm() / sides.max())
    }

    pub fn level_for(&self, scale: f64) -> usize {
        level_for(scale, self.planes.len())
    }
}

/// The plane to compare with the scene's pixels at this scale. A finer one would alias.
fn level_for(scale: f64, levels: usize) -> usize {
    ((-scale.log2() - 0.25) as usize).min(levels - 1)
}

/// The outermost corners of pixels in several directions, clockwise.
fn outline_of(cutout: &Cutout) -> Vec<Point> {
    let spans =
        if cutout.mask.is_some() { &cutout.spans } else { &vec![cutout.spans[0], cutout.spans[cutout.size()[1] - 1]] };
    let corners = spans.iter().flat_map(|span| {
        let [first, last, y] = span.map(|at| at as f64);
        rectangle(Point::new(first - 0.5, y - 0.5), Point::new(last + 0.5, y + 0.5))
    });
    let outermost = |index: usize| {
        let (sine, cosine) = ((index as f64 + 0.01) / OUTLINE_CORNERS as f64 * std::f64::consts::TAU).sin_cos();
        let height = |corner: &Point| corner.x * cosine + corner.y * sine;
        corners.clone().max_by(|a, b| height(a).total_cmp(&height(b))).expect("a pixel counts")
    };
    let mut outline: Vec<_> = (0..OUTLINE_CORNERS).map(outermost).collect();
    outline.dedup();
    if outline.first() == outline.last() {
        outline.pop();
    }
    outline
}
