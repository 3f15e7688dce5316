//! One pass over a scene, for any number of templates.

use std::ops::Range;

use lanner_gpu::{Error, Result};

use super::gauge::{Gauge, Products};
use super::method::{Guess, Piece};
use super::model::{Model, Octave};
use super::nudge::nudged;
use super::polish::polish;
use super::pose::{Point, Pose};
use super::pyramid::Pyramid;
use super::sweep::Sweep;
use super::thinning::without_crowds;
use crate::ArrayView;
use crate::features::tile::{Tile, pixels};

/// Kernels count a tile's bytes in 32 bits, and candidates have their places in `f32`.
const MAX_TILE_PIXELS: usize = 1 << 27;
const MAX_CORE_SIDE: usize = 1 << 17;
/// Pixels of its level by which a candidate may move.
const DRIFT: usize = 4;

/// What to look for.
pub struct Order<'a> {
    pub model: &'a Model,
    pub min_score: f32,
    /// Of the score map, if there are no ranges.
    pub peaks: Vec<Pose>,
}

/// A tile whose pyramid a back end has made.
pub trait Surface {
    /// Says which template the next calls are about.
    fn choose(&mut self, model: &Model) -> Result<()>;
    /// The refined candidates, in any order. `step` is this part's share of the call.
    fn search(&mut self, model: &Model, sweep: &Sweep, step: Range<f64>) -> Result<Vec<Guess>>;
    fn measure(&mut self, model: &Model, pieces: &[Piece]) -> Result<Vec<Products>>;
}

/// The poses of each order, or nothing if a pixel is not finite or too large.
pub type Found = Option<Vec<Vec<Pose>>>;

pub struct Call<'a> {
    pub scene: ArrayView<'a>,
    pub orders: Vec<Order<'a>>,
}

impl Call<'_> {
    fn size(&self) -> [usize; 2] {
        [self.scene.width(), self.scene.height()]
    }

    /// Those in which the template is not too large for the scene.
    fn octaves<'m>(&self, model: &'m Model) -> impl Iterator<Item = &'m Octave> {
        let greatest = model.greatest_scale_in(self.size());
        model.octaves.iter().filter(move |octave| octave.scales[0] <= greatest)
    }

    fn levels(&self) -> Range<usize> {
        let octaves = self.orders.iter().flat_map(|order| self.octaves(order.model));
        let all = octaves.flat_map(|octave| &octave.rungs).map(|&(_, level)| level.min(1)..level + 1);
        all.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0)
    }

    pub fn pyramid(&self, tile: &Tile) -> Pyramid {
        Pyramid::new(tile.size(), self.levels())
    }

    /// The fewest tiles of which `check` accepts the largest.
    pub fn tiles(&self, check: impl Fn(&Tile) -> Result<()>) -> Result<Vec<Tile>> {
        let alignment = 1 << self.levels().end.saturating_sub(1);
        let reach =
            |model: &Model| model.reach() * model.ranges.scales[1].min(2.0 * model.greatest_scale_in(self.size()));
        let margin = self.orders.iter().map(|order| reach(order.model) as usize).max().unwrap_or(0) + DRIFT * alignment;
        Tile::fewest(self.size(), margin, alignment, |tiles| {
            let largest = Tile::largest(&tiles);
            check(largest)?;
            let too_long = tiles[0].core.iter().any(|range| range.len() > MAX_CORE_SIDE.max(2 * margin));
            if too_long || pixels(&largest.window) > MAX_TILE_PIXELS {
                return Err(Error::OutOfMemory { needed: 4 * pixels(&largest.window), allowed: 4 * MAX_TILE_PIXELS });
            }
            Ok(tiles)
        })
    }

    /// Adds what is in tile `index` to `found`.
    pub fn visit(
        &self,
        surface: &mut impl Surface,
        tiles: &[Tile],
        index: usize,
        found: &mut [Vec<Pose>],
    ) -> Result<()> {
        let (tile, planes) = (&tiles[index], self.pyramid(&tiles[index]).planes);
        let corner = Point::from(tile.window.clone().map(|range| range.start as f64));
        for (turn, (order, found)) in self.orders.iter().zip(found).enumerate() {
            let Order { model, min_score, .. } = *order;
            let is_own = |peak: &&Pose| (0..2).all(|axis| tile.core[axis].contains(&(peak.place[axis] as usize)));
            let mut poses: Vec<_> = order.peaks.iter().filter(is_own).copied().collect();
            surface.choose(model)?;
            for (part, octave) in self.octaves(model).enumerate() {
                let Some(sweep) = Sweep::new(model, octave, min_score, &planes, &tile.local_core()) else { continue };
                let share = |part: usize| {
                    let turns =
                        (index * self.orders.len() + turn) as f64 + 0.95 * part as f64 / model.octaves.len() as f64;
                    turns / (tiles.len() * self.orders.len()) as f64
                };
                poses.extend(surface.search(model, &sweep, share(part)..share(part + 1))?.iter().map(|guess| Pose {
                    place: corner + Point::new(guess.x.into(), guess.y.into()),
                    angle: model.ranges.nearest_angle(guess.angle.into()),
                    scale: f64::from(guess.scale).clamp(model.ranges.scales[0], model.ranges.scales[1]),
                    score: guess.score,
                }));
            }
            if !model.ranges.are_single() {
                poses.retain(|pose| (pose.place.sum() + pose.angle + pose.scale + f64::from(pose.score)).is_finite());
                poses = without_crowds(poses, &model.outline);
            }
            let gauge =
                &mut Gauge { model, window: &tile.window, measure: &mut |pieces| surface.measure(model, pieces) };
            let mut poses = polish(gauge, poses, min_score)?;
            if !model.ranges.are_single() {
                poses.extend(nudged(gauge, &poses, min_score)?);
            }
            found.extend(poses.into_iter().filter(|pose| pose.score >= min_score));
        }
        Ok(())
    }
}
