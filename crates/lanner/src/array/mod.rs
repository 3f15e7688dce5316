//! Images and descriptor sets: both are rows of numbers, on the host or on a GPU.

mod convert;
mod cuda;
#[cfg(feature = "kernel-source")]
pub(crate) mod element;
mod gray;
pub(crate) mod luma;
pub(crate) mod survey;
mod view;
pub(crate) mod white;

use bytemuck::Pod;

pub use self::cuda::CudaRows;
pub use self::view::ArrayView;
pub(crate) use self::view::Rows;
use crate::Result;
use crate::error::require;
use crate::stored::Stored;

/// The type of an array's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ElementType {
    /// `u8`
    U8,
    /// `u16`
    U16,
    /// `f32`
    F32,
}

impl ElementType {
    /// Bytes in one value.
    pub const fn bytes(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::U16 => 2,
            Self::F32 => 4,
        }
    }
}

impl std::fmt::Display for ElementType {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

mod sealed {
    pub trait Sealed: Sized {
        /// The brightness of red, green and blue, by the weights of BT.601.
        fn luma(rgb: [Self; 3]) -> Self;
    }
}

/// A type that arrays can hold: `u8`, `u16` or `f32`.
pub trait Element: Pod + Send + Sync + Into<f32> + sealed::Sealed {
    /// The run-time name of this type.
    const TYPE: ElementType;
}

macro_rules! element {
    ($type:ty, $name:ident, $luma:ident $(, $zero:literal)?) => {
        impl Element for $type {
            const TYPE: ElementType = ElementType::$name;
        }

        impl sealed::Sealed for $type {
            #[inline(always)]
            fn luma([red, green, blue]: [Self; 3]) -> Self {
                luma::$luma(red.into(), green.into(), blue.into() $(, $zero)?) as Self
            }
        }
    };
}
element!(u8, U8, integer_luma);
element!(u16, U16, integer_luma);
element!(f32, F32, float_luma, 0);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Shape {
    pub width: usize,
    pub height: usize,
    pub channels: usize,
    pub element: ElementType,
}

impl Shape {
    pub fn checked(width: usize, height: usize, channels: usize, element: ElementType) -> Result<Self> {
        require!((1..=4).contains(&channels), "an image has 1 to 4 channels, not {channels}");
        require!(width.max(height) <= i32::MAX as usize, "{width}x{height} is over the limit of 2^31 - 1 on a side");
        Ok(Self { width, height, channels, element })
    }

    pub fn plane(width: usize, height: usize, element: ElementType) -> Self {
        Self { width, height, channels: 1, element }
    }

    pub fn pixel_bytes(&self) -> usize {
        self.channels * self.element.bytes()
    }

    pub fn row_bytes(&self) -> usize {
        self.width * self.pixel_bytes()
    }

    pub fn bytes(&self) -> usize {
        self.row_bytes() * self.height
    }
}

/// An owned, immutable image or descriptor set with packed rows.
pub struct Array {
    shape: Shape,
    /// Whole words, so that any element type is aligned.
    words: Stored<u32>,
}

impl Array {
    /// An array on the host whose values `fill` writes.
    pub(crate) fn build<T: Pod>(shape: Shape, fill: impl FnOnce(&mut [T])) -> Self {
        let mut array = Self::zeros(shape);
        fill(array.values_mut());
        array
    }

    /// An array on the host whose bytes are these pieces, one after another.
    pub(crate) fn join<'a>(shape: Shape, pieces: impl Iterator<Item = &'a [u8]>) -> Self {
        Self::build(shape, |mut bytes: &mut [u8]| {
            for piece in pieces {
                bytes.split_off_mut(..piece.len()).expect("the pieces fit the shape").copy_from_slice(piece);
            }
        })
    }

    pub(crate) fn zeros(shape: Shape) -> Self {
        Self { shape, words: vec![0; shape.bytes().div_ceil(4)].into() }
    }

    /// For a result that may be too large for the host. `allocate` gives so many zeroed words.
    pub(crate) fn try_zeros(
        shape: Shape,
        allocate: impl FnOnce(usize) -> lanner_gpu::Result<Vec<u32>>,
    ) -> lanner_gpu::Result<Self> {
        Ok(Self { shape, words: allocate(shape.bytes().div_ceil(4))?.into() })
    }

    /// The values of an array that was made on the host and is still being filled.
    pub(crate) fn values_mut<T: Pod>(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut bytemuck::cast_slice_mut::<u32, u8>(self.words.host_mut())[..self.shape.bytes()])
    }

    /// An array that a finished job has written.
    pub(crate) fn resident(shape: Shape, gpu: &std::sync::Arc<lanner_gpu::Gpu>, buffer: lanner_gpu::Buffer) -> Self {
        let words = shape.bytes().div_ceil(4);
        Self { shape, words: Stored::resident(gpu, buffer, words).with_padding(4 * words - shape.bytes()) }
    }

    /// Frees its memory on a GPU.
    pub(crate) fn into_host(self) -> lanner_gpu::Result<Self> {
        Ok(Self { shape: self.shape, words: self.words.into_host()?.into() })
    }

    /// Borrows the array as an input, without moving it.
    pub fn view(&self) -> ArrayView<'_> {
        self.into()
    }

    /// Gives up the memory: the values row after row, and zeros up to a whole word.
    pub fn into_words(self) -> Result<Vec<u32>> {
        Ok(self.words.into_host()?)
    }

    /// The values row after row, copied from the GPU on first use. Fails if `T` is not the array's type.
    pub fn values<T: Element>(&self) -> Result<&[T]> {
        require!(T::TYPE == self.shape.element, "the array holds {}, not {}", self.shape.element, T::TYPE);
        Ok(&bytemuck::cast_slice(self.words.host()?)[..self.shape.bytes() / size_of::<T>()])
    }
}

impl std::fmt::Debug for Array {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Array").field(&self.shape).finish()
    }
}
