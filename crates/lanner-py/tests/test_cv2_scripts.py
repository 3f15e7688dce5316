"""Scripts in the manner of OpenCV's tutorials, each run under `cv2` and `lanner.cv2`."""

import subprocess
import sys

import cv2 as opencv
import lanner.cv2 as ours
import numpy as np
import pytest
from test_command import CORNERS


@pytest.fixture
def both(device, samples, monkeypatch):
    monkeypatch.chdir(samples)
    ours.setDevice(device)
    yield lambda script, *arguments: (script(ours, *arguments), script(opencv, *arguments))
    ours.setDevice(None)


def layout(value):
    """Types, and the shapes of arrays without their length."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape[1:]
    if isinstance(value, tuple):
        return tuple, *dict.fromkeys(map(layout, value))
    return type(value)


def locate_the_cup(cv):
    cup, scene = cv.imread("cup.png"), cv.imread("scene.jpg")
    sift = cv.SIFT_create(enable_precise_upscale=True)
    (kp1, des1), (kp2, des2) = sift.detectAndCompute(cup, None), sift.detectAndCompute(scene, None)
    matches = cv.BFMatcher().knnMatch(des1, des2, k=2)
    good = [m for m, n in matches if m.distance < 0.7 * n.distance]
    src = np.float32([kp1[m.queryIdx].pt for m in good]).reshape(-1, 1, 2)
    dst = np.float32([kp2[m.trainIdx].pt for m in good]).reshape(-1, 1, 2)
    matrix, mask = cv.findHomography(src, dst, cv.RANSAC, 5.0)
    h, w = cup.shape[:2]
    corners = cv.perspectiveTransform(np.float32([[[0, 0]], [[w - 1, 0]], [[w - 1, h - 1]], [[0, h - 1]]]), matrix)
    picture = opencv.drawMatches(cup, kp1, scene, kp2, good, None, matchesMask=mask.ravel().tolist())
    return corners, mask, kp1, des1, matches, matrix, picture


def test_features_and_homography(both):
    mine, theirs = both(locate_the_cup)
    assert list(map(layout, mine)) == list(map(layout, theirs))
    np.testing.assert_allclose(mine[0][:, 0], CORNERS, atol=1.5)
    assert mine[1].sum() == pytest.approx(theirs[1].sum(), rel=0.03)
    keypoints = {(round(one.pt[0], 1), round(one.pt[1], 1), one.octave & 0xFFFF, one.class_id) for one in mine[2]}
    same = [(round(one.pt[0], 1), round(one.pt[1], 1), one.octave & 0xFFFF, -1) in keypoints for one in theirs[2]]
    assert np.mean(same) > 0.97


def match_orb(cv):
    images = [cv.imread(name, cv.IMREAD_GRAYSCALE) for name in ("cup.png", "scene.jpg")]
    orb = cv.ORB_create(nfeatures=300, scoreType=cv.ORB_HARRIS_SCORE)
    orb.setFastThreshold(orb.getFastThreshold() + 5)
    (kp1, des1), (_, des2) = (orb.compute(image, orb.detect(image, None)) for image in images)
    matches = sorted(cv.BFMatcher(cv.NORM_HAMMING, crossCheck=True).match(des1, des2), key=lambda m: m.distance)
    picture = opencv.drawKeypoints(images[0], kp1, None, flags=cv.DRAW_MATCHES_FLAGS_DRAW_RICH_KEYPOINTS)
    points = cv.KeyPoint_convert(kp1)
    return {(*points[m.queryIdx].round(2), kp1[m.queryIdx].octave, m.imgIdx) for m in matches}, des1, picture


def test_orb_with_cross_check(both):
    mine, theirs = both(match_orb)
    assert list(map(layout, mine)) == list(map(layout, theirs))
    assert len(mine[0] & theirs[0]) >= 0.97 * len(theirs[0]) > 50


def search_a_collection(cv, norm):
    rng = np.random.default_rng(0)
    query, *images = (rng.integers(0, 256, (rows, 16), np.uint8) for rows in (30, 20, 5, 40))
    masks = [np.uint8(rng.random((30, len(rows))) < 0.3) for rows in images]
    for mask in masks:
        mask[3] = 0
    matcher = cv.BFMatcher_create(norm)
    matcher.add(images)
    matcher.train()
    radius = matcher.knnMatch(query, 4)[0][-1].distance + 0.25
    results = [
        [matcher.match(query), matcher.match(query, images[0], masks[0]), matcher.match(query, masks=masks)],
        matcher.knnMatch(query, k=3, masks=masks),
        matcher.knnMatch(query, 2, masks, True),
        matcher.knnMatch(query, images[1], 7),
        matcher.radiusMatch(query, radius),
        matcher.radiusMatch(query, images[2], maxDistance=radius, mask=masks[2]),
    ]
    return [
        [sorted((m.queryIdx, m.imgIdx, m.trainIdx, float(f"{m.distance:.0f}")) for m in row) for row in result]
        for result in results
    ]


@pytest.mark.parametrize("norm", ["L1", "L2", "L2SQR", "HAMMING", "HAMMING2"])
def test_every_form_of_matching(both, norm):
    mine, theirs = both(search_a_collection, getattr(opencv, f"NORM_{norm}"))
    assert mine == theirs


def find_the_face_by_template(cv, method):
    image = cv.imread("photos/astronaut.png")[:200, 100:330]
    scores = cv.matchTemplate(image, image[60:130, 80:140], getattr(cv, method))
    least, greatest, low, high = cv.minMaxLoc(scores)
    return scores, low if "SQDIFF" in method else high, (greatest - least)


@pytest.mark.parametrize("method", ["SQDIFF", "SQDIFF_NORMED", "CCORR", "CCORR_NORMED", "CCOEFF", "CCOEFF_NORMED"])
def test_template_matching(both, method):
    mine, theirs = both(find_the_face_by_template, f"TM_{method}")
    assert (layout(mine), mine[1]) == (layout(theirs), theirs[1])
    scores = mine[0].clip(max=1) if method == "SQDIFF_NORMED" else mine[0]
    np.testing.assert_allclose(scores, theirs[0], atol=1e-3 * theirs[2])


def find_faces(cv):
    image, cascade = cv.imread("photos/astronaut.png")[:260, 100:360], cv.CascadeClassifier()
    assert cascade.empty()
    assert cascade.load(cv.data.haarcascades + "haarcascade_frontalface_default.xml")
    windows = cascade.detectMultiScale(image, 1.2, 0, minSize=(50, 50))
    return [
        cascade.detectMultiScale(
            image, scaleFactor=1.2, minNeighbors=5, flags=cv.CASCADE_SCALE_IMAGE, minSize=(50, 50)
        ),
        cascade.detectMultiScale(image[:70, :70], minSize=(60, 60)),
        *cascade.detectMultiScale2(image, 1.2, 3, 0, (50, 50), (0, 0)),
        *cascade.detectMultiScale3(image, 1.2, minSize=(50, 50), outputRejectLevels=True),
        *cv.groupRectangles(windows.tolist(), 2, 0.3),
        cascade.getOriginalWindowSize(),
    ]


@pytest.mark.skipif(not hasattr(opencv, "CascadeClassifier"), reason="OpenCV 5 has no cascades")
def test_cascades(both):
    for mine, theirs in zip(*both(find_faces), strict=True):
        assert layout(mine) == layout(theirs)
        np.testing.assert_allclose(mine, theirs, rtol=1e-5)


def test_the_cuda_spellings_agree_with_the_plain_ones(both):
    cv, stream = ours, ours.cuda_Stream()
    photo, frame = cv.imread("photos/astronaut.png")[:260, 100:360], cv.cuda_GpuMat()
    frame.upload(photo, stream)
    assert (frame.size(), frame.type(), frame.empty(), cv.cuda.GpuMat().empty()) == (
        (260, 260),
        cv.CV_8UC3,
        False,
        True,
    )
    frame, gray = cv.cuda.cvtColor(frame, cv.COLOR_BGR2GRAY), cv.cvtColor(photo, cv.COLOR_BGR2GRAY)

    orb = cv.cuda_ORB.create(200)
    on_device, rows = orb.detectAndComputeAsync(frame, None, stream=stream)
    stream.waitForCompletion()
    keypoints, descriptors = cv.ORB_create(200).detectAndCompute(gray, None)
    assert [(one.pt, one.octave) for one in orb.convert(on_device)] == [(one.pt, one.octave) for one in keypoints]
    np.testing.assert_array_equal(rows.download(), descriptors)
    matcher = cv.cuda.DescriptorMatcher_createBFMatcher(cv.NORM_HAMMING)
    expected = [
        [m.trainIdx for m in row] for row in opencv.BFMatcher(cv.NORM_HAMMING).knnMatch(descriptors, descriptors, 2)
    ]
    for lists in (
        matcher.knnMatch(rows, rows, k=2),
        matcher.knnMatchConvert(matcher.knnMatchAsync(rows, rows, 2, stream=stream)),
    ):
        assert [[m.trainIdx for m in row] for row in lists] == expected
    surf = cv.cuda.SURF_CUDA_create(400, _nOctaveLayers=3)
    found = surf.downloadKeypoints(surf.detectWithDescriptors(frame, None)[0])
    plain = cv.xfeatures2d.SURF_create(400).detect(gray)
    assert [(one.pt, one.class_id) for one in found] == [(one.pt, one.class_id) for one in plain]
    assert plain[0].response == max(one.response for one in plain)

    scores = cv.cuda.createTemplateMatching(cv.CV_8U, cv.TM_CCOEFF_NORMED).match(
        frame, cv.cuda_GpuMat(gray[60:90, 80:140])
    )
    assert cv.cuda.minMaxLoc(scores)[3] == (80, 60)
    np.testing.assert_array_equal(cv.cuda.integral(frame).download(), opencv.integral(gray), strict=True)
    cascade = cv.cuda.CascadeClassifier_create("face")
    cascade.setMinObjectSize((50, 50))
    boxes = cascade.convert(cascade.detectMultiScale(frame))
    np.testing.assert_array_equal(boxes, cv.CascadeClassifier("face").detectMultiScale(gray, 1.2, 4, 0, (50, 50)))


def test_it_works_without_opencv(samples):
    script = """if True:
        import sys; sys.modules["cv2"] = None
        import lanner, lanner.cv2 as cv
        cv.setDevice("cpu")
        keypoints, rows = cv.ORB_create(50).detectAndCompute(lanner.imread("cup.png"), None)
        match, points = cv.BFMatcher(cv.NORM_HAMMING).match(rows, rows)[7], cv.KeyPoint_convert(keypoints)
        print(match.trainIdx, match.imgIdx, points.shape, cv.KeyPoint_convert(points)[3].pt == keypoints[3].pt)
        cv.imread
    """
    result = subprocess.run([sys.executable, "-c", script], cwd=samples, capture_output=True, text=True)
    assert result.stdout == "7 0 (50, 2) True\n"
    assert "lanner.cv2 has no 'imread'; install opencv-python" in result.stderr
