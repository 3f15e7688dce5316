//! Integral images on a GPU. An image that does not fit the memory limit passes through in bands of whole rows.

use lanner_gpu::{Buffer, Job, Kernel, Result, Work};

use super::{IntegralKind, Outcome, Request, SumType, Target};
#[cfg(feature = "kernel-source")]
use super::{bytes, kernels};
use crate::array::survey::{SURVEY_BYTES, survey};
use crate::parts::parts;
use crate::stored::Stored;

pub const THREADS: usize = 256;
pub const TILE_ROWS: usize = 32;
/// Keeps a band's copies short enough to cancel, and its indices within 32 bits.
const MAX_BAND_BYTES: usize = 1 << 30;
/// The most steps that a thread takes along a line in one launch.
const MAX_STEPS: usize = 4096;
/// The greatest term is under 2^this units, which leaves room for 2^31 of them and a sign.
const TERM_BITS: i32 = 96;

lanner_gpu::arguments! {
    pub struct Band {
        pub width: u32,
        pub height: u32,
        pub channels: u32,
        pub channel: u32,
        pub element_bytes: u32,
        pub squares: u32,
        /// Fixed-point sums count in units of 2^this.
        pub unit_exponent: i32,
        pub has_earlier: u32,
    }

    /// Lines come in runs of `run` that start next to each other.
    pub struct Lines {
        pub lines: u32,
        pub run: u32,
        pub run_stride: u32,
        pub step_stride: u32,
        pub first: u32,
        pub end: u32,
    }

    pub struct ScanArgs {
        pub columns: Lines,
        pub edges: Lines,
    }

    pub struct DiagonalArgs {
        pub width: u32,
        pub channels: u32,
        pub first_row: u32,
        pub last_row: u32,
        pub rises: u32,
    }

    pub struct FinishArgs {
        pub values: u32,
        pub is_tilted: u32,
        pub unit_exponent: i32,
    }

    pub struct CopyArgs {
        pub from: u32,
        pub words: u32,
    }
}

/// The kernels for sums of one size.
struct Kernels {
    limbs: usize,
    totals: &'static Kernel<Band, 4>,
    write: &'static Kernel<Band, 4>,
    scan: &'static Kernel<ScanArgs, 2>,
    diagonals: &'static Kernel<DiagonalArgs, 2>,
    finish: &'static Kernel<FinishArgs, 3>,
}

macro_rules! sum_kernels {
    ($set:ident, $limbs:expr, $totals:ident, $write:ident, $scan:ident, $diagonals:ident, $finish:ident) => {
        lanner_gpu::kernels! {
            static $totals = kernels::sum_tile(image, columns, edges, sums; Band; $limbs, false), threads THREADS as u32;
            static $write = kernels::sum_tile(image, columns, edges, sums; Band; $limbs, true), threads THREADS as u32;
            static $scan = kernels::scan_both(columns, edges; ScanArgs; $limbs), threads THREADS as u32;
            static $diagonals = kernels::sum_diagonals(sums, along; DiagonalArgs; $limbs), threads THREADS as u32;
            static $finish = kernels::finish(sums, falling, result; FinishArgs; $limbs), threads THREADS as u32;
        }
        static $set: Kernels =
            Kernels { limbs: $limbs, totals: &$totals, write: &$write, scan: &$scan, diagonals: &$diagonals, finish: &$finish };
    };
}
sum_kernels!(OF_32, 1, SUM32_TOTALS, SUM32_WRITE, SUM32_SCAN, SUM32_DIAGONALS, SUM32_FINISH);
sum_kernels!(OF_64, 2, SUM64_TOTALS, SUM64_WRITE, SUM64_SCAN, SUM64_DIAGONALS, SUM64_FINISH);
sum_kernels!(OF_128, 4, SUM128_TOTALS, SUM128_WRITE, SUM128_SCAN, SUM128_DIAGONALS, SUM128_FINISH);

macro_rules! byte_kernels {
    ($($name:ident: $limbs:expr, $writes:expr;)+) => {
        lanner_gpu::kernels! {$(
            static $name = bytes::sum_byte_tile(image, columns, edges, sums; Band; $limbs, $writes, target),
                threads THREADS as u32, for target in [Sm61];
        )+}
    };
}
byte_kernels! {
    SUM32_BYTE_TOTALS: 1, false;
    SUM32_BYTE_WRITE: 1, true;
    SUM64_BYTE_TOTALS: 2, false;
    SUM64_BYTE_WRITE: 2, true;
}

lanner_gpu::kernels! {
    static SUM_COPY_ROW = kernels::copy_row(words; CopyArgs), threads THREADS as u32;
}

