//! SURF on the CPU. A task screens a band of one layer, with the filters' rows combined first so that few loads are strided.

use std::ops::Range;

use fearless_simd::dispatch;
use lanner_gpu::Result;

use super::method::*;
use super::request::Request;
use crate::array::Rows;
use crate::device::cpu::CpuJob;
use crate::features::call::Call;
use crate::features::cpu::Stages;
use crate::features::leaders::Tags;
use crate::features::selection::is_unmasked;
use crate::features::site::{Place, Site};
use crate::features::tile::{Area, Tile};
use crate::parts::parts;
use crate::rounded::{cosine_and_sine, direction};
use crate::{Keypoint, integral};

const BAND_SAMPLES: usize = 1 << 16;
const GRADIENTS: usize = PATCH - 1;

pub struct Sums<'m> {
    tile: Tile,
    sums: &'m [i32],
    simd: fearless_simd::Level,
}

impl Stages for Request<'_> {
    type Loaded<'m> = Sums<'m>;

    fn call(&self) -> &Call<'_> {
        &self.call
    }

    fn margin(&self) -> usize {
        self.margin()
    }

    fn needs(&self, tile: &Tile) -> (Area, usize) {
        (tile.window.clone(), 4 * (tile.size()[0] + 1) * (tile.size()[1] + 1))
    }

    fn load<'m>(&self, job: &mut CpuJob, tile: &Tile, gray: Rows<'m>, memory: &'m mut [u8]) -> Result<Sums<'m>> {
        let memory = &mut memory[..self.needs(tile).1];
        integral::cpu::of_bytes(job, gray, bytemuck::cast_slice_mut(memory))?;
        Ok(Sums { tile: tile.clone(), sums: bytemuck::cast_slice(memory), simd: job.instructions().level })
    }

    fn detect(&self, job: &mut CpuJob, Sums { tile, sums, simd }: &Sums, _: &mut [Tags]) -> Result<Vec<Site>> {
        let bands = self.layers().flat_map(|(octave, layer)| {
            let [xs, ys] = [0, 1].map(|axis| self.searched(tile, octave, layer, axis));
            let rows = if xs.is_empty() { 0..0 } else { ys };
            parts(rows, (BAND_SAMPLES / (xs.len() + 1)).max(16)).map(move |ys| (octave, layer, [xs.clone(), ys]))
        });
        let (field, mask) = (self.field(tile), self.call.selection.mask_rows()?);
        let found = job.map(bands, |(octave, layer, area)| {
            let mut sites = dispatch!(*simd, _ => search(sums, &field, octave, layer, area));
            sites.retain(|site| is_unmasked(mask.as_ref(), &site.keypoint));
            sites
        })?;
        Ok(found.concat())
    }

    fn describer(
        &self,
        Sums { tile, sums, simd }: &Self::Loaded<'_>,
    ) -> impl Fn(&[Site], &mut [Keypoint], &mut [u8]) + Sync {
        let describer = Describer::new(sums, self.field(tile));
        move |_, keypoints, rows| {
            let rows = bytemuck::cast_slice_mut(rows).chunks_exact_mut(self.call.row.width);
            dispatch!(*simd, _ => for (keypoint, row) in keypoints.iter_mut().zip(rows) {
                if self.finds_angles() {
                    keypoint.angle = describer.angle(keypoint);
                }
                if self.options.extended { describer.describe::<8>(keypoint, row) } else { describer.describe::<4>(keypoint, row) }
            })
        }
    }
}

#[inline(always)]
fn search(sums: &[i32], field: &Field, octave: usize, layer: usize, [xs, ys]: [Range<usize>; 2]) -> Vec<Site> {
    let (mut rows, mut sites, mut is_peak) =
        ([(); 3].map(|()| vec![0.0; xs.len() + 2]), Vec::new(), vec![0u8; xs.len()]);
    let mut columns = [(); 3].map(|()| vec![0; (xs.len() + 1 + side_of(layer as i32) as usize) * (1 << octave) + 1]);
    for y in ys.start - 1..=ys.end {
        rows.rotate_left(1);
        determinants(sums, field, [octave, layer], [xs.start - 1, y], &mut columns, &mut rows[2]);
        if y <= ys.start {
            continue;
        }
        let [above, own, below] = [&rows[0][..xs.len() + 2], &rows[1][..xs.len() + 2], &rows[2][..xs.len() + 2]];
        for (x, is_peak) in is_peak[..xs.len()].iter_mut().enumerate() {
            let tops = |row: &[f32]| (own[x + 1] >= row[x]) & (own[x + 1] >= row[x + 1]) & (own[x + 1] >= row[x + 2]);
            *is_peak = u8::from((own[x + 1] > field.threshold) & tops(above) & tops(own) & tops(below));
        }
        for (first, some) in (xs.start..).step_by(8).zip(is_peak.chunks(8)).filter(|(_, some)| **some != [0; 8]) {
            for (x, _) in (first..).zip(some).filter(|(_, is_peak)| **is_peak != 0) {
                sites.extend(confirm(sums, field, octave, layer, [x, y - 1]));
            }
        }
    }
    sites
}

