//! The CPU's tiles, and their order.
//!
//! The first plane of each later octave is whole if the memory limit allows. Otherwise the image is swept along its longer
//! side in waves: each takes a strip of it, and then what that has completed of the later octaves. Only a strip of each
//! plane is then held, in a ring, and nothing is computed twice but the tiles' margins.

use std::ops::Range;

use lanner_gpu::Result;

use super::rings::Rings;
use crate::device::cpu::CpuJob;
use crate::features::tile::{Area, Tile};
use crate::sift::scales::ScaleSpace;

/// Long rows suit the prefetcher and waste little on margins; this much still keeps a task under 50 ms.
const MAX_CORE: [usize; 2] = [2048, 1100];
/// What a row and a task cost beyond their pixels, in pixels.
const ROW_PIXELS: usize = 64;
const TASK_PIXELS: usize = 300;

/// A wave's part of an octave.
pub struct Strip {
    pub octave: usize,
    /// Along the sweep.
    end: usize,
    /// Its grid among the tiles.
    pub tiles: Range<usize>,
}

pub struct Sweep {
    axis: usize,
    pub tiles: Vec<Tile>,
    pub waves: Vec<Vec<Strip>>,
    /// For each octave, the width and height that are held of its first plane.
    pub held: Vec<[usize; 2]>,
    pub ring_bytes: usize,
}

impl Sweep {
    /// Makes the strips or the tiles narrower, whichever takes more memory, until all threads fit or both are least.
    pub fn fit(job: &CpuJob, scales: &ScaleSpace) -> Result<Self> {
        let ([width, height], least) = (scales.size(0), 4 * scales.margin(0, 1));
        let (mut strip, mut core) = (width.max(height), MAX_CORE[0]);
        loop {
            let sweep = Self::new(scales, strip, core, job.threads());
            let rings = vec![sweep.ring_bytes; job.threads().min(sweep.tiles.len())];
            if job.check_fits(&[&[sweep.plane_bytes()], &rings[..]].concat()).is_ok() || strip.max(core) <= least {
                return job.check_fits(&[sweep.plane_bytes(), sweep.ring_bytes]).map(|()| sweep);
            }
            if core <= least || (strip > least && sweep.plane_bytes() > rings.iter().sum()) {
                strip = (strip / 2).max(least);
            } else {
                core /= 2;
            }
        }
    }

    fn new(scales: &ScaleSpace, strip: usize, core: usize, threads: usize) -> Self {
        let axis = usize::from(scales.size(0)[1] >= scales.size(0)[0]);
        let mut held: Vec<_> = (0..scales.octaves).map(|octave| scales.size(octave)).collect();
        held.iter_mut().for_each(|size| size[axis] = 0);
        let (mut tiles, mut waves, mut done) = (Vec::new(), Vec::new(), vec![0; scales.octaves]);
        while done[0] < scales.size(0)[axis] {
            let mut wave = Vec::new();
            for octave in 0..scales.octaves {
                let (size, margin, start) =
                    (scales.size(octave), scales.margin(octave, 1).next_multiple_of(2), done[octave]);
                let made = if octave == 0 { start + strip + margin } else { done[octave - 1] / 2 }.min(size[axis]);
                if octave > 0 {
                    held[octave][axis] = held[octave][axis].max(made - start.saturating_sub(margin));
                }
                let end = if made == size[axis] { made } else { made.saturating_sub(margin) / 2 * 2 };
                if end > start && (end == size[axis] || end - start >= margin) {
                    let (mut area, first) = (size.map(|side| 0..side), tiles.len());
                    area[axis] = start..end;
                    tiles.extend(Tile::grid(&area, size, counts_for(&area, size, margin, core, threads), margin, 2));
                    wave.push(Strip { octave, end, tiles: first..tiles.len() });
                    done[octave] = end;
                }
            }
            waves.push(wave);
        }
        let widest = tiles.iter().map(|tile| tile.size()[0]).max().unwrap_or(0);
        Self { axis, tiles, waves, held, ring_bytes: Rings::floats(scales, widest) * size_of::<f32>() }
    }

    pub fn plane_bytes(&self) -> usize {
        self.held.iter().map(|[width, height]| width * height * size_of::<f32>()).sum()
    }

    /// For each tile, the indices of the pixels in its core. Each pixel comes with its octave.
    pub fn assign(&self, pixels: impl Iterator<Item = (usize, [usize; 2])>) -> Vec<Vec<usize>> {
        let mut strips: Vec<_> = self.waves.iter().flatten().collect();
        strips.sort_by_key(|strip| strip.octave);
        let mut assigned = vec![Vec::new(); self.tiles.len()];
        for (index, (octave, pixel)) in pixels.enumerate() {
            let own =
                &strips[strips.partition_point(|strip| (strip.octave, strip.end) <= (octave, pixel[self.axis]))].tiles;
            assigned[own.start + Tile::owner(&self.tiles[own.clone()], pixel)].push(index);
        }
        assigned
    }
}

/// The grid whose slowest thread, margins included, has the least to do.
fn counts_for(area: &Area, size: [usize; 2], margin: usize, core: usize, threads: usize) -> [usize; 2] {
    let least = [0, 1].map(|axis| area[axis].len().div_ceil([core, MAX_CORE[1]][axis].max(4 * margin)));
    let more = threads.min(16);
    let grids = (0..more).flat_map(|x| (0..more).map(move |y| [least[0] + x, least[1] + y]));
    let time = |counts: &[usize; 2]| {
        // Later planes need less of the margin, and each row has a fixed cost.
        let edges = |axis: usize| if area[axis].len() < size[axis] { 2 } else { (counts[axis] - 1).min(2) };
        let side = |axis: usize| area[axis].len().div_ceil(counts[axis]) + margin * edges(axis) / 2;
        let tasks = counts[0] * counts[1];
        tasks.div_ceil(threads) * (side(0) + ROW_PIXELS) * side(1) + TASK_PIXELS * tasks.min(threads)
    };
    grids.min_by_key(time).unwrap_or(least)
}
