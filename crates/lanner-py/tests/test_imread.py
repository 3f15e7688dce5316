import cv2
import lanner
import numpy as np
import pytest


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


def test_exif_orientation_is_applied(data):
    paths = sorted((data / "formats" / "jpeg").glob("exif-orientation*"))
    assert len(paths) >= 2
    for path in paths:
        np.testing.assert_allclose(lanner.imread(path), cv2.imread(str(path), cv2.IMREAD_GRAYSCALE), atol=3)


def test_missing_and_broken_files_are_named(tmp_path, samples):
    with pytest.raises(FileNotFoundError, match=r"none\.png"):
        lanner.imread(tmp_path / "none.png")
    for content in (b"", b"not an image", (samples / "cup.png").read_bytes()[:5000], b"P5 900000 900000 255 "):
        (tmp_path / "broken.png").write_bytes(content)
        with pytest.raises(lanner.DecodeError, match=r"broken\.png"):
            lanner.imread(tmp_path / "broken.png")
