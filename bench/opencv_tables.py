"""Times the same calls through `lanner.cv2` and `cv2`, and the command beside a script that does its work in OpenCV."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import lanner.cv2
import numpy as np
from detector_tables import Timer
from workloads import HOMOGRAPHY

SIZES = ["320x240", "3840x2160"]
_COLUMNS = [f"{size}: {name}" for size in SIZES for name in ("Lanner", "OpenCV", "ratio")]
CALLS_HEADER, COMMANDS_HEADER = (["through lanner.cv2", "device", *_COLUMNS], ["whole process", "device", *_COLUMNS])
Call = Callable[[Any], object]
# Each command's arguments, and the same work in Python. `a`, `b` and `part` are files.
COMMANDS = {
    "features a": "cv2.SIFT_create().detectAndCompute(read(a), None)",
    "features a --features orb": "cv2.ORB_create().detectAndCompute(read(a), None)",
    "match a b --max-features 8192": """
(k, d), (l, e) = (cv2.SIFT_create(8192).detectAndCompute(read(name), None) for name in (a, b))
good = [m for m, n in cv2.BFMatcher().knnMatch(d, e, 2) if m.distance < 0.8 * n.distance]
src, dst = cv2.KeyPoint_convert(k, [m.queryIdx for m in good]), cv2.KeyPoint_convert(l, [m.trainIdx for m in good])
cv2.findHomography(src, dst, cv2.RANSAC)""",
    "template a part": "cv2.minMaxLoc(cv2.matchTemplate(read(a), read(part), cv2.TM_CCOEFF_NORMED))",
    "integral a -o sums.npz": "import numpy; numpy.savez('sums.npz', cv2.integral(read(a)))",
    "detect a": """
cv2.CascadeClassifier(cv2.data.haarcascades + "haarcascade_frontalface_default.xml").detectMultiScale(read(a))""",
}


def scene_of(inputs: Path, size: str) -> Any:
    width, height = map(int, size.split("x"))
    gray = lanner.imread(inputs / "scene_3840x2160.pgm")[:height, :width]
    return np.dstack([gray // 2, gray, gray])


def calls_on(colour: Any) -> Iterator[tuple[str, Call]]:
    gray = cv2.cvtColor(colour, cv2.COLOR_BGR2GRAY)
    yield "SIFT, BGR", lambda cv: cv.SIFT_create().detectAndCompute(colour, None)
    yield "ORB, BGR", lambda cv: cv.ORB_create().detectAndCompute(colour, None)
    yield "ORB detect", lambda cv: cv.ORB_create().detect(gray)
    (keypoints, rows), (corners, bits) = (
        kind(8192).detectAndCompute(gray, None) for kind in (cv2.SIFT_create, cv2.ORB_create)
    )
    yield "SIFT compute", lambda cv: cv.SIFT_create().compute(gray, keypoints)
    yield "ORB compute", lambda cv: cv.ORB_create().compute(gray, corners)
    yield "knnMatch, SIFT", lambda cv: cv.BFMatcher().knnMatch(rows, rows, 2)
    yield "radiusMatch, SIFT", lambda cv: cv.BFMatcher().radiusMatch(rows, rows, 200)
    yield "match, ORB, cross-check", lambda cv: cv.BFMatcher(cv.NORM_HAMMING, True).match(bits, bits)

    src, rng = cv2.KeyPoint_convert(keypoints)[:, None], np.random.default_rng(0)
    dst = cv2.perspectiveTransform(src, HOMOGRAPHY) + rng.normal(0, 0.5, src.shape).astype(np.float32)
    mixed = np.where(rng.random((len(src), 1, 1)) < 0.6, dst, rng.permutation(dst))
    yield "findHomography, all pairs", lambda cv: cv.findHomography(src, dst)
    yield "findHomography, RANSAC", lambda cv: cv.findHomography(src, mixed, cv.RANSAC)
    yield "findHomography, LMEDS", lambda cv: cv.findHomography(src, mixed, cv.LMEDS)
    yield "perspectiveTransform", lambda cv: cv.perspectiveTransform(src, HOMOGRAPHY)

    for name, image in [("gray", gray), ("BGR", colour)]:
        yield f"matchTemplate, {name}", partial(lambda image, cv: cv.matchTemplate(image, image[:48, :48], 5), image)
    scores = cv2.matchTemplate(gray, gray[:48, :48], cv2.TM_CCOEFF_NORMED)
    yield "minMaxLoc", lambda cv: cv.minMaxLoc(scores)
    for name in ("integral", "integral2", "integral3"):
        yield name, partial(lambda name, cv: getattr(cv, name)(gray), name)

    if hasattr(cv2, "CascadeClassifier"):
        path = cv2.data.haarcascades + "haarcascade_frontalface_default.xml"
        cascades = {cv: cv.CascadeClassifier(path) for cv in (cv2, lanner.cv2)}
        yield "CascadeClassifier", lambda cv: cv.CascadeClassifier(path)
        yield "detectMultiScale", lambda cv: cascades[cv].detectMultiScale(colour)
        boxes = np.column_stack([src[:2000, 0], 24 + rng.integers(8, size=(len(src[:2000]), 2))]).astype(np.int32)
        yield "groupRectangles", lambda cv: cv.groupRectangles(boxes, 2)


def figures(ours: float, theirs: float) -> list[str]:
    verdict = f"{theirs / ours:.1f}x" if ours <= theirs else f"**{theirs / ours:.2f}x**"
    return [*(f"{ms:.3g}" if ms < 100 else f"{ms:.0f}" for ms in (ours, theirs)), verdict]


def call_rows(inputs: Path, name: str, median_ms: Timer) -> list[list[str]]:
    lanner.cv2.setDevice(name)
    rows: dict[str, list[str]] = {}
    for size in SIZES:
        for title, call in calls_on(scene_of(inputs, size)):
            rows.setdefault(title, [title, name]).extend(
                figures(*(median_ms(partial(call, cv)) for cv in (lanner.cv2, cv2)))
            )
    return list(rows.values())


def command_rows(inputs: Path, name: str, median_ms: Timer, binaries: Path) -> list[list[str]]:
    rows: dict[str, list[str]] = {}
    for size in SIZES:
        scene, files = scene_of(inputs, size), {"a": "a.jpg", "b": "b.png", "part": "part.png"}
        for file, image in zip(files.values(), [scene, np.rot90(scene), scene[:48, :48]], strict=True):
            cv2.imwrite(str(inputs / file), image)
        preamble = f"import cv2; globals().update({files}); read = lambda name: cv2.imread(name, 0)\n"
        for words, script in COMMANDS.items():
            if "Cascade" in script and not hasattr(cv2, "CascadeClassifier"):
                continue
            ours = [binaries / "lanner", *(files.get(word, word) for word in words.split()), "--device", name]
            runs = [partial(run, line, inputs) for line in (ours, [sys.executable, "-c", preamble + script])]
            rows.setdefault(words, [f"`lanner {words}`", name]).extend(figures(*map(median_ms, runs)))
    return list(rows.values())


def run(line: Any, folder: Path) -> None:
    outcome = subprocess.run(line, cwd=folder, capture_output=True, text=True)
    if outcome.stderr or outcome.returncode > 1:
        raise AssertionError(f"{line} failed: {outcome.stderr}")
