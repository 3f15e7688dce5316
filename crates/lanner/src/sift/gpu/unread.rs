//! Features whose number the host has not read.

use std::sync::Arc;

use lanner_gpu::{Buffer, Gpu, Job};

use super::features::{Detected, Room, Sites};
use super::registry::STATUS_WORDS;
use super::{FIRST_DENSITY, Pass};
use crate::sift::scales::ScaleSpace;
use crate::sift::{Request, SiftOptions};
use crate::{ArrayView, Device, Features, Result, device};

pub struct UnreadFeatures {
    gpu: Arc<Gpu>,
    room: Room,
    status: Buffer,
    /// With as many rows as there is room for.
    detected: Detected,
}

impl UnreadFeatures {
    /// Gives nothing unless the device is a GPU that holds the whole pyramid.
    pub fn find(device: &Device, image: ArrayView, options: &SiftOptions) -> Result<Option<Self>> {
        let selection = options.check(&image)?;
        let scales = &ScaleSpace::new(image.width(), image.height(), options);
        let request = Request { image, options, selection, scales, given: None };
        let (device::Job::Gpu(job), 1..) = (&mut device.job("sift")?, scales.octaves) else { return Ok(None) };
        let pass = Pass::plan(job, &request, image, 0, FIRST_DENSITY)?;
        if !pass.is_whole() {
            return Ok(None);
        }
        let (tile, pyramid) = (&pass.tiles[0], pass.begin(job, &pass.tiles[0])?);
        let sites = Sites::find(job, &request, &pyramid, tile, pass.capacity(tile), &pass.selection())?;
        let detected = sites.describe(job, &request, &pyramid, None)?;
        Ok(Some(Self { gpu: job.gpu().clone(), room: sites.room, status: pyramid.status, detected }))
    }

    /// The first word is the number of features.
    pub fn status(&self) -> &Buffer {
        &self.status
    }

    pub fn with_all_rows(&self) -> Features {
        self.detected.resident(&self.gpu, self.detected.count)
    }

    /// Reads the numbers. Gives nothing if features did not fit, or a pixel was refused.
    pub fn settle(job: &mut Job, both: [Self; 2]) -> Result<Option<[Features; 2]>> {
        let mut words = [[0u32; STATUS_WORDS]; 2];
        let mut reads: Vec<_> =
            both.iter().zip(&mut words).map(|(one, words)| (&one.status, bytemuck::cast_slice_mut(words))).collect();
        job.read(&mut reads)?;
        let [a, b] = [0, 1].map(|image| {
            let Self { gpu, room, detected, .. } = &both[image];
            room.check(&words[image]).ok().map(|counts| detected.resident(gpu, counts.keypoints))
        });
        Ok(a.zip(b).map(Into::into))
    }
}
