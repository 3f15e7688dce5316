//! Integral images: for each corner between pixels, the sum of all pixels above it and to its left.
//!
//! Each is a sum down the image of the rows' prefix sums `R`. The upright one sums `R` along columns. The tilted one
//! covers a triangle, whose rows end on two diagonals, so it is the sum of `R` along the one less that along the other.

#[cfg(feature = "kernel-source")]
mod bytes;
pub(crate) mod cpu;
pub(crate) mod gpu;
#[cfg(feature = "kernel-source")]
mod kernels;
pub(crate) mod rows;

use bytemuck::Pod;
use fearless_simd::dispatch;

use crate::array::survey::extent;
use crate::device::Job;
use crate::device::cpu::check_host_fits;
use crate::error::{named, require};
use crate::stored::Stored;
use crate::{ArrayView, Device, ElementType, Error, Result};

/// Sums of squares of more 16-bit pixels could pass 2^63.
const MAX_PIXELS: usize = 1 << 31;

/// What an integral image sums.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum IntegralKind {
    /// The pixels above and to the left.
    #[default]
    Sums,
    /// Their squares.
    Squares,
    /// At (x, y), the triangle that widens upward at 45 degrees from pixel (x - 1, y - 1).
    Tilted,
}

impl std::str::FromStr for IntegralKind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        named(name, "a kind of integral", &[("sums", Self::Sums), ("squares", Self::Squares), ("tilted", Self::Tilted)])
    }
}

/// Options of [`integral`].
#[derive(Clone, Copy, Debug, Default)]
pub struct IntegralOptions {
    /// What is summed.
    pub kind: IntegralKind,
    /// Keep only the low 32 bits, as `u32`. Wrapping arithmetic then still gives any box whose own sum fits.
    pub wrap: bool,
}

/// The type of an integral image's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SumType {
    /// Wrapped sums of integers.
    U32,
    /// Sums of integers.
    I64,
    /// Sums of floats.
    F64,
}

impl SumType {
    fn bytes(self) -> usize {
        if self == Self::U32 { 4 } else { 8 }
    }
}

/// A type that integral images hold.
pub trait Sum: Pod {
    /// The run-time name of this type.
    const TYPE: SumType;
}

impl Sum for u32 {
    const TYPE: SumType = SumType::U32;
}

impl Sum for i64 {
    const TYPE: SumType = SumType::I64;
}

impl Sum for f64 {
    const TYPE: SumType = SumType::F64;
}

/// The result of [`integral`]: one row and one column larger than the image, with its channels interleaved.
pub struct Integral {
    size: [usize; 3],
    sum_type: SumType,
    words: Stored<u64>,
}

impl IntegralOptions {
    /// The type of the sums of an image of this type.
    pub fn sum_type(&self, pixels: ElementType) -> SumType {
        match (pixels, self.wrap) {
            (ElementType::F32, _) => SumType::F64,
            (_, true) => SumType::U32,
            (_, false) => SumType::I64,
        }
    }
}

impl Integral {
    /// Rows, columns and channels.
    pub fn shape(&self) -> [usize; 3] {
        self.size
    }

    /// The type of the values.
    pub fn sum_type(&self) -> SumType {
        self.sum_type
    }

    /// The values row after row, copied from the GPU on first use. Fails if `T` is not their type.
    pub fn values<T: Sum>(&self) -> Result<&[T]> {
        require!(T::TYPE == self.sum_type, "the integral holds {:?}, not {:?}", self.sum_type, T::TYPE);
        Ok(&bytemuck::cast_slice(self.words.host()?)[..self.size.iter().product()])
    }

    /// The values for another library, if they are on a CUDA card.
    pub fn cuda_memory(&self) -> Option<crate::CudaMemory> {
        self.words.cuda_memory()
    }
}

impl std::fmt::Debug for Integral {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Integral").field("shape", &self.size).field("sum_type", &self.sum_type).finish()
    }
}

/// A checked call.
#[derive(Clone, Copy)]
struct Request<'a> {
    image: ArrayView<'a>,
    kind: IntegralKind,
    sum_type: SumType,
}

/// Where a result goes.
enum Target<'a> {
    Host(&'a mut [u8]),
    /// It stays on a GPU if it fits there, or else fills this.
    Anywhere(&'a mut Vec<u64>),
}

impl Target<'_> {
    fn on_host(&mut self, request: &Request) -> lanner_gpu::Result<&mut [u8]> {
        match self {
            Self::Host(bytes) => Ok(bytes),
            Self::Anywhere(words) => {
                if words.is_empty() {
                    **words = lanner_gpu::zeroed_vec(request.words(request.image.height()))?;
                }
                let bytes = request.size().iter().product::<usize>() * request.sum_type.bytes();
                Ok(&mut bytemuck::cast_slice_mut(words)[..bytes])
            }
        }
    }
}

