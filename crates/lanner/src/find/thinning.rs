//! Drops poses in favour of better ones.

use std::collections::HashMap;

use super::pose::{Point, Pose, area, clip, edges};

/// Of the candidates at one place, only so many get a full score. A disc has one at every angle.
const CROWD: usize = 8;
/// Poses are the same if no corner is so many pixels from its like.
const SAME_CANDIDATE: f64 = 0.7;
const SAME_HIT: f64 = 1.5;

/// The best first. Ties go to the first in row order, by whole pixels.
pub fn sorted(mut poses: Vec<Pose>) -> Vec<Pose> {
    let key = |pose: &Pose| [pose.place.y.round(), pose.place.x, pose.place.y, pose.angle, pose.scale];
    let by_place = |a: &Pose, b: &Pose| key(a).partial_cmp(&key(b)).expect("poses are finite");
    poses.sort_unstable_by(|a, b| b.score.total_cmp(&a.score).then_with(|| by_place(a, b)));
    poses
}

struct Placed {
    pose: Pose,
    outline: Vec<Point>,
}

impl Placed {
    fn is_within(&self, distance: f64, other: &Self) -> bool {
        self.outline.iter().zip(&other.outline).all(|(a, b)| (a - b).norm_squared() < distance * distance)
    }
}

/// From the best down, keeps the poses that `admits` accepts beside the kept ones, of which it sees all within `reach`.
fn thin(
    poses: Vec<Pose>,
    outline: &[Point],
    reach: f64,
    limit: Option<usize>,
    mut admits: impl FnMut(&Placed, &mut dyn Iterator<Item = &Placed>) -> bool,
) -> Vec<Pose> {
    let mut cells = HashMap::<[i64; 2], Vec<Placed>>::new();
    let keep = |pose: &Pose| {
        let [column, row] = [0, 1].map(|axis| (pose.place[axis] / reach) as i64);
        // Its own cell comes first, where it is likeliest to be refused.
        let around = (4..13).filter_map(|cell| cells.get(&[column + cell % 3 - 1, row + cell / 3 % 3 - 1]));
        let own = Placed { pose: *pose, outline: pose.apply(outline) };
        admits(&own, &mut around.flatten()).then(|| cells.entry([column, row]).or_default().push(own)).is_some()
    };
    sorted(poses).into_iter().filter(keep).take(limit.unwrap_or(usize::MAX)).collect()
}

fn radius(outline: &[Point]) -> f64 {
    outline.iter().map(Point::norm).fold(0.0, f64::max)
}

fn greatest_scale(poses: &[Pose]) -> f64 {
    poses.iter().map(|pose| pose.scale).fold(0.0, f64::max)
}

/// Leaves a few different candidates at each place. `outline` is convex and clockwise, from the pivot.
pub fn without_crowds(poses: Vec<Pose>, outline: &[Point]) -> Vec<Pose> {
    // About a seventh of the template's width.
    let near = area(outline) / radius(outline) / 10.0;
    let reach = (near * greatest_scale(&poses)).max(SAME_CANDIDATE);
    thin(poses, outline, reach, None, |own, kept| {
        let mut crowd = 0;
        for other in kept {
            let is_alike = (own.pose.scale / other.pose.scale - 1.0).abs() < 0.2;
            crowd += usize::from(is_alike && (own.pose.place - other.pose.place).norm() < near * own.pose.scale);
            if crowd == CROWD || own.is_within(SAME_CANDIDATE, other) {
                return false;
            }
        }
        true
    })
}

/// The best poses that share at most `max_overlap` of the smaller one's area with each other.
pub fn without_overlaps(poses: Vec<Pose>, outline: &[Point], max_overlap: f64, limit: Option<usize>) -> Vec<Pose> {
    let (radius, allowed) = (radius(outline) * f64::from(max_overlap < 1.0), area(outline) * (max_overlap + 1e-9));
    let (mut common, mut rest) = (Vec::new(), Vec::new());
    let mut overlaps = |a: &Placed, b: &Placed| {
        common.clone_from(&a.outline);
        edges(&b.outline).all(|(from, to)| {
            clip(&common, &mut rest, |point| (to - from).perp(&(point - from)));
            std::mem::swap(&mut common, &mut rest);
            area(&common) > allowed * a.pose.scale.min(b.pose.scale).powi(2)
        })
    };
    let reach = (2.0 * radius * greatest_scale(&poses)).max(SAME_HIT);
    thin(poses, outline, reach, limit, |own, mut kept| {
        let is_near =
            |other: &Placed| (own.pose.place - other.pose.place).norm() < radius * (own.pose.scale + other.pose.scale);
        !(&mut kept).any(|other| own.is_within(SAME_HIT, other) || (is_near(other) && overlaps(own, other)))
    })
}
