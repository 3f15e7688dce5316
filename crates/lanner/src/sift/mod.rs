//! SIFT (Lowe, "Distinctive Image Features from Scale-Invariant Keypoints", 2004), with OpenCV's conventions.
//!
//! The image is doubled and blurred step by step into octaves of `layers + 3` Gaussian planes, each octave half the
//! size of the last. An extremum of the differences of neighbouring planes, refined by Newton's method, is a *site*.
//! Each peak of a site's histogram of gradient directions makes a keypoint, and the gradients around a keypoint, in
//! its own frame, make its descriptor.
//!
//! Every stage looks only a bounded way around a pixel, so a tile with a margin gives exactly the features of its
//! core. The CPU always works in tiles, and a GPU does when the pyramid does not fit its memory limit.

mod cpu;
mod gpu;
#[cfg(feature = "kernel-source")]
mod kernels;
mod method;
mod scales;
mod tiles;

use self::scales::ScaleSpace;
use crate::array::Shape;
use crate::array::white::check_white_level;
use crate::device::Job;
use crate::error::require;
use crate::features::call::Call;
use crate::features::gpu::whole::UnreadFeatures;
use crate::features::selection::Selection;
use crate::features::site::Site;
use crate::{ArrayView, Device, ElementType, Features, Keypoint, Metric, Result};

/// Bytes in a descriptor: 4 x 4 cells of 8 directions.
const DESCRIPTOR_BYTES: usize = 128;
/// The scale on which pixels and contrasts are computed.
const WHITE: f32 = 255.0;

/// Options of [`sift`] and [`sift_describe`]. The defaults are OpenCV's.
#[derive(Clone, Copy, Debug)]
pub struct SiftOptions<'a> {
    /// Keep only this many features, the strongest. Ties go to the first in the output order.
    pub max_features: Option<usize>,
    /// A `u8` image of the same size: features where it is 0 are dropped, before `max_features` applies.
    pub mask: Option<ArrayView<'a>>,
    /// Choose the `max_features` evenly over the image, not just the strongest.
    pub spread: bool,
    /// Scales searched in each octave, 1 to 16. The default is 3.
    pub layers: usize,
    /// The least contrast, times `layers`, on a scale where white is 1. The default is 0.04.
    pub contrast_threshold: f32,
    /// The greatest ratio of a feature's two curvatures; larger keeps more points on edges. The default is 10.
    pub edge_threshold: f32,
    /// The blur of each octave's first plane, 0.5 to 8. The default is 1.6.
    pub sigma: f32,
    /// Give RootSIFT descriptors: the square roots of the L1-normalised values.
    pub root: bool,
    /// The value of white. The default is 255 for `u8`, 65535 for `u16` and 1 for `f32`.
    pub white_level: Option<f32>,
    /// Also keep extrema whose refinement does not settle on a pixel, which OpenCV drops. On by default: they make
    /// up for the matches that OpenCV loses when its quarter-pixel bias is removed.
    pub keep_unsettled: bool,
}

impl Default for SiftOptions<'_> {
    fn default() -> Self {
        Self {
            max_features: None,
            mask: None,
            spread: false,
            layers: 3,
            contrast_threshold: 0.04,
            edge_threshold: 10.0,
            sigma: 1.6,
            root: false,
            white_level: None,
            keep_unsettled: true,
        }
    }
}

impl<'a> SiftOptions<'a> {
    fn check(&self, image: &ArrayView) -> Result<Selection<'a>> {
        let &Self { layers, contrast_threshold: contrast, edge_threshold: edge, sigma, .. } = self;
        require!((1..=16).contains(&layers), "layers is {layers}, but must be 1 to 16");
        require!((0.0..=16.0).contains(&contrast), "contrast_threshold is {contrast}, but must be 0 to 16");
        require!(edge > 0.0 && edge.is_finite(), "edge_threshold is {edge}, but must be finite and above 0");
        require!((0.5..=8.0).contains(&sigma), "sigma is {sigma}, but must be 0.5 to 8");
        check_white_level(self.white_level)?;
        Selection::new(image, self.max_features, self.mask, self.spread)
    }
}

/// A checked request, as the back ends see it.
struct Request<'a> {
    call: Call<'a>,
    options: &'a SiftOptions<'a>,
    scales: ScaleSpace,
}

impl<'a> Request<'a> {
    fn new(image: ArrayView<'a>, given: Option<&[Keypoint]>, options: &'a SiftOptions) -> Result<Self> {
        let selection = options.check(&image)?;
        given.map_or(Ok(()), |keypoints| selection.check_given(keypoints))?;
        let call = Call {
            name: "sift",
            image,
            white_level: options.white_level,
            selection,
            row: Shape::plane(DESCRIPTOR_BYTES, 1, ElementType::U8),
            metric: Metric::L2,
            has_laplacians: false,
            given: given.map(|given| given.iter().map(|&keypoint| Site { keypoint, ..Site::default() }).collect()),
        };
        Ok(Self { call, options, scales: ScaleSpace::new(image.width(), image.height(), options) })
    }
}

/// Detects and describes SIFT features in a gray or RGB image of `u8`, `u16` or `f32`.
///
/// Features are ordered by octave, layer, row and column, then by falling angle. Descriptors are 128 values of `u8`.
pub fn sift<'a>(device: &Device, image: impl Into<ArrayView<'a>>, options: &SiftOptions) -> Result<Features> {
    run(device, image.into(), None, options)
}

/// Describes given keypoints, in their order. A descriptor depends only on the image and on its own keypoint's
/// position, size and angle, so describing detected keypoints gives their rows again.
pub fn sift_describe<'a>(
    device: &Device,
    image: impl Into<ArrayView<'a>>,
    keypoints: &[Keypoint],
    options: &SiftOptions,
) -> Result<Features> {
    run(device, image.into(), Some(keypoints), options)
}

fn run(device: &Device, image: ArrayView, given: Option<&[Keypoint]>, options: &SiftOptions) -> Result<Features> {
    let request = Request::new(image, given, options)?;
    if request.scales.octaves == 0 {
        return request.call.nothing(6);
    }
    request.call.run(device, |job| match job {
        Job::Cpu(job) => cpu::run(job, &request),
        Job::Gpu(job) => gpu::run(job, &request),
    })
}

/// Gives nothing unless the device is a GPU that holds the whole pyramid.
pub(crate) fn unread(device: &Device, image: ArrayView, options: &SiftOptions) -> Result<Option<UnreadFeatures>> {
    let request = Request::new(image, None, options)?;
    let (Job::Gpu(job), 1..) = (&mut device.job("sift")?, request.scales.octaves) else { return Ok(None) };
    Ok(gpu::unread(job, &request)?)
}
