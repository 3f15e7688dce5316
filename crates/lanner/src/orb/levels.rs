//! The levels of the pyramid, and the part of each that a tile needs.

use std::ops::Range;

use super::{MIN_EDGE, OrbOptions, Request};
use crate::features::tile::{Area, Tile};
use crate::resize::Axis;

/// A keypoint in a tile's core may lie this far outside the core's part of its level.
const SLACK: usize = 6;

#[derive(Clone, Copy)]
pub struct Level {
    pub size: [usize; 2],
    /// Pixels of the image for one of its own.
    pub scale: f32,
    /// Of the features.
    pub share: usize,
    /// The level that it is resized from, if not the image.
    pub parent: Option<usize>,
    pub axes: [Axis; 2],
}

/// The roundings are OpenCV's.
pub fn of(image: [usize; 2], options: &OrbOptions) -> Vec<Level> {
    let (factor, count, total) = (f64::from(options.scale_factor), options.levels, options.max_features.min(1 << 40));
    let ratio = (1.0 / factor) as f32;
    let mut wanted = total as f32 * (1.0 - ratio) / (1.0 - f64::from(ratio).powi(count as i32) as f32);
    let (mut levels, mut left) = (Vec::<Level>::new(), total);
    for index in 0..count {
        let scale = factor.powi(index as i32 - options.first_level as i32) as f32;
        let size = image.map(|side| (side as f32 * (1.0 / scale)).round_ties_even() as usize);
        if size[0].min(size[1]).min(image[0]).min(image[1]) <= 2 * MIN_EDGE {
            break;
        }
        let share = if index + 1 == count { left } else { (wanted.round_ties_even() as usize).min(left) };
        let parent = (index > options.first_level).then(|| index - 1);
        let axes =
            [0, 1].map(|axis| Axis { from: parent.map_or(image, |parent| levels[parent].size)[axis], to: size[axis] });
        levels.push(Level { size, scale, share, parent, axes });
        (wanted, left) = (wanted * ratio, left - share);
    }
    levels
}

/// What a tile takes of the image and of each level. A level's core is where its corners are sought.
pub struct Parts {
    pub source: Area,
    pub levels: Vec<Tile>,
}

fn join(a: &Range<usize>, b: Range<usize>) -> Range<usize> {
    a.start.min(b.start)..a.end.max(b.end)
}

impl Parts {
    pub fn new(request: &Request, tile: &Tile) -> Self {
        let (edge, reach) = (request.options.edge_threshold.max(MIN_EDGE), request.pattern.radius + SLACK);
        let part_of = |level: &Level| {
            let own = |axis: usize| {
                let place = |pixel: usize| pixel * level.size[axis] / request.call.selection.size[axis];
                place(tile.core[axis].start)..place(tile.core[axis].end)
            };
            let window =
                [0, 1].map(|axis| own(axis).start.saturating_sub(reach)..level.size[axis].min(own(axis).end + reach));
            let core = [0, 1].map(|axis| {
                let inside = own(axis).start.max(edge)..own(axis).end.min(level.size[axis].saturating_sub(edge));
                if inside.is_empty() { own(axis).start..own(axis).start } else { inside }
            });
            Tile { core, window }
        };
        let mut parts = Self { source: tile.core.clone(), levels: request.levels.iter().map(part_of).collect() };
        for (index, level) in request.levels.iter().enumerate().rev() {
            let needed = [0, 1].map(|axis| level.axes[axis].sources(&parts.levels[index].window[axis]));
            let window = level.parent.map_or(&mut parts.source, |parent| &mut parts.levels[parent].window);
            window.iter_mut().zip(needed).for_each(|(window, needed)| *window = join(window, needed));
        }
        parts
    }
}
