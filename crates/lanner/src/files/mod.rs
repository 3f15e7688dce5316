//! Reads image files. Libraries decode them.

mod arrange;
mod tiff;

use std::fs::File;
use std::io::{BufRead, BufReader, Cursor, Seek};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use image::metadata::Orientation;
use image::{ImageDecoder, ImageReader, Limits};

use crate::array::Shape;
use crate::{Array, ElementType, Error, Result};

/// The most bytes that a decoded image may have: a gigapixel of 8-bit RGBA.
const MAX_DECODED_BYTES: usize = 4 << 30;

type Decoding<T> = std::result::Result<T, Box<dyn std::error::Error>>;

trait Source: BufRead + Seek {}
impl<T: BufRead + Seek> Source for T {}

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
    let file = File::open(path).map_err(|cause| Error::Io { path: path.into(), cause })?;
    let (stored, orientation) = decode(path, &mut BufReader::new(file))?;
    arrange::upright(arrange::in_color(stored, color)?, orientation)
}

/// As [`imread`], for the content of a file, and with the pixels as they are stored: EXIF orientation is not applied.
/// The name is only for errors.
pub fn decode_as_stored(name: impl AsRef<Path>, content: &[u8], color: Color) -> Result<Array> {
    arrange::in_color(decode(name.as_ref(), &mut Cursor::new(content))?.0, color)
}

fn decode(path: &Path, file: &mut dyn Source) -> Result<(Array, Orientation)> {
    let is_tiff = tiff::is_tiff(file.fill_buf().map_err(|cause| Error::Io { path: path.into(), cause })?);
    // Decoders panic on some damaged files.
    let decoded = catch_unwind(AssertUnwindSafe(|| if is_tiff { tiff::decode(file) } else { decode_other(file) }));
    let decoded = decoded.unwrap_or_else(|_| Err("it is damaged, or of a kind that its decoder fails on".into()));
    decoded.map_err(|error| Error::Decode { path: path.into(), reason: error.to_string() })
}

fn decode_other(file: &mut dyn Source) -> Decoding<(Array, Orientation)> {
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
