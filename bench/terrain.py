"""Aerial photos of a seeded, hilly terrain, with known cameras.

The ground is covered with overlapping shapes of all sizes, which have the statistics of natural images and never
repeat. A unit is a pixel of that texture, and about one of a photo. Pixels count from the first one's corner.
"""

import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.random import Generator, default_rng
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
FOCAL_LENGTH_ON_FILM = 35


class View(NamedTuple):
    name: str
    rotation: Floats
    centre: Floats


def shapes(width: int, height: int, rng: Generator) -> NDArray[np.uint8]:
    texture, count = np.full((height, width), 128, np.uint8), width * height // 250
    radii = np.sort(5 / np.sqrt(rng.uniform(1e-3, 1, count)))[::-1, None, None]
    corners = rng.uniform(0, (width, height), (count, 1, 2)) + radii * rng.normal(0, 0.8, (count, 3, 2))
    for triangle, gray in zip((16 * corners).astype(np.int32), rng.integers(20, 236, size=count).tolist(), strict=True):
        cv2.fillConvexPoly(texture, triangle, gray, cv2.LINE_AA, 4)
    return np.asarray(cv2.GaussianBlur(texture, (0, 0), 0.8))


def exif(shorts: dict[int, int], ratios: dict[int, float] | None = None, orientation: int = 1) -> bytes:
    """A JPEG segment with a make, a model and these tags."""
    ratios = ratios or {}
    first = [(0x10F, 2, 2, ord("L")), (0x110, 2, 2, ord("1")), (0x112, 3, 1, orientation), (0x8769, 4, 1, 62)]
    end = 68 + 12 * (len(shorts) + len(ratios))
    second = [(tag, 3, 1, value) for tag, value in shorts.items()]
    second += [(tag, 5, 1, end + 8 * place) for place, tag in enumerate(ratios)]
    body = b"Exif\0\0II*\0\x08\0\0\0"
    for entries in first, sorted(second):
        body += struct.pack("<H", len(entries)) + b"".join(struct.pack("<HHII", *one) for one in entries) + bytes(4)
    body += b"".join(struct.pack("<II", round(1000 * value), 1000) for value in ratios.values())
    return b"\xff\xe1" + struct.pack(">H", 2 + len(body)) + body


def write_jpeg(path: Path, image: Any, segment: bytes) -> None:
    encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()
    path.write_bytes(encoded[:2] + segment + encoded[2:])


class Terrain:
    """Rows of photos that overlap their neighbours by three quarters. `relief` is in flying heights."""

    def __init__(self, columns: int, rows: int, size: tuple[int, int], relief: float = 0.12, seed: int = 0) -> None:
        rng, self.size, self.relief = default_rng(seed), np.array(size), relief
        self.focal_length = FOCAL_LENGTH_ON_FILM / 43.27 * float(np.hypot(*size))
        width, height = (self.size * (np.array([columns, rows]) / 4 + 1.5)).astype(int).tolist()
        self.texture = shapes(width, height, rng)
        self.views = []
        for index in range(columns * rows):
            place = self.size * (np.array([index % columns, index // columns]) / 4 + 0.875)
            centre = np.append(place, -self.focal_length) + rng.normal(0, 0.03 * size[0], 3)
            rotation = cv2.Rodrigues(rng.normal(0, [0.06, 0.06, 0.2]))[0]
            self.views.append(View(f"{index + 1}.jpg", rotation, centre))

    def ground(self, view: View, pixels: Floats) -> Floats:
        """Where the rays through the pixels meet it. Slopes are gentle, so the height can be iterated."""
        rays = np.insert((pixels - self.size / 2) / self.focal_length, 2, 1, axis=-1) @ view.rotation
        rays, heights = rays / rays[..., 2:], np.zeros(pixels.shape[:-1])
        for _ in range(12):
            points = view.centre + rays * (heights - view.centre[2])[..., None]
            x, y = points[..., 0] / self.focal_length, points[..., 1] / self.focal_length
            heights = self.relief * self.focal_length * np.sin(6 * x + np.sin(3 * y)) * np.cos(5 * y)
        return np.asarray(points)

    def project(self, view: View, points: Floats) -> Floats:
        seen = (points - view.centre) @ view.rotation.T
        return np.asarray(seen[..., :2] / seen[..., 2:] * self.focal_length + self.size / 2)

    def photo(self, view: View) -> NDArray[np.uint8]:
        # The mapping is smooth, so it is found for every eighth pixel, and one more around the rim.
        across, down = (np.arange(-4, side + 8, 8) for side in self.size)
        coarse = self.ground(view, np.dstack(np.meshgrid(across, down)))[..., :2].astype(np.float32)
        places = cv2.resize(coarse, None, fx=8, fy=8)[8:-8, 8:-8]
        image = cv2.remap(self.texture, places, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_CONSTANT)
        rng = default_rng(list(view.name.encode()))
        exposed = rng.uniform(0.7, 1) * image.astype(np.float32) + 3 * rng.standard_normal(image.shape, np.float32)
        return np.asarray(exposed.clip(0, 255), np.uint8)

    def write(self, folder: Path) -> None:
        def write_one(view: View) -> None:
            colour = cv2.cvtColor(self.photo(view), cv2.COLOR_GRAY2BGR)
            write_jpeg(folder / view.name, colour, exif({0xA405: FOCAL_LENGTH_ON_FILM}))

        folder.mkdir(parents=True, exist_ok=True)
        with ThreadPoolExecutor() as pool:
            list(pool.map(write_one, self.views))
