//! Features, checked to lie inside the window. Their nodes add the threshold or the set.

use super::element::{Element, Parsed};
use crate::cascade::model::{Rectangle, Test};

/// Sums of boxes times such weights stay finite.
const MAX_WEIGHT: f64 = 1e30;

/// `reach` gives the least column and row that the feature touches, and the greatest.
fn rectangle(at: Element, numbers: &[f64], window: [usize; 2], reach: fn([i64; 4]) -> [i64; 4]) -> Parsed<Rectangle> {
    let mut sides = [0; 4];
    for (side, &number) in sides.iter_mut().zip(numbers) {
        *side = at.integer(number)?.into();
    }
    let ([left, top, right, bottom], [width, height]) = (reach(sides), window);
    if sides.iter().chain(&[left, top]).any(|&side| side < 0) || right > width as i64 || bottom > height as i64 {
        return Err(at.fault(format_args!("the rectangle {sides:?} reaches outside the {width}x{height} window")));
    }
    Ok(sides.map(|side| side as usize))
}

pub fn haar(feature: Element, window: [usize; 2]) -> Parsed<Test> {
    let is_tilted = feature.find("tilted").map_or(Ok(0.0), Element::number)? != 0.0;
    let reach = if is_tilted {
        |[x, y, w, h]: [i64; 4]| [x - h, y, x + w, y + w + h]
    } else {
        |[x, y, w, h]: [i64; 4]| [x, y, x + w, y + h]
    };
    let list = feature.child("rects")?;
    let parts = list.list(|at| {
        let numbers @ [.., weight] = at.exactly::<5>()?;
        if weight.abs() > MAX_WEIGHT {
            return Err(at.fault(format_args!("the weight {weight:e} is beyond ±{MAX_WEIGHT:e}")));
        }
        Ok((rectangle(at, &numbers, window, reach)?, weight as f32))
    })?;
    if parts.len() > 3 {
        return Err(list.fault(format_args!("a feature has {} rectangles, but may have 3", parts.len())));
    }
    let parts = [0, 1, 2].map(|index| parts.get(index).copied().unwrap_or_default());
    Ok(Test::Haar { boxes: parts.map(|part| part.0), weights: parts.map(|part| part.1), is_tilted, threshold: 0.0 })
}

pub fn lbp(feature: Element, window: [usize; 2]) -> Parsed<Test> {
    let at = feature.child("rect")?;
    let cell = rectangle(at, &at.exactly::<4>()?, window, |[x, y, w, h]| [x, y, x + 3 * w, y + 3 * h])?;
    Ok(Test::Lbp { cell, set: [0; 8] })
}
