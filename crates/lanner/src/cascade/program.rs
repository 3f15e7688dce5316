//! The layout of a tile, and a cascade's nodes as offsets into it.
//!
//! A tile holds an integral image, and after it the tilted one if the cascade needs that. Where windows are two pixels
//! apart, each is stored as four phases, of its even and odd rows and columns. So the same corner of neighbouring windows
//! is always in neighbouring words: one load for a vector, and no conflict between the banks of a GPU's shared memory.

use bytemuck::{Pod, Zeroable};

use super::model::{Fixed, Model, Node, Rectangle, Test};

/// Offsets have 16 bits.
pub const MAX_TILE_WORDS: usize = 1 << 16;

/// The corners that count plus, minus, minus and plus.
pub type Corners = [u16; 4];

#[derive(Clone, Copy)]
pub struct Layout {
    pub step: usize,
    /// Of windows. The columns are a power of two, and even.
    pub columns: usize,
    pub rows: usize,
    /// Words from one row of a phase to the next, which are odd, and from one phase to the next.
    pub pitch: usize,
    pub phase: usize,
    pub has_tilted: bool,
}

impl Layout {
    /// The tile with the most windows that has at most so many columns, rows and words.
    pub fn largest(model: &Model, step: usize, most: [usize; 2], words: usize) -> Option<Self> {
        let has_tilted = model.has_tilted();
        let with = |columns: usize, rows: usize| {
            let pitch = (columns + model.window[0] / step) | 1;
            Self { step, columns, rows, pitch, phase: pitch * (rows + model.window[1] / step), has_tilted }
        };
        let all = (1..=most[0].ilog2()).flat_map(|bits| (1..=most[1]).map(move |rows| with(1 << bits, rows)));
        all.filter(|layout| layout.words() <= words).max_by_key(Self::windows)
    }

    /// Any window that the reader allows fits [`MAX_TILE_WORDS`].
    pub fn roomy(model: &Model, step: usize, most: [usize; 2]) -> Self {
        Self::largest(model, step, most, MAX_TILE_WORDS).expect("windows are limited so that a tile fits")
    }

    pub fn windows(&self) -> usize {
        self.columns * self.rows
    }

    /// Words of one integral image.
    pub fn plane(&self) -> usize {
        self.step * self.step * self.phase
    }

    pub fn words(&self) -> usize {
        self.plane() << usize::from(self.has_tilted)
    }

    /// From a window's first corner to another.
    pub fn offset(&self, x: usize, y: usize) -> usize {
        (y % self.step * self.step + x % self.step) * self.phase + y / self.step * self.pitch + x / self.step
    }

    pub fn corners(&self, [x, y, width, height]: Rectangle, is_tilted: bool) -> Corners {
        let (plane, corners) = if is_tilted {
            let bottom = (x + width - height, y + width + height);
            (self.plane(), [(x, y), (x - height, y + height), (x + width, y + width), bottom])
        } else {
            (0, [(x, y), (x + width, y), (x, y + height), (x + width, y + height)])
        };
        corners.map(|(x, y)| (plane + self.offset(x, y)) as u16)
    }
}

/// Kernels read it as three vectors.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct HaarNode {
    pub boxes: [Corners; 3],
    pub gain: Fixed,
    pub weights: [f32; 3],
    pub threshold: f32,
}

/// A corner's offset is that of its column plus that of its row.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct LbpNode {
    pub columns: [u16; 4],
    pub rows: [u16; 4],
    _padding: [u32; 2],
    pub gain: Fixed,
    pub set: [i32; 8],
}

/// A cascade for tiles of one layout.
pub struct Program {
    pub layout: Layout,
    /// Of the window less its border.
    pub inner: Corners,
    /// A [`HaarNode`] or an [`LbpNode`] for each node.
    pub nodes: Vec<u32>,
}

impl Program {
    pub fn new(model: &Model, layout: Layout) -> Self {
        let mut nodes = Vec::new();
        for &Node { test, gain, .. } in &model.nodes {
            match test {
                Test::Haar { boxes, weights, is_tilted, threshold } => {
                    let boxes = boxes.map(|rectangle| layout.corners(rectangle, is_tilted));
                    nodes.extend_from_slice(bytemuck::cast_slice(&[HaarNode { boxes, gain, weights, threshold }]));
                }
                Test::Lbp { cell: [x, y, width, height], set } => {
                    let columns = [0, 1, 2, 3].map(|cell| layout.offset(x + cell * width, 0) as u16);
                    let rows = [0, 1, 2, 3].map(|cell| layout.offset(0, y + cell * height) as u16);
                    let node = LbpNode { columns, rows, _padding: [0; 2], gain, set };
                    nodes.extend_from_slice(bytemuck::cast_slice(&[node]));
                }
            }
        }
        Self { layout, inner: layout.corners([1, 1, model.window[0] - 2, model.window[1] - 2], false), nodes }
    }
}
