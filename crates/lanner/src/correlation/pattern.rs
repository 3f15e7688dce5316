//! A kernel or template, checked and measured, and the weights that an image is correlated with.

use std::any::Any;
use std::sync::Arc;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f64x8};
use parking_lot::Mutex;

use super::score::CENTRED;
use super::{Algorithm, Method};
use crate::array::survey::extent;
use crate::array::{Rows, Shape};
use crate::error::require;
use crate::{Array, ArrayView, ElementType, Result};

const MAX_SIDE: usize = 1 << 15;
const MAX_PIXELS: usize = 1 << 26;
/// Scores of greater values could overflow `f32`.
pub const MAX_MAGNITUDE: f32 = 1e14;
const MAX_WEIGHT: f32 = 1e6;
/// Plans whose weights a pattern keeps.
const REMEMBERED: usize = 2;

/// A sum over a window `I` with a mask `M`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sum {
    /// Of the products with the template.
    Products,
    /// Of `M² I²`.
    Squares,
    /// The weighted mean.
    Mean,
    /// What the mean is multiplied by to centre the squares. With a binary mask that is the mean times its area.
    Lever,
}

/// Sums over one channel, in the pattern's units.
#[derive(Clone, Copy, Default)]
pub struct Moments {
    /// Of `M`, and of `M²`.
    pub weight: f64,
    pub squared_weight: f64,
    /// The mean of `T` by the weights `M`.
    pub mean: f64,
    /// Of `M² (T - mean)`, `M² (T - mean)²` and `M² T²`.
    imbalance: f64,
    pub spread: f64,
    pub squares: f64,
}

pub struct Pattern {
    /// `None` for a kernel.
    pub method: Option<Method>,
    pub algorithm: Algorithm,
    pixels: Array,
    /// In floats, with 1 channel or all.
    mask: Option<Array>,
    is_weighted: bool,
    /// Floats count in powers of two, so that their squares neither overflow nor vanish.
    pub unit: f64,
    pub mask_unit: f64,
    pub moments: Vec<Moments>,
    /// What back ends have made of the weights, the latest last.
    prepared: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

/// The least power of two that values of this type and peak do not exceed, or 1 for integers.
pub fn unit_for(element: ElementType, peak: f32) -> f64 {
    if element == ElementType::F32 { f64::from(peak.max(1e-30)).log2().ceil().exp2() } else { 1.0 }
}

pub fn check_pattern_size(values: ArrayView, name: &str) -> Result<()> {
    let (width, height) = (values.width(), values.height());
    require!(
        width.max(height) <= MAX_SIDE && width * height <= MAX_PIXELS,
        "the {name} is {width}x{height}, over the limit of {MAX_SIDE} on a side or 2^26 pixels"
    );
    Ok(())
}

/// A packed copy, and the peak of floats.
fn checked(values: ArrayView, name: &str, limit: f32) -> Result<(Array, f32)> {
    check_pattern_size(values, name)?;
    let (rows, has_floats) = (values.rows()?, values.element_type() == ElementType::F32);
    let peak = if has_floats { dispatch!(Level::new(), _ => extent(rows)).peak() } else { 1.0 };
    if peak <= limit { Ok((values.to_array()?, peak)) } else { Err(values.beyond(name, limit)) }
}

/// Gives nothing for a mask of all ones.
fn checked_mask(mask: ArrayView, template: Shape) -> Result<Option<(Array, f32)>> {
    let Shape { width, height, channels, element } = mask.shape;
    require!(
        (width, height) == (template.width, template.height),
        "the mask is {width}x{height} but the template is {}x{}",
        template.width,
        template.height
    );
    require!(
        channels == 1 || channels == template.channels,
        "the mask has {channels} channels but the template {}",
        template.channels
    );
    require!(element != ElementType::U16, "the mask holds u16, but must hold u8 or, for weights, f32");
    let mask = checked(mask, "mask", MAX_WEIGHT)?.0;
    let weights: Vec<f32> = match element {
        ElementType::F32 => mask.values()?.to_vec(),
        _ => mask.values::<u8>()?.iter().map(|&flag| flag.min(1).into()).collect(),
    };
    if let Some(place) = weights.iter().position(|&weight| weight < 0.0) {
        let (x, y) = (place / channels % width, place / channels / width);
        require!(false, "the mask's weight at ({x}, {y}) is {}, but cannot be negative", weights[place]);
    }
    let peak = weights.iter().copied().fold(0.0, f32::max);
    require!(peak > 0.0 || weights.is_empty(), "the mask is all 0, which leaves nothing to match");
    let packed = || ArrayView::strided(&weights, width, height, channels, width * channels)?.to_array();
    weights.iter().any(|&weight| weight != 1.0).then(|| Ok((packed()?, peak))).transpose()
}

/// With `d` a pixel's distance from `origin`, the sums of `M`, `M²`, `M d`, `M² d` and `M² d²`.
#[inline(always)]
fn row_sums<S: Simd, const IS_MASKED: bool>(simd: S, pixels: &[f32], weights: &[f32], origin: f64) -> [f64; 5] {
    let ((pixels, last_pixels), (weights, last_weights)) = (pixels.as_chunks::<8>(), weights.as_chunks::<8>());
    let (mut last, mut sums) = ([[origin as f32; 8], [0.0; 8]], [f64x8::splat(simd, 0.0); 5]);
    last[0][..last_pixels.len()].copy_from_slice(last_pixels);
    last[1][..last_pixels.len()].copy_from_slice(last_weights);
    for (pixels, weights) in pixels.iter().zip(weights).chain([(&last[0], &last[1])]) {
        let distance = f64x8::from_fn(simd, |lane| pixels[lane].into()) - origin;
        let weight = f64x8::from_fn(simd, |lane| weights[lane].into());
        let weighted = if IS_MASKED { distance * weight } else { distance };
        sums[2] += weighted;
        sums[4] = weighted.mul_add(weighted, sums[4]);
        if IS_MASKED {
            (sums[0], sums[1], sums[3]) =
                (sums[0] + weight, weight.mul_add(weight, sums[1]), weighted.mul_add(weight, sums[3]));
        }
    }
    let (count, [weight, squared, once, twice, squares]) =
        ((8 * pixels.len() + last_pixels.len()) as f64, sums.map(|sum| sum.reduce_sum()));
    if IS_MASKED { [weight, squared, once, twice, squares] } else { [count, count, once, once, squares] }
}

impl Pattern {
    pub fn of_kernel(kernel: ArrayView, flips: bool, algorithm: Algorithm) -> Result<Self> {
        require!(kernel.channels() == 1, "the kernel has {} channels, but must have one", kernel.channels());
        let (mut pixels, peak) = checked(kernel, "kernel", MAX_MAGNITUDE)?;
        match kernel.element_type() {
            _ if !flips => {}
            ElementType::U8 => pixels.values_mut::<u8>().reverse(),
            ElementType::U16 => pixels.values_mut::<u16>().reverse(),
            ElementType::F32 => pixels.values_mut::<f32>().reverse(),
        }
        Self::new(None, algorithm, (pixels, peak), None)
    }

