//! One channel of the image, with a border.

use fearless_simd::Level;

use crate::ElementType;
use crate::array::{Rows, Shape};
use crate::correlation::levels::Levels;
use crate::correlation::pattern::MAX_MAGNITUDE;
use crate::correlation::request::{Attempt, Request, Stop};

pub struct Source<'a> {
    image: Rows<'a>,
    lead: [usize; 2],
    /// Whether the floats are still to be checked.
    checks: bool,
    pub channel: usize,
    pub level: Level,
    pub offset: f32,
    pub gain: f32,
}

impl<'a> Source<'a> {
    pub fn new(request: &Request, image: Rows<'a>, channel: usize, level: Level) -> Self {
        let checks = image.shape.element == ElementType::F32 && !Levels::need_survey(request.pattern, ElementType::F32);
        Self {
            image,
            lead: request.lead,
            checks,
            channel,
            level,
            offset: request.levels.offset,
            gain: request.levels.gain(),
        }
    }

    /// The values from the first pixel of the window at (x, y) on. Those outside the image are the offset.
    #[inline(always)]
    pub fn read(&self, x: usize, y: usize, values: &mut [f32]) -> Attempt<()> {
        let Some(y) = y.checked_sub(self.lead[1]).filter(|&y| y < self.image.shape.height) else {
            values.fill(self.offset);
            return Ok(());
        };
        let (before, rest) = values.split_at_mut(self.lead[0].saturating_sub(x).min(values.len()));
        let first = x.saturating_sub(self.lead[0]).min(self.image.shape.width);
        let (inside, after) = rest.split_at_mut(rest.len().min(self.image.shape.width - first));
        before.fill(self.offset);
        after.fill(self.offset);
        self.image.read_channel(self.level, first, y, self.channel, inside);
        self.check(inside)
    }

    #[inline(always)]
    pub fn check(&self, values: &[f32]) -> Attempt<()> {
        let peak = || values.iter().fold(0, |peak, value| value.abs().to_bits().max(peak));
        if self.checks && peak() > MAX_MAGNITUDE.to_bits() { Err(Stop::Misfit) } else { Ok(()) }
    }

    pub fn is_unscaled(&self) -> bool {
        (self.offset, self.gain) == (0.0, 1.0)
    }

    /// The image's own floats for a rectangle, and their pitch, if they need no change and have `spare` more columns and
    /// rows. What follows a row's end is the next row.
    pub fn in_place(&self, x: usize, y: usize, size: [usize; 2], spare: [usize; 2]) -> Option<(&'a [f32], usize)> {
        let (Shape { width, height, .. }, x, y) =
            (self.image.shape, x.checked_sub(self.lead[0])?, y.checked_sub(self.lead[1])?);
        let is_plain = self.image.shape == Shape::plane(width, height, ElementType::F32) && self.is_unscaled();
        let floats = (is_plain && x + size[0] <= width).then(|| self.image.runs::<f32>().next())??;
        Some((floats.get(y * width + x..(y + size[1] + spare[1] - 1) * width + x + size[0] + spare[0])?, width))
    }
}
