//! The whole pipeline in one call: two images in, their features, matches and homography out.

mod gpu;

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use lanner_gpu::Reporter;
use parking_lot::Mutex;

use crate::error::require;
use crate::{
    ArrayView, Detector, Device, Error, Features, Homography, MatchOptions, Matches, RansacOptions, Result,
    find_homography, match_features,
};

/// The shares of a call at which each image's features, and the matches, are done.
const STEPS: [f64; 3] = [0.4, 0.8, 0.95];

/// Options of [`match_images`]: those of its stages.
#[derive(Clone, Copy, Debug, Default)]
pub struct ImageMatchOptions<'a> {
    /// For the first image and for the second.
    pub detectors: [Detector<'a>; 2],
    /// It can have no mask, since the features are not known yet.
    pub matching: MatchOptions<'a>,
    /// For the homography from the first image to the second.
    pub homography: RansacOptions,
}

/// The result of [`match_images`].
#[derive(Debug)]
pub struct ImageMatches {
    /// Of the first image and of the second.
    pub features: [Features; 2],
    /// From the first image's features to the second's.
    pub matches: Matches,
    /// `None` if no model has more support than chance would give.
    pub homography: Option<Homography>,
}

/// Gives what the detectors, [`match_features`] and [`find_homography`] give in turn, bit for bit.
///
/// With SIFT, a GPU works on both images at once, and returns nothing to the host before the homography, not even a count.
pub fn match_images<'a>(
    device: &Device,
    a: impl Into<ArrayView<'a>>,
    b: impl Into<ArrayView<'a>>,
    options: &ImageMatchOptions,
) -> Result<ImageMatches> {
    require!(options.matching.mask.is_none(), "a mask on matches needs the features; mask the images instead");
    options.matching.check(options.matching.metric.unwrap_or_default())?;
    options.homography.check()?;
    let (images, stages) = ([a.into(), b.into()], Stages::new(device));
    match gpu::run(&stages, images, options) {
        Ok(Some(found)) => return Ok(found),
        // Single stages can work in tiles, and name the image that is at fault.
        Ok(None) | Err(Error::OutOfMemory { .. } | Error::InvalidInput(_)) => {}
        Err(error) => return Err(error),
    }
    let features_of = |image: usize, name: &str, step| {
        let features = options.detectors[image].detect(&stages.device_for(step), images[image]);
        features.map_err(|error| error.about(format_args!("the {name} image")))
    };
    let (a, b) = (features_of(0, "first", 0.0..STEPS[0])?, features_of(1, "second", STEPS[0]..STEPS[1])?);
    let matches = match_features(&stages.device_for(STEPS[1]..STEPS[2]), &a, &b, &options.matching)?;
    let homography = find_homography(&stages.device_for(STEPS[2]..0.99), &matches, &options.homography)?;
    stages.end(ImageMatches { features: [a, b], matches, homography })
}

/// Joins the progress of several calls into that of one.
struct Stages<'a> {
    device: &'a Device,
    reporter: Arc<Mutex<Reporter>>,
}

impl<'a> Stages<'a> {
    fn new(device: &'a Device) -> Self {
        Self { device, reporter: Arc::new(Mutex::new(device.reporter("match"))) }
    }

    fn device_for(&self, step: Range<f64>) -> Device {
        let reporter = self.reporter.clone();
        self.device.with_monitor(move |progress| {
            let outcome = reporter.lock().reach(step.start + (step.end - step.start) * progress.fraction);
            if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })
    }

    fn end(&self, found: ImageMatches) -> Result<ImageMatches> {
        self.reporter.lock().reach(1.0)?;
        Ok(found)
    }
}
