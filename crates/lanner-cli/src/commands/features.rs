use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use lanner::{Color, ElementType, Features, Keypoint, imread};
use ndarray::{Array1, Array2, ArrayView1, ArrayView2};
use serde_json::json;

use crate::detectors::FeatureFlags;
use crate::flags::{Common, with_progress};
use crate::output::{FORMAT_VERSION, check_spares_inputs, print, write_archive};
use crate::{draw, npy};

#[derive(clap::Args)]
pub struct Arguments {
    /// The image.
    image: PathBuf,
    /// Save the keypoints and descriptors as a NumPy archive.
    #[arg(short, long, value_name = "FILE.npz")]
    output: Option<PathBuf>,
    /// An image of the same size; features where it is black are dropped.
    #[arg(long, value_name = "IMAGE")]
    mask: Option<PathBuf>,
    /// Describe these instead of detecting: a .npy file of x, y, size and angle, or an archive as -o writes.
    #[arg(long, value_name = "FILE", conflicts_with_all = ["mask", "max_features"])]
    keypoints: Option<PathBuf>,
    /// Draw the result into an image file.
    #[arg(long, value_name = "OUT.png")]
    draw: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    features: FeatureFlags,
}

pub fn run(
    Arguments { image: path, output, mask, keypoints: given, draw: picture, common, features: flags }: &Arguments,
) -> Result<bool> {
    check_spares_inputs(
        output.iter().chain(picture),
        [Some(&**path), mask.as_deref(), given.as_deref()].iter().flatten(),
    )?;
    let read = |path| imread(path, Color::Gray);
    let (device, (image, mask, given)) = common.open_device_while(|| {
        Ok((read(path)?, mask.as_ref().map(read).transpose()?, given.as_deref().map(read_keypoints).transpose()?))
    })?;
    let detector = flags.detector(mask.as_ref().map(Into::into))?;
    let features = with_progress(&device, |device| match &given {
        Some(keypoints) => detector.describe(device, &image, keypoints),
        None => detector.detect(device, &image),
    })?;

    let keypoints = features.keypoints()?;
    if let Some(output) = output {
        save(output, &features)?;
    }
    if let Some(picture) = picture {
        draw::keypoints(picture, path, flags.white_level, keypoints)?;
    }
    if common.json {
        let column = |value: fn(&Keypoint) -> f32| keypoints.iter().map(value).collect::<Vec<_>>();
        print(json!({
            "format_version": FORMAT_VERSION,
            "device": device.name(),
            "width": image.view().width(),
            "height": image.view().height(),
            "features": features.len(),
            "points": keypoints.iter().map(|keypoint| [keypoint.x, keypoint.y]).collect::<Vec<_>>(),
            "sizes": column(|keypoint| keypoint.size),
            "angles": column(|keypoint| keypoint.angle),
            "responses": column(|keypoint| keypoint.response),
        }))?;
    } else {
        print(format_args!("device    {}\nfeatures  {}", device.name(), features.len()))?;
    }
    Ok(!features.is_empty())
}

fn read_keypoints(path: &Path) -> Result<Vec<Keypoint>> {
    let (rows, name) = (npy::read(path, "points")?.into_floats(), path.display());
    let keypoint = |row: ArrayView1<f32>, [size, angle, response]: [f32; 3]| Keypoint {
        x: row[0],
        y: row[1],
        size,
        angle,
        response,
    };
    if rows.ncols() == 4 {
        return Ok(rows.outer_iter().map(|row| keypoint(row, [row[2], row[3], 0.0])).collect());
    }
    ensure!(
        rows.ncols() == 2 && npy::is_archive(path),
        "{name} has {} columns, but must have x, y, size and angle",
        rows.ncols()
    );
    let read = |list| {
        let values = npy::read_list(path, list)?.into_floats();
        ensure!(values.len() == rows.nrows(), "{name} has {} points but {} {list}", rows.nrows(), values.len());
        Ok(values)
    };
    let lists = [read("sizes")?, read("angles")?, read("responses")?];
    Ok(rows
        .outer_iter()
        .enumerate()
        .map(|(index, row)| keypoint(row, lists.each_ref().map(|list| list[(index, 0)])))
        .collect())
}

fn save(path: &Path, features: &Features) -> Result<()> {
    let (keypoints, descriptors) = (features.keypoints()?, features.descriptors());
    let column = |value: fn(&Keypoint) -> f32| Array1::from_iter(keypoints.iter().map(value));
    write_archive(path, |archive| {
        archive.add_array(
            "points",
            &Array2::from(keypoints.iter().map(|keypoint| [keypoint.x, keypoint.y]).collect::<Vec<_>>()),
        )?;
        archive.add_array("sizes", &column(|keypoint| keypoint.size))?;
        archive.add_array("angles", &column(|keypoint| keypoint.angle))?;
        archive.add_array("responses", &column(|keypoint| keypoint.response))?;
        let shape = (keypoints.len(), descriptors.view().width());
        match descriptors.view().element_type() {
            ElementType::U8 => {
                archive.add_array("descriptors", &ArrayView2::from_shape(shape, descriptors.values::<u8>()?)?)
            }
            _ => archive.add_array("descriptors", &ArrayView2::from_shape(shape, descriptors.values::<f32>()?)?),
        }?;
        archive.add_array("metric", &ArrayView1::from(features.metric().to_string().as_bytes()))?;
        if let Some(signs) = features.laplacians() {
            archive.add_array("laplacians", &ArrayView1::from(signs))?;
        }
        Ok(())
    })
}
