//! Cascade detection (Viola and Jones), with the results of OpenCV's `detectMultiScale` on the CPU.
//!
//! A window of one size slides over ever smaller copies of the image. Each stage of the cascade sums the leaves of some
//! decision trees, whose nodes compare sums over boxes, and rejects the window if that falls short. Most windows fall
//! early. Those that pass every stage are grouped into objects.
//!
//! Both back ends work on tiles with integral images of their own, small enough to stay in a cache.

mod cpu;
mod gpu;
mod group;
#[cfg(feature = "kernel-source")]
mod kernels;
mod model;
mod program;
mod pyramid;
mod xml;

use std::fs::File;
use std::io::Read;
use std::path::Path;

pub use self::group::group_boxes;
use self::model::Model;
use crate::array::white::check_white_level;
use crate::device::Job;
use crate::error::require;
use crate::{Array, ArrayView, Device, Error, Result};

const MAX_FILE_BYTES: u64 = 64 << 20;
/// Each tenfold step toward 1 makes ten times the levels.
const MIN_SCALE_FACTOR: f64 = 1.001;

const BUILT_IN: [(&str, &[u8]); 2] = [
    ("face", include_bytes!("../../cascades/haarcascade_frontalface_default.xml.gz")),
    ("eye", include_bytes!("../../cascades/haarcascade_eye.xml.gz")),
];

/// Options of [`Cascade::detect`].
#[derive(Clone, Copy, Debug)]
pub struct DetectOptions {
    /// The ratio of one searched size to the next, at least 1.001. The default is 1.1.
    pub scale_factor: f64,
    /// An object needs more windows than this. With 0, the windows are returned ungrouped. The default is 3.
    pub min_neighbors: usize,
    /// The least width and height to search.
    pub min_size: Option<[usize; 2]>,
    /// The greatest width and height to search. As in OpenCV, a side of 0 means no limit.
    pub max_size: Option<[usize; 2]>,
    /// Keep only the object of the greatest area, the first if several have it.
    pub largest_only: bool,
    /// The value that becomes 255. The default is 255 for `u8`, 65535 for `u16` and 1 for `f32`.
    pub white_level: Option<f32>,
}

impl Default for DetectOptions {
    fn default() -> Self {
        Self {
            scale_factor: 1.1,
            min_neighbors: 3,
            min_size: None,
            max_size: None,
            largest_only: false,
            white_level: None,
        }
    }
}

impl DetectOptions {
    fn size_limits(&self) -> [[usize; 2]; 2] {
        [self.min_size.unwrap_or_default(), self.max_size.filter(|size| !size.contains(&0)).unwrap_or([usize::MAX; 2])]
    }

    fn check(&self) -> Result<()> {
        let (factor, [least, most]) = (self.scale_factor, self.size_limits());
        require!(
            factor >= MIN_SCALE_FACTOR && factor.is_finite(),
            "scale_factor is {factor}, but must be finite and at least {MIN_SCALE_FACTOR}"
        );
        require!(
            least[0] <= most[0] && least[1] <= most[1],
            "min_size is {}x{}, which does not fit max_size, {}x{}",
            least[0],
            least[1],
            most[0],
            most[1]
        );
        check_white_level(self.white_level)
    }
}

/// An object, or with `min_neighbors` of 0 a window. It lies inside the image.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Detection {
    /// The first column.
    pub x: usize,
    /// The first row.
    pub y: usize,
    /// In pixels.
    pub width: usize,
    /// In pixels.
    pub height: usize,
    /// The windows that were grouped into it.
    pub neighbors: usize,
    /// The greatest sum that one of them had in the last stage: OpenCV's level weight.
    pub confidence: f64,
}

