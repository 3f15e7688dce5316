//! A checked call of SURF, and the host's part of it.

use super::SurfOptions;
use super::method::{Field, REACH_PER_SIZE, UPRIGHT, side_of};
use crate::array::Shape;
use crate::array::white::check_white_level;
use crate::device::Job;
use crate::error::require;
use crate::features::call::{Call, given_sites};
use crate::features::gpu::Pipeline;
use crate::features::selection::Selection;
use crate::features::site::Place;
use crate::features::tile::Tile;
use crate::{ArrayView, Device, ElementType, Features, Keypoint, Metric, Result};

pub struct Request<'a> {
    pub call: Call<'a>,
    pub options: &'a SurfOptions<'a>,
    /// Of any keypoint.
    greatest_size: f32,
}

pub fn run(device: &Device, image: ArrayView, given: Option<&[Keypoint]>, options: &SurfOptions) -> Result<Features> {
    let &SurfOptions { hessian_threshold: threshold, octaves, layers, .. } = options;
    let selection = Selection::new(&image, options.max_features, options.mask, options.spread)?;
    require!(
        threshold >= 0.0 && threshold.is_finite(),
        "hessian_threshold is {threshold}, but must be finite and at least 0"
    );
    require!((1..=6).contains(&octaves), "octaves is {octaves}, but must be 1 to 6");
    require!((1..=8).contains(&layers), "layers is {layers}, but must be 1 to 8");
    check_white_level(options.white_level)?;
    given.map_or(Ok(()), |keypoints| selection.check_given(keypoints))?;

    let largest_filter = (side_of(layers as i32 + 1) << (octaves - 1)) as f32;
    let greatest_size =
        given.map_or(largest_filter, |keypoints| keypoints.iter().map(|one| one.size).fold(9.0, f32::max));
    let mut given = given.map(|keypoints| given_sites(keypoints, |_| Place::default()));
    given.iter_mut().flatten().filter(|_| options.upright).for_each(|site| site.keypoint.angle = UPRIGHT);
    let (white_level, row) =
        (options.white_level, Shape::plane(64 << usize::from(options.extended), 1, ElementType::F32));
    let call =
        Call { name: "surf", image, white_level, selection, row, metric: Metric::L2, has_laplacians: true, given };
    let request = Request { call, options, greatest_size };
    request.call.run(device, |job| match job {
        Job::Cpu(job) => crate::features::cpu::run(job, &request),
        Job::Gpu(job) => Pipeline::new(&request.call).run(job, &request, 0.0..0.99),
    })
}

impl Request<'_> {
    pub fn field(&self, tile: &Tile) -> Field {
        Field {
            left: tile.window[0].start as i32,
            top: tile.window[1].start as i32,
            pitch: tile.size()[0] as i32 + 1,
            width: self.call.image.width() as i32,
            height: self.call.image.height() as i32,
            threshold: self.options.hessian_threshold,
        }
    }

    /// The samples of a layer that a tile searches, along an axis. Sample `i` belongs to the core with pixel `i << octave`.
    pub fn searched(&self, tile: &Tile, octave: usize, layer: usize, axis: usize) -> std::ops::Range<usize> {
        let (border, core) = (side_of(layer as i32 + 1) as usize / 2 + 1, &tile.core[axis]);
        let end = (self.call.selection.size[axis] >> octave).saturating_sub(border).min(core.end.div_ceil(1 << octave));
        core.start.div_ceil(1 << octave).max(border).min(end)..end
    }

    /// How far from its site a feature may read the image.
    pub fn margin(&self) -> usize {
        (REACH_PER_SIZE * self.greatest_size) as usize + (2 << self.options.octaves)
    }

    /// Each octave and layer that is searched, in the order of the result.
    pub fn layers(&self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.options.octaves).flat_map(|octave| (1..=self.options.layers).map(move |layer| (octave, layer)))
    }

    pub fn finds_angles(&self) -> bool {
        self.call.given.is_none() && !self.options.upright
    }
}
