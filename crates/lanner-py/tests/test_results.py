"""Every operation takes any layout and colour, and its result can be printed, pickled and saved."""

import pickle

import lanner
import numpy as np
import pytest
from lanner._archives import _arrays_of
from test_command import run

OPERATIONS = {
    "sift": lambda image, device: lanner.sift(image, 60, device=device),
    "orb": lambda image, device: lanner.orb(image, 60, levels=2, device=device),
    "surf": lambda image, device: lanner.surf(image, max_features=60, device=device),
    "match_images": lambda image, device: lanner.match_images(image, image, max_features=60, device=device),
    "matches": lambda image, device: OPERATIONS["match_images"](image, device).matches,
    "homography": lambda image, device: OPERATIONS["match_images"](image, device).homography,
    "integral": lambda image, device: lanner.integral(image, device=device),
    "convolve": lambda image, device: lanner.convolve(image, [[1, 2], [3, 4]], device=device),
    "best": lambda image, device: lanner.Template(image[9:40, 20:50]).best(image, device=device),
    "find": lambda image, device: lanner.find(image, image[9:60, 20:70], angles=(-9, 9), device=device),
    "detect": lambda image, device: lanner.Cascade("eye").detect(image, 1.3, 0, details=True, device=device),
}
OF_ROWS = {
    "knn": lambda rows, device: lanner.knn(rows[:9], rows, device=device),
    "radius_search": lambda rows, device: lanner.radius_search(rows[:9], rows, 900, device=device),
    "bare_matches": lambda rows, device: lanner.match(rows[:9], rows, device=device),
}


def assert_same(a, b):
    assert (type(a), repr(a)) == (type(b), repr(b))
    np.testing.assert_equal(_arrays_of(a), _arrays_of(b))


def layouts(image, path):
    """Each has the image's values."""
    np.save(path, image)
    unaligned = np.frombuffer(b"\0" + image.tobytes(), image.dtype, offset=1).reshape(image.shape)
    strided, reversed_ = image.repeat(2, 0).repeat(3, 1)[::2, ::3], image[::-1, ::-1].copy()[::-1, ::-1]
    swapped = image.astype(image.dtype.newbyteorder())
    return [strided, reversed_, np.asfortranarray(image), unaligned, swapped, np.load(path, mmap_mode="r")]


@pytest.mark.parametrize("name", [*OPERATIONS, *OF_ROWS])
def test_any_layout_gives_the_same(photo, tmp_path, name):
    operation = {**OPERATIONS, **OF_ROWS}[name]
    images = [photo.copy(), photo / np.float32(255)]
    images += [np.dstack([photo, photo // 2, photo]) * np.uint16(257)] * (name in OPERATIONS)
    for index, image in enumerate(images):
        expected = operation(image, "cpu")
        for other in layouts(image, tmp_path / f"{index}.npy"):
            assert_same(operation(other, "cpu"), expected)


@pytest.mark.parametrize("name", [*OPERATIONS, *OF_ROWS])
def test_results_survive_pickle_and_files(device, photo, tmp_path, name):
    result = {**OPERATIONS, **OF_ROWS}[name](photo, device)
    lanner.save(tmp_path / "результат", result)
    assert_same(lanner.load(tmp_path / "результат"), result)
    assert_same(pickle.loads(pickle.dumps(result)), result)
    assert " at 0x" not in repr(result)


def test_loaded_results_can_be_used(samples, tmp_path):
    assert run("features", samples / "cup.png", "--features", "orb", "-o", tmp_path / "a.npz").returncode == 0
    a, b = (
        lanner.Features.load(tmp_path / "a.npz"),
        lanner.orb(lanner.imread(samples / "scene.jpg"), 2000, device="cpu"),
    )
    assert repr(a) == "<Features: 500 of 32 x u8, by hamming>"
    (matches := lanner.match(a, b, device="cpu")).save(tmp_path / "m.npz")
    found = [lanner.find_homography(one, device="cpu").matrix for one in (matches, lanner.load(tmp_path / "m.npz"))]
    np.testing.assert_allclose(*found, rtol=1e-2)


def test_bad_files_are_named_and_failures_lose_nothing(tmp_path):
    lanner.save(path := tmp_path / "a.npz", np.eye(3))
    with pytest.raises(lanner.InvalidInputError, match="str is not the result"):
        lanner.save(path, "text")
    with pytest.raises(lanner.DecodeError, match="holds ndarray, not Features"):
        lanner.Features.load(path)
    for write, message in [
        (lambda: path.write_bytes(path.read_bytes()[:99]), "not a zip file"),
        (lambda: np.savez(path, format_version=2), "its format is 2"),
        (lambda: np.savez(path, format_version=1, descriptors=[[1]]), "no array 'points'"),
        (lambda: np.savez(path, format_version=1, values=[None]), "allow_pickle"),
    ]:
        write()
        with pytest.raises(lanner.DecodeError, match=f"a.npz: .*{message}"):
            lanner.load(path)
    with pytest.raises(FileNotFoundError):
        lanner.save(tmp_path / "none" / "a.npz", np.eye(3))


def test_results_of_uploads_stay_on_the_device(device, photo):
    for name in ("integral", "convolve"):
        result = OPERATIONS[name](device.upload(photo), None)
        assert (type(result), result.device) == (lanner.DeviceArray, device)
        np.testing.assert_array_equal(np.asarray(result), OPERATIONS[name](photo, device), strict=True)
    indices, _ = lanner.knn(device.upload(photo), photo)
    assert repr(indices) == f"<DeviceArray (150, 2) of int32 on {device.name}>"
    features = OPERATIONS["surf"](photo, device)
    for name, array in features.to_device().items():
        on_host = array.numpy() if device.name.startswith("cuda") else np.from_dlpack(array)
        np.testing.assert_array_equal(on_host, getattr(features, name), strict=True)
