//! How an image's values are shifted, scaled and counted, and the constants of the scores that follow from that.

use super::Method;
use super::pattern::{Pattern, Sum, unit_for};
use super::score::{CENTRED, DIFFERENCE, Gauge, Scoring};
use crate::ElementType;
use crate::array::survey::Extent;

/// In `f32`, a score is good to 1e-4 where the window's deviation is this share of half the image's range.
const TRUSTED_DEVIATION: f64 = 1.0 / 260.0;
/// With a mask, energies are rounded too. This deviation, by the same measure, is a few times their noise.
const MASKED_FLAT_DEVIATION: f64 = 1.0 / (1 << 20) as f64;

/// How a channel's precise sums are joined. The numerator is `products * of_products + squares * of_squares +
/// constant`, and the energy `squares - mean * lever * of_lever`.
pub struct Fold {
    /// What stands for the products, the squares, the mean and the lever.
    pub sums: [Sum; 4],
    pub of_products: f64,
    pub of_squares: f64,
    pub constant: f64,
    pub of_lever: f64,
}

#[derive(Clone, Copy)]
pub struct Levels<'a> {
    pattern: &'a Pattern,
    method: Method,
    element: ElementType,
    extent: Extent,
    /// Products are taken of `(value - offset) / unit`.
    pub offset: f32,
    unit: f64,
    template_unit: f64,
}

impl<'a> Levels<'a> {
    /// Whether [`new`](Self::new) needs the image's true extent.
    pub fn need_survey(pattern: &Pattern, element: ElementType) -> bool {
        element != ElementType::U8 && pattern.method.is_some_and(|method| method != Method::Ccorr)
    }

    pub fn new(pattern: &'a Pattern, element: ElementType, surveyed: Option<Extent>) -> Self {
        let (method, extent) =
            (pattern.method.unwrap_or(Method::Ccorr), surveyed.unwrap_or(Extent { least: 0.0, greatest: 256.0 }));
        let own_unit = surveyed.map_or(1.0, |extent| unit_for(element, extent.peak()));
        let [unit, template_unit] =
            if method.form() == DIFFERENCE { [own_unit.max(pattern.unit); 2] } else { [own_unit, pattern.unit] };
        let offset = if pattern.is_centred() { extent.least.midpoint(extent.greatest) } else { 0.0 };
        Self { pattern, method, element, extent, offset, unit, template_unit }
    }

    pub fn gain(&self) -> f32 {
        (1.0 / self.unit) as f32
    }

    /// From the pattern's unit to the template's here.
    fn template_gain(&self) -> f64 {
        self.pattern.unit / self.template_unit
    }

    /// What the sum of products counts for in the numerator.
    pub fn factor(&self) -> f32 {
        (self.template_gain() * if self.method.form() == DIFFERENCE { -2.0 } else { 1.0 }) as f32
    }

    pub fn fold(&self, channel: usize) -> Fold {
        let (sums, moments) = (self.pattern.sums(), self.pattern.moments[channel]);
        let is_difference = f64::from(self.method.form() == DIFFERENCE && self.pattern.is_masked());
        Fold {
            sums: [0, 1, 2, 3].map(|index| sums[index.min(sums.len() - 1)]),
            of_products: self.factor().into(),
            of_squares: is_difference,
            constant: is_difference * moments.squares * self.template_gain().powi(2),
            of_lever: match sums.last() {
                Some(Sum::Lever) => 1.0,
                Some(Sum::Mean) => moments.weight,
                _ => 0.0,
            },
        }
    }

    /// Floats get as many levels as leave room in 63 bits for a window's sum of squares, and in 30 for one.
    fn step(&self) -> f64 {
        if self.element != ElementType::F32 {
            return 1.0;
        }
        let levels = f64::from(1 << ((62 - self.pattern.area().next_power_of_two().ilog2()) / 2).min(29));
        let least = f64::from(self.extent.greatest - self.extent.least) / levels;
        least.max(f64::from(self.extent.peak()) / f64::from(1 << 30)).max(1e-37).log2().ceil().exp2()
    }

    pub fn gauge(&self, channel: usize) -> Gauge {
        let (moments, pixels, step) = (self.pattern.moments[channel], self.pattern.area() as f64, self.step());
        let base = if self.element == ElementType::F32 { (f64::from(self.extent.least) / step).floor() } else { 0.0 };
        let (mean, whole) = (moments.mean * self.template_gain(), moments.mean.round());
        Gauge {
            pixels: pixels as i32,
            per_pixel: (1.0 / pixels) as f32,
            per_step: (1.0 / step) as f32,
            base: base as i32,
            step: (step / self.unit) as f32,
            template_mean: mean as f32,
            template_height: (mean - base * step / self.unit) as f32,
            template_spread: (moments.spread * self.template_gain().powi(2)) as f32,
            template_whole: whole as i32,
            template_rest: ((moments.mean - whole) * pixels).round() as i32,
            template_squares: moments.squares as i32,
        }
    }

    /// `is_precise` says that the products are exact or have twice the precision.
    pub fn scoring(&self, is_precise: bool) -> Scoring {
        let (form, is_normed, moments) = (self.method.form(), self.method.is_normed(), &self.pattern.moments);
        let squares: f64 = moments.iter().map(|sums| if form == CENTRED { sums.spread } else { sums.squares }).sum();
        let weight: f64 = moments.iter().map(|sums| sums.squared_weight).sum();
        let energy = |deviation: f64| (weight * (deviation / self.unit).powi(2)) as f32;
        let reach = f64::from(
            Extent { least: self.extent.least - self.offset, greatest: self.extent.greatest - self.offset }.peak(),
        );
        let flat = match self.element {
            _ if self.pattern.is_masked() => MASKED_FLAT_DEVIATION * reach,
            ElementType::F32 => 8.0 * self.step(),
            _ => 0.0,
        };
        // A grey level is 1, or less in an image whose range is under 255. Below half of one, 1e-2 is good enough.
        let may_doubt = is_normed && !is_precise && self.element != ElementType::U8 && squares > 0.0;
        let (trusted, grey) = (if may_doubt { TRUSTED_DEVIATION * reach } else { 0.0 }, (reach / 127.5).min(1.0));
        Scoring {
            form,
            is_normed: is_normed.into(),
            scale: (self.unit * self.template_unit * self.pattern.mask_unit.powi(2)).min(f32::MAX.into()) as f32,
            norm: (squares.sqrt() * self.template_gain()) as f32,
            least: if form == DIFFERENCE {
                0.0
            } else if is_normed {
                -1.0
            } else {
                f32::MIN
            },
            greatest: if is_normed && form != DIFFERENCE { 1.0 } else { f32::MAX },
            flat: energy(flat),
            doubt_under: energy(trusted / 100.0),
            doubt_from: energy(0.499 * grey),
            doubt_to: energy(trusted),
        }
    }
}
