//! The choices that callers make.

use std::str::FromStr;

use super::score::{CENTRED, DIFFERENCE, PRODUCT};
use crate::error::{named, require};
use crate::{Error, Result};

/// Which positions of a kernel give a value, as in SciPy. Pixels outside the image are 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Those where it lies inside the image.
    #[default]
    Valid,
    /// The middle of [`Full`](Self::Full), of the image's size.
    Same,
    /// Those where it touches the image.
    Full,
}

impl Mode {
    /// The width and height of the result, from those of the image and of the kernel or template.
    pub fn output_size(self, image: [usize; 2], kernel: [usize; 2]) -> Result<[usize; 2]> {
        self.check_sizes(image, kernel, "kernel")
    }

    pub(super) fn check_sizes(self, image: [usize; 2], pattern: [usize; 2], name: &str) -> Result<[usize; 2]> {
        let sizes = || format!("the {name} is {}x{} and the image {}x{}", pattern[0], pattern[1], image[0], image[1]);
        require!(!image.contains(&0) && !pattern.contains(&0), "{}, but neither may be empty", sizes());
        let fits = pattern[0] <= image[0] && pattern[1] <= image[1];
        require!(fits || self != Self::Valid, "{}, so the {name} fits nowhere", sizes());
        Ok([0, 1].map(|axis| match self {
            Self::Valid => image[axis] - pattern[axis] + 1,
            Self::Same => image[axis],
            Self::Full => image[axis].saturating_add(pattern[axis] - 1),
        }))
    }

    /// How far the first position is before the image.
    pub(super) fn lead(self, kernel_side: usize) -> usize {
        match self {
            Self::Valid => 0,
            Self::Same => kernel_side / 2,
            Self::Full => kernel_side - 1,
        }
    }
}

impl FromStr for Mode {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        named(name, "a mode", &[("valid", Self::Valid), ("same", Self::Same), ("full", Self::Full)])
    }
}

/// How a template `T` and a window `I` of the image are compared, as in OpenCV. Sums are over pixels and channels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Method {
    /// The sum of `(T - I)²`. The least is the best.
    Sqdiff,
    /// That over the product of the norms of `T` and `I`.
    SqdiffNormed,
    /// The sum of `T I`.
    Ccorr,
    /// That over the product of the norms.
    CcorrNormed,
    /// The same sum, once each channel of `T` and of `I` has lost its mean.
    Ccoeff,
    /// That over the product of the norms that remain: the correlation coefficient.
    #[default]
    CcoeffNormed,
}

impl Method {
    pub(super) fn form(self) -> u32 {
        match self {
            Self::Sqdiff | Self::SqdiffNormed => DIFFERENCE,
            Self::Ccorr | Self::CcorrNormed => PRODUCT,
            Self::Ccoeff | Self::CcoeffNormed => CENTRED,
        }
    }

    pub(super) fn is_normed(self) -> bool {
        matches!(self, Self::SqdiffNormed | Self::CcorrNormed | Self::CcoeffNormed)
    }

    /// Whether a score needs more of a window than one weighted sum.
    pub(super) fn needs_energy(self) -> bool {
        !matches!(self, Self::Ccorr | Self::Ccoeff)
    }
}

impl FromStr for Method {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let methods = [
            ("sqdiff", Self::Sqdiff),
            ("sqdiff_normed", Self::SqdiffNormed),
            ("ccorr", Self::Ccorr),
            ("ccorr_normed", Self::CcorrNormed),
            ("ccoeff", Self::Ccoeff),
            ("ccoeff_normed", Self::CcoeffNormed),
        ];
        named(name, "a method", &methods)
    }
}

/// How sums of products are computed. Normed scores take the FFT unless they can be exact, and so do masked differences.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Algorithm {
    /// Whichever should be quickest within the memory limit.
    #[default]
    Auto,
    /// Product by product.
    Direct,
    /// The FFT, in the quickest tiles.
    Fft,
    /// The FFT, in tiles of this width and height. Each is rounded up to a length that the device can transform; a GPU takes at most 2048.
    Tiles([usize; 2]),
}

impl FromStr for Algorithm {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        named(name, "an algorithm", &[("auto", Self::Auto), ("direct", Self::Direct), ("fft", Self::Fft)])
    }
}
