//! Finds every instance of a template, at any angle and scale.
//!
//! A few points of the template are compared with every pixel of a coarse level of the scene, in a grid of poses. Each
//! peak climbs level by level, by the method of Gauss and Newton, and is dropped once its score is too low. Those that
//! remain are fitted and scored on all their pixels. With no ranges, the peaks come from the exact score map.

mod ascent;
mod call;
mod cpu;
mod cutout;
mod gauge;
mod gpu;
#[cfg(feature = "kernel-source")]
mod kernels;
mod method;
mod model;
mod nudge;
mod passes;
mod peaks;
mod polish;
mod pose;
mod pyramid;
mod ranges;
mod sweep;
mod thinning;

use self::cutout::Cutout;
use self::model::Model;
use self::peaks::Mapper;
use self::pose::Pose;
use self::ranges::Ranges;
use crate::error::require;
use crate::{ArrayView, Device, Result};

/// The least length of the template's longer side, at the least scale.
const MIN_SCALED_SIDE: f64 = 4.0;
/// Such a template takes long enough to prepare that the scene is copied to a GPU meanwhile.
const SLOW_TEMPLATE_PIXELS: usize = 1 << 16;

/// Options of [`find`] and [`Finder::new`].
#[derive(Clone, Copy, Debug)]
pub struct FindOptions<'a> {
    /// The least score of a hit, from 0 to 1. The default is 0.8.
    pub min_score: f32,
    /// Gives only so many, the best.
    pub max_hits: Option<usize>,
    /// A hit is dropped if it shares more than this of its area, or of a smaller one's, with a better hit. The default is 0.5.
    pub max_overlap: f64,
    /// The least and the greatest angle, in degrees clockwise on screen.
    pub angles: [f64; 2],
    /// The least and the greatest scale.
    pub scales: [f64; 2],
    /// Of the template's size. Pixels where it is 0 are left out, as are the template's transparent ones.
    pub mask: Option<ArrayView<'a>>,
}

impl Default for FindOptions<'_> {
    fn default() -> Self {
        Self { min_score: 0.8, max_hits: None, max_overlap: 0.5, angles: [0.0; 2], scales: [1.0; 2], mask: None }
    }
}

/// An instance of a template.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hit {
    /// The column of the template's centre in the scene.
    pub x: f64,
    /// Its row.
    pub y: f64,
    /// Degrees, clockwise on screen, within the range that was searched.
    pub angle: f64,
    /// The instance's size over the template's.
    pub scale: f64,
    /// The normed correlation with the scene's pixels, at most 1.
    pub score: f32,
    /// Of the template's outer edge: top left, top right, bottom right and bottom left.
    pub corners: [[f64; 2]; 4],
}

/// A template that is prepared once, for any number of scenes, devices and threads.
///
/// ```
/// use lanner::{ArrayView, Color, Device, FindOptions, Finder, imread};
///
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))?;
/// let scene = imread("samples/photos/camera.png", Color::Gray)?;
/// let part = ArrayView::strided(&scene.values::<u8>()?[100 * 512 + 200..], 81, 61, 1, 512)?;
/// let finder = Finder::new(part, &FindOptions { angles: [-180.0, 180.0], ..Default::default() })?;
/// let best = finder.find(&Device::new("cpu")?, &scene)?[0];
/// assert_eq!([best.x, best.y, best.angle].map(f64::round), [240.0, 130.0, 0.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Finder {
    model: Model,
    /// If there are no ranges.
    mapper: Option<Mapper>,
    size: [usize; 2],
    min_score: f32,
    max_hits: Option<usize>,
    max_overlap: f64,
}

