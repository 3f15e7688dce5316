//! From sums over a window to its score. The CPU and the kernels run this same code.
//!
//! Each channel adds to a numerator and to the window's energy, its squared norm. A window's levels are integers, and
//! their mean is split into a whole number and a rest, so that only small, centred terms are ever rounded.

#[cfg(feature = "kernel-source")]
use cubecl::prelude::*;

// The forms of a numerator.
pub const DIFFERENCE: u32 = 0;
pub const PRODUCT: u32 = 1;
pub const CENTRED: u32 = 2;

lanner_gpu::arguments! {
    pub struct Scoring {
        pub form: u32,
        pub is_normed: u32,
        /// From a numerator to a score that is not normed.
        pub scale: f32,
        /// The template's.
        pub norm: f32,
        /// The range of the scores.
        pub least: f32,
        pub greatest: f32,
        /// A window of at most this energy has none.
        pub flat: f32,
        /// Energies at which rounding may show in a score: under the first, and between the other two.
        pub doubt_under: f32,
        pub doubt_from: f32,
        pub doubt_to: f32,
    }

    /// What one channel's windows are measured with. A pixel's level is `round(value * per_step) - base`.
    pub struct Gauge {
        pub pixels: i32,
        pub per_pixel: f32,
        pub per_step: f32,
        pub base: i32,
        /// A level, in the unit of the image.
        pub step: f32,
        pub template_mean: f32,
        /// The mean's height above the base.
        pub template_height: f32,
        pub template_spread: f32,
        /// Of a template of bytes: its mean as a whole number and a rest, and its sum of squares.
        pub template_whole: i32,
        pub template_rest: i32,
        pub template_squares: i32,
    }
}

/// Levels that sum to `pixels * whole + rest`, and whose squared distances from `whole` sum to `squares`.
#[cfg_attr(feature = "kernel-source", derive(CubeType))]
pub struct Window {
    pub whole: i32,
    pub rest: i32,
    pub squares: f32,
}

/// The nearest integer to a value from 0 to 2^22. Adding 2^23 leaves it in the low bits.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn small_integer(value: f32) -> i32 {
    ((value + 8_388_608.0f32).to_bits() & 0x007f_ffff) as i32
}

/// For up to 2^15 bytes, whose sums fit 31 bits.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn window_of_bytes(sum: i32, squares: i32, gauge: &Gauge) -> Window {
    let whole = small_integer(sum as f32 * gauge.per_pixel);
    let rest = sum - gauge.pixels * whole;
    Window { whole, rest, squares: (squares - whole * (sum + rest)) as f32 }
}

/// The sum of the squared distances from the mean.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
fn spread(window: &Window, gauge: &Gauge) -> f32 {
    (window.squares - window.rest as f32 * (window.rest as f32 * gauge.per_pixel)) * gauge.step * gauge.step
}

/// The energy, and what the numerator has beyond the products with the centred template.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn window_terms(window: &Window, gauge: &Gauge, form: u32) -> (f32, f32) {
    let pixels = gauge.pixels as f32;
    let own_spread = spread(window, gauge);
    let fraction = window.rest as f32 * gauge.per_pixel * gauge.step;
    let mean = (window.whole + gauge.base) as f32 * gauge.step + fraction;
    let gap = (window.whole as f32 * gauge.step - gauge.template_height) + fraction;
    let mut numerator = 0.0f32;
    let mut energy = own_spread;
    if form != CENTRED {
        numerator = pixels * gauge.template_mean * mean;
        energy += pixels * mean * mean;
    }
    if form == DIFFERENCE {
        numerator = gauge.template_spread + own_spread + pixels * gap * gap;
    }
    (numerator, energy)
}

/// The whole numerator and the energy, from exact sums over bytes.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn exact_terms(products: i32, sum: i32, squares: i32, gauge: &Gauge, form: u32) -> (f32, f32) {
    let mut numerator = products as f32;
    let mut energy = squares as f32;
    if form == DIFFERENCE {
        numerator = (squares - products + (gauge.template_squares - products)) as f32;
    }
    if form == CENTRED {
        let window = window_of_bytes(sum, squares, gauge);
        let of_wholes = products - gauge.template_whole * sum - window.whole * gauge.template_rest;
        numerator = of_wholes as f32 - (window.rest * gauge.template_rest) as f32 * gauge.per_pixel;
        energy = spread(&window, gauge);
    }
    (numerator, energy)
}

/// Without a norm to divide by, a score says "no match": 0, or for a difference 1 unless both sides are black.
#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn score(numerator: f32, energy: f32, scoring: &Scoring) -> f32 {
    let mut value = numerator * scoring.scale;
    if scoring.is_normed != 0 {
        let has_energy = energy > scoring.flat;
        let has_norm = scoring.norm > 0.0;
        value = numerator / (energy.sqrt() * scoring.norm);
        if !(has_energy && has_norm) {
            value = 0.0;
        }
        if !(has_energy && has_norm) && (has_energy || has_norm) && scoring.form == DIFFERENCE {
            value = 1.0;
        }
    }
    value.max(scoring.least).min(scoring.greatest)
}

#[cfg_attr(feature = "kernel-source", cube)]
#[inline(always)]
pub fn is_in_doubt(energy: f32, scoring: &Scoring) -> bool {
    energy > scoring.flat
        && (energy < scoring.doubt_under || (energy >= scoring.doubt_from && energy < scoring.doubt_to))
}
