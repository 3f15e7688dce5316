//! SURF on a GPU. One launch searches all layers, and the host puts what it finds in order.

use lanner_gpu::{Buffer, Job, Result, Work};

#[cfg(feature = "kernel-source")]
use super::kernels::{describe, search};
use super::method::Field;
use super::request::Request;
use crate::count::read_list;
use crate::features::pipeline::{Attempt, Method, Site, Stages, Stop};
use crate::features::tile::Tile;
use crate::{Features, Keypoint, integral};

pub const THREADS: u32 = 256;
pub const DESCRIBE_THREADS: u32 = 128;
/// The samples that a cube evaluates. It searches all but their border.
pub const TILE_COLUMNS: u32 = 64;
pub const TILE_ROWS: u32 = 32;
pub const PLACE_BITS: u32 = 24;

/// What is searched of a layer.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Layer {
    pub first_cube: u32,
    pub octave: u32,
    pub layer: u32,
    /// The first column and row of samples, and their ends.
    pub search: [u32; 4],
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Peak {
    /// With the layer above the column, and the octave above the row.
    sample: [u32; 2],
    /// x, y, the size times the sign of the Laplacian, and the determinant.
    values: [f32; 4],
}

lanner_gpu::arguments! {
    pub struct SearchArgs {
        pub field: Field,
        pub layers: u32,
        /// Peaks that the list has room for, after its count.
        pub capacity: u32,
    }

    pub struct DescribeArgs {
        pub field: Field,
        pub finds_angles: u32,
        pub is_extended: u32,
    }
}

lanner_gpu::kernels! {
    static SURF_SEARCH = search::search(table, sums, peaks; SearchArgs), threads THREADS;
    static SURF_DESCRIBE = describe::describe(sums, keypoints, descriptors; DescribeArgs), threads DESCRIBE_THREADS;
}

pub struct Sums {
    tile: Tile,
    room: usize,
    sums: Buffer,
}

impl Request<'_> {
    /// Of the layers and the peaks, and of the keypoints and descriptors.
    fn list_sizes(&self, room: usize) -> [usize; 4] {
        let kept = room.min(self.options.max_features.filter(|_| !self.options.spread).unwrap_or(room));
        let table = self.options.octaves * self.options.layers * size_of::<Layer>();
        [table, (1 + room) * size_of::<Peak>(), kept * size_of::<Keypoint>(), kept * self.descriptor().0.bytes()]
    }
}

/// Counting the peaks in each row of each layer places them all but within their rows, which are short.
fn in_order(peaks: &[Peak], layers: &[Layer]) -> Vec<Site> {
    let (mut first_rows, mut rows) = ([[0u32; 16]; 8], 0u32);
    let mut layers = layers.to_vec();
    layers.sort_unstable_by_key(|layer| (layer.octave, layer.layer));
    for Layer { octave, layer, search: [_, top, _, bottom], .. } in layers {
        first_rows[octave as usize][layer as usize] = rows.wrapping_sub(top);
        rows += bottom - top;
    }
    let parts = |peak: &Peak| {
        (peak.sample.map(|word| (word >> PLACE_BITS) as usize), peak.sample.map(|word| word % (1 << PLACE_BITS)))
    };
    let row_of = |peak| {
        let ([layer, octave], [_, y]) = parts(peak);
        first_rows[octave][layer].wrapping_add(y) as usize
    };
    let mut ends = vec![0; rows as usize + 1];
    peaks.iter().for_each(|peak| ends[row_of(peak) + 1] += 1);
    (1..ends.len()).for_each(|row| ends[row] += ends[row - 1]);
    let mut keys = vec![0u64; peaks.len()];
    for (peak, index) in peaks.iter().zip(0..) {
        let end = &mut ends[row_of(peak)];
        (keys[*end], *end) = (u64::from(parts(peak).1[0]) << 32 | index, *end + 1);
    }
    let mut start = 0;
    ends.into_iter().for_each(|end| keys[std::mem::replace(&mut start, end)..end].sort_unstable());
    let site = |key: u64| {
        let peak = &peaks[key as u32 as usize];
        let ([layer, octave], sample) = parts(peak);
        Request::site(octave, layer, sample.map(|place| place as usize), peak.values)
    };
    keys.into_iter().map(site).collect()
}

