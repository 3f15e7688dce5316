//! FAST's corners, a vector of pixels at a time, and Harris's measure.

use fearless_simd::prelude::*;
use fearless_simd::{i16x16, i32x8, u8x16};

use crate::array::Rows;
use crate::features::tile::Area;
use crate::orb::method::{RING, harris};

/// The corners of an area that outscore their eight neighbours, in order. The area is 4 pixels or more from the edges.
#[inline(always)]
pub fn find<S: Simd>(simd: S, plane: Rows, [xs, ys]: &Area, threshold: u8) -> Vec<([usize; 2], u8)> {
    // Scores start a column before the area, and pixels four. The last vector of each reaches past the end.
    let (lanes, mut corners) = (S::u8s::LEN, Vec::new());
    let length = (xs.len() + 2).next_multiple_of(lanes);
    let (mut margins, mut padded) = ([(); 3].map(|()| vec![0u8; length + lanes + 2]), Vec::new());
    for y in ys.start - 1..=ys.end {
        let mut rows: [&[u8]; 7] = [&[]; 7];
        if plane.bytes_from(y + 3).len() < xs.start + 2 + length {
            padded.clear();
            for y in y - 3..=y + 3 {
                padded.extend(&plane.row::<u8>(y)[xs.start - 4..xs.end + 4]);
                padded.resize(padded.len().next_multiple_of(length + 6), 0);
            }
            rows.iter_mut().zip(padded.chunks(length + 6)).for_each(|(row, padded)| *row = padded);
        } else {
            rows.iter_mut().zip(y - 3..).for_each(|(row, y)| *row = &plane.bytes_from(y)[xs.start - 4..][..length + 6]);
        }
        margins.rotate_left(1);
        for x in (0..length).step_by(lanes) {
            margin(simd, &rows, x, threshold).store_slice(&mut margins[2][x..][..lanes]);
        }
        for x in (0..xs.len()).step_by(lanes).filter(|_| y > ys.start) {
            let (own, mut rival) =
                (S::u8s::from_slice(simd, &margins[1][x + 1..][..lanes]), S::u8s::splat(simd, threshold));
            for (row, column) in [(0, 0), (0, 1), (0, 2), (1, 0), (1, 2), (2, 0), (2, 1), (2, 2)] {
                rival = rival.max(S::u8s::from_slice(simd, &margins[row][x + column..][..lanes]));
            }
            let mut wins = own.simd_gt(rival).to_bitmask() & (u64::MAX >> (64 - lanes.min(xs.len() - x)));
            while wins != 0 {
                let column = x + wins.trailing_zeros() as usize;
                corners.push(([xs.start + column, y - 1], margins[1][column + 1] - 1));
                wins &= wins - 1;
            }
        }
    }
    corners
}

/// By how much a pixel differs from the whole of its best arc. It may be given as 0 if that is not over the threshold.
#[inline(always)]
fn margin<S: Simd>(simd: S, rows: &[&[u8]; 7], x: usize, threshold: u8) -> S::u8s {
    let centre = S::u8s::from_slice(simd, &rows[3][x + 3..][..S::u8s::LEN]);
    // Any arc has one of each two opposite pixels.
    let (top, bottom) = (ring(simd, rows, x, 0), ring(simd, rows, x, 8));
    let (right, left) = (ring(simd, rows, x, 4), ring(simd, rows, x, 12));
    let (lightest, darkest) = (top.max(bottom).min(left.max(right)), top.min(bottom).max(left.min(right)));
    if !lightest.saturating_sub(centre).max(centre.saturating_sub(darkest)).simd_gt(threshold).any_true() {
        return S::u8s::splat(simd, 0);
    }
    // Two arcs share each eight pixels that start at an even place. Each is written out, so that all stays in registers.
    macro_rules! best_arc {
        ($worse:ident, $better:ident) => {
            best_arc!($worse, $better; 0 2 4 6 8 10 12 14)
        };
        ($worse:ident, $better:ident; $($first:literal)*) => {{
            let twos = [$(ring(simd, rows, x, $first).$worse(ring(simd, rows, x, $first + 1))),*];
            let fours = [$(twos[$first / 2].$worse(twos[($first / 2 + 1) % 8])),*];
            let ends = [$(ring(simd, rows, x, $first + 15).$better(ring(simd, rows, x, $first + 8))),*];
            centre$(.$better(fours[$first / 2].$worse(fours[($first / 2 + 2) % 8]).$worse(ends[$first / 2])))*
        }};
    }
    (best_arc!(min, max) - centre).max(centre - best_arc!(max, min))
}

#[inline(always)]
fn ring<S: Simd>(simd: S, rows: &[&[u8]; 7], x: usize, index: usize) -> S::u8s {
    let [dx, dy] = RING[index % 16];
    S::u8s::from_slice(simd, &rows[(3 + dy) as usize][x..][..S::u8s::LEN + 6][(3 + dx) as usize..][..S::u8s::LEN])
}

/// Harris's measure from Sobel's derivatives over 7x7 pixels.
#[inline(always)]
pub fn measure<S: Simd>(simd: S, plane: Rows, x: usize, y: usize) -> f32 {
    let (zero, is_inside) = (i16x16::splat(simd, 0), i16x16::from_fn(simd, |lane| -i16::from(lane < 7)));
    let (mut slopes, mut means) = ([zero; 9], [zero; 9]);
    for row in 0..9 {
        let (bytes, mut last) = (&plane.bytes_from(y + row - 4)[x - 4..], [0; 16]);
        let bytes = bytes.first_chunk().unwrap_or_else(|| {
            last[..9].copy_from_slice(&bytes[..9]);
            &last
        });
        let (low, high) = u8x16::from_slice(simd, bytes).widen();
        let left: i16x16<S> = low.combine(high).bitcast();
        let (middle, right) = (left.shift_elements_left::<1>(0), left.shift_elements_left::<2>(0));
        (slopes[row], means[row]) = ((right - left) & is_inside, (left + middle + middle + right) & is_inside);
    }
    let [mut xx, mut yy, mut xy] = [i32x8::splat(simd, 0); 3];
    for row in 0..7 {
        let (across, down) =
            (slopes[row] + slopes[row + 1] + slopes[row + 1] + slopes[row + 2], means[row + 2] - means[row]);
        xx += across.pairwise_dot_product(across);
        yy += down.pairwise_dot_product(down);
        xy += across.pairwise_dot_product(down);
    }
    harris(xx.reduce_sum(), yy.reduce_sum(), xy.reduce_sum(), 0)
}
