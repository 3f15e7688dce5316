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
mod found;
mod gpu;
#[cfg(feature = "kernel-source")]
mod kernels;
mod method;
mod scales;
mod tiles;

pub(crate) use self::gpu::unread::UnreadFeatures;
use self::scales::ScaleSpace;
use crate::array::white::check_white_level;
use crate::device::Job;
use crate::error::require;
use crate::features::selection::Selection;
use crate::{Array, ArrayView, Device, Features, Keypoint, Result};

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
#[derive(Clone, Copy)]
struct Request<'a> {
    image: ArrayView<'a>,
    options: &'a SiftOptions<'a>,
    selection: Selection<'a>,
    scales: &'a ScaleSpace,
    /// The keypoints to describe, if they are not to be detected.
    given: Option<&'a [Keypoint]>,
}

impl Request<'_> {
    /// How many features to keep, if those are simply the strongest.
    fn strongest(&self) -> Option<usize> {
        self.options.max_features.filter(|_| !self.options.spread)
    }

    fn white_level(&self) -> f32 {
        self.image.white_level(self.options.white_level)
    }

    /// Runs `work` on the request with its image in gray and checked. A GPU does both as it reads the image.
    fn on_host<T>(&self, work: impl FnOnce(&Request) -> Result<T>) -> Result<T> {
        let gray = (self.image.channels() > 1).then(|| self.image.to_gray()).transpose()?;
        let request = Request { image: gray.as_ref().map_or(self.image, Array::view), ..*self };
        request.image.check_exposure(self.options.white_level)?;
        work(&request)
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
    let selection = options.check(&image)?;
    given.map_or(Ok(()), |keypoints| selection.check_given(keypoints))?;
    let request =
        Request { image, options, selection, scales: &ScaleSpace::new(image.width(), image.height(), options), given };
    if request.scales.octaves == 0 {
        let (width, height) = (image.width(), image.height());
        require!(given.is_none_or(<[_]>::is_empty), "the image is {width}x{height}, but descriptors need at least 6x6");
        return request.on_host(|request| found::collect(request, Vec::new()));
    }
    match &mut device.job("sift")? {
        Job::Cpu(job) => request.on_host(|request| cpu::run(job, request)),
        Job::Gpu(job) => gpu::run(job, &request),
    }
}