impl Stages<Job<'_>> for Request<'_> {
    type Loaded = Sums;

    fn sizes(&self, job: &Job, tile: &Tile, room: usize) -> Vec<usize> {
        let image = if tile.size() == self.selection().size {
            self.image.upload_bytes(job.gpu())
        } else {
            tile.size().iter().product::<usize>() + 3
        };
        [&integral::gpu::upright_sizes(tile.size(), 1, 4)[..], &self.list_sizes(room), &[image]].concat()
    }

    fn load(&self, job: &mut Job, tile: &Tile, room: usize) -> Result<Sums> {
        job.reserve(&self.sizes(job, tile, room))?;
        let [xs, ys] = &tile.window;
        let image = if tile.size() == self.selection().size {
            self.image
        } else {
            self.image.rows()?.window(xs.start, ys.start, xs.len(), ys.len()).view()
        };
        let pixels = image.bind(job)?;
        Ok(Sums { tile: tile.clone(), room, sums: integral::gpu::of_bytes(job, &pixels, tile.size())? })
    }

    fn detect(&self, job: &mut Job, Sums { tile, room, sums }: &Sums) -> Attempt<Vec<Site>> {
        let (mut layers, mut cubes) = (Vec::new(), 0);
        // The slow cubes of the coarse octaves go first.
        for (octave, layer) in (0..self.options.octaves)
            .rev()
            .flat_map(|octave| (1..=self.options.layers).map(move |layer| (octave, layer)))
        {
            let [xs, ys] = [0, 1].map(|axis| self.searched(tile, octave, layer, axis));
            let search = [xs.start, ys.start, xs.end, ys.end].map(|edge| edge as u32);
            layers.push(Layer { first_cube: cubes, octave: octave as u32, layer: layer as u32, search });
            cubes += (xs.len() as u32).div_ceil(TILE_COLUMNS - 2) * (ys.len() as u32).div_ceil(TILE_ROWS - 2);
        }
        let [table_bytes, peak_bytes, ..] = self.list_sizes(*room);
        let [table, peaks] = job.allocate_each([table_bytes, peak_bytes])?;
        job.upload(&table, bytemuck::cast_slice(&layers))?;
        job.fill(&peaks.slice(0..size_of::<Peak>()), 0)?;
        let args = SearchArgs { field: self.field(tile), layers: layers.len() as u32, capacity: *room as u32 };
        let work = Work::new(cubes as usize, (TILE_COLUMNS * TILE_ROWS) as usize * 300).at_most();
        // SAFETY: the filters of searched samples and their neighbours lie in the window, and the list stops at its capacity.
        unsafe { job.launch(&SURF_SEARCH, [&table, sums, &peaks], &args, work)? };

        Ok(in_order(&read_list(job, &peaks, *room, *room)?.map_err(Stop::Crowded)?, &layers))
    }

    fn describe(
        &self,
        job: &mut Job,
        Sums { tile, room, sums }: &Sums,
        sites: &[Site],
        are_given: bool,
    ) -> Attempt<Features> {
        if sites.len() > *room {
            return Err(Stop::Crowded(sites.len()));
        }
        let [keypoints, descriptors] =
            job.allocate_each([size_of::<Keypoint>(), self.descriptor().0.bytes()].map(|bytes| bytes * sites.len()))?;
        job.upload(&keypoints, bytemuck::cast_slice(&sites.iter().map(|site| site.keypoint).collect::<Vec<_>>()))?;
        let (finds_angles, is_extended) = ((!are_given && !self.options.upright).into(), self.options.extended.into());
        let args = DescribeArgs { field: self.field(tile), finds_angles, is_extended };
        // SAFETY: the window holds the patch of any site in its core, as far as that is in the image.
        unsafe {
            job.launch(&SURF_DESCRIBE, [sums, &keypoints, &descriptors], &args, Work::new(sites.len(), 300_000))?
        };
        job.finish()?;
        Ok(Features::resident(job.gpu(), [keypoints, descriptors], sites.len(), self.descriptor()))
    }
}
