//! The flags that choose a detector and its options. One that is left out has the detector's default.

use std::mem::take;

use anyhow::{Result, bail, ensure};
use clap::{Args, ValueEnum};
use lanner::{ArrayView, Detector, OrbOptions, OrbScore, SiftOptions, SurfOptions};

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Kind {
    Sift,
    Orb,
    Surf,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Feature options")]
pub struct FeatureFlags {
    /// The kind of features.
    #[arg(long, value_enum, default_value = "sift", ignore_case = true)]
    features: Kind,
    /// Keep only the N strongest features of an image [default: 500 for orb, else all].
    #[arg(long, value_name = "N")]
    max_features: Option<usize>,
    /// Choose those evenly over the image.
    #[arg(long)]
    spread: bool,
    /// The value of white, such as 4095 for 12-bit data [default: 255, 65535 or 1, by the file's depth].
    #[arg(long, value_name = "X")]
    pub white_level: Option<f32>,
    /// sift, surf: scales searched in each octave [default: 3].
    #[arg(long, value_name = "N")]
    layers: Option<usize>,
    /// sift: the greatest ratio of curvatures [default: 10]. orb: the border without features [default: 31].
    #[arg(long, value_name = "X")]
    edge_threshold: Option<f32>,
    /// sift: the least contrast; lower finds more features [default: 0.04].
    #[arg(long, value_name = "X")]
    contrast_threshold: Option<f32>,
    /// sift: the blur of each octave's first plane [default: 1.6].
    #[arg(long, value_name = "X")]
    sigma: Option<f32>,
    /// sift: use RootSIFT descriptors.
    #[arg(long)]
    root: bool,
    /// sift: drop extrema whose refinement does not settle, as OpenCV does.
    #[arg(long)]
    drop_unsettled: bool,
    /// orb: the ratio of one level's size to the next [default: 1.2].
    #[arg(long, value_name = "X")]
    scale_factor: Option<f32>,
    /// orb: levels of the pyramid [default: 8].
    #[arg(long, value_name = "N")]
    levels: Option<usize>,
    /// orb: the level that is the image itself [default: 0].
    #[arg(long, value_name = "N")]
    first_level: Option<usize>,
    /// orb: pixels in each comparison [default: 2].
    #[arg(long, value_name = "N")]
    wta_k: Option<usize>,
    /// orb: harris or fast [default: harris].
    #[arg(long)]
    score: Option<OrbScore>,
    /// orb: the side of the pattern [default: 31].
    #[arg(long, value_name = "N")]
    patch_size: Option<usize>,
    /// orb: the least contrast of a corner, in grey levels [default: 20].
    #[arg(long, value_name = "N")]
    fast_threshold: Option<u8>,
    /// surf: the least determinant; lower finds more features [default: 100].
    #[arg(long, value_name = "X")]
    hessian_threshold: Option<f32>,
    /// surf: octaves [default: 4].
    #[arg(long, value_name = "N")]
    octaves: Option<usize>,
    /// surf: give 128 values in place of 64.
    #[arg(long)]
    extended: bool,
    /// surf: find no angles.
    #[arg(long)]
    upright: bool,
}

impl FeatureFlags {
    /// Refuses a flag that the detector would ignore.
    pub fn detector<'a>(&self, mask: Option<ArrayView<'a>>) -> Result<Detector<'a>> {
        let (mut left, &Self { max_features, spread, white_level, .. }) = (self.clone(), self);
        // Moves each of these flags that was given into the options.
        macro_rules! with {
            ($options:expr; $($name:ident),*) => {{
                let mut options = $options;
                $(options.$name = left.$name.take().unwrap_or(options.$name);)*
                options
            }};
        }
        let detector = match self.features {
            Kind::Sift => {
                let (root, keep_unsettled) = (take(&mut left.root), !take(&mut left.drop_unsettled));
                let options =
                    SiftOptions { max_features, mask, spread, white_level, root, keep_unsettled, ..Default::default() };
                Detector::Sift(with!(options; layers, edge_threshold, contrast_threshold, sigma))
            }
            Kind::Orb => {
                let mut options = OrbOptions { mask, spread, white_level, ..Default::default() };
                if let Some(edge) = left.edge_threshold.take() {
                    ensure!(
                        edge >= 0.0 && edge.fract() == 0.0,
                        "--edge-threshold is {edge}, but orb takes whole pixels"
                    );
                    options.edge_threshold = edge as usize;
                }
                Detector::Orb(
                    with!(options; max_features, scale_factor, levels, first_level, wta_k, score, patch_size, fast_threshold),
                )
            }
            Kind::Surf => {
                let (extended, upright) = (take(&mut left.extended), take(&mut left.upright));
                let options =
                    SurfOptions { max_features, mask, spread, white_level, extended, upright, ..Default::default() };
                Detector::Surf(with!(options; layers, hessian_threshold, octaves))
            }
        };
        macro_rules! unused {
            ($($value:ident),*; $($switch:ident),*) => {
                [$((stringify!($value), left.$value.is_some()),)* $((stringify!($switch), left.$switch),)*]
            };
        }
        let unused = unused!(
            layers, edge_threshold, contrast_threshold, sigma, scale_factor, levels, first_level, wta_k, score, patch_size,
            fast_threshold, hessian_threshold, octaves; root, drop_unsettled, extended, upright
        );
        if let Some((name, _)) = unused.into_iter().find(|flag| flag.1) {
            bail!("--{} is not an option of {}", name.replace('_', "-"), format!("{:?}", self.features).to_lowercase());
        }
        Ok(detector)
    }
}
