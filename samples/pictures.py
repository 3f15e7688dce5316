"""Makes the manual's pictures, most by its own commands: `python samples/pictures.py`, from the project's root."""

import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import lanner
import numpy as np

WIDTH = 720


def save(name: str, picture: Any) -> None:
    zoom = min(WIDTH / picture.shape[1], 1)
    small = cv2.resize(picture, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    cv2.imwrite(f"docs/pictures/{name}.jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 85])


def main() -> None:
    for page in Path("docs").glob("*.md"):
        for words in re.findall(r"^lanner (.*samples/.*) --draw \S+$", page.read_text(), re.MULTILINE):
            with TemporaryDirectory() as folder:
                subprocess.check_call([sys.executable, "-m", "lanner", *words.split(), "--draw", f"{folder}/a.png"])
                save(page.stem, cv2.imread(f"{folder}/a.png"))

    image = lanner.imread("samples/photos/coins.png")
    sums = lanner.integral(image)
    means = (sums[15:, 15:] - sums[:-15, 15:] - sums[15:, :-15] + sums[:-15, :-15]) / 15**2
    save("integral", np.uint8(np.hstack([image[7:-7, 7:-7], (sums / sums.max() * 255)[8:-7, 8:-7], means])))

    photos = [lanner.imread(f"samples/terrain/{name}", color=True) for name in ("1.jpg", "2.jpg")]
    matches, both = lanner.match(lanner.sift(photos[0]), lanner.sift(photos[1])), np.hstack(photos)
    found = lanner.find_fundamental(matches)
    assert found is not None
    for start, end in np.stack(matches.points(), 1)[found.inliers][::20].round().astype(int).tolist():
        cv2.line(both, start, (end[0] + photos[0].shape[1], end[1]), (0, 220, 0), 1, cv2.LINE_AA)
    save("collections", both)


if __name__ == "__main__":
    main()
