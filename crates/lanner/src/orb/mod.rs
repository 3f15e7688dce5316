//! ORB (Rublee and others, "ORB: an efficient alternative to SIFT or SURF", 2011), with OpenCV's conventions.
//!
//! Each level of a pyramid has a share of the features. FAST finds its corners, twice its share of them get Harris's
//! measure, and the best are kept. A keypoint points at the centroid of a disc around it. Its descriptor compares blurred
//! pixels in a pattern that is turned to that angle.
//!
//! All of it is integers or [`rounded`](crate::rounded) floats, so every device gives the same bytes.

mod cpu;
mod gpu;
#[cfg(feature = "kernel-source")]
mod kernels;
mod levels;
mod method;
mod pattern;

use self::levels::Level;
use self::pattern::Pattern;
use crate::array::Shape;
use crate::array::white::check_white_level;
use crate::device::Job;
use crate::error::{named, require};
use crate::features::call::{Call, given_sites};
use crate::features::gpu::Pipeline;
use crate::features::selection::{MAX_SIDE, Quota, Selection};
use crate::features::site::Place;
use crate::{ArrayView, Device, ElementType, Error, Features, Keypoint, Metric, Result};

const DESCRIPTOR_BYTES: usize = 32;
const MAX_PATCH_SIZE: usize = 95;
/// Harris's measure reads this far.
const MIN_EDGE: usize = 4;
/// Of level 0, by `first_level`.
const MAX_ENLARGEMENT: f32 = 4.0;

/// What ranks ORB's corners.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OrbScore {
    /// Harris's measure, among the best by FAST's.
    #[default]
    Harris,
    /// The greatest threshold at which FAST still finds the corner.
    Fast,
}

impl std::str::FromStr for OrbScore {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        named(name, "a score", &[("harris", Self::Harris), ("fast", Self::Fast)])
    }
}

/// Options of [`orb`] and [`orb_describe`]. The defaults are OpenCV's.
#[derive(Clone, Copy, Debug)]
pub struct OrbOptions<'a> {
    /// The most features, which the levels share. The default is 500.
    pub max_features: usize,
    /// A `u8` image of the same size: features where it is 0 are dropped, before `max_features` applies.
    pub mask: Option<ArrayView<'a>>,
    /// Choose each level's features evenly over the image, not just the strongest.
    pub spread: bool,
    /// The ratio of one level's size to the next, above 1 and up to 4. The default is 1.2.
    pub scale_factor: f32,
    /// Levels of the pyramid, 1 to 32. The default is 8.
    pub levels: usize,
    /// The border of a level that has no features; it counts as at least 4. The default is 31.
    pub edge_threshold: usize,
    /// The level that is the image itself. Earlier ones are enlarged, up to 4 times. The default is 0.
    pub first_level: usize,
    /// Pixels in each comparison, 2 to 4. With 3 or 4 the metric is [`Metric::Hamming2`]. The default is 2.
    pub wta_k: usize,
    /// What ranks the corners.
    pub score: OrbScore,
    /// The side of the pattern, 5 to 95. The default, 31, has the learned pattern, and others a seeded one.
    pub patch_size: usize,
    /// By how many grey levels a corner must differ from its arc. The default is 20.
    pub fast_threshold: u8,
    /// The value that becomes 255. The default is 255 for `u8`, 65535 for `u16` and 1 for `f32`.
    pub white_level: Option<f32>,
}

impl Default for OrbOptions<'_> {
    fn default() -> Self {
        Self {
            max_features: 500,
            mask: None,
            spread: false,
            scale_factor: 1.2,
            levels: 8,
            edge_threshold: 31,
            first_level: 0,
            wta_k: 2,
            score: OrbScore::Harris,
            patch_size: 31,
            fast_threshold: 20,
            white_level: None,
        }
    }
}

impl OrbOptions<'_> {
    fn check(&self, size: [usize; 2]) -> Result<()> {
        let &Self { scale_factor: factor, levels, first_level: first, wta_k, patch_size: patch, .. } = self;
        require!(factor > 1.0 && factor <= 4.0, "scale_factor is {factor}, but must be above 1 and at most 4");
        require!((1..=32).contains(&levels), "levels is {levels}, but must be 1 to 32");
        require!(first < levels, "first_level is {first}, but there are {levels} levels");
        let (enlargement, most) =
            (factor.powi(first as i32), MAX_ENLARGEMENT.min(MAX_SIDE as f32 / size[0].max(size[1]) as f32));
        require!(
            enlargement <= most,
            "first_level {first} enlarges the image {enlargement} times, but {most} is the most"
        );
        require!((2..=4).contains(&wta_k), "wta_k is {wta_k}, but must be 2 to 4");
        require!((5..=MAX_PATCH_SIZE).contains(&patch), "patch_size is {patch}, but must be 5 to {MAX_PATCH_SIZE}");
        check_white_level(self.white_level)
    }
}

