use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytemuck::Pod;
use parking_lot::Mutex;

use crate::backend::{Launch, SMALL_READ_BYTES, Stream, staged_ranges};
use crate::builtin::{FILL, FILL_WORDS, FillArgs};
use crate::pace::{BRIEF_SECONDS, SLICE_SECONDS};
use crate::pool::{Reservation, total_footprint};
use crate::probe::Speed;
use crate::{ALIGNMENT, Buffer, Error, Failure, Gpu, Kernel, Reporter, Result, Work};

/// A copy that runs beside launches.
pub type Transfer<'a> = Box<dyn FnOnce(&mut Job) -> Result<()> + Send + 'a>;

/// One call's use of a GPU.
///
/// Launches are recorded, and run by [`finish`](Self::finish) or [`read`](Self::read), which pace them, report
/// progress and notice cancellation. What a dropped job had not run is discarded.
pub struct Job<'a> {
    gpu: &'a Arc<Gpu>,
    /// Taken only on drop.
    stream: Option<Box<dyn Stream>>,
    reporter: Reporter,
    recorded: Vec<(Launch, Work)>,
    /// Buffers that queued work may still touch. They must not return to the pool before it ends.
    in_flight: Vec<Buffer>,
    reservation: Option<Reservation>,
    /// The bytes last asked for, and the most that plans may ask for after a refusal.
    requested: usize,
    ceiling: usize,
}

impl<'a> Job<'a> {
    pub(crate) fn new(gpu: &'a Arc<Gpu>, stream: Box<dyn Stream>, reporter: Reporter) -> Self {
        Self {
            gpu,
            stream: Some(stream),
            reporter,
            recorded: Vec::new(),
            in_flight: Vec::new(),
            reservation: None,
            requested: 0,
            ceiling: usize::MAX,
        }
    }

