"""Random scenes with instances of a template, and an exhaustive search of them with OpenCV."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

PHOTOS = sorted(path for path in (Path(__file__).parents[3] / "samples" / "photos").iterdir() if path.suffix != ".md")
KINDS = ["photo", "thin", "lines", "fine", "small", "masked", "round", "faint"]


class Pose(NamedTuple):
    x: float
    y: float
    angle: float
    scale: float
    score: float = 0


@cache
def photo(index):
    return cv2.imread(str(PHOTOS[index % len(PHOTOS)]), cv2.IMREAD_GRAYSCALE)


def matrix_of(pose, shape):
    """From the template's pixels to the scene's."""
    centre = np.array(shape[::-1]) / 2 - 0.5
    matrix = cv2.getRotationMatrix2D(centre, -pose.angle, pose.scale)
    matrix[:, 2] += [pose.x, pose.y] - centre
    return matrix


def corners_of(pose, shape):
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * shape[::-1] - 0.5
    return cv2.transform(corners[None], matrix_of(pose, shape))[0]


def warped(image, pose, size, flags=cv2.INTER_LINEAR, border=cv2.BORDER_CONSTANT):
    return cv2.warpAffine(np.float32(image), matrix_of(pose, image.shape), size, flags=flags, borderMode=border)


def crop(rng, width, height):
    """Of a photo, with contrast."""
    while True:
        source = photo(int(rng.integers(100)))
        x, y = rng.integers([source.shape[1] - width, source.shape[0] - height])
        if (part := source[y : y + height, x : x + width]).std() > 20:
            return part.copy()


def random_template(kind, rng):
    """Pixels and a mask."""
    width, height = map(int, rng.integers(*{"small": (12, 21), "faint": (50, 90)}.get(kind, (24, 72)), 2))
    if kind == "thin":
        width, height = int(rng.integers(50, 110)), int(rng.integers(4, 10))
    pixels, mask = crop(rng, width, height), np.ones((height, width), np.uint8)
    if kind == "lines":
        pixels[:] = 200
        for _ in range(rng.integers(3, 6)):
            cv2.line(pixels, *rng.integers([width, height], size=(2, 2)).tolist(), 40, 1, cv2.LINE_AA)
    elif kind == "fine":
        grain = cv2.GaussianBlur(rng.standard_normal(pixels.shape), (0, 0), rng.uniform(0.6, 1.2))
        pixels = np.uint8((128 + 40 * grain / grain.std()).clip(0, 255))
    elif kind == "faint":
        # Shading outweighs the detail that tells instances apart.
        pixels = np.uint8(pixels * 0.4 + np.linspace(20, rng.uniform(60, 130), width))
    elif kind == "masked":
        mask[: height * 3 // 5, width * 2 // 5 :] = 0
    elif kind == "round":
        is_inside = np.hypot(*np.ogrid[-1 : 1 : height * 1j, -1 : 1 : height * 1j]) < 0.8
        pixels = np.uint8(np.where(is_inside, 120 + crop(rng, height, height) // 2, 50))
        mask = np.ones_like(pixels)
    return pixels, mask


def random_scene(template, mask, rng, angles, scales, size=(256, 208)):
    """Up to six instances, which do not touch. Some are at the border, and some so spoilt that they barely count."""
    scene, taken = np.float32(crop(rng, *size)), np.zeros(size[::-1], bool)
    for _ in range(12):
        pose = Pose(0, 0, rng.uniform(*angles), rng.uniform(*scales))
        reach = corners_of(pose, template.shape).max(0)
        place = reach - 0.5 + rng.uniform(-0.2, 1.2, 2).clip(0, 1) * (size - 2 * reach)
        pose = pose._replace(x=place[0], y=place[1])
        alpha = warped(mask, pose, size)
        if taken[alpha > 0].any():
            continue
        taken |= alpha > 0
        damage = cv2.GaussianBlur(rng.standard_normal(scene.shape), (0, 0), rng.choice([0.3, 1, 3]))
        damage *= rng.uniform(0, 0.7) * template[mask > 0].std() / damage.std()
        instance = warped(template, pose, size, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE) + damage
        scene += alpha * (rng.uniform(0.6, 1) * instance + rng.uniform(0, 30) - scene)
    return np.uint8((scene + rng.normal(0, 1.5, scene.shape)).round().clip(0, 255))


def posed(template, mask, pose, size):
    """The template on the scene's pixels, and how much of each it covers."""
    coverage = warped(mask, pose, size)
    return warped(template * mask, pose, size) / coverage.clip(1e-3), coverage


