//! The shape of the scale space, and how far each stage looks.

use std::ops::Range;

use super::method::{BORDER, Criteria, PATCH_RADIUS, WANDER, level_of};
use super::{SiftOptions, WHITE};

/// An extremum whose walk does not settle is kept if its own quadratic peaks within this many pixels and layers.
const UNSETTLED_REACH: f32 = 0.6;

/// One step of Gaussian blur.
pub struct Blur {
    pub sigma: f32,
    /// The weight at each distance from the centre.
    pub taps: Vec<f32>,
}

impl Blur {
    fn new(sigma: f64) -> Self {
        let radius = ((8.0 * sigma + 1.0).round_ties_even() as usize) / 2;
        let weights: Vec<f64> = (0..=radius).map(|distance| (-0.5 * (distance as f64 / sigma).powi(2)).exp()).collect();
        let sum = 2.0 * weights.iter().sum::<f64>() - weights[0];
        Self { sigma: sigma as f32, taps: weights.iter().map(|weight| (weight / sum) as f32).collect() }
    }

    pub fn radius(&self) -> usize {
        self.taps.len() - 1
    }
}

pub struct ScaleSpace {
    /// The size of the doubled image.
    doubled: [usize; 2],
    /// Octaves that are large enough to hold a site.
    pub octaves: usize,
    pub layers: usize,
    /// Blur `l` makes plane `l` from the one before; blur 0 makes the very first from the doubled image.
    pub blurs: Vec<Blur>,
    pub criteria: Criteria,
}

impl ScaleSpace {
    pub fn new(width: usize, height: usize, options: &SiftOptions) -> Self {
        let (layers, sigma) = (options.layers, f64::from(options.sigma));
        let variance = |layer: usize| sigma.powi(2) * 4f64.powf(layer as f64 / layers as f64);
        // A camera's image is taken to have a blur of half a pixel, which doubling makes 1.
        let first = Blur::new((variance(0) - 1.0).max(0.01).sqrt());
        let steps = (1..layers + 3).map(|layer| Blur::new((variance(layer) - variance(layer - 1)).sqrt()));
        let contrast = options.contrast_threshold / layers as f32;
        Self {
            doubled: [2 * width, 2 * height],
            octaves: (0..).take_while(|octave| (2 * width.min(height)) >> octave > 2 * BORDER as usize).count(),
            layers,
            blurs: std::iter::once(first).chain(steps).collect(),
            criteria: Criteria {
                layers: layers as i32,
                sigma: options.sigma,
                candidate: (0.5 * WHITE * contrast).floor(),
                contrast,
                edge: options.edge_threshold + 2.0 + 1.0 / options.edge_threshold,
                reach: if options.keep_unsettled { UNSETTLED_REACH } else { 0.0 },
            },
        }
    }

    /// The width and height of an octave.
    pub fn size(&self, octave: usize) -> [usize; 2] {
        self.doubled.map(|side| side >> octave)
    }

    /// The part of the whole work that some octaves make up.
    pub fn share(&self, octaves: Range<usize>) -> Range<f64> {
        let before = |octave: usize| 1.0 - 0.25f64.powi(octave as i32);
        before(octaves.start) / before(self.octaves)..before(octaves.end) / before(self.octaves)
    }

    /// The octave and layer that a keypoint of this size is described in.
    pub fn place_of(&self, size: f32) -> (usize, usize) {
        let level = level_of(size, &self.criteria).clamp(1, (self.octaves * self.layers) as i32) as usize - 1;
        (level / self.layers, level % self.layers + 1)
    }

    /// The radius of the largest patch that detection can give in a layer.
    pub fn patch_radius(&self, layer: usize) -> usize {
        (PATCH_RADIUS * self.criteria.sigma * 2f32.powf((layer as f32 + 0.5) / self.layers as f32)).ceil() as usize
    }

    /// How far from a site a plane is read: by refinement from any extremum that can reach the site, and by the
    /// patch of a keypoint, which may be two pixels off and takes differences.
    pub fn reach(&self, layer: usize) -> usize {
        let patch = if (1..=self.layers).contains(&layer) { self.patch_radius(layer) + 3 } else { 0 };
        patch.max(2 * WANDER as usize + 1)
    }

    /// How far around a tile's core a plane must be exact, for its own readers and for the later planes.
    pub fn exact_margin(&self, layer: usize) -> usize {
        let for_later = self.blurs.get(layer + 1).map_or(0, |next| next.radius() + self.exact_margin(layer + 1));
        self.reach(layer).max(for_later)
    }

    /// The margin, in pixels of octave `first`, that a tile needs to give exact features for `count` octaves and an
    /// exact start for the next.
    pub fn margin(&self, first: usize, count: usize) -> usize {
        let blurred: usize = self.blurs[1..=self.layers].iter().map(Blur::radius).sum();
        let margin = (1..count).fold(self.exact_margin(0), |next, _| blurred + 2 * next + 1);
        margin + if first == 0 { self.blurs[0].radius() + 1 } else { 0 }
    }
}
