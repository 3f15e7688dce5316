use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::error::invalid;

/// Which pairs are matched.
#[derive(Clone, Debug, Default)]
pub enum Pairing {
    /// Each photo with every other.
    #[default]
    All,
    /// Each photo with so many that follow it, in the order of their names.
    Window(usize),
    /// Those in a text file, with two names on each line.
    List(PathBuf),
}

/// What the content of a database depends on. It keeps them, and refuses a run with others. The defaults follow COLMAP.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Settings {
    /// The most features of a photo. The default, 14,000, is about what COLMAP keeps with its limit of 8192.
    pub max_features: usize,
    /// A photo with a longer side is shrunk to this before its features are found. The default is 3200.
    pub max_size: usize,
    /// Of the ratio test. The default is 0.8.
    pub ratio: f64,
    /// The largest error of a verified match, in pixels. The default is 4.
    pub threshold: f64,
    /// Whether all photos of one size are from one camera, whatever their EXIF data say.
    pub single_camera: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self { max_features: 14_000, max_size: 3200, ratio: 0.8, threshold: 4.0, single_camera: false }
    }
}

impl Settings {
    /// Each one's name and value, and the values that it may have.
    pub(crate) fn table(&self) -> [(&'static str, f64, [f64; 2]); 5] {
        [
            ("max_features", self.max_features as f64, [1.0, 1e6]),
            ("max_size", self.max_size as f64, [16.0, 1e6]),
            ("ratio", self.ratio, [0.01, 1.0]),
            ("threshold", self.threshold, [0.01, 1000.0]),
            ("single_camera", f64::from(u8::from(self.single_camera)), [0.0, 1.0]),
        ]
    }
}

/// Options of [`collect`](crate::collect).
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// It may differ from run to run.
    pub pairing: Pairing,
    /// They must be the same in every run on a database.
    pub settings: Settings,
}

impl Options {
    pub(crate) fn check(&self) -> Result<()> {
        for (name, value, [least, most]) in self.settings.table() {
            if !(least..=most).contains(&value) {
                return invalid(format!("{name} is {value}, but must be {least} to {most}"));
            }
        }
        match self.pairing {
            Pairing::Window(0) => invalid("window is 0, but must be at least 1".into()),
            _ => Ok(()),
        }
    }
}
