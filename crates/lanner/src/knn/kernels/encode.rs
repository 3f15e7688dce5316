//! From rows to panels of codes: the same bytes, or floats less a centre, scaled, and for tensor cores cut to `f16`.

use cubecl::prelude::*;
use lanner_gpu::Target;

use super::words::{add_integer_distance, row_sums};
use super::{F4, U4, packed_place};
use crate::knn::gpu::registry::{CentreArgs, EncodeArgs, FLOAT_L2, PANEL_PARTS, PANEL_ROWS, PANEL_VECTORS, THREADS};

/// Each column's median of three means of sampled rows, which one wild row cannot move. Errors grow with the
/// distance from the centre, but any centre gives the right result.
#[cube]
pub fn find_centre(cube: u32, rows: &[f32], centre: &mut [f32], args: &CentreArgs) {
    let column = cube * THREADS as u32 + UNIT_POS;
    if column < args.row_words {
        let mut sums = Array::<f32>::new(3usize);
        #[unroll]
        for mean in 0..3usize {
            sums[mean] = 0.0;
            #[unroll]
            for sample in 0..8u32 {
                let row = args.rows * comptime![3 * sample + mean as u32] / 24;
                sums[mean] += rows[(row * args.row_words + column) as usize];
            }
        }
        centre[column as usize] = max(min(sums[0], sums[1]), min(max(sums[0], sums[1]), sums[2])) / 8.0;
    }
}

#[cube]
fn centred(rows: &[U4], centre: &[F4], start: usize, part: usize, args: &EncodeArgs) -> F4 {
    let mut values = F4::new(0.0f32);
    if part < args.parts as usize {
        values = F4::reinterpret(rows[start + part]);
        if args.formula == FLOAT_L2 {
            values -= centre[part];
        }
    }
    values
}

/// The nearest value that a normal `f16` holds, or zero, as the bits of an `f32`.
#[cube]
fn round_to_half(value: f32) -> u32 {
    let bits = (u32::reinterpret(value) + 0x1000) & 0xffff_e000u32;
    select(bits & 0x7fff_ffff < 0x3880_0000, 0u32, bits)
}

#[cube]
fn half_bits(rounded: u32) -> u32 {
    select(rounded == 0, 0u32, ((rounded >> 16) & 0x8000) | (((rounded & 0x7fff_ffff) - 0x3800_0000) >> 13))
}

/// A cube writes the panels of 64 rows, and the squared length of each row's code. Past the end the last row is
/// repeated, which changes no group's least cost.
#[cube]
pub fn encode(
    cube: u32,
    rows: &[U4],
    centre: &[F4],
    codes: &mut [U4],
    norms: &mut [u32],
    args: &EncodeArgs,
    #[comptime] target: Target,
) {
    let mut sums = Shared::<[u32]>::new_slice(PANEL_VECTORS);
    let thread = UNIT_POS as usize;
    #[unroll]
    for step in 0..PANEL_VECTORS / THREADS {
        let row = (step * THREADS + thread) / PANEL_PARTS;
        let start = min(cube as usize * PANEL_ROWS + row, args.rows as usize - 1) * args.parts as usize;
        let mut integer = 0u32;
        let mut float = 0.0f32;
        for slab in 0..args.slabs as usize {
            let part = slab * PANEL_PARTS + thread % PANEL_PARTS;
            let mut code = U4::new(0u32);
            if args.formula < FLOAT_L2 {
                if part < args.parts as usize {
                    code = rows[start + part];
                }
                integer = add_integer_distance(integer, code, U4::new(0u32), args.formula, target);
            } else if comptime![target.has_tensor_cores()] && args.halves != 0 {
                #[unroll]
                for half in 0..2usize {
                    let values = centred(rows, centre, start, 2 * part + half, args) * F4::new(args.per_unit);
                    #[unroll]
                    for pair in 0..2usize {
                        let low = round_to_half(values.extract(2 * pair));
                        let high = round_to_half(values.extract(2 * pair + 1));
                        float = fma(f32::reinterpret(low), f32::reinterpret(low), float);
                        float = fma(f32::reinterpret(high), f32::reinterpret(high), float);
                        code.insert(2 * half + pair, half_bits(low) | (half_bits(high) << 16));
                    }
                }
            } else {
                let values = centred(rows, centre, start, part, args);
                float += values.dot(values);
                code = U4::reinterpret(values);
            }
            codes[(cube as usize * args.slabs as usize + slab) * PANEL_VECTORS
                + packed_place(row, part % PANEL_PARTS)] = code;
        }
        sums[step * THREADS + thread] = select(args.formula < FLOAT_L2, integer, u32::reinterpret(float));
    }
    sync_cube();
    if thread < PANEL_ROWS {
        let (integer, float) = row_sums(&sums, thread * PANEL_PARTS);
        let norm = select(args.formula < FLOAT_L2, integer, u32::reinterpret(float * args.squared_unit));
        norms[cube as usize * PANEL_ROWS + thread] = select(args.keeps_norms != 0, norm, 0u32);
    }
}
