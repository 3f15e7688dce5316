//! Times the Rust library for `bench/run.py`: `lanner-bench DEVICE THREADS OPERATION:FILE[:FILE][@LIMIT]...`.
//!
//! Each job prints its median in milliseconds and a count that the caller checks. Images and descriptors are on the
//! device beforehand and results stay there, except that `pipeline` starts from the host.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use lanner::{
    Algorithm, Array, ArrayView, Cascade, Color, CorrelateOptions, Detector, Device, DeviceOptions, Element,
    FindOptions, Finder, Homography, IntegralOptions, KnnOptions, MatchOptions, Method, OrbOptions, SurfOptions,
    TemplateOptions, convolve, find_homography, imread, integral, knn, match_features, match_images, match_template,
    radius_search, sift,
};
use ndarray::{Array2, ArrayD};
use ndarray_npy::{ReadableElement, read_npy};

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
    fn attempt<T: Element + ReadableElement>(device: &Device, path: &str) -> Result<Array> {
        let array: ArrayD<T> = read_npy(path)?;
        let (shape, values) = (array.shape(), array.as_slice().context("not in C order")?);
        let channels = shape.get(2).copied().unwrap_or(1);
        Ok(device.upload(ArrayView::strided(values, shape[1], shape[0], channels, shape[1] * channels)?)?)
    }
    attempt::<u8>(device, path).or_else(|_| attempt::<u16>(device, path)).or_else(|_| attempt::<f32>(device, path))
}

/// A name, or a tile such as `512x256`.
fn algorithm_of(text: &str) -> Result<Algorithm> {
    Ok(match text.split_once('x') {
        Some((width, height)) => Algorithm::Tiles([width.parse()?, height.parse()?]),
        None => text.parse()?,
    })
}

/// The place of the first score that is the least once multiplied by `sign`.
fn best_place(scores: &Array, sign: f32) -> Result<usize> {
    let scores = scores.values::<f32>()?;
    (0..scores.len()).min_by(|&a, &b| (sign * scores[a]).total_cmp(&(sign * scores[b]))).context("there is no score")
}

fn run(device: &Device, job: &str) -> Result<(f64, usize)> {
    Ok(match job.split(':').collect::<Vec<_>>()[..] {
        ["sift", image] => {
            let image = device.upload(&imread(image, Color::Gray)?)?;
            let (ms, features) = time(|| sift(device, &image, &Default::default()))?;
            (ms, features.len())
        }
        [kind @ ("orb" | "surf"), image] => {
            let detector = match kind {
                "orb" => Detector::Orb(OrbOptions { max_features: 5000, ..Default::default() }),
                _ => Detector::Surf(SurfOptions { hessian_threshold: 400.0, ..Default::default() }),
            };
            let image = device.upload(&imread(image, Color::Gray)?)?;
            let (ms, features) = time(|| detector.detect(device, &image))?;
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
        ["template", method, algorithm, image, template, ref mask @ ..] => {
            let (image, template) = (upload(device, image)?, upload(device, template)?);
            let mask = mask.first().map(|mask| upload(device, mask)).transpose()?;
            let options = TemplateOptions {
                method: method.parse()?,
                mask: mask.as_ref().map(Array::view),
                algorithm: algorithm_of(algorithm)?,
            };
            let (ms, scores) = time(|| match_template(device, &image, &template, &options))?;
            (ms, best_place(&scores, if options.method == Method::Sqdiff { 1.0 } else { -1.0 })?)
        }
        ["convolve", algorithm, image, kernel] => {
            let (image, kernel) = (upload(device, image)?, upload(device, kernel)?);
            let options = CorrelateOptions { algorithm: algorithm_of(algorithm)?, ..Default::default() };
            let (ms, sums) = time(|| convolve(device, &image, &kernel, &options))?;
            (ms, best_place(&sums, -1.0)?)
        }
        ["find", scene, template, ref ends @ ..] => {
            let (scene, template) = (device.upload(&imread(scene, Color::Gray)?)?, imread(template, Color::Gray)?);
            let ends = ends.iter().map(|end| end.parse()).collect::<Result<Vec<f64>, _>>()?;
            let &[angles, scales] = ends.as_chunks().0 else { bail!("{job} lacks its ranges") };
            let finder = Finder::new(&template, &FindOptions { angles, scales, ..Default::default() })?;
            let (ms, hits) = time(|| finder.find(device, &scene))?;
            (ms, hits.len())
        }
        ["detect", cascade, image] => {
            let (cascade, image) = (Cascade::new(cascade)?, device.upload(&imread(image, Color::Gray)?)?);
            let (ms, objects) = time(|| cascade.detect(device, &image, &Default::default()))?;
            (ms, objects.iter().map(|object| object.neighbors).sum())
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
    let open = |memory_limit| {
        anyhow::Ok(Device::with_options(device, &DeviceOptions { memory_limit, threads: Some(threads.parse()?) })?)
    };
    let device = open(None)?;
    for job in jobs {
        let (ms, count) = match job.split_once('@') {
            Some((job, limit)) => run(&open(Some(lanner::parse_bytes(limit)?))?, job)?,
            None => run(&device, job)?,
        };
        println!("{ms:.4} {count} {job}");
    }
    Ok(())
}
