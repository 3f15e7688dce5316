//! The pieces of work, which can be sent to other machines.

use std::borrow::Borrow;
use std::ops::ControlFlow;
use std::path::PathBuf;

use lanner::{ArrayView, Device, DeviceOptions, Error, PairOptions};
use serde::{Deserialize, Serialize};

use crate::extraction::{Extracted, extract};
use crate::folder::{self, Content};
use crate::verification::{Verified, verify};
use crate::{Result, Settings};

pub const DESCRIPTOR_BYTES: usize = 128;
/// COLMAP's limit: an angle of 0.7 between descriptors of length 512.
const MAX_DISTANCE: f32 = 351.0;

/// What matching needs of a photo.
#[derive(Serialize, Deserialize)]
pub struct Features {
    pub(crate) points: Vec<[f32; 2]>,
    #[serde(with = "serde_bytes")]
    pub(crate) descriptors: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Work {
    Photo {
        place: usize,
        path: PathBuf,
        content: Option<std::result::Result<Content, String>>,
    },
    /// The pairs are of indices into the ids.
    Block {
        ids: Vec<u32>,
        pairs: Vec<[usize; 2]>,
    },
}

/// A photo to describe, or a block of pairs to match and verify.
#[derive(Serialize, Deserialize)]
pub struct Task {
    pub(crate) work: Work,
    pub(crate) settings: Settings,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Done {
    /// With the reason if it cannot be read.
    Photo(usize, std::result::Result<Extracted, String>),
    Block(Vec<([u32; 2], Verified)>),
}

/// What a [`Task`] gives.
#[derive(Serialize, Deserialize)]
pub struct Outcome(pub(crate) Done);

impl Task {
    /// The photos whose [`Features`] it needs.
    pub fn needs(&self) -> &[u32] {
        match &self.work {
            Work::Photo { .. } => &[],
            Work::Block { ids, .. } => ids,
        }
    }

    /// Reads its file, so that it can run on a machine without the folder.
    pub fn loaded(mut self) -> Self {
        if let Work::Photo { path, content: content @ None, .. } = &mut self.work {
            *content = Some(folder::read(path).map_err(|error| error.to_string()));
            *path = PathBuf::new();
        }
        self
    }

    /// Does the work, given the features that it [`needs`](Self::needs). Pairs are verified on the calling thread, between
    /// calls of `go_on`.
    pub fn run(
        self,
        device: &Device,
        features: &[impl Borrow<Features>],
        go_on: impl Fn() -> ControlFlow<()>,
    ) -> Result<Outcome> {
        assert_eq!(features.len(), self.needs().len(), "these are not the features that the task needs");
        let Self { work, settings } = self.loaded();
        Ok(Outcome(match work {
            Work::Photo { place, path, content } => match content.expect("it was loaded") {
                Err(reason) => Done::Photo(place, Err(reason)),
                Ok(content) => match extract(device, &path, &content, &settings) {
                    Err(Error::Decode { reason, .. } | Error::InvalidInput(reason)) => Done::Photo(place, Err(reason)),
                    extracted => Done::Photo(place, Ok(extracted?)),
                },
            },
            Work::Block { ids, pairs } => {
                let features: Vec<&Features> = features.iter().map(Borrow::borrow).collect();
                let sets = features
                    .iter()
                    .map(|photo| ArrayView::new(&photo.descriptors, DESCRIPTOR_BYTES, photo.points.len()));
                let options = PairOptions { ratio: settings.ratio, max_distance: MAX_DISTANCE };
                let matches =
                    lanner::match_pairs(device, &sets.collect::<lanner::Result<Vec<_>>>()?, &pairs, &options)?;
                let cpu =
                    Device::with_options("cpu", &DeviceOptions { threads: Some(1), memory_limit: Some(usize::MAX) })?;
                let verified = pairs.iter().zip(matches).map(|(pair, matches)| {
                    go_on().continue_value().ok_or(Error::Cancelled)?;
                    Ok((
                        pair.map(|side| ids[side]),
                        verify(&cpu, pair.map(|side| features[side]), matches, settings.threshold)?,
                    ))
                });
                Done::Block(verified.collect::<lanner::Result<_>>()?)
            }
        }))
    }
}
