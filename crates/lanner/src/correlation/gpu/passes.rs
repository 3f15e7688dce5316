//! Launches the passes of the FFT.

use lanner_gpu::{Buffer, Job, Result, Work};

use super::plan::Fft;
use super::registry::*;

pub struct Passes<'a> {
    pub fft: &'a Fft,
    pub twiddles: &'a Buffer,
    /// Holds every group of a launch.
    pub points: &'a Buffer,
}

/// Groups of tiles.
#[derive(Clone, Copy)]
pub struct Grid {
    pub groups: [usize; 2],
    pub step: [usize; 2],
    /// Rows of a tile that give results.
    pub wanted_rows: usize,
}

impl Passes<'_> {
    fn tiles(&self, grid: &Grid, given_rows: usize) -> Tiles {
        let Fft { size, group, .. } = self.fft;
        Tiles {
            width_bits: size[0].ilog2(),
            height_bits: size[1].ilog2(),
            across_bits: group[0].ilog2(),
            step_x: grid.step[0] as u32,
            step_y: grid.step[1] as u32,
            groups_across: grid.groups[0] as u32,
            given_rows: given_rows as u32,
            wanted_rows: grid.wanted_rows as u32,
            zero: 0,
        }
    }

    fn on_rows(&self, grid: &Grid, rows: usize) -> Work {
        Work::new(
            grid.groups[0] * grid.groups[1] * rows.div_ceil(POINTS / self.fft.size[0]),
            POINTS * self.fft.instructions(0),
        )
    }

    fn on_columns(&self, grid: &Grid) -> Work {
        Work::new(grid.groups[0] * grid.groups[1] * self.fft.points() / POINTS, POINTS * 2 * self.fft.instructions(1))
    }

    /// `offset_low` is what the source's offset lacks.
    pub fn make_spectrum(
        &self,
        job: &mut Job,
        weights: &Buffer,
        source: Source,
        offset_low: f32,
        spectrum: &Buffer,
    ) -> Result<()> {
        let (grid, rows) = (Grid { groups: [1, 1], step: self.fft.size, wanted_rows: 0 }, source.height as usize);
        let args = WeightArgs { source, tiles: self.tiles(&grid, rows), offset_low };
        let (first, second) =
            if self.fft.is_precise { (&PRECISE_WEIGHTS, &PRECISE_SPECTRUM) } else { (&FFT_WEIGHTS, &FFT_SPECTRUM) };
        // SAFETY: the first kernel reads only the source's weights, and a spectrum has an entry for each point of a group.
        unsafe {
            job.launch(first, [weights, self.twiddles, self.points], &args, self.on_rows(&grid, rows))?;
            job.launch(second, [self.points, self.twiddles, spectrum], &args.tiles, self.on_columns(&grid))
        }
    }

    /// The first two passes. Gives the arguments and the work of the third.
    pub fn filter(
        &self,
        job: &mut Job,
        image: &Buffer,
        args: LoadArgs,
        grid: &Grid,
        spectrum: &Buffer,
        status: &Buffer,
    ) -> Result<(Tiles, Work)> {
        let tiles = self.tiles(grid, self.fft.size[1]);
        let (first, second) =
            if self.fft.is_precise { (&PRECISE_ROWS, &PRECISE_COLUMNS) } else { (&FFT_ROWS, &FFT_COLUMNS) };
        // SAFETY: the first kernel reads only pixels of the source, and the points have room for every group.
        unsafe {
            job.launch(
                first,
                [image, self.twiddles, self.points, status],
                &LoadArgs { tiles, ..args },
                self.on_rows(grid, self.fft.size[1]),
            )?;
            job.launch(second, [spectrum, self.twiddles, self.points], &tiles, self.on_columns(grid))?;
        }
        Ok((tiles, self.on_rows(grid, grid.wanted_rows)))
    }
}
