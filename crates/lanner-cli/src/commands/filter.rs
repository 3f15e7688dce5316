//! `correlate` and `convolve`.

use std::path::PathBuf;

use anyhow::Result;
use lanner::{CorrelateOptions, Mode, convolve, correlate};

use crate::flags::{AlgorithmFlags, Common, with_progress};
use crate::images;
use crate::output::check_spares_inputs;

#[derive(clap::Args)]
pub struct Arguments {
    /// A picture or a NumPy file.
    image: PathBuf,
    /// A NumPy file, or a picture whose gray levels are the weights.
    kernel: PathBuf,
    /// Save the sums as a NumPy archive.
    #[arg(short, long, value_name = "FILE.npz")]
    output: PathBuf,
    /// valid, same or full, as in SciPy.
    #[arg(long, default_value = "valid")]
    mode: Mode,
    /// Read the image as RGB, not gray.
    #[arg(long)]
    color: bool,
    #[command(flatten)]
    algorithm: AlgorithmFlags,
    #[command(flatten)]
    common: Common,
}

pub fn run(
    Arguments { image, kernel, output, mode, color, algorithm, common }: &Arguments,
    is_turned: bool,
) -> Result<bool> {
    check_spares_inputs(Some(output), [image, kernel])?;
    let (device, [image, kernel]) =
        common.open_device_while(|| Ok([images::read(image, *color)?, images::read(kernel, false)?]))?;
    let options = CorrelateOptions { mode: *mode, algorithm: algorithm.chosen() };
    let filter = if is_turned { convolve } else { correlate };
    let sums = with_progress(&device, |device| filter(device, &image, &kernel, &options))?;
    images::save_floats(output, &sums)?;
    images::print_shape(device.name(), images::shape_of(&sums), common.json).map(|()| true)
}
