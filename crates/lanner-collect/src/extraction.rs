//! From a file to its features, in COLMAP's conventions.

use std::path::Path;

use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::{FilterType, PixelTrait, ResizeAlg, ResizeOptions, Resizer, pixels};
use lanner::{Array, ArrayView, Color, Device, Element, ElementType, Keypoint, Result, SiftOptions};
use serde::{Deserialize, Serialize};

use crate::Settings;
use crate::camera::Camera;
use crate::folder::{Content, Stamp};

/// It gives small photos as many matches as COLMAP's 0.02 does with its detector.
const CONTRAST_THRESHOLD: f32 = 0.012;

#[derive(Serialize, Deserialize)]
pub struct Extracted {
    pub stamp: Stamp,
    pub camera: Camera,
    /// x and y from the corner of the first pixel, then the rows of the matrix that scales and turns the feature's frame.
    pub keypoints: Vec<[f32; 6]>,
    #[serde(with = "serde_bytes")]
    pub descriptors: Vec<u8>,
}

/// Whether it is a JPEG with no end after the start of its scan. The decoder would fill what is missing with gray.
fn is_cut_short(file: &[u8]) -> bool {
    let Some(mut rest) = file.strip_prefix(b"\xff\xd8") else { return false };
    // Earlier segments may hold a whole thumbnail.
    while let &[0xff, marker @ 0xc0..=0xfe, high, low, ..] = rest {
        if marker == 0xda {
            return !rest.windows(2).rev().any(|two| two == b"\xff\xd9");
        }
        rest = rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default();
    }
    false
}

pub fn extract(device: &Device, path: &Path, content: &Content, settings: &Settings) -> Result<Extracted> {
    if is_cut_short(&content.bytes) {
        return Err(lanner::Error::Decode { path: path.into(), reason: "the file is cut short".into() });
    }
    let image = lanner::decode_as_stored(path, &content.bytes, Color::Gray)?;
    let size = [image.view().width(), image.view().height()];
    let longest = size[0].max(size[1]);
    let searched =
        if longest > settings.max_size { size.map(|side| (side * settings.max_size / longest).max(1)) } else { size };
    let image = match image.view().element_type() {
        _ if searched == size => image,
        ElementType::U8 => shrunk::<u8, pixels::U8>(&image, searched)?,
        ElementType::U16 => shrunk::<u16, pixels::U16>(&image, searched)?,
        _ => shrunk::<f32, pixels::F32>(&image, searched)?,
    };
    let options = SiftOptions {
        max_features: Some(settings.max_features),
        contrast_threshold: CONTRAST_THRESHOLD,
        root: true,
        ..Default::default()
    };
    let features = lanner::sift(device, &image, &options)?;
    let [across, down] = [0, 1].map(|axis| size[axis] as f32 / searched[axis] as f32);
    let keypoints = features.keypoints()?.iter().map(|&Keypoint { x, y, size, angle, .. }| {
        let (sine, cosine) = angle.to_radians().sin_cos();
        let (sine, cosine) = (sine * size / 2.0, cosine * size / 2.0);
        [(x + 0.5) * across, (y + 0.5) * down, cosine * across, -sine * across, sine * down, cosine * down]
    });
    Ok(Extracted {
        stamp: content.stamp,
        camera: Camera::new(&content.bytes, size.map(|side| side as u32), settings.single_camera),
        keypoints: keypoints.collect(),
        descriptors: features.descriptors().values()?.to_vec(),
    })
}

fn shrunk<T: Element, P: PixelTrait>(image: &Array, [width, height]: [usize; 2]) -> Result<Array> {
    let (view, mut values) = (image.view(), vec![T::zeroed(); width * height]);
    let source = TypedImageRef::<P>::from_buffer(
        view.width() as u32,
        view.height() as u32,
        bytemuck::cast_slice(image.values::<T>()?),
    );
    let target = TypedImage::<P>::from_buffer(width as u32, height as u32, bytemuck::cast_slice_mut(&mut values));
    let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(FilterType::CatmullRom));
    let (source, mut target) = source.ok().zip(target.ok()).expect("the buffers have these sizes");
    Resizer::new().resize_typed(&source, &mut target, &options).expect("nothing is cropped");
    ArrayView::new(&values, width, height)?.to_array()
}
