"""The commands that slide a pattern over an image, or sum it."""

import json

import lanner
import numpy as np
import pytest
from test_command import run, saved


def values(path):
    with np.load(path) as archive:
        assert archive["format_version"] == 1
        return archive["values"]


def test_template_finds_saves_and_draws(samples, device, tmp_path):
    photo, output, picture = samples / "photos" / "chelsea.png", tmp_path / "scores.npz", tmp_path / "out.png"
    scene = lanner.imread(photo, color=True)
    part, mask = scene[100:130, 150:190], np.tri(30, 40, dtype=bool)
    files = saved(tmp_path, part=np.asfortranarray(part), mask=mask)
    flags = "--color", "--method", "sqdiff_normed", "--tile", "128x64", "--json", "--device", device.name
    result = run("template", photo, files[0], "--mask", files[1], "-o", output, "--draw", picture, *flags)
    report = json.loads(result.stdout)
    assert [report[key] for key in ("x", "y", "width", "height", "score")] == pytest.approx(
        [150, 100, 40, 30, 0], abs=1e-4
    )
    expected = lanner.match_template(scene, part, "sqdiff_normed", mask, tile=(128, 64), device=device)
    np.testing.assert_array_equal(values(output), expected, strict=True)
    assert lanner.imread(picture, color=True)[100, 170].tolist() == [40, 255, 90]


@pytest.mark.parametrize("function", [lanner.correlate, lanner.convolve])
def test_kernels_give_what_the_library_gives(samples, device, tmp_path, function):
    photo, output, kernel = samples / "photos" / "coins.png", tmp_path / "sums.npz", np.array([[1, -2, 0], [4, 5, -1]])
    flags = "-o", output, "--mode", "same", "--device", device.name
    assert run(function.__name__, photo, *saved(tmp_path, kernel=kernel), *flags).returncode == 0
    expected = function(lanner.imread(photo), kernel, "same", device=device)
    np.testing.assert_array_equal(values(output), expected, strict=True)


def test_integral_keeps_the_type_of_an_array(device, tmp_path):
    image, output = np.random.default_rng(0).integers(65536, size=(20, 30, 2)).astype(">u2"), tmp_path / "sums.npz"
    flags = "-o", output, "--kind", "squares", "--json", "--device", device.name
    report = json.loads(run("integral", *saved(tmp_path, image=image), *flags).stdout)
    assert (report["width"], report["height"], report["channels"]) == (31, 21, 2)
    expected = np.pad(np.square(image, dtype=np.int64).cumsum(0).cumsum(1), [(1, 0), (1, 0), (0, 0)])
    np.testing.assert_array_equal(values(output), expected, strict=True)


def test_bad_inputs_are_named(samples, tmp_path):
    small, large = samples / "photos" / "coins.png", samples / "photos" / "camera.png"
    [row] = saved(tmp_path, row=np.ones(5))
    for arguments, message in [
        (("template", small, large), "the template is 512x512 and the image 384x303"),
        (("template", large, small, "--tile", "big"), "write it like 64x48"),
        (("convolve", small, row, "-o", tmp_path / "out.npz"), "its shape is [5]"),
        (("convolve", small, row, "-o", row), "would be overwritten"),
    ]:
        result = run(*arguments)
        assert (result.returncode, message in result.stderr) == (2, True), result.stderr
