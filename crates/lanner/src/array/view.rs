use fearless_simd::{Level, dispatch};
use lanner_gpu::{Buffer, Gpu, Job};

use super::{Array, Element, ElementType, Shape};
use crate::device::cpu::prefetch;
use crate::error::require;
use crate::features::tile::{Area, pixels};
use crate::{Error, Result};

/// A borrowed image or descriptor set: a strided slice, or an [`Array`] wherever it is.
#[derive(Clone, Copy)]
pub struct ArrayView<'a> {
    pub(crate) shape: Shape,
    source: Source<'a>,
}

#[derive(Clone, Copy)]
enum Source<'a> {
    Slice { bytes: &'a [u8], stride: usize },
    Array(&'a Array),
}

impl<'a> From<&'a Array> for ArrayView<'a> {
    fn from(array: &'a Array) -> Self {
        Self { shape: array.shape, source: Source::Array(array) }
    }
}

impl<'a> ArrayView<'a> {
    /// Packed rows of one channel: a gray image, or `height` descriptors of `width` values.
    pub fn new<T: Element>(values: &'a [T], width: usize, height: usize) -> Result<Self> {
        let count = values.len();
        require!(width.checked_mul(height) == Some(count), "{count} values do not make {height} rows of {width}");
        Self::strided(values, width, height, 1, width)
    }

    /// Rows that start `stride` values apart, with 1 to 4 interleaved channels: gray, gray and alpha, RGB or RGBA.
    pub fn strided<T: Element>(
        values: &'a [T],
        width: usize,
        height: usize,
        channels: usize,
        stride: usize,
    ) -> Result<Self> {
        let shape = Shape::checked(width, height, channels, T::TYPE)?;
        let row = width.saturating_mul(channels);
        require!(stride >= row, "the stride {stride} is less than a row of {row} values");
        let needed = if height == 0 { 0 } else { (height - 1).saturating_mul(stride).saturating_add(row) };
        require!(values.len() >= needed, "{height} rows of {row} need {needed} values, but there are {}", values.len());
        let source =
            Source::Slice { bytes: bytemuck::cast_slice(values), stride: stride.saturating_mul(size_of::<T>()) };
        Ok(Self { shape, source })
    }

    /// Pixels in a row, or values in a descriptor.
    pub fn width(&self) -> usize {
        self.shape.width
    }

    /// The number of rows.
    pub fn height(&self) -> usize {
        self.shape.height
    }

    /// Values in a pixel.
    pub fn channels(&self) -> usize {
        self.shape.channels
    }

    /// The type of the values.
    pub fn element_type(&self) -> ElementType {
        self.shape.element
    }

    /// A packed copy on the host.
    pub fn to_array(&self) -> Result<Array> {
        Ok(Array::join(self.shape, self.rows()?.runs()))
    }

    /// The error for an image in which a pass over the values has met one that is not a number within `limit`.
    pub(crate) fn beyond(&self, name: &str, limit: f32) -> Error {
        match self.rows().map(|rows| rows.first_beyond(limit)) {
            Ok(Some((x, y, value))) => {
                let rule = if value.is_finite() { format!(", but must be within ±{limit:e}") } else { String::new() };
                Error::InvalidInput(format!("the {name}'s pixel at ({x}, {y}) is {value:e}{rule}"))
            }
            Ok(None) => Error::InvalidInput(format!("the {name} changed during the call")),
            Err(error) => error.into(),
        }
    }

    /// The rows on the host, downloaded if need be.
    pub(crate) fn rows(&self) -> lanner_gpu::Result<Rows<'a>> {
        let (bytes, stride) = match self.source {
            Source::Slice { bytes, stride } => (bytes, stride),
            Source::Array(array) => (bytemuck::cast_slice(array.words.host()?), self.shape.row_bytes()),
        };
        Ok(Rows { shape: self.shape, bytes, stride })
    }

    /// The packed rows, if they are on this GPU.
    pub(crate) fn on(&self, gpu: &Gpu) -> Option<&'a Buffer> {
        match self.source {
            Source::Array(array) => array.words.on(gpu),
            Source::Slice { .. } => None,
        }
    }

    /// What [`bind`](Self::bind) takes from a job's reservation.
    pub(crate) fn upload_bytes(&self, gpu: &Gpu) -> usize {
        if self.on(gpu).is_some() { 0 } else { self.shape.bytes().next_multiple_of(4) }
    }

    /// The packed rows on the job's GPU, uploaded if they are elsewhere.
    pub(crate) fn bind(&self, job: &mut Job) -> lanner_gpu::Result<Buffer> {
        if let Some(buffer) = self.on(job.gpu()) {
            return Ok(buffer.clone());
        }
        let (buffer, rows) = (job.allocate(self.upload_bytes(job.gpu()))?, self.rows()?);
        rows.upload(job, &buffer, self.shape.row_bytes())?;
        Ok(buffer)
    }
}

impl ArrayView<'_> {
    /// Whether kernels, which number bytes with 32 bits, can read it where it is.
    pub(crate) fn is_readable_on(&self, gpu: &Gpu) -> bool {
        self.on(gpu).is_some() && self.shape.bytes() <= 1 << 31
    }

    /// What a copy of an area takes on a GPU; nothing if it can be read where it is.
    pub(crate) fn area_bytes(&self, gpu: &Gpu, area: &Area) -> usize {
        if self.is_readable_on(gpu) { 0 } else { (pixels(area) * self.shape.pixel_bytes()).next_multiple_of(4) }
    }
}