/// Bytes of the sums, and of the totals of the tiles' columns and rows.
pub fn upright_sizes([width, rows]: [usize; 2], channels: usize, sum_bytes: usize) -> [usize; 3] {
    let (down, sums) =
        (rows.div_ceil(TILE_ROWS), ((rows + 1) * (width + 1) * channels * sum_bytes).next_multiple_of(8));
    [sums, down * width * sum_bytes, down * width.div_ceil(THREADS) * TILE_ROWS * sum_bytes]
}

/// Records making the wrapping sums of packed gray bytes, in buffers of [`upright_sizes`].
#[cfg(feature = "surf")]
pub fn of_bytes(job: &mut Job, size: [usize; 2], [pixels, columns, edges, sums]: [&Buffer; 4]) -> Result<()> {
    let [width, height] = size.map(|side| side as u32);
    let band = Band { width, height, channels: 1, element_bytes: 1, ..bytemuck::Zeroable::zeroed() };
    OF_32.sum_upright(job, &band, [pixels, columns, edges, sums])
}

/// `peak` is given for floats on the host.
pub(super) fn run(job: &mut Job, request: &Request, peak: Option<f32>, target: &mut Target) -> Result<Outcome> {
    let (image, row_values, is_tilted) = (request.image, request.row_values(), request.kind == IntegralKind::Tilted);
    let (width, height, row_bytes, resident) =
        (image.width(), image.height(), image.shape.row_bytes(), image.on(job.gpu()));
    let kernels = match request.sum_type {
        SumType::U32 => &OF_32,
        SumType::I64 => &OF_64,
        SumType::F64 => &OF_128,
    };
    let (sum_bytes, needs_finish) = (4 * kernels.limbs, is_tilted || request.sum_type == SumType::F64);
    let sizes = |rows: usize| {
        let [sums, columns, edges] = upright_sizes([width, rows], image.channels(), sum_bytes);
        let [diagonals, result] = [usize::from(is_tilted) * sums, usize::from(needs_finish) * 8 * request.words(rows)];
        let staging = if resident.is_some() && rows == height { 0 } else { (rows * row_bytes).next_multiple_of(4) };
        [sums, diagonals, diagonals, result, staging, columns, edges, SURVEY_BYTES]
    };
    let mut rows = height;
    while rows > 1 && (sizes(rows)[0] > MAX_BAND_BYTES || job.check_fits(&sizes(rows)).is_err()) {
        rows = rows.div_ceil(2);
    }
    job.check_fits(&sizes(rows))?;
    job.reserve(&sizes(rows))?;
    let [sums, rising, falling, result, staging, columns, edges, status] = job.allocate_each(sizes(rows))?;

    job.begin_step(0.0..0.0);
    let peak = match (peak, resident) {
        (None, Some(floats)) if request.sum_type == SumType::F64 => {
            survey(job, floats, image.shape.bytes() / 4, image.element_type(), &status)?.0.peak()
        }
        _ => peak.unwrap_or(0.0),
    };
    if !peak.is_finite() {
        return Ok(Outcome::NotFinite);
    }
    let squares = request.kind == IntegralKind::Squares;
    let unit_exponent = ((peak.to_bits() >> 23).max(1) as i32 - 126) * (1 + i32::from(squares)) - TERM_BITS;

    let carried = &[&sums, &rising, &falling][..if is_tilted { 3 } else { 1 }];
    let result = if needs_finish { &result } else { &sums };
    for range in parts(0..height, rows) {
        let (first, count) = (range.start, range.len());
        job.begin_step(first as f64 / height as f64..(first + count) as f64 / height as f64);
        let pixels = match resident.filter(|_| rows == height) {
            Some(pixels) => pixels,
            None => image.rows()?.range(range).upload(job, &staging, row_bytes).map(|()| &staging)?,
        };
        // The upright sums write their own zeros.
        for buffer in &carried[usize::from(first == 0)..] {
            start_band(job, buffer, row_values * kernels.limbs, if first == 0 { 0 } else { rows })?;
        }
        for channel in 0..image.channels() as u32 {
            let band = Band {
                width: width as u32,
                height: count as u32,
                channels: image.channels() as u32,
                channel,
                element_bytes: image.element_type().bytes() as u32,
                squares: squares.into(),
                unit_exponent,
                has_earlier: (first > 0).into(),
            };
            kernels.sum_upright(job, &band, [pixels, &columns, &edges, &sums])?;
        }
        if is_tilted {
            kernels.sum_diagonals(job, request, count, [&sums, &rising, &falling])?;
        }
        let values = (count + 1) * row_values;
        if needs_finish {
            let args = FinishArgs { values: values as u32, is_tilted: is_tilted.into(), unit_exponent };
            let work = Work::new(values.div_ceil(THREADS), THREADS * 40 * kernels.limbs);
            // SAFETY: all three hold the band's values; `falling` is read only if it is tilted.
            unsafe {
                job.launch(kernels.finish, [if is_tilted { &rising } else { &sums }, &falling, result], &args, work)?
            };
        }
        if rows == height && matches!(target, Target::Anywhere(_)) {
            job.finish()?;
            return Ok(Outcome::Resident(Stored::resident(job.gpu(), result.clone(), request.words(height))));
        }
        let bytes = request.sum_type.bytes();
        job.read(&mut [(result, &mut target.on_host(request)?[first * row_values * bytes..][..values * bytes])])?;
    }
    Ok(Outcome::OnHost)
}

