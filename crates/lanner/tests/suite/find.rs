//! Finding templates. Parts are drawn from a formula, so their poses are known exactly.

use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use lanner::{Array, ArrayView, Error, FindOptions, Finder, Hit, find, find_many, match_template};
use proptest::prelude::*;

use crate::Subject;
use crate::inputs::{array, assert_error, blobs, check};

crate::tests![
    poses_are_found_to_a_fraction_of_a_pixel,
    a_large_template_is_found_as_exactly,
    without_ranges_hits_are_the_peaks_of_the_score_map,
    hits_keep_to_the_ranges_the_count_and_the_overlap,
    masked_and_transparent_pixels_are_left_out,
    every_type_of_scene_gives_the_same_hits,
    tiles_lose_and_double_nothing,
    finders_are_shared_by_threads_and_share_a_pass,
    progress_rises_and_can_cancel,
    any_sizes_and_ranges_give_sound_hits,
    bad_input_is_named,
];

const ALL_ANGLES: [f64; 2] = [-180.0, 180.0];

/// x, y, the angle and the scale.
type Pose = [f64; 4];

/// A sum of waves, at least 9 pixels long, on a rectangle.
struct Part {
    size: [usize; 2],
    waves: Vec<[f64; 3]>,
}

impl Part {
    fn new(size: [usize; 2], seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut wave = |index: usize| {
            let (rate, (sine, cosine)) = (0.7 / (1.0 + index as f64 / 6.0), (rng.f64() * 7.0).sin_cos());
            [rate * cosine, rate * sine, rng.f64() * 7.0]
        };
        Self { size, waves: (0..24).map(&mut wave).collect() }
    }

    fn at(&self, u: f64, v: f64) -> u8 {
        (128.5
            + 9.0 * self.waves.iter().map(|[across, down, phase]| (across * u + down * v + phase).sin()).sum::<f64>())
            as u8
    }

    fn template(&self) -> Array {
        let ([width, height], centred) = (self.size, |at: usize, side: usize| at as f64 + 0.5 - side as f64 / 2.0);
        let pixel = |index: usize| self.at(centred(index % width, width), centred(index / width, height));
        array(&(0..width * height).map(pixel).collect::<Vec<_>>(), width)
    }

    /// Instances on blobs, darker than the template and with noise.
    fn scene(&self, [width, height]: [usize; 2], poses: &[Pose]) -> Array {
        let (mut pixels, mut rng) = (blobs(width, height, 900, 1).values::<u8>().unwrap().to_vec(), Rng::with_seed(2));
        for &[x, y, angle, scale] in poses {
            let (sine, cosine) = angle.to_radians().sin_cos();
            for (index, pixel) in pixels.iter_mut().enumerate() {
                let [right, down] =
                    [(index % width) as f64 - x, (index / width) as f64 - y].map(|offset| offset / scale);
                let (u, v) = (cosine * right + sine * down, cosine * down - sine * right);
                if u.abs() <= self.size[0] as f64 / 2.0 && v.abs() <= self.size[1] as f64 / 2.0 {
                    *pixel = (0.7 * f64::from(self.at(u, v)) + 20.0 + 5.0 * rng.f64()) as u8;
                }
            }
        }
        array(&pixels, width)
    }
}

fn turning() -> FindOptions<'static> {
    FindOptions { angles: ALL_ANGLES, ..Default::default() }
}

/// Asserts that the hits are these poses, within 0.1 pixels, 0.1 degrees and 0.5% of scale, and best first.
#[track_caller]
fn assert_poses(hits: &[Hit], poses: &[Pose]) {
    assert_eq!(hits.len(), poses.len(), "{hits:#?}");
    assert!(hits.is_sorted_by(|a, b| a.score >= b.score));
    for pose @ [x, y, angle, scale] in poses {
        let is_same = |hit: &Hit| {
            let turn = (hit.angle - angle + 180.0).rem_euclid(360.0) - 180.0;
            (hit.x - x).hypot(hit.y - y) < 0.1 && turn.abs() < 0.1 && (hit.scale / scale - 1.0).abs() < 0.005
        };
        assert!(hits.iter().any(is_same), "{pose:?} is not among {hits:#?}");
    }
}

const TURNED: [Pose; 3] = [[60.3, 55.6, 33.3, 1.0], [190.8, 70.1, -179.8, 1.0], [120.5, 160.25, -91.0, 1.0]];

