//! A template, checked: its brightness, and which of its pixels count.

use fearless_simd::{Level, dispatch};

use crate::array::survey::{Extent, extent};
use crate::array::{Rows, Shape};
use crate::correlation::{MAX_MAGNITUDE, check_pattern_size};
use crate::error::require;
use crate::features::tile::Area;
use crate::{Array, ArrayView, Result};

pub struct Cutout {
    /// Of the template's type.
    pub gray: Array,
    /// 1 where a pixel counts, unless all do.
    pub mask: Option<Vec<u8>>,
    pub extent: Extent,
    /// For each row with pixels that count: the first and the last of them, and the row.
    pub spans: Vec<[usize; 3]>,
}

impl Cutout {
    pub fn new(template: ArrayView, mask: Option<ArrayView>) -> Result<Self> {
        let [width, height] = [template.width(), template.height()];
        check_pattern_size(template, "template")?;
        require!(width * height > 0, "the template is {width}x{height}, which is empty");
        let (gray, mask) = (template.to_gray()?, counted(template, mask)?);
        let rows = gray.view().rows()?;
        let extent = dispatch!(Level::new(), _ => extent(rows));
        if extent.peak().is_nan() || extent.peak() > MAX_MAGNITUDE {
            return Err(template.beyond("template", MAX_MAGNITUDE));
        }
        let span = |y: usize| {
            let Some(mask) = &mask else { return Some([0, width - 1, y]) };
            let flags = &mask[y * width..][..width];
            Some([flags.iter().position(|&flag| flag != 0)?, flags.iter().rposition(|&flag| flag != 0)?, y])
        };
        let spans: Vec<_> = (0..height).filter_map(span).collect();
        require!(!spans.is_empty(), "the template's mask or transparency leaves nothing to match");
        let cutout = Self { gray, mask, extent, spans };
        let first = cutout.first_value();
        require!(
            cutout.has_other_than(first),
            "the template is flat: every pixel that counts has a brightness of {first}"
        );
        Ok(cutout)
    }

    pub fn size(&self) -> [usize; 2] {
        [self.gray.view().width(), self.gray.view().height()]
    }

    pub fn rows(&self) -> Rows<'_> {
        self.gray.view().rows().expect("the pixels are on the host")
    }

    /// The least rectangle around the pixels that count.
    pub fn bounds(&self) -> Area {
        let (left, right) =
            self.spans.iter().fold((usize::MAX, 0), |(left, right), span| (left.min(span[0]), right.max(span[1])));
        [left..right + 1, self.spans[0][2]..self.spans[self.spans.len() - 1][2] + 1]
    }

    /// Of the first pixel that counts.
    pub fn first_value(&self) -> f32 {
        let mut value = [0.0];
        self.rows().read_gray(Level::new(), self.spans[0][0], self.spans[0][2], &mut value);
        value[0]
    }

    fn has_other_than(&self, value: f32) -> bool {
        let mut row = vec![0.0; self.size()[0]];
        self.spans.iter().any(|&[first, last, y]| {
            self.rows().read_gray(Level::new(), 0, y, &mut row);
            (first..=last)
                .any(|x| row[x] != value && self.mask.as_ref().is_none_or(|mask| mask[y * row.len() + x] != 0))
        })
    }
}

/// A pixel counts if the mask is not 0 there, and it is over half as opaque as the most opaque one.
fn counted(template: ArrayView, mask: Option<ArrayView>) -> Result<Option<Vec<u8>>> {
    let Shape { width, height, channels, .. } = template.shape;
    let has_alpha = channels.is_multiple_of(2);
    if mask.is_none() && !has_alpha {
        return Ok(None);
    }
    let mut flags = vec![1; width * height];
    if let Some(mask) = mask {
        let [wide, high] = [mask.width(), mask.height()];
        require!([wide, high] == [width, height], "the mask is {wide}x{high} but the template is {width}x{height}");
        let (rows, mut row) = (mask.rows()?, vec![0.0; width]);
        for (y, flags) in flags.chunks_exact_mut(width).enumerate() {
            rows.read_gray(Level::new(), 0, y, &mut row);
            flags.iter_mut().zip(&row).for_each(|(flag, &given)| *flag = u8::from(given != 0.0));
        }
    }
    if has_alpha {
        let (rows, mut alpha) = (template.rows()?, vec![0.0; width * height]);
        for (y, row) in alpha.chunks_exact_mut(width).enumerate() {
            rows.read_channel(Level::new(), 0, y, channels - 1, row);
        }
        let half = alpha.iter().copied().fold(0.0, f32::max) / 2.0;
        flags.iter_mut().zip(alpha).for_each(|(flag, alpha)| *flag &= u8::from(alpha > half));
    }
    Ok(flags.contains(&0).then_some(flags))
}