    /// The device of this job.
    pub fn gpu(&self) -> &'a Arc<Gpu> {
        self.gpu
    }

    /// Says which part of the call the launches up to the next read cover.
    pub fn begin_step(&mut self, step: Range<f64>) {
        self.reporter.begin_step(step);
    }

    /// Says that this share of the call is done.
    pub fn report(&mut self, share: f64) -> Result<()> {
        self.reporter.reach(share)
    }

    /// Whether this job could reserve buffers of these sizes, at once or after waiting for running jobs.
    pub fn check_fits(&self, sizes: &[usize]) -> Result<()> {
        self.gpu.pool.check_fits(sizes, self.ceiling)
    }

    /// Runs `attempt`, which plans its tiles with [`check_fits`](Self::check_fits). If memory that it planned on
    /// is refused, because another call or process took it, it runs again with half as much.
    pub fn retry_smaller<T, E: Failure>(
        &mut self,
        mut attempt: impl FnMut(&mut Self) -> std::result::Result<T, E>,
    ) -> std::result::Result<T, E> {
        loop {
            self.requested = 0;
            match attempt(self) {
                Err(failure) if matches!(failure.runtime(), Some(Error::OutOfMemory { .. })) && self.requested > 0 => {
                    self.ceiling = self.ceiling.min(self.requested) / 2;
                    self.recorded.clear();
                    self.finish()?;
                }
                outcome => return outcome,
            }
        }
    }

    /// Reserves room for buffers of these sizes, waiting while other jobs hold the memory. It replaces an earlier
    /// reservation, whose scratch buffers the caller should have dropped.
    pub fn reserve(&mut self, sizes: &[usize]) -> Result<()> {
        self.reservation = None;
        self.requested = total_footprint(sizes);
        self.reservation = Some(self.gpu.pool.reserve(sizes, || self.reporter.report(0.0))?);
        Ok(())
    }

    /// Takes a buffer out of the reservation. It may outlive the job.
    pub fn allocate(&mut self, bytes: usize) -> Result<Buffer> {
        self.reservation.as_mut().ok_or(Error::OutOfMemory { needed: bytes, allowed: 0 })?.allocate(bytes)
    }

    /// Takes several buffers out of the reservation.
    pub fn allocate_each<const N: usize>(&mut self, sizes: [usize; N]) -> Result<[Buffer; N]> {
        let buffers = sizes.iter().map(|&bytes| self.allocate(bytes)).collect::<Result<Vec<_>>>()?;
        Ok(std::array::from_fn(|index| buffers[index].clone()))
    }

    /// Copies bytes to the start of a buffer, after any recorded launch that uses it.
    pub fn upload(&mut self, target: &Buffer, bytes: &[u8]) -> Result<()> {
        self.upload_with(&target.slice(0..bytes.len()), |offset, chunk| {
            chunk.copy_from_slice(&bytes[offset..][..chunk.len()])
        })
    }

    /// Fills a buffer with rows that start `pitch` bytes apart. Short rows are padded with zeros.
    pub fn upload_rows<'r>(
        &mut self,
        target: &Buffer,
        pitch: usize,
        row: impl Fn(usize) -> &'r [u8] + Sync,
    ) -> Result<()> {
        self.upload_with(target, |mut offset, mut chunk| {
            while !chunk.is_empty() {
                let start = offset % pitch;
                let (piece, rest) = chunk.split_at_mut(chunk.len().min(pitch - start));
                let source = row(offset / pitch).get(start..).unwrap_or_default();
                let (copied, padding) = piece.split_at_mut(piece.len().min(source.len()));
                copied.copy_from_slice(&source[..copied.len()]);
                padding.fill(0);
                offset += piece.len();
                chunk = rest;
            }
        })
    }

    fn upload_with(&mut self, target: &Buffer, fill: impl Fn(usize, &mut [u8]) + Sync) -> Result<()> {
        assert!(self.gpu.owns(target));
        if self.recorded.iter().flat_map(|(launch, _)| &launch.buffers).any(|buffer| buffer.overlaps(target)) {
            self.finish()?;
        }
        self.in_flight.push(target.clone());
        self.gpu.stats.lock().uploaded_bytes += target.bytes() as u64;
        self.stream().upload(target, &fill)
    }

    /// Records setting every 32-bit word of a buffer.
    pub fn fill(&mut self, target: &Buffer, value: u32) -> Result<()> {
        let words = target.bytes() / 4;
        let work = Work::new(words.div_ceil(FILL_WORDS as usize), FILL_WORDS as usize * 16);
        // SAFETY: the kernel writes only the first `words` words.
        unsafe { self.launch(&FILL, [target], &FillArgs { words: words as u32, value }, work) }
    }

    /// Records a launch. Its cubes must not depend on each other, for the runtime may run them in several slices.
    ///
    /// # Safety
    /// Kernels do not check their indices: with these arguments and cubes the kernel must stay inside the buffers,
    /// and no buffer that it writes may overlap another of them.
    pub unsafe fn launch<A: Pod, const N: usize>(
        &mut self,
        kernel: &Kernel<A, N>,
        buffers: [&Buffer; N],
        arguments: &A,
        work: Work,
    ) -> Result<()> {
        assert!(buffers.iter().all(|buffer| self.gpu.owns(buffer)));
        if work.cubes > 0 {
            // CubeCL pads the scalars to 8 bytes and follows them with buffer lengths, which our kernels never read.
            let mut words = vec![0; (1 + size_of::<A>() / 4).next_multiple_of(2) + N.next_multiple_of(2)];
            bytemuck::cast_slice_mut(&mut words[1..])[..size_of::<A>()].copy_from_slice(bytemuck::bytes_of(arguments));
            let program = self.gpu.program(kernel.name, kernel.compiled)?;
            let buffers = buffers.map(Buffer::clone).into();
            let launch = Launch { program, cubes: work.cubes, buffers, words };
            if self.gpu.adapter().is_software {
                // A kernel's first launch compiles it and a buffer's clears it, both slowly here. An empty launch does
                // that outside the timed slices.
                self.stream().submit(&[Launch { cubes: 0, ..launch.clone() }])?;
                self.stream().finish(&mut [])?;
            }
            self.recorded.push((launch, work));
        }
        Ok(())
    }

    /// Runs the recorded launches and waits for them.
    pub fn finish(&mut self) -> Result<()> {
        self.read(&mut [])
    }

    /// Runs the recorded launches and gives the first `count` values of a buffer.
    pub fn read_vec<T: Pod>(&mut self, buffer: &Buffer, count: usize) -> Result<Vec<T>> {
        let mut values = crate::zeroed_vec(count)?;
        self.read(&mut [(buffer, bytemuck::cast_slice_mut(&mut values))])?;
        Ok(values)
    }

    /// Runs the recorded launches and copies the start of each buffer into its slice.
    pub fn read(&mut self, reads: &mut [(&Buffer, &mut [u8])]) -> Result<()> {
        assert!(reads.iter().all(|(buffer, target)| self.gpu.owns(buffer) && target.len() <= buffer.bytes()));
        if staged_ranges(reads).last().is_some_and(|last| last.end > SMALL_READ_BYTES) {
            return reads.iter_mut().try_for_each(|(source, target)| {
                self.download_rows(source, 0, SMALL_READ_BYTES, target.chunks_mut(SMALL_READ_BYTES))
            });
        }
        let (batch, share) = self.run_all_but_last_batch()?;
        self.gpu.stats.lock().downloaded_bytes += reads.iter().map(|(_, target)| target.len() as u64).sum::<u64>();
        self.run(batch, reads)?;
        self.reporter.report(share)
    }

    /// Runs the recorded launches, and fills rows from a buffer where they start `pitch` bytes apart, at `first`.
    pub fn download_rows<'r>(
        &mut self,
        source: &Buffer,
        first: usize,
        pitch: usize,
        rows: impl Iterator<Item = &'r mut [u8]>,
    ) -> Result<()> {
        assert!(self.gpu.owns(source));
        let mut rows: Vec<_> = rows.map(Mutex::new).collect();
        let Some(last) = rows.last_mut().map(|row| row.get_mut().len()) else { return self.finish() };
        let skipped = first % ALIGNMENT;
        let source = source.slice(first - skipped..first + (rows.len() - 1) * pitch + last);
        let (gpu, bytes, (batch, share)) = (self.gpu, source.bytes(), self.run_all_but_last_batch()?);
        gpu.stats.lock().downloaded_bytes += bytes as u64;
        // The copiers wake while the last batch runs, which has ended when the first bytes come.
        let (launches, start, first_bytes) = (batch.len(), Instant::now(), OnceLock::new());
        let drain = |offset: usize, chunk: &[u8]| {
            first_bytes.get_or_init(|| start.elapsed());
            let (mut chunk, mut offset) = (&chunk[skipped.saturating_sub(offset)..], offset.saturating_sub(skipped));
            while !chunk.is_empty() {
                let piece = chunk.split_off(..chunk.len().min(pitch - offset % pitch)).expect("the piece is no longer");
                if let Some(rest) = rows[offset / pitch].lock().get_mut(offset % pitch..) {
                    let length = rest.len().min(piece.len());
                    rest[..length].copy_from_slice(&piece[..length]);
                }
                offset += piece.len();
            }
        };
        self.in_flight.push(source.clone());
        gpu.track_batch(|| self.submit(batch).and_then(|()| self.stream().download(&source, &drain)))?;
        self.note_end(launches, first_bytes.into_inner().unwrap_or_default());
        self.reporter.report(share)
    }

    /// Runs the recorded launches while each of `copies` uploads or downloads through a stream of its own, and waits
    /// for all. The copies must leave alone what the launches and the other copies use.
    pub fn finish_while(&mut self, copies: Vec<Transfer>) -> Result<()> {
        let (gpu, (batch, share)) = (self.gpu, self.run_all_but_last_batch()?);
        let (launches, start, count, copies) = (batch.len(), Instant::now(), copies.len(), Mutex::new(copies));
        gpu.track_batch(|| {
            self.submit(batch)?;
            self.stream().flush();
            gpu.backend.share(count, &|| {
                std::iter::from_fn(|| copies.lock().pop()).try_for_each(|copy| {
                    let mut job = gpu.job(Reporter::new("copy", None))?;
                    copy(&mut job).and_then(|()| job.finish())
                })
            })?;
            self.stream().finish(&mut [])
        })?;
        self.note_end(launches, start.elapsed());
        self.reporter.report(share)
    }

    /// Also gives the share of the step that is done once that batch has run.
    fn run_all_but_last_batch(&mut self) -> Result<(Vec<Launch>, f64)> {
        let recorded = std::mem::take(&mut self.recorded);
        let (probe, most_cubes) = (self.speed().whole_device, self.gpu.backend.limits().cubes);
        let total: f64 = recorded.iter().map(|(_, work)| work.operations()).sum();
        let (mut batch, mut batch_seconds, mut done) = (Vec::new(), 0.0, 0.0);
        self.reporter.report(0.0)?;
        for (launch, work) in recorded {
            let seconds = launch.program.rate.predict(&work, probe);
            let is_brief = seconds < BRIEF_SECONDS && work.cubes <= most_cubes;
            if !batch.is_empty() && (!is_brief || batch_seconds + seconds > SLICE_SECONDS) {
                self.run(std::mem::take(&mut batch), &mut [])?;
                batch_seconds = 0.0;
                self.reporter.report(done / total)?;
            }
            if is_brief {
                batch.push(launch);
                batch_seconds += seconds;
            } else {
                self.run_in_slices(&launch, &work, done / total..(done + work.operations()) / total)?;
            }
            done += work.operations();
        }
        Ok((batch, if total > 0.0 { 1.0 } else { 0.0 }))
    }

    fn run_in_slices(&mut self, launch: &Launch, work: &Work, shares: Range<f64>) -> Result<()> {
        let (rate, probe) = (&launch.program.rate, self.speed().whole_device);
        // Copies still in the queue would be timed as part of the first slice.
        self.run(Vec::new(), &mut [])?;
        let mut first = 0;
        while first < work.cubes {
            let cubes = rate.next_slice(work, work.cubes - first, probe).min(self.gpu.backend.limits().cubes);
            let mut slice = Launch { cubes, ..launch.clone() };
            slice.words[0] = first;
            let (seconds, had_device_alone) = self.run(vec![slice], &mut [])?;
            rate.record(work, cubes, seconds, had_device_alone, probe);
            first += cubes;
            self.reporter
                .report(shares.start + (shares.end - shares.start) * f64::from(first) / f64::from(work.cubes))?;
        }
        Ok(())
    }

    fn submit(&mut self, batch: Vec<Launch>) -> Result<()> {
        let submitted = if batch.is_empty() { Ok(()) } else { self.stream().submit(&batch) };
        self.in_flight.extend(batch.into_iter().flat_map(|launch| launch.buffers));
        submitted
    }

    /// Submits a batch and waits. Gives its seconds, and whether it had the device to itself.
    fn run(&mut self, batch: Vec<Launch>, reads: &mut [(&Buffer, &mut [u8])]) -> Result<(f64, bool)> {
        let (gpu, launches, start) = (self.gpu, batch.len(), Instant::now());
        let had_device_alone = gpu.track_batch(|| {
            self.submit(batch)?;
            self.stream().finish(reads)
        })?;
        Ok((self.note_end(launches, start.elapsed()), had_device_alone))
    }

    /// Gives the seconds that a batch has taken.
    fn note_end(&mut self, launches: usize, time: Duration) -> f64 {
        let seconds = time.as_secs_f64();
        self.in_flight.clear();
        if launches > 0 {
            let mut stats = self.gpu.stats.lock();
            stats.launches += launches as u64;
            stats.longest_launch_ms = stats.longest_launch_ms.max(seconds * 1e3);
        }
        seconds
    }

    /// The most operations that a cube should have, since a launch can be sliced only between cubes.
    pub fn longest_cube(&self) -> usize {
        (BRIEF_SECONDS / self.speed().one_cube) as usize
    }

    /// Operations that a launch can have and still be one slice, however unevenly its cubes share them.
    pub fn longest_launch(&self) -> usize {
        (0.5 * SLICE_SECONDS / self.speed().whole_device) as usize
    }

    /// Zero while the probe itself runs, which makes its launches brief.
    fn speed(&self) -> Speed {
        self.gpu.speed.get().copied().unwrap_or_default()
    }

    fn stream(&mut self) -> &mut dyn Stream {
        self.stream.as_deref_mut().expect("a job has its stream until it is dropped")
    }
}

impl Drop for Job<'_> {
    fn drop(&mut self) {
        if self.in_flight.is_empty() || self.stream().finish(&mut []).is_ok() {
            self.gpu.idle_streams.lock().extend(self.stream.take());
        }
    }
}
