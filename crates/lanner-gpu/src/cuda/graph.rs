//! Replays a recurring batch of launches as a CUDA graph.
//!
//! Algorithms record launches in a plain sequence. The edges of the graph come from the bytes that each launch reads
//! and writes, so independent launches run side by side, and a chain of small ones hides behind a large one.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::driver::{DriverError, result, sys};

use super::Function;
use super::context::{Context, Owned};
use super::stream::address;
use crate::backend::{Launch, downcast};

/// Shorter batches gain nothing. The upper end is the width of a dependency mask.
const GRAPH_LENGTHS: std::ops::RangeInclusive<usize> = 8..=128;
/// Batches remembered by each stream.
const REMEMBERED: usize = 16;

type Driver<T> = Result<T, DriverError>;

/// A launch as the driver sees it. It keeps no buffer alive.
#[derive(PartialEq)]
pub struct Call {
    function: usize,
    cubes: u32,
    threads: u32,
    shared_bytes: u32,
    buffers: Vec<(sys::CUdeviceptr, usize)>,
    words: Vec<u32>,
}

impl Call {
    pub fn new(launch: &Launch) -> Self {
        let function: &Function = downcast(&launch.program.handle);
        Self {
            function: function.raw as usize,
            cubes: launch.cubes,
            threads: function.threads,
            shared_bytes: function.shared_bytes,
            buffers: launch.buffers.iter().map(|buffer| (address(buffer), buffer.bytes())).collect(),
            words: launch.words.clone(),
        }
    }

    /// CubeCL's ABI: the buffers' addresses in order, then the argument block by value.
    fn parameters(&self) -> Vec<*mut c_void> {
        let buffers = self.buffers.iter().map(|(address, _)| std::ptr::from_ref(address).cast_mut().cast());
        buffers.chain([self.words.as_ptr().cast_mut().cast()]).collect()
    }

    pub fn launch(&self, stream: sys::CUstream) -> Driver<()> {
        let (grid, cube) = ((self.cubes, 1, 1), (self.threads, 1, 1));
        // SAFETY: `Job::launch` has the contract for the kernel, and the job holds the buffers until the stream ends.
        unsafe {
            result::launch_kernel(self.function as _, grid, cube, self.shared_bytes, stream, &mut self.parameters())
        }
    }

    fn with_node<T>(&self, use_node: impl FnOnce(&sys::CUDA_KERNEL_NODE_PARAMS) -> T) -> T {
        use_node(&sys::CUDA_KERNEL_NODE_PARAMS {
            func: self.function as _,
            gridDimX: self.cubes,
            gridDimY: 1,
            gridDimZ: 1,
            blockDimX: self.threads,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: self.shared_bytes,
            kernelParams: self.parameters().as_mut_ptr(),
            extra: null_mut(),
            kern: null_mut(),
            ctx: null_mut(),
        })
    }
}

/// For each launch, a mask of the earlier ones that it must directly follow.
fn dependencies(launches: &[Launch]) -> Vec<u128> {
    let (mut direct, mut ancestors) = (vec![0; launches.len()], vec![0u128; launches.len()]);
    for (index, launch) in launches.iter().enumerate() {
        for earlier in (0..index).rev() {
            if ancestors[index] >> earlier & 1 == 0 && launch.conflicts_with(&launches[earlier]) {
                direct[index] |= 1 << earlier;
                ancestors[index] |= 1 << earlier | ancestors[earlier];
            }
        }
    }
    direct
}

struct Graph {
    executable: Owned<sys::CUgraphExec>,
    /// Updates name nodes of the graph that the executable was made from.
    _template: Owned<sys::CUgraph>,
    nodes: Vec<usize>,
}

