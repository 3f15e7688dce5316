//! From windows to objects, as by OpenCV's `groupRectangles`, but without comparing every pair.

use std::ops::Range;

use super::{DetectOptions, Detection};
use crate::ArrayView;

/// The share of their size by which the edges of two windows of one object may differ.
const TOLERANCE: f64 = 0.2;

pub fn objects(windows: Vec<Detection>, image: &ArrayView, options: &DetectOptions) -> Vec<Detection> {
    let mut objects = windows;
    if options.min_neighbors > 0 {
        objects = group_boxes(objects, options.min_neighbors, TOLERANCE);
    }
    objects.retain_mut(|object| {
        object.width = object.width.min(image.width().saturating_sub(object.x));
        object.height = object.height.min(image.height().saturating_sub(object.y));
        object.width > 0 && object.height > 0
    });
    let order = |object: &Detection| (object.y, object.x, object.width, object.height, object.neighbors);
    objects.sort_unstable_by(|a, b| order(a).cmp(&order(b)).then(a.confidence.total_cmp(&b.confidence)));
    if options.largest_only {
        return objects.into_iter().rev().max_by_key(|object| object.width * object.height).into_iter().collect();
    }
    objects
}

/// The mean of each set of more than `min_neighbors` alike boxes, without those that lie in a stronger one.
///
/// Boxes are alike if no edge differs by more than `tolerance` times their mean side. Cascades use 0.2.
pub fn group_boxes(boxes: Vec<Detection>, min_neighbors: usize, tolerance: f64) -> Vec<Detection> {
    let mut objects = means(boxes, tolerance);
    objects.retain(|object| object.neighbors > min_neighbors);
    without_nested(objects, tolerance)
}

/// Calls `visit` with each index among `rows` whose box has its corner in the columns. The boxes are ordered by `y` and `x`.
fn for_each_within(boxes: &[Detection], rows: Range<usize>, xs: Range<usize>, mut visit: impl FnMut(usize)) {
    const AT_ONCE: usize = 32;
    let mut first = rows.start;
    while first < rows.end {
        // A mask spares a branch for each box, which could not be predicted.
        let some = &boxes[first..rows.end.min(first + AT_ONCE)];
        let is_within = |found: &Detection| u32::from(found.x.wrapping_sub(xs.start) < xs.len());
        let mut mask = some.iter().rev().fold(0, |mask, found| mask << 1 | is_within(found));
        while mask != 0 {
            visit(first + mask.trailing_zeros() as usize);
            mask &= mask - 1;
        }
        first += some.len();
        if let Some(found) = boxes[first..rows.end].first() {
            let next = (found.y + usize::from(found.x >= xs.end), xs.start);
            first += boxes[first..rows.end].partition_point(|other| (other.y, other.x) < next);
        }
    }
}

/// Disjoint sets, each named by its least member.
struct Sets(Vec<usize>);

impl Sets {
    fn find(&mut self, mut member: usize) -> usize {
        while self.0[member] != member {
            self.0[member] = self.0[self.0[member]];
            member = self.0[member];
        }
        member
    }

    /// Joins a member's set to the one that `name` names, and gives the name of both.
    fn join(&mut self, name: usize, member: usize) -> usize {
        let other = if self.0[member] == name { name } else { self.find(member) };
        self.0[name.max(other)] = name.min(other);
        name.min(other)
    }
}

/// The mean of each set of windows that are linked by being alike.
fn means(mut windows: Vec<Detection>, tolerance: f64) -> Vec<Detection> {
    let size = |window: &Detection| (window.width, window.height);
    windows.sort_unstable_by_key(|window| (size(window), window.y, window.x));
    let (mut sets, mut sizes, mut start) = (Sets((0..windows.len()).collect()), Vec::new(), 0);
    for alike in windows.chunk_by(|a, b| size(a) == size(b)) {
        sizes.push(start..start + alike.len());
        start += alike.len();
    }
    for (index, smaller) in sizes.iter().enumerate() {
        let (width, height) = size(&windows[smaller.start]);
        let reach_with = |other: usize| (tolerance * (width + height.min(other)) as f64 * 0.5) as u32 as usize;
        // These are no narrower, but may be lower.
        for larger in &sizes[index..] {
            let (wide, high) = size(&windows[larger.start]);
            let reach = reach_with(high);
            if wide - width > 2 * reach_with(height) {
                break;
            } else if (wide - width).max(high.abs_diff(height)) > 2 * reach {
                continue;
            }
            // Where the other's first edge may be, so that both its edges are near.
            let near = |edge: usize, own: usize, other: usize| {
                (edge + own.saturating_sub(other)).saturating_sub(reach)
                    ..(edge + reach + 1).saturating_sub(other.saturating_sub(own))
            };
            let mut rows = larger.start..larger.start;
            for own in smaller.clone() {
                let ys = near(windows[own].y, height, high);
                rows.start += windows[rows.start..larger.end].iter().take_while(|other| other.y < ys.start).count();
                rows.end += windows[rows.end..larger.end].iter().take_while(|other| other.y < ys.end).count();
                let (xs, mut name) = (near(windows[own].x, width, wide), sets.find(own));
                for_each_within(&windows, rows.start.max(own + 1)..rows.end, xs, |other| name = sets.join(name, other));
            }
        }
    }

    for index in 0..windows.len() {
        let (window, first) = (windows[index], sets.find(index));
        if first < index {
            let sum = &mut windows[first];
            (sum.x, sum.y, sum.width, sum.height) =
                (sum.x + window.x, sum.y + window.y, sum.width + window.width, sum.height + window.height);
            (sum.neighbors, sum.confidence) = (sum.neighbors + 1, sum.confidence.max(window.confidence));
        }
    }
    let sums = windows.into_iter().enumerate().filter(|&(index, _)| sets.0[index] == index);
    sums.map(|(_, sum)| {
        let mean = |total: usize| (total as f32 * (1.0 / sum.neighbors as f32)).round_ties_even() as usize;
        Detection { x: mean(sum.x), y: mean(sum.y), width: mean(sum.width), height: mean(sum.height), ..sum }
    })
    .collect()
}

/// Drops an object that lies inside another, unless it has at least as many windows and three or more.
fn without_nested(mut objects: Vec<Detection>, tolerance: f64) -> Vec<Detection> {
    objects.sort_unstable_by_key(|object| (object.y, object.x));
    let mut is_nested = vec![false; objects.len()];
    for (index, outer) in objects.iter().enumerate() {
        let grown = |edge: usize, side: usize| {
            let margin = (side as f64 * tolerance).round_ties_even() as usize;
            edge.saturating_sub(margin)..edge + side + margin
        };
        let (xs, ys) = (grown(outer.x, outer.width), grown(outer.y, outer.height));
        let [first, end] = [ys.start, ys.end].map(|y| objects.partition_point(|object| object.y < y));
        for_each_within(&objects, first..end, xs.clone(), |other| {
            let inner = &objects[other];
            let is_inside = other != index && inner.x + inner.width <= xs.end && inner.y + inner.height <= ys.end;
            is_nested[other] |= is_inside && (outer.neighbors > inner.neighbors.max(3) || inner.neighbors < 3);
        });
    }
    objects.into_iter().zip(is_nested).filter(|pair| !pair.1).map(|pair| pair.0).collect()
}
