import cv2
import lanner
import numpy as np
import pytest


@pytest.fixture(scope="module")
def pair(photo):
    return [lanner.sift(image, device="cpu") for image in (photo, np.rot90(photo)[7:])]


def test_knn_of_sift_rows_equals_opencvs_matcher(pair, device):
    query, train = (features.descriptors for features in pair)
    expected = cv2.BFMatcher().knnMatch(np.float32(query), np.float32(train), 2)
    for rows in [(query, train), (np.float32(query), device.upload(np.float32(train)))]:
        indices, distances = lanner.knn(*rows, device=device)
        assert indices.tolist() == [[match.trainIdx for match in row] for row in expected]
        assert distances.tolist() == [[match.distance for match in row] for row in expected]


def test_match_images_gives_what_the_stages_give(photo, device):
    turned, mask, shares = np.rot90(photo)[7:], np.tri(*photo.shape, k=60), []
    found = lanner.match_images(
        photo, turned, 0.7, True, 2, mask_a=mask, root=True, device=device, progress=shares.append
    )
    a, b = lanner.sift(photo, mask=mask, root=True, device=device), lanner.sift(turned, root=True, device=device)
    matches = lanner.match(a, b, 0.7, True)
    np.testing.assert_array_equal(found.features[0].descriptors, a.descriptors)
    np.testing.assert_array_equal(found.matches.pairs, matches.pairs)
    np.testing.assert_array_equal(found.homography.matrix, lanner.find_homography(matches, threshold=2).matrix)
    assert shares[-1] == 1


def test_cross_check_equals_opencvs(pair, device):
    expected = cv2.BFMatcher(crossCheck=True).match(*(np.float32(features.descriptors) for features in pair))
    matches = lanner.match(*pair, ratio=None, cross_check=True, device=device)
    assert matches.pairs.tolist() == [[match.queryIdx, match.trainIdx] for match in expected]
    assert matches.distances.tolist() == [match.distance for match in expected]
    for points, features, rows in zip(matches.points(), pair, matches.pairs.T, strict=True):
        np.testing.assert_array_equal(points, features.points[rows])


def test_a_match_names_its_image(pair, device):
    train = lanner.TrainSet([pair[1][:20], pair[1][:0], pair[1][20:]], device=device)
    matches, whole = lanner.match(pair[0], train), lanner.match(*pair, device=device)
    assert set(matches.images) == {0, 2}
    np.testing.assert_array_equal(matches.pairs[:, 1] + 10 * matches.images, whole.pairs[:, 1])
    np.testing.assert_array_equal(matches.points(), whole.points())


def test_features_bring_their_metric(device):
    a, b = (
        lanner.Features([[0, 0]] * 2, [1] * 2, [0] * 2, [0] * 2, rows, "hamming")
        for rows in [[[128], [1]], [[127], [0]]]
    )
    assert lanner.match(a[:1], b, device=device).pairs.tolist() == [[0, 1]]
    assert lanner.match(a[:1], b, metric="l2", device=device).pairs.tolist() == [[0, 0]]


def test_the_homography_is_opencvs_least_squares_fit_of_the_inliers(device):
    rng = np.random.default_rng(0)
    truth = lanner.Homography(np.array([[0.9, -0.1, 50], [0.1, 1.1, -20], [1e-4, -2e-4, 1]]), np.empty(0, bool))
    src, dst = rng.uniform(0, 800, (2, 500, 2))
    dst[:200] = truth.transform(src[:200]) + rng.normal(0, 0.3, (200, 2))
    found = lanner.find_homography(src[:, None], dst.tolist(), device=device)
    assert found.inliers.tolist() == [True] * 200 + [False] * 300
    expected = cv2.perspectiveTransform(src[None], cv2.findHomography(src[:200], dst[:200])[0])[0]
    np.testing.assert_allclose(found.transform(src), expected, atol=0.03)


def test_matches_and_their_points_give_the_same_model(pair, photo, device):
    matches = lanner.match(*pair, device=device)
    for found in (lanner.find_homography(matches), lanner.find_homography(*matches.points(), device=device)):
        np.testing.assert_allclose(found.transform([[30, 40]]), [[40, photo.shape[1] - 1 - 30 - 7]], atol=0.1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lanner.match(np.zeros((1, 128)), None), "b is .*rows of numbers"),
        (lambda: lanner.match([[0]], [[0]]).points(), "no points"),
        (lambda: lanner.find_homography(np.zeros((5, 3)), np.zeros((5, 3))), "N x 2"),
        (lambda: lanner.find_homography(np.zeros((5, 2))), "src and dst"),
        (lambda: lanner.find_homography([[0, np.inf]], [[0, 0]]), "src point 0"),
        (lambda: lanner.Features([[0, 0]], [1], [0], [0], np.zeros((2, 8))), "1 keypoints but 2 rows"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(lanner.InvalidInputError, match=message):
        call()
