//! Direct sums of products. Each pixel becomes a 32-bit word: a float, or itself and its next neighbours as integers.
//! One loop then serves all, with the instruction that multiplies such words.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use super::rows::{Planes, Sums};
use super::source::Source;
use super::{Tile, carve};
use crate::correlation::pattern::{Pattern, Sum};
use crate::correlation::request::Attempt;
use crate::correlation::score::small_integer;
use crate::device::Instructions;
use crate::device::cpu::prefetch;
use crate::device::dot::{Dot, DotWork, QUERY_OFFSET, with_dot};

/// Rows of results that share each load.
const ROWS: usize = 4;
/// The most columns of results in registers.
const COLUMNS: usize = 64;

const WRITTEN_AHEAD_BYTES: usize = 512;

/// What a word holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lanes {
    Float,
    Pairs,
    Bytes,
}

impl Lanes {
    pub fn new(is_exact: bool, instructions: Instructions) -> Self {
        match (is_exact, instructions.has_byte_dot) {
            (false, _) => Self::Float,
            (true, false) => Self::Pairs,
            (true, true) => Self::Bytes,
        }
    }

    pub fn pixels(self) -> usize {
        match self {
            Self::Float => 1,
            Self::Pairs => 2,
            Self::Bytes => 4,
        }
    }
}

/// Room for whole blocks of results, in an odd number of cache lines.
fn pitch(width: usize) -> usize {
    (width + COLUMNS).next_multiple_of(32) + 16
}

pub fn scratch_bytes(size: [usize; 2], step: [usize; 2]) -> usize {
    4 * (pitch(size[0]) * (size[1] + ROWS) + pitch(step[0]) * step[1])
}

/// For each channel, columns of words with `ROWS - 1` zeros at both ends, and what each sum starts from.
pub struct Taps {
    lanes: Lanes,
    size: [usize; 2],
    channels: Vec<(Vec<i32>, i32)>,
    /// Whether the sums are the result. A kernel's are, as its taps have their own scale back.
    pub are_final: bool,
}

impl Taps {
    pub fn new(pattern: &Pattern, lanes: Lanes) -> lanner_gpu::Result<Self> {
        let (size @ [width, height], channels) = (pattern.size(), pattern.shape().channels);
        let are_final = pattern.method.is_none();
        let unit = if are_final { pattern.unit } else { 1.0 };
        let of_channel = |channel| {
            let floats = if lanes == Lanes::Float {
                pattern.weights(channel, Sum::Products, |weight| (weight * unit) as f32)?
            } else {
                Vec::new()
            };
            let (pitch, mut total) = (height + 2 * (ROWS - 1), 0);
            let mut words = vec![0; width.div_ceil(lanes.pixels()) * pitch];
            for (y, x) in (0..height).flat_map(|y| (0..width).map(move |x| (y, x))) {
                let word = &mut words[x / lanes.pixels() * pitch + ROWS - 1 + y];
                if lanes == Lanes::Float {
                    *word = floats[y * width + x].to_bits() as i32;
                } else {
                    let byte = i32::from(pattern.rows().row::<u8>(y)[x * channels + channel]);
                    *word |= byte << (x % lanes.pixels() * 32 / lanes.pixels());
                    total += byte;
                }
            }
            lanner_gpu::Result::Ok((words, if lanes == Lanes::Bytes { total * i32::from(QUERY_OFFSET) } else { 0 }))
        };
        Ok(Self { lanes, size, are_final, channels: (0..channels).map(of_channel).collect::<Result<_, _>>()? })
    }

