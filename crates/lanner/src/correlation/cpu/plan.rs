//! Chooses between direct sums and the FFT, and the size of the tiles, by estimates in nanoseconds on one thread.

use fearless_simd::dispatch;

use super::direct::{self, Lanes};
use super::{fft, transform};
use crate::correlation::Algorithm;
use crate::correlation::request::Request;
use crate::device::Instructions;

/// What a core's own cache holds. Each doubling beyond it slows a tile down.
const NEAR_BYTES: usize = 1 << 20;
/// A longer task would delay a cancellation.
const MAX_TASK_POINTS: usize = 1 << 19;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Engine {
    Direct(Lanes),
    /// The FFT in `f32`.
    Single,
    Double,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Plan {
    pub engine: Engine,
    /// The pixels that a tile reads, and the results that it gives.
    pub size: [usize; 2],
    pub step: [usize; 2],
}

/// From the least that holds the pattern, to one that holds the whole image or gains nothing more.
fn lengths(least: usize, whole: usize) -> Vec<usize> {
    let mut all: Vec<usize> = transform::lengths().filter(|&length| length >= least).collect();
    all.truncate(1 + all.partition_point(|&length| length < whole.min(8 * least.max(64))));
    all
}

impl Plan {
    /// It does not depend on the threads, so neither does the rounding.
    pub fn new(request: &Request, instructions: Instructions, memory_limit: usize) -> Self {
        let pattern = request.pattern.size();
        let with_fft = |size: [usize; 2]| Self {
            engine: if request.is_precise { Engine::Double } else { Engine::Single },
            size,
            step: [0, 1].map(|axis| (size[axis] - pattern[axis] + 1).min(request.size[axis])),
        };
        let mut plans = Vec::new();
        match request.algorithm() {
            Algorithm::Tiles(size) => return with_fft(size.map(|side| lengths(side, 0)[0])),
            Algorithm::Direct => return Self::direct(request, instructions),
            Algorithm::Auto => plans.push(Self::direct(request, instructions)),
            Algorithm::Fft => {}
        }
        let [widths, heights] = [0, 1].map(|axis| lengths(pattern[axis], request.size[axis] + pattern[axis] - 1));
        plans.extend(widths.iter().flat_map(|&width| heights.iter().map(move |&height| with_fft([width, height]))));
        // Among plans that fit, the quickest; otherwise the smallest, whose needs the error will state.
        let rank = |plan: &Self| {
            let bytes = plan.weight_bytes(request) + plan.batch_bytes(request);
            (bytes.max(memory_limit / 8 * 7), plan.nanoseconds(request, instructions) as u64)
        };
        plans.into_iter().min_by_key(rank).expect("some length holds the pattern")
    }

    fn direct(request: &Request, instructions: Instructions) -> Self {
        let ([width, height], pattern) = (request.size, request.pattern.size());
        // Long rows suit the prefetcher, but each tile starts its sliding sums anew. A task should stay short.
        let (area, rows) = ((1 << 15).min((1 << 28) / (pattern[0] * pattern[1])), (3 * pattern[1]).clamp(16, 128));
        let columns = width.div_ceil(width.div_ceil((area / rows).max(64))).next_multiple_of(64).min(width);
        let step = [columns, (area / columns.max(64)).max(1).next_multiple_of(4).min(height)];
        let size = [0, 1].map(|axis| step[axis] + pattern[axis] - 1);
        Self { engine: Engine::Direct(Lanes::new(request.can_be_exact(), instructions)), size, step }
    }

    fn nanoseconds(&self, request: &Request, instructions: Instructions) -> f64 {
        let (pattern, tiles) = (request.pattern.size(), self.tiles(request));
        let starts = if request.slides() { 0.15 * (tiles * self.size[0] * pattern[1]) as f64 } else { 0.0 };
        let vector = dispatch!(instructions.level, simd => transform::lanes::<_, f32>(simd));
        let Engine::Direct(lanes) = self.engine else {
            let points = (self.size[0] * self.size[1]) as f64;
            let bytes = self.batch_bytes(request) + self.weight_bytes(request);
            let moves = 1.0 + 0.6 * (bytes as f64 / NEAR_BYTES as f64).log2().clamp(0.0, 5.0);
            let each = (1.4 * points.log2() / vector as f64 + moves) * if request.is_precise { 2.0 } else { 1.0 };
            // Each row has a cost of its own, and the pattern's transform is half of a batch.
            let batch = points * each + 150.0 * self.size[1] as f64 + 1000.0;
            return (tiles.div_ceil(2) as f64 + 0.6) * batch * request.pattern.sums().len() as f64 + starts;
        };
        let products =
            pattern[0].div_ceil(lanes.pixels()) * (pattern[1] + 2) * if lanes == Lanes::Pairs { 2 } else { 1 };
        let vectors = tiles * self.step[0].next_multiple_of(64) * self.step[1].next_multiple_of(4) / vector;
        let moves = if request.pattern.method.is_some() { 0.3 } else { 0.0 };
        0.17 * (products * vectors) as f64 + moves * (tiles * self.size[0] * self.size[1]) as f64 + starts
    }

    fn tiles(&self, request: &Request) -> usize {
        request.size[0].div_ceil(self.step[0]) * request.size[1].div_ceil(self.step[1])
    }

    /// The FFT takes one tile as the real part and another as the imaginary.
    pub fn tiles_at_once(&self) -> usize {
        if matches!(self.engine, Engine::Direct(_)) { 1 } else { 2 }
    }

    pub fn shares_steps(&self, batches: usize, threads: usize) -> bool {
        let points = self.size[0] * self.size[1];
        self.tiles_at_once() == 2
            && (points > MAX_TASK_POINTS || (points > MAX_TASK_POINTS / 4 && 2 * batches < 3 * threads))
    }

    /// Floats that carry the numerators and energies of a batch from one channel to the next.
    pub fn total_values(&self, request: &Request) -> usize {
        if request.pattern.shape().channels > 1 { 4 * self.step[0] * self.step[1] } else { 0 }
    }

    pub fn batch_bytes(&self, request: &Request) -> usize {
        let sums = request.pattern.sums().len();
        let own = match self.engine {
            Engine::Direct(_) => direct::scratch_bytes(self.size, self.step),
            Engine::Single => fft::scratch_bytes::<f32>(self.size, self.step, sums),
            Engine::Double => fft::scratch_bytes::<f64>(self.size, self.step, sums),
        };
        (own + 4 * self.total_values(request) + 4 * 64).next_multiple_of(64)
    }

    pub fn weight_bytes(&self, request: &Request) -> usize {
        let (shape, points) = (request.pattern.shape(), self.size[0] * self.size[1]);
        let each = match self.engine {
            Engine::Direct(_) => 4 * shape.width * (shape.height + 6),
            Engine::Single => 8 * points,
            Engine::Double => 16 * points,
        };
        each * shape.channels * request.pattern.sums().len()
    }
}
