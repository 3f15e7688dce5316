//! Correlation and template scores straight from their definitions, in `f64`. The Python tests compare the library with
//! OpenCV and SciPy's conventions.

use lanner::{Array, ArrayView, ElementType, Method};

pub const METHODS: [Method; 6] =
    [Method::Sqdiff, Method::SqdiffNormed, Method::Ccorr, Method::CcorrNormed, Method::Ccoeff, Method::CcoeffNormed];

/// An image of any type.
#[derive(Clone, Debug)]
pub struct Picture {
    pub size: [usize; 2],
    pub channels: usize,
    pub element: ElementType,
    values: Vec<f32>,
}

impl Picture {
    /// `value(x, y)` is called for each channel, and rounded to the type.
    pub fn new(
        size: [usize; 2],
        channels: usize,
        element: ElementType,
        mut value: impl FnMut(usize, usize) -> f32,
    ) -> Self {
        let values = (0..size[0] * size[1] * channels)
            .map(|place| value(place / channels % size[0], place / channels / size[0]));
        let values = values.map(|value| match element {
            ElementType::U8 => (value.round() as u8).into(),
            ElementType::U16 => (value.round() as u16).into(),
            _ => value,
        });
        Self { size, channels, element, values: values.collect() }
    }

    pub fn at(&self, x: usize, y: usize, channel: usize) -> f64 {
        self.values[(y * self.size[0] + x) * self.channels + channel.min(self.channels - 1)].into()
    }

    pub fn crop(&self, [left, top]: [usize; 2], size: [usize; 2]) -> Self {
        let rows = self.values.chunks(self.size[0] * self.channels).skip(top).take(size[1]);
        Self {
            size,
            values: rows.flat_map(|row| &row[left * self.channels..][..size[0] * self.channels]).copied().collect(),
            ..*self
        }
    }

    pub fn array(&self) -> Array {
        fn pack<T: lanner::Element>(picture: &Picture, convert: fn(f32) -> T) -> Array {
            let (values, [width, height]) =
                (picture.values.iter().copied().map(convert).collect::<Vec<_>>(), picture.size);
            ArrayView::strided(&values, width, height, picture.channels, width * picture.channels)
                .unwrap()
                .to_array()
                .unwrap()
        }
        match self.element {
            ElementType::U8 => pack(self, |value| value as u8),
            ElementType::U16 => pack(self, |value| value as u16),
            _ => pack(self, |value| value),
        }
    }

    pub fn peak(&self) -> f64 {
        self.values.iter().fold(0f32, |peak, value| peak.max(value.abs())).into()
    }

    pub fn norm(&self) -> f64 {
        self.values.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt()
    }
}

/// The sum of products with the kernel's first pixel at (x, y), which may be outside the image.
pub fn products(image: &Picture, kernel: &Picture, [x, y]: [isize; 2], channel: usize, flips: bool) -> f64 {
    let [width, height] = kernel.size;
    let term = |place: usize| {
        let (column, row) = (place % width, place / width);
        let weight = if flips { kernel.at(width - 1 - column, height - 1 - row, 0) } else { kernel.at(column, row, 0) };
        let (x, y) = (column.wrapping_add_signed(x), row.wrapping_add_signed(y));
        if x < image.size[0] && y < image.size[1] { weight * image.at(x, y, channel) } else { 0.0 }
    };
    (0..width * height).map(term).sum()
}

/// A window's score, and the deviation of what was compared of it.
pub fn score(
    image: &Picture,
    template: &Picture,
    mask: Option<&Picture>,
    method: Method,
    [x, y]: [usize; 2],
) -> (f64, f64) {
    let (mut products, mut differences, mut energies, mut area) = (0.0, 0.0, [0.0; 2], 0.0);
    for channel in 0..image.channels {
        let weight = |column, row| match mask {
            Some(mask) if mask.element == ElementType::U8 => mask.at(column, row, channel).min(1.0),
            Some(mask) => mask.at(column, row, channel),
            None => 1.0,
        };
        let places = (0..template.size[1]).flat_map(|row| (0..template.size[0]).map(move |column| (column, row)));
        let pixels = places.map(|(column, row)| {
            (weight(column, row), [template.at(column, row, channel), image.at(x + column, y + row, channel)])
        });
        let pixels = pixels.filter(|pixel| pixel.0 > 0.0);
        let Some((_, first)) = pixels.clone().next() else { continue };
        // Distances from one pixel keep the mean of equal values exact.
        let total: f64 = pixels.clone().map(|pixel| pixel.0).sum();
        let mean = |side: usize| {
            first[side] + pixels.clone().map(|(weight, both)| weight * (both[side] - first[side])).sum::<f64>() / total
        };
        let means = if matches!(method, Method::Ccoeff | Method::CcoeffNormed) { [mean(0), mean(1)] } else { [0.0; 2] };
        for (weight, both) in pixels {
            let [own, other] = [0, 1].map(|side| weight * (both[side] - means[side]));
            products += own * other;
            differences += (own - other).powi(2);
            energies = [energies[0] + own * own, energies[1] + other * other];
            area += weight * weight;
        }
    }
    let norms = (energies[0] * energies[1]).sqrt();
    let score = match method {
        Method::Sqdiff => differences,
        Method::Ccorr | Method::Ccoeff => products,
        Method::SqdiffNormed if norms == 0.0 => f64::from(differences > 0.0),
        Method::SqdiffNormed => differences / norms,
        _ if norms == 0.0 => 0.0,
        _ => products / norms,
    };
    (score, (energies[1] / area).sqrt())
}

/// Every index of a short list. Of a long one its ends, and a seeded sample.
pub fn sample(count: usize, most: usize) -> Vec<usize> {
    let mut rng = fastrand::Rng::with_seed(count as u64);
    if count <= most {
        (0..count).collect()
    } else {
        [0, count - 1].into_iter().chain((0..most).map(|_| rng.usize(..count))).collect()
    }
}
