use std::path::PathBuf;

use anyhow::Result;
use lanner::{
    Array, Color, Homography, ImageMatchOptions, ImageMatches, MatchOptions, RansacOptions, imread, match_images,
};
use serde_json::json;

use crate::detectors::FeatureFlags;
use crate::draw;
use crate::flags::{Common, both, with_progress};
use crate::output::{FORMAT_VERSION, check_spares_inputs, print};

#[derive(clap::Args)]
pub struct Arguments {
    /// The photo to look for.
    a: PathBuf,
    /// The photo to look in.
    b: PathBuf,
    /// Keep a match if its distance is less than this times that of the second neighbour.
    #[arg(long, value_name = "X", default_value = "0.8")]
    ratio: f64,
    /// Keep a match only if each feature is the other's nearest.
    #[arg(long)]
    cross_check: bool,
    /// The largest error of an inlier, in pixels of the second photo.
    #[arg(long, value_name = "PIXELS", default_value_t = RansacOptions::default().threshold)]
    threshold: f64,
    /// The seed of the homography's samples.
    #[arg(long, value_name = "N", default_value_t = RansacOptions::default().seed)]
    seed: u32,
    /// Draw the result into an image file.
    #[arg(long, value_name = "OUT.png")]
    draw: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    features: FeatureFlags,
}

pub fn run(arguments: &Arguments) -> Result<bool> {
    let Arguments { ratio, cross_check, threshold, seed, .. } = *arguments;
    let (common, paths, detector) =
        (&arguments.common, [&*arguments.a, &*arguments.b], arguments.features.detector(None)?);
    check_spares_inputs(arguments.draw.as_deref(), paths)?;
    let (device, images) = common.open_device_while(|| {
        let (a, b) = both(|| imread(paths[0], Color::Gray), || imread(paths[1], Color::Gray));
        Ok([a?, b?])
    })?;

    let stages = ImageMatchOptions {
        detectors: [detector; 2],
        matching: MatchOptions { ratio: Some(ratio), cross_check, ..Default::default() },
        homography: RansacOptions { threshold, seed, ..Default::default() },
    };
    let ImageMatches { features: [a, b], matches, homography } =
        with_progress(&device, |device| match_images(device, &images[0], &images[1], &stages))?;

    if let Some(picture) = &arguments.draw {
        draw::matches(picture, paths, arguments.features.white_level, matches.points()?, homography.as_ref())?;
    }
    let inliers = homography.iter().flat_map(|homography| &homography.inliers).filter(|&&is_inlier| is_inlier).count();
    if common.json {
        let points = matches.points()?;
        print(json!({
            "format_version": FORMAT_VERSION,
            "device": device.name(),
            "features": [a.len(), b.len()],
            "matches": matches.len(),
            "inliers": inliers,
            "homography": homography.as_ref().map(|homography| homography.matrix),
            "corners": homography.as_ref().map(|homography| corners(homography, &images[0])),
            "src": points.iter().map(|pair| pair[0]).collect::<Vec<_>>(),
            "dst": points.iter().map(|pair| pair[1]).collect::<Vec<_>>(),
            "is_inlier": homography.as_ref().map_or_else(|| vec![false; points.len()], |homography| homography.inliers.clone()),
        }))?;
    } else {
        print(format_args!(
            "device      {}\nfeatures    {} and {}\nmatches     {}",
            device.name(),
            a.len(),
            b.len(),
            matches.len()
        ))?;
        if let Some(homography) = &homography {
            let corners = corners(homography, &images[0]).map(|[x, y]| format!("({x:.1}, {y:.1})"));
            let rows = homography.matrix.map(|row| row.map(|entry| format!("{entry:15.9}")).join(" "));
            print(format_args!(
                "inliers     {inliers}\ncorners     {}\nhomography\n{}",
                corners.join(" "),
                rows.join("\n")
            ))?;
        } else {
            print("homography  none: no model has more support than chance")?;
        }
    }
    Ok(homography.is_some())
}

/// Where the centres of the image's corner pixels go, clockwise from the top left.
fn corners(homography: &Homography, image: &Array) -> [[f64; 2]; 4] {
    let (right, bottom) = (image.view().width() as f64 - 1.0, image.view().height() as f64 - 1.0);
    [[0.0, 0.0], [right, 0.0], [right, bottom], [0.0, bottom]].map(|corner| homography.transform(corner))
}
