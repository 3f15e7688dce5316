//! The least cost in each group by a matrix product of codes, with bounds on its error.

use bytemuck::Zeroable;
use lanner_gpu::{Buffer, Job, Result, Work};

use super::registry::{
    Block, CentreArgs, EncodeArgs, FLOAT_L2, KNN_CENTRE, KNN_ENCODE, KNN_SCAN_BITS, KNN_SCAN_BYTES, KNN_SCAN_BYTES_L1,
    KNN_SCAN_FLOATS, KNN_SCAN_FLOATS_L1, KNN_SCAN_SHORT_BYTES, KNN_SCAN_SHORT_FLOATS, Operation, PANEL_PARTS,
    PANEL_ROWS, PANEL_VECTORS, PART_BYTES, SCAN_QUERIES, ScanArgs, Slack, THREADS, formula_and_operation,
};
use super::side::Part;
use crate::knn::Metric;
use crate::knn::cost::{PRODUCT_BASE, UNDERFLOW, summation_error};
use crate::knn::search::Search;

pub struct Product {
    metric: Metric,
    formula: u32,
    operation: Operation,
    width: usize,
    row_parts: usize,
    /// Whether codes are `f16`, and so half as long as the rows.
    halves: bool,
    code_parts: usize,
    /// For one cube and panel.
    pub panel_instructions: usize,
}

impl Product {
    pub fn new(job: &Job, search: &Search) -> Self {
        let ((formula, operation), target) = (formula_and_operation(search.measure), job.gpu().adapter().target);
        let halves = operation.is_float() && operation.uses_tensor_cores(target);
        let code_parts = search.parts().div_ceil(1 + usize::from(halves));
        Self {
            metric: search.measure.metric,
            formula,
            operation,
            width: search.query.rows.width(),
            row_parts: search.parts(),
            halves,
            code_parts,
            panel_instructions: SCAN_QUERIES * PANEL_ROWS * (2 + operation.instructions(code_parts, target)),
        }
    }

    fn slabs(&self) -> usize {
        self.code_parts.div_ceil(PANEL_PARTS)
    }

    /// The centre, then codes and norms of the queries and of the train rows.
    pub fn sizes(&self, block: usize, chunk: usize) -> [usize; 5] {
        let [queries, rows] = [block.next_multiple_of(SCAN_QUERIES), chunk.next_multiple_of(PANEL_ROWS)];
        let code_bytes = self.slabs() * PANEL_PARTS * PART_BYTES;
        [self.row_parts * PART_BYTES, queries * code_bytes, queries * 4, rows * code_bytes, rows * 4]
    }

    /// The power of two that brings the magnitudes of a part, less the centre, to at most 2^15.
    fn unit(&self, part: &Part, chunk: &Part) -> f32 {
        let peak = part.peak + if self.formula == FLOAT_L2 { chunk.peak } else { 0.0 };
        if self.halves { f32::from_bits(peak.max(1e-12).to_bits() & 0x7f80_0000) / 16_384.0 } else { 1.0 }
    }

