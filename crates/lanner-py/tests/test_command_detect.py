import json
import shutil

import lanner
import pytest
from test_command import run


@pytest.fixture
def folder(samples, tmp_path):
    (folder := tmp_path / "my photos").mkdir()
    shutil.copy(samples / "photos" / "astronaut.png", folder / "Portrait.PNG")
    shutil.copy(samples / "photos" / "brick.png", folder)
    for name in ("notes.txt", "._Portrait.PNG"):
        (folder / name).write_text("not a picture")
    return folder


def test_one_picture_is_reported_and_drawn(folder, device, tmp_path):
    photo, picture = folder / "Portrait.PNG", tmp_path / "out.png"
    result = run("detect", photo, "--min-size", 60, "--largest-only", "--draw", picture, "--device", device.name)
    expected = lanner.Cascade("face").detect(lanner.imread(photo), min_size=60, details=True, device=device)
    line = f"{photo}\t177\t66\t95\t95\t{expected.neighbors[0]}\t{expected.confidences[0]:.3f}\n"
    assert (result.returncode, result.stdout) == (0, line)
    assert lanner.imread(picture, color=True)[66, 220].tolist() == [40, 255, 90]


def test_a_folder_goes_on_past_a_broken_picture(folder, device, tmp_path):
    (folder / "cut.jpg").write_bytes(b"\xff\xd8\xff")
    flags = "--cascade", "eye", "--max-size", "50x50", "--json", "--draw", tmp_path / "drawn", "--device", device.name
    result = run("detect", folder, *flags)
    portrait, brick, cut = json.loads(result.stdout)["images"]
    for report in (portrait, brick):
        expected = lanner.Cascade("eye").detect(lanner.imread(report["path"]), max_size=50, details=True, device=device)
        assert [report[name] for name in expected._fields] == [column.tolist() for column in expected]
    assert (result.returncode, len(portrait["boxes"]) >= 2) == (2, True)
    assert cut["error"] in result.stderr
    assert sorted(path.name for path in (tmp_path / "drawn").iterdir()) == ["Portrait.PNG", "brick.png"]


def test_nothing_found_and_refusals(folder, samples, tmp_path):
    result = run("detect", folder / "brick.png", "--min-size", 400)
    assert (result.returncode, result.stdout) == (1, "")
    for arguments, message in [
        ((folder, "--draw", folder), "would be overwritten"),
        ((folder, samples / "photos" / "brick.png", "--draw", tmp_path / "drawn"), "would both be drawn into"),
        ((folder, "--cascade", folder / "notes.txt"), "notes.txt: line 1"),
        ((folder, "--scale-factor", 1), "scale_factor is 1,"),
        ((tmp_path,), "has no pictures"),
    ]:
        result = run("detect", *arguments)
        assert (result.returncode, result.stderr.count(message)) == (2, 1), result.stderr
