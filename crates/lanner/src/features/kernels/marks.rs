//! Marks each site with a bit, then lists the bits. That drops duplicates and orders the sites without a sort.

use cubecl::prelude::*;

use crate::features::gpu::registry::{CHUNK_BITS, CHUNK_STRIDE, CHUNK_WORDS, MarkArgs, STATUS_ENDS, THREADS};
use crate::scan::cube_scan;

type U4 = Vector<u32, Const<4>>;

#[cube]
pub fn set_mark(marks: &mut [Atomic<u32>], mark: u32) {
    let chunk = mark / CHUNK_BITS * CHUNK_STRIDE;
    let bit = 1u32 << (mark % 32);
    if marks[(chunk + mark % CHUNK_BITS / 32) as usize].fetch_or(bit) & bit == 0 {
        marks[(chunk + CHUNK_WORDS) as usize].fetch_add(1u32);
    }
}

/// A cube lists the marks of one chunk.
#[cube]
pub fn list(cube: u32, marks: &[U4], sites: &mut [u32], status: &mut [u32], args: &MarkArgs) {
    let own_vectors = comptime![CHUNK_WORDS / 4 / THREADS];
    let mut words = Array::<U4>::new(own_vectors as usize);
    let mut count = 0u32;
    #[unroll]
    for vector in 0..own_vectors {
        let four = marks[(cube * (CHUNK_STRIDE / 4) + UNIT_POS * own_vectors + vector) as usize];
        words[vector as usize] = four;
        #[unroll]
        for word in 0..4usize {
            count += four.extract(word).count_ones();
        }
    }
    let mut counted = 0u32;
    for chunk in range_stepped(UNIT_POS, cube, THREADS) {
        counted += marks[((chunk * CHUNK_STRIDE + CHUNK_WORDS) / 4) as usize].extract(0usize);
    }
    let (_, earlier) = cube_scan(counted);
    let (before, total) = cube_scan(count);
    if cube + 1 == args.chunks && UNIT_POS == 0 {
        status[STATUS_ENDS] = earlier + total;
    }

    let mut place = earlier + before;
    #[unroll]
    for word in 0..4 * own_vectors {
        let mut bits = words[comptime![word as usize / 4]].extract(comptime![word as usize % 4]);
        while bits != 0 && place < args.capacity {
            sites[place as usize] =
                cube * CHUNK_BITS + (UNIT_POS * 4 * own_vectors + word) * 32 + bits.trailing_zeros();
            bits &= bits - 1;
            place += 1;
        }
    }
}