    /// Records the launches that fill `minima`.
    pub fn scan(
        &self,
        job: &mut Job,
        [centre, query_codes, query_norms, train_codes, train_norms]: &[Buffer; 5],
        (queries, chunk, is_new_chunk): (&Part, &Part, bool),
        block: &Block,
        [allowed, minima]: [&Buffer; 2],
    ) -> Result<Slack> {
        let (query_unit, train_unit) = (self.unit(queries, chunk), self.unit(chunk, chunk));
        let (query_cubes, panels) =
            (queries.range.len().div_ceil(SCAN_QUERIES), chunk.range.len().div_ceil(PANEL_ROWS));
        let adds_norms = !matches!(self.metric, Metric::Dot | Metric::L1);
        let encode =
            |job: &mut Job, part: &Part, panels, unit: f32, keeps_norms: bool, [codes, norms]: [&Buffer; 2]| {
                let args = EncodeArgs {
                    rows: part.range.len() as u32,
                    parts: self.row_parts as u32,
                    slabs: self.slabs() as u32,
                    formula: self.formula,
                    keeps_norms: keeps_norms.into(),
                    halves: self.halves.into(),
                    per_unit: unit.recip(),
                    squared_unit: unit * unit,
                };
                let work = Work::new(panels, self.slabs() * PANEL_VECTORS * 250);
                // SAFETY: codes and norms were sized for whole panels, and the kernel clamps its row indices.
                unsafe { job.launch(&KNN_ENCODE, [&part.rows, centre, codes, norms], &args, work) }
            };
        if is_new_chunk {
            if self.formula == FLOAT_L2 {
                let args = CentreArgs { rows: block.rows, row_words: 4 * block.parts };
                let work = Work::new((4 * self.row_parts).div_ceil(THREADS), THREADS * 300);
                // SAFETY: the centre is as long as a row, and the samples are rows of the chunk.
                unsafe { job.launch(&KNN_CENTRE, [&chunk.rows, centre], &args, work)? };
            }
            encode(job, chunk, panels, train_unit, adds_norms, [train_codes, train_norms])?;
        }
        // The error of a product grows with the query's length, so that is kept too.
        encode(job, queries, 2 * query_cubes, query_unit, self.metric != Metric::L1, [query_codes, query_norms])?;

        // Enough cubes for several waves, each long enough to be worth loading its queries for.
        let even_share = (query_cubes * panels).div_ceil(job.gpu().processors() * 16).next_multiple_of(4);
        let split_panels = even_share.min(job.longest_cube() / self.panel_instructions).clamp(1, panels);
        let args = ScanArgs {
            queries: block.queries,
            panels: panels as u32,
            split_panels: split_panels as u32,
            parts: self.code_parts as u32,
            slabs: self.slabs() as u32,
            pitch: block.pitch,
            has_mask: block.has_mask,
            weight: match self.metric {
                Metric::L1 => 1.0,
                Metric::Dot => -query_unit * train_unit,
                _ => -2.0 * query_unit * train_unit,
            },
            adds_norms: adds_norms.into(),
            base: if self.metric == Metric::Dot && !self.operation.is_float() { PRODUCT_BASE } else { 0 },
        };
        let kernel = match self.operation {
            Operation::ByteProduct if self.slabs() == 1 => &KNN_SCAN_SHORT_BYTES,
            Operation::FloatProduct if self.slabs() == 1 => &KNN_SCAN_SHORT_FLOATS,
            Operation::ByteProduct => &KNN_SCAN_BYTES,
            Operation::BitProduct => &KNN_SCAN_BITS,
            Operation::ByteDifference => &KNN_SCAN_BYTES_L1,
            Operation::FloatProduct => &KNN_SCAN_FLOATS,
            Operation::FloatDifference => &KNN_SCAN_FLOATS_L1,
        };
        let work = Work::new(query_cubes * panels.div_ceil(split_panels), split_panels * self.panel_instructions);
        let buffers = [query_codes, query_codes, query_norms, train_codes, train_norms, allowed, minima];
        // SAFETY: the codes fill whole panels, and a query's pitch covers the groups of all of them.
        unsafe { job.launch(kernel, buffers, &args, work)? };
        Ok(self.slack(query_unit, train_unit, chunk.peak))
    }

    fn slack(&self, query_unit: f32, train_unit: f32, train_peak: f32) -> Slack {
        if !self.operation.is_float() {
            return Slack::zeroed();
        }
        // Subtracting the centre rounds too. An `f16` has 11 bits, and is normal from 2^-14.
        let (rounding, least) = if self.halves { (0.5f32.powi(11), 0.5f32.powi(14)) } else { (0.0, 0.0) };
        let root_width = (self.width as f32).sqrt();
        Slack {
            summation: summation_error(self.width),
            rounding: rounding + f32::EPSILON,
            underflow: UNDERFLOW,
            // What underflows in a query's norm hides this much of its length.
            flushed: root_width * least * (query_unit + train_unit * f32::from(self.formula == FLOAT_L2))
                + UNDERFLOW.sqrt(),
            flushed_from_rows: root_width * least * train_unit,
            longest_row: root_width * train_peak,
        }
    }
}
