//! The Gaussian planes of one tile.

use std::ops::Range;

use lanner_gpu::{Buffer, Job, Result, Table, Work};

use super::layout::{Pyramid, planes_of};
use super::registry::*;
use crate::features::gpu::{TileWork, check_addressable};
use crate::features::tile::Tile;
use crate::sift::Request;
use crate::sift::method::Planes;
use crate::sift::scales::{Blur, ScaleSpace};

/// The blurs that make both passes in one kernel. They are the default options' radii; others pad their taps.
static FUSED_BLURS: [(usize, &lanner_gpu::Kernel<BlurArgs, 3>); 5] =
    [(5, &SIFT_BLUR_5), (6, &SIFT_BLUR_6), (8, &SIFT_BLUR_8), (10, &SIFT_BLUR_10), (13, &SIFT_BLUR_13)];

fn is_wide(blur: &Blur) -> bool {
    FUSED_BLURS.iter().all(|fused| fused.0 < blur.radius())
}

pub struct TilePyramid {
    pub layout: Pyramid,
    pub tile: Tile,
}

impl TilePyramid {
    pub fn new(scales: &ScaleSpace, octaves: Range<usize>, tile: &Tile) -> Result<Self> {
        let ([width, height], [left, top]) = (tile.size(), tile.window.clone().map(|range| range.start as u32));
        // Kernels number floats with 32 bits.
        let rough_floats = (width + 128) * height * (scales.layers + 3) / 3 * 4 + (1 << 16);
        check_addressable(4 * rough_floats, (u32::MAX as usize).saturating_mul(4))?;
        let (first_octave, octaves, width, height) =
            (octaves.start as u32, octaves.len() as u32, width as u32, height as u32);
        let layout = Pyramid { criteria: scales.criteria, first_octave, octaves, width, height, left, top };
        Ok(Self { layout, tile: tile.clone() })
    }

    /// The bytes of all planes, of one between the two passes of a wide blur, and of the first of the next pass.
    pub fn sizes(&self, scales: &ScaleSpace) -> [usize; 3] {
        let (first, next) = (planes_of(&self.layout, 0), planes_of(&self.layout, self.layout.octaves));
        let between = if scales.blurs.iter().any(is_wide) { first.plane } else { 0 };
        let handed = if (next.octave as usize) < scales.octaves { next.plane } else { 0 };
        [next.start, between, handed].map(|floats| 4 * floats as usize)
    }
}

/// The floats of some layers of an octave.
pub fn layers(pixels: &Buffer, planes: &Planes, layers: Range<usize>) -> Buffer {
    let at = |layer: usize| 4 * (planes.start as usize + layer * planes.plane as usize);
    pixels.slice(at(layers.start)..at(layers.end))
}

/// Records the launches that make a tile's planes.
pub fn build(job: &mut Job, request: &Request, work: &TileWork<TilePyramid>) -> Result<()> {
    let (scales, layout, source, [pixels, between]) =
        (&request.scales, &work.layout.layout, &work.source, work.scratch());
    let plane = |planes: &Planes, layer: usize| layers(pixels, planes, layer..layer + 1);
    let (first, none) = (planes_of(layout, 0), between.unused());
    let arguments = DoubleArgs { pixels: source.pixels(&request.call), pitch: first.pitch };
    let cubes = |threads: u32| Work::new((threads * source.window.height).div_ceil(THREADS) as usize, 256 * 150);
    if layout.first_octave == 0 {
        // The last plane is free until the end of the octave.
        let (doubled, cubes) = (plane(&first, scales.layers + 2), cubes(source.window.width.div_ceil(2)));
        // SAFETY: the kernel clamps its reads to the window, and writes whole vectors, which the pitch has room for.
        unsafe { job.launch(&SIFT_DOUBLE, [&source.buffer, &doubled, &work.list.status()], &arguments, cubes)? };
        blur(job, &scales.blurs[0], &first, 0, [&doubled, between, &plane(&first, 0), &none])?;
    } else {
        // SAFETY: the window has the size of the plane.
        unsafe { job.launch(&SIFT_COPY, [&source.buffer, &plane(&first, 0)], &arguments, cubes(first.pitch))? };
    }
    for step in 0..layout.octaves {
        let (planes, next) = (planes_of(layout, step), planes_of(layout, step + 1));
        let next_start = if step + 1 < layout.octaves { plane(&next, 0) } else { work.handed.clone() };
        for (layer, step) in scales.blurs.iter().enumerate().skip(1) {
            // This plane has twice the blur of the first, so every other pixel of it starts the next octave.
            let halved = if layer == scales.layers { &next_start } else { &none };
            let half_pitch = if halved.bytes() > 0 { next.pitch } else { 0 };
            blur(
                job,
                step,
                &planes,
                half_pitch,
                [&plane(&planes, layer - 1), between, &plane(&planes, layer), halved],
            )?;
        }
    }
    Ok(())
}

fn blur(
    job: &mut Job,
    blur: &Blur,
    planes: &Planes,
    half_pitch: u32,
    [source, between, target, halved]: [&Buffer; 4],
) -> Result<()> {
    let (width, height, radius) = (planes.width as u32, planes.height as u32, blur.radius());
    let shape = BlurShape { width, height, pitch: planes.pitch, half_pitch };
    if let Some(&(radius, kernel)) = FUSED_BLURS.iter().find(|fused| fused.0 >= radius) {
        let taps = Table(std::array::from_fn(|distance| blur.taps.get(distance).copied().unwrap_or(0.0)));
        let cubes = width.div_ceil(BLUR_COLUMNS - 2 * blur_margin(radius)) * height.div_ceil(BLUR_ROWS);
        let work = Work::new(cubes as usize, (BLUR_COLUMNS * BLUR_ROWS) as usize * (4 * radius + 40));
        // SAFETY: the planes are distinct and of this shape; the kernel reflects its reads and guards its writes.
        return unsafe { job.launch(kernel, [source, target, halved], &BlurArgs { shape, taps }, work) };
    }
    let falloff = -0.5 / (blur.sigma * blur.sigma);
    let across = WideBlurArgs { shape, is_vertical: 0, radius: radius as u32, centre_tap: blur.taps[0], falloff };
    let down = WideBlurArgs { shape: BlurShape { half_pitch: 0, ..shape }, is_vertical: 1, ..across };
    let work = Work::new((width * height).div_ceil(THREADS) as usize, THREADS as usize * 40 * radius);
    // SAFETY: as above; `between` is as large as the largest plane.
    unsafe {
        job.launch(&SIFT_BLUR_WIDE, [source, between, &between.unused()], &down, work)?;
        job.launch(&SIFT_BLUR_WIDE, [between, target, halved], &across, work)
    }
}
