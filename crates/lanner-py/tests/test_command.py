import json
import shutil
import subprocess
import sys

import cv2
import lanner
import numpy as np
import pytest

# Where samples/make.py puts the corners of the cup's photo.
CORNERS = [(395, 105), (790, 215), (700, 505), (275, 400)]


def run(*arguments):
    return subprocess.run([sys.executable, "-m", "lanner", *map(str, arguments)], capture_output=True, text=True)


def test_match_finds_and_draws_the_cup(samples, device, tmp_path):
    picture = tmp_path / "out.png"
    result = run(
        "match", samples / "cup.png", samples / "scene.jpg", "--json", "--draw", picture, "--device", device.name
    )
    report = json.loads(result.stdout)
    assert (result.returncode, report["device"], report["format_version"]) == (0, device.name, 1)
    np.testing.assert_allclose(report["corners"], CORNERS, atol=1)
    assert report["inliers"] == sum(report["is_inlier"]) > 100
    assert report["matches"] == len(report["src"]) == len(report["dst"])
    x, y = np.mean(CORNERS[:2], axis=0).astype(int)
    assert lanner.imread(picture, color=True)[y, 520 + 8 + x].tolist() == [255, 220, 0]


def test_unrelated_photos_exit_with_1(samples):
    result = run("match", samples / "cup.png", samples / "photos" / "camera.png")
    assert result.returncode == 1
    assert "homography  none" in result.stdout


def test_features_saves_what_the_library_gives(samples, tmp_path):
    photo, archive, picture = samples / "photos" / "coins.png", tmp_path / "f.npz", tmp_path / "f.jpg"
    result = run(
        "features", photo, "-o", archive, "--draw", picture, "--max-features", 50, "--root", "--device", "cpu", "--json"
    )
    expected = lanner.sift(lanner.imread(photo), 50, root=True, device="cpu")
    assert (result.returncode, json.loads(result.stdout)["features"]) == (0, 50)
    with np.load(archive) as saved:
        assert saved["format_version"] == 1
        for name in ("points", "sizes", "angles", "responses", "descriptors"):
            np.testing.assert_array_equal(saved[name], getattr(expected, name), strict=True)
    assert lanner.imread(picture).shape == lanner.imread(photo).shape


def test_features_describes_given_keypoints(samples, tmp_path, device):
    photo, output = samples / "photos" / "coins.png", tmp_path / "out.npz"
    expected = lanner.sift(lanner.imread(photo), 40, device=device)[::-1]
    columns = {name: getattr(expected, name) for name in ("points", "sizes", "angles", "responses")}
    np.savez(tmp_path / "archive.npz", **columns)
    table, narrow = saved(
        tmp_path, table=np.column_stack([*columns.values()][:3]).astype(float), narrow=expected.points
    )
    for path in (table, tmp_path / "archive.npz"):
        assert run("features", photo, "--keypoints", path, "-o", output, "--device", device.name).returncode == 0
        with np.load(output) as found:
            np.testing.assert_array_equal(found["descriptors"], expected.descriptors)
            np.testing.assert_array_equal(found["responses"], expected.responses * (path != table))
    assert "has 2 columns, but must have x, y, size and angle" in run("features", photo, "--keypoints", narrow).stderr


def test_a_blank_image_exits_with_1(tmp_path):
    cv2.imwrite(str(tmp_path / "blank.png"), np.zeros((30, 30), np.uint8))
    assert run("features", tmp_path / "blank.png", "-o", tmp_path / "f.npz").returncode == 1
    with np.load(tmp_path / "f.npz") as saved:
        assert saved["descriptors"].shape == (0, 128)


