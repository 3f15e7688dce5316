//! What a checked call of any detector has.

use lanner_gpu::{Error, Failure};

use super::found::{self, Block};
use super::selection::{Selection, nearest_pixel};
use super::site::{Place, Site};
use super::tile::Tile;
use super::{Features, Keypoint};
use crate::array::Shape;
use crate::device::Job;
use crate::{ArrayView, Device, Metric, Result};

pub struct Call<'a> {
    pub name: &'static str,
    pub image: ArrayView<'a>,
    pub white_level: Option<f32>,
    pub selection: Selection<'a>,
    /// Of one descriptor.
    pub row: Shape,
    pub metric: Metric,
    /// Whether the tags of places are signs of the Laplacian.
    pub has_laplacians: bool,
    /// What to describe, in its order, if nothing is to be detected.
    pub given: Option<Vec<Site>>,
}

/// What a back end makes of a call.
pub enum Outcome {
    Whole(Features),
    Tiles(Vec<Block>),
}

pub enum Stop {
    /// A tile needs room for this many features.
    Crowded(usize),
    /// One is not finite, or far beyond white.
    BadPixel,
    Runtime(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Runtime(error)
    }
}

impl Failure for Stop {
    fn runtime(&self) -> Option<&Error> {
        if let Self::Runtime(error) = self { Some(error) } else { None }
    }
}

pub type Attempt<T> = std::result::Result<T, Stop>;

/// Sites for keypoints that a caller gives, with angles from 0 to 360.
pub fn given_sites(keypoints: &[Keypoint], place_of: impl Fn(&Keypoint) -> Place) -> Vec<Site> {
    let site = |given: &Keypoint| Site {
        place: place_of(given),
        keypoint: Keypoint { angle: given.angle.rem_euclid(360.0), ..*given },
    };
    keypoints.iter().map(site).collect()
}

impl Call<'_> {
    pub fn run(&self, device: &Device, back_end: impl FnOnce(&mut Job) -> Attempt<Outcome>) -> Result<Features> {
        let mut job = device.job(self.name)?;
        let features = match back_end(&mut job) {
            Ok(Outcome::Whole(features)) => features,
            Ok(Outcome::Tiles(blocks)) => found::join(&mut job, self, &blocks)?,
            Err(Stop::Runtime(error)) => return Err(error.into()),
            Err(Stop::Crowded(_)) => unreachable!("a crowded tile is tried again"),
            Err(Stop::BadPixel) => {
                self.image.check_exposure(self.white_level)?;
                return Err(crate::Error::InvalidInput("the image changed during the call".into()));
            }
        };
        job.report(1.0)?;
        Ok(features)
    }

    /// The result for an image with a side of less than `least`.
    pub fn nothing(&self, least: usize) -> Result<Features> {
        let [width, height] = self.selection.size;
        crate::error::require!(
            self.given.as_ref().is_none_or(Vec::is_empty),
            "the image is {width}x{height}, but descriptors need at least {least}x{least}"
        );
        self.image.check_exposure(self.white_level)?;
        Ok(Block::new(self, 0)?.into_features(self))
    }

    pub fn white(&self) -> f32 {
        self.image.white_level(self.white_level)
    }

    /// For each tile of a grid over the image, the indices of the given sites in its core.
    pub fn assign(&self, tiles: &[Tile]) -> Vec<Vec<usize>> {
        let mut assigned = vec![Vec::new(); tiles.len()];
        for (index, site) in self.given.iter().flatten().enumerate() {
            assigned[Tile::owner(tiles, nearest_pixel(&site.keypoint, self.selection.size))].push(index);
        }
        assigned
    }

    pub fn gives_laplacians(&self) -> bool {
        self.has_laplacians && self.given.is_none()
    }

    pub fn laplacians(&self, places: impl Iterator<Item = Place>) -> Option<Vec<i8>> {
        self.gives_laplacians().then(|| places.map(|place| 1 - 2 * place.tag() as i8).collect())
    }
}
