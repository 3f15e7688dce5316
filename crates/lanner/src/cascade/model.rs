//! A checked cascade, in the form that every back end evaluates.
//!
//! OpenCV sums a stage's `f32` leaves in `f64`, where they lose nothing. Here they are integers of 45 to 60 bits, which
//! needs no `f64` and gives the same sum in any order. Each is split into a high and a low word, with room for carries.
//!
//! A tree starts at the leaf that lies all the way to the right. A node that sends a window left adds a gain: the
//! change in where going right from then on would end.

use std::ops::Range;

/// Nodes, and places in a tile, are numbered in 16 bits.
pub const MAX_NODES: usize = u16::MAX as usize;
pub const MAX_WINDOW_AREA: usize = 1 << 14;
pub const MAX_WINDOW_SIDE: usize = 512;
/// OpenCV lowers each stage's threshold by this.
const THRESHOLD_SLACK: f32 = 1e-5;

/// x, y, width and height.
pub type Rectangle = [usize; 4];
/// The high and the low word of a sum. Both wrap.
pub type Fixed = [i32; 2];

#[derive(Clone, Copy)]
pub enum Test {
    /// Left if the weighted sum of the boxes, over the window's contrast, is under the threshold. A tilted box hangs
    /// from its top corner, with its width running down to the right.
    Haar { boxes: [Rectangle; 3], weights: [f32; 3], is_tilted: bool, threshold: f32 },
    /// The first of 3x3 cells. Each outer one gives a bit of a code, and the codes in the set go left.
    Lbp { cell: Rectangle, set: [i32; 8] },
}

#[derive(Clone, Copy)]
pub enum Child {
    /// A later node of the same tree.
    Node(usize),
    Leaf(f32),
}

/// Each node's test and children, the root first.
pub type Tree = Vec<(Test, [Child; 2])>;

#[derive(Clone, Copy)]
pub struct Node {
    pub test: Test,
    pub gain: Fixed,
    /// To the left and to the right; 0 at a leaf.
    pub next: [u16; 2],
}

pub struct Stage {
    pub roots: Range<usize>,
    /// The sum if every node goes right, less the threshold. A window passes unless it ends below 0.
    pub start: Fixed,
    threshold: i64,
    steps_per_unit: f64,
}

pub struct Model {
    pub window: [usize; 2],
    pub stages: Vec<Stage>,
    /// All roots, and then the others.
    pub nodes: Vec<Node>,
    /// Bits of a sum that are in its low word.
    pub low_bits: u32,
}

impl Model {
    /// There is a stage, each has a tree and a threshold, and all tests are of one kind.
    pub fn new(window: [usize; 2], stages: Vec<(Vec<Tree>, f32)>) -> Self {
        let most_trees = stages.iter().map(|stage| stage.0.len()).max().unwrap_or(0);
        let (root_count, low_bits) = (stages.iter().map(|stage| stage.0.len()).sum::<usize>(), 30 - most_trees.ilog2());
        let (mut roots, mut others) = (Vec::new(), Vec::new());
        let add_stage = |(mut trees, threshold): (Vec<Tree>, f32)| {
            // Like features in a row keep branches predictable.
            trees.sort_by_key(|tree| matches!(tree[0].0, Test::Haar { weights, .. } if weights[2] != 0.0));
            let reach = trees.iter().map(greatest_leaf).sum::<f64>().max(1e-30);
            let threshold = f64::from(threshold - THRESHOLD_SLACK).clamp(-1.5 * reach, 1.5 * reach);
            let steps_per_unit = ((1u64 << (30 + low_bits)) as f64 / (reach + threshold.abs())).log2().floor().exp2();
            let split = |steps: i64| [(steps >> low_bits) as i32, (steps & ((1 << low_bits) - 1)) as i32];
            let (first, threshold) = (roots.len(), (threshold * steps_per_unit).ceil() as i64);
            let mut start = split(-threshold);
            for tree in &trees {
                let leaf = |value: f32| split((f64::from(value) * steps_per_unit).round() as i64);
                let (nodes, rightmost) = nodes_of(tree, root_count + others.len(), leaf);
                start = [0, 1].map(|word| start[word].wrapping_add(rightmost[word]));
                roots.push(nodes[0]);
                others.extend_from_slice(&nodes[1..]);
            }
            Stage { roots: first..roots.len(), start, threshold, steps_per_unit }
        };
        let stages = stages.into_iter().map(add_stage).collect();
        Self { window, stages, nodes: [roots, others].concat(), low_bits }
    }

    pub fn is_lbp(&self) -> bool {
        matches!(self.nodes[0].test, Test::Lbp { .. })
    }

    pub fn has_tilted(&self) -> bool {
        self.nodes.iter().any(|node| matches!(node.test, Test::Haar { is_tilted: true, .. }))
    }

    /// Whether some tree is more than its root.
    pub fn has_branches(&self) -> bool {
        self.nodes.len() > self.roots()
    }

    pub fn roots(&self) -> usize {
        self.last_stage().roots.end
    }

    /// Of the window less a border of one pixel, where Haar cascades measure the contrast.
    pub fn inner_area(&self) -> usize {
        (self.window[0] - 2) * (self.window[1] - 2)
    }

    /// A window's factor is one over its area times its deviation. At this one or above, the deviation is at most 10, and
    /// the window is passed over.
    pub fn faint_factor(&self) -> f32 {
        let (area, near) = (self.inner_area() as f64, (0.1 / self.inner_area() as f64) as f32);
        if area * f64::from(near) >= 0.1 { near } else { near.next_up() }
    }

    /// The last stage's own sum, from the one that a window ended with.
    pub fn confidence(&self, [high, low]: Fixed) -> f64 {
        let stage = self.last_stage();
        ((i64::from(high) << self.low_bits) + i64::from(low) + stage.threshold) as f64 / stage.steps_per_unit
    }

    fn last_stage(&self) -> &Stage {
        &self.stages[self.stages.len() - 1]
    }
}

fn greatest_leaf(tree: &Tree) -> f64 {
    let magnitude = |child| if let Child::Leaf(value) = child { value.abs() } else { 0.0 };
    tree.iter().flat_map(|node| node.1).map(magnitude).fold(0.0, f32::max).into()
}

/// Also gives the rightmost leaf. The nodes after the root are numbered from `second`.
fn nodes_of(tree: &Tree, second: usize, leaf: impl Fn(f32) -> Fixed) -> (Vec<Node>, Fixed) {
    let (mut nodes, mut rightmost) = (Vec::new(), vec![[0; 2]; tree.len()]);
    for (index, &(test, children)) in tree.iter().enumerate().rev() {
        let [(left, next_left), (right, next_right)] = children.map(|child| match child {
            Child::Node(child) => (rightmost[child], (second + child - 1) as u16),
            Child::Leaf(value) => (leaf(value), 0),
        });
        rightmost[index] = right;
        let gain = [0, 1].map(|word| left[word].wrapping_sub(right[word]));
        nodes.push(Node { test, gain, next: [next_left, next_right] });
    }
    nodes.reverse();
    (nodes, rightmost[0])
}
