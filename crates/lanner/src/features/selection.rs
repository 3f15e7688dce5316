//! Which features to keep, by rules that all detectors share.

use std::ops::Range;

use super::Keypoint;
use super::leaders::Tags;
use super::site::{Place, Site};
use crate::array::{Rows, Shape};
use crate::error::require;
use crate::knn::cost::float_cost;
use crate::{ArrayView, ElementType, Result};

/// Past this, `f32` cannot hold a position to a quarter of a pixel.
pub const MAX_SIDE: usize = 1 << 21;
/// Spreading lays a grid with a cell for each so many features.
const FEATURES_PER_CELL: usize = 2;

/// How many of some sites are kept.
#[derive(Clone, Copy)]
pub struct Quota {
    pub count: usize,
    /// Only so many with the greatest tags are in the running, and those that tie with the last.
    pub hopefuls: usize,
}

pub struct Selection<'a> {
    /// Of the image.
    pub size: [usize; 2],
    /// None to keep all, one over all levels, or one for each level.
    pub quotas: Vec<Quota>,
    pub mask: Option<ArrayView<'a>>,
    pub spread: bool,
}

impl<'a> Selection<'a> {
    pub fn new(image: &ArrayView, limit: Option<usize>, mask: Option<ArrayView<'a>>, spread: bool) -> Result<Self> {
        let size @ [width, height] = [image.width(), image.height()];
        require!(width.min(height) > 0, "the image is empty: {width}x{height}");
        require!(
            width.max(height) <= MAX_SIDE,
            "the image is {width}x{height}, over the limit of {MAX_SIDE} on a side"
        );
        require!(limit != Some(0), "max_features is 0; leave it unset to keep every feature");
        require!(limit.is_some() || !spread, "spread chooses max_features of the features, but that is not set");
        if let Some(Shape { width: mask_width, height: mask_height, channels, element }) = mask.map(|mask| mask.shape) {
            require!(
                [mask_width, mask_height] == size,
                "the mask is {mask_width}x{mask_height} but the image is {width}x{height}"
            );
            require!(
                (channels, element) == (1, ElementType::U8),
                "the mask is {channels} x {element}, but must be 1 x u8"
            );
        }
        let quotas = limit.map(|count| Quota { count, hopefuls: usize::MAX }).into_iter().collect();
        Ok(Self { size, quotas, mask, spread })
    }

    /// Checks keypoints that are to be described.
    pub fn check_given(&self, keypoints: &[Keypoint]) -> Result<()> {
        let [width, height] = self.size;
        require!(
            self.mask.is_none() && self.quotas.is_empty(),
            "mask and max_features choose among detected keypoints, and cannot be used with given ones"
        );
        for (index, &Keypoint { x, y, size, angle, .. }) in keypoints.iter().enumerate() {
            let is_inside = (-0.5..=width as f32).contains(&x) && (-0.5..=height as f32).contains(&y);
            require!(is_inside, "keypoint {index} is at ({x}, {y}), outside the {width}x{height} image");
            require!((1e-3..=1e7).contains(&size), "keypoint {index} has size {size}, but it must be 0.001 to 1e7");
            require!(angle.is_finite(), "keypoint {index} has angle {angle}");
        }
        Ok(())
    }

