//! From colour to gray, on the host.

use fearless_simd::{Level, dispatch};

use super::{Array, ArrayView, Element, ElementType, Rows, Shape};
use crate::Result;

impl ArrayView<'_> {
    /// A gray copy of the same type, by the weights of BT.601. Alpha is ignored.
    pub fn to_gray(&self) -> Result<Array> {
        let (rows, level, mut gray) = (self.rows()?, Level::new(), Array::zeros(Shape { channels: 1, ..self.shape }));
        match self.shape.element {
            ElementType::U8 => rows.write_gray::<u8>(level, gray.values_mut()),
            ElementType::U16 => rows.write_gray::<u16>(level, gray.values_mut()),
            ElementType::F32 => rows.write_gray::<f32>(level, gray.values_mut()),
        }
        Ok(gray)
    }
}

impl Rows<'_> {
    /// Writes all rows, packed.
    pub fn write_gray<T: Element>(&self, level: Level, gray: &mut [T]) {
        for (y, target) in gray.chunks_exact_mut(self.shape.width.max(1)).enumerate() {
            self.gray_row::<T, T>(level, 0, y, target);
        }
    }

    /// The brightness of the pixels from (x, y) on, as far as there are any.
    pub fn read_gray(&self, level: Level, x: usize, y: usize, values: &mut [f32]) {
        match self.shape.element {
            ElementType::U8 => self.gray_row::<u8, f32>(level, x, y, values),
            ElementType::U16 => self.gray_row::<u16, f32>(level, x, y, values),
            ElementType::F32 => self.gray_row::<f32, f32>(level, x, y, values),
        }
    }

    fn gray_row<T: Element + Into<U>, U>(&self, level: Level, x: usize, y: usize, target: &mut [U]) {
        #[inline(always)]
        fn convert<T: Element + Into<U>, U, const CHANNELS: usize>(source: &[T], target: &mut [U]) {
            for (gray, pixel) in target.iter_mut().zip(source.as_chunks::<CHANNELS>().0) {
                *gray = pixel.first_chunk().map_or(pixel[0], |&rgb| T::luma(rgb)).into();
            }
        }
        let source = &self.row(y)[x * self.shape.channels..];
        dispatch!(level, _ => match self.shape.channels {
            1 => convert::<T, U, 1>(source, target),
            2 => convert::<T, U, 2>(source, target),
            3 => convert::<T, U, 3>(source, target),
            _ => convert::<T, U, 4>(source, target),
        });
    }
}
