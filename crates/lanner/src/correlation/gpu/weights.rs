//! A pattern on a GPU: each block of each sum's weights, in the form that a plan's kernel reads.

use std::f64::consts::TAU;
use std::sync::{Arc, LazyLock};

use lanner_gpu::{Buffer, Job, Result};

use super::layout::Buffers;
use super::passes::Passes;
use super::plan::{Engine, Fft, Plan};
use super::registry::{BYTE_LEAD, POINTS, Source};
use super::{source_of, split};
use crate::ElementType;
use crate::array::{Rows, Shape};
use crate::correlation::pattern::{Pattern, Sum};
use crate::correlation::request::Request;

/// See `transform`. Each is a cosine and a sine, then what those floats lack.
static PRECISE_TWIDDLES: LazyLock<Vec<[[f32; 2]; 2]>> = LazyLock::new(|| {
    let twiddle = |entry: usize| {
        let done = 1 << (entry / 7).max(1).ilog2();
        let turns = ((entry / done).saturating_sub(6) * (entry % done)) as f64 / (8 * done) as f64;
        let [cos, sin] = [(TAU * turns).cos(), (TAU * turns).sin()].map(split);
        [[cos[0], sin[0]], [cos[1], sin[1]]]
    };
    (0..twiddle_count(POINTS)).map(twiddle).collect()
});
static TWIDDLES: LazyLock<Vec<[f32; 2]>> =
    LazyLock::new(|| PRECISE_TWIDDLES.iter().map(|twiddle| twiddle[0]).collect());

fn twiddle_count(length: usize) -> usize {
    14 * length / 8
}

fn twiddles(fft: &Fft) -> &'static [u8] {
    let count = twiddle_count(fft.size[0].max(fft.size[1]));
    if fft.is_precise {
        bytemuck::cast_slice(&PRECISE_TWIDDLES[..count])
    } else {
        bytemuck::cast_slice(&TWIDDLES[..count])
    }
}

pub struct Weights {
    plan: Plan,
    sums: usize,
    blocks: Vec<Buffer>,
    pub twiddles: Buffer,
}

impl Weights {
    pub fn recall(job: &Job, request: &Request, plan: &Plan) -> Option<Arc<Self>> {
        request.pattern.recall(|weights: &Self| weights.plan == *plan && job.gpu().owns(&weights.twiddles))
    }

    /// Of the twiddles, a block on its way to a spectrum, and all blocks.
    pub fn sizes(request: &Request, plan: &Plan) -> Vec<usize> {
        let count = plan.blocks[0] * plan.blocks[1] * request.pattern.shape().channels * request.pattern.sums().len();
        let own = match &plan.engine {
            Engine::Fft(fft) => [
                twiddle_count(fft.size[0].max(fft.size[1])) * 8,
                plan.block[0] * plan.block[1] * request.pattern.shape().pixel_bytes().next_multiple_of(4),
            ]
            .map(|bytes| bytes << usize::from(fft.is_precise)),
            _ => [0; 2],
        };
        own.into_iter().chain(std::iter::repeat_n(plan.weight_bytes(), count)).collect()
    }

    /// The blocks of one sum.
    pub fn of(&self, channel: usize, sum: Sum) -> &[Buffer] {
        let count = self.plan.blocks[0] * self.plan.blocks[1];
        &self.blocks[(channel * self.sums + sum as usize) * count..][..count]
    }

