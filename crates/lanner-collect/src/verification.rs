//! Which of a pair's matches fit one scene, and whether that is flat.

use lanner::{Device, RansacOptions, Result, find_fundamental, find_homography};
use serde::{Deserialize, Serialize};

use crate::Features;

/// COLMAP keeps no pair with fewer matches.
const LEAST_MATCHES: usize = 15;
/// A scene is flat if a homography has this many tenths of the fundamental matrix's inliers.
const FLAT_TENTHS: usize = 8;

type Matrix = [[f64; 3]; 3];

#[derive(Default, Serialize, Deserialize)]
pub struct Verified {
    pub matches: Vec<[u32; 2]>,
    pub inliers: Vec<[u32; 2]>,
    pub fundamental: Option<Matrix>,
    /// Only of a flat scene, or of a camera that has only turned.
    pub homography: Option<Matrix>,
}

pub fn verify(cpu: &Device, photos: [&Features; 2], matches: Vec<[u32; 2]>, threshold: f64) -> Result<Verified> {
    if matches.len() < LEAST_MATCHES {
        return Ok(Verified::default());
    }
    let [src, dst] = [0, 1]
        .map(|side| Vec::from_iter(matches.iter().map(|pair| photos[side].points[pair[side] as usize].map(f64::from))));
    let options =
        RansacOptions { threshold, confidence: 0.999, max_iterations: 10_000, min_inliers: LEAST_MATCHES, seed: 0 };
    let Some(fundamental) = find_fundamental(cpu, (&src, &dst), &options)? else {
        return Ok(Verified { matches, ..Default::default() });
    };
    let chosen =
        |flags: &[bool]| Vec::from_iter(matches.iter().zip(flags).filter(|(_, flag)| **flag).map(|(pair, _)| *pair));
    let in_space = chosen(&fundamental.inliers);
    let min_inliers = LEAST_MATCHES.max(in_space.len() * FLAT_TENTHS / 10);
    let homography = find_homography(cpu, (&src, &dst), &RansacOptions { min_inliers, ..options })?;
    // A flat scene leaves the epipole free to gather a few wrong matches. Many more are of things off the plane.
    let on_plane = homography.as_ref().map(|homography| chosen(&homography.inliers));
    let inliers = on_plane.filter(|on_plane| on_plane.len() + LEAST_MATCHES > in_space.len()).unwrap_or(in_space);
    Ok(Verified {
        inliers,
        fundamental: Some(fundamental.matrix),
        homography: homography.map(|homography| homography.matrix),
        matches,
    })
}
