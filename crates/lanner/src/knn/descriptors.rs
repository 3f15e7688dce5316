//! What a search takes, and the checks on it.

use lanner_gpu::Buffer;

use super::Metric;
use crate::array::{Rows, Shape};
use crate::error::require;
use crate::stored::Stored;
use crate::{Array, ArrayView, ElementType, Error, Features, Keypoint, Result};

/// Integer costs of longer rows would pass 2^31.
const MAX_WIDTH: usize = 32_768;
/// Squared distances of greater values could overflow `f32`.
pub const MAX_MAGNITUDE: f32 = 1e15;

/// One side of a search: an [`ArrayView`], or a borrowed [`Array`], [`Features`] or [`TrainSet`](super::TrainSet).
#[derive(Clone, Copy)]
pub struct Descriptors<'a> {
    pub(crate) rows: ArrayView<'a>,
    pub(crate) survey: Option<&'a Survey>,
    pub(crate) metric: Option<Metric>,
    pub(crate) keypoints: Option<&'a Stored<Keypoint>>,
    /// The first row of each image.
    pub(crate) starts: &'a [u32],
    /// If the host does not know how many of the rows are real, a word on the GPU that does.
    pub(crate) length: Option<&'a Buffer>,
}

/// What is known of rows of floats once they have all been read.
pub struct Survey {
    /// The greatest magnitude.
    pub peak: f32,
    /// The rows as bytes, if that is all they hold.
    pub bytes: Option<Array>,
}

impl<'a> From<ArrayView<'a>> for Descriptors<'a> {
    fn from(rows: ArrayView<'a>) -> Self {
        Self { rows, survey: None, metric: None, keypoints: None, starts: &[0], length: None }
    }
}

impl<'a> From<&'a Array> for Descriptors<'a> {
    fn from(array: &'a Array) -> Self {
        array.view().into()
    }
}

impl<'a> From<&'a Features> for Descriptors<'a> {
    fn from(features: &'a Features) -> Self {
        Self { metric: Some(features.metric()), keypoints: Some(&features.keypoints), ..features.descriptors().into() }
    }
}

impl std::fmt::Debug for Descriptors<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Descriptors").field("rows", &self.rows).finish_non_exhaustive()
    }
}

impl<'a> Descriptors<'a> {
    /// The rows, as they were given.
    pub fn rows(&self) -> ArrayView<'a> {
        self.rows
    }

    pub(crate) fn len(&self) -> usize {
        self.rows.height()
    }

    /// The rows to read in a search in floats, or in one in bytes.
    pub(crate) fn source(&self, in_floats: bool) -> ArrayView<'a> {
        self.survey.and_then(|survey| survey.bytes.as_ref()).filter(|_| !in_floats).map_or(self.rows, Array::view)
    }

    /// Checks that the rows can be descriptors, and gives their length and type.
    pub(crate) fn row_type(&self, name: &str) -> Result<String> {
        let Shape { width, height, channels, element } = self.rows.shape;
        require!(channels == 1, "{name} is {height} x {width} x {channels}, but must have two dimensions");
        require!(element != ElementType::U16, "{name} holds {element}, but must hold u8 or f32");
        require!((1..=MAX_WIDTH).contains(&width), "{name} has rows of {width} values, but may have 1 to {MAX_WIDTH}");
        Ok(format!("{width} x {element}"))
    }

    /// Fails with the place of the first float that cannot be compared.
    pub(crate) fn check_values(&self, name: &str) -> Result<()> {
        let Some((x, y, value)) = self.rows.rows()?.first_beyond(MAX_MAGNITUDE) else { return Ok(()) };
        Err(Error::InvalidInput(format!(
            "{name}[{y}, {x}] is {value:e}, but must be a number within ±{MAX_MAGNITUDE:e}"
        )))
    }
}

pub fn is_usable(value: f32) -> bool {
    value.abs() <= MAX_MAGNITUDE
}

/// Packs rows of floats as bytes, and tells whether that kept every value.
#[inline(always)]
pub fn narrow(rows: Rows, mut bytes: &mut [u8]) -> bool {
    // Adding 2^23 leaves the nearest integer in the low bits.
    const ROUNDER: f32 = 8_388_608.0;
    let mut is_exact = true;
    for run in rows.runs::<f32>() {
        for (byte, &value) in bytes.split_off_mut(..run.len()).expect("the rows fit").iter_mut().zip(run) {
            *byte = (value + ROUNDER).to_bits() as u8;
            is_exact &= f32::from(*byte) == value;
        }
    }
    is_exact
}