/// Sets a buffer's first row to zero, or to the last of the band before, which had `last_rows`.
fn start_band(job: &mut Job, buffer: &Buffer, row_words: usize, last_rows: usize) -> Result<()> {
    if last_rows == 0 {
        return job.fill(&buffer.slice(0..4 * row_words), 0);
    }
    let args = CopyArgs { from: (last_rows * row_words) as u32, words: row_words as u32 };
    // SAFETY: the buffer has that row.
    unsafe { job.launch(&SUM_COPY_ROW, [buffer], &args, Work::new(row_words.div_ceil(THREADS), THREADS * 20)) }
}

impl Kernels {
    /// Steps along a line that keep a cube short.
    fn steps(&self, job: &Job) -> usize {
        (job.longest_cube() / self.step_instructions()).clamp(16, MAX_STEPS)
    }

    fn step_instructions(&self) -> usize {
        THREADS * 30 * self.limbs
    }

    fn sum_upright(&self, job: &mut Job, band: &Band, [pixels, columns, edges, sums]: [&Buffer; 4]) -> Result<()> {
        let (across, down, rows) =
            (band.width.div_ceil(THREADS as u32), band.height.div_ceil(TILE_ROWS as u32), TILE_ROWS as u32);
        let (totals, write, instructions) = match (band.element_bytes * band.channels, self.limbs) {
            (1, 1) => (&SUM32_BYTE_TOTALS, &SUM32_BYTE_WRITE, 20),
            (1, _) => (&SUM64_BYTE_TOTALS, &SUM64_BYTE_WRITE, 40),
            _ => (self.totals, self.write, 40 * self.limbs * self.limbs),
        };
        let work = Work::new((across * down) as usize, THREADS * TILE_ROWS * instructions + 10 * down as usize);
        // SAFETY: the kernel clamps its reads to the band, and the buffers were sized for its tiles.
        unsafe { job.launch(totals, [pixels, columns, edges, &sums.unused()], band, work)? };
        for steps in parts(1..down.max(across) as usize, self.steps(job)) {
            let (first, end) = (steps.start as u32, steps.end as u32);
            let lines = |lines, run, run_stride, step_stride, count| Lines {
                lines: if first < count { lines } else { 0 },
                run,
                run_stride,
                step_stride,
                first,
                end: end.min(count),
            };
            let args = ScanArgs {
                columns: lines(band.width, band.width, 0, band.width, down),
                edges: lines(down * rows, rows, across * rows, rows, across),
            };
            let cubes = [args.columns, args.edges].map(|set| (set.lines as usize).div_ceil(THREADS));
            // SAFETY: the lines lie inside their buffers.
            unsafe {
                job.launch(
                    self.scan,
                    [columns, edges],
                    &args,
                    Work::new(cubes[0] + cubes[1], steps.len() * self.step_instructions()).at_most(),
                )?
            };
        }
        // SAFETY: as for the totals.
        unsafe { job.launch(write, [pixels, columns, edges, sums], band, work) }
    }

    fn sum_diagonals(
        &self,
        job: &mut Job,
        request: &Request,
        rows: usize,
        [sums, rising, falling]: [&Buffer; 3],
    ) -> Result<()> {
        let (width, channels) = (request.image.width(), request.image.channels());
        // A diagonal is no longer than the image is wide.
        let at_once = if width <= self.steps(job) { rows } else { self.steps(job) };
        for range in parts(0..rows, at_once) {
            let (first, count) = (range.start, range.len());
            let work = Work::new(
                ((width + 1 + count) * channels).div_ceil(THREADS),
                count.min(width) * self.step_instructions(),
            );
            for (along, rises) in [(rising, 1), (falling, 0)] {
                let (first_row, last_row) = (first as u32, (first + count) as u32);
                let args = DiagonalArgs { width: width as u32, channels: channels as u32, first_row, last_row, rises };
                // SAFETY: a thread stops at the last row and at the far edge.
                unsafe { job.launch(self.diagonals, [sums, along], &args, work)? };
            }
        }
        Ok(())
    }
}
