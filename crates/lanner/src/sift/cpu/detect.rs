//! Finds the sites of a tile, row by row.

use std::collections::HashSet;
use std::ops::Range;

use fearless_simd::prelude::*;

use crate::features::tile::Tile;
use crate::sift::method::{Criteria, Planes, Site, is_extremum, row_start, settle};
use crate::sift::scales::ScaleSpace;

pub struct Detector {
    criteria: Criteria,
    core: [Range<usize>; 2],
    area: [Range<usize>; 2],
    /// Three rows of every layer of differences.
    differences: Vec<f32>,
    pitch: usize,
    /// Several extrema can settle on one site.
    seen: HashSet<[i32; 3]>,
}

impl Detector {
    pub fn new(scales: &ScaleSpace, tile: &Tile) -> Self {
        let pitch = (tile.size()[0] + 64).next_multiple_of(16);
        Self {
            criteria: scales.criteria,
            core: tile.local_core(),
            area: tile.search_area(),
            differences: vec![0.0; 3 * (scales.layers + 2) * pitch],
            pitch,
            seen: HashSet::new(),
        }
    }

    fn row_range(&self, layer: i32, y: usize) -> Range<usize> {
        let start = (3 * layer as usize + y % 3) * self.pitch;
        start..start + self.pitch
    }

    /// Adds the new sites in the core that the extrema of row `y` settle on. Rows must come in order.
    #[inline(always)]
    pub fn search_row<S: Simd>(&mut self, simd: S, pixels: &[f32], planes: &Planes, y: usize, sites: &mut Vec<Site>) {
        for y in if y == self.area[1].start { y - 1 } else { y + 1 }..=y + 1 {
            for layer in 0..self.criteria.layers + 2 {
                let [finer, coarser] = [layer, layer + 1].map(|layer| &pixels[row_start(planes, layer, y as i32)..]);
                let row = self.row_range(layer, y);
                for ((difference, finer), coarser) in self.differences[row].iter_mut().zip(finer).zip(coarser) {
                    *difference = coarser - finer;
                }
            }
        }
        let mut candidates = Vec::with_capacity(64);
        for layer in 1..=self.criteria.layers {
            simd.vectorize(
                #[inline(always)]
                || self.screen(simd, layer, y, &mut candidates),
            );
        }
        for (layer, x) in candidates {
            if x < self.area[0].end && is_extremum(pixels, planes, layer, x as i32, y as i32) {
                let site = settle(pixels, planes, &self.criteria, layer, x as i32, y as i32);
                let is_own = self.core[0].contains(&(site.x as usize)) && self.core[1].contains(&(site.y as usize));
                if site.layer != 0 && is_own && self.seen.insert([site.layer, site.x, site.y]) {
                    sites.push(site);
                }
            }
        }
    }

    /// Keeps the pixels that pass the threshold and their six nearest neighbours, which few others than extrema do.
    #[inline(always)]
    fn screen<S: Simd>(&self, simd: S, layer: i32, y: usize, candidates: &mut Vec<(i32, usize)>) {
        let (lanes, first) = (S::f32s::LEN, self.area[0].start);
        let length = self.area[0].len().next_multiple_of(64);
        let row = |layer: i32, y: usize, first: usize| &self.differences[self.row_range(layer, y)][first..][..length];
        let centre = row(layer, y, first);
        let (west, east) = (row(layer, y, first - 1), row(layer, y, first + 1));
        let (north, south) = (row(layer, y - 1, first), row(layer, y + 1, first));
        let (finer, coarser) = (row(layer - 1, y, first), row(layer + 1, y, first));
        // The least float above the threshold, so that one comparison serves it and the neighbours.
        let threshold = S::f32s::splat(simd, self.criteria.candidate.next_up().max(1e-20));
        // Survivors are too rare to predict and too common to branch on, so a word of verdicts is gathered first.
        for word in (0..length).step_by(64) {
            let mut passed = 0;
            for at in (0..64).step_by(lanes) {
                let value = S::f32s::from_slice(simd, &centre[word..word + 64][at..at + lanes]);
                let (mut most, mut least) = (threshold, -threshold);
                for neighbours in [west, east, north, south, finer, coarser] {
                    let neighbours = S::f32s::from_slice(simd, &neighbours[word..word + 64][at..at + lanes]);
                    (most, least) = (most.max(neighbours), least.min(neighbours));
                }
                passed |= (value.simd_ge(most) | value.simd_le(least)).to_bitmask() << at;
            }
            while passed != 0 {
                candidates.push((layer, first + word + passed.trailing_zeros() as usize));
                passed &= passed - 1;
            }
        }
    }
}
