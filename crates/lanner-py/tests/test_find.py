import itertools
import os
import pickle

import cv2
import lanner
import numpy as np
import pytest
import reference_find as reference
from reference_find import Pose

ALL = (-180, 180)


def assert_pose(hit, pose):
    assert np.hypot(hit.x - pose.x, hit.y - pose.y) < 0.1
    assert abs((hit.angle - pose.angle + 180) % 360 - 180) < 0.1
    assert hit.scale == pytest.approx(pose.scale, rel=0.005)


@pytest.mark.parametrize(("name", "count", "least"), [("leds", 36, 0.89), ("clips", 3, 0.85)])
def test_all_parts_are_found_and_nothing_else(device, data, name, count, least):
    scene, template = (data / "parts" / f"{name}_{role}.png" for role in ("scene", "template"))
    hits = lanner.find(lanner.imread(scene), template, angles=ALL, device=device)
    assert len(hits) == count
    assert hits[-1].score >= least


@pytest.mark.parametrize("seed", range(8))
def test_a_warped_photo_gives_its_pose(device, seed):
    rng, photo = np.random.default_rng(seed), reference.photo(seed)
    width, height = rng.integers(70, 150, 2)
    left, top = np.array(photo.shape[::-1]) // 2 - [width // 2, height // 2]
    template = photo[top : top + height, left : left + width]
    pose = Pose(*rng.uniform(170, 190, 2), rng.uniform(*ALL), rng.uniform(0.75, 1.4))
    matrix = reference.matrix_of(pose, template.shape)
    matrix[:, 2] -= matrix[:, :2] @ [left, top]
    scene = cv2.warpAffine(np.float32(photo), matrix, (360, 360), flags=cv2.INTER_LANCZOS4)
    scene = np.uint8((0.7 * scene + 30 + rng.normal(0, 3, scene.shape)).round().clip(0, 255))

    hit = lanner.find(scene, template, 0.7, angles=ALL, scales=(0.7, 1.5), device=device)[0]
    assert_pose(hit, pose)
    assert hit.corners == pytest.approx(reference.corners_of(hit, template.shape))
    assert hit.score == pytest.approx(reference.score_of(scene, template, np.ones_like(template), hit), abs=0.01)


def test_what_an_exhaustive_search_finds_is_found(device, is_software):
    """`LANNER_SEEDS=48:72 pytest -s` takes other scenes, and prints the figures."""
    found = {kind: [] for kind in reference.KINDS}
    seeds = os.environ.get("LANNER_SEEDS", "0:1" if is_software else "0:4")
    for kind, seed in itertools.product(found, range(*map(int, seeds.split(":")))):
        scene, template, mask, ranges, expected = reference.random_case(kind, seed)
        hits = lanner.find(scene, template, 0.8, None, *ranges, mask, max_overlap=0.8, device=device)
        found[kind] += [reference.is_among(one, hits, template.shape) for one in expected]
        if is_software:
            on_cpu = lanner.find(scene, template, 0.8, None, *ranges, mask, max_overlap=0.8, device="cpu")
            assert found[kind][-len(expected) :] == [
                reference.is_among(one, on_cpu, template.shape) for one in expected
            ]
        for hit in hits[-3:]:
            assert hit.score == pytest.approx(reference.score_of(scene, template, mask, hit), abs=0.02)
    print({kind: f"{sum(outcomes)} of {len(outcomes)}" for kind, outcomes in found.items()})
    assert all(found.values())
    # A software GPU sees too few instances to measure 99%, and has found the same ones as the CPU.
    assert is_software or np.concatenate(list(found.values())).mean() >= 0.99


def test_finders_take_files_arrays_and_uploads(device, photo, tmp_path):
    part, alpha = photo[40:101, 50:131], np.full((61, 81), 255, np.uint8)
    alpha[:30, :40] = 0
    cv2.imwrite(str(path := tmp_path / "part.png"), np.dstack([part & alpha] * 3 + [alpha]))
    assert np.array_equal(lanner.imread(path, alpha=True)[..., 3], alpha)
    finders = [
        lanner.Finder(path, angles=ALL),
        lanner.Finder(part, angles=ALL, mask=alpha > 0),
        lanner.Finder(device.upload(part), angles=90),
        lanner.Finder(part.tolist()),
    ]
    transparent, masked, [turned], upright = lanner.find_many(device.upload(np.rot90(photo, -1)), finders)
    assert upright == []
    for hit in (transparent[0], masked[0], turned):
        assert_pose(hit, Pose(149 - 70, 90, 90, 1))
    assert pickle.loads(pickle.dumps(turned)) == turned
    assert repr(finders[0]) == "<Finder: 81x61, angles -180 to 180, scales 1 to 1>"


def test_errors_name_their_cause(photo):
    for call, message in [
        (lambda: lanner.find(photo, np.zeros((9, 9))), "the template is flat"),
        (lambda: lanner.find(photo, photo, angles=(10, -10)), "angles is 10 to -10, which is reversed"),
        (lambda: lanner.find(photo, photo, scales="1:2"), "scales is '1:2'"),
        (lambda: lanner.find(photo, photo, max_hits=-1), "max_hits is -1"),
        (lambda: lanner.find(photo[:9], photo), "too large for the 181x9 scene"),
        (lambda: lanner.find_many(photo, [photo]), "finders holds ndarray"),
    ]:
        with pytest.raises(lanner.InvalidInputError, match=message):
            call()
