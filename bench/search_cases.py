"""The benchmark's searches. Each result is checked on a sample of queries against a direct search in float64."""

from pathlib import Path
from typing import Any

import lanner
import numpy as np
from cases import Case, Target, require
from numpy.typing import NDArray
from search_peers import Rows, cross_check_peers, knn_peers, radius_peers


def load(inputs: Path, name: str) -> tuple[list[str], Rows, Rows]:
    paths = [str(inputs / f"{name}_{side}.npy") for side in ("query", "train")]
    return paths, np.load(paths[0]), np.load(paths[1])


def sample_of(rows: Rows, count: int = 200) -> NDArray[np.intp]:
    return np.unique(np.linspace(0, len(rows) - 1, count).astype(np.intp))


def direct_distances(query: Rows, train: Rows, metric: str = "l2") -> NDArray[np.float64]:
    """Products are negated, so that the least is the nearest."""
    if metric == "hamming":
        return np.array([np.bitwise_count(row ^ train).sum(axis=1) for row in query], float)
    rows, queries = train.astype(float), query.astype(float)
    if metric == "l1":
        return np.array([np.abs(rows - row).sum(axis=1) for row in queries])
    products = queries @ rows.T
    norms = np.einsum("ij,ij->i", queries, queries)[:, None] + np.einsum("ij,ij->i", rows, rows)
    return np.asarray(-products if metric == "dot" else np.sqrt(norms - 2 * products))


def first_k(distances: NDArray[np.float64], k: int) -> NDArray[np.intp]:
    """Ties go to the lowest index."""
    near = [np.flatnonzero(row <= np.partition(row, k - 1)[k - 1]) for row in distances]
    return np.array([rows[np.argsort(row[rows], kind="stable")[:k]] for row, rows in zip(distances, near, strict=True)])


def knn_case(title: str, inputs: Path, name: str, k: int = 2, metric: str = "l2", mask: str = "", **rest: Any) -> Case:
    paths, query, train = load(inputs, name)
    mask_paths = [str(inputs / f"{mask}.npy")] if mask else []
    allowed, sample = np.load(mask_paths[0]) if mask else None, sample_of(query)

    def distances() -> NDArray[np.float64]:
        direct = direct_distances(query[sample], train, metric)
        return direct if allowed is None else np.where(allowed[sample], direct, np.inf)

    def check(result: tuple[NDArray[np.int32], NDArray[np.float32]]) -> int:
        direct = distances()
        found, expected = result[0][sample], first_k(direct, k)
        are_right = found == expected
        if query.dtype.kind == "f":
            # Rows may swap if float32 cannot tell their distances apart.
            own, exact = (np.take_along_axis(direct, rows, 1) for rows in (found, expected))
            are_right |= np.isclose(own, exact, rtol=2e-7, atol=0)
        are_distinct = np.diff(np.sort(found)).all()
        require(are_right.all() and are_distinct, f"{title}: the neighbours are not a direct search's")
        return int((result[0] + 1).sum(dtype=np.int64))

    # The command is timed where there is a target.
    command = ["knn", *paths, "-o", str(inputs / "found.npz"), "--metric", metric] if "cpu_speedup" in rest else []
    return Case(
        title,
        ":".join(["knn", *paths, str(k), metric, *mask_paths]),
        lambda device: lanner.knn(query, train, k, metric, mask=allowed, device=device),
        check,
        knn_peers(query, train, k, metric, allowed),
        command,
        cpu_speedup=rest.pop("cpu_speedup", 1),
        **rest,
    )


def radius_case(inputs: Path, radius: float) -> Case:
    paths, query, train = load(inputs, "sift_35k")

    def check(result: tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.float32]]) -> int:
        offsets, indices, _ = result
        for row, distances in zip(sample_of(query), direct_distances(query[sample_of(query)], train), strict=True):
            found = np.sort(indices[offsets[row] : offsets[row + 1]])
            require(np.array_equal(found, np.flatnonzero(distances <= radius)), "a radius list is not whole")
        return len(indices)

    return Case(
        f"search SIFT 35k, radius {radius}",
        ":".join(["radius", *paths, str(radius)]),
        lambda device: lanner.radius_search(query, train, radius, device=device),
        check,
        radius_peers(query, train, radius),
        cpu_speedup=1,
    )


