//! Pictures of results.

use std::path::Path;

use anyhow::{Context, Result};
use font8x8::legacy::BASIC_LEGACY;
use image::{DynamicImage, ImageFormat, RgbImage, RgbaImage, imageops};
use lanner::{Array, Element, ElementType, Hit, Homography, Keypoint};
use tiny_skia::{IntSize, Paint, PathBuilder, Pixmap, Rect, Stroke, Transform};

use crate::images;
use crate::output::write_file;

/// A picture is reduced to fit this many pixels on a side.
const MAX_SIDE: f32 = 4096.0;
/// More lines than this would hide the photos. An even selection is drawn.
const MAX_LINES: usize = 150;
const GAP: u32 = 8;
const GREEN: [u8; 4] = [40, 255, 90, 255];
const FAINT_GREEN: [u8; 4] = [40, 255, 90, 150];
const YELLOW: [u8; 4] = [255, 220, 0, 255];
const CYAN: [u8; 4] = [0, 220, 255, 255];
const PINK: [u8; 4] = [255, 110, 220, 255];

/// Photos side by side, to draw on.
struct Canvas {
    pixmap: Pixmap,
    /// From each photo's coordinates to the canvas's, and its size.
    photos: Vec<(Transform, [f32; 2])>,
    /// The width of a thin line.
    line: f32,
}

fn to_bytes<T: Element>(photo: &Array, default_white: f32, white: Option<f32>) -> Result<Vec<u8>> {
    let gain = 255.0 / white.unwrap_or(default_white);
    let pixels = photo.values::<T>()?.chunks_exact(photo.view().channels());
    let colors = pixels.flat_map(|pixel| pixel.first_chunk().copied().unwrap_or([pixel[0]; 3]));
    Ok(colors.map(|value| (value.into() * gain + 0.5) as u8).collect())
}

fn load(path: &Path, white: Option<f32>) -> Result<RgbImage> {
    let photo = images::read(path, true)?;
    let bytes = match photo.view().element_type() {
        ElementType::U8 => to_bytes::<u8>(&photo, 255.0, white)?,
        ElementType::U16 => to_bytes::<u16>(&photo, 65535.0, white)?,
        _ => to_bytes::<f32>(&photo, 1.0, white)?,
    };
    RgbImage::from_raw(photo.view().width() as u32, photo.view().height() as u32, bytes)
        .context("the photo is too large to draw")
}

impl Canvas {
    fn new(paths: &[&Path], white: Option<f32>) -> Result<Self> {
        let photos = paths.iter().map(|path| load(path, white)).collect::<Result<Vec<_>>>()?;
        let longest = photos.iter().map(RgbImage::height).fold(photos.iter().map(RgbImage::width).sum(), u32::max);
        let zoom = (MAX_SIDE / longest as f32).min(1.0);
        let reduced = |side: u32| ((side as f32 * zoom) as u32).max(1);
        let width = photos.iter().map(|photo| reduced(photo.width()) + GAP).sum::<u32>() - GAP;
        let height = photos.iter().map(|photo| reduced(photo.height())).max().unwrap_or(1);

        let (mut sheet, mut left, mut places) =
            (RgbaImage::from_pixel(width, height, [32, 32, 32, 255].into()), 0, Vec::new());
        for photo in photos {
            let small = imageops::thumbnail(&photo, reduced(photo.width()), reduced(photo.height()));
            let scale = [small.width() as f32 / photo.width() as f32, small.height() as f32 / photo.height() as f32];
            // The canvas puts the corner of the first pixel at the origin, not its centre.
            let place =
                Transform::from_translate(0.5, 0.5).post_scale(scale[0], scale[1]).post_translate(left as f32, 0.0);
            places.push((place, [photo.width() as f32, photo.height() as f32]));
            let advance = small.width() + GAP;
            imageops::replace(&mut sheet, &DynamicImage::from(small).into_rgba8(), left.into(), 0);
            left += advance;
        }
        let pixmap = IntSize::from_wh(width, height).and_then(|size| Pixmap::from_vec(sheet.into_raw(), size));
        Ok(Self {
            pixmap: pixmap.context("the picture is empty")?,
            photos: places,
            line: (width.max(height) as f32 / 1600.0).max(1.0),
        })
    }