fn poses_are_found_to_a_fraction_of_a_pixel(subject: &Subject) {
    let (device, part) = (subject.open(), Part::new([70, 51], 1));
    let hits = find(&device, &part.scene([260, 210], &TURNED), &part.template(), &turning()).unwrap();
    assert_poses(&hits, &TURNED);

    // The first two touch the scene's corners.
    let poses =
        [[34.5, 25.0, 0.0, 1.0], [373.5, 264.0, 90.0, 2.0], [150.2, 60.7, 140.0, 0.7], [110.9, 220.4, -20.0, 1.45]];
    let options = FindOptions { scales: [0.6, 2.2], ..turning() };
    let hits = find(&device, &part.scene([425, 335], &poses), &part.template(), &options).unwrap();
    assert_poses(&hits, &poses);
    let corners = hits.iter().find(|hit| hit.scale > 1.9).unwrap().corners;
    let expected = [[424.5, 194.0], [424.5, 334.0], [322.5, 334.0], [322.5, 194.0]];
    assert!(
        corners.as_flattened().iter().zip(expected.as_flattened()).all(|(a, b)| (a - b).abs() < 0.2),
        "{corners:?}"
    );
}

fn a_large_template_is_found_as_exactly(subject: &Subject) {
    let (part, poses) = (Part::new([301, 240], 5), [[230.4, 209.7, 127.3, 1.0]]);
    let options = FindOptions { angles: [120.0, 140.0], ..turning() };
    assert_poses(&find(&subject.open(), &part.scene([450, 420], &poses), &part.template(), &options).unwrap(), &poses);
}

fn without_ranges_hits_are_the_peaks_of_the_score_map(subject: &Subject) {
    let (device, part) = (subject.open(), Part::new([21, 16], 2));
    let poses = [[10.0, 7.5, 0.0, 1.0], [80.3, 40.2, 0.0, 1.0], [189.0, 111.5, 0.0, 1.0]];
    let (scene, template) = (part.scene([200, 120], &poses), part.template());
    assert_poses(
        &find(&device, &scene, &template, &FindOptions { min_score: 0.9, ..Default::default() }).unwrap(),
        &poses,
    );

    let map = match_template(&device, &scene, &template, &Default::default()).unwrap();
    let (scores, width) = (map.values::<f32>().unwrap(), map.view().width());
    let is_near = |a: usize, b: usize| (a % width).abs_diff(b % width) <= 1 && (a / width).abs_diff(b / width) <= 1;
    let around =
        |at: usize| (at.saturating_sub(width + 1)..scores.len().min(at + width + 2)).filter(move |&b| is_near(at, b));
    let is_peak = |&at: &usize| scores[at] >= 0.3 && around(at).all(|other| (scores[other], at) <= (scores[at], other));
    let mut expected: Vec<_> = (0..scores.len()).filter(is_peak).map(|at| (scores[at], at)).collect();
    expected.sort_by(|a, b| b.0.total_cmp(&a.0));
    let hits =
        find(&device, &scene, &template, &FindOptions { min_score: 0.3, max_overlap: 1.0, ..Default::default() });
    let place = |hit: &Hit| (hit.score, (hit.y - 7.5).round() as usize * width + (hit.x - 10.0).round() as usize);
    assert!(expected.len() > 20);
    assert_eq!(hits.unwrap().iter().map(place).collect::<Vec<_>>(), expected);
}

fn hits_keep_to_the_ranges_the_count_and_the_overlap(subject: &Subject) {
    let (device, part) = (subject.open(), Part::new([70, 51], 1));
    let (scene, template) = (part.scene([260, 210], &TURNED), part.template());
    let with = |options: FindOptions| find(&device, &scene, &template, &options).unwrap();
    assert_poses(&with(FindOptions { angles: [-100.0, 40.0], ..turning() }), &[TURNED[0], TURNED[2]]);
    assert_poses(&with(FindOptions { angles: [33.3; 2], ..turning() }), &TURNED[..1]);
    assert_eq!(with(FindOptions { angles: [170.0, 190.0], ..turning() })[0].angle.round(), 180.0);
    assert_eq!(with(FindOptions { angles: [20.0, 33.0], ..turning() })[0].angle, 33.0);
    assert_eq!(with(FindOptions { angles: [50.0, 60.0], ..turning() }), []);
    assert_eq!(with(FindOptions { max_hits: Some(2), ..turning() }), with(turning())[..2]);
    let best = with(FindOptions { max_hits: Some(4), min_score: 0.2, ..turning() });
    assert_poses(&best[..3], &TURNED);
    assert!(best[3].score < 0.7);

    // The second covers a fifth of the first.
    let scene = part.scene([200, 100], &[[60.0, 50.0, 0.0, 1.0], [116.0, 50.0, 180.0, 1.0]]);
    let count =
        |max_overlap| find(&device, &scene, &template, &FindOptions { min_score: 0.7, max_overlap, ..turning() });
    assert_eq!([0.1, 0.3].map(|max_overlap| count(max_overlap).unwrap().len()), [1, 2]);
}

