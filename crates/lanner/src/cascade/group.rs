//! From windows to objects, as by OpenCV's `groupRectangles`, but without comparing every pair.

use std::ops::RangeInclusive;

use super::{DetectOptions, Detection};
use crate::ArrayView;

/// The share of their size by which the edges of two windows of one object may differ.
const TOLERANCE: f64 = 0.2;

pub fn objects(windows: Vec<Detection>, image: &ArrayView, options: &DetectOptions) -> Vec<Detection> {
    let mut objects = windows;
    if options.min_neighbors > 0 {
        objects = means(objects);
        objects.retain(|object| object.neighbors > options.min_neighbors);
        objects = without_nested(objects);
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

/// Calls `visit` with the index of each box whose corner is in the ranges. The boxes are ordered by `y` and `x`.
fn for_each_within(
    boxes: &[Detection],
    xs: RangeInclusive<usize>,
    ys: RangeInclusive<usize>,
    mut visit: impl FnMut(usize),
) {
    let mut index = boxes.partition_point(|found| found.y < *ys.start());
    while let Some(found) = boxes.get(index).filter(|found| found.y <= *ys.end()) {
        if xs.contains(&found.x) {
            visit(index);
            index += 1;
            continue;
        }
        let next = (found.y + usize::from(found.x > *xs.end()), *xs.start());
        let is_before = |other: &Detection| (other.y, other.x) < next;
        // Most rows have few boxes.
        let near = boxes[index..].iter().take(8).position(|other| !is_before(other));
        index += near.unwrap_or_else(|| boxes[index..].partition_point(is_before));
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

    fn join(&mut self, a: usize, b: usize) {
        let (a, b) = (self.find(a), self.find(b));
        self.0[a.max(b)] = a.min(b);
    }
}

/// The mean of each set of windows that are linked by being alike.
fn means(mut windows: Vec<Detection>) -> Vec<Detection> {
    let size = |window: &Detection| (window.width, window.height);
    windows.sort_unstable_by_key(|window| (size(window), window.y, window.x));
    let (mut sets, mut sizes, mut start) = (Sets((0..windows.len()).collect()), Vec::new(), 0);
    for alike in windows.chunk_by(|a, b| size(a) == size(b)) {
        sizes.push((start, alike));
        start += alike.len();
    }
    // Widths and heights rise together.
    for (index, &(start, smaller)) in sizes.iter().enumerate() {
        let (width, height) = size(&smaller[0]);
        let reach = (TOLERANCE * (width + height) as f64 * 0.5) as usize;
        for &(larger_start, larger) in &sizes[index..] {
            let growth = [larger[0].width - width, larger[0].height - height];
            if growth[0].max(growth[1]) > 2 * reach {
                break;
            }
            for (own, window) in (start..).zip(smaller) {
                let near = |edge: usize, growth| Some(edge.saturating_sub(reach)..=(edge + reach).checked_sub(growth)?);
                if let (Some(xs), Some(ys)) = (near(window.x, growth[0]), near(window.y, growth[1])) {
                    let ys = if larger_start == start { window.y..=*ys.end() } else { ys };
                    for_each_within(larger, xs, ys, |other| sets.join(own, larger_start + other));
                }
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
fn without_nested(mut objects: Vec<Detection>) -> Vec<Detection> {
    objects.sort_unstable_by_key(|object| (object.y, object.x));
    let mut is_nested = vec![false; objects.len()];
    for (index, outer) in objects.iter().enumerate() {
        let grown = |edge: usize, side: usize| {
            let margin = (side as f64 * TOLERANCE).round_ties_even() as usize;
            edge.saturating_sub(margin)..=edge + side + margin
        };
        let (xs, ys) = (grown(outer.x, outer.width), grown(outer.y, outer.height));
        let (right, bottom) = (*xs.end(), *ys.end());
        for_each_within(&objects, xs, ys, |other| {
            let inner = &objects[other];
            let is_inside = other != index && inner.x + inner.width <= right && inner.y + inner.height <= bottom;
            is_nested[other] |= is_inside && (outer.neighbors > inner.neighbors.max(3) || inner.neighbors < 3);
        });
    }
    objects.into_iter().zip(is_nested).filter(|pair| !pair.1).map(|pair| pair.0).collect()
}
