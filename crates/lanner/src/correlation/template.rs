//! Template matching.

use super::pattern::Pattern;
use super::request::Request;
use super::{Algorithm, Method, Mode};
use crate::{Array, ArrayView, Device, Result};

/// Options of [`match_template`] and [`Template::new`].
#[derive(Clone, Copy, Debug, Default)]
pub struct TemplateOptions<'a> {
    /// How the template and a window are compared.
    pub method: Method,
    /// Of the template's size, with one channel or all. Bytes leave out the pixels where they are 0; floats are
    /// weights that multiply both the template and the window.
    pub mask: Option<ArrayView<'a>>,
    /// How the sums are computed.
    pub algorithm: Algorithm,
}

/// Where a template fits best.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Location {
    /// The column of the image under the template's first pixel.
    pub x: usize,
    /// The row.
    pub y: usize,
    /// The score there.
    pub score: f32,
}

/// A template that is checked and measured once, for any number of images and threads. It keeps its weights on the
/// device for the last two plans, which follow from the device and the image's size.
///
/// ```
/// use lanner::{ArrayView, Device, Template};
///
/// let template = Template::new(ArrayView::new(&[1u8, 9, 2], 3, 1)?, &Default::default())?;
/// let best = template.best(&Device::new("cpu")?, ArrayView::new(&[5u8, 5, 10, 90, 20, 7], 6, 1)?)?;
/// assert_eq!((best.x, best.y), (2, 0));
/// # Ok::<(), lanner::Error>(())
/// ```
pub struct Template(Pattern);

impl Template {
    /// Takes 1 to 4 channels of `u8`, `u16` or `f32`. Images must have the same.
    pub fn new<'a>(template: impl Into<ArrayView<'a>>, options: &TemplateOptions) -> Result<Self> {
        Pattern::of_template(template.into(), options.method, options.mask, options.algorithm).map(Self)
    }

    /// The width and height of the scores in an image of this width and height.
    pub fn output_size(&self, image: [usize; 2]) -> Result<[usize; 2]> {
        Mode::Valid.check_sizes(image, self.0.size(), "template")
    }

    /// An `f32` score for each place where the template lies inside the image.
    pub fn scores<'a>(&self, device: &Device, image: impl Into<ArrayView<'a>>) -> Result<Array> {
        Request::new(image.into(), &self.0, Mode::Valid)?.map(device)
    }

    /// As [`scores`](Self::scores), into memory that the caller can use again.
    pub fn scores_into<'a>(&self, device: &Device, image: impl Into<ArrayView<'a>>, scores: &mut [f32]) -> Result<()> {
        Request::new(image.into(), &self.0, Mode::Valid)?.map_into(device, scores)
    }

    /// The best of the scores, which are never all stored. Ties go to the first in row order.
    pub fn best<'a>(&self, device: &Device, image: impl Into<ArrayView<'a>>) -> Result<Location> {
        Request::new(image.into(), &self.0, Mode::Valid)?.best(device)
    }
}

impl std::fmt::Debug for Template {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Template").field(&self.0.shape()).finish()
    }
}

/// The [scores](Template::scores) of a template that is used once.
pub fn match_template<'a>(
    device: &Device,
    image: impl Into<ArrayView<'a>>,
    template: impl Into<ArrayView<'a>>,
    options: &TemplateOptions,
) -> Result<Array> {
    Template::new(template, options)?.scores(device, image)
}
