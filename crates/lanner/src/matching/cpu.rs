use lanner_gpu::Result;

use super::rule::{Rule, is_match};
use super::{Match, Matches};
use crate::Features;
use crate::knn::NearestTwo;
use crate::stored::Stored;

pub fn filter(
    a: &Features,
    b: &Features,
    forward: &Stored<NearestTwo>,
    backward: Option<&Stored<NearestTwo>>,
    rule: &Rule,
) -> Result<Matches> {
    let (forward, backward) = (forward.host()?, backward.map_or(Ok(&[][..]), Stored::host)?);
    let pairs: Vec<Match> = (0..)
        .zip(forward)
        .filter(|&(query, _)| is_match(bytemuck::cast_slice(forward), bytemuck::cast_slice(backward), query, rule))
        .map(|(query, [nearest, _])| Match { a: query, b: nearest.index, squared_distance: nearest.squared_distance })
        .collect();
    let (a, b) = (a.keypoints.host()?, b.keypoints.host()?);
    let points =
        pairs.iter().map(|pair| [a[pair.a as usize], b[pair.b as usize]].map(|keypoint| [keypoint.x, keypoint.y]));
    Ok(Matches { points: points.collect::<Vec<_>>().into(), pairs: pairs.into() })
}
