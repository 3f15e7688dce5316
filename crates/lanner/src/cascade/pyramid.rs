//! The reduced copies of an image, and the windows in each. Every rounding is OpenCV's.

use std::ops::Range;

use super::{DetectOptions, Detection};
use crate::error::require;
use crate::resize::Axis;
use crate::{ArrayView, Result};

const MAX_SIDE: usize = 1 << 22;

/// Some rows of the windows in one reduced copy.
#[derive(Clone)]
pub struct Band {
    pub frame: usize,
    pub columns: usize,
    pub rows: Range<usize>,
    /// Pixels of the copy from one window to the next.
    pub step: usize,
    window: [usize; 2],
    scale: f32,
    image_size: [usize; 2],
    size: [usize; 2],
}

fn scaled(length: usize, scale: f32) -> usize {
    (length as f32 * scale).round_ties_even() as usize
}

fn scales(image: [usize; 2], window: [usize; 2], options: &DetectOptions) -> Vec<f32> {
    let fits = |factor: &f64| (0..2).all(|axis| (window[axis] as f64 * factor).round_ties_even() <= image[axis] as f64);
    let factors = std::iter::successors(Some(1.0), |factor| Some(factor * options.scale_factor)).take_while(fits);
    let (all, [least, most]) = (factors.map(|factor| factor as f32), options.size_limits());
    let is_wanted = |&scale: &f32| {
        (0..2).all(|axis| (least[axis]..=most[axis].min(image[axis])).contains(&scaled(window[axis], scale)))
    };
    let wanted: Vec<f32> = all.clone().filter(is_wanted).collect();
    if !wanted.is_empty() {
        return wanted;
    }
    let gap =
        |scale: f32, axis: usize| scaled(window[axis], scale).abs_diff(least[axis].min(u32::MAX as usize)) as u128;
    all.min_by_key(|&scale| gap(scale, 0).pow(2) + gap(scale, 1).pow(2)).into_iter().collect()
}

/// A band for each copy that has windows, the largest first.
pub fn bands(frame: usize, image: &ArrayView, window: [usize; 2], options: &DetectOptions) -> Result<Vec<Band>> {
    let image_size @ [width, height] = [image.width(), image.height()];
    require!(width.max(height) <= MAX_SIDE, "the image is {width}x{height}, over the limit of 2^22 on a side");
    let mut stripes = None;
    let band_of = |scale: f32| {
        let size = image_size.map(|side| (side as f32 / scale).round_ties_even() as usize);
        let [across, down] = [0, 1].map(|axis| (size[axis] + 1).saturating_sub(window[axis]));
        // OpenCV shares the rows among stripes, whose number follows from the first copy. They can miss the last row.
        let (step, stripes) = (if scale < 2.0 { 2 } else { 1 }, *stripes.get_or_insert(across.div_ceil(32).max(1)));
        let rows = down.div_ceil(step).min((down / step).next_multiple_of(stripes).max(stripes));
        Band { frame, columns: across.div_ceil(step), rows: 0..rows, step, window, scale, image_size, size }
    };
    Ok(scales(image_size, window, options).into_iter().map(band_of).filter(|band| band.windows() > 0).collect())
}

impl Band {
    pub fn windows(&self) -> usize {
        self.columns * self.rows.len()
    }

    pub fn with_rows(&self, rows: Range<usize>) -> Self {
        Self { rows, ..*self }
    }

    /// The pixels of the copy under some of the windows along an axis.
    pub fn pixels(&self, axis: usize, windows: &Range<usize>) -> Range<usize> {
        windows.start * self.step..(windows.end - 1) * self.step + self.window[axis]
    }

    /// From the image to the copy.
    pub fn axis(&self, axis: usize) -> Axis {
        Axis { from: self.image_size[axis], to: self.size[axis] }
    }

    /// A window in the image's coordinates.
    pub fn window(&self, column: usize, row: usize, confidence: f64) -> Detection {
        let [x, y, width, height] = [column * self.step, row * self.step, self.window[0], self.window[1]]
            .map(|length| scaled(length, self.scale));
        Detection { x, y, width, height, neighbors: 1, confidence }
    }
}
