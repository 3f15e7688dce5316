//! Brings decoded pixels to the channels that were asked for, and turns them upright.

use image::metadata::Orientation::{self, *};

use super::Color;
use crate::array::Shape;
use crate::{Array, Element, ElementType, Result};

pub fn in_color(image: Array, color: Color) -> Result<Array> {
    fn convert<T: Element>(image: &Array, channels: usize, opaque: T) -> Result<Array> {
        let (shape, values) = (image.view().shape, image.values::<T>()?);
        let (step, has_alpha) = (usize::from(shape.channels > 2), shape.channels.is_multiple_of(2));
        Ok(Array::build(Shape { channels, ..shape }, |all: &mut [T]| {
            for (to, from) in all.chunks_exact_mut(channels).zip(values.chunks_exact(shape.channels)) {
                (to[0], to[1], to[2]) = (from[0], from[step], from[2 * step]);
                to[3..].fill(if has_alpha { from[from.len() - 1] } else { opaque });
            }
        }))
    }
    let channels = match color {
        Color::Gray => 1,
        Color::Rgb => 3,
        Color::Rgba => 4,
    };
    match image.view().element_type() {
        _ if image.view().channels() == channels => Ok(image),
        _ if channels == 1 => image.view().to_gray(),
        ElementType::U8 => convert(&image, channels, u8::MAX),
        ElementType::U16 => convert(&image, channels, u16::MAX),
        ElementType::F32 => convert(&image, channels, 1f32),
    }
}

pub fn upright(image: Array, orientation: Orientation) -> Result<Array> {
    /// Rows that are filled together, so that a column of the source is read from the cache.
    const BAND: usize = 16;
    let (is_transposed, flips) = match orientation {
        NoTransforms => return Ok(image),
        FlipHorizontal => (false, [true, false]),
        FlipVertical => (false, [false, true]),
        Rotate180 => (false, [true, true]),
        Rotate90FlipH => (true, [false, false]),
        Rotate270 => (true, [true, false]),
        Rotate90 => (true, [false, true]),
        Rotate270FlipH => (true, [true, true]),
    };
    let stored = image.view().rows()?;
    let Shape { width, height, .. } = stored.shape;
    let shape = if is_transposed { Shape { width: height, height: width, ..stored.shape } } else { stored.shape };
    let bytes = shape.pixel_bytes();
    Ok(Array::build(shape, |all: &mut [u8]| {
        for (top, band) in (0..).step_by(BAND).zip(all.chunks_mut((BAND * shape.row_bytes()).max(1))) {
            for x in 0..shape.width {
                for (y, row) in (top..).zip(band.chunks_exact_mut(shape.row_bytes())) {
                    let [u, v] = if is_transposed { [y, x] } else { [x, y] };
                    let [u, v] = [if flips[0] { width - 1 - u } else { u }, if flips[1] { height - 1 - v } else { v }];
                    row[x * bytes..][..bytes].copy_from_slice(&stored.row(v)[u * bytes..][..bytes]);
                }
            }
        }
    }))
}
