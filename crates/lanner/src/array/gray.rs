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

    /// As [`to_gray`](Self::to_gray), for pixels in OpenCV's order: blue, green, red and perhaps alpha.
    pub fn bgr_to_gray(&self) -> Result<Array> {
        #[inline(always)]
        fn convert<T: Element, const CHANNELS: usize>(rows: Rows) -> Array {
            let mut gray = Array::zeros(Shape { channels: 1, ..rows.shape });
            for (y, row) in gray.values_mut::<T>().chunks_exact_mut(rows.shape.width.max(1)).enumerate() {
                for (gray, pixel) in row.iter_mut().zip(rows.row::<T>(y).as_chunks::<CHANNELS>().0) {
                    *gray = T::luma([pixel[2], pixel[1], pixel[0]]);
                }
            }
            gray
        }
        if self.shape.channels < 3 {
            return self.to_gray();
        }
        let rows = self.rows()?;
        Ok(dispatch!(Level::new(), _ => match (self.shape.element, self.shape.channels) {
            (ElementType::U8, 3) => convert::<u8, 3>(rows),
            (ElementType::U8, _) => convert::<u8, 4>(rows),
            (ElementType::U16, 3) => convert::<u16, 3>(rows),
            (ElementType::U16, _) => convert::<u16, 4>(rows),
            (ElementType::F32, 3) => convert::<f32, 3>(rows),
            (ElementType::F32, _) => convert::<f32, 4>(rows),
        }))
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