    /// They are complete once the job has run what it has recorded.
    pub fn prepare(job: &mut Job, request: &Request, plan: &Plan, buffers: &Buffers) -> Result<Self> {
        let (pattern, sizes) = (request.pattern, Self::sizes(request, plan));
        let [twiddles, staging] = job.allocate_each([sizes[0], sizes[1]])?;
        let blocks = sizes[2..].iter().map(|&bytes| job.allocate(bytes)).collect::<Result<_>>()?;
        let weights = Self { plan: *plan, sums: pattern.sums().len(), blocks, twiddles };
        if let Engine::Fft(fft) = &plan.engine {
            job.upload(&weights.twiddles, self::twiddles(fft))?;
        }
        for (channel, sum) in pattern.channels_and_sums() {
            let targets = plan.corners().zip(weights.of(channel, sum));
            match &plan.engine {
                Engine::Bytes => {
                    for (corner, target) in targets {
                        job.upload(target, bytemuck::cast_slice(&byte_words(pattern, plan, channel, corner)))?;
                    }
                }
                Engine::Floats => {
                    let all = pattern.weights(channel, sum, |weight| weight as f32)?;
                    for (corner, target) in targets {
                        job.upload(target, bytemuck::cast_slice(&float_columns(&all, pattern.size(), plan, corner)))?;
                    }
                }
                Engine::Fft(fft) => {
                    let passes = Passes { fft, twiddles: &weights.twiddles, points: &buffers.scratch };
                    transform_blocks(job, pattern, &passes, &staging, (channel, sum), plan.block, targets)?;
                }
            }
        }
        Ok(weights)
    }
}

/// Plain weights are the pattern's pixels less their mean, which the kernel can work out itself.
fn transform_blocks<'a>(
    job: &mut Job,
    pattern: &Pattern,
    passes: &Passes,
    staging: &Buffer,
    (channel, sum): (usize, Sum),
    size: [usize; 2],
    targets: impl Iterator<Item = ([usize; 2], &'a Buffer)>,
) -> Result<()> {
    let (is_precise, shape) = (passes.fft.is_precise, pattern.shape());
    let floats = match (is_precise, pattern.is_masked()) {
        (true, _) => pattern.weights(channel, sum, split)?.into_flattened(),
        (false, true) => pattern.weights(channel, sum, |weight| weight as f32)?,
        (false, false) => Vec::new(),
    };
    let (all, start, mean, unit) = if floats.is_empty() {
        let mean = if pattern.is_centred() { pattern.moments[channel].mean * pattern.unit } else { 0.0 };
        (pattern.rows(), channel as u32, mean, pattern.unit)
    } else {
        let shape = Shape { channels: 1 + usize::from(is_precise), element: ElementType::F32, ..shape };
        (Rows::packed(shape, bytemuck::cast_slice(&floats)), 0, 0.0, 1.0)
    };
    let ([offset, offset_low], gain) = (split(mean), (1.0 / unit / passes.fft.points() as f64) as f32);
    for ([x, y], target) in targets {
        let block = all.window(x, y, size[0].min(shape.width - x), size[1].min(shape.height - y));
        block.upload(job, staging, block.shape.row_bytes())?;
        passes.make_spectrum(
            job,
            staging,
            Source { start, offset, gain, ..source_of(block.shape) },
            offset_low,
            target,
        )?;
    }
    Ok(())
}

/// For each place in each row of a block, the four bytes from there.
fn byte_words(pattern: &Pattern, plan: &Plan, channel: usize, [left, top]: [usize; 2]) -> Vec<[u8; 4]> {
    let (Shape { height, channels, .. }, pitch) = (pattern.shape(), plan.byte_pitch());
    let (mut words, mut padded) = (vec![[0; 4]; pitch * plan.block[1]], vec![0; pitch + 3]);
    for (y, words) in (top..height).zip(words.chunks_exact_mut(pitch)) {
        let bytes = pattern.rows().row::<u8>(y)[left * channels + channel..].iter().step_by(channels);
        padded[BYTE_LEAD..][..plan.block[0]].iter_mut().zip(bytes).for_each(|(place, &byte)| *place = byte);
        words.iter_mut().zip(padded.array_windows()).for_each(|(word, bytes)| *word = *bytes);
    }
    words
}

fn float_columns(weights: &[f32], [width, height]: [usize; 2], plan: &Plan, [left, top]: [usize; 2]) -> Vec<f32> {
    let places =
        (0..plan.block[0]).flat_map(|x| (0..plan.block[1].next_multiple_of(4)).map(move |y| (left + x, top + y)));
    places
        .map(|(x, y)| if x < width && y < height.min(top + plan.block[1]) { weights[y * width + x] } else { 0.0 })
        .collect()
}
