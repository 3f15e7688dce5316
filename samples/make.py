"""Makes the sample pair from the photos: `python samples/make.py`."""

from pathlib import Path

import cv2
import numpy as np

HERE = Path(__file__).parent
SIZE = (900, 600)
# Where the corners of cup.png lie in scene.jpg, clockwise from the top left.
CORNERS = [(395, 105), (790, 215), (700, 505), (275, 400)]


def main() -> None:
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


if __name__ == "__main__":
    main()
