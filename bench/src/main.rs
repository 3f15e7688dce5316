//! Times the Rust library for `bench/run.py`: `lanner-bench DEVICE THREADS OPERATION:FILE[:FILE]...`.
//!
//! Each job prints its median in milliseconds and a count that the caller checks. Images and descriptors are on the
//! device beforehand and results stay there, except that `pipeline` starts from the host.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use lanner::{
    Array, ArrayView, Color, Device, DeviceOptions, Element, Homography, IntegralOptions, KnnOptions, MatchOptions,
    find_homography, imread, integral, knn, match_features, match_images, radius_search, sift,
};
use ndarray::Array2;
use ndarray_npy::read_npy;

/// The median of up to 101 runs or 0.3 seconds' worth, after two that load kernels and build graphs.
fn time<T>(mut call: impl FnMut() -> lanner::Result<T>) -> Result<(f64, T)> {
    call()?;
    let (result, start, mut times) = (call()?, Instant::now(), Vec::new());
    while times.len() < 3 || (times.len() < 101 && start.elapsed() < Duration::from_millis(300)) {
        let before = Instant::now();
        call()?;
        times.push(before.elapsed());
    }
    times.sort();
    Ok((times[times.len() / 2].as_secs_f64() * 1e3, result))
}

fn inliers(homography: Option<Homography>) -> usize {
    homography.map_or(0, |homography| homography.inliers.iter().filter(|&&is_inlier| is_inlier).count())
}

fn upload(device: &Device, path: &str) -> Result<Array> {
    fn rows<T: Element>(device: &Device, rows: &Array2<T>) -> Result<Array> {
        Ok(device.upload(ArrayView::new(rows.as_slice().context("not in C order")?, rows.ncols(), rows.nrows())?)?)
    }
    read_npy(path).map_or_else(|_| rows::<f32>(device, &read_npy(path)?), |bytes| rows::<u8>(device, &bytes))
}

fn run(device: &Device, job: &str) -> Result<(f64, usize)> {
    Ok(match job.split(':').collect::<Vec<_>>()[..] {
        ["sift", image] => {
            let image = device.upload(&imread(image, Color::Gray)?)?;
            let (ms, features) = time(|| sift(device, &image, &Default::default()))?;
            (ms, features.len())
        }
        ["knn", query, train, k, metric, ref mask @ ..] => {
            let (query, train) = (upload(device, query)?, upload(device, train)?);
            let mask = mask.first().map(|mask| upload(device, mask)).transpose()?;
            let options =
                KnnOptions { k: k.parse()?, metric: Some(metric.parse()?), mask: mask.as_ref().map(Array::view) };
            let (ms, neighbors) = time(|| knn(device, &query, &train, &options))?;
            (ms, neighbors.indices()?.iter().map(|&index| (index + 1) as usize).sum())
        }
        ["radius", query, train, radius] => {
            let (query, train, radius) = (upload(device, query)?, upload(device, train)?, radius.parse()?);
            let (ms, lists) = time(|| radius_search(device, &query, &train, radius, &Default::default()))?;
            (ms, lists.indices.len())
        }
        ["cross-check", a, b] => {
            let (a, b, options) =
                (upload(device, a)?, upload(device, b)?, MatchOptions { cross_check: true, ..Default::default() });
            let (ms, matches) = time(|| match_features(device, &a, &b, &options))?;
            (ms, matches.len())
        }
        ["integral", image, wrap] => {
            let (image, options) = (
                device.upload(&imread(image, Color::Gray)?)?,
                IntegralOptions { wrap: wrap == "wrap", ..Default::default() },
            );
            let (ms, sums) = time(|| integral(device, &image, &options))?;
            let last = sums.shape().iter().product::<usize>() - 1;
            (ms, if options.wrap { sums.values::<u32>()?[last] as usize } else { sums.values::<i64>()?[last] as usize })
        }
        ["homography", pairs] => {
            let pairs: Array2<f32> = read_npy(pairs)?;
            let [src, dst] =
                [0, 2].map(|x| pairs.outer_iter().map(|row| [row[x].into(), row[x + 1].into()]).collect::<Vec<_>>());
            let (ms, homography) = time(|| find_homography(device, (&src, &dst), &Default::default()))?;
            (ms, inliers(homography))
        }
        ["pipeline", a, b] => {
            let (a, b) = (imread(a, Color::Gray)?, imread(b, Color::Gray)?);
            let (ms, found) = time(|| match_images(device, &a, &b, &Default::default()))?;
            (ms, inliers(found.homography))
        }
        _ => bail!("unknown job {job}"),
    })
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [device, threads, jobs @ ..] = &arguments[..] else { bail!("usage: lanner-bench DEVICE THREADS JOB...") };
    let device =
        Device::with_options(device, &DeviceOptions { threads: Some(threads.parse()?), ..Default::default() })?;
    for job in jobs {
        let (ms, count) = run(&device, job)?;
        println!("{ms:.4} {count} {job}");
    }
    Ok(())
}
