use std::path::Path;

use image::{DynamicImage, ImageDecoder, ImageError, ImageReader, Limits};

use super::{Array, ArrayView, Element};
use crate::{Error, Result};

/// The most bytes that a decoded image may have: a gigapixel of 8-bit RGBA.
const MAX_DECODED_BYTES: u64 = 4 << 30;

/// What [`imread`] returns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Color {
    /// One channel.
    #[default]
    Gray,
    /// Red, green and blue.
    Rgb,
    /// Those and alpha, which is opaque if the file has none.
    Rgba,
}

/// Reads a PNG, JPEG, TIFF, WebP, BMP, GIF or PNM file at its own depth, turned upright by its EXIF orientation.
/// The format is told from the content, not the name.
pub fn imread(path: impl AsRef<Path>, color: Color) -> Result<Array> {
    let path = path.as_ref();
    let reader = ImageReader::open(path).and_then(ImageReader::with_guessed_format);
    let reader = reader.map_err(|cause| Error::Io { path: path.into(), cause })?;
    let image = decode(reader).map_err(|error| Error::Decode { path: path.into(), reason: error.to_string() })?;

    let (width, height) = (image.width() as usize, image.height() as usize);
    let channels = usize::from(image.color().channel_count());
    let size = [width, height, channels];
    let [rgb, rgba] = [3, 4].map(|channels| [width, height, channels]);
    match (usize::from(image.color().bytes_per_pixel()) / channels, color) {
        (1, Color::Gray) => packed(image.as_bytes(), size)?.to_gray(),
        (2, Color::Gray) => packed::<u16>(bytemuck::cast_slice(image.as_bytes()), size)?.to_gray(),
        (_, Color::Gray) => packed::<f32>(bytemuck::cast_slice(image.as_bytes()), size)?.to_gray(),
        (1, Color::Rgb) => packed(&image.into_rgb8(), rgb)?.to_array(),
        (2, Color::Rgb) => packed(&image.into_rgb16(), rgb)?.to_array(),
        (_, Color::Rgb) => packed(&image.into_rgb32f(), rgb)?.to_array(),
        (1, Color::Rgba) => packed(&image.into_rgba8(), rgba)?.to_array(),
        (2, Color::Rgba) => packed(&image.into_rgba16(), rgba)?.to_array(),
        (_, Color::Rgba) => packed(&image.into_rgba32f(), rgba)?.to_array(),
    }
}

fn decode(mut reader: ImageReader<std::io::BufReader<std::fs::File>>) -> std::result::Result<DynamicImage, ImageError> {
    let mut limits = Limits::no_limits();
    limits.max_alloc = Some(MAX_DECODED_BYTES);
    reader.limits(limits.clone());
    let mut decoder = reader.into_decoder()?;
    limits.reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(image)
}

fn packed<T: Element>(values: &[T], [width, height, channels]: [usize; 3]) -> Result<ArrayView<'_>> {
    ArrayView::strided(values, width, height, channels, width * channels)
}
