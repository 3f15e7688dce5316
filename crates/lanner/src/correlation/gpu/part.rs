//! Records the launches that make one part of the result, channel after channel.

use bytemuck::Zeroable;
use lanner_gpu::{Buffer, Job, Result, Work};

use super::layout::{Buffers, Layout};
use super::passes::{Grid, Passes};
use super::plan::{Engine, Fft, Plan};
use super::registry::*;
use super::split;
use super::weights::Weights;
use crate::correlation::pattern::Sum;
use crate::correlation::request::Request;
use crate::correlation::score::CENTRED;
use crate::parts::parts;

/// Threads that keep a multiprocessor busy.
const BUSY_THREADS: usize = 1024;

pub struct Part<'a> {
    pub request: &'a Request<'a>,
    pub plan: &'a Plan,
    pub weights: &'a Weights,
    pub buffers: &'a Buffers,
    pub image: &'a Buffer,
    pub map: &'a Buffer,
    /// These two move on with the channels, and note what has been written.
    pub source: Source,
    pub delivery: Delivery,
}

impl Part<'_> {
    pub fn record(mut self, job: &mut Job) -> Result<()> {
        let (channels, is_template) = (self.request.image.channels(), self.request.pattern.method.is_some());
        for index in 0..channels {
            let (channel, is_last) = if is_template { (index, index + 1 == channels) } else { (0, true) };
            if self.request.slides() && self.plan.engine != Engine::Bytes {
                self.slide(job, channel, false)?;
            }
            match &self.plan.engine {
                Engine::Bytes => self.multiply_bytes(job, channel).and_then(|()| self.slide(job, channel, is_last))?,
                Engine::Floats => self.multiply_floats(job, channel, is_last)?,
                Engine::Fft(fft) if fft.is_precise => self.transform_precisely(job, fft, channel, is_last)?,
                Engine::Fft(fft) => self.transform(job, fft, channel, is_last)?,
            }
            self.source.start += 1;
            if !is_template {
                (self.delivery.start, self.delivery.adds) = (self.delivery.start + 1, 0);
            }
        }
        Ok(())
    }

    fn size(&self) -> [usize; 2] {
        [self.delivery.width as usize, self.delivery.height as usize]
    }

    /// For each block of a sum: its weights, the source as it sees it, and whether it is the last.
    fn blocks(&self, channel: usize, sum: Sum) -> Vec<(Buffer, Source, bool)> {
        let (weights, source) = (self.weights.of(channel, sum), self.source);
        let shifted =
            |[x, y]: [usize; 2]| Source { left: source.left + x as i32, top: source.top + y as i32, ..source };
        let blocks = weights.iter().zip(self.plan.corners()).enumerate();
        blocks.map(|(index, (block, corner))| (block.clone(), shifted(corner), index + 1 == weights.len())).collect()
    }

    /// For a launch that adds to the numerators.
    fn next_delivery(&mut self, finishes: bool) -> Delivery {
        let delivery = Delivery { finishes: finishes.into(), ..self.delivery };
        self.delivery.adds = 1;
        delivery
    }

    fn direct(&self, job: &Job, source: Source, delivery: Delivery) -> (DirectArgs, Work) {
        let [width, height] = self.plan.block.map(|side| side as u32);
        let (cubes, target) = (self.plan.granules(self.size()).iter().product(), job.gpu().adapter().target);
        (DirectArgs { source, delivery, width, height }, Work::new(cubes, self.plan.granule_instructions(target)))
    }

    fn multiply_bytes(&self, job: &mut Job, channel: usize) -> Result<()> {
        for (index, (template, source, _)) in self.blocks(channel, Sum::Products).into_iter().enumerate() {
            let (args, work) = self.direct(job, source, Delivery { adds: (index > 0).into(), ..self.delivery });
            // SAFETY: the kernel clamps its reads to the source, and there is a sum for each result of the part.
            unsafe { job.launch(&CORRELATE_BYTES, [self.image, &template, &self.buffers.sums], &args, work)? };
        }
        Ok(())
    }

    fn multiply_floats(&mut self, job: &mut Job, channel: usize, is_last: bool) -> Result<()> {
        let Buffers { energies, status, .. } = self.buffers;
        for (weights, source, is_last_block) in self.blocks(channel, Sum::Products) {
            let delivery = self.next_delivery(is_last && is_last_block);
            let (args, work) = self.direct(job, source, delivery);
            // SAFETY: the kernel reads only pixels of the source, and delivers only the part's results.
            unsafe { job.launch(&CORRELATE_FLOATS, [self.image, &weights, energies, self.map, status], &args, work)? };
        }
        Ok(())
    }

    fn filter(&self, job: &mut Job, fft: &Fft, spectrum: &Buffer, source: Source, sum: Sum) -> Result<(Tiles, Work)> {
        let (Buffers { scratch, status, .. }, step) = (self.buffers, self.plan.step(fft));
        let grid = Grid { groups: self.plan.granules(self.size()), step, wanted_rows: step[1].min(self.size()[1]) };
        let args = LoadArgs { source, squares: (sum == Sum::Squares).into(), ..Zeroable::zeroed() };
        Passes { fft, twiddles: &self.weights.twiddles, points: scratch }
            .filter(job, self.image, args, &grid, spectrum, status)
    }

    fn transform(&mut self, job: &mut Job, fft: &Fft, channel: usize, is_last: bool) -> Result<()> {
        let Buffers { energies, scratch, status, .. } = self.buffers;
        for (spectrum, source, is_last_block) in self.blocks(channel, Sum::Products) {
            let (tiles, work) = self.filter(job, fft, &spectrum, source, Sum::Products)?;
            let args = StoreArgs { tiles, delivery: self.next_delivery(is_last && is_last_block) };
            // SAFETY: the kernel reads the points that the passes wrote, and delivers only the part's results.
            unsafe {
                job.launch(&FFT_SCORES, [scratch, &self.weights.twiddles, energies, self.map, status], &args, work)?
            };
        }
        Ok(())
    }

    fn transform_precisely(&mut self, job: &mut Job, fft: &Fft, channel: usize, is_last: bool) -> Result<()> {
        let (Buffers { energies, scratch, sums, .. }, results) =
            (self.buffers, self.delivery.width * self.delivery.height);
        for &sum in self.request.pattern.sums() {
            for (index, (spectrum, source, _)) in self.blocks(channel, sum).into_iter().enumerate() {
                let (tiles, work) = self.filter(job, fft, &spectrum, source, sum)?;
                let delivery = Delivery { start: sum as u32 * results, adds: (index > 0).into(), ..self.delivery };
                // SAFETY: each sum has a plane of the part's size.
                unsafe {
                    job.launch(
                        &PRECISE_SUMS,
                        [scratch, &self.weights.twiddles, sums],
                        &StoreArgs { tiles, delivery },
                        work,
                    )?
                };
            }
        }
        let fold = self.request.levels.fold(channel);
        let ([_, squares, means, levers], of_squares) =
            (fold.sums.map(|sum| sum as u32 * results), fold.of_squares as f32);
        let [[constant, constant_low], [of_lever, of_lever_low]] = [fold.constant, fold.of_lever].map(split);
        let delivery = self.next_delivery(is_last);
        let args = FoldArgs {
            delivery,
            squares,
            means,
            levers,
            of_squares,
            constant,
            constant_low,
            of_lever,
            of_lever_low,
            zero: 0,
        };
        self.delivery.adds_energy = 1;
        // SAFETY: as above.
        unsafe {
            job.launch(
                &PRECISE_FOLD,
                [sums, energies, self.map],
                &args,
                Work::new((results as usize).div_ceil(THREADS), THREADS * 200),
            )
        }
    }

    /// Measures the windows, in bands of as many rows as the scratch holds.
    fn slide(&mut self, job: &mut Job, channel: usize, finishes: bool) -> Result<()> {
        let (Buffers { energies, scratch, sums, .. }, request) = (self.buffers, self.request);
        let ([width, height], gauge) = (request.pattern.size(), request.levels.gauge(channel));
        let (columns, bytes) = (self.size()[0] + width - 1, Layout::column_bytes(request));
        let down = if bytes == 16 { &BOX_DOWN_DEEP } else { &BOX_DOWN };
        let across = match self.plan.engine {
            Engine::Bytes => &BOX_EXACT,
            _ if request.is_narrow() => &BOX_NARROW,
            _ => &BOX_WIDE,
        };
        let (delivery, bands) = (
            Delivery { finishes: finishes.into(), ..self.delivery },
            self.size()[1].div_ceil(scratch.bytes() / (columns * bytes)),
        );
        for rows in parts(0..self.size()[1], self.size()[1].div_ceil(bands)) {
            let band = Band {
                first_row: rows.start as u32,
                rows: rows.len() as u32,
                columns: columns as u32,
                width: width as u32,
                height: height as u32,
                is_deep: (bytes == 16).into(),
            };
            // Each run first sums a window's height, so runs are as long as still fills the device.
            let run = (columns * rows.len() / (job.gpu().processors() * BUSY_THREADS))
                .clamp(height / 8, 2 * height + 32)
                .max(1)
                .next_multiple_of(8);
            let args =
                DownArgs { source: self.source, band, run: run as u32, per_step: gauge.per_step, base: gauge.base };
            let sliding = Work::new(
                (columns * rows.len().div_ceil(run)).div_ceil(THREADS),
                THREADS * (height + 3 * run) * 2 * bytes,
            );
            let summing = Work::new((columns * rows.len()).div_ceil(BOX_WINDOWS), BOX_WINDOWS * 250 + 40 * width);
            // SAFETY: the scratch holds the band's columns, the kernels clamp their reads, and only results are delivered.
            unsafe {
                job.launch(down, [self.image, scratch], &args, sliding)?;
                job.launch(
                    across,
                    [scratch, sums, energies, self.map],
                    &AcrossArgs { band, gauge, delivery },
                    summing,
                )?;
            }
        }
        self.delivery.adds |= u32::from(self.plan.engine == Engine::Bytes || self.delivery.scoring.form != CENTRED);
        self.delivery.adds_energy = 1;
        Ok(())
    }
}