def test_devices_lists_the_cpu():
    assert json.loads(run("devices", "--json").stdout)["devices"][-1]["name"] == "cpu"
    assert run("devices").stdout.splitlines()[-1].startswith("cpu ")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--device", "cuda:99"], "cuda:99"),
        (["--memory-limit", "much"], "much"),
        (["--ratio", "8"], "ratio is 8"),
        (["--draw", "{folder}/cup.png"], "would be overwritten"),
        (["--draw", "{folder}/no/out.png"], "cannot write"),
        (["--draw", "{folder}/out.xyz"], "xyz"),
    ],
)
def test_errors_exit_with_2_and_leave_files_alone(samples, tmp_path, flags, message):
    cup = shutil.copy(samples / "cup.png", tmp_path)
    result = run("match", cup, cup, *(flag.format(folder=tmp_path) for flag in flags))
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [(samples / "cup.png").read_bytes()]


ROWS = np.random.default_rng(0).integers(0, 256, (90, 20), np.uint8)


def saved(folder, **arrays):
    for name, array in arrays.items():
        np.save(folder / name, array)
    return [folder / f"{name}.npy" for name in arrays]


@pytest.mark.parametrize(
    ("dtype", "order"), [("u1", "C"), ("f2", "F"), (">f4", "C"), ("f8", "F"), ("i8", "C"), ("?", "C")]
)
def test_knn_saves_what_the_library_gives(tmp_path, dtype, order):
    query, train = (np.asarray(rows // 100 if dtype == "?" else rows, dtype, order) for rows in np.split(ROWS, [30]))
    metric, mask = "hamming" if dtype == "?" else "l1", np.tri(30, 60, dtype=bool)
    *paths, mask_path = saved(tmp_path, query=query, train=train, mask=mask)
    result = run("knn", *paths, "-o", tmp_path / "out.npz", "-k", 3, "--metric", metric, "--mask", mask_path)
    assert (result.returncode, result.stdout.splitlines()[-1]) == (0, "neighbours  87")
    with np.load(tmp_path / "out.npz") as found:
        assert found["format_version"] == 1
        for name, expected in zip(
            ["indices", "distances"], lanner.knn(query, train, 3, metric, mask=mask), strict=True
        ):
            np.testing.assert_array_equal(found[name], expected, strict=True)


def test_knn_searches_several_files_within_a_radius(tmp_path, device):
    np.savez_compressed(tmp_path / "more.npz", descriptors=[[12], [50]])
    paths = [*saved(tmp_path, query=[[11], [90], [51]], train=[[0], [9]]), tmp_path / "more.npz"]
    report = json.loads(run("knn", *paths, "--radius", 2, "--json", "--device", device.name).stdout)
    columns = [report[name] for name in ("offsets", "images", "indices", "distances")]
    assert columns == [[0, 2, 2, 3], [1, 0, 1], [0, 1, 1], [1, 2, 1]]
    assert run("knn", *paths, "--radius", 0, "--json").returncode == 1


def test_knn_applies_the_ratio_test_and_the_cross_check(tmp_path, device):
    paths = saved(tmp_path, query=[[11], [30], [48], [51]], train=[[10], [29]], more=[[31], [50]])
    cases = [(["--ratio", 0.8], [0, -1, 1, 1]), (["--cross-check"], [0, 1, -1, 1])]
    for flags, indices in [*cases, (["--ratio", 0.8, "--cross-check"], [0, -1, -1, 1])]:
        report = json.loads(run("knn", *paths, *flags, "--json", "--device", device.name).stdout)
        assert report["indices"] == [[index] for index in indices]
    assert (report["images"], report["distances"]) == ([[0], [-1], [-1], [1]], [[1], [None], [None], [1]])


def test_knn_names_what_is_wrong_with_a_file(tmp_path):
    good, flat, text, short = saved(tmp_path, good=ROWS, flat=ROWS[0], text=[["a"]], short=ROWS)
    short.write_bytes(short.read_bytes()[:500])
    causes = {flat: "shape is [20]", text: "U1", short: "cut short", __file__: "not a NumPy file"}
    for path, cause in causes.items():
        result = run("knn", good, path, "-o", tmp_path / "out.npz")
        assert result.returncode == 2
        assert str(path) in result.stderr
        assert cause in result.stderr
    assert "would be overwritten" in run("knn", good, good, "-o", good).stderr
    assert not (tmp_path / "out.npz").exists()


def test_shells_get_completions():
    assert "--min-score" in run("completions", "bash").stdout
