import shutil

import cv2
import lanner
import numpy as np
import pytest
import tifffile


@pytest.mark.parametrize(
    ("name", "dtype", "white"), [("a.png", np.uint8, 255), ("a.png", np.uint16, 65535), ("a.tif", np.float32, 1)]
)
def test_files_keep_their_depth(tmp_path, name, dtype, white):
    rgb = np.random.default_rng(0).uniform(0, white, (9, 14, 3)).astype(dtype)
    cv2.imwrite(str(tmp_path / name), rgb[..., ::-1], [cv2.IMWRITE_TIFF_COMPRESSION, 1] if name == "a.tif" else [])
    path = (tmp_path / name).rename(tmp_path / "фото 1.JPG")
    np.testing.assert_array_equal(lanner.imread(path, color=True), rgb, strict=True)
    gray = lanner.imread(path)
    assert gray.dtype == dtype
    np.testing.assert_allclose(gray, cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), atol=1e-6)


def test_public_files_read_as_opencv_reads_them(data, tmp_path):
    paths = [path for path in (data / "formats").glob("*/*") if path.suffix not in ("", ".LICENSE")]
    assert len(paths) > 60
    for path in paths:
        renamed = shutil.copy(path, tmp_path / "снимок 写真.JPG")
        # OpenCV widens 5 and 6 bits with zeros, and its decoders round gray and chroma in their own ways.
        most = 7 if "565" in path.name else 4
        for flags in (cv2.IMREAD_ANYDEPTH, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR)[: 2 - ("32f" in path.name)]:
            expected, image = cv2.imread(str(path), flags), lanner.imread(renamed, flags & cv2.IMREAD_COLOR)
            expected = expected[..., ::-1] if expected.ndim == 3 else expected
            np.testing.assert_allclose(image, expected * 1.0, atol=most * (image.dtype.kind == "u"), err_msg=path.name)
            assert image.dtype == expected.dtype


@pytest.mark.parametrize(
    "options",
    [
        {"photometric": "palette", "colormap": np.uint16(np.arange(768).reshape(3, 256) % 251 * 257), "byteorder": ">"},
        {"photometric": "palette", "colormap": np.uint16(np.arange(768).reshape(3, 256) % 251), "bigtiff": True},
        {"photometric": "rgb", "planarconfig": "separate", "shape": (3, 21, 34), "tile": (16, 16)},
        {"photometric": "rgb", "planarconfig": "separate", "shape": (3, 21, 34)},
        {"photometric": "separated", "shape": (21, 34, 4)},
        {"photometric": "minisblack", "shape": (21, 34, 2), "extrasamples": ["unassalpha"]},
        {"photometric": "miniswhite", "extratags": [(274, "H", 1, 6)]},
        {"dtype": np.float64},
        {"dtype": np.int16},
    ],
)
def test_other_kinds_of_tiff(tmp_path, options):
    options, path = dict(options), str(tmp_path / "a.tif")
    values = np.random.default_rng(0).integers(0, 256, options.pop("shape", (21, 34)))
    tifffile.imwrite(path, values.astype(options.get("dtype", np.uint8)), **options)
    if "dtype" in options or "extrasamples" in options:
        expected = np.atleast_3d(values)[..., [0, 0, 0]]
    elif "planarconfig" in options:
        expected = values.transpose(1, 2, 0)
    else:
        expected = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)[..., ::-1]
    np.testing.assert_allclose(lanner.imread(path, color=True), expected * 1.0, atol=1)


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
def test_a_scan_of_500_megapixels_is_read(tmp_path, suffix):
    scan = np.zeros((20_000, 25_000), np.uint8)
    scan[-16:, -24:] = 200
    # OpenCV would cut a TIFF into strips, and one strip is the harder case.
    (tifffile.imwrite if suffix == "tif" else cv2.imwrite)(str(path := tmp_path / f"scan.{suffix}"), scan)
    image = lanner.imread(path)
    path.unlink()
    assert (image.shape, image[0, 0], image[-1, -1]) == (scan.shape, 0, 200)


def test_missing_and_broken_files_are_named(tmp_path, samples):
    with pytest.raises(FileNotFoundError, match=r"none\.png"):
        lanner.imread(tmp_path / "none.png")
    for content in (b"", b"not an image", (samples / "cup.png").read_bytes()[:5000], b"P5 900000 900000 255 "):
        (tmp_path / "broken.png").write_bytes(content)
        with pytest.raises(lanner.DecodeError, match=r"broken\.png"):
            lanner.imread(tmp_path / "broken.png")
