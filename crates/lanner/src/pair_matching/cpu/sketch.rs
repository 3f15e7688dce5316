//! Sketches: a row's coordinates along 32 main axes, in 7 bits each.
//!
//! Neither projecting nor clamping makes two rows farther apart, and rounding adds at most 1 on each axis. So the distance
//! of two sketches bounds that of their rows from below, however good the axes are.

use crate::pair_matching::ROW_BYTES;

pub const AXES: usize = 32;
pub const WORDS: usize = AXES / 4;
pub const TILE_ROWS: usize = 64;
/// Steps of a sketch in the typical distance from the centre.
const STEPS: f64 = 85.0;
const ROUNDS: usize = 3;

/// The sketches of consecutive rows, word by word, and then half their squared norms, rounded up.
pub type Tile = [[i32; TILE_ROWS]; WORDS + 1];

type Row = [f64; ROW_BYTES];

#[inline(always)]
fn dot(a: &Row, b: &Row) -> f64 {
    let mut sums = [0.0; 8];
    for (a, b) in a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0) {
        (0..8).for_each(|lane| sums[lane] += a[lane] * b[lane]);
    }
    sums.iter().sum()
}

#[inline(always)]
fn add(sum: &mut Row, factor: f64, row: &Row) {
    sum.iter_mut().zip(row).for_each(|(sum, value)| *sum += factor * value);
}

/// Gram and Schmidt's method. An axis that the earlier ones all but span becomes zero.
#[inline(always)]
fn make_orthonormal(axes: &mut [Row]) {
    for index in 0..axes.len() {
        let (earlier, [axis, ..]) = axes.split_at_mut(index) else { return };
        let before = dot(axis, axis);
        earlier.iter().for_each(|other| add(axis, -dot(axis, other), other));
        let after = dot(axis, axis);
        let factor = if after > 1e-10 * before { after.sqrt().recip() } else { 0.0 };
        axis.iter_mut().for_each(|value| *value *= factor);
    }
}

pub struct Sketcher {
    /// What a unit of each value adds on each axis, and where a row of zeros lies.
    weights: [[f32; AXES]; ROW_BYTES],
    offsets: [f32; AXES],
    per_step: f32,
}

impl Sketcher {
    /// Finds the main axes of some rows by subspace iteration.
    #[inline(always)]
    pub fn new(sample: &[&[u8]]) -> Self {
        let mut rows: Vec<Row> = sample.iter().map(|row| std::array::from_fn(|at| row[at].into())).collect();
        let mut centre = [0.0; ROW_BYTES];
        rows.iter().for_each(|row| add(&mut centre, 1.0 / sample.len() as f64, row));
        rows.iter_mut().for_each(|row| add(row, -1.0, &centre));
        let mut axes: Vec<Row> = (0..AXES).map(|axis| rows[axis * rows.len() / AXES]).collect();
        let mut spread = 0.0;
        for _ in 0..ROUNDS {
            make_orthonormal(&mut axes);
            spread = 0.0;
            for axis in &mut axes {
                let old = std::mem::replace(axis, [0.0; ROW_BYTES]);
                rows.iter().for_each(|row| add(axis, dot(row, &old), row));
                spread += dot(axis, &old) / rows.len() as f64;
            }
        }
        make_orthonormal(&mut axes);
        let per_step = (STEPS / spread.max(0.0).sqrt()).min(1.0);
        Self {
            weights: std::array::from_fn(|at| std::array::from_fn(|axis| (axes[axis][at] * per_step) as f32)),
            offsets: std::array::from_fn(|axis| (64.0 - dot(&axes[axis], &centre) * per_step) as f32),
            per_step: per_step as f32,
        }
    }

    /// Puts a row at its place in a tile.
    #[inline(always)]
    pub fn sketch(&self, row: &[u8], tile: &mut Tile, place: usize) {
        let mut sums = self.offsets;
        for (&value, weights) in row.iter().zip(&self.weights) {
            sums.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += f32::from(value) * weight);
        }
        let sketch = sums.map(|sum| sum.clamp(0.0, 127.0) as u8);
        for (words, bytes) in tile.iter_mut().zip(sketch.as_chunks().0) {
            words[place] = i32::from_le_bytes(*bytes);
        }
        tile[WORDS][place] = sketch.iter().map(|&value| i32::from(value).pow(2)).sum::<i32>().midpoint(1);
    }

    /// Two rows of at most this cost have a bound, half the cost of their sketches, under the result. It allows for `f32`'s errors too.
    #[inline(always)]
    pub fn gate(&self, cost: f32) -> i32 {
        (cost.sqrt() * self.per_step * 1.001 + 1.1 * (AXES as f32).sqrt()).powi(2).min(2e5) as i32 / 2 + 3
    }
}
