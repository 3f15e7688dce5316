//! A checked call of SURF, and the host's part of it.

use super::SurfOptions;
use super::method::{Field, REACH_PER_SIZE, side_of};
use crate::array::Shape;
use crate::array::white::check_white_level;
use crate::error::require;
use crate::features::pipeline::{self, Method, Site};
use crate::features::selection::Selection;
use crate::features::tile::Tile;
use crate::{Array, ArrayView, Device, ElementType, Features, Keypoint, Metric, Result};

pub const UPRIGHT: f32 = 270.0;

pub struct Request<'a> {
    /// Gray bytes.
    pub image: ArrayView<'a>,
    pub options: &'a SurfOptions<'a>,
    selection: Selection<'a>,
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

    let copy = image.copy_in_bytes(options.white_level, true)?;
    let largest_filter = (side_of(layers as i32 + 1) << (octaves - 1)) as f32;
    let greatest_size =
        given.map_or(largest_filter, |keypoints| keypoints.iter().map(|one| one.size).fold(9.0, f32::max));
    let request = Request { image: copy.as_ref().map_or(image, Array::view), options, selection, greatest_size };
    let mut sites = given.map(|keypoints| pipeline::given_sites(keypoints, |_| 0));
    sites.iter_mut().flatten().filter(|_| options.upright).for_each(|site| site.keypoint.angle = UPRIGHT);
    pipeline::run(device, &request, sites.as_deref())
}

impl Request<'_> {
    pub fn field(&self, tile: &Tile) -> Field {
        Field {
            left: tile.window[0].start as i32,
            top: tile.window[1].start as i32,
            pitch: tile.size()[0] as i32 + 1,
            width: self.image.width() as i32,
            height: self.image.height() as i32,
            threshold: self.options.hessian_threshold,
        }
    }

    /// The samples of a layer that a tile searches, along an axis. Sample `i` belongs to the core with pixel `i << octave`.
    pub fn searched(&self, tile: &Tile, octave: usize, layer: usize, axis: usize) -> std::ops::Range<usize> {
        let (border, core) = (side_of(layer as i32 + 1) as usize / 2 + 1, &tile.core[axis]);
        let end = (self.selection.size[axis] >> octave).saturating_sub(border).min(core.end.div_ceil(1 << octave));
        core.start.div_ceil(1 << octave).max(border).min(end)..end
    }

    /// `size` has the sign of the Laplacian.
    pub fn site(octave: usize, layer: usize, sample: [usize; 2], [x, y, size, response]: [f32; 4]) -> Site {
        Site {
            order: Site::order_of(octave << 4 | layer, sample[0], sample[1]),
            keypoint: Keypoint { x, y, size: size.abs(), angle: UPRIGHT, response },
            level: octave as u8,
            score: size.signum() as i16,
        }
    }
}

impl Method for Request<'_> {
    const NAME: &'static str = "surf";
    const HAS_LAPLACIANS: bool = true;

    fn selection(&self) -> &Selection<'_> {
        &self.selection
    }

    fn descriptor(&self) -> (Shape, Metric) {
        (Shape::plane(64 << usize::from(self.options.extended), 1, ElementType::F32), Metric::L2)
    }

    fn margin(&self) -> usize {
        (REACH_PER_SIZE * self.greatest_size) as usize + (2 << self.options.octaves)
    }

    fn room(&self, pixels: usize) -> usize {
        256 + pixels / if self.options.hessian_threshold < 300.0 { 64 } else { 128 }
    }

    fn shortlist(&self, sites: &mut Vec<Site>) {
        if !self.selection.spread {
            self.keep_chosen(sites);
        }
    }

    fn choose(&self, sites: &[Site]) -> Vec<usize> {
        self.selection.choose(sites.iter().map(|site| &site.keypoint), self.selection.limit.unwrap_or(usize::MAX))
    }
}
