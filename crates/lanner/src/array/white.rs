//! The value that an image has for white.

use fearless_simd::{Level, dispatch};

use super::luma::gray_byte;
use super::{Array, ArrayView, ElementType, Rows, Shape};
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

    /// Whether a pixel could be refused.
    pub(crate) fn may_be_overexposed(&self, given: Option<f32>) -> bool {
        self.element_type() == ElementType::F32 || given.is_some()
    }

    /// Whether it has bytes in which white is 255.
    pub(crate) fn is_in_bytes(&self, given: Option<f32>) -> bool {
        self.element_type() == ElementType::U8 && given.is_none()
    }

    /// Fails on the first pixel that is not finite or is far beyond white.
    pub(crate) fn check_exposure(&self, given: Option<f32>) -> Result<()> {
        let white = self.white_level(given);
        if !self.may_be_overexposed(given) {
            return Ok(());
        }
        match self.rows()?.first_overexposed(Level::new(), white, |_, _| ()) {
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
        if self.is_in_bytes(given) && (self.channels() == 1 || !needs_gray) {
            return Ok(None);
        }
        let mut copy = Array::zeros(Shape::plane(self.width(), self.height(), ElementType::U8));
        if !self.rows()?.write_gray_bytes(Level::new(), given, copy.values_mut()) {
            self.check_exposure(given)?;
        }
        Ok(Some(copy))
    }
}

impl Rows<'_> {
    /// The column, row and brightness of the first pixel that is refused. `take` sees the brightness of each row up to it.
    pub fn first_overexposed(
        &self,
        level: Level,
        white: f32,
        mut take: impl FnMut(usize, &[f32]),
    ) -> Option<(usize, usize, f32)> {
        let (mut values, shape) = (vec![0.0; self.shape.width], Shape::plane(self.shape.width, 1, ElementType::F32));
        (0..self.shape.height).find_map(|y| {
            self.read_gray(level, 0, y, &mut values);
            let row = Rows::packed(shape, bytemuck::cast_slice(&values));
            let refused = row.first_beyond(MAX_OVEREXPOSURE * white);
            take(y, &values);
            refused.map(|(x, _, value)| (x, y, value))
        })
    }

    /// Writes packed gray bytes in which white is 255, and tells whether no pixel was refused.
    pub fn write_gray_bytes(&self, level: Level, given: Option<f32>, bytes: &mut [u8]) -> bool {
        if self.view().is_in_bytes(given) {
            self.write_gray(level, bytes);
            return true;
        }
        let white = self.view().white_level(given);
        let write = |y: usize, values: &[f32]| {
            let (row, gain) = (&mut bytes[y * values.len()..], 255.0 / white);
            dispatch!(level, _ => row.iter_mut().zip(values).for_each(|(byte, &value)| *byte = gray_byte(value, gain) as u8));
        };
        self.first_overexposed(level, white, write).is_none()
    }
}