def cross_check_case(inputs: Path) -> Case:
    paths, a, b = load(inputs, "sift_35k")

    def check(pairs: NDArray[np.int32]) -> int:
        sample = sample_of(a)
        distances = direct_distances(a[sample], b)
        nearest = first_k(distances, 2)
        first, second = np.take_along_axis(distances, nearest, 1).T
        passes = (first < 0.8 * second) & (direct_distances(b[nearest[:, 0]], a).argmin(axis=1) == sample)
        expected = np.column_stack([sample, nearest[:, 0]])[passes]
        require(np.array_equal(pairs[np.isin(pairs[:, 0], sample)], expected), "the matches are not a direct search's")
        return len(pairs)

    return Case(
        "match SIFT 35k, ratio test and cross-check",
        ":".join(["cross-check", *paths]),
        lambda device: lanner.match(a, b, cross_check=True, device=device).pairs,
        check,
        cross_check_peers(a, b),
        cpu_speedup=1,
    )


def search_cases(inputs: Path) -> list[Case]:
    sift_targets = {"rust_target": Target(0.45, 0.28), "wgpu_target": Target(15, 6), "cpu_speedup": 5}
    plain: dict[str, dict[str, Any]] = {
        "SIFT 2k": {"name": "sift_2k", "rust_target": Target(0.04, 0.02)},
        "SIFT 8k": {"name": "sift_8k", "rust_target": Target(0.09, 0.05)},
        "SIFT 35k": {"name": "sift_35k", **sift_targets},
        "SIFT 200k": {"name": "sift_200k", "rust_target": Target(9.5, 7), "is_for_gpus_only": True},
        "64 floats, 35k": {"name": "float64_35k", "rust_target": Target(1.5, 0.8), "cpu_speedup": 2},
        "256 floats, 35k": {"name": "float256_35k", "rust_target": Target(3, 1.5), "cpu_speedup": 2},
        "256 bits, 35k": {
            "name": "bits256_35k",
            "metric": "hamming",
            "rust_target": Target(0.5, 0.3),
            "cpu_speedup": 3,
        },
        "488 bits, 35k": {"name": "bits488_35k", "metric": "hamming"},
        "61 floats, 8k": {"name": "float61_8k"},
        "512 floats, 8k": {"name": "float512_8k"},
        "SIFT 35k, k=10": {"name": "sift_35k", "k": 10},
        "SIFT 35k, k=100": {"name": "sift_35k", "k": 100},
        "128 floats, 8k, k=100": {"name": "float128_8k", "k": 100},
        "128 floats, 8k, dot": {"name": "float128_8k", "metric": "dot"},
        "SIFT 8k, l1": {"name": "sift_8k", "metric": "l1"},
        "128 floats, 8k, l1": {"name": "float128_8k", "metric": "l1"},
        "SIFT 8k, mask allows 50%": {"name": "sift_8k", "mask": "mask_50"},
        "SIFT 8k, mask allows 1%": {"name": "sift_8k", "mask": "mask_1"},
        "SIFT 1 x 1M": {"name": "sift_1x1M"},
        "SIFT 100 x 1M": {"name": "sift_100x1M"},
        "SIFT 1M x 100": {"name": "sift_1Mx100"},
        "64 floats, 1 x 1M": {"name": "float64_1x1M"},
        "64 floats, 1M x 100": {"name": "float64_1Mx100"},
    }
    cases = [knn_case(f"search {title}", inputs, **options) for title, options in plain.items()]
    return [*cases, radius_case(inputs, 200), cross_check_case(inputs)]
