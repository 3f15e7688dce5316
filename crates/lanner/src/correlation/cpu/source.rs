//! One channel of the image, with a border.

use fearless_simd::Level;

use crate::ElementType;
use crate::array::Rows;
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
        if self.checks && inside.iter().fold(0, |peak, value| value.abs().to_bits().max(peak)) > MAX_MAGNITUDE.to_bits()
        {
            return Err(Stop::Misfit);
        }
        Ok(())
    }
}