    pub fn correlate<'m>(
        &self,
        instructions: Instructions,
        source: &Source,
        weights: usize,
        tile: &Tile,
        mut memory: &'m mut [u8],
    ) -> Attempt<Sums<'m>> {
        let pitch = pitch(tile[0].len());
        let sums = carve::<i32>(&mut memory, pitch * tile[1].len());
        self.correlate_into(instructions, source, weights, tile, sums.chunks_mut(pitch).collect(), memory)?;
        Ok(if self.lanes == Lanes::Float {
            Sums::Single(Planes::of_one_tile(bytemuck::cast_slice(sums), pitch))
        } else {
            Sums::Exact(Planes::of_one_tile(sums, pitch))
        })
    }

    /// `sums` are the tile's rows.
    pub fn correlate_into(
        &self,
        instructions: Instructions,
        source: &Source,
        weights: usize,
        tile: &Tile,
        sums: Vec<&mut [i32]>,
        mut memory: &mut [u8],
    ) -> Attempt<()> {
        let [width, height] = [0, 1].map(|axis| tile[axis].len() + self.size[axis] - 1);
        let words = carve::<i32>(&mut memory, pitch(width) * (height + ROWS));
        let in_place = source.in_place(tile[0].start, tile[1].start, [width, height], [COLUMNS, ROWS - 1]);
        let (words, word_pitch): (&[i32], _) = match in_place {
            Some((floats, pitch)) => (bytemuck::cast_slice(floats), pitch),
            None => dispatch!(source.level, _ => self.load(source, tile, [width, height], words))
                .map(|()| (&*words, pitch(width)))?,
        };
        let (taps, start) = &self.channels[weights];
        let sweep = Sweep {
            words,
            word_pitch,
            taps,
            height: self.size[1],
            tap_pixels: self.lanes.pixels(),
            start: *start,
            width: tile[0].len(),
            sums,
        };
        if self.lanes != Lanes::Float {
            with_dot(&instructions, true, sweep);
            return Ok(());
        }
        dispatch!(source.level, simd => {
            sweep.with_floats(simd);
            // The sweep has brought them into the cache.
            if let Some((floats, pitch)) = in_place {
                for row in floats.chunks(pitch).take(height) {
                    source.check(&row[..width])?;
                }
            }
            Ok(())
        })
    }

    /// Whole blocks also read past the tile. Those words are zeroed, since a zero tap does not hide a NaN.
    #[inline(always)]
    fn load(&self, source: &Source, tile: &Tile, [width, height]: [usize; 2], words: &mut [i32]) -> Attempt<()> {
        let (mut values, (rows, below)) = (vec![0.0; width + 3], words.split_at_mut(pitch(width) * height));
        below.fill(0);
        for (y, words) in (tile[1].start..).zip(rows.chunks_exact_mut(pitch(width))) {
            let (words, after) = words.split_at_mut(width);
            after.fill(0);
            if self.lanes == Lanes::Float {
                let floats = bytemuck::cast_slice_mut(words);
                source.read(tile[0].start, y, floats)?;
                if !source.is_unscaled() {
                    floats.iter_mut().for_each(|value| *value = (*value - source.offset) * source.gain);
                }
                continue;
            }
            source.read(tile[0].start, y, &mut values[..width])?;
            let fours = values.iter().zip(&values[1..]).zip(&values[2..]).zip(&values[3..]);
            for (word, (((&a, &b), &c), &d)) in words.iter_mut().zip(fours) {
                let [a, b, c, d] = [small_integer(a), small_integer(b), small_integer(c), small_integer(d)];
                let bytes = (a | b << 8 | c << 16 | d << 24) ^ i32::from_ne_bytes([QUERY_OFFSET; 4]);
                *word = if self.lanes == Lanes::Pairs { a | b << 16 } else { bytes };
            }
        }
        Ok(())
    }
}

struct Sweep<'a, 's> {
    words: &'a [i32],
    word_pitch: usize,
    taps: &'a [i32],
    height: usize,
    tap_pixels: usize,
    start: i32,
    width: usize,
    sums: Vec<&'s mut [i32]>,
}

impl DotWork for Sweep<'_, '_> {
    #[inline(always)]
    fn run<S: Simd, const VECTORS: usize>(self, simd: S, dot: impl Dot<S>) {
        self.with::<S, VECTORS>(
            simd,
            #[inline(always)]
            |sums, words, taps| dot.product(sums, words, taps),
        );
    }
}

