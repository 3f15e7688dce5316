import functools

import cv2
import lanner
import numpy as np
import pytest
import reference_sift

OPTIONS = [
    {},
    {"root": True, "keep_unsettled": False},
    {"layers": 5, "contrast_threshold": 0.02, "edge_threshold": 5},
    {"layers": 1},
    {"layers": 2, "sigma": 2.5, "contrast_threshold": 0.01},
    {"sigma": 0.9},
]


def rows_of(features):
    keypoints = np.column_stack([features.points, features.sizes, features.angles, features.responses])
    return keypoints, features.descriptors


def assert_same_features(found, expected):
    """All but a few on a threshold have a twin, in the same order if `found` has as many."""
    (keypoints, descriptors), (wanted, wanted_descriptors) = found, expected
    gaps = abs(wanted[:, None] - keypoints)
    gaps[..., 3] = np.minimum(gaps[..., 3], 360 - gaps[..., 3])
    misfits = (gaps / [0.01, 0.01, 0.02, 0.5, 1e-5]).max(axis=2)
    twins = misfits.argmin(axis=1)
    is_same = (misfits.min(axis=1) < 1) & (abs(descriptors[twins] - wanted_descriptors.astype(int)).max(axis=1) <= 2)
    assert len(wanted) > 20
    assert max(len(wanted), len(keypoints)) - is_same.sum() <= 1 + len(wanted) // 50
    return twins[is_same]


@pytest.fixture(scope="module")
def reference(photo):
    return functools.cache(lambda **options: reference_sift.sift(photo, **options))


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_the_reference_is_opencvs_sift(photo, reference, options):
    names = {"layers": "nOctaveLayers", "contrast_threshold": "contrastThreshold", "edge_threshold": "edgeThreshold"}
    options = {name: value for name, value in options.items() if name not in ("root", "keep_unsettled")}
    sift = cv2.SIFT_create(
        enable_precise_upscale=True, **{names.get(name, name): value for name, value in options.items()}
    )
    keypoints, descriptors = sift.detectAndCompute(photo, None)
    keypoints = np.array([[*keypoint.pt, keypoint.size, keypoint.angle, keypoint.response] for keypoint in keypoints])
    assert_same_features(reference(**options, keep_unsettled=False), (keypoints, descriptors))


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_devices_equal_the_reference(photo, reference, options, device):
    twins = assert_same_features(rows_of(lanner.sift(photo, device=device, **options)), reference(**options))
    assert (np.diff(twins) > 0).all()


@pytest.mark.parametrize(
    "layout",
    [
        lambda a: a[::-1],
        lambda a: a.T,
        lambda a: a[::2, ::2],
        lambda a: np.broadcast_to(a, a.shape),
        lambda a: (a.astype(np.uint16) * 257).astype(">u2"),
        lambda a: a / 255,
        lambda a: np.frombuffer(b"x" + np.float32(a / 255).tobytes(), np.float32, offset=1).reshape(a.shape),
        lambda a: np.dstack([a // 2, a, a])[..., ::-1],
    ],
)
def test_any_layout_is_as_a_plain_copy(photo, layout):
    image = layout(photo)
    plain = np.array(image, np.float32 if image.dtype.kind == "f" else image.dtype.name, order="C")
    found, expected = (lanner.sift(array, device="cpu") for array in (image, plain))
    assert len(found) > 10
    np.testing.assert_array_equal(found.descriptors, expected.descriptors)


def test_masks_limits_and_given_keypoints(photo, device):
    resident = device.upload(photo)
    everything = lanner.sift(resident)
    left = np.zeros(photo.shape, bool)
    left[:, :90] = True
    expected = everything[everything.points[:, 0] < 89.5]
    for mask in (left, left * 256, left * 0.5):
        np.testing.assert_array_equal(lanner.sift(resident, mask=mask).descriptors, expected.descriptors)
    assert sorted(lanner.sift(resident, 30).responses) == sorted(everything.responses)[-30:]
    for keypoints in (expected, np.column_stack([expected.points, expected.sizes, expected.angles])):
        np.testing.assert_array_equal(lanner.sift(resident, keypoints=keypoints).descriptors, expected.descriptors)
    np.testing.assert_array_equal(resident.numpy(), photo)


def test_a_blank_image_gives_empty_arrays(device):
    features = lanner.sift(np.zeros((40, 50), np.uint8), device=device)
    assert (features.points.shape, features.descriptors.shape) == ((0, 2), (0, 128))
    matches = lanner.match(features, features[:0])
    assert (matches.pairs.shape, matches.points()[0].shape) == ((0, 2), (0, 2))
    assert lanner.find_homography(matches) is None


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda photo: lanner.sift(None), "image is NoneType"),
        (lambda photo: lanner.sift("photo.png"), "image is str"),
        (lambda photo: lanner.sift(photo.astype(int)), "int64"),
        (lambda photo: lanner.sift(np.float32(photo)), "white_level"),
        (lambda photo: lanner.sift(np.zeros((3, 40, 40))), "not 40"),
        (lambda photo: lanner.sift(photo, -1), "max_features is -1"),
        (lambda photo: lanner.sift(photo, keypoints=[[1, 2]]), "N x 4"),
    ],
)
def test_bad_input_is_named(photo, call, message):
    with pytest.raises(lanner.InvalidInputError, match=message):
        call(photo)