/// The site at a peak of one layer, if it tops its whole surround and can be refined.
#[inline(always)]
fn confirm(sums: &[i32], field: &Field, octave: usize, layer: usize, sample: [usize; 2]) -> Option<Site> {
    let (mut values, [shift, level, column, row]) =
        ([0.0; 27], [octave, layer, sample[0], sample[1]].map(|value| value as i32));
    let (own, trace) = neighbour(sums, field, shift, level, column, row, 13);
    values[13] = own;
    // Most fall to the sample directly above or below, so those come first.
    for index in (1..27).map(|step| (13 + 9 * step + step / 3) % 27) {
        values[index] = neighbour(sums, field, shift, level, column, row, index as i32).0;
        if values[index].max(field.threshold) >= own {
            return None;
        }
    }
    let (x, y, size) = refine(&values, shift, level, column, row);
    let place = Place::new(level_at(shift, level) as usize, sample, (trace < 0).into());
    (size > 0.0).then_some(Site { place, keypoint: Keypoint { x, y, size, angle: UPRIGHT, response: own } })
}

/// What [`hessian`] gives along a row, from a sample on.
#[inline(always)]
fn determinants(
    sums: &[i32],
    field: &Field,
    [octave, layer]: [usize; 2],
    sample: [usize; 2],
    [for_xx, for_yy, for_xy]: &mut [Vec<i32>; 3],
    values: &mut [f32],
) {
    let (side, count) = (side_of(layer as i32), for_xx.len());
    let (size, (straight, mixed)) = ((side as usize) << octave, weights_of(side << octave));
    let [a, near, lobe, b] = [1, 2, 3, 4].map(|count| ninths(side << octave, count) as usize);
    let [x, y] = sample.map(|index| (index - side as usize / 2) << octave);
    let row = |down: usize| {
        &sums[(y + down - field.top as usize) * field.pitch as usize + x - field.left as usize..][..count]
    };
    let (for_yy, for_xy) = (&mut for_yy[..count], &mut for_xy[..count]);
    let rows = [near, size - near, 0, size, lobe, 2 * lobe, a, b, size - b, size - a].map(row);
    for column in 0..count {
        let between = |first: usize| minus(rows[first + 1][column], rows[first][column]);
        for_xx[column] = between(0);
        for_yy[column] = minus(between(2), between(4).wrapping_mul(3));
        for_xy[column] = minus(between(6), between(8));
    }
    let length = ((values.len() - 1) << octave) + 1;
    let (xx, yy, xy) = (
        [0, size, lobe, 2 * lobe].map(|across| &for_xx[across..][..length]),
        [near, size - near].map(|across| &for_yy[across..][..length]),
        [a, b, size - b, size - a].map(|across| &for_xy[across..][..length]),
    );
    // With a constant step, the first octave's loads are whole vectors.
    macro_rules! fill {
        ($step:expr) => {
            for (value, x) in values.iter_mut().zip((0..length).step_by($step)) {
                let xx = minus(xx[1][x], xx[0][x]) - 3 * minus(xx[3][x], xx[2][x]);
                let xy = minus(minus(xy[1][x], xy[0][x]), minus(xy[3][x], xy[2][x])) as f32;
                *value = xx as f32 * minus(yy[1][x], yy[0][x]) as f32 * straight - xy * xy * mixed;
            }
        };
    }
    if octave == 0 { fill!(1) } else { fill!(1 << octave) }
}