    pub fn of_template(
        template: ArrayView,
        method: Method,
        mask: Option<ArrayView>,
        algorithm: Algorithm,
    ) -> Result<Self> {
        let pixels = checked(template, "template", MAX_MAGNITUDE)?;
        let mask = mask.map(|mask| checked_mask(mask, template.shape)).transpose()?.flatten();
        let mut pattern = Self::new(Some(method), algorithm, pixels, mask)?;
        let measure = |channel| match method {
            Method::Ccorr => Moments::default(),
            _ => dispatch!(Level::new(), simd => pattern.measure(simd, channel)),
        };
        pattern.moments = (0..template.channels()).map(measure).collect();
        Ok(pattern)
    }

    fn new(
        method: Option<Method>,
        algorithm: Algorithm,
        (pixels, peak): (Array, f32),
        mask: Option<(Array, f32)>,
    ) -> Result<Self> {
        if let Algorithm::Tiles([width, height]) = algorithm {
            let (wide, high) = (pixels.view().width(), pixels.view().height());
            require!(
                width >= wide && height >= high && width.max(height) <= 2 * MAX_SIDE,
                "the tile is {width}x{height}, but must hold the {wide}x{high} pattern and be at most 65536 on a side"
            );
        }
        let weights = mask.as_ref().map_or(Ok(&[][..]), |mask| mask.0.values::<f32>())?;
        Ok(Self {
            method,
            algorithm,
            is_weighted: weights.iter().any(|&weight| weight != 0.0 && weight != 1.0),
            unit: unit_for(pixels.view().element_type(), peak),
            mask_unit: mask.as_ref().map_or(1.0, |mask| unit_for(ElementType::F32, mask.1)),
            pixels,
            mask: mask.map(|mask| mask.0),
            moments: vec![Moments::default()],
            prepared: Mutex::default(),
        })
    }

    pub fn shape(&self) -> Shape {
        self.pixels.view().shape
    }

    pub fn size(&self) -> [usize; 2] {
        [self.shape().width, self.shape().height]
    }

    pub fn rows(&self) -> Rows<'_> {
        self.pixels.view().rows().expect("the pixels are on the host")
    }

    pub fn area(&self) -> usize {
        self.size().iter().product()
    }

    pub fn is_masked(&self) -> bool {
        self.mask.is_some()
    }

    /// Whether the weights of the products sum to 0, so that an offset of the image changes nothing. Without a mask,
    /// a window's mean makes up for that in any method that measures it.
    pub fn is_centred(&self) -> bool {
        self.method.is_some_and(|method| method.form() == CENTRED || (method.needs_energy() && !self.is_masked()))
    }

