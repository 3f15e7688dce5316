//! Products on tensor cores: `mma.sync` from Ampere on, `wgmma` on Hopper.
//!
//! A warp keeps blocks of 16 queries in registers, as one fragment for each step of 32 bytes, and multiplies them by
//! panels in shared memory. In `gpu_asm!` a mutable variable would be passed by address, so the wrappers first turn
//! operands into values.

use cubecl::prelude::*;
use cubecl_cpp::cuda::ptx::generic_to_shared;
use lanner_gpu::Target;

use super::U4;
use crate::knn::gpu::registry::Operation;

pub const THREADS: usize = 128;
/// Steps in a panel.
pub const STEPS: usize = 4;

/// The depth of a step and the types, as the instructions spell them. Each step is 32 bytes.
fn spelling(operation: Operation) -> (&'static str, &'static str, &'static str, &'static str) {
    match operation {
        Operation::BitProduct => ("k256", "s32", "b1", ".and.popc"),
        Operation::FloatProduct => ("k16", "f32", "f16", ""),
        _ => ("k32", "s32", "u8", ""),
    }
}

/// Starts to copy `count` vectors to shared memory. Every thread must call it.
#[cube]
pub fn stage(source: &[U4], from: usize, staged: &mut [U4], to: usize, #[comptime] count: usize) {
    let thread = UNIT_POS as usize;
    let target = shared_address(&*staged, to + thread);
    let source = source[from + thread..from + thread + 1].as_ptr();
    #[unroll]
    for step in 0..count.div_ceil(THREADS) {
        let offset = comptime![step * THREADS * 16];
        if comptime![(step + 1) * THREADS <= count] || step * THREADS + thread < count {
            gpu_asm!(
                "cp.async.cg.shared.global [{} + {offset}], [{} + {offset}], 16;",
                mem_out(_) target, mem_in(_) source, options(explicit_mem)
            );
        }
    }
    gpu_asm!("cp.async.commit_group;");
}

#[cube]
pub fn shared_address(staged: &[U4], place: usize) -> u32 {
    generic_to_shared::<U4>(staged[place..place + 1].as_ptr())
}

/// Waits for all but the last `pending` calls of [`stage`]. `wgmma` reads shared memory by another path, which needs
/// a fence.
#[cube]
pub fn wait_for_stage(#[comptime] pending: usize, #[comptime] target: Target) {
    gpu_asm!("cp.async.wait_group {count};", count = const pending);
    if comptime![target == Target::Sm90a] {
        gpu_asm!("fence.proxy.async.shared::cta;");
    }
    sync_cube();
}

/// `wgmma` writes its sums later, which no operand can express. They live in two banks of 32 named registers.
#[cube]
pub fn declare_banks() {
    gpu_asm!(".reg .b32 sum<64>;");
    gpu_asm!(".reg .pred adds;");
    clear_banks();
}

#[cube]
fn clear_banks() {
    #[unroll]
    for index in 0..64usize {
        gpu_asm!("mov.b32 sum{index}, 0;");
    }
}

fn registers(first: usize, count: usize) -> String {
    format!("{{{}}}", (first..first + count).map(|index| format!("sum{index}")).collect::<Vec<_>>().join(", "))
}

/// A bank's sum for one of the two queries that this thread has in a block, and a member of its group.
#[cube]
pub fn banked_sum(#[comptime] bank: usize, #[comptime] own: usize, #[comptime] member: usize) -> u32 {
    let index = comptime![32 * bank + member / 2 * 4 + own * 2 + member % 2];
    let sum: u32;
    gpu_asm!("mov.b32 {sum}, sum{index};", sum = out(_) sum);
    sum
}

/// Starts the product of the block whose fragments begin at `first` and the panel at `address`. Unless `adds` is set
/// it replaces what the bank holds.
#[cube]
pub fn wgmma_start(
    fragments: &Array<U4>,
    #[comptime] first: usize,
    #[comptime] steps: usize,
    address: u32,
    #[comptime] bank: usize,
    adds: u32,
    #[comptime] operation: Operation,
) {
    // The descriptor: address, 128 bytes between core matrices along a row and 1024 down the rows, in units of 16.
    let descriptor = (((address >> 4) & 0x3fff) | (8u32 << 16)) as u64 | (64u64 << 32);
    let adds = adds + u32::new(0);
    gpu_asm!("setp.ne.b32 adds, {}, 0;", in(_) adds);
    gpu_asm!("wgmma.fence.sync.aligned;");
    #[unroll]
    for step in 0..steps {
        let instruction = comptime![{
            let (depth, sum, value, suffix) = spelling(operation);
            format!(
                "wgmma.mma_async.sync.aligned.m64n64{depth}.{sum}.{value}.{value}{suffix} {}",
                registers(32 * bank, 32)
            )
        }];
        // Floats also take a sign for each side, and whether to transpose.
        let options = comptime![format!(
            "{}{}",
            if step == 0 { "adds" } else { "1" },
            if operation == Operation::FloatProduct { ", 1, 1, 0" } else { "" }
        )];
        let queries = fragments[first + step];
        let rows = descriptor + comptime![16 * step as u64];
        gpu_asm!("{instruction}, {queries}, {rows}, {options};", queries = in(_) queries, rows = in(_) rows);
    }
    gpu_asm!("wgmma.commit_group.sync.aligned;");
}

#[cube]
pub fn wgmma_wait(#[comptime] still_running: usize) {
    gpu_asm!("wgmma.wait_group.sync.aligned {count};", count = const still_running);
}

/// Four core matrices, dealt out as the right-hand operands of two steps.
#[cube]
fn load_matrices(address: u32) -> U4 {
    let words: U4;
    gpu_asm!("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {}, [{}];", out(_) words, in(_) address, options(readonly));
    words
}

/// Fills both banks with the products of two blocks, whose fragments begin at `first` and `second`, and a panel.
#[cube]
pub fn mma_panel(
    fragments: &Array<U4>,
    #[comptime] first: usize,
    #[comptime] second: usize,
    #[comptime] steps: usize,
    address: u32,
    adds: u32,
    #[comptime] operation: Operation,
) {
    if adds == 0 {
        clear_banks();
    }
    #[unroll]
    for matrix_row in 0..8usize {
        #[unroll]
        for two_steps in 0..steps.div_ceil(2) {
            let matrices =
                load_matrices(address + UNIT_POS % 32 * 16 + comptime![(matrix_row * 1024 + two_steps * 512) as u32]);
            #[unroll]
            for slot in 0..comptime![2 * steps.min(2)] {
                let instruction = comptime![{
                    let (depth, sum, value, suffix) = spelling(operation);
                    format!("mma.sync.aligned.m16n8{depth}.row.col.{sum}.{value}.{value}.{sum}{suffix}")
                }];
                let sums = comptime![registers(32 * (slot % 2) + 4 * matrix_row, 4)];
                let queries = fragments[comptime![[first, second][slot % 2] + 2 * two_steps + slot / 2]];
                let low = matrices.extract(comptime![slot / 2 * 2]);
                let high = matrices.extract(comptime![slot / 2 * 2 + 1]);
                gpu_asm!(
                    "{instruction} {sums}, {queries}, {{{low}, {high}}}, {sums};",
                    queries = in(_) queries, low = in(_) low, high = in(_) high
                );
            }
        }
    }
}
