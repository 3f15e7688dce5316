import pickle

import cv2
import lanner
import numpy as np
import pytest


def sampson(matrix, src, dst):
    p, q = (np.insert(points, 2, 1, axis=1) for points in (src, dst))
    return np.abs((q @ matrix * p).sum(1)) / np.linalg.norm(
        np.hstack([(q @ matrix)[:, :2], (p @ matrix.T)[:, :2]]), axis=1
    )


def test_it_is_as_accurate_as_opencvs_best(device, survey):
    (terrain, _), rng, errors = survey, np.random.default_rng(0), []
    for other in terrain.views[1:]:
        true_src = rng.uniform(0, terrain.size, (400, 2))
        true_dst = terrain.project(other, terrain.ground(terrain.views[0], true_src))
        src, dst = (points + rng.normal(0, 0.4, points.shape) for points in (true_src, true_dst))
        dst[240:] = rng.permutation(dst[240:])
        found = lanner.find_fundamental(src, dst, 2, device=device)
        np.testing.assert_array_equal(found.inliers, sampson(found.matrix, src, dst) <= 2)
        theirs = cv2.findFundamentalMat(src, dst, cv2.USAC_ACCURATE, 2, 0.995)[0]
        errors.append([sampson(matrix, true_src, true_dst).mean() for matrix in (found.matrix, theirs)])
    ours, theirs = np.mean(errors, axis=0)
    assert ours < min(0.1, 1.1 * theirs)


def test_it_takes_matches_and_is_saved(device, survey, tmp_path):
    a, b = (lanner.sift(lanner.imread(survey[1] / name), 300, device=device) for name in ("1.jpg", "2.jpg"))
    matches = lanner.match(a, b)
    found = lanner.find_fundamental(matches)
    assert found.inliers.mean() > 0.85
    found.save(tmp_path / "found.npz")
    for copy in lanner.Fundamental.load(tmp_path / "found.npz"), pickle.loads(pickle.dumps(found)):
        np.testing.assert_array_equal(copy.matrix, found.matrix)
        assert repr(copy) == f"<Fundamental: {found.inliers.sum()} inliers of {len(matches)}>"
    assert lanner.find_fundamental(*(points[:7] for points in matches.points()), device=device) is None
    with pytest.raises(lanner.InvalidInputError, match="threshold is 0"):
        lanner.find_fundamental(matches, threshold=0)