impl Sweep<'_, '_> {
    #[inline(always)]
    fn with_floats<S: Simd>(self, simd: S) {
        #[inline(always)]
        fn product<S: Simd>(sums: S::i32s, words: S::i32s, taps: S::i32s) -> S::i32s {
            words.bitcast::<S::f32s>().mul_add(taps.bitcast::<S::f32s>(), sums.bitcast::<S::f32s>()).bitcast()
        }
        if S::i32s::LEN == 16 || cfg!(target_arch = "aarch64") {
            self.with::<S, 4>(simd, product::<S>)
        } else {
            self.with::<S, 2>(simd, product::<S>)
        }
    }

    #[inline(always)]
    fn with<S: Simd, const VECTORS: usize>(mut self, simd: S, product: impl Fn(S::i32s, S::i32s, S::i32s) -> S::i32s) {
        let lanes = S::i32s::LEN;
        for (y, targets) in (0..).step_by(ROWS).zip(self.sums.chunks_mut(ROWS)) {
            for x in (0..self.width).step_by(VECTORS * lanes) {
                for target in &*targets {
                    prefetch(&target[x..target.len().min(x + VECTORS * lanes)], WRITTEN_AHEAD_BYTES);
                }
                // The rows that the next block of rows will add.
                for row in 0..ROWS {
                    prefetch(
                        &self.words[y * self.word_pitch + x..][..VECTORS * lanes],
                        4 * (self.height + ROWS - 1 + row) * self.word_pitch,
                    );
                }
                let mut sums = [[S::i32s::splat(simd, self.start); VECTORS]; ROWS];
                for (column, taps) in self.taps.chunks_exact(self.height + 2 * (ROWS - 1)).enumerate() {
                    let (first, last) = (y * self.word_pitch + x + column * self.tap_pixels, self.height + ROWS - 2);
                    // Adds a row of words to some rows of sums. The first and the last rows meet fewer.
                    macro_rules! add {
                        ($row:expr, $targets:expr) => {{
                            let (words, taps) = (
                                &self.words[first + $row * self.word_pitch..][..VECTORS * lanes],
                                &taps[$row..][..ROWS],
                            );
                            for vector in 0..VECTORS {
                                let words = S::i32s::from_slice(simd, &words[vector * lanes..][..lanes]);
                                for target in $targets {
                                    sums[target][vector] = product(
                                        sums[target][vector],
                                        words,
                                        S::i32s::splat(simd, taps[ROWS - 1 - target]),
                                    );
                                }
                            }
                        }};
                    }
                    let ends = if self.height < ROWS - 1 { 0 } else { ROWS - 1 };
                    if ends > 0 {
                        add!(0, 0..1);
                        add!(1, 0..2);
                        add!(2, 0..3);
                    }
                    for row in ends..last + 1 - ends {
                        add!(row, 0..ROWS);
                    }
                    if ends > 0 {
                        add!(last - 2, 1..ROWS);
                        add!(last - 1, 2..ROWS);
                        add!(last, 3..ROWS);
                    }
                }
                for (row, sums) in sums.iter().enumerate() {
                    let target = targets.get_mut(row).map_or(&mut [][..], |target| &mut target[x..]);
                    if let Some(target) = target.get_mut(..VECTORS * lanes) {
                        store::<S, VECTORS>(sums, target);
                    } else {
                        let mut whole = [0; COLUMNS];
                        store::<S, VECTORS>(sums, &mut whole);
                        target.copy_from_slice(&whole[..target.len()]);
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn store<S: Simd, const VECTORS: usize>(sums: &[S::i32s; VECTORS], target: &mut [i32]) {
    for (vector, sums) in sums.iter().enumerate() {
        sums.store_slice(&mut target[vector * S::i32s::LEN..][..S::i32s::LEN]);
    }
}
