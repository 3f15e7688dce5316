//! The product on tensor cores: `mma.sync` from Ampere on, `wgmma` on Hopper.
//!
//! 128 threads keep 256 queries in registers, as four blocks of 16 for each warp, while train tiles stream through
//! two buffers in shared memory.

use cubecl::prelude::*;
use cubecl_cpp::cuda::ptx::generic_to_shared;
use lanner_gpu::Target;

use super::{BIASES, ROW_VECTORS, TILE_VECTORS, U4, keep_best_two};

const THREADS: usize = 128;
const BLOCKS: usize = 4;
/// Bytes of the rows of half a tile.
const HALF_BYTES: u32 = 64 * 128;

// In `gpu_asm!` a mutable variable would be passed by address, so the wrappers first turn operands into values.

#[cube]
pub fn dp4a_unsigned(a: u32, b: u32, sum: u32) -> u32 {
    let sum = sum + u32::new(0);
    let result: u32;
    gpu_asm!("dp4a.u32.u32 {}, {}, {}, {};", out(_) result, in(_) a, in(_) b, in(_) sum, options(pure, nomem));
    result
}

#[cube]
fn copy_async(source: &[U4], from: usize, staged: &mut [U4], to: usize) {
    let target = generic_to_shared::<U4>(staged[to..to + 1].as_ptr());
    let source = source[from..from + 1].as_ptr();
    gpu_asm!("cp.async.cg.shared.global [{}], [{}], 16;", mem_out(_) target, mem_in(_) source, options(explicit_mem));
}

/// Waits for this thread's copies. `wgmma` reads shared memory by another path, which needs a fence.
#[cube]
fn wait_for_copies(#[comptime] target: Target) {
    gpu_asm!("cp.async.wait_all;");
    if comptime![target == Target::Sm90a] {
        gpu_asm!("fence.proxy.async.shared::cta;");
    }
}

/// Four core matrices, dealt out as the right-hand operands of two `mma`.
#[cube]
fn load_matrices(address: u32) -> U4 {
    let words: U4;
    gpu_asm!("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {}, [{}];", out(_) words, in(_) address, options(readonly));
    words
}

/// Adds the product of 16 queries and 8 train rows over 32 bytes.
#[cube]
fn mma(queries: U4, low: u32, high: u32, sums: U4) -> U4 {
    let sums = sums + U4::new(0u32);
    let result: U4;
    gpu_asm!(
        "mma.sync.aligned.m16n8k32.row.col.s32.u8.u8.s32 {}, {}, {{{}, {}}}, {};",
        out(_) result, in(_) queries, in(_) low, in(_) high, in(_) sums, options(pure, nomem)
    );
    result
}

/// `wgmma` writes its sums later, which no operand can express. They live in two banks of 32 named registers.
#[cube]
fn declare_banks() {
    gpu_asm!(".reg .b32 sum<64>;");
}

fn bank_registers(bank: usize) -> String {
    format!("{{{}}}", (32 * bank..32 * (bank + 1)).map(|index| format!("sum{index}")).collect::<Vec<_>>().join(", "))
}

/// Starts the product of each warp's block of queries and the half tile at `address`, into a bank.
#[cube]
fn wgmma_start(fragments: &Array<U4>, #[comptime] block: usize, address: u32, #[comptime] bank: usize) {
    // The descriptor: address, 128 bytes between core matrices along a row and 1024 down the rows, in units of 16.
    let b0 = (((address >> 4) & 0x3fff) | (8u32 << 16)) as u64 | (64u64 << 32);
    let b1 = b0 + 16;
    let b2 = b0 + 32;
    let b3 = b0 + 48;
    let a0 = fragments[4 * block];
    let a1 = fragments[4 * block + 1];
    let a2 = fragments[4 * block + 2];
    let a3 = fragments[4 * block + 3];
    gpu_asm!(
        "wgmma.fence.sync.aligned;",
        "wgmma.mma_async.sync.aligned.m64n64k32.s32.u8.u8 {sums}, {a0}, {b0}, 0;",
        "wgmma.mma_async.sync.aligned.m64n64k32.s32.u8.u8 {sums}, {a1}, {b1}, 1;",
        "wgmma.mma_async.sync.aligned.m64n64k32.s32.u8.u8 {sums}, {a2}, {b2}, 1;",
        "wgmma.mma_async.sync.aligned.m64n64k32.s32.u8.u8 {sums}, {a3}, {b3}, 1;",
        "wgmma.commit_group.sync.aligned;",
        sums = const bank_registers(bank), a0 = in(_) a0, a1 = in(_) a1, a2 = in(_) a2, a3 = in(_) a3,
        b0 = in(_) b0, b1 = in(_) b1, b2 = in(_) b2, b3 = in(_) b3
    );
}

#[cube]
fn wgmma_wait(#[comptime] still_running: usize) {
    gpu_asm!("wgmma.wait_group.sync.aligned {count};", count = const still_running);
}

#[cube]
fn banked_sum(#[comptime] index: usize) -> u32 {
    let sum: u32;
    gpu_asm!("mov.b32 {sum}, sum{index};", sum = out(_) sum);
    sum
}

