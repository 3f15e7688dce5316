use std::path::PathBuf;

use anyhow::Result;
use lanner::{IntegralKind, IntegralOptions, SumType, integral};

use crate::flags::{Common, with_progress};
use crate::images;
use crate::output::check_spares_inputs;

#[derive(clap::Args)]
pub struct Arguments {
    /// A picture or a NumPy file.
    image: PathBuf,
    /// Save the sums as a NumPy archive.
    #[arg(short, long, value_name = "FILE.npz")]
    output: PathBuf,
    /// sums, squares or tilted.
    #[arg(long, default_value = "sums")]
    kind: IntegralKind,
    /// Keep only the low 32 bits.
    #[arg(long)]
    wrap: bool,
    /// Read a picture as RGB, not gray.
    #[arg(long)]
    color: bool,
    #[command(flatten)]
    common: Common,
}

pub fn run(&Arguments { ref image, ref output, kind, wrap, color, ref common }: &Arguments) -> Result<bool> {
    check_spares_inputs(Some(output), [image])?;
    let (device, image) = common.open_device_while(|| images::read(image, color))?;
    let sums = with_progress(&device, |device| integral(device, &image, &IntegralOptions { kind, wrap }))?;
    match sums.sum_type() {
        SumType::U32 => images::save(output, sums.shape(), sums.values::<u32>()?),
        SumType::I64 => images::save(output, sums.shape(), sums.values::<i64>()?),
        SumType::F64 => images::save(output, sums.shape(), sums.values::<f64>()?),
    }?;
    images::print_shape(device.name(), sums.shape(), common.json).map(|()| true)
}
