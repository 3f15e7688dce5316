//! The least cost of each query in each group, from a product of codes. A cube takes two panels of queries through
//! a split of the train rows. Rows longer than a panel are cut into slabs.

use cubecl::prelude::*;
use lanner_gpu::Target;

use super::portable::{self, OWN_QUERIES};
use super::tensor::{self, STEPS};
use super::{LANES, U4};
use crate::knn::cost::{MISSING, float_cost};
use crate::knn::gpu::registry::{
    GROUP_ROWS, Operation, PANEL_PARTS, PANEL_ROWS, PANEL_VECTORS, SCAN_QUERIES, SCAN_THREADS, ScanArgs,
};

/// Panels on their way through shared memory.
const STAGES: usize = 4;

/// Where one of this thread's queries starts in the codes of its cube, as the tensor cores deal them out.
#[cube]
fn own_start(#[comptime] own: usize, args: &ScanArgs) -> usize {
    let matrix_row = UNIT_POS as usize / 32 * 2 + comptime![own % 2];
    args.slabs as usize * comptime![own / 2 * PANEL_VECTORS] + matrix_row * 64 + UNIT_POS as usize % 32 / 4
}

/// Which query of the cube that is.
#[cube]
fn own_query(#[comptime] own: usize) -> usize {
    let matrix_row = UNIT_POS as usize / 32 * 2 + comptime![own % 2];
    let place = UNIT_POS as usize % 32 / 4;
    place / 2 * GROUP_ROWS + matrix_row * 2 + place % 2 + comptime![own / 2 * PANEL_ROWS]
}

/// `queries` and `query_words` are the same bytes. Tensor cores keep `held_slabs` of the queries in registers, and
/// load longer ones anew for each panel.
#[cube]
pub fn scan(
    cube: u32,
    queries: &[U4],
    query_words: &[u32],
    query_norms: &[u32],
    train: &[U4],
    train_norms: &[U4],
    allowed: &[u32],
    minima: &mut [U4],
    args: &ScanArgs,
    #[comptime] operation: Operation,
    #[comptime] held_slabs: usize,
    #[comptime] target: Target,
) {
    let query_cubes = args.queries.div_ceil(SCAN_QUERIES as u32);
    let first_query = (cube % query_cubes) as usize * SCAN_QUERIES;
    let first_panel = (cube / query_cubes * args.split_panels) as usize;
    let end_panel = min(first_panel + args.split_panels as usize, args.panels as usize);
    let slabs = args.slabs as usize;
    let mut starts = Array::<usize>::new(OWN_QUERIES);
    let mut own_norms = Array::<u32>::new(OWN_QUERIES);
    #[unroll]
    for own in 0..OWN_QUERIES {
        starts[own] = first_query * slabs * PANEL_PARTS + own_start(own, args);
        own_norms[own] = select(args.adds_norms != 0, query_norms[first_query + own_query(own)], args.base);
    }

    let uses_tensor_cores = comptime![operation.uses_tensor_cores(target)];
    let mut staged = Shared::<[U4]>::new_aligned_slice(
        comptime![if uses_tensor_cores { STAGES * PANEL_VECTORS } else { 1 }],
        128usize,
    );
    let mut fragments = Array::<U4>::new(2 * held_slabs * STEPS);
    let last_stage = end_panel * slabs - 1;
    if uses_tensor_cores {
        tensor::declare_banks();
        #[unroll]
        for ahead in 0..STAGES - 1 {
            stage(train, &mut staged, first_panel * slabs + ahead, last_stage);
        }
        tensor::wait_for_stage(STAGES - 2, target);
    }

    for panel in first_panel..end_panel {
        let mut norms = Array::<U4>::new(4usize);
        #[unroll]
        for quad in 0..4usize {
            norms[quad] = train_norms[(panel * LANES + UNIT_POS as usize % LANES) * 4 + quad];
        }
        let mut sums = Array::<u32>::new(OWN_QUERIES * GROUP_ROWS);
        if uses_tensor_cores {
            for first_slab in range_stepped(0usize, slabs, held_slabs) {
                if slabs > held_slabs || panel == first_panel {
                    load_fragments(query_words, &starts, &mut fragments, first_slab, slabs, held_slabs);
                }
                #[unroll]
                for held in 0..held_slabs {
                    let slab = first_slab + held;
                    if slab < slabs {
                        let current = panel * slabs + slab;
                        stage(train, &mut staged, current + STAGES - 1, last_stage);
                        let address = tensor::shared_address(&staged, current % STAGES * PANEL_VECTORS);
                        multiply_slab(&fragments, held, address, slab as u32, operation, target);
                        // Its fence waits for loads and stores too, so it comes before those of the panel's end.
                        tensor::wait_for_stage(STAGES - 2, target);
                    }
                }
            }
            #[unroll]
            for slot in 0..OWN_QUERIES * GROUP_ROWS {
                sums[slot] = tensor::banked_sum(comptime![slot / 32], comptime![slot / 16 % 2], comptime![slot % 16]);
            }
        } else {
            portable::clear(&mut sums);
            for slab in 0..slabs {
                let rows = (panel * slabs + slab) * PANEL_VECTORS;
                let parts = min(args.parts as usize - slab * PANEL_PARTS, PANEL_PARTS);
                let offset = slab * PANEL_VECTORS;
                portable::multiply_panel(
                    queries,
                    &starts,
                    offset,
                    8usize,
                    train,
                    rows,
                    parts,
                    &mut sums,
                    SCAN_THREADS,
                    operation,
                    target,
                );
            }
        }

        let group = panel * LANES + UNIT_POS as usize % LANES;
        let mut costs = Array::<u32>::new(OWN_QUERIES);
        if args.has_mask == 0 {
            #[unroll]
            for own in 0..OWN_QUERIES {
                costs[own] = least_cost(&sums, own, &norms, own_norms[own], 0xffffu32, args, operation);
            }
        } else {
            #[unroll]
            for own in 0..OWN_QUERIES {
                let query = min(first_query + own_query(own), args.queries as usize - 1);
                let members = allowed[query * args.pitch as usize + group];
                costs[own] = least_cost(&sums, own, &norms, own_norms[own], members, args, operation);
            }
        }
        store_minima(&costs, first_query, panel, (panel - first_panel) % LANES, panel + 1 == end_panel, minima, args);
    }
    if uses_tensor_cores {
        tensor::wait_for_stage(0usize, target);
    }
}

