//! The value that an image has for white.

use fearless_simd::{Level, dispatch};

use super::{Array, ArrayView, ElementType, Shape};
use crate::error::require;
use crate::{Error, Result};

/// A pixel this many times the white level shows that the white level is wrong.
pub const MAX_OVEREXPOSURE: f32 = 4.0;

pub fn check_white_level(given: Option<f32>) -> Result<()> {
    if let Some(white) = given {
        require!((1e-30..=1e30).contains(&white), "white_level is {white}, but must be 1e-30 to 1e30");
    }
    Ok(())
}

impl ArrayView<'_> {
    pub(crate) fn white_level(&self, given: Option<f32>) -> f32 {
        given.unwrap_or(match self.element_type() {
            ElementType::U8 => u8::MAX.into(),
            ElementType::U16 => u16::MAX.into(),
            ElementType::F32 => 1.0,
        })
    }

    /// Fails on the first pixel that is not finite or is far beyond white.
    pub(crate) fn check_exposure(&self, given: Option<f32>) -> Result<()> {
        if self.element_type() != ElementType::F32 && given.is_none() {
            return Ok(());
        }
        let white = self.white_level(given);
        match self.rows()?.first_beyond(MAX_OVEREXPOSURE * white) {
            None => Ok(()),
            Some((x, y, value)) if !value.is_finite() => {
                Err(Error::InvalidInput(format!("pixel ({x}, {y}) is {value}")))
            }
            Some((x, y, value)) => Err(Error::InvalidInput(format!(
                "pixel ({x}, {y}) is {value}, but white is taken to be {white}; scale the image, or set white_level"
            ))),
        }
    }

    /// A gray copy in bytes, unless the image has bytes already, and is gray or need not be.
    pub(crate) fn copy_in_bytes(&self, given: Option<f32>, needs_gray: bool) -> Result<Option<Array>> {
        if self.element_type() != ElementType::U8 || given.is_some() {
            return self.to_gray_bytes(given).map(Some);
        }
        (self.channels() > 1 && needs_gray).then(|| self.to_gray()).transpose()
    }

    /// A gray copy in which white is 255.
    fn to_gray_bytes(self, given: Option<f32>) -> Result<Array> {
        if self.channels() > 1 {
            return self.to_gray()?.view().to_gray_bytes(given);
        }
        self.check_exposure(given)?;
        let (rows, level, gain) = (self.rows()?, Level::new(), 255.0 / self.white_level(given));
        Ok(Array::build(Shape { element: ElementType::U8, ..self.shape }, |bytes: &mut [u8]| {
            let mut values = vec![0.0; self.width().min(bytes.len())];
            for (y, bytes) in bytes.chunks_exact_mut(self.width().max(1)).enumerate() {
                rows.read_channel(level, 0, y, 0, &mut values);
                dispatch!(level, _ => for (byte, value) in bytes.iter_mut().zip(&values) {
                    // Adding 2^23 leaves the nearest integer in the low bits.
                    *byte = ((value * gain).clamp(0.0, 255.0) + 8_388_608.0).to_bits() as u8;
                });
            }
        }))
    }
}
