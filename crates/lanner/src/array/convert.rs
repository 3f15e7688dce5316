//! To and from the types of `image` and `ndarray`, without a copy.

use std::ops::Deref;

use image::{DynamicImage, ImageBuffer, Pixel};

use super::{Array, ArrayView, Element};
use crate::error::require;
use crate::{Error, Result};

/// # Panics
/// If a side is over 2^31 - 1, or the pixels have more than 4 channels.
impl<'a, P: Pixel<Subpixel: Element>, C: Deref<Target = [P::Subpixel]>> From<&'a ImageBuffer<P, C>> for ArrayView<'a> {
    fn from(image: &'a ImageBuffer<P, C>) -> Self {
        let (width, channels) = (image.width() as usize, usize::from(P::CHANNEL_COUNT));
        Self::strided(image.as_raw(), width, image.height() as usize, channels, width * channels)
            .expect("the image is usable")
    }
}

impl<'a> TryFrom<&'a DynamicImage> for ArrayView<'a> {
    type Error = Error;

    fn try_from(image: &'a DynamicImage) -> Result<Self> {
        let (width, height, channels) =
            (image.width() as usize, image.height() as usize, image.color().channel_count().into());
        let (bytes, stride) = (image.as_bytes(), width * channels);
        match usize::from(image.color().bytes_per_pixel()) / channels {
            1 => Self::strided(bytes, width, height, channels, stride),
            2 => Self::strided::<u16>(bytemuck::cast_slice(bytes), width, height, channels, stride),
            _ => Self::strided::<f32>(bytemuck::cast_slice(bytes), width, height, channels, stride),
        }
    }
}

/// Rows and columns, and perhaps channels, in standard layout.
#[cfg(feature = "ndarray")]
impl<'a, T: Element, D: ndarray::Dimension> TryFrom<ndarray::ArrayView<'a, T, D>> for ArrayView<'a> {
    type Error = Error;

    fn try_from(array: ndarray::ArrayView<'a, T, D>) -> Result<Self> {
        let (shape, values) = (array.shape(), array.to_slice());
        require!((2..=3).contains(&shape.len()), "an array of shape {shape:?} has no rows and columns");
        require!(values.is_some(), "the array's strides are {:?}; pass its `as_standard_layout()`", array.strides());
        let channels = shape.get(2).copied().unwrap_or(1);
        Self::strided(values.unwrap_or_default(), shape[1], shape[0], channels, shape[1] * channels)
    }
}

impl Array {
    /// The values as an image. Fails unless `P` has the array's type and channels.
    ///
    /// ```
    /// use image::{GrayImage, Luma};
    /// use lanner::{Device, match_template};
    ///
    /// let scene = GrayImage::from_fn(9, 8, |x, y| Luma([(x * y) as u8]));
    /// let scores = match_template(&Device::new("cpu")?, &scene, &scene, &Default::default())?;
    /// assert!(scores.as_image::<Luma<f32>>()?[(0, 0)][0] > 0.999);
    /// # Ok::<(), lanner::Error>(())
    /// ```
    pub fn as_image<P: Pixel<Subpixel: Element>>(&self) -> Result<ImageBuffer<P, &[P::Subpixel]>> {
        let (shape, wanted) = (self.shape, usize::from(P::CHANNEL_COUNT));
        require!(shape.channels == wanted, "the array has {} channels, not {wanted}", shape.channels);
        Ok(ImageBuffer::from_raw(shape.width as u32, shape.height as u32, self.values()?)
            .expect("the values fill the shape"))
    }

    /// The values as rows, columns and channels. Fails if `T` is not the array's type.
    ///
    /// ```
    /// use lanner::{ArrayView, Device, correlate};
    /// use ndarray::array;
    ///
    /// let (image, kernel) = (array![[1f32, 2.0, 3.0]], array![[1f32, 1.0]]);
    /// let [image, kernel] = [ArrayView::try_from(image.view())?, kernel.view().try_into()?];
    /// let sums = correlate(&Device::new("cpu")?, image, kernel, &Default::default())?;
    /// assert_eq!(sums.as_ndarray::<f32>()?, array![[[3.0], [5.0]]]);
    /// # Ok::<(), lanner::Error>(())
    /// ```
    #[cfg(feature = "ndarray")]
    pub fn as_ndarray<T: Element>(&self) -> Result<ndarray::ArrayView3<'_, T>> {
        let shape = [self.shape.height, self.shape.width, self.shape.channels];
        Ok(ndarray::ArrayView3::from_shape(shape, self.values()?).expect("the values fill the shape"))
    }
}
