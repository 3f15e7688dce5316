"""Finding parts at any angle and scale: the calls, their checks and OpenCV's loop over poses."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import lanner
import numpy as np
from cases import Case, Target, require
from peers import Peer
from template_cases import Pixels
from workloads import PARTS

TIMED_POSES = 12


def opencv_loop(scene: Pixels, template: Pixels, angles: tuple[float, float], scales: tuple[float, float]) -> Peer:
    """Steps of 1 degree and 2%. The whole loop takes minutes, so only some poses, evenly spread, are timed."""
    turns = np.arange(angles[0], max(angles[1], angles[0] + 1))
    sizes = np.geomspace(*scales, round(np.log(scales[1] / scales[0]) / 0.02) + 1)
    poses, centre = [(angle, scale) for scale in sizes for angle in turns], np.array(template.shape[::-1]) / 2 - 0.5
    timed = poses[:: max(len(poses) // TIMED_POSES, 1)]

    def prepare() -> Callable[[], object]:
        def best(angle: float, scale: float) -> object:
            matrix = cv2.getRotationMatrix2D(centre, -angle, scale)
            size = np.abs(matrix[:, :2]) @ template.shape[::-1]
            matrix[:, 2] += size / 2 - 0.5 - centre
            turned = cv2.warpAffine(template, matrix, size.round().astype(int), borderValue=template.mean())
            return cv2.minMaxLoc(cv2.matchTemplate(scene, turned, cv2.TM_CCOEFF_NORMED))

        return lambda: [best(*pose) for pose in timed]

    return Peer(f"OpenCV {cv2.__version__}", prepare, share=len(timed) / len(poses))


def find_case(inputs: Path, name: str, **targets: Any) -> Case:
    paths = [str(inputs / f"parts_{name}{suffix}.pgm") for suffix in ("", "_template")]
    (scene, template), poses = map(lanner.imread, paths), np.load(inputs / f"parts_{name}_poses.npy")
    size, part, count, angles, scales = PARTS[name]

    def check(hits: list[lanner.Hit]) -> int:
        require(len(hits) == count, f"{len(hits)} of {count} were found")
        found = np.array([[hit.x, hit.y, hit.angle, hit.scale] for hit in hits])
        errors = found[np.linalg.norm(found[:, :2] - poses[:, None, :2], axis=2).argmin(1)] - poses
        errors[:, 2] = (errors[:, 2] + 180) % 360 - 180
        # A tenth of a degree moves a small template's rim by only 0.03 pixels.
        limits = [0.1, 0.1, 0.1 if min(part) > 50 else 0.3, 0.005]
        require((np.abs(errors) < limits).all(), f"poses are off by up to {np.abs(errors).max(0)}")
        return count

    ranges = [f"{low:g}:{high:g}" for low, high in (angles, scales)]
    title = "find {} of {}x{} in {}x{}".format(count, *part, *size)
    title += ", all angles" * (angles != (0, 0)) + f", scales {ranges[1]}" * (scales != (1, 1))
    return Case(
        title,
        ":".join(["find", *paths, *ranges]),
        lambda device: lanner.find(scene, template, angles=angles, scales=scales, device=device),
        check,
        [opencv_loop(scene, template, angles, scales)],
        ["find", *paths, "--angles", ranges[0], "--scales", ranges[1]],
        **targets,
    )


def find_cases(inputs: Path) -> list[Case]:
    return [
        find_case(inputs, "large", python_target=Target(5, 2), cpu_speedup=100),
        *(find_case(inputs, name) for name in PARTS if name != "large"),
    ]
