//! From one channel's sums of products to numerators and energies, row by row, and after the last channel to scores.

use std::ops::Range;

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use super::boxes::{Boxes, Total};
use super::sink::Sink;
use super::source::Source;
use super::{Crew, Tile};
use crate::correlation::pattern::Sum;
use crate::correlation::request::{Attempt, Request, Stop};
use crate::correlation::score::{
    CENTRED, DIFFERENCE, Gauge, PRODUCT, Scoring, exact_terms, is_in_doubt, score, window_terms,
};

/// The sums of a batch: values from one sum to the next, from row to row, and from tile to tile.
#[derive(Clone, Copy)]
pub struct Planes<'a, T> {
    pub values: &'a [T],
    pub plane: usize,
    pub pitch: usize,
    pub tile: usize,
}

impl<'a, T> Planes<'a, T> {
    pub fn of_one_tile(values: &'a [T], pitch: usize) -> Self {
        Self { values, plane: 0, pitch, tile: 0 }
    }

    #[inline(always)]
    fn row(&self, sum: Sum, (tile, y): (usize, usize)) -> &'a [T] {
        &self.values[sum as usize * self.plane + y * self.pitch + tile * self.tile..]
    }
}

#[derive(Clone, Copy)]
pub enum Sums<'a> {
    Exact(Planes<'a, i32>),
    Single(Planes<'a, f32>),
    Double(Planes<'a, f64>),
}

enum Windows {
    Unneeded,
    Narrow(Boxes<i32>),
    Wide(Boxes<i64>),
}

pub struct Scorer<'a, 's> {
    request: &'a Request<'a>,
    source: &'a Source<'a>,
    sums: Sums<'a>,
    sink: &'a Sink<'s>,
    scoring: Scoring,
    gauge: Gauge,
    /// The channel of the pattern.
    channel: usize,
}

/// Runs a loop in a copy for each form, so that none has a branch.
macro_rules! for_form {
    ($value:expr, $form:ident => $body:expr) => {
        match $value {
            $form @ DIFFERENCE => $body,
            $form @ PRODUCT => $body,
            _ => {
                let $form = CENTRED;
                $body
            }
        }
    };
}

impl<'a, 's> Scorer<'a, 's> {
    pub fn new(request: &'a Request, source: &'a Source, sums: Sums<'a>, is_final: bool, sink: &'a Sink<'s>) -> Self {
        let channel = source.channel.min(request.pattern.shape().channels - 1);
        let mut scoring = request.levels.scoring(!matches!(sums, Sums::Single(_)));
        if is_final {
            scoring.scale = 1.0;
        }
        Self { request, source, sums, sink, scoring, gauge: request.levels.gauge(channel), channel }
    }

    /// `totals` has numerators and energies for each row of both tiles, unless there is one channel.
    pub fn run(&self, crew: &mut Crew, tiles: &[Tile], step: [usize; 2], totals: &mut [f32]) -> Attempt<()> {
        let rows = step[1].div_ceil(crew.threads().max((step[0] * step[1]) >> 20));
        let bands = totals.chunks_mut(4 * step[0] * rows).chain(std::iter::repeat_with(Default::default));
        crew.run(bands.take(step[1].div_ceil(rows)), |band, totals: &mut [f32]| {
            let (first, second) = totals.split_at_mut(totals.len() / 2);
            tiles.iter().zip([first, second]).enumerate().try_for_each(|(index, (tile, totals))| {
                let rows = band * rows..tile[1].len().min((band + 1) * rows);
                dispatch!(self.source.level, simd => self.score_rows(simd, index, tile, rows, totals))
            })
        })
    }

    #[inline(always)]
    fn score_rows<S: Simd>(
        &self,
        simd: S,
        index: usize,
        [xs, ys]: &Tile,
        rows: Range<usize>,
        totals: &mut [f32],
    ) -> Attempt<()> {
        let (request, top, size) = (self.request, ys.start + rows.start, self.request.pattern.size());
        let slides = request.slides() || (matches!(self.sums, Sums::Exact(_)) && self.scoring.form == CENTRED);
        if let (Sums::Single(planes), false, true) = (self.sums, slides, totals.is_empty()) {
            // The products are the scores but for a factor, so one pass will do.
            let (scale, mut spare) = (request.levels.factor() * self.scoring.scale, vec![0.0; xs.len()]);
            let scoring = Scoring { scale, is_normed: 0, ..self.scoring };
            for y in rows {
                self.sink.put(
                    xs.start,
                    ys.start + y,
                    self.source.channel,
                    &mut spare,
                    #[inline(always)]
                    |scores| {
                        scores
                            .iter_mut()
                            .zip(planes.row(Sum::Products, (index, y)))
                            .for_each(|(value, &sum)| *value = score(sum, 0.0, &scoring));
                    },
                );
            }
            return Ok(());
        }
        let mut windows = match (slides, request.is_narrow()) {
            (false, _) => Windows::Unneeded,
            (true, true) => Windows::Narrow(Boxes::new(xs, top, size)),
            (true, false) => Windows::Wide(Boxes::new(xs, top, size)),
        };
        let (mut terms, mut totals) = (vec![0.0; 2 * xs.len()], totals.chunks_exact_mut(2 * xs.len()));
        let mut spare = vec![0.0; xs.len()];
        for y in rows {
            let (numerators, energies) = terms.split_at_mut(xs.len());
            self.find_terms(simd, (index, y), &mut windows, numerators, energies)?;
            if let Some(totals) = totals.next() {
                if self.channel > 0 {
                    terms.iter_mut().zip(&*totals).for_each(|(term, total)| *term += total);
                }
                totals.copy_from_slice(&terms);
            }
            if self.channel + 1 == request.pattern.shape().channels {
                let (numerators, energies) = terms.split_at(xs.len());
                let scoring = self.scoring;
                if scoring.doubt_to > 0.0
                    && energies.iter().fold(false, |any, &energy| any | is_in_doubt(energy, &scoring))
                {
                    return Err(Stop::Doubt);
                }
                self.sink.put(
                    xs.start,
                    ys.start + y,
                    self.source.channel,
                    &mut spare,
                    #[inline(always)]
                    |scores| finish(numerators, energies, scoring, scores),
                );
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn find_terms<S: Simd>(
        &self,
        simd: S,
        row: (usize, usize),
        windows: &mut Windows,
        numerators: &mut [f32],
        energies: &mut [f32],
    ) -> Attempt<()> {
        let (factor, gauge) = (self.request.levels.factor(), self.gauge);
        match self.sums {
            Sums::Exact(planes) => {
                let products = planes.row(Sum::Products, row);
                let Windows::Narrow(boxes) = windows else {
                    numerators.iter_mut().zip(products).for_each(|(numerator, &sum)| *numerator = sum as f32);
                    return Ok(());
                };
                boxes.advance(simd, self.source, &gauge)?;
                let all = numerators.iter_mut().zip(energies).zip(products.iter().zip(&boxes.sums).zip(&boxes.squares));
                for_form!(self.scoring.form, form => for ((numerator, energy), ((&products, &sum), &squares)) in all {
                    (*numerator, *energy) = exact_terms(products, sum, squares, &gauge, form);
                });
                return Ok(());
            }
            Sums::Single(planes) => {
                numerators
                    .iter_mut()
                    .zip(planes.row(Sum::Products, row))
                    .for_each(|(numerator, sum)| *numerator = sum * factor);
            }
            Sums::Double(planes) if self.request.pattern.is_masked() => {
                self.find_masked_terms(planes, row, numerators, energies)
            }
            Sums::Double(planes) => {
                numerators
                    .iter_mut()
                    .zip(planes.row(Sum::Products, row))
                    .for_each(|(numerator, &sum)| *numerator = sum as f32 * factor);
            }
        }
        match windows {
            Windows::Unneeded => Ok(()),
            Windows::Narrow(boxes) => self.add_window_terms(simd, boxes, numerators, energies),
            Windows::Wide(boxes) => self.add_window_terms(simd, boxes, numerators, energies),
        }
    }

    #[inline(always)]
    fn add_window_terms<S: Simd, T: Total>(
        &self,
        simd: S,
        boxes: &mut Boxes<T>,
        numerators: &mut [f32],
        energies: &mut [f32],
    ) -> Attempt<()> {
        let gauge = self.gauge;
        boxes.advance(simd, self.source, &gauge)?;
        let all = numerators.iter_mut().zip(energies).zip(boxes.sums.iter().zip(&boxes.squares));
        for_form!(self.scoring.form, form => for ((numerator, energy), (&sum, &squares)) in all {
            let terms = window_terms(&T::window(sum, squares, &gauge), &gauge, form);
            (*numerator, *energy) = (*numerator + terms.0, terms.1);
        });
        Ok(())
    }

    #[inline(always)]
    fn find_masked_terms(
        &self,
        planes: Planes<f64>,
        row: (usize, usize),
        numerators: &mut [f32],
        energies: &mut [f32],
    ) {
        let fold = self.request.levels.fold(self.channel);
        let [products, squares, means, levers] = fold.sums.map(|sum| planes.row(sum, row));
        let sums = products.iter().zip(squares).zip(means.iter().zip(levers));
        for ((numerator, energy), ((products, squares), (mean, lever))) in numerators.iter_mut().zip(energies).zip(sums)
        {
            *numerator = (products * fold.of_products + squares * fold.of_squares + fold.constant) as f32;
            *energy = (squares - mean * lever * fold.of_lever) as f32;
        }
    }
}

#[inline(always)]
fn finish(numerators: &[f32], energies: &[f32], scoring: Scoring, scores: &mut [f32]) {
    let all = scores.iter_mut().zip(numerators.iter().zip(energies));
    if scoring.is_normed == 0 {
        for (value, (&numerator, _)) in all {
            *value = score(numerator, 0.0, &Scoring { is_normed: 0, ..scoring });
        }
    } else {
        for (value, (&numerator, &energy)) in all {
            *value = score(numerator, energy, &Scoring { is_normed: 1, ..scoring });
        }
    }
}