    pub fn mask_rows(&self) -> lanner_gpu::Result<Option<Rows<'a>>> {
        self.mask.map(|mask| mask.rows()).transpose()
    }

    /// How many features to keep, if those are simply the strongest of all.
    pub fn strongest(&self) -> Option<usize> {
        match self.quotas[..] {
            [Quota { count, hopefuls: usize::MAX }] if !self.spread => Some(count),
            _ => None,
        }
    }

    /// Each quota, with the places that it is for.
    pub fn groups(&self) -> impl Iterator<Item = (Range<Place>, Quota)> {
        let start = |level| if level == self.quotas.len() { Place(u64::MAX) } else { Place::new(level, [0, 0], 0) };
        self.quotas.iter().enumerate().map(move |(level, &quota)| (start(level)..start(level + 1), quota))
    }

    /// Those to keep among ordered, unmasked sites.
    pub fn chosen(&self, sites: Vec<Site>) -> Vec<Site> {
        let (mut kept, mut rest) = (Vec::new(), &sites[..]);
        for (places, quota) in self.groups() {
            let own;
            (own, rest) = rest.split_at(rest.partition_point(|site| site.place < places.end));
            let admits = Tags::of(own.iter().map(|site| site.place)).admission(quota.hopefuls);
            let mut hopefuls: Vec<&Site> = own.iter().filter(|site| admits(site.place)).collect();
            self.keep(&mut hopefuls, |site| &site.keypoint, quota.count);
            kept.extend(hopefuls);
        }
        if self.quotas.is_empty() { sites } else { kept }
    }

    /// Leaves `count` of some ordered hopefuls: the strongest, and of those that tie the first.
    pub fn keep<'k, T>(&self, hopefuls: &mut Vec<T>, keypoint_of: impl Fn(&T) -> &'k Keypoint, count: usize) {
        if hopefuls.len() <= count {
            return;
        }
        let weakness = |one| u64::from(!float_cost(keypoint_of(one).response.to_bits()));
        let mut ranks: Vec<Rank> = hopefuls.iter().zip(0..).map(|(one, index)| weakness(one) << 32 | index).collect();
        let sure = if self.spread { self.take_turns(hopefuls.iter().map(&keypoint_of), &mut ranks, count) } else { 0 };
        ranks[sure..].select_nth_unstable(count - sure);
        let mut is_kept = vec![false; hopefuls.len()];
        ranks[..count].iter().for_each(|&rank| is_kept[rank as u32 as usize] = true);
        let mut is_kept = is_kept.into_iter();
        hopefuls.retain(|_| is_kept.next() == Some(true));
    }

    /// Spreading takes the strongest of each cell of a grid, then the second strongest of each, and so on.
    ///
    /// This leaves the ranks of the whole turns that fit `count`, then those of the next, and gives how many the first are.
    fn take_turns<'k>(
        &self,
        keypoints: impl Iterator<Item = &'k Keypoint>,
        ranks: &mut Vec<Rank>,
        count: usize,
    ) -> usize {
        let area = (self.size[0] * self.size[1]) as f64 / count.div_ceil(FEATURES_PER_CELL).max(1) as f64;
        // Cells are square unless the image is thinner than one.
        let side = area.sqrt().max(area / self.size[0].min(self.size[1]) as f64);
        let [across, down] = self.size.map(|length| (length as f64 / side).round().max(1.0) as usize);
        let cell_of = |keypoint| {
            let [x, y] = nearest_pixel(keypoint, self.size);
            y * down / self.size[1] * across + x * across / self.size[0]
        };
        let (cells, mut lengths): (Vec<_>, _) = (keypoints.map(cell_of).collect(), vec![0; across * down]);
        cells.iter().for_each(|&cell| lengths[cell] += 1);
        let mut by_cell: Vec<Vec<Rank>> = lengths.iter().map(|&length| Vec::with_capacity(length)).collect();
        cells.into_iter().zip(ranks.drain(..)).for_each(|(cell, rank)| by_cell[cell].push(rank));

        let (mut turns, mut sure) = (0, 0);
        loop {
            lengths.retain(|&length| length > turns);
            if sure + lengths.len() > count {
                break;
            }
            (turns, sure) = (turns + 1, sure + lengths.len());
        }
        let next_turn: Vec<Rank> =
            by_cell.iter_mut().filter(|own| own.len() > turns).map(|own| *own.select_nth_unstable(turns).1).collect();
        ranks.extend(by_cell.iter().flat_map(|own| own.iter().take(turns)).chain(&next_turn));
        sure
    }
}

/// A site's weakness above its index.
type Rank = u64;

pub fn nearest_pixel(keypoint: &Keypoint, size: [usize; 2]) -> [usize; 2] {
    [((keypoint.x + 0.5) as usize).min(size[0] - 1), ((keypoint.y + 0.5) as usize).min(size[1] - 1)]
}

pub fn is_unmasked(mask: Option<&Rows>, keypoint: &Keypoint) -> bool {
    mask.is_none_or(|mask| {
        let [x, y] = nearest_pixel(keypoint, [mask.shape.width, mask.shape.height]);
        mask.row::<u8>(y)[x] != 0
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In a square image, 2n² features have n by n cells.
    #[test]
    fn spreading_takes_turns() {
        let mut rng = fastrand::Rng::with_seed(1);
        for (cells, total) in [(1, 3), (1, 40), (2, 9), (3, 300), (5, 60), (6, 2000)] {
            let (count, selection) =
                (2 * cells * cells, Selection { size: [60, 60], quotas: vec![], mask: None, spread: true });
            let mut keypoint = || {
                let (x, y) = (rng.u8(..60).min(rng.u8(..60)).into(), rng.u8(..60).into());
                Keypoint { x, y, response: rng.i8(-9..9).into(), ..Default::default() }
            };
            let sites: Vec<_> = (0..total).map(|_| Site { keypoint: keypoint(), ..Default::default() }).collect();
            let cell =
                |index: usize| [sites[index].keypoint.x, sites[index].keypoint.y].map(|at| at as usize * cells / 60);
            let rank = |index: usize| (-sites[index].keypoint.response as i32, index);
            let turn = |own| (0..total).filter(|&other| cell(other) == cell(own) && rank(other) < rank(own)).count();
            let mut expected: Vec<_> = (0..total).collect();
            expected.sort_by_cached_key(|&index| (turn(index), rank(index)));
            expected.truncate(count);
            expected.sort();
            let mut kept: Vec<_> = (0..total).collect();
            selection.keep(&mut kept, |&index| &sites[index].keypoint, count);
            assert_eq!(kept, expected);
        }
    }
}