    fn place(&self, photo: usize, [x, y]: [f32; 2]) -> tiny_skia::Point {
        let mut point = tiny_skia::Point::from_xy(x, y);
        self.photos[photo].0.map_point(&mut point);
        point
    }

    fn stroke(&mut self, path: PathBuilder, [red, green, blue, alpha]: [u8; 4], weight: f32) {
        let mut paint = Paint::default();
        paint.set_color_rgba8(red, green, blue, alpha);
        if let Some(path) = path.finish() {
            let stroke = Stroke { width: weight * self.line, ..Default::default() };
            self.pixmap.stroke_path(&path, &paint, &stroke, Transform::identity(), None);
        }
    }

    /// Writes ASCII on a dark strip around `centre`, with letters of 8 by 8 squares of side `dot`.
    fn label(&mut self, text: &str, centre: tiny_skia::Point, dot: f32, [red, green, blue, alpha]: [u8; 4]) {
        let width = 8.0 * text.len() as f32;
        let place = Transform::from_translate(-width / 2.0, -4.0).post_scale(dot, dot);
        let (place, mut paint) = (place.post_translate(centre.x.round(), centre.y.round()), Paint::default());
        let mut fill = |[x, y, width, height]: [f32; 4], paint: &Paint| {
            self.pixmap.fill_rect(Rect::from_xywh(x, y, width, height).expect("it has a size"), paint, place, None);
        };
        fill([-1.0, -1.0, width + 1.0, 9.0], &paint);
        paint.set_color_rgba8(red, green, blue, alpha);
        for (index, letter) in text.bytes().enumerate() {
            for bit in (0..64).filter(|bit| BASIC_LEGACY[usize::from(letter)][bit / 8] >> (bit % 8) & 1 != 0) {
                fill([(8 * index + bit % 8) as f32, (bit / 8) as f32, 1.0, 1.0], &paint);
            }
        }
    }

    /// The first photo's border as the second shows it. It is drawn in short pieces, leaving out those off the
    /// photo or beyond the horizon, whose side `inlier` tells.
    fn outline(&mut self, homography: &Homography, inlier: [f32; 2]) {
        const PIECES: usize = 1024;
        let ([right, bottom], [width, height]) = (self.photos[0].1.map(|side| f64::from(side) - 0.5), self.photos[1].1);
        let corners = [[-0.5, -0.5], [right, -0.5], [right, bottom], [-0.5, bottom], [-0.5, -0.5]];
        let depth =
            |[x, y]: [f64; 2]| homography.matrix[2][0] * x + homography.matrix[2][1] * y + homography.matrix[2][2];
        let (mut path, mut is_down) = (PathBuilder::new(), false);
        for edge in corners.windows(2) {
            for piece in 0..=PIECES {
                let source =
                    [0, 1].map(|axis| edge[0][axis] + (edge[1][axis] - edge[0][axis]) * piece as f64 / PIECES as f64);
                let [x, y] = homography.transform(source).map(|value| value as f32);
                let is_in_front = depth(source) * depth(inlier.map(f64::from)) > 0.0;
                let is_visible = is_in_front && (-1.0..=width).contains(&x) && (-1.0..=height).contains(&y);
                let point = self.place(1, [x, y]);
                match (is_down, is_visible) {
                    (true, true) => path.line_to(point.x, point.y),
                    (false, true) => path.move_to(point.x, point.y),
                    _ => {}
                }
                is_down = is_visible;
            }
        }
        self.stroke(path, YELLOW, 3.0);
    }

    fn save(self, path: &Path) -> Result<()> {
        let (width, height) = (self.pixmap.width(), self.pixmap.height());
        let picture =
            DynamicImage::from(RgbaImage::from_raw(width, height, self.pixmap.take()).context("the picture is empty")?);
        write_file(path, |file| Ok(picture.into_rgb8().write_to(file, ImageFormat::from_path(path)?)?))
    }
}

