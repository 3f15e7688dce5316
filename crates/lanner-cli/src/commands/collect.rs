use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use lanner_collect::{Options, Pairing, Progress, Settings, Skipped, Summary, collect};
use serde_json::json;

use crate::flags::Common;
use crate::output::{FORMAT_VERSION, print};

#[derive(clap::Args)]
#[command(after_help = "All GPUs work, unless --device names some, as in cuda:0,cuda:2.\n\
    Exit status: 0 some pairs are verified, 1 none is, 2 error or a file was skipped.")]
pub struct Arguments {
    /// The photos, in it and below it.
    folder: PathBuf,
    /// The database to make, or to go on with.
    #[arg(long, value_name = "FILE.db")]
    colmap: PathBuf,
    /// Match each photo only with this many that follow it by name [default: with all].
    #[arg(long, value_name = "N")]
    window: Option<usize>,
    /// Match only the pairs in this file, which has two names on each line.
    #[arg(long, value_name = "FILE", conflicts_with = "window")]
    pairs: Option<PathBuf>,
    /// The most features of a photo.
    #[arg(long, value_name = "N", default_value_t = Settings::default().max_features)]
    max_features: usize,
    /// Shrink a photo with a longer side to this before its features are found.
    #[arg(long, value_name = "PIXELS", default_value_t = Settings::default().max_size)]
    max_size: usize,
    /// Keep a match if its distance is less than this times that of the second neighbour.
    #[arg(long, value_name = "X", default_value_t = Settings::default().ratio)]
    ratio: f64,
    /// The largest error of a verified match.
    #[arg(long, value_name = "PIXELS", default_value_t = Settings::default().threshold)]
    threshold: f64,
    /// All photos of one size are from one camera, whatever their EXIF data say.
    #[arg(long)]
    single_camera: bool,
    #[command(flatten)]
    common: Common,
}

fn progress_bars() -> impl Fn(Progress) -> ControlFlow<()> {
    let style =
        ProgressStyle::with_template("{msg:7} {wide_bar} {pos:>9}/{len:9} {eta:>4}").expect("the template is valid");
    let all = MultiProgress::new();
    let bars = ["photos", "pairs"].map(|name| {
        all.add(
            ProgressBar::no_length().with_style(style.clone()).with_message(name).with_finish(ProgressFinish::AndClear),
        )
    });
    move |progress| {
        for (bar, [done, all]) in bars.iter().zip([progress.photos, progress.pairs]) {
            bar.set_length(all as u64);
            bar.set_position(done as u64);
        }
        ControlFlow::Continue(())
    }
}

pub fn run(arguments: &Arguments) -> Result<bool> {
    let Arguments { window, max_features, max_size, ratio, threshold, single_camera, .. } = *arguments;
    let pairing = arguments.pairs.clone().map(Pairing::List).or(window.map(Pairing::Window)).unwrap_or_default();
    let options = Options { pairing, settings: Settings { max_features, max_size, ratio, threshold, single_camera } };
    let devices = arguments.common.open_all_devices()?;
    let Summary { photos, new_photos, pairs, new_pairs, verified_pairs, skipped } =
        collect(&devices, &arguments.folder, &arguments.colmap, &options, progress_bars())?;

    let devices: Vec<_> = devices.iter().map(lanner::Device::name).collect();
    if arguments.common.json {
        print(json!({
            "format_version": FORMAT_VERSION,
            "devices": devices,
            "photos": photos,
            "new_photos": new_photos,
            "pairs": pairs,
            "new_pairs": new_pairs,
            "verified_pairs": verified_pairs,
            "skipped": Vec::from_iter(skipped.iter().map(|file| json!({ "name": file.name, "reason": file.reason }))),
        }))?;
    } else {
        print(format_args!(
            "devices     {}\nphotos      {photos} ({new_photos} new)\npairs       {pairs} ({new_pairs} new)\nverified    {verified_pairs}",
            devices.join(", ")
        ))?;
    }
    skipped.iter().for_each(|Skipped { name, reason }| eprintln!("lanner: skipped {name}: {reason}"));
    ensure!(skipped.is_empty(), "{} of the files could not be read; the others are in the database", skipped.len());
    Ok(verified_pairs > 0)
}
