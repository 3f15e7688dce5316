import os
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lanner import _lanner
from lanner._arrays import Size, as_images, as_size
from lanner._devices import DeviceLike, Progress, device_of, resolve
from lanner._lanner import DeviceArray


class Detections(NamedTuple):
    """The objects in an image, with the evidence for each."""

    boxes: NDArray[np.int32]
    """N x 4 of x, y, width and height."""
    neighbors: NDArray[np.int32]
    """The windows that were grouped into each."""
    confidences: NDArray[np.float64]
    """The greatest sum that one of those had in the last stage."""


class Cascade:
    """A Haar or LBP cascade, for any number of devices and threads at once.

    Args:
        source: `face`, `eye`, or the path of a file in either of OpenCV's XML formats.
    """

    def __init__(self, source: str | os.PathLike[str]) -> None:
        self._native, self._name = _lanner.Cascade(source), os.fspath(source)

    @property
    def window_size(self) -> tuple[int, int]:
        """The width and height of the smallest object that it finds."""
        return self._native.window_size

    def detect(
        self,
        image: ArrayLike | DeviceArray,
        scale_factor: float = 1.1,
        min_neighbors: int = 3,
        min_size: Size = None,
        max_size: Size = None,
        *,
        largest_only: bool = False,
        details: bool = False,
        white_level: float | None = None,
        device: DeviceLike = None,
        progress: Progress = None,
    ) -> Any:
        """The objects in a gray or RGB image: N x 4 of x, y, width and height, ordered by y and then x.

        Args:
            image: Of uint8, uint16 or floats.
            scale_factor: The ratio of one searched size to the next.
            min_neighbors: An object needs more windows than this. With 0, the windows are returned ungrouped.
            min_size: The least side, or width and height, to search.
            max_size: The greatest.
            largest_only: Keep only the object of the greatest area.
            details: Return `Detections`, which add neighbour counts and confidences.
            white_level: The value that becomes 255. By default 255, 65535 or 1, by the image's type.
        """
        return self.detect_batch(
            [image],
            scale_factor,
            min_neighbors,
            min_size,
            max_size,
            largest_only=largest_only,
            details=details,
            white_level=white_level,
            device=device,
            progress=progress,
        )[0]

    def detect_batch(
        self,
        images: Iterable[ArrayLike | DeviceArray],
        scale_factor: float = 1.1,
        min_neighbors: int = 3,
        min_size: Size = None,
        max_size: Size = None,
        *,
        largest_only: bool = False,
        details: bool = False,
        white_level: float | None = None,
        device: DeviceLike = None,
        progress: Progress = None,
    ) -> list[Any]:
        """What `detect` gives for each image. They may differ in size and type."""
        frames = as_images(images)
        sizes = as_size(min_size, "min_size"), as_size(max_size, "max_size")
        options = scale_factor, min_neighbors, *sizes, bool(largest_only), white_level
        found = self._native.detect(resolve(device, device_of(*frames)), progress, frames, options)
        return [Detections(*arrays) if details else arrays[0] for arrays in found]

    def __repr__(self) -> str:
        return f"<Cascade: {self._name}, {self.window_size[0]}x{self.window_size[1]}>"
