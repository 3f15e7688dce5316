//! Correlation, convolution and template matching: all slide a pattern over an image and sum products.
//!
//! Small patterns are summed directly, and bytes then in exact integers. Large ones go through the FFT in overlapping
//! tiles. A score also needs each window's mean and spread, which come from sliding sums of integers, so that nothing
//! cancels. Where `f32` would not give a score to 1e-4, the FFT runs at twice the precision.

mod cpu;
mod gpu;
#[cfg(feature = "kernel-source")]
mod kernels;
mod levels;
mod method;
mod pattern;
mod request;
mod score;
mod survey;
mod template;

pub use self::method::{Algorithm, Method, Mode};
use self::pattern::Pattern;
pub(crate) use self::pattern::{MAX_MAGNITUDE, check_pattern_size};
use self::request::Request;
pub use self::template::{Location, Template, TemplateOptions, match_template};
use crate::{Array, ArrayView, Device, Result};

/// Options of [`correlate`] and [`convolve`].
#[derive(Clone, Copy, Debug, Default)]
pub struct CorrelateOptions {
    /// Which positions of the kernel give a value.
    pub mode: Mode,
    /// How the sums are computed.
    pub algorithm: Algorithm,
}

fn filter<T>(
    image: ArrayView,
    kernel: ArrayView,
    options: &CorrelateOptions,
    flips: bool,
    run: impl FnOnce(Request) -> Result<T>,
) -> Result<T> {
    let pattern = Pattern::of_kernel(kernel, flips, options.algorithm)?;
    run(Request::new(image, &pattern, options.mode)?)
}

/// At each position, the sum of the products of the kernel and the pixels under it, as `f32`. Each channel of the
/// image is filtered by itself, with a kernel of one channel.
///
/// ```
/// use lanner::{ArrayView, Device, correlate};
///
/// let (image, kernel) = (ArrayView::new(&[1u8, 2, 3, 4], 4, 1)?, ArrayView::new(&[-1f32, 2.0], 2, 1)?);
/// let sums = correlate(&Device::new("cpu")?, image, kernel, &Default::default())?;
/// assert_eq!(sums.values::<f32>()?, [3.0, 4.0, 5.0]);
/// # Ok::<(), lanner::Error>(())
/// ```
pub fn correlate<'a>(
    device: &Device,
    image: impl Into<ArrayView<'a>>,
    kernel: impl Into<ArrayView<'a>>,
    options: &CorrelateOptions,
) -> Result<Array> {
    filter(image.into(), kernel.into(), options, false, |request| request.map(device))
}

/// As [`correlate`], with the kernel turned by 180 degrees.
pub fn convolve<'a>(
    device: &Device,
    image: impl Into<ArrayView<'a>>,
    kernel: impl Into<ArrayView<'a>>,
    options: &CorrelateOptions,
) -> Result<Array> {
    filter(image.into(), kernel.into(), options, true, |request| request.map(device))
}

/// As [`correlate`], into memory that the caller can use again. [`Mode::output_size`] gives its size.
pub fn correlate_into<'a>(
    device: &Device,
    image: impl Into<ArrayView<'a>>,
    kernel: impl Into<ArrayView<'a>>,
    options: &CorrelateOptions,
    sums: &mut [f32],
) -> Result<()> {
    filter(image.into(), kernel.into(), options, false, |request| request.map_into(device, sums))
}

/// As [`convolve`], into memory that the caller can use again.
pub fn convolve_into<'a>(
    device: &Device,
    image: impl Into<ArrayView<'a>>,
    kernel: impl Into<ArrayView<'a>>,
    options: &CorrelateOptions,
    sums: &mut [f32],
) -> Result<()> {
    filter(image.into(), kernel.into(), options, true, |request| request.map_into(device, sums))
}
