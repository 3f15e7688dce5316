//! The Gaussian planes of one tile.

use std::ops::Range;

use lanner_gpu::{ALIGNMENT, Buffer, Job, Result, Table, Work};

use super::layout::{Pyramid, planes_of};
use super::registry::*;
use crate::ArrayView;
use crate::array::white::MAX_OVEREXPOSURE;
use crate::sift::method::Planes;
use crate::sift::scales::Blur;
use crate::sift::tiles::Tile;
use crate::sift::{Request, WHITE};

/// The blurs that make both passes in one kernel. They are the default options' radii; others pad their taps.
static FUSED_BLURS: [(usize, &lanner_gpu::Kernel<BlurArgs, 3>); 5] =
    [(5, &SIFT_BLUR_5), (6, &SIFT_BLUR_6), (8, &SIFT_BLUR_8), (10, &SIFT_BLUR_10), (13, &SIFT_BLUR_13)];

fn is_wide(blur: &Blur) -> bool {
    FUSED_BLURS.iter().all(|fused| fused.0 < blur.radius())
}

pub struct TilePyramid {
    pub layout: Pyramid,
    /// Every octave's planes, then the first plane of the next octave.
    pub pixels: Buffer,
    pub status: Buffer,
    /// A plane between the two passes of a wide blur.
    between: Buffer,
}

pub fn layout_of(request: &Request, octaves: &Range<usize>, tile: &Tile) -> Pyramid {
    Pyramid {
        criteria: request.scales.criteria,
        first_octave: octaves.start as u32,
        octaves: octaves.len() as u32,
        width: tile.size()[0] as u32,
        height: tile.size()[1] as u32,
        left: tile.window[0].start as u32,
        top: tile.window[1].start as u32,
    }
}

/// Whether the kernels' 32-bit offsets can reach all of a tile's pyramid. No device has a larger buffer.
pub fn is_addressable(request: &Request, tile: &Tile) -> bool {
    rough_floats(request, tile) < 1 << 32
}

fn rough_floats(request: &Request, tile: &Tile) -> usize {
    (tile.size()[0] + 128) * tile.size()[1] * (request.scales.layers + 3) / 3 * 4 + (1 << 16)
}

impl TilePyramid {
    /// The bytes of the planes, the status, the plane between passes, and the input.
    pub fn sizes(
        job: &Job,
        request: &Request,
        source: ArrayView,
        octaves: &Range<usize>,
        tile: &Tile,
        is_whole: bool,
    ) -> [usize; 4] {
        if !is_addressable(request, tile) {
            return [4 * rough_floats(request, tile), 0, 0, 0];
        }
        let layout = layout_of(request, octaves, tile);
        let (first, next) = (planes_of(&layout, 0), planes_of(&layout, layout.octaves));
        let between = if request.scales.blurs.iter().any(is_wide) { first.plane as usize } else { 0 };
        let input = match octaves.start {
            0 if is_whole => source.upload_bytes(job.gpu()),
            0 => (tile.size().iter().product::<usize>() / 4 * source.shape.pixel_bytes()).next_multiple_of(4),
            _ => 0,
        };
        [4 * (next.start + next.plane) as usize, ALIGNMENT, 4 * between, input]
    }

    /// Uploads what the tile starts from, and records the launches that make its planes.
    pub fn build(
        job: &mut Job,
        request: &Request,
        source: ArrayView,
        octaves: &Range<usize>,
        tile: &Tile,
        is_whole: bool,
    ) -> Result<Self> {
        let [pixels, status, between, _] = Self::sizes(job, request, source, octaves, tile, is_whole);
        let [pixels, status, between] = job.allocate_each([pixels, status, between])?;
        let pyramid = Self { layout: layout_of(request, octaves, tile), pixels, status, between };
        let (scales, first) = (request.scales, planes_of(&pyramid.layout, 0));
        let ([left, top], [width, height]) = (tile.window.clone().map(|range| range.start), tile.size());

        if octaves.start == 0 {
            let window =
                if is_whole { source } else { source.rows()?.window(left / 2, top / 2, width / 2, height / 2).view() };
            let image = window.bind(job)?;
            job.fill(&pyramid.status, 0)?;
            let arguments = DoubleArgs {
                width: window.width() as u32,
                height: window.height() as u32,
                element_bytes: window.element_type().bytes() as u32,
                channels: window.channels() as u32,
                gain: WHITE / request.white_level(),
                limit: MAX_OVEREXPOSURE * request.white_level(),
                pitch: first.pitch,
            };
            let cubes = (window.width().div_ceil(2) * window.height()).div_ceil(THREADS as usize);
            // The last plane is free until the end of the octave.
            let doubled = pyramid.plane(&first, scales.layers + 2);
            // SAFETY: the kernel clamps its reads to the window, and writes whole vectors, which the pitch has room for.
            unsafe {
                job.launch(&SIFT_DOUBLE, [&image, &doubled, &pyramid.status], &arguments, Work::new(cubes, 256 * 150))?
            };
            pyramid.blur(job, &scales.blurs[0], &first, &doubled, 0, None)?;
        } else {
            source.rows()?.window(left, top, width, height).upload(job, &pyramid.pixels, 4 * first.pitch as usize)?;
            job.fill(&pyramid.status, 0)?;
        }
        for step in 0..pyramid.layout.octaves {
            let (planes, next) = (planes_of(&pyramid.layout, step), planes_of(&pyramid.layout, step + 1));
            for (layer, blur) in scales.blurs.iter().enumerate().skip(1) {
                // This plane has twice the blur of the first, so every other pixel of it starts the next octave.
                let next = (layer == scales.layers).then_some(&next);
                pyramid.blur(job, blur, &planes, &pyramid.plane(&planes, layer - 1), layer, next)?;
            }
        }
        Ok(pyramid)
    }

