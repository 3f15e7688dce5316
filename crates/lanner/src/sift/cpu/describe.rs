//! Descriptors. Samples are gathered row by row into dense arrays, turned into votes a vector at a time, and then
//! added to the histogram, each to the four cells around it with one vector.

use fearless_simd::prelude::*;
use fearless_simd::{f32x4, f32x8};

use super::gradient::{Run, gaussian_weights, polar, vector};
use crate::sift::DESCRIPTOR_BYTES;
use crate::sift::method::{CLIP, Patch, Planes, descriptor_byte, row_span};

/// Samples that are gathered before they vote, and the room for them with two more vectors.
const BATCH: usize = 256;
const ROOM: usize = BATCH + 32;
/// Samples fall between 5 x 5 corners of cells, and between 8 directions.
const SLOTS: usize = 200;

#[repr(C, align(64))]
struct Samples {
    right: [f32; ROOM],
    up: [f32; ROOM],
    weight: [f32; ROOM],
    /// The place in the patch, in cells from 0 to 5.
    along: [f32; ROOM],
    down: [f32; ROOM],
    slot: [i32; ROOM],
    /// The share of the next direction, and the votes for the four cells.
    share: [f32; ROOM],
    votes: [[f32; 4]; ROOM],
    /// A slot holds the votes for its four cells in one direction, then in the next. There are two copies, so that
    /// neighbouring samples do not wait for each other, with room for any byte as an index.
    histograms: [[[f32; 8]; 256]; 2],
}

pub struct Describer {
    is_root: bool,
    weights: Vec<f32>,
    samples: Box<Samples>,
}

impl Describer {
    pub fn new(is_root: bool) -> Self {
        let zeros = [0.0; ROOM];
        let samples = Samples {
            right: zeros,
            up: zeros,
            weight: zeros,
            along: zeros,
            down: zeros,
            slot: [0; ROOM],
            share: zeros,
            votes: [[0.0; 4]; ROOM],
            histograms: [[[0.0; 8]; 256]; 2],
        };
        Self { is_root, weights: Vec::new(), samples: Box::new(samples) }
    }

    #[inline(always)]
    pub fn describe<S: Simd>(
        &mut self,
        simd: S,
        pixels: &[f32],
        planes: &Planes,
        layer: i32,
        patch: &Patch,
    ) -> [u8; DESCRIPTOR_BYTES] {
        simd.vectorize(
            #[inline(always)]
            || {
                self.gather(simd, pixels, planes, layer, patch);
                self.normalise(simd)
            },
        )
    }

    #[inline(always)]
    fn gather<S: Simd>(&mut self, simd: S, pixels: &[f32], planes: &Planes, layer: i32, patch: &Patch) {
        let (samples, radius, lanes) = (&mut *self.samples, patch.radius, S::f32s::LEN);
        // The weight has a deviation of 2 cells.
        gaussian_weights(-(patch.cos * patch.cos + patch.sin * patch.sin) / 8.0, radius as usize, &mut self.weights);
        samples.histograms.iter_mut().for_each(|histogram| histogram[..SLOTS].fill([0.0; 8]));
        let mut count = 0;
        for dy in (-radius).max(1 - patch.y)..=radius.min(planes.height - 2 - patch.y) {
            let (first, last) = row_span(patch, planes, dy);
            if first > last {
                continue;
            }
            let (run, length) =
                (Run::new(pixels, planes, layer, patch.x + first, patch.y + dy), (last - first + 1) as usize);
            let (weights, row_weight) =
                (&self.weights[(radius + first) as usize..], self.weights[(radius + dy) as usize]);
            let mut dx = S::f32s::from_fn(simd, |lane| lane as f32) + first as f32;
            for offset in (0..length).step_by(lanes) {
                if count >= BATCH {
                    samples.vote(simd, std::mem::take(&mut count), patch.turns);
                }
                let (right, up) = run.gradient(simd, offset);
                right.store_slice(&mut samples.right[count..count + lanes]);
                up.store_slice(&mut samples.up[count..count + lanes]);
                (vector(simd, weights, offset) * row_weight).store_slice(&mut samples.weight[count..count + lanes]);
                dx.mul_add(patch.cos, 2.5 - patch.sin * dy as f32)
                    .store_slice(&mut samples.along[count..count + lanes]);
                dx.mul_add(patch.sin, 2.5 + patch.cos * dy as f32).store_slice(&mut samples.down[count..count + lanes]);
                dx += lanes as f32;
                // Lanes past the row's end are overwritten by the next row.
                count += lanes.min(length - offset);
            }
        }
        samples.vote(simd, count, patch.turns);
    }

