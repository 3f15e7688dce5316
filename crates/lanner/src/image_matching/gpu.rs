//! The stages on a GPU, each of which finds the length of its input there.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{ImageMatchOptions, ImageMatches, STEPS, Stages};
use crate::device::Job;
use crate::features::gpu::whole::UnreadFeatures;
use crate::{ArrayView, Descriptors, Detector, Metric, Result, SiftOptions, homography, matching, sift};

/// Gives nothing if the stages must run singly: the features are not SIFT's, an image needs tiles, or has more features than were foreseen.
pub fn run(stages: &Stages, images: [ArrayView; 2], options: &ImageMatchOptions) -> Result<Option<ImageMatches>> {
    if !stages.device.is_gpu() || options.matching.metric.is_some_and(|metric| metric != Metric::L2) {
        return Ok(None);
    }
    let [Detector::Sift(of_a), Detector::Sift(of_b)] = &options.detectors else { return Ok(None) };
    let [Some(a), Some(b)] = features_of_both(stages, images, [of_a, of_b])? else { return Ok(None) };

    let whole = [a.with_all_rows(), b.with_all_rows()];
    let [query, train] = [(&whole[0], &a), (&whole[1], &b)]
        .map(|(features, unread)| Descriptors { length: Some(unread.status()), ..features.into() });
    let device = stages.device_for(STEPS[1]..STEPS[2]);
    let Some(matches) = matching::match_unread(&device, query, train, &options.matching)? else { return Ok(None) };

    let device = stages.device_for(STEPS[2]..0.99);
    let Job::Gpu(mut job) = device.job("homography")? else { return Ok(None) };
    let (count, homography) =
        homography::from_unread(&mut job, matches.points(), matches.total(), &options.homography)?;
    let Some(features) = UnreadFeatures::settle(&mut job, [a, b])? else { return Ok(None) };
    stages.end(ImageMatches { features, matches: matches.settle(count), homography }).map(Some)
}

/// On two streams, so that one image's copy and small octaves hide behind the other's large ones. Only the caller's
/// thread may call the monitor.
fn features_of_both(
    stages: &Stages,
    [a, b]: [ArrayView; 2],
    options: [&SiftOptions; 2],
) -> Result<[Option<UnreadFeatures>; 2]> {
    let is_wanted = Arc::new(AtomicBool::new(true));
    let seen = is_wanted.clone();
    let helper = stages
        .device
        .with_monitor(move |_| if seen.load(Relaxed) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) });
    std::thread::scope(|scope| {
        let second = scope.spawn(|| sift::unread(&helper, b, options[1]));
        let first = sift::unread(&stages.device_for(0.0..STEPS[1]), a, options[0]);
        is_wanted.store(matches!(first, Ok(Some(_))), Relaxed);
        let second = second.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        Ok(match first? {
            Some(first) => [Some(first), second?],
            None => [None, None],
        })
    })
}
