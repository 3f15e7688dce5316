"""What a collection's database holds."""

import json
import subprocess
import sys

import cv2
import lanner
import numpy as np
import pytest
from databases import by_pair, content, indices, query, rows_by_name
from terrain import Terrain, exif, write_jpeg

# In a process of its own: pycolmap brings a zlib that can clash with other packages'.
RECONSTRUCT = """
import json, sys, pycolmap
model = pycolmap.incremental_mapping(*sys.argv[1:])[0]
centres = {image.name: image.projection_center().tolist() for image in model.images.values()}
print(json.dumps([centres, model.num_points3D(), model.compute_mean_reprojection_error()]))
"""
EXTRACT = "import sys, pycolmap; pycolmap.extract_features(*sys.argv[1:], device='cpu')"


def in_colmap(script, *paths):
    return subprocess.run([sys.executable, "-c", script, *paths], check=True, capture_output=True, text=True).stdout


def test_colmap_reconstructs_the_known_cameras(device, survey, tmp_path):
    (terrain, folder), database = survey, tmp_path / "photos.db"
    found = lanner.collect(folder, database, max_features=600, device=device)
    assert found == lanner.Collected(6, 6, 15, 15, 15, {})
    centres, points, error = json.loads(in_colmap(RECONSTRUCT, database, folder, tmp_path))
    assert points > 300
    assert error < 0.4
    # Distances between cameras are known up to one factor.
    ours, true = np.array([centres[view.name] for view in terrain.views]), np.array([v.centre for v in terrain.views])
    ours, true = (np.linalg.norm(one[:, None] - one, axis=2) for one in (ours, true))
    np.testing.assert_allclose(ours / ours.max(), true / true.max(), atol=0.02)
    assert lanner.collect(folder, database, max_features=600, device=device).new_pairs == 0


@pytest.mark.parametrize(("relief", "kind"), [(0.12, 3), (0, 6)])
def test_verified_matches_are_true_in_hilly_and_flat_scenes(device, tmp_path, relief, kind):
    terrain, database = Terrain(2, 1, (640, 480), relief), tmp_path / "photos.db"
    terrain.write(tmp_path)
    lanner.collect(tmp_path, database, max_features=1000, device=device)
    ((data, config, fundamental, homography),) = by_pair(database, "two_view_geometries", "data, config, F, H").values()
    ((matches,),), keypoints = by_pair(database, "matches", "data").values(), rows_by_name(database, "keypoints", "f4")

    def points_and_errors(pairs):
        src, dst = (keypoints[view.name][pairs[:, side], :2] for side, view in enumerate(terrain.views))
        true = terrain.project(terrain.views[1], terrain.ground(terrain.views[0], src))
        return src, dst, np.linalg.norm(true - dst, axis=1)

    src, dst, errors = points_and_errors(indices(data))
    assert config == kind
    assert np.mean(errors < 3) > 0.99
    assert np.sum(errors < 2) == np.sum(points_and_errors(indices(matches))[2] < 2) > 300
    lines = cv2.computeCorrespondEpilines(src, 1, np.frombuffer(fundamental).reshape(3, 3))[:, 0]
    assert np.median(np.abs((lines[:, :2] * dst).sum(1) + lines[:, 2])) < 0.2
    if homography:
        assert (
            np.median(np.abs(cv2.perspectiveTransform(src[None], np.frombuffer(homography).reshape(3, 3)) - dst)) < 0.2
        )


def test_matches_are_those_of_opencv_in_both_directions(device, survey, tmp_path):
    lanner.collect(survey[1], database := tmp_path / "photos.db", max_features=500, window=1, device=device)
    descriptors = rows_by_name(database, "descriptors", np.uint8)

    def claims(a, b):
        both = cv2.BFMatcher().knnMatch(descriptors[a], descriptors[b], 2)
        return {(m.queryIdx, m.trainIdx) for m, n in both if m.distance < 0.8 * n.distance and m.distance <= 351}

    for (a, b), (data,) in by_pair(database, "matches", "data").items():
        assert list(map(tuple, indices(data))) == sorted(claims(a, b) & {pair[::-1] for pair in claims(b, a)})


