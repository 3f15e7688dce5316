"""Makes the samples from the photos, and renders a terrain: `PYTHONPATH=bench python samples/make.py`."""

from pathlib import Path

import cv2
import numpy as np
from terrain import Terrain

HERE = Path(__file__).parent
SIZE = (900, 600)
# Where the corners of cup.png lie in scene.jpg, clockwise from the top left.
CORNERS = [(395, 105), (790, 215), (700, 505), (275, 400)]
# The centres, angles and scales of cat.png in cats.jpg.
CATS = [(90, 90, 30, 1.0), (230, 200, -120, 1.2), (300, 70, 170, 0.9), (420, 190, 75, 1.1)]


def make_pair() -> None:
    cup = cv2.imread(str(HERE / "photos/coffee.png"))[:, 40:560]
    bottom, right = cup.shape[0] - 1, cup.shape[1] - 1
    own_corners = [(0, 0), (right, 0), (right, bottom), (0, bottom)]
    warp = cv2.getPerspectiveTransform(np.array(own_corners, np.float32), np.array(CORNERS, np.float32))

    scene = cv2.resize(cv2.imread(str(HERE / "photos/rocket.jpg")), SIZE, interpolation=cv2.INTER_CUBIC)
    scene[20:220, 20:320] = cv2.resize(cv2.imread(str(HERE / "photos/chelsea.png")), (300, 200))
    cover = cv2.warpPerspective(np.ones(cup.shape, np.float32), warp, SIZE)
    dimmed = cv2.warpPerspective(0.8 * cup + 15, warp, SIZE)
    noise = np.random.default_rng(0).normal(0, 2, scene.shape)

    cv2.imwrite(str(HERE / "cup.png"), cup)
    cv2.imwrite(str(HERE / "scene.jpg"), (dimmed + (1 - cover) * scene + noise).clip(0, 255).astype(np.uint8))


def make_parts() -> None:
    cv2.imwrite(str(HERE / "coin.png"), cv2.imread(str(HERE / "photos/coins.png"), 0)[98:152, 18:72])
    face = cv2.resize(
        cv2.imread(str(HERE / "photos/chelsea.png"))[20:290, 90:390], (100, 90), interpolation=cv2.INTER_AREA
    )
    cat = np.dstack([face, cv2.ellipse(np.zeros((90, 100), np.uint8), ((49.5, 44.5), (100, 90), 0), 255, -1)])
    scene = cv2.imread(str(HERE / "photos/gravel.png"))[:300].astype(np.float32)
    for x, y, angle, scale in CATS:
        warp = cv2.getRotationMatrix2D((49.5, 44.5), -angle, scale)
        warp[:, 2] += [x - 49.5, y - 44.5]
        copy = cv2.warpAffine(cat, warp, scene.shape[1::-1], flags=cv2.INTER_CUBIC, borderValue=0)
        scene += copy[..., 3:] / 255 * (copy[..., :3] - scene)
    cv2.imwrite(str(HERE / "cat.png"), cat)
    cv2.imwrite(str(HERE / "cats.jpg"), scene.round().astype(np.uint8))


if __name__ == "__main__":
    make_pair()
    make_parts()
    Terrain(2, 2, (360, 272)).write(HERE / "terrain")
