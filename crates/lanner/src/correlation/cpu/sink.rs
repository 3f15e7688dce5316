//! Where threads put their rows of scores.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use parking_lot::{Mutex, MutexGuard};

use super::Tile;
use crate::correlation::request::{Best, NO_BEST, Request, Target, cost_of};
use crate::device::cpu::{CpuJob, prefetch};

pub enum Sink<'a> {
    /// The result, cut into a piece for each row of each tile.
    Pieces { pieces: Vec<Mutex<&'a mut [f32]>>, tile_width: usize, width: usize, channels: usize },
    /// `ceiling` is the best cost, which most rows need not lock to see.
    Best { best: Mutex<&'a mut Best>, ceiling: AtomicU32, sign: f32 },
}

impl<'a> Sink<'a> {
    pub fn new(
        job: &mut CpuJob,
        request: &Request,
        target: &'a mut Target,
        tile_width: usize,
    ) -> lanner_gpu::Result<Self> {
        if let Target::Best(best) = target {
            **best = NO_BEST;
            return Ok(Self::Best { best: Mutex::new(best), ceiling: u32::MAX.into(), sign: request.sign() });
        }
        let shape = request.shape();
        let rows = target
            .on_host(shape, |words| job.zeroed_vec(words))?
            .unwrap_or_default()
            .chunks_mut(shape.width * shape.channels);
        let pieces = rows.flat_map(|row| row.chunks_mut(tile_width * shape.channels)).map(Mutex::new).collect();
        Ok(Self::Pieces { pieces, tile_width, width: shape.width, channels: shape.channels })
    }

    /// A tile's rows of the result, if that is kept and has one channel.
    pub fn rows(&self, [xs, ys]: &Tile) -> Option<Vec<MutexGuard<'_, &'a mut [f32]>>> {
        let Self::Pieces { pieces, tile_width, width, channels: 1 } = self else { return None };
        Some(ys.clone().map(|y| pieces[y * width.div_ceil(*tile_width) + xs.start / tile_width].lock()).collect())
    }

    /// Takes a tile's row, which starts at (x, y). `fill` writes it in its place, or else into `scores`.
    #[inline(always)]
    pub fn put(&self, x: usize, y: usize, channel: usize, scores: &mut [f32], fill: impl FnOnce(&mut [f32])) {
        match self {
            Self::Pieces { pieces, tile_width, width, channels } => {
                let mut piece = pieces[y * width.div_ceil(*tile_width) + x / tile_width].lock();
                if *channels == 1 {
                    prefetch(&piece, 3 * width * size_of::<f32>());
                    return fill(&mut piece);
                }
                fill(scores);
                piece.chunks_exact_mut(*channels).zip(&*scores).for_each(|(pixel, &score)| pixel[channel] = score);
            }
            Self::Best { best, ceiling, sign } => {
                fill(scores);
                let least = scores.iter().fold(u32::MAX, |least, &score| least.min(cost_of(score, *sign)));
                if least <= ceiling.load(Relaxed) {
                    let place = scores.iter().position(|&score| cost_of(score, *sign) == least).unwrap_or(0);
                    let mut best = best.lock();
                    **best = (least, y, x + place).min(**best);
                    ceiling.store(best.0, Relaxed);
                }
            }
        }
    }
}
