//! SURF (Bay, Ess, Tuytelaars and Van Gool, "Speeded-Up Robust Features", 2008), with OpenCV's conventions.
//!
//! Box filters of growing size stand for the second derivatives of a Gaussian. A maximum of their determinant over
//! position and size is a keypoint. Haar wavelets around it give its angle, and gradients in its own frame its descriptor.
//! Every stage reads one integral image, so a feature costs the same at any size.
//!
//! The options are always here; the detector needs the Cargo feature `surf`.

#[cfg(feature = "surf")]
mod cpu;
#[cfg(feature = "surf")]
mod gpu;
#[cfg(all(feature = "surf", feature = "kernel-source"))]
mod kernels;
#[cfg(feature = "surf")]
mod method;
#[cfg(feature = "surf")]
mod request;

#[cfg(feature = "surf")]
use self::request::run;
use crate::{ArrayView, Device, Features, Keypoint, Result};

/// Options of [`surf`] and [`surf_describe`]. The defaults are OpenCV's.
#[derive(Clone, Copy, Debug)]
pub struct SurfOptions<'a> {
    /// The least determinant, on a scale where white is 255. The default is 100.
    pub hessian_threshold: f32,
    /// Keep only this many features, the strongest. Ties go to the first in the output order.
    pub max_features: Option<usize>,
    /// A `u8` image of the same size: features where it is 0 are dropped, before `max_features` applies.
    pub mask: Option<ArrayView<'a>>,
    /// Choose the `max_features` evenly over the image, not just the strongest.
    pub spread: bool,
    /// Octaves, 1 to 6. The default is 4.
    pub octaves: usize,
    /// Sizes searched in each octave, 1 to 8. The default is 3.
    pub layers: usize,
    /// Give 128 values in place of 64.
    pub extended: bool,
    /// Find no angles: all are 270.
    pub upright: bool,
    /// The value that becomes 255. The default is 255 for `u8`, 65535 for `u16` and 1 for `f32`.
    pub white_level: Option<f32>,
}

impl Default for SurfOptions<'_> {
    fn default() -> Self {
        Self {
            hessian_threshold: 100.0,
            max_features: None,
            mask: None,
            spread: false,
            octaves: 4,
            layers: 3,
            extended: false,
            upright: false,
            white_level: None,
        }
    }
}

/// Detects and describes SURF features in a gray or RGB image of `u8`, `u16` or `f32`. Without the Cargo feature `surf`,
/// it fails and says how to enable that.
///
/// Features are ordered by octave, layer, row and column. Descriptors are `f32` of unit length.
pub fn surf<'a>(device: &Device, image: impl Into<ArrayView<'a>>, options: &SurfOptions) -> Result<Features> {
    run(device, image.into(), None, options)
}

/// Describes given keypoints, in their order and at their own angles, unless the options are upright.
pub fn surf_describe<'a>(
    device: &Device,
    image: impl Into<ArrayView<'a>>,
    keypoints: &[Keypoint],
    options: &SurfOptions,
) -> Result<Features> {
    Ok(run(device, image.into(), Some(keypoints), options)?.with_keypoints(keypoints))
}

#[cfg(not(feature = "surf"))]
fn run(_: &Device, _: ArrayView, _: Option<&[Keypoint]>, _: &SurfOptions) -> Result<Features> {
    Err(crate::Error::InvalidInput(
        "this build leaves out SURF, which appears to be patented in the US until April 2029 (US 8,165,401); to include \
         it, run `pip install . -C maturin.build-args=\"--features surf\"` in Lanner's source, or give Cargo `--features surf`"
            .into(),
    ))
}
