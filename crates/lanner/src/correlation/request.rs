//! A checked call, and its way through a back end.

use super::levels::Levels;
use super::pattern::{MAX_MAGNITUDE, Pattern};
use super::score::DIFFERENCE;
use super::survey::survey_image;
use super::{Algorithm, Location, Mode, cpu, gpu};
use crate::array::Shape;
use crate::device::Job;
use crate::device::cpu::check_host_fits;
use crate::error::require;
use crate::knn::cost::{float_bits, float_cost};
use crate::{Array, ArrayView, Device, ElementType, Result};

const MAX_SIDE: usize = 1 << 30;
/// Sums of products of so many bytes fit 30 bits.
const MAX_EXACT_PIXELS: usize = 1 << 14;
/// Templates of bytes up to this size are exact on every device, whatever would be quickest.
const ALWAYS_EXACT_PIXELS: usize = 256;
/// Sums of squares of so many bytes fit 31 bits.
const MAX_NARROW_PIXELS: usize = 1 << 15;

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub image: ArrayView<'a>,
    pub pattern: &'a Pattern,
    pub levels: Levels<'a>,
    /// How far the first position is before the image.
    pub lead: [usize; 2],
    /// Of the result.
    pub size: [usize; 2],
    /// Whether products need twice the precision of `f32`.
    pub is_precise: bool,
}

/// The best score so far, as a cost, with its row and column. The least is the best.
pub type Best = (u32, usize, usize);

