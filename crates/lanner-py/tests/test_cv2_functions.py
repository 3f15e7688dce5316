import pickle

import cv2 as opencv
import lanner
import lanner.cv2 as cv
import numpy as np
import pytest
from lanner.cv2 import _constants
from test_cv2_scripts import layout

MATRIX = np.array([[0.9, 0.1, 30], [-0.05, 1.1, 12], [1e-4, -2e-4, 1]])


def test_constants_are_opencvs():
    names = [name for name in vars(_constants) if name[0] != "_"]
    assert {name: getattr(cv, name) for name in names} == {name: getattr(opencv, name) for name in names}
    assert (cv.imread, cv.cuda.Event, cv.__version__) == (opencv.imread, opencv.cuda.Event, opencv.__version__)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16, np.int32, np.float32, np.float64])
def test_extremes_are_the_first_in_row_order(dtype):
    rng = np.random.default_rng(0)
    for shape in [(1, 1), (7, 5), (90, 131), (1500, 1500)]:
        values, mask = rng.integers(-100, 100, shape).astype(dtype), np.uint8(rng.random(shape) < 0.1)
        for arguments in [(values,), (values.T,), (values, mask)]:
            assert cv.minMaxLoc(*arguments) == opencv.minMaxLoc(*arguments)
    assert cv.minMaxLoc(np.float32([[np.nan, 2, -np.inf]])) == (-np.inf, 2, (2, 0), (1, 0))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("shape", [(5, 3), (40, 1100), (70, 90), (33, 80, 3)])
def test_integrals_are_opencvs(dtype, shape):
    image = np.random.default_rng(0).integers(0, 256, shape).astype(dtype)
    for name, options in [("integral2", {}), ("integral3", {}), ("integral2", {"sdepth": cv.CV_64F})]:
        for mine, theirs in zip(
            getattr(cv, name)(image, **options), getattr(opencv, name)(image, **options), strict=True
        ):
            np.testing.assert_array_equal(mine, theirs, strict=True)


def test_an_integral_that_would_overflow_is_float():
    image = np.full((2902, 2902), 255, np.uint8)
    assert (cv.integral(image)[-1, -1], cv.integral(image // 2).dtype) == (2_147_509_020, np.int32)


@pytest.mark.parametrize(("method", "wrong"), [(0, 0), (cv.RANSAC, 60), (cv.LMEDS, 30), (cv.USAC_MAGSAC, 60)])
def test_each_method_of_homography(method, wrong):
    rng = np.random.default_rng(0)
    src = rng.uniform(0, 600, (100, 1, 2))
    dst = opencv.perspectiveTransform(src, MATRIX) + rng.normal(0, 0.3, src.shape)
    dst[:wrong] = rng.uniform(0, 600, (wrong, 1, 2))
    mine, theirs = cv.findHomography(src, dst, method), opencv.findHomography(src, dst, method)
    assert layout(mine) == layout(theirs)
    assert mine[1].ravel().tolist() == [0] * wrong + [1] * (100 - wrong)
    mapped = cv.perspectiveTransform(src, mine[0])
    np.testing.assert_allclose(mapped, opencv.perspectiveTransform(src, theirs[0]), atol=0.5 if wrong else 1e-3)


def test_homographies_that_opencv_gets_wrong():
    rng = np.random.default_rng(0)
    src, dst = rng.uniform(0, 600, (2, 200, 2))
    line = np.arange(12.0).reshape(6, 2)
    for pairs, method in [((src, dst), cv.RANSAC), ((src[:3], dst[:3]), 0), ((line, dst[:6]), 0), ((src[:6], line), 0)]:
        matrix, mask = cv.findHomography(*pairs, method)
        assert (matrix, mask.any()) == (None, False)
    dst[:20] = cv.perspectiveTransform(src[:20], MATRIX)
    assert cv.findHomography(src, dst, cv.RANSAC)[1][:20].all()


def test_points_in_space_are_transformed():
    rng = np.random.default_rng(0)
    points, matrix = rng.random((4, 5, 3), np.float32), rng.random((4, 4))
    np.testing.assert_allclose(
        cv.perspectiveTransform(points, matrix), opencv.perspectiveTransform(points, matrix), 1e-6
    )


@pytest.mark.parametrize("seed", range(12))
def test_rectangles_of_any_shape_are_grouped(seed):
    rng = np.random.default_rng(seed)
    boxes = (
        rng.integers([-40, -40, 12, 12], 90, (12, 4))[rng.integers(12, size=80)] + rng.integers(-6, 7, (80, 4))
    ).tolist()
    results = (module.groupRectangles(boxes, seed % 3, 0.1 + seed / 30) for module in (cv, opencv))
    mine, theirs = (sorted(np.column_stack(result).tolist()) for result in results)
    assert mine == theirs


def test_a_blank_image_goes_through_and_tests_combine():
    keypoints, rows = cv.SIFT_create().detectAndCompute(np.zeros((40, 40), np.uint8), None)
    assert (keypoints, rows.shape, cv.BFMatcher().knnMatch(rows, rows, k=2), cv.BFMatcher().match(None, rows)) == (
        (),
        (0, 128),
        (),
        (),
    )
    query, train, matcher = np.float32([[0], [1], [9]]), np.float32([[0], [8]]), cv.BFMatcher(crossCheck=True)
    assert [[m.trainIdx for m in row] for row in matcher.knnMatch(query, train, 2)] == [[0, 1], [], [1, 0]]
    assert [m.queryIdx for m in matcher.match(query, train, np.uint8([[0, 1], [1, 1], [1, 1]]))] == [1, 2]


def test_errors_are_both_lanners_and_opencvs(photo):
    for call, message in [
        (lambda: cv.SIFT_create().detect(None), "image is NoneType"),
        (lambda: cv.CascadeClassifier("none.xml"), "no cascade at none.xml"),
        (lambda: cv.CascadeClassifier().detectMultiScale(photo), "no cascade has been loaded"),
        (lambda: cv.BFMatcher().knnMatch(photo, photo), "trainDescriptors, k"),
        (lambda: cv.matchTemplate(photo, photo, 9), "method is 9"),
        (lambda: cv.minMaxLoc(np.dstack([photo] * 3)), "one channel"),
        (lambda: cv.perspectiveTransform([[1, 2]], np.eye(4)), "3 x 3 matrix"),
    ]:
        with pytest.raises(opencv.error, match=message) as caught:
            call()
        assert isinstance(pickle.loads(pickle.dumps(caught.value)), lanner.InvalidInputError)
