//! A cascade as the kernels read it.

use lanner_gpu::Target;

use super::registry::{TILE_SIDE, shared_tile_words};
use crate::cascade::model::Model;
use crate::cascade::program::{Corners, Layout, Program};

/// A tile with fewer windows leaves too many threads idle, so it goes to global memory instead.
const MIN_SHARED_WINDOWS: usize = 128;

/// For one step.
pub struct Form {
    pub layout: Layout,
    pub inner: Corners,
    pub first_vector: usize,
}

pub struct Encoded {
    /// The stages, the nodes for steps of 1 and 2, and the links.
    pub words: Vec<u32>,
    pub forms: [Form; 2],
    pub first_link: usize,
    pub is_stored: bool,
    /// For one window. Half of them are taken to fall at each stage, until one in a hundred is left.
    pub instructions: usize,
}

impl Encoded {
    pub fn new(model: &Model, target: Target) -> Self {
        let shared = |step| Layout::largest(model, step, [TILE_SIDE; 2], shared_tile_words(target));
        let is_stored =
            [1, 2].into_iter().any(|step| shared(step).is_none_or(|layout| layout.windows() < MIN_SHARED_WINDOWS));
        let stages = model.stages.iter();
        let mut words: Vec<u32> = stages
            .flat_map(|stage| {
                [stage.roots.start as u32, stage.roots.end as u32, stage.start[0] as u32, stage.start[1] as u32]
            })
            .collect();
        let forms = [1, 2].map(|step| {
            let layout =
                shared(step).filter(|_| !is_stored).unwrap_or_else(|| Layout::roomy(model, step, [TILE_SIDE; 2]));
            let (program, first_vector) = (Program::new(model, layout), words.len() / 4);
            words.extend(program.nodes);
            Form { layout, inner: program.inner, first_vector }
        });
        let first_link = if model.has_branches() { words.len() } else { 0 };
        if model.has_branches() {
            words.extend(model.nodes.iter().map(|node| bytemuck::cast::<_, u32>(node.next)));
        }
        let shares = std::iter::successors(Some(1.0), |share: &f64| Some((share / 2.0).max(0.01)));
        let trees: f64 = model.stages.iter().zip(shares).map(|(stage, share)| stage.roots.len() as f64 * share).sum();
        let nodes = trees * model.nodes.len() as f64 / model.roots() as f64;
        Self { words, forms, first_link, is_stored, instructions: 400 + (100.0 * nodes) as usize }
    }
}