/// A Haar or LBP cascade, for any number of devices and threads at once.
///
/// ```
/// use lanner::{Cascade, Color, Device, imread};
///
/// # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))?;
/// let photo = imread("samples/photos/astronaut.png", Color::Gray)?;
/// let faces = Cascade::new("face")?.detect(&Device::new("auto")?, &photo, &Default::default())?;
/// assert_eq!((faces[0].x, faces[0].y, faces[0].width), (177, 66, 95));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Cascade {
    model: Model,
    for_cpu: cpu::Programs,
    for_gpus: gpu::Programs,
}

impl Cascade {
    /// `face`, `eye`, or the path of a file in either of OpenCV's XML formats.
    pub fn new(source: impl AsRef<Path>) -> Result<Self> {
        let (path, mut bytes) = (source.as_ref(), Vec::new());
        match BUILT_IN.iter().find(|built_in| path.as_os_str() == built_in.0) {
            Some(built_in) => flate2::read::GzDecoder::new(built_in.1).read_to_end(&mut bytes),
            None => File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)),
        }
        .map_err(|cause| Error::Io { path: path.into(), cause })?;
        let refusal = |reason| Error::Decode { path: path.into(), reason };
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(refusal("it is over the limit of 64 MiB for a cascade".into()));
        }
        xml::parse(&encoding_rs::UTF_8.decode(&bytes).0).map(Self::of).map_err(refusal)
    }

    /// From the text of such a file.
    pub fn from_xml(text: &str) -> Result<Self> {
        xml::parse(text)
            .map(Self::of)
            .map_err(|reason| Error::InvalidInput(format!("the cascade is unusable: {reason}")))
    }

    fn of(model: Model) -> Self {
        Self { model, for_cpu: Default::default(), for_gpus: Default::default() }
    }

    /// The width and height of the smallest object that it finds.
    pub fn window_size(&self) -> [usize; 2] {
        self.model.window
    }

    /// How many stages a window must pass.
    pub fn stages(&self) -> usize {
        self.model.stages.len()
    }

    /// The objects in a gray or RGB image, ordered by `y`, `x`, `width` and `height`.
    pub fn detect<'a>(
        &self,
        device: &Device,
        image: impl Into<ArrayView<'a>>,
        options: &DetectOptions,
    ) -> Result<Vec<Detection>> {
        Ok(self.detect_batch(device, &[image.into()], options)?.remove(0))
    }

    /// What [`detect`](Self::detect) gives for each image. They may differ in size and type. Small ones keep a device
    /// busier together than one by one.
    pub fn detect_batch(
        &self,
        device: &Device,
        images: &[ArrayView],
        options: &DetectOptions,
    ) -> Result<Vec<Vec<Detection>>> {
        options.check()?;
        let mut bands = Vec::new();
        let prepare = |(frame, image): (usize, &ArrayView)| {
            let name_frame =
                |error: Error| if images.len() > 1 { error.about(format_args!("image {frame}")) } else { error };
            bands.extend(pyramid::bands(frame, image, self.model.window, options).map_err(name_frame)?);
            image.copy_in_bytes(options.white_level, !device.is_gpu()).map_err(name_frame)
        };
        let copies = images.iter().enumerate().map(prepare).collect::<Result<Vec<_>>>()?;
        let frames: Vec<_> =
            copies.iter().zip(images).map(|(copy, &own)| copy.as_ref().map_or(own, Array::view)).collect();

        let mut job = device.job("detect")?;
        let windows = match &mut job {
            Job::Cpu(job) => cpu::run(job, &self.model, &self.for_cpu, &frames, &bands)?,
            Job::Gpu(job) => gpu::run(job, &self.model, &self.for_gpus, &frames, &bands)?,
        };
        let objects = windows.into_iter().zip(images).map(|(windows, image)| group::objects(windows, image, options));
        let objects = objects.collect();
        job.report(1.0)?;
        Ok(objects)
    }
}

impl std::fmt::Debug for Cascade {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Cascade").field("window", &self.model.window).field("stages", &self.model.stages.len()).finish()
    }
}
