"""Cascade detection, checked against OpenCV 4, whose wheel has the Haar files. The LBP file is in `LANNER_DATA`."""

import os
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import lanner
import numpy as np
from cases import Case, Target, require
from peers import Peer

DATA = Path(os.environ.get("LANNER_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))


def cascade_case(inputs: Path, name: str, file: Path, scene: str, **targets: Any) -> Case:
    path, cascade, opencv = inputs / f"{scene}.pgm", lanner.Cascade(file), cv2.CascadeClassifier(str(file))
    image = lanner.imread(path)

    @cache
    def expected() -> list[list[int]]:
        boxes, neighbors = opencv.detectMultiScale2(image)
        return sorted(np.column_stack([np.reshape(boxes, (-1, 4)), neighbors]).tolist())

    def check(found: lanner.Detections) -> int:
        require(sorted(np.column_stack(found[:2]).tolist()) == expected(), "the boxes are not OpenCV's")
        return int(found.neighbors.sum())

    return Case(
        f"detect {name}, {scene.replace('_', ' ')}",
        f"detect:{file}:{path}",
        lambda device: cascade.detect(image, details=True, device=device),
        check,
        [Peer(f"OpenCV {cv2.__version__}", lambda: lambda: opencv.detectMultiScale(image))],
        ["detect", str(path), "--cascade", str(file)] if scene.startswith("faces") else [],
        cpu_speedup=3,
        **targets,
    )


def cascade_cases(inputs: Path) -> list[Case]:
    lbp = DATA / "cascades" / "lbpcascade_frontalface.xml"
    if not hasattr(cv2, "CascadeClassifier") or not lbp.exists():
        print(f"Cascades are left out: they need OpenCV 4 and {lbp}")
        return []

    def haar(name: str) -> tuple[str, Path]:
        return name, Path(cv2.data.haarcascades) / f"haarcascade_{name}.xml"

    targets = {
        haar("frontalface_default"): Target(3, 1.2),
        haar("frontalface_alt"): Target(4, 1.5),
        ("LBP frontalface", lbp): Target(1, 0.4),
    }
    return [
        *(cascade_case(inputs, *file, "faces_1920x1080", rust_target=target) for file, target in targets.items()),
        *(cascade_case(inputs, *file, "faces_640x480") for file in targets),
        cascade_case(inputs, *haar("frontalface_default"), "scene_3840x2160"),
        *(
            cascade_case(inputs, *haar(name), "scene_1920x1080")
            for name in ("frontalface_alt2", "eye", "upperbody", "russian_plate_number")
        ),
    ]