fn masked_and_transparent_pixels_are_left_out(subject: &Subject) {
    let (device, part) = (subject.open(), Part::new([70, 51], 1));
    let (scene, template) = (part.scene([260, 210], &TURNED), part.template());
    let mask: Vec<u8> = (0..70 * 51).map(|index| if index % 70 < 50 && index / 70 < 30 { 0 } else { 255 }).collect();
    let spoilt: Vec<u8> =
        template.values::<u8>().unwrap().iter().zip(&mask).map(|(pixel, mask)| pixel & mask).collect();
    let with_alpha: Vec<u8> = spoilt.iter().zip(&mask).flat_map(|(&gray, &alpha)| [gray, gray, gray, alpha]).collect();
    let options = FindOptions { mask: Some(ArrayView::new(&mask, 70, 51).unwrap()), ..turning() };
    let hits = find(&device, &scene, &array(&spoilt, 70), &options).unwrap();
    assert_poses(&hits, &TURNED);
    assert_eq!(
        find(&device, &scene, ArrayView::strided(&with_alpha, 70, 51, 4, 280).unwrap(), &turning()).unwrap(),
        hits
    );
    assert_eq!(find(&device, &scene, &array(&spoilt, 70), &turning()).unwrap(), []);
}

fn every_type_of_scene_gives_the_same_hits(subject: &Subject) {
    let (device, part) = (subject.open(), Part::new([70, 51], 1));
    let poses = [TURNED[0], [170.4, 120.7, 0.0, 1.0]];
    let gray = part.scene([260, 210], &poses);
    let bytes = gray.values::<u8>().unwrap().iter();
    let colour: Vec<u8> = bytes.clone().flat_map(|&value| [value; 3]).collect();
    let scenes = [
        array(&bytes.clone().map(|&value| 60_000 + u16::from(value)).collect::<Vec<_>>(), 260),
        array(&bytes.clone().map(|&value| f32::from(value) * 1e-9).collect::<Vec<_>>(), 260),
        array(&bytes.map(|&value| f32::from(value) * 1e6 - 1e9).collect::<Vec<_>>(), 260),
        ArrayView::strided(&colour, 260, 210, 3, 780).unwrap().to_array().unwrap(),
        device.upload(&gray).unwrap(),
    ];
    for (options, poses) in [(turning(), &poses[..]), (FindOptions::default(), &poses[1..])] {
        let finder = Finder::new(&part.template(), &options).unwrap();
        scenes.iter().for_each(|scene| assert_poses(&finder.find(&device, scene).unwrap(), poses));
    }
}

fn tiles_lose_and_double_nothing(subject: &Subject) {
    let (part, limit) = (Part::new([44, 38], 3), 2 << 20);
    let pose =
        |index: usize, turn: f64| [40.2 + 67.1 * (index % 13) as f64, 40.6 + 63.3 * (index / 13) as f64, turn, 1.0];
    for (angles, step) in [([-25.0, 25.0], 0.4), ([0.0; 2], 0.0)] {
        let poses: Vec<_> = (0..13 * 9).map(|index| pose(index, step * (index as f64 - 58.0))).collect();
        let (scene, device) = (part.scene([900, 600], &poses), subject.open_with_limit(limit));
        assert_poses(&find(&device, &scene, &part.template(), &FindOptions { angles, ..turning() }).unwrap(), &poses);
        assert!(device.stats().peak_bytes <= limit);
    }
    let refused = find(
        &subject.open_with_limit(1 << 20),
        &part.scene([1200, 1200], &[]),
        &Part::new([700, 700], 3).template(),
        &turning(),
    );
    assert!(matches!(refused, Err(Error::OutOfMemory { .. })), "{refused:?}");
}

fn finders_are_shared_by_threads_and_share_a_pass(subject: &Subject) {
    let (device, parts) = (subject.open(), [Part::new([70, 51], 1), Part::new([30, 30], 4)]);
    let upright = [[200.0, 170.0, 0.0, 1.0]];
    let scenes = [parts[0].scene([260, 210], &[TURNED[0], upright[0]]), parts[1].scene([300, 200], &TURNED)];
    let choices = [(0, turning()), (1, FindOptions { min_score: 0.9, ..turning() }), (0, FindOptions::default())];
    let finders = choices.map(|(part, options)| Finder::new(&parts[part].template(), &options).unwrap());
    let alone = scenes.each_ref().map(|scene| finders.each_ref().map(|finder| finder.find(&device, scene).unwrap()));
    assert_eq!(alone.each_ref().map(|found| found.each_ref().map(Vec::len)), [[2, 0, 1], [0, 3, 0]]);
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let (device, finders, scene, expected) = (&device, &finders, &scenes[thread % 2], &alone[thread % 2]);
            scope.spawn(move || assert_eq!(find_many(device, scene, &finders.each_ref()).unwrap(), expected));
        }
    });
    assert!(find_many(&device, &scenes[0], &[]).unwrap().is_empty());
}

