"""Runs work far larger than a memory limit, checks it, and times how soon Ctrl-C stops it."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import lanner
import numpy as np
from cases import require
from detector_tables import features_of
from search_cases import direct_distances, first_k, load, sample_of
from search_peers import Rows
from template_cases import check_scores

HEADER = [
    "work under a memory limit",
    "device",
    "first call",
    "later calls",
    "peak MB",
    "longest launch",
    "stopped by Ctrl-C in",
]


class Work(NamedTuple):
    name: str
    limit: str
    call: Callable[..., Any]
    """Takes `device`."""
    check: Callable[[Any], object]


def check_neighbours(query: Rows, train: Rows, k: int, found: tuple[Rows, Rows]) -> None:
    sample = sample_of(query, 40)
    expected = first_k(direct_distances(query[sample], train), k)
    require(np.array_equal(found[0][sample], expected), "the neighbours are not a direct search's")


def check_features(call: Callable[[str], tuple[Any, Any]], found: tuple[Any, Any]) -> None:
    require(abs(len(found[0]) / len(call("cpu")[0]) - 1) < 1e-3, "there are not as many features as on the CPU")


def all_work(inputs: Path) -> Iterator[Work]:
    million = load(inputs, "sift_1x1M")[2]
    for title, count, k in [("400k", 400_000, 2), ("1M", 1_000_000, 2), ("400k, k=10", 400_000, 10)]:
        train = million[:count]
        query = train[::-1] ^ np.uint8(5)
        yield Work(
            f"search SIFT {title}",
            "256MB",
            partial(lanner.knn, query, train, k),
            partial(check_neighbours, query, train, k),
        )
    for scene, size in [("22000x1000", "792x408"), ("1000x22000", "408x792")]:
        image, template = np.load(inputs / f"{scene}.npy"), np.load(inputs / f"{scene}_template_{size}.npy")
        check = partial(check_scores, image=image, template=template, method="ccoeff_normed")
        yield Work(f"ccoeff_normed {scene}, {size}", "128MB", partial(lanner.match_template, image, template), check)
    # The scene repeats, so the template is planted once, upside down.
    huge, planted = np.tile(image, (3, 50))[:50_000], template[::-1]
    huge[49_000:49_792, 48_123:48_531] = planted
    best = partial(lanner.Template(planted).best, huge)
    yield Work(
        "best of 50000x50000, 408x792",
        "256MB",
        best,
        lambda found: require(found[:2] == (48_123, 49_000), f"{found} is wrong"),
    )
    photo = np.tile(lanner.imread(inputs / "scene_3840x2160.pgm"), (10, 6))
    features = partial(features_of, "sift", photo[:20_000, :20_000].copy())
    yield Work("SIFT 20000x20000", "512MB", features, partial(check_features, features))
    crowd = np.tile(lanner.imread(inputs / "faces_1920x1080.pgm"), (12, 7))[:12_000, :12_000].copy()
    detect = partial(lanner.Cascade("face").detect, crowd)
    yield Work(
        "detect faces in 12000x12000",
        "64MB",
        detect,
        lambda boxes: require(np.array_equal(boxes, detect(device="cpu")), "the boxes are not the CPU's"),
    )


def stopping_ms(call: Callable[[], object], after_seconds: float) -> float:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    start = time.perf_counter()
    try:
        threading.Timer(after_seconds, os.kill, (os.getpid(), signal.SIGINT)).start()
        while True:
            call()
    except KeyboardInterrupt:
        return 1e3 * (time.perf_counter() - start - after_seconds)


def rows_for(inputs: Path, name: str, median_ms: Callable[[Callable[[], object]], float]) -> list[list[str]]:
    table = []
    for work in all_work(inputs):
        device = lanner.Device(name, work.limit)
        call, start = partial(work.call, device=device), time.perf_counter()
        result = call()
        first = 1e3 * (time.perf_counter() - start)
        work.check(result)
        later, stats = median_ms(call), device.stats()
        figures = (
            first,
            later,
            stats.peak_bytes / 1e6,
            stats.longest_launch_ms,
            stopping_ms(call, min(later / 3e3, 0.2)),
        )
        table.append(
            [
                f"{work.name}, {work.limit}",
                name,
                *(f"{figure:.0f}" if figure >= 10 else f"{figure:.1f}" for figure in figures),
            ]
        )
    return table
