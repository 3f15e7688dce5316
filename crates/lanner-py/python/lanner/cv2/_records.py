"""`KeyPoint` and `DMatch`. They are OpenCV's own where it is installed, since its functions take no others."""

from collections import deque
from collections.abc import Sequence
from itertools import repeat
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lanner.cv2._opencv import opencv


class _KeyPoint:
    __slots__ = "angle", "class_id", "octave", "pt", "response", "size"

    def __init__(
        self,
        x: float = 0.0,
        y: float = 0.0,
        size: float = 0.0,
        angle: float = -1.0,
        response: float = 0.0,
        octave: int = 0,
        class_id: int = -1,
    ) -> None:
        self.pt, self.size, self.angle = (x, y), size, angle
        self.response, self.octave, self.class_id = response, octave, class_id

    @staticmethod
    def convert(
        keypoints: Any = None,
        *options: Any,
        points2f: Any = None,
        keypointIndexes: Sequence[int] | None = None,
        **named: Any,
    ) -> Any:
        """From keypoints to N x 2 points, or from points to keypoints."""
        given = points2f if keypoints is None else keypoints
        if len(given) and isinstance(given[0], _KeyPoint):
            indices = options[0] if options else keypointIndexes
            return np.array(
                [given[index].pt for index in (range(len(given)) if indices is None else indices)], np.float32
            )
        fields = {"size": 1.0, "response": 1.0, "octave": 0, "class_id": -1}
        fields |= dict(zip(fields, options[1:], strict=False)) | named
        return tuple(_KeyPoint(x, y, **fields) for x, y in np.reshape(given, (-1, 2)).tolist())  # type: ignore[arg-type]

    def __repr__(self) -> str:
        return f"<KeyPoint at ({self.pt[0]:.2f}, {self.pt[1]:.2f}), size {self.size:.2f}, angle {self.angle:.1f}>"


class _DMatch:
    __slots__ = "distance", "imgIdx", "queryIdx", "trainIdx"

    def __init__(
        self, queryIdx: int = -1, trainIdx: int = -1, third: float = 3.4028234663852886e38, /, *fourth: float
    ) -> None:
        """The distance comes last, after the image's index if that is given."""
        self.queryIdx, self.trainIdx = queryIdx, trainIdx
        self.imgIdx, self.distance = (int(third), fourth[0]) if fourth else (-1, third)

    def __repr__(self) -> str:
        return f"<DMatch of {self.queryIdx} and {self.trainIdx} in image {self.imgIdx}, at {self.distance:g}>"


KeyPoint: Any = opencv.KeyPoint if opencv else _KeyPoint
DMatch: Any = opencv.DMatch if opencv else _DMatch
KeyPoint_convert: Any = opencv.KeyPoint_convert if opencv else _KeyPoint.convert


def column_of(keypoints: Sequence[Any], name: str) -> NDArray[np.float64]:
    return np.fromiter(map(attrgetter(name), keypoints), np.float64, len(keypoints))


def keypoints_of(*columns: NDArray[Any]) -> tuple[Any, ...]:
    """The columns are the arguments of `KeyPoint`."""
    return tuple(map(KeyPoint, *(column.tolist() for column in columns)))


def matches_of(
    queries: NDArray[Any], rows: NDArray[Any], images: NDArray[Any], distances: NDArray[Any]
) -> tuple[Any, ...]:
    # OpenCV takes several times as long over four arguments, as it tries the shorter forms first.
    matches = tuple(map(DMatch, queries.tolist(), rows.tolist(), distances.tolist()))
    deque(map(setattr, matches, repeat("imgIdx"), images.tolist()), 0)
    return matches
