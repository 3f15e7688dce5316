use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Context, Result, bail, ensure};
use image::ImageFormat;
use lanner::{Cascade, Color, DetectOptions, Detection, imread};
use rayon::prelude::*;
use serde_json::{Value, json};

use crate::draw;
use crate::flags::{Common, parse_size, progress_bar, with_progress};
use crate::output::{FORMAT_VERSION, check_spares_inputs, print};

#[derive(clap::Args)]
pub struct Arguments {
    /// Pictures, or folders of them.
    #[arg(required = true, value_name = "IMAGE")]
    images: Vec<PathBuf>,
    /// face, eye, or a file in either of OpenCV's XML formats.
    #[arg(long, default_value = "face")]
    cascade: PathBuf,
    /// The ratio of one searched size to the next.
    #[arg(long, value_name = "X", default_value_t = DetectOptions::default().scale_factor)]
    scale_factor: f64,
    /// An object needs more windows than this; 0 gives the windows ungrouped.
    #[arg(long, value_name = "N", default_value_t = DetectOptions::default().min_neighbors)]
    min_neighbors: usize,
    /// The least size to search.
    #[arg(long, value_name = "WxH", value_parser = parse_size)]
    min_size: Option<[usize; 2]>,
    /// The greatest size to search.
    #[arg(long, value_name = "WxH", value_parser = parse_size)]
    max_size: Option<[usize; 2]>,
    /// Keep only the largest object of each picture.
    #[arg(long)]
    largest_only: bool,
    /// The value of white, such as 4095 for 12-bit data [default: 255, 65535 or 1, by the file's depth].
    #[arg(long, value_name = "X")]
    white_level: Option<f32>,
    /// Draw the boxes into an image file, or for several pictures into a folder.
    #[arg(long, value_name = "OUT")]
    draw: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
}

pub fn run(arguments: &Arguments) -> Result<bool> {
    let Arguments { scale_factor, min_neighbors, min_size, max_size, largest_only, white_level, .. } = *arguments;
    let options = DetectOptions { scale_factor, min_neighbors, min_size, max_size, largest_only, white_level };
    let (common, paths) = (&arguments.common, arguments.images.iter().map(|path| pictures_in(path)));
    let paths = paths.collect::<Result<Vec<_>>>()?.concat();
    let (device, cascade) = common.open_device_while(|| Ok(Cascade::new(&arguments.cascade)?))?;
    // An empty batch checks the options, which would otherwise fail each picture.
    cascade.detect_batch(&device, &[], &options)?;
    let drawings = arguments.draw.as_deref().map(|target| drawings_of(arguments, &paths, target)).transpose()?;

    let objects_in = |index: usize| {
        let (path, image) = (&paths[index], imread(&paths[index], Color::Gray)?);
        let detect = |device: &_| cascade.detect(device, &image, &options);
        let objects = if paths.len() == 1 { with_progress(&device, detect) } else { detect(&device) };
        let objects = objects.with_context(|| path.display().to_string())?;
        if let Some(drawings) = &drawings {
            draw::boxes(&drawings[index], path, white_level, objects.iter().map(box_of))?;
        }
        anyhow::Ok(objects)
    };
    let outcomes: Vec<_> = if paths.len() == 1 {
        vec![Ok(objects_in(0)?)]
    } else {
        let (advance, threads) =
            (progress_bar(), rayon::ThreadPoolBuilder::new().num_threads(common.threads.unwrap_or(0)));
        let done = AtomicUsize::new(1);
        let count = |_: &_| advance("detect", done.fetch_add(1, Relaxed) as f64 / paths.len() as f64);
        threads
            .build()?
            .install(|| (0..paths.len()).into_par_iter().with_max_len(1).map(objects_in).inspect(count).collect())
    };

    if common.json {
        let images: Vec<_> = paths.iter().zip(&outcomes).map(|(path, outcome)| report_of(path, outcome)).collect();
        print(json!({ "format_version": FORMAT_VERSION, "device": device.name(), "images": images }))?;
    } else {
        for (path, objects) in paths.iter().zip(&outcomes) {
            for Detection { x, y, width, height, neighbors, confidence } in objects.iter().flatten() {
                print(format_args!("{}\t{x}\t{y}\t{width}\t{height}\t{neighbors}\t{confidence:.3}", path.display()))?;
            }
        }
    }
    let errors: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).collect();
    errors.iter().for_each(|error| eprintln!("lanner: {error:#}"));
    ensure!(errors.is_empty(), "{} of {} pictures failed", errors.len(), paths.len());
    Ok(outcomes.iter().flatten().any(|objects| !objects.is_empty()))
}

fn box_of(object: &Detection) -> [usize; 4] {
    [object.x, object.y, object.width, object.height]
}

fn report_of(path: &Path, outcome: &Result<Vec<Detection>>) -> Value {
    match outcome {
        Ok(objects) => json!({
            "path": path.to_string_lossy(),
            "boxes": objects.iter().map(box_of).collect::<Vec<_>>(),
            "neighbors": objects.iter().map(|object| object.neighbors).collect::<Vec<_>>(),
            "confidences": objects.iter().map(|object| object.confidence).collect::<Vec<_>>(),
        }),
        Err(error) => json!({ "path": path.to_string_lossy(), "error": format!("{error:#}") }),
    }
}

/// A file itself, or a folder's files that are named as pictures and are not hidden, in order.
fn pictures_in(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let entries = fs::read_dir(path).and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
    let entries = entries.with_context(|| format!("cannot read {}", path.display()))?;
    let visible = entries.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut pictures: Vec<_> =
        visible.map(fs::DirEntry::path).filter(|path| ImageFormat::from_path(path).is_ok() && !path.is_dir()).collect();
    ensure!(!pictures.is_empty(), "{} has no pictures; its subfolders are not searched", path.display());
    pictures.sort();
    Ok(pictures)
}

/// Where each picture is drawn. In a folder, which is made if need be, it keeps its name.
fn drawings_of(arguments: &Arguments, paths: &[PathBuf], target: &Path) -> Result<Vec<PathBuf>> {
    let is_folder = target.is_dir() || paths != arguments.images || paths.len() > 1;
    let named = |path: &PathBuf| {
        let name = target.join(path.file_name().unwrap_or_default());
        if ImageFormat::from_path(&name).is_ok() { name } else { name.with_added_extension("png") }
    };
    let drawings: Vec<PathBuf> = if is_folder { paths.iter().map(named).collect() } else { vec![target.into()] };
    let mut owners = HashMap::new();
    for (drawing, path) in drawings.iter().zip(paths) {
        if let Some(other) =
            owners.insert(drawing.to_string_lossy().to_lowercase(), path).filter(|&other| other != path)
        {
            bail!("{} and {} would both be drawn into {}", other.display(), path.display(), drawing.display());
        }
    }
    check_spares_inputs(&drawings, paths.iter().chain([&arguments.cascade]))?;
    if is_folder {
        fs::create_dir_all(target).with_context(|| format!("cannot make the folder {}", target.display()))?;
    }
    Ok(drawings)
}