def test_features_and_cameras_are_colmaps(samples, tmp_path):
    (folder := tmp_path / "photos").mkdir()
    image = lanner.imread(samples / "photos/camera.png")[:320, :400]
    write_jpeg(folder / "turned.jpg", image, exif({0xA405: 50}, orientation=6))
    write_jpeg(folder / "twin.jpg", image, exif({0xA405: 50}))
    write_jpeg(folder / "with sensor.jpg", image, exif({0xA210: 3}, {0x920A: 8.5, 0xA20E: 600}))
    cv2.imwrite(str(folder / "x.png"), image)
    lanner.collect(folder, ours := tmp_path / "ours.db", device="cpu")
    in_colmap(EXTRACT, theirs := tmp_path / "theirs.db", folder)

    text = (
        "SELECT camera_id, model, width, height, prior_focal_length, params FROM images JOIN cameras USING (camera_id)"
    )
    for one, other in zip(*(query(path, f"{text} ORDER BY name") for path in (ours, theirs)), strict=True):
        assert one[:5] == other[:5]
        np.testing.assert_allclose(np.frombuffer(one[5]), np.frombuffer(other[5]), rtol=1e-6)
    a, b = (rows_by_name(path, "keypoints", "f4")["turned.jpg"] for path in (ours, theirs))
    rows, others = np.nonzero(np.abs(a[:, None] - b).max(2) < 0.2)
    assert len(rows) > 0.5 * len(a)
    assert np.abs(np.median(a[rows] - b[others], axis=0)).max() < 0.01
    a, b = (rows_by_name(path, "descriptors", np.uint8)["turned.jpg"].astype(int) for path in (ours, theirs))
    assert np.median(np.linalg.norm(a[rows] - b[others], axis=1)) < 50


@pytest.mark.parametrize(("suffix", "dtype", "white"), [("png", "u1", 255), ("png", "u2", 65535), ("tif", "f4", 1)])
def test_a_shrunk_photo_has_its_features_in_stored_pixels(tmp_path, suffix, dtype, white):
    y, x = np.mgrid[:500, :701] + 0.5
    blob = np.exp(-((x - 600.3) ** 2 + (y - 400.6) ** 2) / 200) * white
    cv2.imwrite(str(tmp_path / f"blob.{suffix}"), blob.astype(dtype))
    lanner.collect(tmp_path, database := tmp_path / "photos.db", max_size=300, max_features=1, device="cpu")
    ((keypoint,),) = rows_by_name(database, "keypoints", "f4").values()
    np.testing.assert_allclose([*keypoint[:2], np.hypot(*keypoint[2:4]) / 10], [600.3, 400.6, 0.9], atol=0.2)
    assert query(database, "SELECT width, height FROM cameras") == [(701, 500)]


def test_unrelated_photos_are_not_verified(samples, tmp_path):
    assert lanner.collect(samples / "photos", tmp_path / "photos.db", device="cpu").verified_pairs == 0


def test_one_camera_can_be_forced(samples, tmp_path):
    for is_single, cameras in (False, 8), (True, 5):
        database = tmp_path / f"{is_single}.db"
        lanner.collect(samples / "photos", database, max_features=10, single_camera=is_single, device="cpu")
        assert query(database, "SELECT count(*) FROM cameras") == [(cameras,)]


def test_all_devices_work_and_neither_they_nor_limits_change_the_result(device, survey, tmp_path):
    both = [lanner.Device(device.name, "24MB", threads=3) for _ in range(2)]
    lanner.collect(survey[1], tmp_path / "both.db", max_features=200, device=both)
    lanner.collect(survey[1], tmp_path / "one.db", max_features=200, device=device.name, threads=1)
    assert content(tmp_path / "both.db") == content(tmp_path / "one.db")
    assert all(0 < one.stats().peak_bytes <= 24e6 for one in both)