/// Both photos with the inlier matches and the projected outline.
pub fn matches(
    path: &Path,
    photos: [&Path; 2],
    white: Option<f32>,
    points: &[[[f32; 2]; 2]],
    homography: Option<&Homography>,
) -> Result<()> {
    let mut canvas = Canvas::new(&photos, white)?;
    if let Some(homography) = homography {
        let inliers: Vec<_> =
            points.iter().zip(&homography.inliers).filter(|pair| *pair.1).map(|pair| pair.0).collect();
        for (index, inlier) in inliers.iter().enumerate() {
            let (mut dots, [from, to]) = (PathBuilder::new(), [0, 1].map(|photo| canvas.place(photo, inlier[photo])));
            [from, to].iter().for_each(|point| dots.push_circle(point.x, point.y, 1.5 * canvas.line));
            canvas.stroke(dots, GREEN, 1.0);
            if index.is_multiple_of(inliers.len().div_ceil(MAX_LINES)) {
                let mut line = PathBuilder::new();
                line.move_to(from.x, from.y);
                line.line_to(to.x, to.y);
                canvas.stroke(line, FAINT_GREEN, 1.0);
            }
        }
        if let Some(inlier) = inliers.first() {
            canvas.outline(homography, inlier[0]);
        }
    }
    canvas.save(path)
}

/// A circle of each keypoint's size, with a radius at its angle.
pub fn keypoints(path: &Path, photo: &Path, white: Option<f32>, keypoints: &[Keypoint]) -> Result<()> {
    let mut canvas = Canvas::new(&[photo], white)?;
    for keypoint in keypoints {
        let (centre, radius) = (canvas.place(0, [keypoint.x, keypoint.y]), keypoint.size / 2.0 * canvas.photos[0].0.sx);
        let (mut mark, (sin, cos)) = (PathBuilder::new(), keypoint.angle.to_radians().sin_cos());
        mark.push_circle(centre.x, centre.y, radius);
        mark.move_to(centre.x, centre.y);
        mark.line_to(centre.x + radius * cos, centre.y + radius * sin);
        canvas.stroke(mark, GREEN, 1.0);
    }
    canvas.save(path)
}

/// The outlines of boxes of x, y, width and height.
pub fn boxes(path: &Path, photo: &Path, white: Option<f32>, boxes: impl IntoIterator<Item = [usize; 4]>) -> Result<()> {
    let mut canvas = Canvas::new(&[photo], white)?;
    for [x, y, width, height] in boxes {
        let corners = [[x, y], [x + width, y + height]].map(|corner| canvas.place(0, corner.map(|at| at as f32 - 0.5)));
        let mut outline = PathBuilder::new();
        outline.push_rect(Rect::from_points(&corners).context("a box has no size")?);
        canvas.stroke(outline, GREEN, 2.0);
    }
    canvas.save(path)
}

/// Each hit's outline, with a ring at the template's top left corner, and its score. Templates take turns of colour.
pub fn hits(path: &Path, photo: &Path, found: &[Vec<Hit>]) -> Result<()> {
    let mut canvas = Canvas::new(&[photo], None)?;
    let colored = found.iter().zip([GREEN, YELLOW, CYAN, PINK].into_iter().cycle());
    let mut labels = Vec::new();
    for (hit, color) in colored.flat_map(|(hits, color)| hits.iter().map(move |hit| (hit, color))) {
        let (corners, mut outline) =
            (hit.corners.map(|at| canvas.place(0, at.map(|at| at as f32))), PathBuilder::new());
        outline.move_to(corners[0].x, corners[0].y);
        corners[1..].iter().for_each(|corner| outline.line_to(corner.x, corner.y));
        outline.close();
        outline.push_circle(corners[0].x, corners[0].y, 3.0 * canvas.line);
        canvas.stroke(outline, color, 2.0);
        let dot = (corners[0].distance(corners[2]) / 100.0).clamp(1.0, 2.0 * canvas.line).floor();
        labels.push((format!("{:.2}", hit.score), canvas.place(0, [hit.x as f32, hit.y as f32]), dot, color));
    }
    labels.into_iter().rev().for_each(|(text, centre, dot, color)| canvas.label(&text, centre, dot, color));
    canvas.save(path)
}