/// How a back end has ended.
enum Outcome {
    OnHost,
    Resident(Stored<u64>),
    NotFinite,
}

impl<'a> Request<'a> {
    fn new(image: ArrayView<'a>, options: &IntegralOptions) -> Result<Self> {
        let (width, height, has_floats) = (image.width(), image.height(), image.element_type() == ElementType::F32);
        require!(!(has_floats && options.wrap), "only sums of integers can wrap, but the image holds f32");
        require!(
            width.saturating_mul(height) <= MAX_PIXELS,
            "the image is {width}x{height}, over the limit of 2^31 pixels"
        );
        Ok(Self { image, kind: options.kind, sum_type: options.sum_type(image.element_type()) })
    }

    /// Gives the result if it has stayed on a GPU.
    fn run(&self, device: &Device, mut target: Target) -> Result<Option<Stored<u64>>> {
        let outcome = match &mut device.job("integral")? {
            _ if self.image.shape.bytes() == 0 => {
                target.on_host(self)?.fill(0);
                Outcome::OnHost
            }
            Job::Cpu(job) => {
                if let Target::Anywhere(words) = &mut target {
                    **words = job.zeroed_vec(self.words(self.image.height()))?;
                }
                cpu::run(job, self, target.on_host(self)?)?
            }
            Job::Gpu(job) => {
                let has_floats_on_host = self.sum_type == SumType::F64 && self.image.on(job.gpu()).is_none();
                let rows = has_floats_on_host.then(|| self.image.rows()).transpose()?;
                let peak = rows.map(|rows| dispatch!(device.simd_level(), _ => extent(rows)).peak());
                job.retry_smaller(|job| gpu::run(job, self, peak, &mut target))?
            }
        };
        match outcome {
            Outcome::OnHost => Ok(None),
            Outcome::Resident(words) => Ok(Some(words)),
            Outcome::NotFinite => Err(self.image.beyond("image", f32::MAX)),
        }
    }

    fn size(&self) -> [usize; 3] {
        [self.image.height() + 1, self.image.width() + 1, self.image.channels()]
    }

    /// Values in a row of the result.
    fn row_values(&self) -> usize {
        (self.image.width() + 1) * self.image.channels()
    }

    /// 64-bit words that hold the sums of so many rows of the image.
    fn words(&self, rows: usize) -> usize {
        ((rows + 1) * self.row_values() * self.sum_type.bytes()).div_ceil(8)
    }
}

/// The integral image of each channel, in a type that cannot overflow: `i64` for integers, and `f64` for floats.
///
/// ```
/// use lanner::{ArrayView, Device, integral};
///
/// let sums = integral(&Device::new("cpu")?, ArrayView::new(&[1u8, 2, 3, 4], 2, 2)?, &Default::default())?;
/// assert_eq!(sums.values::<i64>()?, [0, 0, 0, 0, 1, 3, 0, 4, 10]);
/// # Ok::<(), lanner::Error>(())
/// ```
pub fn integral<'a>(device: &Device, image: impl Into<ArrayView<'a>>, options: &IntegralOptions) -> Result<Integral> {
    let request = Request::new(image.into(), options)?;
    check_host_fits(8 * request.words(request.image.height()))?;
    let mut words = Vec::new();
    let resident = request.run(device, Target::Anywhere(&mut words))?;
    Ok(Integral { size: request.size(), sum_type: request.sum_type, words: resident.unwrap_or_else(|| words.into()) })
}

/// As [`integral`], into memory that the caller can use again. [`IntegralOptions::sum_type`] gives `T`, but
/// `f64` may stand for `i64`.
pub fn integral_into<'a, T: Sum>(
    device: &Device,
    image: impl Into<ArrayView<'a>>,
    options: &IntegralOptions,
    sums: &mut [T],
) -> Result<()> {
    let mut request = Request::new(image.into(), options)?;
    if (request.sum_type, T::TYPE) == (SumType::I64, SumType::F64) {
        if device.is_gpu() {
            let sums = bytemuck::cast_slice_mut::<T, i64>(sums);
            integral_into(device, request.image, options, sums)?;
            sums.iter_mut().for_each(|sum| *sum = bytemuck::cast(*sum as f64));
            return Ok(());
        }
        request.sum_type = SumType::F64;
    }
    let (wanted, given) = ((request.size().iter().product(), request.sum_type), (sums.len(), T::TYPE));
    require!(
        wanted == given,
        "the integral has {} values of {:?}, but there is room for {} of {:?}",
        wanted.0,
        wanted.1,
        given.0,
        given.1
    );
    request.run(device, Target::Host(bytemuck::cast_slice_mut(sums))).map(drop)
}
