//! Flags that several subcommands share.

use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use lanner::{Algorithm, Device, DeviceOptions};

#[derive(Args)]
pub struct Common {
    /// auto, cpu, cuda[:N] or wgpu[:N].
    #[arg(long, default_value = "auto")]
    device: String,
    /// The most memory to use on the device, such as 256MB.
    #[arg(long, value_name = "SIZE", value_parser = lanner::parse_bytes)]
    memory_limit: Option<usize>,
    /// CPU threads to use [default: all].
    #[arg(long, value_name = "N")]
    pub threads: Option<usize>,
    /// Print the result as JSON.
    #[arg(long)]
    pub json: bool,
}

impl Common {
    fn device_options(&self) -> DeviceOptions {
        DeviceOptions { memory_limit: self.memory_limit, threads: self.threads }
    }

    pub fn open_all_devices(&self) -> Result<Vec<Device>> {
        Ok(lanner_collect::open_devices(&self.device, &self.device_options())?)
    }

    /// Opens the device while `read` loads the inputs.
    pub fn open_device_while<T: Send>(&self, read: impl FnOnce() -> Result<T> + Send) -> Result<(Device, T)> {
        let (inputs, device) = both(read, || Device::with_options(&self.device, &self.device_options()));
        let inputs = inputs?;
        Ok((device?, inputs))
    }
}

/// Runs two things at once.
pub fn both<A: Send, B>(one: impl FnOnce() -> A + Send, other: impl FnOnce() -> B) -> (A, B) {
    std::thread::scope(|scope| {
        let (thread, other) = (scope.spawn(one), other());
        (thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), other)
    })
}

/// Takes an operation and the share of it that is done. The bar shows on a terminal if the work is slow, and is cleared
/// when this is dropped.
pub fn progress_bar() -> impl Fn(&'static str, f64) {
    const STEPS: u64 = 1000;
    let style = ProgressStyle::with_template("{msg:10} {wide_bar} {percent:>3}% {eta}").expect("the template is valid");
    let bar = ProgressBar::new(STEPS).with_style(style).with_finish(ProgressFinish::AndClear);
    move |operation, share| {
        if bar.elapsed() > Duration::from_millis(250) {
            bar.set_message(operation);
            bar.set_position((share * STEPS as f64) as u64);
        }
    }
}

/// Runs one call with a progress bar.
pub fn with_progress<T>(device: &Device, call: impl FnOnce(&Device) -> lanner::Result<T>) -> lanner::Result<T> {
    let show = progress_bar();
    call(&device.with_monitor(move |progress| {
        show(progress.operation, progress.fraction);
        ControlFlow::Continue(())
    }))
}

#[derive(Args)]
pub struct AlgorithmFlags {
    /// auto, direct or fft.
    #[arg(long, default_value = "auto")]
    algorithm: Algorithm,
    /// Use the FFT, in tiles of this size.
    #[arg(long, value_name = "WxH", value_parser = parse_size, conflicts_with = "algorithm")]
    tile: Option<[usize; 2]>,
}

impl AlgorithmFlags {
    pub fn chosen(&self) -> Algorithm {
        self.tile.map_or(self.algorithm, Algorithm::Tiles)
    }
}

/// Reads a width and a height, or one side for both.
pub fn parse_size(text: &str) -> Result<[usize; 2]> {
    let (width, height) = text.split_once(['x', 'X', '×', ',']).unwrap_or((text, text));
    let side = |side: &str| side.trim().parse().context("write it like 64x48, or 64 for a square");
    Ok([side(width)?, side(height)?])
}