impl Finder {
    /// Takes gray or RGB pixels of any type, with or without alpha. Only their brightness is compared.
    pub fn new<'a>(template: impl Into<ArrayView<'a>>, options: &FindOptions) -> Result<Self> {
        let FindOptions { min_score, max_hits, max_overlap, angles, scales, mask } = *options;
        require!((0.0..=1.0).contains(&min_score), "min_score is {min_score}, but must be 0 to 1");
        require!((0.0..=1.0).contains(&max_overlap), "max_overlap is {max_overlap}, but must be 0 to 1");
        require!(max_hits != Some(0), "max_hits is 0, but must be at least 1; leave it out to get all hits");
        let (ranges, cutout) = (Ranges::new(angles, scales)?, Cutout::new(template.into(), mask)?);
        let [width, height] = cutout.bounds().map(|range| range.len());
        require!(
            ranges.are_single() || width.max(height) as f64 * scales[0] >= MIN_SCALED_SIDE,
            "the template is {width}x{height}, which at a scale of {} is under {MIN_SCALED_SIDE} pixels long",
            scales[0]
        );
        let (model, size) = (Model::new(&cutout, ranges), cutout.size());
        let mapper = ranges.are_single().then(|| Mapper::new(cutout));
        Ok(Self { model, mapper, size, min_score, max_hits, max_overlap })
    }

    /// The instances in a scene, best first.
    pub fn find<'a>(&self, device: &Device, scene: impl Into<ArrayView<'a>>) -> Result<Vec<Hit>> {
        Ok(find_many(device, scene, &[self])?.remove(0))
    }

    fn check_fits(&self, scene: ArrayView) -> Result<()> {
        let ([wide, high], [width, height]) = (self.size, [scene.width(), scene.height()]);
        let least = self.model.ranges.scales[0];
        let fits = match self.mapper {
            Some(_) => wide <= width && high <= height,
            None => width * height > 0 && least <= self.model.greatest_scale_in([width, height]),
        };
        let scaled = if least == 1.0 { String::new() } else { format!(" at a scale of {least}") };
        require!(fits, "the template is {wide}x{high}, which{scaled} is too large for the {width}x{height} scene");
        Ok(())
    }

    /// The best poses that do not overlap.
    fn select(&self, poses: Vec<Pose>) -> Vec<Pose> {
        thinning::without_overlaps(poses, &self.model.outline, self.max_overlap, self.max_hits)
    }

    fn hit(&self, pose: &Pose) -> Hit {
        let corners = pose.apply(&self.model.corners);
        let centre = corners[0].lerp(&corners[2], 0.5);
        let corners = std::array::from_fn(|corner| corners[corner].into());
        Hit { x: centre.x, y: centre.y, angle: pose.angle, scale: pose.scale, score: pose.score, corners }
    }
}

impl std::fmt::Debug for Finder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Finder").field(&self.size).finish()
    }
}

/// The instances of a template that is used once, best first.
pub fn find<'a>(
    device: &Device,
    scene: impl Into<ArrayView<'a>>,
    template: impl Into<ArrayView<'a>>,
    options: &FindOptions,
) -> Result<Vec<Hit>> {
    let (scene, template) = (scene.into(), template.into());
    let is_slow = template.width() * template.height() >= SLOW_TEMPLATE_PIXELS && device.is_gpu();
    let (finder, copy) = std::thread::scope(|scope| {
        let copying = is_slow.then(|| scope.spawn(|| passes::copy_on(device, scene)));
        let finder = Finder::new(template, options);
        (finder, copying.map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))))
    });
    let (finder, copy) = (finder?, copy.transpose()?.flatten());
    finder.check_fits(scene)?;
    Ok(passes::run(device, scene, copy, &[&finder])?.remove(0))
}

/// The instances of each of several templates. The scene is copied and halved once for all.
pub fn find_many<'a>(device: &Device, scene: impl Into<ArrayView<'a>>, finders: &[&Finder]) -> Result<Vec<Vec<Hit>>> {
    let scene = scene.into();
    for (index, finder) in finders.iter().enumerate() {
        let name =
            |error: crate::Error| if finders.len() > 1 { error.about(format_args!("template {index}")) } else { error };
        finder.check_fits(scene).map_err(name)?;
    }
    passes::run(device, scene, None, finders)
}