    #[inline(always)]
    fn normalise<S: Simd>(&self, simd: S) -> [u8; DESCRIPTOR_BYTES] {
        let [one, other] = &self.samples.histograms;
        // For each corner, the eight directions of each of its four cells.
        let mut corners = [[[0f32; 8]; 4]; 25];
        for (corner, cells) in corners.iter_mut().enumerate() {
            let mut slots = [f32x4::splat(simd, 0.0); 8];
            for direction in 0..8 {
                let slot = 8 * corner + direction;
                let (own, next) = (f32x8::load_array(simd, one[slot]) + f32x8::load_array(simd, other[slot])).split();
                slots[direction] += own;
                slots[(direction + 1) % 8] += next;
            }
            for half in [0, 4] {
                let sides = transpose([slots[half], slots[half + 1], slots[half + 2], slots[half + 3]]);
                for (cell, side) in cells.iter_mut().zip(sides) {
                    side.store_slice(&mut cell[half..half + 4]);
                }
            }
        }
        let mut values = [0f32; DESCRIPTOR_BYTES];
        for (cell, directions) in values.as_chunks_mut::<8>().0.iter_mut().enumerate() {
            // A cell is the lower right of the four for the corner with its own number, and so on round.
            for (side, step) in [(3, 0), (2, 1), (1, 5), (0, 6)] {
                directions
                    .iter_mut()
                    .zip(corners[cell / 4 * 5 + cell % 4 + step][side])
                    .for_each(|(sum, votes)| *sum += votes);
            }
        }
        let limit = CLIP * dot(&values, &values).sqrt();
        values.iter_mut().for_each(|value| *value = if *value < limit { *value } else { limit });
        let total = dot(&values, if self.is_root { &[1.0; DESCRIPTOR_BYTES] } else { &values });
        let mut bytes = [0; DESCRIPTOR_BYTES];
        for (byte, value) in bytes.iter_mut().zip(values) {
            *byte = descriptor_byte(value, total, self.is_root) as u8;
        }
        bytes
    }
}

/// Deals the lanes of four vectors out in turn: lane 0 of each, then lane 1 of each, and so on.
#[inline(always)]
fn transpose<S: Simd, V: SimdBase<S>>([a, b, c, d]: [V; 4]) -> [V; 4] {
    let ((even_low, even_high), (odd_low, odd_high)) = (a.interleave(c), b.interleave(d));
    let (low, high) = (even_low.interleave(odd_low), even_high.interleave(odd_high));
    [low.0, low.1, high.0, high.1]
}

/// A dot product in an order that can be vectorised.
#[inline(always)]
fn dot(a: &[f32; DESCRIPTOR_BYTES], b: &[f32; DESCRIPTOR_BYTES]) -> f32 {
    let mut lanes = [0.0; 8];
    for (a, b) in a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0) {
        lanes.iter_mut().zip(a).zip(b).for_each(|((lane, a), b)| *lane += a * b);
    }
    lanes.iter().sum()
}

impl Samples {
    /// Adds the first `count` samples to the histograms, by trilinear interpolation.
    #[inline(always)]
    fn vote<S: Simd>(&mut self, simd: S, count: usize, patch_turns: f32) {
        let (lanes, count) = (S::f32s::LEN, count.min(BATCH + 15));
        // An odd count is made even with a sample that has no weight.
        (self.weight[count], self.right[count], self.up[count]) = (0.0, 0.0, 0.0);
        for at in (0..count).step_by(lanes) {
            let (length, turns) = polar(simd, vector(simd, &self.right, at), vector(simd, &self.up, at));
            turns.mul_add(8.0, 16.0 - 8.0 * patch_turns).store_slice(&mut self.share[at..at + lanes]);
            (length * vector(simd, &self.weight, at)).store_slice(&mut self.weight[at..at + lanes]);
        }
        // Two short loops let the processor overlap more of their long chains than one would.
        for at in (0..count).step_by(lanes) {
            let direction = vector(simd, &self.share, at);
            let along = vector(simd, &self.along, at).clamp(0.0, 4.999_999);
            let down = vector(simd, &self.down, at).clamp(0.0, 4.999_999);
            let (bin, column, row) = (direction.floor(), along.floor(), down.floor());
            let corner: S::i32s = (row.mul_add(5.0, column) * 8.0).to_int();
            (corner + (bin.to_int::<S::i32s>() & 7)).store_slice(&mut self.slot[at..at + lanes]);
            (direction - bin).store_slice(&mut self.share[at..at + lanes]);

            let vote = vector(simd, &self.weight, at);
            let lower = vote * (down - row);
            let upper = vote - lower;
            let (upper_right, lower_right) = (upper * (along - column), lower * (along - column));
            let cells = transpose([upper - upper_right, upper_right, lower - lower_right, lower_right]);
            let target = self.votes[at..at + lanes].as_flattened_mut();
            for (part, target) in cells.iter().zip(target.chunks_exact_mut(lanes)) {
                part.store_slice(target);
            }
        }
        let slopes = f32x8::load_array(simd, [-1.0, -1.0, -1.0, -1.0, 1.0, 1.0, 1.0, 1.0]);
        let starts = f32x8::load_array(simd, [1.0, 1.0, 1.0, 1.0, 0.0, 0.0, 0.0, 0.0]);
        for pair in 0..count.div_ceil(2) {
            for (copy, histogram) in self.histograms.iter_mut().enumerate() {
                let sample = 2 * pair + copy;
                let (slot, votes) =
                    (&mut histogram[self.slot[sample] as u8 as usize], f32x4::load_array(simd, self.votes[sample]));
                let shares = slopes.mul_add(self.share[sample], starts);
                *slot = f32x8::block_splat(votes).mul_add(shares, f32x8::load_array(simd, *slot)).to_array();
            }
        }
    }
}