/// A checked call.
struct Request<'a> {
    call: Call<'a>,
    options: &'a OrbOptions<'a>,
    /// Those that are large enough for a corner.
    levels: Vec<Level>,
    pattern: Pattern,
}

impl Request<'_> {
    fn threshold(&self) -> u8 {
        self.options.fast_threshold.max(1)
    }

    /// How far from its site a feature may read the image.
    fn margin(&self) -> usize {
        self.levels.last().map_or(0, |level| (self.pattern.radius as f32 * level.scale.max(1.0)) as usize)
    }
}

/// A level's share of the features, from among its best corners by FAST's score.
fn quota_of(level: &Level, options: &OrbOptions) -> Quota {
    let hopefuls = match options.score {
        _ if options.spread => usize::MAX,
        OrbScore::Harris => level.share.saturating_mul(2),
        OrbScore::Fast => level.share,
    };
    Quota { count: level.share, hopefuls }
}

/// The level that suits a given keypoint's size, and its pixel there.
fn place_of(keypoint: &Keypoint, levels: &[Level], options: &OrbOptions) -> Place {
    let level =
        (keypoint.size / options.patch_size as f32).log(options.scale_factor).round() + options.first_level as f32;
    let level = (level as usize).min(levels.len().saturating_sub(1));
    levels.get(level).map_or(Place::default(), |&Level { scale, size, .. }| {
        let nearest = |place: f32, side: usize| (crate::rounded::round(place / scale).max(0) as usize).min(side - 1);
        Place::new(level, [nearest(keypoint.x, size[0]), nearest(keypoint.y, size[1])], 0)
    })
}

/// Detects and describes ORB features in a gray or RGB image of `u8`, `u16` or `f32`.
///
/// Features are ordered by level, row and column. Descriptors are 32 bytes, the same on every device.
pub fn orb<'a>(device: &Device, image: impl Into<ArrayView<'a>>, options: &OrbOptions) -> Result<Features> {
    run(device, image.into(), None, options)
}

/// Describes given keypoints, in their order. Each takes the level that suits its size, and its own angle.
pub fn orb_describe<'a>(
    device: &Device,
    image: impl Into<ArrayView<'a>>,
    keypoints: &[Keypoint],
    options: &OrbOptions,
) -> Result<Features> {
    Ok(run(device, image.into(), Some(keypoints), options)?.with_keypoints(keypoints))
}

fn run(device: &Device, image: ArrayView, given: Option<&[Keypoint]>, options: &OrbOptions) -> Result<Features> {
    require!(options.max_features > 0, "max_features is 0, but must be at least 1");
    let mut selection = Selection::new(&image, Some(options.max_features), options.mask, options.spread)?;
    options.check(selection.size)?;
    let levels = levels::of(selection.size, options);
    selection.quotas = levels.iter().filter(|_| given.is_none()).map(|level| quota_of(level, options)).collect();
    given.map_or(Ok(()), |keypoints| selection.check_given(keypoints))?;
    let call = Call {
        name: "orb",
        image,
        white_level: options.white_level,
        selection,
        row: Shape::plane(DESCRIPTOR_BYTES, 1, ElementType::U8),
        metric: if options.wta_k == 2 { Metric::Hamming } else { Metric::Hamming2 },
        has_laplacians: false,
        given: given.map(|keypoints| given_sites(keypoints, |keypoint| place_of(keypoint, &levels, options))),
    };
    if levels.is_empty() {
        return call.nothing(2 * MIN_EDGE + 1);
    }
    let request = Request { call, options, levels, pattern: Pattern::new(options) };
    request.call.run(device, |job| match job {
        Job::Cpu(job) => crate::features::cpu::run(job, &request),
        Job::Gpu(job) => Pipeline::new(&request.call).run(job, &request, 0.0..0.99),
    })
}
