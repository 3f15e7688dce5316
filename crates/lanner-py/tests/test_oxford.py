"""The whole pipeline on the Oxford affine sequences, against the ground truth and OpenCV."""

import functools

import cv2
import lanner
import numpy as np
import pytest

SEQUENCES = ["graf", "boat", "leuven"]
# OpenCV 4.14 with its default SIFT, ratio 0.8 and USAC_MAGSAC.
OPENCV_CORRECT_MATCHES = 10607
OPENCV_PAIRS_WITHIN_5_PX = 12


@pytest.fixture(scope="module")
def image(data):
    return functools.cache(lambda sequence, number: lanner.imread(data / "oxford" / sequence / f"img{number}.png"))


@pytest.fixture(scope="module")
def features(image, device, matcher):
    """A software GPU takes the first image of each sequence, which is in every pair."""
    return functools.cache(
        lambda name, number: lanner.sift(image(name, number), device=device if number == 1 else matcher)
    )


@pytest.fixture(scope="module")
def matcher(device, is_software):
    """A software GPU would take minutes, and other tests show that its matches are the CPU's."""
    return "cpu" if is_software else device


def opencv_features(image, is_precise=True):
    keypoints, descriptors = cv2.SIFT_create(enable_precise_upscale=is_precise).detectAndCompute(image, None)
    columns = ([getattr(keypoint, name) for keypoint in keypoints] for name in ("pt", "size", "angle", "response"))
    return lanner.Features(*columns, descriptors.astype(np.uint8))


def truth(data, sequence, number):
    return lanner.Homography(np.loadtxt(data / "oxford" / sequence / f"H1to{number}p"), np.empty(0, bool))


def count_correct(matches, homography):
    src, dst = matches.points()
    return (np.linalg.norm(homography.transform(src) - dst, axis=1) <= 3).sum()


def share_found(wanted, found):
    nearest = cv2.BFMatcher().match(wanted.points.copy(), found.points.copy())
    return np.mean([match.distance <= 0.1 for match in nearest])


def score(data, image, name, register):
    """The correct matches of all pairs, and the corner error of each homography that was found."""
    correct, errors = 0, []
    for sequence in SEQUENCES:
        bottom, right = np.subtract(image(sequence, 1).shape, 1)
        corners = [[0, 0], [right, 0], [right, bottom], [0, bottom]]
        for number in range(2, 7):
            expected, (matches, found) = truth(data, sequence, number), register(sequence, number)
            correct += count_correct(matches, expected)
            if found is not None:
                errors.append(np.linalg.norm(found.transform(corners) - expected.transform(corners), axis=1).mean())
    print(f"{name}: {correct} correct matches, corner errors {np.round(errors, 2).tolist()}")
    return correct, errors


def test_the_baseline_is_opencvs(data, image):
    features = functools.cache(lambda sequence, number: opencv_features(image(sequence, number), is_precise=False))

    def register(sequence, number):
        matches = lanner.match(features(sequence, 1), features(sequence, number), device="cpu")
        matrix, inliers = cv2.findHomography(*matches.points(), cv2.USAC_MAGSAC, 3.0)
        return matches, lanner.Homography(matrix, inliers)

    correct, errors = score(data, image, f"OpenCV {cv2.__version__}", register)
    assert correct == pytest.approx(OPENCV_CORRECT_MATCHES, rel=0.005)
    assert sum(error < 5 for error in errors) <= OPENCV_PAIRS_WITHIN_5_PX


def test_matches_and_homographies_reach_opencvs(data, image, features, device, matcher):
    def register(sequence, number):
        matches = lanner.match(features(sequence, 1), features(sequence, number), device=matcher)
        return matches, lanner.find_homography(matches, device=device)

    correct, errors = score(data, image, device.name, register)
    assert correct >= 0.98 * OPENCV_CORRECT_MATCHES
    assert sum(error < 5 for error in errors) >= OPENCV_PAIRS_WITHIN_5_PX
    # Where there is too little to go on there is no model, never a wild one.
    assert max(errors) < 15


@pytest.mark.parametrize("sequence", SEQUENCES)
def test_features_stand_in_for_opencvs(data, image, features, matcher, sequence):
    own, theirs = features(sequence, 1), opencv_features(image(sequence, 1))
    on_cpu = lanner.sift(image(sequence, 1), device="cpu")
    shares = share_found(theirs, own), share_found(on_cpu, own), share_found(own, on_cpu)

    other, expected = opencv_features(image(sequence, 2)), truth(data, sequence, 2)
    mixed, pure = (count_correct(lanner.match(first, other, device=matcher), expected) for first in (own, theirs))
    print(f"{sequence}: found {np.round(shares, 4).tolist()}, correct against OpenCV's {mixed} and {pure}")
    assert shares[0] >= 0.98
    assert min(shares[1:]) >= 0.998
    assert mixed >= 0.99 * pure


def test_unrelated_photos_give_no_model(features, matcher):
    for a, b in [("graf", "boat"), ("boat", "leuven"), ("leuven", "graf"), ("boat", "graf")]:
        matches = lanner.match(features(a, 1), features(b, 6), device=matcher)
        assert len(matches) > 20
        assert lanner.find_homography(matches) is None


@pytest.mark.parametrize(
    ("detect", "correct_matches", "pairs_within_5_px"),
    [
        pytest.param(functools.partial(lanner.orb, max_features=5000), 16_700, 12, id="orb"),
        pytest.param(functools.partial(lanner.surf, hessian_threshold=400), 6956, 11, id="surf"),
    ],
)
def test_orb_and_surf_reach_opencvs(data, image, matcher, detect, correct_matches, pairs_within_5_px):
    """The figures are those of OpenCV 4.14 for ORB and 3.4.2 for SURF."""
    features = functools.cache(lambda sequence, number: detect(image(sequence, number), device=matcher))

    def register(sequence, number):
        matches = lanner.match(features(sequence, 1), features(sequence, number))
        return matches, lanner.find_homography(matches)

    correct, errors = score(data, image, f"{detect.func.__name__} on {matcher}", register)
    assert correct >= 0.98 * correct_matches
    assert sum(error < 5 for error in errors) >= pairs_within_5_px
