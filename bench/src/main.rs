//! Times the Rust library for `bench/run.py`: `lanner-bench DEVICE THREADS OPERATION:FILE[:FILE]...`.
//!
//! Each job prints its median in milliseconds and a count that the caller checks. Images and descriptors are on the
//! device beforehand and results stay there, except that `pipeline` starts from the host.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use lanner::{ArrayView, Color, Device, DeviceOptions, Homography, find_homography, imread, knn, match_features, sift};
use ndarray::Array2;
use ndarray_npy::read_npy;

/// The median of up to 101 runs or a second's worth, after two that load kernels and build graphs.
fn time<T>(mut call: impl FnMut() -> lanner::Result<T>) -> Result<(f64, T)> {
    call()?;
    let (result, start, mut times) = (call()?, Instant::now(), Vec::new());
    while times.len() < 3 || (times.len() < 101 && start.elapsed() < Duration::from_secs(1)) {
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

fn run(device: &Device, job: &str) -> Result<(f64, usize)> {
    let descriptors = |path: &str| {
        let rows: Array2<u8> = read_npy(path)?;
        anyhow::Ok(device.upload(ArrayView::new(
            rows.as_slice().context("not in C order")?,
            rows.ncols(),
            rows.nrows(),
        )?)?)
    };
    Ok(match job.split(':').collect::<Vec<_>>()[..] {
        ["sift", image] => {
            let image = device.upload(&imread(image, Color::Gray)?)?;
            let (ms, features) = time(|| sift(device, &image, &Default::default()))?;
            (ms, features.len())
        }
        ["knn", query, train] => {
            let (query, train) = (descriptors(query)?, descriptors(train)?);
            let (ms, neighbors) = time(|| knn(device, &query, &train, &Default::default()))?;
            (ms, neighbors.indices()?.iter().map(|&index| index as usize).sum())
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
            let (ms, homography) = time(|| {
                let (a, b) = (sift(device, &a, &Default::default())?, sift(device, &b, &Default::default())?);
                find_homography(device, &match_features(device, &a, &b, &Default::default())?, &Default::default())
            })?;
            (ms, inliers(homography))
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
