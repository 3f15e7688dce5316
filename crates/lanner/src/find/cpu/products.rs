//! Sums the products of the terms of a fit.

use fearless_simd::prelude::*;

use crate::find::method::{PRODUCTS, TERMS, at};

pub struct Sums<S: Simd> {
    simd: S,
    sums: [S::f32s; PRODUCTS],
}

impl<S: Simd> Sums<S> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        Self { simd, sums: [S::f32s::splat(simd, 0.0); PRODUCTS] }
    }

    /// Adds rows of terms, in whole vectors. The first has their weights, in the place of the term that is 1.
    #[inline(always)]
    pub fn add(&mut self, rows: [&[f32]; TERMS], length: usize) {
        // A few rows of the triangle at a time fit the registers.
        self.add_rows::<0, 1>(rows, length);
        self.add_rows::<1, 3>(rows, length);
        self.add_rows::<3, TERMS>(rows, length);
    }

    #[inline(always)]
    fn add_rows<const FIRST: usize, const END: usize>(&mut self, rows: [&[f32]; TERMS], length: usize) {
        let (simd, lanes, mut sums) = (self.simd, S::f32s::LEN, self.sums);
        for first in (0..length).step_by(lanes) {
            let mut own = [S::f32s::splat(simd, 0.0); TERMS];
            for (term, row) in own.iter_mut().zip(rows) {
                *term = S::f32s::from_slice(simd, &row[first..][..lanes]);
            }
            let weight = std::mem::replace(&mut own[0], S::f32s::splat(simd, 1.0));
            for row in FIRST..END {
                let weighted = own[row] * weight;
                for column in row..TERMS {
                    sums[at(row, column)] = weighted.mul_add(own[column], sums[at(row, column)]);
                }
            }
        }
        self.sums = sums;
    }

    #[inline(always)]
    pub fn totals(self) -> [f32; PRODUCTS] {
        let mut totals = [0.0; PRODUCTS];
        for (total, sum) in totals.iter_mut().zip(self.sums) {
            *total = sum.reduce_sum();
        }
        totals
    }
}