/// Where a result goes.
pub enum Target<'a> {
    Host(&'a mut [f32]),
    /// It stays on a GPU if it fits there.
    Anywhere(&'a mut Option<Array>),
    Best(&'a mut Best),
}

impl Target<'_> {
    /// The whole result on the host, unless only the best is wanted.
    pub fn on_host(
        &mut self,
        shape: Shape,
        allocate: impl FnOnce(usize) -> lanner_gpu::Result<Vec<u32>>,
    ) -> lanner_gpu::Result<Option<&mut [f32]>> {
        Ok(match self {
            Self::Host(values) => Some(values),
            Self::Anywhere(array) => {
                check_host_fits(shape.bytes())?;
                Some(array.insert(Array::try_zeros(shape, allocate)?).values_mut())
            }
            Self::Best(_) => None,
        })
    }
}

/// Why a back end gave up.
pub enum Stop {
    /// A pixel is not finite or too large.
    Misfit,
    /// Some window needs more precision.
    Doubt,
    Runtime(lanner_gpu::Error),
}

impl From<lanner_gpu::Error> for Stop {
    fn from(error: lanner_gpu::Error) -> Self {
        Self::Runtime(error)
    }
}

impl lanner_gpu::Failure for Stop {
    fn runtime(&self) -> Option<&lanner_gpu::Error> {
        if let Self::Runtime(error) = self { Some(error) } else { None }
    }
}

pub type Attempt<T> = std::result::Result<T, Stop>;

impl<'a> Request<'a> {
    pub fn new(image: ArrayView<'a>, pattern: &'a Pattern, mode: Mode) -> Result<Self> {
        let (own, theirs) = (pattern.shape(), image.shape);
        let name = if pattern.method.is_some() { "template" } else { "kernel" };
        let size = mode.check_sizes([theirs.width, theirs.height], pattern.size(), name)?;
        require!(
            size[0].max(size[1]) <= MAX_SIDE,
            "the result is {}x{}, over the limit of 2^30 on a side",
            size[0],
            size[1]
        );
        require!(
            pattern.method.is_none() || (own.channels, own.element) == (theirs.channels, theirs.element),
            "the template's pixels are {} x {} but the image's are {} x {}",
            own.channels,
            own.element,
            theirs.channels,
            theirs.element
        );
        let (levels, lead) = (Levels::new(pattern, theirs.element, None), pattern.size().map(|side| mode.lead(side)));
        Ok(Self { image, pattern, levels, lead, size, is_precise: pattern.sums().len() > 1 })
    }

    /// Of the result. A kernel keeps the channels apart, and a template sums them.
    pub fn shape(&self) -> Shape {
        let channels = if self.pattern.method.is_some() { 1 } else { self.image.channels() };
        Shape { channels, ..Shape::plane(self.size[0], self.size[1], ElementType::F32) }
    }

    fn is_plain_bytes(&self) -> bool {
        self.image.element_type() == ElementType::U8 && self.pattern.method.is_some() && !self.pattern.is_masked()
    }

    /// Whether direct sums are of integers.
    pub fn can_be_exact(&self) -> bool {
        self.is_plain_bytes() && self.pattern.area() <= MAX_EXACT_PIXELS
    }

    /// Whether sliding sums fit 32 bits.
    pub fn is_narrow(&self) -> bool {
        self.is_plain_bytes() && self.pattern.area() <= MAX_NARROW_PIXELS
    }

    /// Whether windows are measured by sliding sums, if their products are not exact.
    pub fn slides(&self) -> bool {
        self.pattern.method.is_some_and(|method| method.needs_energy()) && !self.pattern.is_masked()
    }

    pub fn algorithm(&self) -> Algorithm {
        // A long sum of floats rounds several times worse than the FFT, too much for the score of a faint window.
        let is_delicate = self.pattern.method.is_some_and(|method| method.is_normed()) && !self.can_be_exact();
        match self.pattern.algorithm {
            Algorithm::Auto | Algorithm::Direct if self.is_precise || is_delicate => Algorithm::Fft,
            Algorithm::Auto if self.can_be_exact() && self.pattern.area() <= ALWAYS_EXACT_PIXELS => Algorithm::Direct,
            algorithm => algorithm,
        }
    }

    /// The sign that makes the best score the least.
    pub fn sign(&self) -> f32 {
        if self.pattern.method.is_some_and(|method| method.form() == DIFFERENCE) { 1.0 } else { -1.0 }
    }

    pub fn map(self, device: &Device) -> Result<Array> {
        let mut array = None;
        self.run(device, Target::Anywhere(&mut array))?;
        Ok(array.expect("a back end that ends well has filled its target"))
    }

    pub fn map_into(self, device: &Device, values: &mut [f32]) -> Result<()> {
        let wanted = self.shape().bytes() / size_of::<f32>();
        require!(values.len() == wanted, "the result has {wanted} values, but there is room for {}", values.len());
        self.run(device, Target::Host(values))
    }

    pub fn best(self, device: &Device) -> Result<Location> {
        let mut best = NO_BEST;
        self.run(device, Target::Best(&mut best))?;
        Ok(Location { x: best.2, y: best.1, score: f32::from_bits(float_bits(best.0)) * self.sign() + 0.0 })
    }

    fn run(self, device: &Device, mut target: Target) -> Result<()> {
        let mut job = device.job(if self.pattern.method.is_some() { "template" } else { "correlate" })?;
        let element = self.image.element_type();
        if !Levels::need_survey(self.pattern, element) {
            return self.attempt(&mut job, &mut target);
        }
        let (extent, uploaded) = survey_image(&mut job, self.image)?;
        if extent.peak().is_nan() || extent.peak() > MAX_MAGNITUDE {
            return Err(self.image.beyond("image", MAX_MAGNITUDE));
        }
        let (image, levels) =
            (uploaded.as_ref().map_or(self.image, Array::view), Levels::new(self.pattern, element, Some(extent)));
        Request { image, levels, ..self }.attempt(&mut job, &mut target)
    }

    fn attempt(mut self, job: &mut Job, target: &mut Target) -> Result<()> {
        loop {
            let attempt = match job {
                Job::Cpu(job) => cpu::run(job, &self, target),
                Job::Gpu(job) => job.retry_smaller(|job| gpu::run(job, &self, target)),
            };
            match attempt {
                Ok(()) => return Ok(job.report(1.0)?),
                Err(Stop::Doubt) => self.is_precise = true,
                Err(Stop::Misfit) => return Err(self.image.beyond("image", MAX_MAGNITUDE)),
                Err(Stop::Runtime(error)) => return Err(error.into()),
            }
        }
    }
}

pub const NO_BEST: Best = (u32::MAX, 0, 0);

/// Costs order as scores times their [`sign`](Request::sign) do.
#[inline(always)]
pub fn cost_of(score: f32, sign: f32) -> u32 {
    float_cost((score * sign).to_bits())
}