fn progress_rises_and_can_cancel(subject: &Subject) {
    let (part, seen) = (Part::new([70, 51], 1), Arc::new(Mutex::new(Vec::new())));
    let (scene, template, log) = (part.scene([260, 210], &TURNED), part.template(), seen.clone());
    let options =
        [FindOptions { scales: [0.7, 1.8], max_hits: Some(4), min_score: 0.6, ..turning() }, Default::default()];
    let finders = options.map(|options| Finder::new(&template, &options).unwrap());
    let watched = subject.open().with_monitor(move |progress| {
        log.lock().unwrap().push(progress.fraction);
        ControlFlow::Continue(())
    });
    find_many(&watched, &scene, &finders.each_ref()).unwrap();
    let seen = seen.lock().unwrap();
    assert!(seen.is_sorted() && seen.len() > 3 && seen.last() == Some(&1.0), "{seen:?}");
    let stopped = finders[0].find(&watched.with_monitor(|_| ControlFlow::Break(())), &scene);
    assert!(matches!(stopped, Err(Error::Cancelled)));
}

/// The template is cut from the scene, so whatever else is found, the best score is 1.
fn any_sizes_and_ranges_give_sound_hits(subject: &Subject) {
    let device = subject.open();
    let sides = (4..60usize, 3..60usize, 0..70usize, 0..70usize);
    let ranges = (prop::sample::select(&[0.0, 0.5, 20.0, 180.0][..]), prop::sample::select(&[1.0, 1.01, 1.3][..]));
    check(if subject.is_software { 16 } else { 48 }, (sides, ranges, any::<u64>()), |(sides, (turn, growth), seed)| {
        let ((wide, high, right, down), mut rng) = (sides, Rng::with_seed(seed));
        let (width, scene) = (wide + right, Part::new([wide + right, high + down], seed).template());
        let pixels = &scene.values::<u8>().unwrap()[rng.usize(..=down) * width + rng.usize(..=right)..];
        let options =
            FindOptions { angles: [-turn, turn], scales: [1.0 / growth, growth], min_score: 0.9, ..turning() };
        let hits = find(&device, &scene, ArrayView::strided(pixels, wide, high, 1, width).unwrap(), &options).unwrap();
        assert!(hits[0].score > 0.99, "{hits:#?}");
        for hit in hits {
            assert!(
                (0.9..=1.0).contains(&hit.score)
                    && hit.angle.abs() <= turn
                    && (1.0 / growth..=growth).contains(&hit.scale)
            );
            let is_inside = |&[x, y]: &[f64; 2]| {
                (-1.6..width as f64 + 0.6).contains(&x) && (-1.6..(high + down) as f64 + 0.6).contains(&y)
            };
            assert!(hit.corners.iter().all(is_inside), "{hit:?}");
        }
    });
}

fn bad_input_is_named(subject: &Subject) {
    let (device, template) = (subject.open(), Part::new([70, 51], 1).template());
    let (flat, zeros) = (array(&[7u8; 100 * 100], 100), array(&[0u8; 70 * 51], 70));
    for (options, words) in [
        (FindOptions { angles: [10.0, -10.0], ..turning() }, "angles is 10 to -10, which is reversed"),
        (FindOptions { scales: [2.0, 1.0], ..turning() }, "scales is 2 to 1, which is reversed"),
        (FindOptions { angles: [0.0, f64::NAN], ..turning() }, "angles is 0 to NaN"),
        (FindOptions { scales: [0.0, 1.0], ..turning() }, "scales is 0 to 1"),
        (FindOptions { scales: [0.02, 1.0], ..turning() }, "under 4 pixels"),
        (FindOptions { scales: [3.0, 4.0], ..turning() }, "at a scale of 3 is too large for the 100x100 scene"),
        (FindOptions { min_score: 80.0, ..turning() }, "min_score is 80"),
        (FindOptions { max_overlap: -1.0, ..turning() }, "max_overlap is -1"),
        (FindOptions { max_hits: Some(0), ..turning() }, "max_hits is 0"),
        (FindOptions { mask: Some(flat.view()), ..turning() }, "the mask is 100x100 but the template is 70x51"),
        (FindOptions { mask: Some(zeros.view()), ..turning() }, "leaves nothing"),
    ] {
        assert_error(find(&device, &flat, &template, &options), &[words]);
    }
    let mut floats = vec![0.5f32; 100 * 100];
    floats[4 * 100 + 3] = f32::NAN;
    for options in [turning(), FindOptions::default()] {
        assert_error(find(&device, &template, &zeros, &options), &["the template is flat"]);
        assert_error(find(&device, &array(&floats, 100), &template, &options), &["scene", "NaN", "(3, 4)"]);
        assert_eq!(find(&device, &flat, &template, &options).unwrap(), []);
    }
}
