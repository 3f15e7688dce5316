//! The `lanner` command, as a library so that the Python package can install it too.

mod commands {
    pub mod collect;
    pub mod detect;
    pub mod devices;
    pub mod features;
    pub mod filter;
    pub mod find;
    pub mod integral;
    pub mod knn;
    pub mod matching;
    pub mod template;
}
mod detectors;
mod draw;
mod flags;
mod images;
mod npy;
mod output;

use std::ffi::OsString;

use clap::{CommandFactory, Parser};

pub use self::output::replace_file;

/// Finds things in images, on the GPU and the CPU.
#[derive(Parser)]
#[command(
    name = "lanner",
    bin_name = "lanner",
    version,
    after_help = "Exit status: 0 found, 1 nothing found, 2 error."
)]
enum Command {
    /// Matches two photos and finds the homography from the first to the second.
    Match(commands::matching::Arguments),
    /// Detects and describes the features of an image.
    Features(commands::features::Arguments),
    /// Matches a folder of photos into a database that COLMAP opens.
    Collect(commands::collect::Arguments),
    /// Finds the nearest neighbours of descriptors, exactly.
    Knn(commands::knn::Arguments),
    /// Finds faces, eyes or other objects with a cascade.
    Detect(commands::detect::Arguments),
    /// Finds every instance of a template, at any angle and scale.
    Find(commands::find::Arguments),
    /// Scores a template at each place in a scene, and gives the best.
    Template(commands::template::Arguments),
    /// Slides a kernel over an image and sums the products.
    Correlate(commands::filter::Arguments),
    /// As correlate, with the kernel turned by 180 degrees.
    Convolve(commands::filter::Arguments),
    /// Makes an integral image.
    Integral(commands::integral::Arguments),
    /// Lists the devices that work can run on.
    Devices(commands::devices::Arguments),
    /// Prints the script with which a shell completes this command.
    Completions { shell: clap_complete::Shell },
}

/// Runs the command line, whose first item is the program's name, and gives the exit status.
pub fn run(command_line: impl IntoIterator<Item = OsString>) -> u8 {
    let found = match Command::try_parse_from(command_line) {
        Ok(Command::Match(arguments)) => commands::matching::run(&arguments),
        Ok(Command::Features(arguments)) => commands::features::run(&arguments),
        Ok(Command::Collect(arguments)) => commands::collect::run(&arguments),
        Ok(Command::Knn(arguments)) => commands::knn::run(&arguments),
        Ok(Command::Detect(arguments)) => commands::detect::run(&arguments),
        Ok(Command::Find(arguments)) => commands::find::run(&arguments),
        Ok(Command::Template(arguments)) => commands::template::run(&arguments),
        Ok(Command::Correlate(arguments)) => commands::filter::run(&arguments, false),
        Ok(Command::Convolve(arguments)) => commands::filter::run(&arguments, true),
        Ok(Command::Integral(arguments)) => commands::integral::run(&arguments),
        Ok(Command::Devices(arguments)) => commands::devices::run(&arguments),
        Ok(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "lanner", &mut script);
            output::print(String::from_utf8_lossy(&script)).map(|()| true)
        }
        Err(usage) => return if usage.print().is_err() || usage.use_stderr() { 2 } else { 0 },
    };
    match found {
        Ok(found) => u8::from(!found),
        Err(error) => {
            eprintln!("lanner: {error:#}");
            2
        }
    }
}
