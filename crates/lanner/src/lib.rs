//! Lanner finds things in images, on the GPU and the CPU.
//!
//! ```
//! use lanner::{Color, Device, find_homography, imread, match_features, sift};
//!
//! # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))?;
//! let device = Device::new("auto")?;
//! let a = sift(&device, &imread("samples/cup.png", Color::Gray)?, &Default::default())?;
//! let b = sift(&device, &imread("samples/scene.jpg", Color::Gray)?, &Default::default())?;
//! let matches = match_features(&device, &a, &b, &Default::default())?;
//! let homography = find_homography(&device, &matches, &Default::default())?.expect("the cup is in the scene");
//! println!("the cup's first corner is at {:?}", homography.transform([0.0, 0.0]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Points are (x, y), the centre of the first pixel is (0, 0), and angles are degrees, clockwise on screen.
//! Every type is `Send + Sync`, and a result never depends on earlier or concurrent calls. Results made on a GPU
//! stay there until they are read, which is why their accessors return a [`Result`].

mod array;
mod cascade;
mod correlation;
mod count;
mod device;
mod error;
mod features;
mod files;
mod find;
mod fundamental;
mod homography;
mod image_matching;
mod integral;
mod knn;
#[cfg(feature = "kernel-source")]
mod limbs;
mod matching;
mod orb;
mod pair_matching;
mod parts;
mod ransac;
#[cfg(feature = "kernel-source")]
mod records;
mod resize;
mod rounded;
#[cfg(feature = "kernel-source")]
mod scan;
mod sift;
mod stored;
mod surf;

pub use array::{Array, ArrayView, CudaRows, Element, ElementType};
pub use cascade::{Cascade, DetectOptions, Detection, group_boxes};
pub use correlation::{
    Algorithm, CorrelateOptions, Location, Method, Mode, Template, TemplateOptions, convolve, convolve_into, correlate,
    correlate_into, match_template,
};
pub use device::{Device, DeviceInfo, DeviceOptions, devices, parse_bytes};
pub use error::{Error, Result};
pub use features::{Detector, Features, Keypoint};
pub use files::{Color, decode_as_stored, imread};
pub use find::{FindOptions, Finder, Hit, find, find_many};
pub use fundamental::{Fundamental, find_fundamental};
pub use homography::{Homography, find_homography, fit_homography};
pub use image_matching::{ImageMatchOptions, ImageMatches, match_images};
pub use integral::{Integral, IntegralKind, IntegralOptions, Sum, SumType, integral, integral_into};
pub use knn::{Descriptors, KnnOptions, Metric, NeighborLists, Neighbors, RadiusOptions, TrainSet, knn, radius_search};
pub use lanner_gpu::{CudaMemory, Progress, Stats};
pub use matching::{Match, MatchOptions, Matches, match_features};
pub use orb::{OrbOptions, OrbScore, orb, orb_describe};
pub use pair_matching::{PairOptions, match_pairs};
pub use ransac::{PointPairs, RansacOptions};
pub use sift::{SiftOptions, sift, sift_describe};
pub use surf::{SurfOptions, surf, surf_describe};
