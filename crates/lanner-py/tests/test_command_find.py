import json

import cv2
import lanner
import numpy as np
import pytest
from test_command import run


@pytest.fixture
def files(photo, tmp_path):
    """A scene, a part of it that is turned and partly transparent, and one that is not in it."""
    part = np.dstack([photo[40:101, 50:131]] * 3 + [np.full((61, 81), 255, np.uint8)])
    part[:30, :40] = 0
    images = {"scene": photo, "part": np.rot90(part), "other": np.uint8((np.indices((60, 60)) // 20).sum(0) % 2) * 255}
    for name, image in images.items():
        cv2.imwrite(str(tmp_path / f"{name}.png"), image)
    return [tmp_path / f"{name}.png" for name in images]


def test_hits_are_reported_and_drawn(files, photo, device, tmp_path):
    flags = "--angles", "-180:180", "--scales", "0.9:1.1", "--device", device.name
    [hit] = lanner.find(photo, files[1], angles=(-180, 180), scales=(0.9, 1.1), device=device)
    assert run("find", *files, *flags).stdout == f"{files[1]}\t90.00\t70.00\t90.00\t1.0000\t1.0000\n"

    result = run("find", *files, *flags, "--json", "--draw", tmp_path / "out.png")
    found, missing = json.loads(result.stdout)["templates"]
    expected = {name: np.asarray(getattr(hit, name)).tolist() for name in hit.__slots__}
    assert (result.returncode, found["hits"], missing) == (0, [expected], {"path": str(files[2]), "hits": []})
    is_green = (lanner.imread(tmp_path / "out.png", color=True) == [40, 255, 90]).all(2)
    assert is_green[40, 60:120].all()
    assert 40 < is_green[66:75, 74:107].sum() < 150


def test_nothing_found_and_refusals(files):
    scene, part, other = files
    result = run("find", scene, part)
    assert (result.returncode, result.stdout) == (1, "")
    for arguments, message in [
        ((part, "--angles", "30:-30"), "which is reversed"),
        ((part, "--scales", "1-2"), "write it like"),
        ((part, "--draw", part), "would be overwritten"),
        ((other, "--mask", other), "the template is flat"),
        ((part, other, "--mask", other), "--mask is for one template"),
    ]:
        result = run("find", scene, *arguments)
        assert (result.returncode, result.stderr.count(message)) == (2, 1), result.stderr
