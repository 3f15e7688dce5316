//! SURF on a GPU. One launch searches all layers, and the marks of its peaks put them in order.

use lanner_gpu::{Job, Result, Work};

#[cfg(feature = "kernel-source")]
use super::kernels::{describe, search};
use super::method::Field;
use super::request::Request;
use crate::count::Count;
use crate::features::call::Call;
use crate::features::gpu::input::gray_bytes;
use crate::features::gpu::list::CHUNK_BYTES;
use crate::features::gpu::registry::{CHUNK_BITS, RECORD_ANGLES, Window};
use crate::features::gpu::{Needs, Output, Stages, TileWork, check_addressable};
use crate::features::tile::{Tile, pixels};
use crate::integral;

pub const THREADS: u32 = 256;
pub const DESCRIBE_THREADS: u32 = 128;
/// The samples that a cube evaluates. It searches all but their border.
pub const TILE_COLUMNS: u32 = 64;
pub const TILE_ROWS: u32 = 32;
pub const RECORD_WORDS: usize = RECORD_ANGLES + 1;
/// Keeps the indices of sums and marks within 32 bits.
const MAX_TILE_PIXELS: usize = 1 << 28;

/// What is searched of a layer.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Layer {
    pub first_cube: u32,
    pub first_mark: u32,
    pub octave: u32,
    pub layer: u32,
    /// The first column and row of samples, and their ends.
    pub search: [u32; 4],
}

lanner_gpu::arguments! {
    pub struct SearchArgs {
        pub field: Field,
        pub layers: u32,
        /// Of the list.
        pub capacity: u32,
        pub mask: Window,
    }

    pub struct DescribeArgs {
        pub field: Field,
        pub keypoints: Count,
        pub finds_angles: u32,
        pub is_extended: u32,
    }
}

lanner_gpu::kernels! {
    static SURF_SEARCH = search::search(table, sums, mask, marks, status, peaks; SearchArgs), threads THREADS;
    static SURF_ORDER = search::order(peaks, sites, status, records; SearchArgs), threads THREADS;
    static SURF_DESCRIBE = describe::describe(sums, status, keypoints, descriptors; DescribeArgs), threads DESCRIBE_THREADS;
}

pub struct Layout {
    tile: Tile,
    layers: Vec<Layer>,
    cubes: u32,
}

impl Stages for Request<'_> {
    type Layout = Layout;
    const RECORD_WORDS: usize = RECORD_WORDS;

    fn call(&self) -> &Call<'_> {
        &self.call
    }

    fn margin_and_alignment(&self) -> (usize, usize) {
        (self.margin(), 1)
    }

    fn room(&self, pixels: usize) -> usize {
        256 + pixels / if self.options.hessian_threshold < 300.0 { 64 } else { 128 }
    }

    fn lay_out(&self, tile: &Tile, capacity: usize) -> Result<(Layout, Needs)> {
        check_addressable(4 * pixels(&tile.window), 4 * MAX_TILE_PIXELS)?;
        let (mut layers, mut marks, mut cubes) = (Vec::new(), 0, 0);
        for (octave, layer) in self.layers() {
            let [xs, ys] = [0, 1].map(|axis| self.searched(tile, octave, layer, axis));
            let search = [xs.start, ys.start, xs.end, ys.end].map(|edge| edge as u32);
            layers.push(Layer { first_cube: 0, first_mark: marks, octave: octave as u32, layer: layer as u32, search });
            marks += (xs.len() * ys.len()) as u32;
        }
        // The slow cubes of the coarse octaves go first.
        layers.reverse();
        for Layer { first_cube, search: [left, top, right, bottom], .. } in &mut layers {
            *first_cube = cubes;
            cubes += (*right - *left).div_ceil(TILE_COLUMNS - 2) * (*bottom - *top).div_ceil(TILE_ROWS - 2);
        }
        let (image, area) = (self.call.image, tile.window.clone());
        let is_packed = image.is_in_bytes(self.call.white_level) && image.channels() == 1 && tile.size() == self.size();
        let [sums, columns, edges] = integral::gpu::upright_sizes(tile.size(), 1, 4);
        let (gray, marks) =
            (if is_packed { 0 } else { gray_bytes(&area) }, marks.div_ceil(CHUNK_BITS) as usize * CHUNK_BYTES);
        let scratch = vec![
            sums,
            columns,
            edges,
            gray,
            size_of_val(&layers[..]),
            marks,
            4 * capacity,
            4 * RECORD_WORDS * capacity,
        ];
        Ok((Layout { tile: tile.clone(), layers, cubes }, Needs { area, scratch, handed: 0 }))
    }

    fn load(&self, job: &mut Job, work: &TileWork<Layout>) -> Result<()> {
        let [sums, columns, edges, gray] = work.scratch();
        let image = match gray.bytes() {
            0 => work.source.clone(),
            _ => work.source.to_gray_bytes(job, &self.call, gray, &work.list.status())?,
        };
        integral::gpu::of_bytes(job, work.layout.tile.size(), [&image.buffer, columns, edges, sums])
    }

    fn detect(&self, job: &mut Job, work: &TileWork<Layout>) -> Result<()> {
        let (Layout { tile, layers, cubes }, list) = (work.layout, &work.list);
        let ([sums, _, _, _, table, marks, sites, peaks], status) = (work.scratch(), &list.status());
        job.upload(table, bytemuck::cast_slice(layers))?;
        job.fill(marks, 0)?;
        let args = SearchArgs {
            field: self.field(tile),
            layers: layers.len() as u32,
            capacity: list.capacity as u32,
            mask: work.mask.window,
        };
        let searching = Work::new(*cubes as usize, (TILE_COLUMNS * TILE_ROWS) as usize * 300).at_most();
        // SAFETY: the filters of searched samples and their neighbours lie in the window, each of those samples has a mark,
        // and the peaks stop at the capacity.
        unsafe { job.launch(&SURF_SEARCH, [table, sums, &work.mask.buffer, marks, status, peaks], &args, searching)? };
        list.list_marks(job, marks, sites)?;
        let ordering = Work::new(list.capacity.div_ceil(THREADS as usize), THREADS as usize * 200).at_most();
        // SAFETY: the kernel stops at the capacity.
        unsafe { job.launch(&SURF_ORDER, [peaks, sites, status, &list.records], &args, ordering) }
    }

    fn describe(&self, job: &mut Job, work: &TileWork<Layout>, output: &Output, count: Count) -> Result<()> {
        let (finds_angles, is_extended, [sums]) =
            (self.finds_angles().into(), self.options.extended.into(), work.scratch());
        let args = DescribeArgs { field: self.field(&work.layout.tile), keypoints: count, finds_angles, is_extended };
        let buffers = [sums, &work.list.status(), &output.keypoints, &output.descriptors];
        // SAFETY: the window holds the patch of any site in its core, as far as that is in the image.
        unsafe { job.launch(&SURF_DESCRIBE, buffers, &args, Work::new(count.most as usize, 300_000).at_most()) }
    }
}
