//! A keypoint's angle and descriptor. Its patch is one flat array, so that each step is one long loop for the compiler to
//! vectorise.

use crate::array::Rows;
use crate::features::tile::Tile;
use crate::orb::method::{BLUR, BLUR_RADIUS, blurred, descriptor_byte, is_in_disc, mirrored, turned};
use crate::orb::pattern::POINTS;
use crate::orb::{DESCRIPTOR_BYTES, Request};
use crate::rounded::{cosine_and_sine, direction};

pub struct Describer {
    radius: usize,
    pitch: usize,
    wta_k: usize,
    /// For the pixels from the disc's first row to its last: their x and y if they are in it, and otherwise 0.
    levers: [Vec<i16>; 2],
    points: [[f32; POINTS]; 2],
}

pub struct Patch {
    pixels: Vec<u8>,
    /// Blurred down the columns, and then along the rows.
    columns: Vec<u32>,
    sums: Vec<u32>,
}

impl Describer {
    pub fn new(request: &Request) -> Self {
        let (radius, half) = (request.pattern.radius, request.options.patch_size as i32 / 2);
        let (pitch, mut points) = ((2 * radius + 1).next_multiple_of(16), [[0.0; POINTS]; 2]);
        let places = (-half..=half).flat_map(|y| (0..pitch as i32).map(move |x| [x - radius as i32, y]));
        let levers = [0, 1]
            .map(|axis| places.clone().map(|at| i16::from(is_in_disc(at[0], at[1], half)) * at[axis] as i16).collect());
        for (index, &[x, y]) in request.pattern.points.iter().enumerate() {
            (points[0][index], points[1][index]) = (x.into(), y.into());
        }
        Self { radius, pitch, wta_k: request.options.wta_k, levers, points }
    }

    pub fn patch(&self) -> Patch {
        let (side, inner) = (2 * self.radius + 1, (2 * (self.radius - BLUR_RADIUS) + 1) * self.pitch);
        Patch { pixels: vec![0; side * self.pitch], columns: vec![0; inner + 2 * BLUR_RADIUS], sums: vec![0; inner] }
    }

    /// Copies the pixels around one of a level of this size. `plane` is the tile's window.
    #[inline(always)]
    pub fn cut(&self, patch: &mut Patch, plane: Rows, part: &Tile, size: [usize; 2], [x, y]: [usize; 2]) {
        let local = |axis: usize, centre: usize, step: usize| {
            mirrored((centre + step) as i32 - self.radius as i32, size[axis] as i32) as usize - part.window[axis].start
        };
        let is_inside = x >= self.radius && x + self.radius < size[0];
        for (step, row) in patch.pixels.chunks_exact_mut(self.pitch).enumerate() {
            let source = plane.bytes_from(local(1, y, step));
            match source[local(0, x, 0)..].get(..self.pitch).filter(|_| is_inside) {
                Some(source) => {
                    row.as_chunks_mut::<16>().0.iter_mut().zip(source.as_chunks().0).for_each(|(to, from)| *to = *from)
                }
                None => (0..=2 * self.radius).for_each(|step| row[step] = source[local(0, x, step)]),
            }
        }
    }

    #[inline(always)]
    pub fn angle(&self, patch: &Patch) -> f32 {
        let (mut x, mut y, pixels) = (0, 0, &patch.pixels[(patch.pixels.len() - self.levers[0].len()) / 2..]);
        for ((&pixel, &across), &down) in pixels.iter().zip(&self.levers[0]).zip(&self.levers[1]) {
            (x, y) = (x + i32::from(pixel) * i32::from(across), y + i32::from(pixel) * i32::from(down));
        }
        direction(x as f32, y as f32, 0)
    }

    #[inline(always)]
    pub fn describe(&self, Patch { pixels, columns, sums }: &mut Patch, angle: f32) -> [u8; DESCRIPTOR_BYTES] {
        let (count, mut rows, mut shifted) = (sums.len(), [&pixels[..0]; 7], [&[][..]; 7]);
        rows.iter_mut().zip(0..).for_each(|(row, step)| *row = &pixels[step * self.pitch..][..count]);
        for (index, column) in columns[..count].iter_mut().enumerate() {
            *column = weighted(|step| rows[step][index].into());
        }
        shifted.iter_mut().zip(0..).for_each(|(row, step)| *row = &columns[step..][..count]);
        for (index, sum) in sums[..count].iter_mut().enumerate() {
            *sum = weighted(|step| shifted[step][index]);
        }

        let ((cosine, sine), centre) = (cosine_and_sine(angle, 0), (self.radius - BLUR_RADIUS) as i32);
        let mut values = [0; POINTS];
        for (place, (&x, &y)) in values.iter_mut().zip(self.points[0].iter().zip(&self.points[1])) {
            let (x, y) = turned(x, y, cosine, sine, 0);
            *place = ((centre + y) * self.pitch as i32 + centre + x) as u32;
        }
        for value in &mut values {
            *value = sums[*value as usize];
        }
        values.iter_mut().for_each(|value| *value = blurred(*value));
        let mut descriptor = [0; DESCRIPTOR_BYTES];
        for (index, byte) in descriptor.iter_mut().enumerate() {
            *byte = if self.wta_k == 2 {
                descriptor_byte(&values, index, 2)
            } else {
                descriptor_byte(&values, index, self.wta_k)
            } as u8;
        }
        descriptor
    }
}

#[inline(always)]
fn weighted(value: impl Fn(usize) -> u32) -> u32 {
    (value(0) + value(6)) * BLUR[0]
        + (value(1) + value(5)) * BLUR[1]
        + (value(2) + value(4)) * BLUR[2]
        + value(3) * BLUR[3]
}
