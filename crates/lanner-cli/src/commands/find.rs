use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use lanner::{Color, FindOptions, Finder, Hit, find_many};
use serde_json::{Value, json};

use crate::flags::{Common, both, with_progress};
use crate::output::{FORMAT_VERSION, check_spares_inputs, print};
use crate::{draw, images};

#[derive(clap::Args)]
pub struct Arguments {
    /// The picture or NumPy file to look in.
    scene: PathBuf,
    /// The pictures or NumPy files to look for. Transparent pixels are left out.
    #[arg(required = true, value_name = "TEMPLATE")]
    templates: Vec<PathBuf>,
    /// Degrees, clockwise on screen; -180:180 is all.
    #[arg(long, value_name = "LO:HI", default_value = "0:0", value_parser = parse_range, allow_hyphen_values = true)]
    angles: [f64; 2],
    /// The least and the greatest size, over the template's.
    #[arg(long, value_name = "LO:HI", default_value = "1:1", value_parser = parse_range, allow_hyphen_values = true)]
    scales: [f64; 2],
    /// The least score of a hit, from 0 to 1.
    #[arg(long, value_name = "X", default_value_t = FindOptions::default().min_score)]
    min_score: f32,
    /// Give only so many hits of each template, the best.
    #[arg(long, value_name = "N")]
    max_hits: Option<usize>,
    /// The share of its area that a hit may have in common with a better one.
    #[arg(long, value_name = "X", default_value_t = FindOptions::default().max_overlap)]
    max_overlap: f64,
    /// Of the template's size. Black pixels are left out.
    #[arg(long, value_name = "FILE")]
    mask: Option<PathBuf>,
    /// Draw the outlines and scores into an image file.
    #[arg(long, value_name = "OUT.png")]
    draw: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
}

/// Reads the ends of a range, or one number for both.
fn parse_range(text: &str) -> Result<[f64; 2]> {
    let text = text.replace('−', "-");
    let (low, high) = text.split_once(':').unwrap_or((&text, &text));
    let end = |end: &str| end.trim().parse().context("write it like -30:30 or 0.8:1.25, or as one number");
    Ok([end(low)?, end(high)?])
}

fn finders_of(arguments: &Arguments) -> Result<Vec<Finder>> {
    let Arguments { angles, scales, min_score, max_hits, max_overlap, ref templates, ref mask, .. } = *arguments;
    ensure!(mask.is_none() || templates.len() == 1, "--mask is for one template; give several their own transparency");
    let mask = mask.as_deref().map(|mask| images::read(mask, false)).transpose()?;
    let options = FindOptions { min_score, max_hits, max_overlap, angles, scales, mask: mask.as_ref().map(Into::into) };
    let finder = |path: &PathBuf| {
        Finder::new(&images::read_as(path, Color::Rgba)?, &options)
            .with_context(|| format!("cannot find {}", path.display()))
    };
    templates.iter().map(finder).collect()
}

pub fn run(arguments: &Arguments) -> Result<bool> {
    let Arguments { scene: path, templates, mask, draw: picture, common, .. } = arguments;
    check_spares_inputs(picture, templates.iter().chain(mask).chain([path]))?;
    let (device, (finders, scene)) = common.open_device_while(|| {
        let (finders, scene) = both(|| finders_of(arguments), || images::read(path, false));
        Ok((finders?, scene?))
    })?;
    let found = with_progress(&device, |device| find_many(device, &scene, &Vec::from_iter(&finders)))?;
    if let Some(picture) = picture {
        draw::hits(picture, path, &found)?;
    }
    let named = templates.iter().zip(&found);
    if common.json {
        let report = |(path, hits): (&PathBuf, &Vec<Hit>)| json!({ "path": path.to_string_lossy(), "hits": hits.iter().map(report_of).collect::<Vec<_>>() });
        let templates: Vec<_> = named.map(report).collect();
        print(json!({ "format_version": FORMAT_VERSION, "device": device.name(), "templates": templates }))?;
    } else {
        for (path, hits) in named {
            for Hit { x, y, angle, scale, score, .. } in hits {
                print(format_args!("{}\t{x:.2}\t{y:.2}\t{angle:.2}\t{scale:.4}\t{score:.4}", path.display()))?;
            }
        }
    }
    Ok(found.iter().any(|hits| !hits.is_empty()))
}

fn report_of(Hit { x, y, angle, scale, score, corners }: &Hit) -> Value {
    json!({ "x": x, "y": y, "angle": angle, "scale": scale, "score": score, "corners": corners })
}
