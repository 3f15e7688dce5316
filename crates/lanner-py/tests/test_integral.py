import cv2
import lanner
import numpy as np
import pytest


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("shape", [(70, 300), (41, 20, 3), (1, 1)])
def test_all_kinds_equal_opencvs(device, dtype, shape):
    image = np.random.default_rng(0).integers(0, 65536, shape).astype(dtype)
    expected = cv2.integral3(image, sdepth=cv2.CV_64F, sqdepth=cv2.CV_64F)
    for kind, sums in zip(["sums", "squares", "tilted"], expected, strict=True):
        found = lanner.integral(image, kind, device=device)
        np.testing.assert_array_equal(found, sums if dtype == np.float32 else sums.astype(np.int64), strict=True)


def test_wrapped_sums_still_give_a_box(device):
    sums = lanner.integral(device.upload(np.full((300, 300), 65535, np.uint16)), wrap=True).numpy()
    assert (sums.dtype, sums.shape, sums[-1, -1]) == (np.uint32, (301, 301), 300 * 300 * 65535 % 2**32)
    assert (sums[9:, 9:] - sums[:-9, 9:] - sums[9:, :-9] + sums[:-9, :-9] == 81 * 65535).all()


def test_an_unknown_kind_is_named():
    with pytest.raises(lanner.InvalidInputError, match=r"cubes.*tilted"):
        lanner.integral(np.zeros((2, 2), np.uint8), "cubes")


def test_sums_of_integers_can_be_floats(device):
    image = np.random.default_rng(0).integers(0, 65536, (70, 90), np.uint16)
    sums = lanner._lanner.integral(device, None, image, "squares", False, True)
    np.testing.assert_array_equal(sums, np.float64(lanner.integral(image, "squares", device="cpu")), strict=True)