    /// The floats of some layers of an octave.
    pub fn layers(&self, planes: &Planes, layers: Range<usize>) -> Buffer {
        let at = |layer: usize| 4 * (planes.start as usize + layer * planes.plane as usize);
        self.pixels.slice(at(layers.start)..at(layers.end))
    }

    fn plane(&self, planes: &Planes, layer: usize) -> Buffer {
        self.layers(planes, layer..layer + 1)
    }

    fn blur(
        &self,
        job: &mut Job,
        blur: &Blur,
        planes: &Planes,
        source: &Buffer,
        layer: usize,
        next: Option<&Planes>,
    ) -> Result<()> {
        let (width, height, radius) = (planes.width as u32, planes.height as u32, blur.radius());
        let shape = BlurShape { width, height, pitch: planes.pitch, half_pitch: next.map_or(0, |next| next.pitch) };
        let (target, halved) =
            (self.plane(planes, layer), next.map_or(self.status.unused(), |next| self.plane(next, 0)));
        if let Some(&(radius, kernel)) = FUSED_BLURS.iter().find(|fused| fused.0 >= radius) {
            let taps = Table(std::array::from_fn(|distance| blur.taps.get(distance).copied().unwrap_or(0.0)));
            let cubes = width.div_ceil(BLUR_COLUMNS - 2 * blur_margin(radius)) * height.div_ceil(BLUR_ROWS);
            let work = Work::new(cubes as usize, (BLUR_COLUMNS * BLUR_ROWS) as usize * (4 * radius + 40));
            // SAFETY: the planes are distinct and of this shape; the kernel reflects its reads and guards its writes.
            return unsafe { job.launch(kernel, [source, &target, &halved], &BlurArgs { shape, taps }, work) };
        }
        let falloff = -0.5 / (blur.sigma * blur.sigma);
        let across = WideBlurArgs { shape, is_vertical: 0, radius: radius as u32, centre_tap: blur.taps[0], falloff };
        let down = WideBlurArgs { shape: BlurShape { half_pitch: 0, ..shape }, is_vertical: 1, ..across };
        let work = Work::new((width * height).div_ceil(THREADS) as usize, THREADS as usize * 40 * radius);
        // SAFETY: as above; `between` is as large as the largest plane.
        unsafe {
            job.launch(&SIFT_BLUR_WIDE, [source, &self.between, &self.status.unused()], &down, work)?;
            job.launch(&SIFT_BLUR_WIDE, [&self.between, &target, &halved], &across, work)
        }
    }

    /// Runs what has been recorded and gives the status words.
    pub fn read_status(&self, job: &mut Job) -> Result<Vec<u32>> {
        job.read_vec(&self.status, STATUS_WORDS)
    }

    /// Copies the tile's core of the next octave into that octave's whole first plane.
    pub fn read_next_start(&self, job: &mut Job, tile: &Tile, whole: &mut [f32], whole_width: usize) -> Result<()> {
        let (next, tile) = (planes_of(&self.layout, self.layout.octaves), tile.halved(self.layout.octaves as usize));
        let ([columns, rows], pitch) = (tile.local_core(), next.pitch as usize);
        let window: Vec<f32> = job.read_vec(&self.plane(&next, 0), pitch * rows.end)?;
        for (local_y, y) in rows.zip(tile.core[1].clone()) {
            whole[y * whole_width..][tile.core[0].clone()].copy_from_slice(&window[local_y * pitch..][columns.clone()]);
        }
        Ok(())
    }
}
