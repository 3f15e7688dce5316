import json

import lanner
import numpy as np
import pytest
from test_command import CORNERS, run


@pytest.mark.parametrize(("kind", "count"), [("orb", 3000), ("surf", 2000)])
def test_match_finds_the_cup(samples, device, kind, count):
    flags = "--features", kind, "--max-features", count, "--json", "--device", device.name
    result = run("match", samples / "cup.png", samples / "scene.jpg", *flags)
    np.testing.assert_allclose(json.loads(result.stdout)["corners"], CORNERS, atol=5)


@pytest.mark.parametrize(
    ("kind", "flags", "options"),
    [
        ("orb", ["--wta-k", 3, "--edge-threshold", 20], {"wta_k": 3, "edge_threshold": 20}),
        ("surf", ["--extended", "--layers", 2], {"extended": True, "layers": 2}),
    ],
)
def test_archives_hold_the_features_and_their_metric(samples, tmp_path, kind, flags, options):
    photo, archive = samples / "photos" / "coins.png", tmp_path / "features.npz"
    run(
        "features",
        photo,
        "-o",
        archive,
        "--features",
        kind,
        "--max-features",
        40,
        "--spread",
        "--device",
        "cpu",
        *flags,
    )
    expected = getattr(lanner, kind)(lanner.imread(photo), max_features=40, spread=True, device="cpu", **options)
    with np.load(archive) as saved:
        for name in ("points", "angles", "descriptors", "laplacians"):
            np.testing.assert_array_equal(saved.get(name), getattr(expected, name), strict=True)
    report = json.loads(run("knn", archive, archive, "--json", "--device", "cpu").stdout)
    np.testing.assert_allclose(
        report["distances"], lanner.knn(expected, expected, metric=expected.metric, device="cpu")[1]
    )


def test_a_flag_of_another_detector_is_refused(samples):
    result = run("features", samples / "cup.png", "--features", "orb", "--sigma", 2)
    assert (result.returncode, "--sigma is not an option of orb" in result.stderr) == (2, True)
