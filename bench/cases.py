"""What the benchmark runs: for each piece of work, the call, the check of its result, the peers and the targets."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import lanner
import numpy as np
from numpy.typing import NDArray
from peers import Peer, Peers, homography_peers, opencv_detector, pipeline_peers, sift_peers
from workloads import HOMOGRAPHY


@dataclass(frozen=True)
class Target:
    """Milliseconds on an H100."""

    must: float
    goal: float


@dataclass(frozen=True)
class Case:
    name: str
    job: str
    """The same work for the Rust timer."""
    call: Callable[[lanner.Device], Any]
    """From NumPy arrays to NumPy arrays."""
    check: Callable[[Any], int]
    """Raises if the call's result is wrong; gives the count that the Rust timer must print too."""
    peers: Peers
    command: list[str] = field(default_factory=list)
    rust_target: Target | None = None
    python_target: Target | None = None
    cpu_speedup: float | None = None
    """How many times faster than its best peer the CPU must be."""
    wgpu_target: Target | None = None
    host_peer: Peer | None = None
    """On a GPU, from NumPy arrays to a NumPy array. Lanner must be 1.5 times as fast."""
    memory_limit: str | None = None
    is_for_gpus_only: bool = False


def require(condition: object, message: str) -> None:
    if not condition:
        raise AssertionError(message)


def sift_case(inputs: Path, size: str, **targets: Any) -> Case:
    path = inputs / f"scene_{size}.pgm"
    image = lanner.imread(path)
    expected = cv2.KeyPoint_convert(cv2.SIFT_create(enable_precise_upscale=True).detect(image))

    def call(device: lanner.Device) -> tuple[NDArray[np.float32], NDArray[np.uint8]]:
        features = lanner.sift(image, device=device)
        return features.points, features.descriptors

    def check(result: tuple[NDArray[np.float32], NDArray[np.uint8]]) -> int:
        points, descriptors = result
        nearest = cv2.BFMatcher().match(expected[::20].copy(), points.copy())
        require(np.mean([match.distance <= 0.1 for match in nearest]) >= 0.98, "OpenCV's keypoints are missing")
        require(abs(np.median(np.linalg.norm(descriptors, axis=1)) - 512) < 2, "descriptors are not normalised")
        return len(points)

    command = ["features", str(path)]
    return Case(f"SIFT {size}", f"sift:{path}", call, check, sift_peers(image), command, cpu_speedup=3, **targets)


def detector_case(inputs: Path, kind: str, size: str, target: Target | None = None) -> Case:
    """ORB with 5000 features, or SURF with a threshold of 400, which only some builds of OpenCV have."""
    path, detect, setting = inputs / f"scene_{size}.pgm", getattr(lanner, kind), {"orb": 5000, "surf": 400}[kind]
    image, opencv = lanner.imread(path), opencv_detector(kind, setting)

    def call(device: lanner.Device) -> tuple[NDArray[np.float32], NDArray[Any]]:
        features = detect(image, setting, device=device)
        return features.points, features.descriptors

    def check(result: tuple[NDArray[np.float32], NDArray[Any]]) -> int:
        expected = cv2.KeyPoint_convert(opencv.detect(image)) if opencv else detect(image, setting, device="cpu").points
        nearest = cv2.BFMatcher().match(expected[::20].copy(), result[0].copy())
        require(np.mean([match.distance <= 0.1 for match in nearest]) >= 0.98, "keypoints are missing")
        return len(result[0])

    peers = [Peer(f"OpenCV {cv2.__version__}", lambda: lambda: opencv.detectAndCompute(image, None))] if opencv else []
    flag = "--max-features" if kind == "orb" else "--hessian-threshold"
    command = ["features", str(path), "--features", kind, flag, str(setting)]
    return Case(f"{kind.upper()} {size}", f"{kind}:{path}", call, check, peers, command, target, cpu_speedup=3)


def integral_case(inputs: Path, size: str, wrap: bool, target: Target | None = None) -> Case:
    path = inputs / f"scene_{size}.pgm"
    image = lanner.imread(path)

    def check(sums: NDArray[Any]) -> int:
        expected = image.cumsum(0, sums.dtype).cumsum(1, sums.dtype)
        require(np.array_equal(sums, np.pad(expected, (1, 0))), "the sums are wrong")
        return int(sums[-1, -1])

    return Case(
        f"integral {size}, {32 if wrap else 64}-bit",
        f"integral:{path}:{'wrap' if wrap else 'whole'}",
        lambda device: lanner.integral(image, wrap=wrap, device=device),
        check,
        [
            Peer(
                f"OpenCV {cv2.__version__}",
                lambda: lambda: cv2.integral(image, sdepth=cv2.CV_32S if wrap else cv2.CV_64F),
            )
        ],
        rust_target=target,
        cpu_speedup=1,
    )


def check_homography(found: lanner.Homography) -> int:
    corners = np.array([[[0.0, 0], [1919, 0], [1919, 1079], [0, 1079]]])
    errors = np.linalg.norm(found.transform(corners[0]) - cv2.perspectiveTransform(corners, HOMOGRAPHY)[0], axis=1)
    require(errors.mean() < 0.5, f"the corners are {errors.mean():.2f} px off")
    return int(found.inliers.sum())


def homography_case(inputs: Path, percent: int, target: Target) -> Case:
    path = inputs / f"homography_{percent}.npy"
    src, dst = (np.load(path)[:, columns].astype(float, order="C") for columns in ([0, 1], [2, 3]))
    return Case(
        f"homography, 2000 pairs, {percent}% inliers",
        f"homography:{path}",
        lambda device: lanner.find_homography(src, dst, device=device),
        check_homography,
        homography_peers(src, dst),
        rust_target=target,
        cpu_speedup=2,
    )


def pipeline_case(inputs: Path, target: Target) -> Case:
    paths = [str(inputs / f"{name}_1920x1080.pgm") for name in ("scene", "warped")]
    a, b = map(lanner.imread, paths)

    def call(device: lanner.Device) -> lanner.Homography | None:
        return lanner.match_images(a, b, device=device).homography

    name, job = "two 1080p arrays to a homography", ":".join(["pipeline", *paths])
    return Case(name, job, call, check_homography, pipeline_peers(a, b), ["match", *paths], python_target=target)


def image_cases(inputs: Path) -> list[Case]:
    return [
        sift_case(inputs, "640x480"),
        sift_case(inputs, "1920x1080", rust_target=Target(0.9, 0.45), python_target=Target(1.6, 0.9)),
        sift_case(inputs, "3840x2160", rust_target=Target(2.9, 1.4)),
        detector_case(inputs, "orb", "640x480"),
        detector_case(inputs, "orb", "1920x1080", Target(0.35, 0.15)),
        detector_case(inputs, "orb", "3840x2160", Target(0.8, 0.4)),
        detector_case(inputs, "surf", "640x480"),
        detector_case(inputs, "surf", "1920x1080", Target(0.6, 0.3)),
        detector_case(inputs, "surf", "3840x2160", Target(1.9, 1.0)),
        homography_case(inputs, 50, Target(0.3, 0.1)),
        homography_case(inputs, 15, Target(0.5, 0.2)),
        pipeline_case(inputs, Target(3.5, 2)),
        integral_case(inputs, "1920x1080", True, Target(0.03, 0.015)),
        integral_case(inputs, "8192x8192", True, Target(0.25, 0.15)),
        integral_case(inputs, "1920x1080", False),
    ]