struct Describer<'a> {
    sums: &'a [i32],
    field: Field,
    /// Each wavelet's column, row and weight.
    grid: Vec<(i32, i32, f32)>,
    weights: [f32; GRADIENTS * GRADIENTS],
}

impl<'a> Describer<'a> {
    fn new(sums: &'a [i32], field: Field) -> Self {
        let steps = -ORIENT_RADIUS..=ORIENT_RADIUS;
        let square =
            steps.clone().flat_map(|y| steps.clone().map(move |x| (x, y, gaussian(x as f32, y as f32, ORIENT_SIGMA))));
        let weight =
            |index: usize| gaussian((index % GRADIENTS) as f32 - 9.5, (index / GRADIENTS) as f32 - 9.5, DESCRIBE_SIGMA);
        let grid = square.filter(|(x, y, _)| x * x + y * y <= ORIENT_RADIUS.pow(2)).collect();
        Self { sums, field, grid, weights: std::array::from_fn(weight) }
    }

    /// The direction of the window whose wavelets have the longest sum.
    #[inline(always)]
    fn angle(&self, &Keypoint { x, y, size, .. }: &Keypoint) -> f32 {
        const REACH: usize = SECTOR_REACH as usize;
        let (mut acrosses, mut downs, mut sectors) = ([0.0; 128], [0.0; 128], [0; 128]);
        for (index, &(column, row, weight)) in self.grid.iter().enumerate() {
            let (across, down) = wavelets(self.sums, &self.field, x, y, size * SCALE_PER_SIZE, column, row);
            (acrosses[index], downs[index]) = (across * weight, down * weight);
        }
        for index in 0..128 {
            sectors[index] = sector_of(acrosses[index], downs[index]);
        }
        // The sectors go round and a little further, so that each window is a run of them.
        let mut totals = [[0.0f32; 2]; 2 * WINDOWS + 2 * REACH];
        for index in 0..self.grid.len() {
            let total = &mut totals[(sectors[index] as usize + REACH) % (2 * WINDOWS)];
            *total = [total[0] + acrosses[index], total[1] + downs[index]];
        }
        totals.copy_within(..2 * REACH, 2 * WINDOWS);
        let mut windows = [0.0f32; 4 * WINDOWS];
        for first in 0..=2 * REACH {
            windows.iter_mut().zip(totals[first..].as_flattened()).for_each(|(sum, total)| *sum += total);
        }
        let longest = windows.as_chunks::<4>().0.iter().fold([0.0f32; 3], |best, &[across, down, ..]| {
            if across * across + down * down > best[2] { [across, down, across * across + down * down] } else { best }
        });
        direction(longest[0], longest[1], 0)
    }

    /// Each of 4x4 regions has so many values.
    #[inline(always)]
    fn describe<const VALUES: usize>(&self, &Keypoint { x, y, size, angle, .. }: &Keypoint, row: &mut [f32]) {
        let ((cosine, sine), step, mut patch) = (cosine_and_sine(angle, 0), cell_step(size), [0.0; PATCH * PATCH]);
        for (down, cells) in (-10..).zip(patch.chunks_exact_mut(PATCH)) {
            for (across, cell) in (-10..).zip(cells) {
                let (across, down) = (across as f32 * step, down as f32 * step);
                *cell = cell_mean(
                    self.sums,
                    &self.field,
                    x + (across * cosine - down * sine),
                    y + (across * sine + down * cosine),
                    step,
                );
            }
        }
        for (band, regions) in row.chunks_exact_mut(4 * VALUES).enumerate() {
            let mut columns = [[0.0; GRADIENTS]; VALUES];
            for line in 5 * band..5 * band + 5 {
                for column in 0..GRADIENTS {
                    let ((across, down), weight) =
                        (gradient(&patch, line * PATCH + column), self.weights[line * GRADIENTS + column]);
                    for (value, columns) in columns.iter_mut().enumerate() {
                        columns[column] += share(across, down, value as u32, VALUES == 8) * weight;
                    }
                }
            }
            for (index, value) in regions.iter_mut().enumerate() {
                *value = columns[index % VALUES][index / VALUES * 5..][..5].iter().sum();
            }
        }
        let squares: f32 = row.iter().map(|value| value * value).sum();
        let gain = if squares > FLAT_SQUARES { squares.sqrt().recip() } else { 0.0 };
        row.iter_mut().for_each(|value| *value *= gain);
    }
}
