import cv2
import lanner
import numpy as np
import pytest

METHODS = ["sqdiff", "sqdiff_normed", "ccorr", "ccorr_normed", "ccoeff", "ccoeff_normed"]


@pytest.fixture(scope="module")
def colour(samples):
    return lanner.imread(samples / "photos" / "chelsea.png", color=True)[100:170, 150:240]


@pytest.mark.parametrize("method", METHODS)
def test_scores_equal_opencvs(colour, device, method):
    rng, code = np.random.default_rng(0), METHODS.index(method)
    masks = [None, np.uint8(rng.random((15, 21)) < 0.7), rng.random((15, 21), np.float32)]
    for image, mask in [(colour, None), *((np.float32(colour[..., 1]) / 255, mask) for mask in masks)]:
        template = image[20:35, 30:51]
        scores = lanner.match_template(image, template, method, mask, device=device)
        expected = cv2.matchTemplate(image, template, code, mask=mask)
        assert scores.dtype == np.float32
        # OpenCV cuts this method off at 1 when there is no mask.
        scores = np.minimum(scores, 1) if method == "sqdiff_normed" and mask is None else scores
        np.testing.assert_allclose(scores, expected, atol=1e-3 * np.abs(expected).max())


@pytest.mark.parametrize("mode", ["valid", "same", "full"])
@pytest.mark.parametrize("length", [4, 7])
def test_modes_equal_numpys(device, mode, length):
    rng = np.random.default_rng(length)
    row, taps = rng.standard_normal(40), rng.standard_normal(length)
    for function, expected in [(lanner.convolve, np.convolve), (lanner.correlate, np.correlate)]:
        across, down = (
            function([row], [taps], mode, device=device),
            function(row[:, None], taps[:, None], mode, tile=32, device=device),
        )
        np.testing.assert_allclose([across[0], down[:, 0]], [expected(row, taps, mode)] * 2, atol=1e-5)


def test_colour_is_filtered_as_by_opencv(colour, device):
    kernel = [[1, -2, 0, 3], [0, 5, -1, 2]]
    expected = cv2.filter2D(colour, cv2.CV_32F, np.float32(kernel), borderType=cv2.BORDER_CONSTANT)
    np.testing.assert_array_equal(lanner.correlate(colour, kernel, "same", device=device), expected, strict=True)


def test_a_template_finds_its_place_and_leaves_scores_on_the_device(colour, device):
    template, resident = lanner.Template(colour[40:60, 11:50]), device.upload(colour)
    assert template.best(resident) == (11, 40, pytest.approx(1, abs=1e-5))
    scores = template.scores(resident)
    assert isinstance(scores, lanner.DeviceArray)
    np.testing.assert_array_equal(scores.numpy(), template.scores(colour[::-1].copy()[::-1], device=device))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lanner.match_template(np.ones((3, 4)), np.ones((5, 2))), "template is 2x5 and the image 4x3"),
        (lambda: lanner.match_template(np.ones((3, 4)), np.ones((2, 2)), "best"), "ccoeff or ccoeff_normed"),
        (lambda: lanner.Template([[1.0]], mask=[[False]]), "all 0"),
        (lambda: lanner.correlate([[1]], [[1]], "wrap"), "valid, same or full"),
        (lambda: lanner.correlate([[1]], [1]), r"kernel has shape \(1,\)"),
        (lambda: lanner.correlate([[1]], [[1]], tile=-8), "tile is -8"),
        (lambda: lanner.correlate([[1]], [[1]], tile=8, algorithm="direct"), "tile is for the FFT"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(lanner.InvalidInputError, match=message):
        call()


def test_a_large_result_is_reused_only_once_it_is_freed():
    device, image = lanner.Device("cpu"), np.ones((3000, 3000), np.uint8)
    first = lanner.correlate(image, [[1]], device=device)
    address, row = first.ctypes.data, first[7]
    del first
    second = lanner.correlate(image, [[2]], device=device)
    assert (row == 1).all()
    del row
    third = lanner.correlate(image, [[3]], device=device)
    third += 1
    assert third.ctypes.data == address
    assert (second.min(), second.max(), third.min(), third.max()) == (2, 2, 4, 4)
