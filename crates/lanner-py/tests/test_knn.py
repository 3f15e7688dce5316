import cv2
import lanner
import numpy as np
import pytest

NORMS = {"l2": cv2.NORM_L2, "l1": cv2.NORM_L1, "hamming": cv2.NORM_HAMMING, "hamming2": cv2.NORM_HAMMING2}
QUERY, TRAIN = np.split(np.random.default_rng(0).integers(0, 256, (400, 61), np.uint8), [70])


def columns(matches):
    return [match.trainIdx for match in matches], [match.distance for match in matches]


@pytest.mark.parametrize("metric", NORMS)
def test_knn_equals_opencvs_matcher(device, metric):
    mask = np.random.default_rng(1).random((len(QUERY), len(TRAIN))) < 0.5
    for k, allowed in [(2, None), (7, mask)]:
        expected = cv2.BFMatcher(NORMS[metric]).knnMatch(QUERY, TRAIN, k, None if allowed is None else np.uint8(mask))
        indices, distances = lanner.knn(QUERY, device.upload(TRAIN), k, metric, mask=allowed)
        assert list(zip(indices.tolist(), distances.tolist(), strict=True)) == list(map(columns, expected))


@pytest.mark.parametrize("metric", ["l2", "l1"])
def test_floats_find_opencvs_neighbours(device, metric):
    query, train = (np.sqrt(rows, dtype=np.float32) for rows in (QUERY, TRAIN))
    expected = np.array([columns(row) for row in cv2.BFMatcher(NORMS[metric]).knnMatch(query, train, 3)])
    indices, distances = lanner.knn(query, train, 3, metric, device=device)
    np.testing.assert_array_equal(indices, expected[:, 0])
    np.testing.assert_allclose(distances, expected[:, 1], rtol=1e-6)


def test_dot_gives_the_greatest_products(device):
    products = QUERY.astype(int) @ TRAIN.T.astype(int)
    indices, distances = lanner.knn(QUERY, TRAIN, 3, "dot", device=device)
    np.testing.assert_array_equal(indices, np.argsort(-products, kind="stable")[:, :3])
    np.testing.assert_array_equal(distances, np.take_along_axis(products, indices, 1))


def test_radius_search_equals_opencvs(device):
    offsets, indices, distances = lanner.radius_search(QUERY, TRAIN, 225, "hamming", device=device)
    expected = cv2.BFMatcher(cv2.NORM_HAMMING).radiusMatch(QUERY, TRAIN, 225)
    assert np.diff(offsets).tolist() == list(map(len, expected))
    in_order = [entry for row in expected for entry in sorted((match.distance, match.trainIdx) for match in row)]
    assert list(zip(distances, indices, strict=True)) == in_order
    assert distances.max() == 225


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f4", "f8", "i2", "u8"])
def test_any_type_and_layout_gives_what_bytes_do(dtype):
    found = lanner.knn(QUERY.astype(dtype, order="F"), TRAIN[::-1].astype(dtype)[::-1], device="cpu")
    np.testing.assert_array_equal(found, lanner.knn(QUERY, TRAIN, device="cpu"))


def test_booleans_are_bits():
    found = lanner.knn(*(np.unpackbits(rows, axis=1) == 1 for rows in (QUERY, TRAIN)), 2, "hamming2", device="cpu")
    np.testing.assert_array_equal(found, lanner.knn(QUERY, TRAIN, 2, "hamming2", device="cpu"))


@pytest.mark.parametrize("train", [[[3, 4]], [[-3, 4]], [[3.0, 4.0]], np.uint8([[3, 4]])])
def test_a_missing_neighbour_is_marked(device, train):
    indices, distances = lanner.knn([[0, 0]], train, device=device)
    assert (indices.tolist(), distances.tolist()) == ([[0, -1]], [[5, np.inf]])


def test_a_train_set_locates_rows(device):
    train = lanner.TrainSet([[[10], [20]], np.empty((0, 1), np.uint8), [[30]]], device=device)
    images, rows = train.locate(lanner.knn([[29]], train, 4)[0])
    assert (images.tolist(), rows.tolist()) == ([[2, 0, 0, -1]], [[0, 1, 0, -1]])
    assert len(lanner.TrainSet(TRAIN, device=device)) == len(TRAIN)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lanner.knn([[0, 1], [2, np.nan]], [[0, 0]]), r"query\[1, 1\] is NaN"),
        (lambda: lanner.knn([[0]], [[1e300]]), r"train\[0, 0\] is inf"),
        (lambda: lanner.knn([[0]], [[0, 0]]), "1 x u8 but train rows are 2 x u8"),
        (lambda: lanner.knn(QUERY, np.float32(TRAIN)), "61 x u8 but train rows are 61 x f32"),
        (lambda: lanner.knn([0], [[0]]), "shape"),
        (lambda: lanner.knn([[0]], [[0]], -1), "k is -1"),
        (lambda: lanner.knn([[0]], [[0]], metric="cosine"), "cosine.*hamming2"),
        (lambda: lanner.knn([[0]], [[0]], mask=[[1, 1]]), r"mask is \[1, 2\]"),
        (lambda: lanner.radius_search([[0]], [[0]], np.nan), "NaN"),
        (lambda: lanner.TrainSet([]), "at least one"),
        (lambda: lanner.TrainSet(TRAIN).locate([330]), "-1 to 329"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(lanner.InvalidInputError, match=message):
        call()
