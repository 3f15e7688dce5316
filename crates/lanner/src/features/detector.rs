//! Any of the detectors, chosen at run time.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::{Features, Keypoint};
use crate::{ArrayView, Device, OrbOptions, Result, SiftOptions, SurfOptions};

/// Enough calls at once to hide each other's copies and waits.
const GPU_CALLERS: usize = 4;

/// A detector with its options.
#[derive(Clone, Copy, Debug)]
pub enum Detector<'a> {
    /// [`sift`](crate::sift)
    Sift(SiftOptions<'a>),
    /// [`orb`](crate::orb)
    Orb(OrbOptions<'a>),
    /// [`surf`](crate::surf)
    Surf(SurfOptions<'a>),
}

impl Default for Detector<'_> {
    fn default() -> Self {
        Self::Sift(SiftOptions::default())
    }
}

impl Detector<'_> {
    /// Detects and describes features.
    pub fn detect<'i>(&self, device: &Device, image: impl Into<ArrayView<'i>>) -> Result<Features> {
        match self {
            Self::Sift(options) => crate::sift(device, image, options),
            Self::Orb(options) => crate::orb(device, image, options),
            Self::Surf(options) => crate::surf(device, image, options),
        }
    }

    /// Describes given keypoints, in their order.
    pub fn describe<'i>(
        &self,
        device: &Device,
        image: impl Into<ArrayView<'i>>,
        keypoints: &[Keypoint],
    ) -> Result<Features> {
        match self {
            Self::Sift(options) => crate::sift_describe(device, image, keypoints, options),
            Self::Orb(options) => crate::orb_describe(device, image, keypoints, options),
            Self::Surf(options) => crate::surf_describe(device, image, keypoints, options),
        }
    }

    /// What [`detect`](Self::detect) gives for each image, working on several at once. The results are on the host, so a
    /// long batch cannot fill a GPU.
    pub fn detect_batch(&self, device: &Device, images: &[ArrayView]) -> Result<Vec<Features>> {
        // The CPU gives each image a thread if there are enough images, and otherwise all of them.
        let (each, callers) = match (!device.is_gpu()).then(|| device.thread_count()) {
            None => (device.clone(), GPU_CALLERS),
            Some(threads) if images.len() >= 2 * threads => (device.on_one_thread(), threads),
            Some(_) => (device.clone(), 1),
        };
        let (next, has_stopped) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicBool::new(false)));
        let reporter = Arc::new(Mutex::new(device.reporter("features")));
        // Only the caller's thread may call the monitor.
        let watched = |reports: bool| {
            let (next, has_stopped, reporter, count) =
                (next.clone(), has_stopped.clone(), reporter.clone(), images.len());
            each.with_monitor(move |_| {
                let done = next.load(Relaxed).min(count).saturating_sub(callers) as f64 / count as f64;
                if reports && reporter.lock().reach(done).is_err() {
                    has_stopped.store(true, Relaxed);
                }
                if has_stopped.load(Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            })
        };
        let outcomes = Mutex::new(Vec::new());
        let work = |device: Device| {
            for index in std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|&index| index < images.len())
            {
                let outcome = self.detect(&device, images[index]).and_then(Features::into_host);
                // Earlier images go on, so the error is always that of the first that fails.
                if outcome.is_err() {
                    next.store(images.len(), Relaxed);
                }
                outcomes.lock().push((index, outcome.map_err(|error| error.about(format_args!("image {index}")))));
            }
        };
        std::thread::scope(|scope| {
            (1..callers.min(images.len())).for_each(|_| drop(scope.spawn(|| work(watched(false)))));
            work(watched(true));
        });
        let mut outcomes = outcomes.into_inner();
        outcomes.sort_by_key(|outcome| outcome.0);
        let features = outcomes.into_iter().map(|outcome| outcome.1).collect::<Result<_>>()?;
        if has_stopped.load(Relaxed) {
            return Err(crate::Error::Cancelled);
        }
        reporter.lock().reach(1.0)?;
        Ok(features)
    }
}