impl std::fmt::Debug for ArrayView<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("ArrayView").field(&self.shape).finish()
    }
}

/// Rows that are on the host.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub shape: Shape,
    bytes: &'a [u8],
    stride: usize,
}

impl<'a> Rows<'a> {
    pub fn packed(shape: Shape, bytes: &'a [u8]) -> Self {
        Self { shape, bytes, stride: shape.row_bytes() }
    }

    pub fn range(&self, rows: std::ops::Range<usize>) -> Self {
        self.window(0, rows.start, self.shape.width, rows.len())
    }

    /// All values, in as few slices as the stride allows.
    #[inline(always)]
    pub fn runs<T: bytemuck::Pod>(self) -> impl Iterator<Item = &'a [T]> {
        let Shape { height, .. } = self.shape;
        let (count, bytes) = if self.stride == self.shape.row_bytes() {
            (1, self.shape.bytes())
        } else {
            (height, self.shape.row_bytes())
        };
        (0..if bytes > 0 { count } else { 0 })
            .map(move |run| bytemuck::cast_slice(&self.bytes[run * self.stride..][..bytes]))
    }

    /// Row `y`, as bytes or as the element type.
    #[inline(always)]
    pub fn row<T: bytemuck::Pod>(&self, y: usize) -> &'a [T] {
        bytemuck::cast_slice(&self.bytes[y * self.stride..][..self.shape.row_bytes()])
    }

    /// Row `y`, if there is one, and whatever follows it.
    #[inline(always)]
    pub fn bytes_from(&self, y: usize) -> &'a [u8] {
        self.bytes.get(y * self.stride..).unwrap_or_default()
    }

    /// One channel of the pixels from (x, y) on.
    pub fn read_channel(&self, level: Level, x: usize, y: usize, channel: usize, values: &mut [f32]) {
        #[inline(always)]
        fn copy<T: Element, const CHANNELS: usize>(row: &[T], x: usize, channel: usize, values: &mut [f32]) {
            let channel = channel.min(CHANNELS - 1);
            prefetch(&row[x * CHANNELS..][..values.len() * CHANNELS], 4 * size_of_val(row));
            values
                .iter_mut()
                .zip(&row.as_chunks::<CHANNELS>().0[x..])
                .for_each(|(value, pixel)| *value = pixel[channel].into());
        }
        #[inline(always)]
        fn of_type<T: Element>(rows: &Rows, x: usize, y: usize, channel: usize, values: &mut [f32]) {
            match rows.shape.channels {
                1 => copy::<T, 1>(rows.row(y), x, channel, values),
                2 => copy::<T, 2>(rows.row(y), x, channel, values),
                3 => copy::<T, 3>(rows.row(y), x, channel, values),
                _ => copy::<T, 4>(rows.row(y), x, channel, values),
            }
        }
        dispatch!(level, _ => match self.shape.element {
            ElementType::U8 => of_type::<u8>(self, x, y, channel, values),
            ElementType::U16 => of_type::<u16>(self, x, y, channel, values),
            ElementType::F32 => of_type::<f32>(self, x, y, channel, values),
        });
    }

    /// The column, row and value of the first value whose magnitude is not at most `limit`.
    pub fn first_beyond(&self, limit: f32) -> Option<(usize, usize, f32)> {
        fn in_row<T: Element>(row: &[T], limit: f32) -> Option<(usize, f32)> {
            let is_fine = |value: &T| (*value).into().abs() <= limit;
            // Without an early exit the common case is vectorised.
            let all_fine = row.iter().fold(true, |fine, value| fine & is_fine(value));
            (!all_fine).then(|| row.iter().position(|value| !is_fine(value)).map(|x| (x, row[x].into())))?
        }
        (0..self.shape.height).find_map(|y| {
            let (place, value) = match self.shape.element {
                ElementType::U8 => in_row::<u8>(self.row(y), limit),
                ElementType::U16 => in_row::<u16>(self.row(y), limit),
                ElementType::F32 => in_row::<f32>(self.row(y), limit),
            }?;
            Some((place / self.shape.channels, y, value))
        })
    }

    /// Copies the rows to the start of a buffer, `pitch` bytes apart.
    pub fn upload(&self, job: &mut Job, target: &Buffer, pitch: usize) -> lanner_gpu::Result<()> {
        let bytes = pitch * self.shape.height;
        // One long copy is several times quicker than many short ones.
        if self.stride == pitch && self.shape.row_bytes() == pitch {
            return job.upload(target, &self.bytes[..bytes]);
        }
        job.upload_rows(&target.slice(0..bytes), pitch, |y| self.row(y))
    }

    pub fn area(&self, [xs, ys]: &Area) -> Self {
        self.window(xs.start, ys.start, xs.len(), ys.len())
    }

    /// A rectangle of these rows.
    pub fn window(&self, x: usize, y: usize, width: usize, height: usize) -> Self {
        let bytes = &self.bytes[y * self.stride + x * self.shape.pixel_bytes()..];
        Self { shape: Shape { width, height, ..self.shape }, bytes, ..*self }
    }

    pub fn view(self) -> ArrayView<'a> {
        ArrayView { shape: self.shape, source: Source::Slice { bytes: self.bytes, stride: self.stride } }
    }
}
