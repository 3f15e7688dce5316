//! Images and maps of numbers, to and from files.

use std::path::Path;

use anyhow::Result;
use lanner::{Array, Color, imread};
use ndarray::ArrayViewD;
use ndarray_npy::WritableElement;
use serde_json::json;

use crate::npy;
use crate::output::{FORMAT_VERSION, print, write_archive};

/// Reads a picture, or a NumPy file whose array is taken as it is.
pub fn read(path: &Path, keeps_color: bool) -> Result<Array> {
    read_as(path, if keeps_color { Color::Rgb } else { Color::Gray })
}

pub fn read_as(path: &Path, color: Color) -> Result<Array> {
    if npy::is_numpy(path) { npy::read_image(path, "values") } else { Ok(imread(path, color)?) }
}

/// Rows, columns and, if there are several, channels.
pub fn save<T: WritableElement>(path: &Path, shape: [usize; 3], values: &[T]) -> Result<()> {
    let values = ArrayViewD::from_shape(&shape[..2 + usize::from(shape[2] > 1)], values)?;
    write_archive(path, |archive| Ok(archive.add_array("values", &values)?))
}

pub fn save_floats(path: &Path, map: &Array) -> Result<()> {
    save(path, shape_of(map), map.values::<f32>()?)
}

pub fn shape_of(map: &Array) -> [usize; 3] {
    [map.view().height(), map.view().width(), map.view().channels()]
}

pub fn print_shape(device: &str, [height, width, channels]: [usize; 3], as_json: bool) -> Result<()> {
    if as_json {
        return print(json!({
            "format_version": FORMAT_VERSION,
            "device": device,
            "width": width,
            "height": height,
            "channels": channels,
        }));
    }
    print(format_args!("device    {device}\nsize      {width}x{height}\nchannels  {channels}"))
}
