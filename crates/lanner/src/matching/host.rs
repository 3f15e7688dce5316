//! The tests and the gather on the host. Any further searches run on the job's device.

use std::ops::Range;

use super::rule::{Rule, passes_ratio_test};
use super::{Found, Pair};
use crate::array::Shape;
use crate::device::Job;
use crate::knn::{Descriptors, Neighbor, Search};
use crate::{Array, ElementType, Result};

/// Claims are checked in up to this many searches, of at least so many.
const STAIRS: usize = 8;
const MIN_STAIR: usize = 1024;

/// `step` is given if there is a cross-check.
pub fn filter(
    job: &mut Job,
    search: &Search,
    forward: &[Neighbor],
    rule: &Rule,
    step: Option<Range<f64>>,
) -> Result<Found> {
    let passes = (0..rule.queries.most).filter(|&query| passes_ratio_test(bytemuck::cast_slice(forward), query, rule));
    let mut pairs: Vec<Pair> = passes.map(|query| Pair { query, nearest: forward[2 * query as usize] }).collect();
    if let Some(step) = step {
        pairs = cross_check(job, search, forward.as_chunks().0, pairs, step)?;
    }
    let points = search.query.keypoints.zip(search.train.keypoints).map(|(a, b)| {
        let (a, b) = (a.host()?, b.host()?);
        let ends = pairs.iter().map(|pair| [a[pair.query as usize], b[pair.nearest.index as usize]]);
        Result::Ok(ends.map(|ends| ends.map(|keypoint| [keypoint.x, keypoint.y])).collect::<Vec<_>>().into())
    });
    Ok(Found { points: points.transpose()?, pairs: pairs.into() })
}

/// Keeps the claims whose query is the nearest of its train row.
///
/// The forward search settles most of that. It names every query that has the row among its two nearest, and any
/// other is at least as far from the row as from its own second neighbour. So only queries with a near second
/// neighbour are rivals, and the closer a claim is, the fewer it has.
fn cross_check(
    job: &mut Job,
    search: &Search,
    forward: &[[Neighbor; 2]],
    mut claims: Vec<Pair>,
    step: Range<f64>,
) -> Result<Vec<Pair>> {
    let as_seen_from_row = |pair: &Pair| Neighbor { cost: pair.nearest.cost, index: pair.query };
    let mut nearest_known = vec![Neighbor::NONE; search.train.len()];
    for (query, neighbors) in (0..).zip(forward) {
        for &nearest in neighbors {
            if let Some(known) = nearest_known.get_mut(nearest.index as usize) {
                *known = as_seen_from_row(&Pair { query, nearest }).min(*known);
            }
        }
    }
    claims.retain(|claim| nearest_known[claim.nearest.index as usize].index == claim.query);
    claims.sort_unstable_by_key(|claim| claim.nearest.cost);

    let (mut kept, size) = (Vec::new(), claims.len().div_ceil(STAIRS).max(MIN_STAIR));
    let share = |stairs: usize| step.start + (step.end - step.start) * (stairs * size) as f64 / claims.len() as f64;
    for (index, stair) in claims.chunks(size).enumerate() {
        let farthest = stair[stair.len() - 1].nearest.cost;
        let rivals: Vec<u32> =
            (0..).zip(forward).filter(|(_, two)| two[1].cost <= farthest).map(|(query, _)| query).collect();
        let rows: Vec<u32> = stair.iter().map(|claim| claim.nearest.index).collect();
        let gather = |side: &Descriptors, picks: &[u32]| {
            let source = side.source(search.measure.in_floats).rows()?;
            Result::Ok(Array::join(
                Shape { height: picks.len(), ..source.shape },
                picks.iter().map(|&row| source.row(row as usize)),
            ))
        };
        let (claimed, rival_rows) = (gather(&search.train, &rows)?, gather(&search.query, &rivals)?);
        let mask = search.mask.map(|mask| mask.rows()).transpose()?.map(|mask| {
            Array::build(Shape::plane(rivals.len(), rows.len(), ElementType::U8), |transposed: &mut [u8]| {
                for (column, &rival) in rivals.iter().enumerate() {
                    let (source, targets) =
                        (mask.row::<u8>(rival as usize), transposed[column..].iter_mut().step_by(rivals.len()));
                    targets.zip(&rows).for_each(|(target, &row)| *target = source[row as usize]);
                }
            })
        });
        let reverse = Search {
            query: (&claimed).into(),
            train: (&rival_rows).into(),
            mask: mask.as_ref().map(Array::view),
            ..*search
        };
        let backward = reverse.nearest(job, 1, share(index)..share(index + 1))?;
        for (claim, [rival, _]) in stair.iter().zip(backward.nearest.host()?.as_chunks().0) {
            if rivals
                .get(rival.index as usize)
                .is_none_or(|&index| as_seen_from_row(claim) <= Neighbor { index, ..*rival })
            {
                kept.push(*claim);
            }
        }
    }
    kept.sort_unstable_by_key(|pair| pair.query);
    Ok(kept)
}
