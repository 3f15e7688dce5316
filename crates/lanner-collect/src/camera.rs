//! A first guess at a photo's camera, as COLMAP makes it.

use exif::{Exif, In, Reader, Tag, Value};
use serde::{Deserialize, Serialize};

/// The diagonal of a frame of 35 mm film, in millimetres.
const FILM_DIAGONAL: f64 = 43.27;
/// The focal length of an unknown camera, in longer sides.
const USUAL_FOCAL_LENGTH: f64 = 1.2;

#[derive(Serialize, Deserialize)]
pub struct Camera {
    pub size: [u32; 2],
    /// In pixels, if the file tells.
    pub known_focal_length: Option<f64>,
    /// Photos with the same share their camera.
    pub identity: Option<String>,
}

impl Camera {
    pub fn new(file: &[u8], size: [u32; 2], is_single: bool) -> Self {
        let exif = Reader::new().continue_on_error(true).read_from_container(&mut std::io::Cursor::new(file));
        let exif = exif.or_else(|error| error.distill_partial_result(drop)).ok();
        let known_focal_length = exif.as_ref().and_then(|exif| focal_length(exif, size.map(f64::from)));
        let product = exif.as_ref().and_then(|exif| {
            let [make, model] = [Tag::Make, Tag::Model].map(|tag| exif.get_field(tag, In::PRIMARY));
            Some(format!("{} {} {}", make?.display_value(), model?.display_value(), known_focal_length?))
        });
        let identity = if is_single { Some(String::new()) } else { product };
        Self { size, known_focal_length, identity: identity.map(|identity| format!("{size:?} {identity}")) }
    }

    /// Of COLMAP's `SIMPLE_RADIAL`: the focal length, the centre and the distortion.
    pub fn parameters(&self) -> [f64; 4] {
        let [width, height] = self.size.map(f64::from);
        [self.known_focal_length.unwrap_or(USUAL_FOCAL_LENGTH * width.max(height)), width / 2.0, height / 2.0, 0.0]
    }
}

fn focal_length(exif: &Exif, [width, height]: [f64; 2]) -> Option<f64> {
    let number = |tag| {
        let number = match &exif.get_field(tag, In::PRIMARY)?.value {
            Value::Rational(values) => values.first()?.to_f64(),
            other => other.get_uint(0)?.into(),
        };
        Some(number).filter(|number| number.is_normal())
    };
    number(Tag::FocalLengthIn35mmFilm).map(|on_film| on_film / FILM_DIAGONAL * width.hypot(height)).or_else(|| {
        // The units 2 to 5, in millimetres.
        let unit = [25.4, 10.0, 1.0, 0.001]
            .get((number(Tag::FocalPlaneResolutionUnit).unwrap_or(2.0) as usize).checked_sub(2)?)?;
        // The photo may have been shrunk since it was taken.
        let taken = number(Tag::PixelXDimension).zip(number(Tag::PixelYDimension));
        let scale = taken.map_or(1.0, |(across, down)| width.max(height) / across.max(down));
        Some(number(Tag::FocalLength)? * number(Tag::FocalPlaneXResolution)? / unit * scale)
    })
}
