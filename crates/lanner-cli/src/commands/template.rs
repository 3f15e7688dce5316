use std::path::PathBuf;

use anyhow::Result;
use lanner::{Location, Method, Template, TemplateOptions};
use serde_json::json;

use crate::flags::{AlgorithmFlags, Common, with_progress};
use crate::output::{FORMAT_VERSION, check_spares_inputs, print};
use crate::{draw, images};

#[derive(clap::Args)]
pub struct Arguments {
    /// The picture or NumPy file to look in.
    scene: PathBuf,
    /// The picture or NumPy file to look for.
    template: PathBuf,
    /// sqdiff, ccorr or ccoeff, each also with _normed.
    #[arg(long, default_value = "ccoeff_normed")]
    method: Method,
    /// Of the template's size. Black pixels are left out; floats are weights.
    #[arg(long, value_name = "FILE")]
    mask: Option<PathBuf>,
    /// Save all scores as a NumPy archive.
    #[arg(short, long, value_name = "FILE.npz")]
    output: Option<PathBuf>,
    /// Draw the best place into an image file.
    #[arg(long, value_name = "OUT.png")]
    draw: Option<PathBuf>,
    /// Read pictures as RGB, not gray.
    #[arg(long)]
    color: bool,
    #[command(flatten)]
    algorithm: AlgorithmFlags,
    #[command(flatten)]
    common: Common,
}

pub fn run(
    Arguments { scene: path, template, method, mask, output, draw: picture, color, algorithm, common }: &Arguments,
) -> Result<bool> {
    check_spares_inputs(
        output.iter().chain(picture),
        [Some(&**path), Some(template), mask.as_deref()].iter().flatten(),
    )?;
    let (device, (scene, part, mask)) = common.open_device_while(|| {
        let mask = mask.as_deref().map(|mask| images::read(mask, false)).transpose()?;
        Ok((images::read(path, *color)?, images::read(template, *color)?, mask))
    })?;
    let options =
        TemplateOptions { method: *method, mask: mask.as_ref().map(Into::into), algorithm: algorithm.chosen() };
    let (template, width, height) = (Template::new(&part, &options)?, part.view().width(), part.view().height());

    let Location { x, y, score } = with_progress(&device, |device| template.best(device, &scene))?;
    if let Some(output) = output {
        images::save_floats(output, &with_progress(&device, |device| template.scores(device, &scene))?)?;
    }
    if let Some(picture) = picture {
        draw::boxes(picture, path, None, [[x, y, width, height]])?;
    }
    if common.json {
        print(json!({
            "format_version": FORMAT_VERSION,
            "device": device.name(),
            "x": x,
            "y": y,
            "width": width,
            "height": height,
            "score": score,
        }))?;
    } else {
        print(format_args!("device  {}\nbest    ({x}, {y})\nscore   {score}", device.name()))?;
    }
    Ok(true)
}
