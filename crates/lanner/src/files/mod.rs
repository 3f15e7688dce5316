//! Reads image files. Libraries decode them.

mod arrange;
mod tiff;

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use image::metadata::Orientation;
use image::{ImageDecoder, ImageReader, Limits};

use crate::array::Shape;
use crate::{Array, ElementType, Error, Result};

/// The most bytes that a decoded image may have: a gigapixel of 8-bit RGBA.
const MAX_DECODED_BYTES: usize = 4 << 30;

type Decoding<T> = std::result::Result<T, Box<dyn std::error::Error>>;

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
    let opened = File::open(path).map(BufReader::new).and_then(|mut file| Ok((tiff::is_tiff(file.fill_buf()?), file)));
    let (is_tiff, file) = opened.map_err(|cause| Error::Io { path: path.into(), cause })?;
    let decoded = if is_tiff { tiff::decode(file) } else { decode(file) };
    let (stored, orientation) =
        decoded.map_err(|error| Error::Decode { path: path.into(), reason: error.to_string() })?;
    arrange::upright(arrange::in_color(stored, color)?, orientation)
}

fn decode(file: BufReader<File>) -> Decoding<(Array, Orientation)> {
    let (mut reader, mut limits) = (ImageReader::new(file).with_guessed_format()?, Limits::no_limits());
    limits.max_alloc = Some(MAX_DECODED_BYTES as u64);
    reader.limits(limits);
    let mut decoder = reader.into_decoder()?;
    let (color, orientation) = (decoder.color_type(), decoder.orientation()?);
    let element = match color.bytes_per_pixel() / color.channel_count() {
        1 => ElementType::U8,
        2 => ElementType::U16,
        _ => ElementType::F32,
    };
    let (width, height) = decoder.dimensions();
    let mut image = blank([width as usize, height as usize], color.channel_count().into(), element)?;
    decoder.read_image(image.values_mut())?;
    Ok((image, orientation))
}

fn check_size([width, height]: [usize; 2], pixel_bytes: usize) -> Decoding<()> {
    if width.saturating_mul(height).saturating_mul(pixel_bytes) > MAX_DECODED_BYTES {
        return Err(format!("it is {width}x{height}, over the limit of 4 GiB once decoded").into());
    }
    Ok(())
}

fn blank([width, height]: [usize; 2], channels: usize, element: ElementType) -> Decoding<Array> {
    check_size([width, height], channels * element.bytes())?;
    Ok(Array::try_zeros(Shape::checked(width, height, channels, element)?, lanner_gpu::zeroed_vec)?)
}
