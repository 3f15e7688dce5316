"""Cascades against OpenCV 4.14's detectMultiScale on the CPU."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import cv2
import lanner
import numpy as np
import pytest

WHEEL = Path(cv2.data.haarcascades)
OF_WHEEL = sorted(path.name for path in WHEEL.glob("*.xml"))
OF_DATA = [
    "haarcascade_eye.xml",
    "haarcascade_frontalface_alt2.xml",
    "haarcascade_frontalface_default.xml",
    "haarcascade_russian_plate_number.xml",
    "haarcascade_smile.xml",
    "lbpcascade_frontalface.xml",
    "old_format/haarcascade_smile.xml",
]


def ordered(boxes, *columns):
    """Rows of a box and its other columns, in Lanner's order."""
    rows = np.column_stack([np.reshape(boxes, (-1, 4)), *map(np.ravel, columns)])
    return rows[np.lexsort(rows.T[[*range(rows.shape[1] - 1, 1, -1), 0, 1]])]


@cache
def from_opencv(cascade, photo, min_neighbors):
    """The raw windows, or the boxes that it groups from them, with their neighbours."""
    found = cv2.CascadeClassifier(cascade).detectMultiScale2(lanner.imread(photo), minNeighbors=min_neighbors)
    return ordered(*found[: 2 if min_neighbors else 1])


@pytest.mark.parametrize(
    ("folder", "name"), [*(("wheel", name) for name in OF_WHEEL), *(("data", name) for name in OF_DATA)]
)
def test_stock_cascades_equal_opencv(data, device, is_software, folder, name):
    path, photos = (WHEEL if folder == "wheel" else data / "cascades") / name, sorted((data / "faces").glob("*.png"))
    assert (len(OF_WHEEL), len(photos)) == (17, 8)
    if is_software:
        photos = [photo for photo in photos if photo.stem == "nens"]
    elif folder == "wheel":
        # OpenCV takes most of this test's time, and most of that on the three largest photos.
        photos = sorted(photos, key=lambda photo: photo.stat().st_size)[:5]
    cascade, images = lanner.Cascade(path), [lanner.imread(photo) for photo in photos]
    for photo, windows in zip(photos, cascade.detect_batch(images, min_neighbors=0, device=device), strict=True):
        np.testing.assert_array_equal(windows, from_opencv(path, photo, 0), photo.name)
    # Grouping is the same for every cascade.
    if folder == "data":
        for photo, objects in zip(photos, cascade.detect_batch(images, details=True, device=device), strict=True):
            np.testing.assert_array_equal(np.column_stack(objects[:2]), from_opencv(path, photo, 3), photo.name)


@pytest.fixture(scope="module")
def astronaut(samples):
    return lanner.imread(samples / "photos" / "astronaut.png", color=True)


@pytest.mark.parametrize("seed", range(12))
def test_options_equal_opencvs(astronaut, device, seed):
    rng, path = np.random.default_rng(seed), WHEEL / f"haarcascade_{['smile', 'lefteye_2splits', 'eye'][seed % 3]}.xml"
    image = astronaut[rng.integers(40, 90) : rng.integers(170, 220), rng.integers(100, 180) : rng.integers(260, 330)]
    factor, neighbors, least = rng.choice([1.02, 1.25, 1.5, 2.0]), int(rng.integers(3)), rng.integers(45, size=2)
    sizes = tuple(least.tolist()), tuple((least + rng.integers(1, 60, 2)).tolist()) if seed % 2 else None
    boxes, _, weights = cv2.CascadeClassifier(path).detectMultiScale3(
        image[..., ::-1], factor, neighbors, 0, *sizes, outputRejectLevels=True
    )
    found = lanner.Cascade(path).detect(image, factor, neighbors, *sizes, details=True, device=device)
    np.testing.assert_array_equal(ordered(found.boxes, found.confidences), ordered(boxes, weights))


def test_built_in_cascades_are_opencvs(astronaut, device):
    head = astronaut[:220, 120:330]
    for name, file in [("face", "haarcascade_frontalface_default.xml"), ("eye", "haarcascade_eye.xml")]:
        expected = ordered(cv2.CascadeClassifier(WHEEL / file).detectMultiScale(head[..., ::-1]))
        assert len(expected) > 0
        np.testing.assert_array_equal(lanner.Cascade(name).detect(head, device=device), expected, strict=True)


def test_threads_get_the_serial_results(astronaut, device):
    cascade, frames = lanner.Cascade("face"), [astronaut[40 : 180 + 9 * n, 150 : 340 - 5 * n, 1] for n in range(8)]
    serial = [cascade.detect(frame, device=device).tolist() for frame in frames]
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(lambda frame: cascade.detect(frame, device=device).tolist(), frames * 3)) == serial * 3
    assert all(serial)


def test_nothing_found_keeps_the_shape_and_bad_arguments_are_named(astronaut):
    cascade = lanner.Cascade("eye")
    assert cascade.detect(np.zeros((9, 900), np.uint8), device="cpu").shape == (0, 4)
    assert (cascade.window_size, cascade.detect_batch([], device="cpu")) == ((20, 20), [])
    for options, message in [({"min_size": (1, 2, 3)}, "min_size is"), ({"min_neighbors": -1}, "min_neighbors is -1")]:
        with pytest.raises(lanner.InvalidInputError, match=message):
            cascade.detect(astronaut, device="cpu", **options)
    with pytest.raises(lanner.InvalidInputError, match="one colour image"):
        cascade.detect_batch(astronaut, device="cpu")