    /// The correlations that each channel takes. Without a mask, the other sums slide.
    pub fn sums(&self) -> &'static [Sum] {
        let count = match self.method.filter(|method| method.needs_energy() && self.is_masked()) {
            None => 1,
            Some(Method::CcoeffNormed) => 3 + usize::from(self.is_weighted),
            Some(_) => 2,
        };
        &[Sum::Products, Sum::Squares, Sum::Mean, Sum::Lever][..count]
    }

    pub fn channels_and_sums(&self) -> impl Iterator<Item = (usize, Sum)> + use<> {
        let sums = self.sums();
        (0..self.shape().channels).flat_map(move |channel| sums.iter().map(move |&sum| (channel, sum)))
    }

    /// Calls `visit(y, pixels, weights)` for each row of a channel, as they were given.
    #[inline(always)]
    fn for_each_row(&self, channel: usize, mut visit: impl FnMut(usize, &[f32], &[f32])) {
        let ([width, height], level) = (self.size(), Level::new());
        let (mut pixels, mut weights) = (vec![0.0; width], vec![1.0; width]);
        let mask = self.mask.as_ref().map(|mask| mask.view().rows().expect("the mask is on the host"));
        for y in 0..height {
            self.rows().read_channel(level, 0, y, channel, &mut pixels);
            if let Some(mask) = mask {
                mask.read_channel(level, 0, y, channel.min(mask.shape.channels - 1), &mut weights);
            }
            visit(y, &pixels, &weights);
        }
    }

    /// Sums distances from the first pixel that counts, so that a flat template has a spread of exactly 0.
    #[inline(always)]
    fn measure<S: Simd>(&self, simd: S, channel: usize) -> Moments {
        let (mut first, mut sums) = (None, [0f64; 5]);
        self.for_each_row(
            channel,
            #[inline(always)]
            |_, pixels, weights| {
                first = first.or_else(|| weights.iter().position(|&weight| weight > 0.0).map(|x| f64::from(pixels[x])));
                let origin = first.unwrap_or(0.0);
                let of_row = if self.is_masked() {
                    row_sums::<S, true>(simd, pixels, weights, origin)
                } else {
                    row_sums::<S, false>(simd, pixels, weights, origin)
                };
                sums.iter_mut().zip(of_row).for_each(|(sum, term)| *sum += term);
            },
        );
        let Some(origin) = first.map(|first| first / self.unit) else { return Moments::default() };
        let (unit, mask) = (self.unit, self.mask_unit);
        let units = [mask, mask * mask, mask * unit, mask * mask * unit, (mask * unit).powi(2)];
        let [weight, squared_weight, once, twice, squares] = std::array::from_fn(|sum| sums[sum] / units[sum]);
        let shift = once / weight;
        Moments {
            weight,
            squared_weight,
            mean: origin + shift,
            imbalance: twice - shift * squared_weight,
            spread: (squares - shift * (2.0 * twice - shift * squared_weight)).max(0.0),
            squares: squares + origin * (2.0 * twice + origin * squared_weight),
        }
    }

    /// The weights of a sum, row after row, in the form that `convert` gives them.
    pub fn weights<T: bytemuck::Pod>(
        &self,
        channel: usize,
        sum: Sum,
        convert: impl Fn(f64) -> T,
    ) -> lanner_gpu::Result<Vec<T>> {
        let Moments { weight, squared_weight, mean, imbalance, .. } = self.moments[channel];
        let per_weight = if weight > 0.0 { 1.0 / weight } else { 0.0 };
        // Each is M² (a T + b) + c M.
        let [a, b, c] = match sum {
            Sum::Products if self.is_centred() => [1.0, -mean, -imbalance * per_weight],
            Sum::Products => [1.0, 0.0, 0.0],
            Sum::Squares => [0.0, 1.0, 0.0],
            Sum::Mean => [0.0, 0.0, per_weight],
            Sum::Lever => [0.0, 2.0, -squared_weight * per_weight],
        };
        let (a, per_mask_unit, [width, height]) = (a / self.unit, 1.0 / self.mask_unit, self.size());
        let mut all = lanner_gpu::zeroed_vec(width * height)?;
        dispatch!(Level::new(), _ => self.for_each_row(channel, #[inline(always)] |y, pixels, masks| {
            for ((weight, &pixel), &mask) in all[y * width..].iter_mut().zip(pixels).zip(masks) {
                let mask = f64::from(mask) * per_mask_unit;
                *weight = convert(mask * (mask * (a * f64::from(pixel) + b) + c));
            }
        }));
        Ok(all)
    }

    /// What [`remember`](Self::remember) was given, if some of it suits.
    pub fn recall<T: Any + Send + Sync>(&self, suits: impl Fn(&T) -> bool) -> Option<Arc<T>> {
        self.prepared.lock().iter().filter_map(|entry| entry.clone().downcast().ok()).find(|entry| suits(entry))
    }

    pub fn remember(&self, entry: Arc<dyn Any + Send + Sync>) {
        let mut prepared = self.prepared.lock();
        prepared.retain(|other| !Arc::ptr_eq(other, &entry));
        prepared.push(entry);
        let excess = prepared.len().saturating_sub(REMEMBERED);
        prepared.drain(..excess);
    }
}
