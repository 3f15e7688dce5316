import cv2
import lanner
import numpy as np
import pytest
import reference_orb
from test_sift import rows_of

OPENCV_NAMES = {
    "scale_factor": "scaleFactor",
    "levels": "nlevels",
    "edge_threshold": "edgeThreshold",
    "first_level": "firstLevel",
    "wta_k": "WTA_K",
    "patch_size": "patchSize",
    "fast_threshold": "fastThreshold",
}


@pytest.fixture(scope="module")
def camera(samples):
    return lanner.imread(samples / "photos" / "camera.png")


def from_opencv(image, count, **options):
    keypoints, descriptors = cv2.ORB_create(count, **options).detectAndCompute(image, None)
    return np.array([[*one.pt, one.size, one.angle, one.response] for one in keypoints]), descriptors


def agreement(found, expected):
    """The share of the expected keypoints that are found, and of their bits that are equal."""
    gaps = abs(expected[0][:, None, :3] - found[0][None, :, :3]).max(2)
    is_found = gaps.min(1) < 0.01
    ours = gaps.argmin(1)[is_found]
    np.testing.assert_allclose(found[0][ours, 4], expected[0][is_found, 4], rtol=1e-3, atol=1e-9)
    assert abs((found[0][ours, 3] - expected[0][is_found, 3] + 180) % 360 - 180).max() < 0.02
    return is_found.mean(), 1 - np.unpackbits(found[1][ours] ^ expected[1][is_found]).mean()


@pytest.fixture(scope="module")
def reference(camera):
    return reference_orb.orb(camera, 400)


def test_the_reference_is_opencvs_orb(camera, reference):
    assert min(agreement(reference, from_opencv(camera, 400))) > 0.999


def test_devices_equal_the_reference(camera, reference, device):
    found = lanner.orb(camera, 400, device=device)
    np.testing.assert_allclose(rows_of(found)[0][:, :3], reference[0][:, :3], rtol=1e-6)
    assert agreement(rows_of(found), reference)[1] > 0.999
    assert (found.metric, found.laplacians) == ("hamming", None)


@pytest.mark.parametrize(
    "options",
    [
        {"scale_factor": 2.0, "levels": 3, "fast_threshold": 7},
        {"scale_factor": 1.1, "levels": 12, "first_level": 2},
        {"wta_k": 3},
        {"wta_k": 4, "patch_size": 48, "edge_threshold": 48},
        {"patch_size": 15, "edge_threshold": 15},
    ],
    ids=str,
)
def test_options_are_opencvs(camera, options):
    found = lanner.orb(camera, 700, device="cpu", **options)
    expected = from_opencv(camera, 700, **{OPENCV_NAMES[name]: value for name, value in options.items()})
    assert min(agreement(rows_of(found), expected)) > 0.995
    assert found.metric == ("hamming2" if "wta_k" in options else "hamming")


def test_fasts_score_keeps_opencvs_corners_but_for_ties(camera):
    found = lanner.orb(camera, score="fast", device="cpu")
    expected = from_opencv(camera, 500, scoreType=cv2.ORB_FAST_SCORE)
    assert len(found) == 500
    assert min(agreement(expected, rows_of(found))) > 0.995


def test_batches_and_whole_pipelines_take_its_options(samples, device):
    images = [lanner.imread(samples / name) for name in ("cup.png", "scene.jpg")]
    batch = lanner.batch_features(images, "orb", max_features=2000, levels=5, device=device)
    found = lanner.match_images(*images, features="orb", max_features=2000, levels=5, device=device)
    for image, *others in zip(images, batch, found.features, strict=True):
        expected = lanner.orb(image, 2000, levels=5, device=device)
        assert all(np.array_equal(other.descriptors, expected.descriptors) for other in others)
    np.testing.assert_allclose(found.homography.transform([[0, 0]]), [[395, 105]], atol=5)
    with pytest.raises(lanner.InvalidInputError, match="use sift, orb or surf"):
        lanner.batch_features(images, "akaze")
