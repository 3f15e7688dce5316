//! One side of a search, brought to the GPU part by part.

use std::ops::Range;

use lanner_gpu::{Buffer, Job, Work};

use super::registry::{CUBE_WORDS, ConvertArgs, KNN_CONVERT, PART_BYTES};
use crate::array::survey::{SURVEY_BYTES, survey};
use crate::knn::descriptors::is_usable;
use crate::knn::search::{Attempt, Stop};
use crate::knn::{Descriptors, Measure, Metric};
use crate::{ArrayView, ElementType};

pub struct Side<'a> {
    source: ArrayView<'a>,
    resident: Option<&'a Buffer>,
    known_peak: Option<f32>,
    measure: Measure,
}

/// Some rows of a side as they are compared, padded to whole parts.
pub struct Part {
    pub range: Range<usize>,
    pub rows: Buffer,
    /// The greatest magnitude of floats.
    pub peak: f32,
}

impl<'a> Side<'a> {
    /// If `is_direct`, the scan checks floats itself and needs no peak.
    pub fn new(job: &Job, descriptors: &Descriptors<'a>, measure: Measure, is_direct: bool) -> Self {
        let source = descriptors.source(measure.in_floats);
        Self {
            source,
            resident: source.on(job.gpu()),
            known_peak: descriptors
                .survey
                .map(|survey| survey.peak)
                .or((is_direct && measure.in_floats).then_some(0.0)),
            measure,
        }
    }

    pub fn source_row_bytes(&self) -> usize {
        self.source.shape.row_bytes()
    }

    fn padded_row_bytes(&self) -> usize {
        self.measure.row_bytes(self.source.width()).next_multiple_of(PART_BYTES)
    }

    fn has_floats(&self) -> bool {
        self.source.element_type() == ElementType::F32
    }

    fn narrows(&self) -> bool {
        self.has_floats() && !self.measure.in_floats
    }

    fn converts(&self) -> bool {
        self.narrows() || self.padded_row_bytes() != self.source_row_bytes()
    }

    /// The buffers that [`part`](Self::part) needs for so many rows.
    pub fn sizes(&self, rows: usize) -> [usize; 3] {
        let staging = if self.resident.is_some() { 0 } else { (rows * self.source_row_bytes()).next_multiple_of(4) };
        [staging, if self.converts() { rows * self.padded_row_bytes() } else { 0 }, SURVEY_BYTES]
    }

    pub fn part(
        &self,
        job: &mut Job,
        [staging, converted, status]: &[Buffer; 3],
        range: Range<usize>,
    ) -> Attempt<Part> {
        let (width, row_bytes) = (self.source.width(), self.source_row_bytes());
        let packed = match self.resident {
            Some(buffer) => buffer.slice(range.start * row_bytes..(range.end * row_bytes).next_multiple_of(4)),
            None => {
                self.source.rows()?.range(range.clone()).upload(job, staging, row_bytes)?;
                staging.clone()
            }
        };

        let mut peak = self.known_peak.unwrap_or(0.0);
        if self.has_floats() && self.known_peak.is_none() {
            let (extent, are_natural) = survey(job, &packed, range.len() * width, ElementType::F32, status)?;
            peak = extent.peak();
            if !is_usable(peak) || (self.narrows() && (peak > 255.0 || !are_natural)) {
                return Err(Stop::Misfit);
            }
        }
        if !self.converts() {
            return Ok(Part { range, rows: packed, peak });
        }
        let row_words = self.padded_row_bytes() / 4;
        let args = ConvertArgs {
            rows: range.len() as u32,
            width: if self.narrows() { width } else { row_bytes } as u32,
            row_words: row_words as u32,
            narrows: self.narrows().into(),
            adds_parity: (self.measure.metric == Metric::Hamming2).into(),
        };
        let work = Work::new((range.len() * row_words).div_ceil(CUBE_WORDS), CUBE_WORDS * 100);
        // SAFETY: `converted` was sized for a whole part, and the kernel reads only within the source rows.
        unsafe { job.launch(&KNN_CONVERT, [&packed, converted], &args, work)? };
        Ok(Part { range, rows: converted.clone(), peak })
    }
}