impl Graph {
    fn build(context: &Arc<Context>, calls: &[Call], dependencies: &[u128]) -> Driver<Self> {
        let (mut template, mut executable, mut nodes) = (null_mut(), null_mut(), Vec::new());
        // SAFETY: every pointer is to a live local, and the driver copies what it keeps.
        unsafe {
            sys::cuGraphCreate(&mut template, 0).result()?;
            let owned_template = Owned::new(context, template, sys::cuGraphDestroy);
            let (mut lowest, mut highest) = (0, 0);
            sys::cuCtxGetStreamPriorityRange(&mut lowest, &mut highest).result()?;
            for (call, mask) in calls.iter().zip(dependencies) {
                let earlier = (0..nodes.len()).filter(|earlier| mask >> earlier & 1 == 1);
                let after: Vec<sys::CUgraphNode> = earlier.map(|earlier| nodes[earlier] as _).collect();
                let mut node = null_mut();
                call.with_node(|parameters| {
                    sys::cuGraphAddKernelNode_v2(&mut node, template, after.as_ptr(), after.len(), parameters).result()
                })?;
                // Smaller grids go first: they would otherwise queue behind every cube of a large one.
                let mut value: sys::CUlaunchAttributeValue = std::mem::zeroed();
                value.priority = (lowest + call.cubes.ilog2() as i32 / 2 - 6).clamp(highest, lowest);
                let priority = sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_PRIORITY;
                sys::cuGraphKernelNodeSetAttribute(node, priority, &value).result()?;
                nodes.push(node as usize);
            }
            let flags = sys::CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY;
            sys::cuGraphInstantiateWithFlags(&mut executable, template, flags.0.into()).result()?;
            let executable = Owned::new(context, executable, sys::cuGraphExecDestroy);
            Ok(Self { executable, _template: owned_template, nodes })
        }
    }
}

struct Batch {
    calls: Vec<Call>,
    dependencies: Vec<u128>,
    /// Built when the batch comes a second time, since building costs more than one replay saves.
    graph: Option<Graph>,
}

/// A stream's recent batches, oldest first.
#[derive(Default)]
pub struct Graphs(Vec<Batch>);

impl Graphs {
    /// Launches the batch as a graph if one of its shape has been seen before.
    pub fn try_launch(&mut self, context: &Arc<Context>, stream: sys::CUstream, launches: &[Launch]) -> Driver<bool> {
        if !GRAPH_LENGTHS.contains(&launches.len()) {
            return Ok(false);
        }
        let calls: Vec<Call> = launches.iter().map(Call::new).collect();
        let known = self.0.iter().position(|batch| batch.calls == calls).ok_or(()).or_else(|()| {
            let dependencies = dependencies(launches);
            let same_shape = |batch: &Batch| {
                batch.dependencies == dependencies
                    && batch.calls.iter().zip(&calls).all(|(a, b)| a.function == b.function)
            };
            self.0.iter().position(same_shape).ok_or(dependencies)
        });
        let mut batch = match known {
            Ok(index) => self.0.remove(index),
            Err(dependencies) => {
                self.0.drain(..(self.0.len() + 1).saturating_sub(REMEMBERED));
                self.0.push(Batch { calls, dependencies, graph: None });
                return Ok(false);
            }
        };
        let graph = match batch.graph {
            None => Graph::build(context, &calls, &batch.dependencies)?,
            Some(graph) => {
                for ((call, _), &node) in
                    calls.iter().zip(&batch.calls).zip(&graph.nodes).filter(|((new, old), _)| new != old)
                {
                    // SAFETY: the node belongs to the executable's template, and keeps its function.
                    call.with_node(|parameters| unsafe {
                        sys::cuGraphExecKernelNodeSetParams_v2(graph.executable.raw, node as _, parameters).result()
                    })?;
                }
                graph
            }
        };
        // SAFETY: the nodes now equal `launches`, whose buffers the job holds until the stream ends.
        unsafe { result::graph::launch(graph.executable.raw, stream)? };
        (batch.calls, batch.graph) = (calls, Some(graph));
        self.0.push(batch);
        Ok(true)
    }
}