#[cube]
fn stage_tile(packed: &[U4], staged: &mut [U4], tile: usize, buffer: usize) {
    let thread = UNIT_POS as usize;
    #[unroll]
    for step in 0..TILE_VECTORS.div_ceil(THREADS) {
        let place = step * THREADS + thread;
        if comptime![(step + 1) * THREADS <= TILE_VECTORS] || place < TILE_VECTORS {
            copy_async(packed, tile * TILE_VECTORS + place, staged, buffer + place);
        }
    }
}

#[cube]
pub fn scan_tiles(
    query_words: &[u32],
    packed: &[U4],
    best: &mut Array<u32>,
    first_query: usize,
    last_query: usize,
    first_tile: usize,
    end_tile: usize,
    #[comptime] target: Target,
) {
    let mut staged = Shared::<[U4]>::new_aligned_slice(2 * TILE_VECTORS, 128usize);
    stage_tile(packed, &mut staged, first_tile, 0usize);

    // A left-hand operand holds this lane's word of two parts of two queries.
    let mut fragments = Array::<U4>::new(4 * BLOCKS);
    #[unroll]
    for index in 0..4 * BLOCKS {
        let mut fragment = U4::empty();
        #[unroll]
        for slot in 0..4usize {
            let query = min(first_query + comptime![index / 4 * 16 + slot % 2 * 8], last_query);
            let part = query * ROW_VECTORS + comptime![index % 4 * 2 + slot / 2];
            fragment.insert(slot, query_words[4 * part + UNIT_POS as usize % 4]);
        }
        fragments[index] = fragment;
    }
    if comptime![target == Target::Sm90a] {
        declare_banks();
    }

    for tile in first_tile..end_tile {
        let buffer = (tile - first_tile) % 2 * TILE_VECTORS;
        wait_for_copies(target);
        sync_cube();
        if tile + 1 < end_tile {
            stage_tile(packed, &mut staged, tile + 1, TILE_VECTORS - buffer);
        }
        let address = generic_to_shared::<U4>(staged[buffer..buffer + 1].as_ptr());
        let mut biases = Array::<u32>::new(32usize);
        #[unroll]
        for quad in 0..8usize {
            let four = staged[buffer + BIASES + UNIT_POS as usize % 4 * 4 + comptime![quad / 4 * 16 + quad % 4]];
            #[unroll]
            for row in 0..4usize {
                biases[4 * quad + row] = four.extract(row);
            }
        }
        if comptime![target == Target::Sm90a] {
            scan_with_wgmma(&fragments, &biases, best, address);
        } else {
            scan_with_mma(&fragments, &biases, best, address);
        }
    }
}

/// While the tensor cores fill one bank, the threads reduce the other.
#[cube]
fn scan_with_wgmma(fragments: &Array<U4>, biases: &Array<u32>, best: &mut Array<u32>, address: u32) {
    wgmma_start(fragments, 0usize, address, 0usize);
    #[unroll]
    for step in 0..2 * BLOCKS {
        let half = comptime![step % 2];
        let has_next = comptime![step + 1 < 2 * BLOCKS];
        if has_next {
            let next_address = address + comptime![(1 - half as u32) * HALF_BYTES];
            wgmma_start(fragments, comptime![step.div_ceil(2)], next_address, comptime![1 - half]);
        }
        wgmma_wait(comptime![has_next as usize]);
        #[unroll]
        for own in 0..2usize {
            let mut key = 0u32;
            #[unroll]
            for row in 0..16usize {
                let dot = banked_sum(comptime![32 * half + row / 2 * 4 + own * 2 + row % 2]);
                key = max(key, dot * 512 + biases[16 * half + row]);
            }
            keep_best_two(best, comptime![step / 2 * 2 + own], key);
        }
    }
}

#[cube]
fn scan_with_mma(fragments: &Array<U4>, biases: &Array<u32>, best: &mut Array<u32>, address: u32) {
    #[unroll]
    for half in 0..2usize {
        let mut keys = Array::<u32>::new(2 * BLOCKS);
        #[unroll]
        for own in 0..2 * BLOCKS {
            keys[own] = 0;
        }
        #[unroll]
        for pair in 0..8usize {
            let matrices = address + UNIT_POS % 32 * 16 + comptime![(half * 8 + pair) as u32 * 1024];
            let early = load_matrices(matrices);
            let late = load_matrices(matrices + 512);
            #[unroll]
            for block in 0..BLOCKS {
                let dots = mma(fragments[4 * block], early.extract(0usize), early.extract(1usize), U4::new(0u32));
                let dots = mma(fragments[4 * block + 1], early.extract(2usize), early.extract(3usize), dots);
                let dots = mma(fragments[4 * block + 2], late.extract(0usize), late.extract(1usize), dots);
                let dots = mma(fragments[4 * block + 3], late.extract(2usize), late.extract(3usize), dots);
                #[unroll]
                for slot in 0..4usize {
                    let key = dots.extract(slot) * 512 + biases[16 * half + 2 * pair + slot % 2];
                    keys[2 * block + slot / 2] = max(keys[2 * block + slot / 2], key);
                }
            }
        }
        #[unroll]
        for own in 0..2 * BLOCKS {
            keep_best_two(best, own, keys[own]);
        }
    }
}