def score_of(scene, template, mask, pose):
    """The normed correlation, in which pixels on the outline weigh less."""
    pixels, coverage = posed(template, mask, pose, scene.shape[::-1])
    inside = coverage > 0.5
    moments = np.cov(pixels[inside], scene[inside], aweights=(2 * coverage[inside] - 1) ** 4)
    return moments[0, 1] / np.sqrt(moments[0, 0] * moments[1, 1])


def overlap(a, b, shape):
    common, _ = cv2.intersectConvexConvex(*(np.float32(corners_of(pose, shape)) for pose in (a, b)))
    return common / (shape[0] * shape[1] * min(a.scale, b.scale) ** 2)


def exhaustive(scene, template, mask, angles, scales, min_score):
    """Scores every pixel, in steps of angle and scale that move a corner by a pixel. Hits overlap by 30% at most."""
    radius, peaks = np.hypot(*template.shape) / 2 * scales[1], []
    for scale in np.geomspace(*scales, int(np.ceil(np.log(scales[1] / scales[0]) * radius)) + 1):
        for angle in np.linspace(*angles, int(np.ceil(np.radians(np.ptp(angles)) * radius)) + 1):
            size = np.ceil(np.ptp(corners_of(Pose(0, 0, angle, scale), template.shape), axis=0) - 1e-6).astype(int)
            pixels, coverage = posed(template, mask, Pose(*(size / 2 - 0.5), angle, scale), size)
            scores = cv2.matchTemplate(
                np.float32(scene) - 128, pixels, cv2.TM_CCOEFF_NORMED, mask=np.uint8(coverage > 0.9)
            )
            scores = np.nan_to_num(scores, posinf=0, neginf=0)
            for y, x in np.argwhere((scores >= min_score) & (scores == cv2.dilate(scores, np.ones((5, 5))))):
                peaks.append(Pose(*([x, y] + size / 2 - 0.5), angle, scale, scores[y, x]))
    hits = []
    for peak in sorted(peaks, key=lambda peak: -peak.score):
        if all(overlap(peak, hit, template.shape) <= 0.3 for hit in hits):
            hits.append(peak)
    # OpenCV's mask has no such weights.
    hits = [hit._replace(score=score_of(scene, template, mask, hit)) for hit in hits]
    return [hit for hit in hits if hit.score >= min_score]


def is_among(expected, hits, shape):
    """Whether a hit is at its place, and about as good. A repeating pattern may fit as well a little further on."""
    return any(hit.score > expected.score - 0.03 and overlap(expected, hit, shape) > 0.3 for hit in hits)


@cache
def random_case(kind, seed):
    """A scene, a template, its mask, the ranges, and what the exhaustive search finds at a score of 0.8."""
    rng = np.random.default_rng([KINDS.index(kind), seed])
    ranges = [((-180, 180), (1, 1)), ((-15, 10), (0.8, 1.25)), ((-180, 180), (1, 1)), ((0, 0), (0.6, 1.7))][seed % 4]
    template, mask = random_template(kind, rng)
    scene = random_scene(template, mask, rng, *ranges)
    return scene, template, mask, ranges, exhaustive(scene, template, mask, *ranges, 0.8)
