"""Times the detectors in tiles, and on other inputs than gray bytes. All is from NumPy arrays to NumPy arrays."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import lanner
import numpy as np
from cases import require

Timer = Callable[[Callable[[], object]], float]

TILING_HEADER = ["features in tiles", "device", "limit", "in one piece", "in tiles", "peak MB", "ratio, at most 1.5"]
INPUTS_HEADER = ["features of 1080p inputs", "device", "gray", "RGB", "uint16", "float RGB", "mask", "spread", "batch"]
BATCH = 32


def features_of(kind: str, image: Any, device: lanner.Device | str, **options: Any) -> tuple[Any, Any]:
    features = getattr(lanner, kind)(image, device=device, **options)
    return features.points, features.descriptors


def tiling_rows(inputs: Path, name: str, median_ms: Timer) -> list[list[str]]:
    image = np.tile(lanner.imread(inputs / "scene_3840x2160.pgm"), (4, 3))[:8000, :8000].copy()
    table, limit = [], "64MB" if name == "cpu" else "256MB"
    for kind, setting in [
        ("sift", {}),
        ("sift", {"max_features": 8192}),
        ("orb", {"max_features": 5000}),
        ("orb", {"max_features": 50_000}),
        ("surf", {"hessian_threshold": 400}),
    ]:
        tight = lanner.Device(name, limit)
        calls = [
            partial(features_of, kind, image, device, **setting) for device in (lanner.Device(name, "64GB"), tight)
        ]
        require(all(map(np.array_equal, calls[0](), calls[1]())), "tiles have changed the features")
        whole, tiled = map(median_ms, calls)
        title = ", ".join([f"{kind.upper()} 8000x8000", *map(str, setting.values())])
        figures = [
            f"{figure:.3g}" if figure < 100 else f"{figure:.0f}"
            for figure in (whole, tiled, tight.stats().peak_bytes / 1e6)
        ]
        table.append(
            [title, name, limit, *figures, f"{tiled / whole:.2f}: {'met' if tiled <= 1.5 * whole else '**missed**'}"]
        )
    return table


def input_rows(inputs: Path, name: str, median_ms: Timer) -> list[list[str]]:
    gray, device, table = lanner.imread(inputs / "scene_1920x1080.pgm"), lanner.Device(name), []
    colour = np.dstack([gray] * 3)
    for kind in ["sift", "orb", "surf"]:
        options: dict[str, Any] = {"max_features": 5000} | ({"hessian_threshold": 400} if kind == "surf" else {})
        call = partial(features_of, kind, device=device, **options)
        calls = [
            partial(call, image) for image in (gray, colour, gray * np.uint16(257), colour.astype(np.float32) / 255)
        ]
        calls += [partial(call, gray, mask=np.ones_like(gray)), partial(call, gray, spread=True)]
        require(all(len(one()[0]) == 5000 for one in calls), "features are missing")
        batch = median_ms(partial(lanner.batch_features, [gray] * BATCH, kind, device=device, **options)) / BATCH
        table.append([f"{kind.upper()}, 5000", name, *(f"{ms:.3g}" for ms in [*map(median_ms, calls), batch])])
    return table