/// Gathers the minima of four panels, of which this is number `slot`, and gives each lane one panel to write. Single
/// words would be parts of a cache's sector, which take far longer to store than the product to compute.
#[cube]
fn store_minima(
    costs: &Array<u32>,
    first_query: usize,
    panel: usize,
    slot: usize,
    is_last: bool,
    minima: &mut [U4],
    args: &ScanArgs,
) {
    // Staggers the queries over the banks of shared memory.
    let pitch = comptime![LANES * LANES + LANES];
    let mut gathered = Shared::<[u32]>::new_slice(comptime![SCAN_QUERIES * pitch]);
    let lane = UNIT_POS as usize % LANES;
    let start = UNIT_POS as usize / LANES * pitch;
    #[unroll]
    for own in 0..OWN_QUERIES {
        gathered[start + slot * LANES + lane + comptime![own * SCAN_THREADS / LANES * pitch]] = costs[own];
    }
    if slot == LANES - 1 || is_last {
        sync_cube();
        #[unroll]
        for own in 0..OWN_QUERIES {
            let query = first_query + own_query(own);
            if query < args.queries as usize && lane <= slot {
                let mut groups = U4::empty();
                #[unroll]
                for group in 0..LANES {
                    groups.insert(
                        group,
                        gathered[start + lane * LANES + comptime![own * SCAN_THREADS / LANES * pitch + group]],
                    );
                }
                minima[query * (args.pitch as usize / LANES) + panel - slot + lane] = groups;
            }
        }
    }
}

/// Past the last panel it copies that one again, so that the count of copies under way stays the same.
#[cube]
fn stage(train: &[U4], staged: &mut [U4], index: usize, last: usize) {
    tensor::stage(train, min(index, last) * PANEL_VECTORS, staged, index % STAGES * PANEL_VECTORS, PANEL_VECTORS);
}

#[cube]
fn load_fragments(
    query_words: &[u32],
    starts: &Array<usize>,
    fragments: &mut Array<U4>,
    first_slab: usize,
    slabs: usize,
    #[comptime] held_slabs: usize,
) {
    #[unroll]
    for held in 0..held_slabs {
        if first_slab + held < slabs {
            #[unroll]
            for index in 0..2 * STEPS {
                let mut fragment = U4::empty();
                #[unroll]
                for slot in 0..4usize {
                    let start = starts[comptime![index / STEPS * 2 + slot % 2]] + first_slab * PANEL_VECTORS;
                    let offset = comptime![4 * (held * PANEL_VECTORS + (index % STEPS * 2 + slot / 2) * 8)];
                    fragment.insert(slot, query_words[4 * start + UNIT_POS as usize % LANES + offset]);
                }
                fragments[2 * STEPS * held + index] = fragment;
            }
        }
    }
}

#[cube]
fn multiply_slab(
    fragments: &Array<U4>,
    #[comptime] held: usize,
    address: u32,
    adds: u32,
    #[comptime] operation: Operation,
    #[comptime] target: Target,
) {
    let first = comptime![2 * STEPS * held];
    let second = comptime![first + STEPS];
    let mut adds = adds;
    if comptime![held > 0] {
        adds = 1;
    }
    if comptime![target == Target::Sm90a] {
        tensor::wgmma_start(fragments, first, STEPS, address, 0usize, adds, operation);
        tensor::wgmma_start(fragments, second, STEPS, address, 1usize, adds, operation);
        tensor::wgmma_wait(0usize);
    } else {
        tensor::mma_panel(fragments, first, second, STEPS, address, adds, operation);
    }
}

/// The least `own_norm + norm + weight * sum` among the members whose bits are set.
#[cube]
fn least_cost(
    sums: &Array<u32>,
    #[comptime] own: usize,
    norms: &Array<U4>,
    own_norm: u32,
    members: u32,
    args: &ScanArgs,
    #[comptime] operation: Operation,
) -> u32 {
    let mut integer = 0x7fff_ffffi32;
    let mut float = 3e38f32;
    #[unroll]
    for member in 0..GROUP_ROWS {
        let sum = sums[own * GROUP_ROWS + member];
        let norm = norms[member / 4].extract(member % 4);
        let is_allowed = members & comptime![1u32 << member] != 0;
        if comptime![operation.is_float()] {
            float =
                select(is_allowed, min(float, fma(f32::reinterpret(sum), args.weight, f32::reinterpret(norm))), float);
        } else {
            let value = i32::reinterpret(sum * u32::reinterpret(args.weight as i32) + norm);
            integer = select(is_allowed, min(integer, value), integer);
        }
    }
    let mut cost = u32::reinterpret(integer) + own_norm;
    if comptime![operation.is_float()] {
        cost = float_cost(u32::reinterpret(float + f32::reinterpret(own_norm)));
    }
    select(members == 0, MISSING, cost)
}
