"""`CascadeClassifier` and `groupRectangles`."""

import os
from typing import Any

import numpy as np

from lanner import _lanner
from lanner._arrays import packed
from lanner._cascade import Cascade, Detections
from lanner._errors import InvalidInputError
from lanner.cv2._opencv import device_for, gray, raises_error


def _or_nothing(*arrays: Any) -> tuple[Any, ...]:
    """OpenCV gives an empty tuple in place of an empty array."""
    return arrays if len(arrays[0]) else ((),) * len(arrays)


class CascadeClassifier:
    """Takes the path of a file, or `face` or `eye` for a built-in cascade."""

    def __init__(self, filename: str | os.PathLike[str] | None = None) -> None:
        self._cascade: Cascade | None = None
        if filename is not None:
            self.load(filename)

    @raises_error
    def load(self, filename: str | os.PathLike[str]) -> bool:
        try:
            self._cascade = Cascade(filename)
        except FileNotFoundError as missing:
            raise InvalidInputError(f"there is no cascade at {missing.filename}") from missing
        return True

    def empty(self) -> bool:
        return self._cascade is None

    def _loaded(self) -> Cascade:
        if self._cascade is None:
            raise InvalidInputError("no cascade has been loaded")
        return self._cascade

    @raises_error
    def getOriginalWindowSize(self) -> tuple[int, int]:
        return self._loaded().window_size

    @raises_error
    def _detect(
        self,
        image: Any,
        scaleFactor: float = 1.1,
        minNeighbors: int = 3,
        flags: int = 0,
        minSize: Any = None,
        maxSize: Any = None,
        largest_only: bool = False,
    ) -> Detections:
        """As in OpenCV, flags are ignored and a size of 0 is no limit."""
        least = None if minSize is None or not any(minSize) else minSize
        greatest = None if maxSize is None or not len(maxSize) or not all(maxSize) else maxSize
        options = {"largest_only": largest_only, "details": True, "device": device_for(image)}
        return self._loaded().detect(gray(image), scaleFactor, max(minNeighbors, 0), least, greatest, **options)  # type: ignore[no-any-return, arg-type]

    def detectMultiScale(self, image: Any, *arguments: Any, **options: Any) -> Any:
        """`(image[, scaleFactor[, minNeighbors[, flags[, minSize[, maxSize]]]]])`."""
        return _or_nothing(self._detect(image, *arguments, **options).boxes)[0]

    def detectMultiScale2(self, image: Any, *arguments: Any, **options: Any) -> tuple[Any, ...]:
        """Also gives the number of windows in each object."""
        return _or_nothing(*self._detect(image, *arguments, **options)[:2])

    def detectMultiScale3(
        self, image: Any, *arguments: Any, outputRejectLevels: bool = False, **options: Any
    ) -> tuple[Any, ...]:
        """With `outputRejectLevels`, also gives the stages that each object has passed, and its sum in the last."""
        boxes, _, confidences = self._detect(image, *arguments[:5], **options)
        if not (outputRejectLevels or any(arguments[5:])):
            return _or_nothing(boxes)[0], (), ()
        return _or_nothing(boxes, np.full(len(boxes), self._loaded()._native.stages, np.int32), confidences)


@raises_error
def groupRectangles(rectList: Any, groupThreshold: int, eps: float = 0.2) -> tuple[Any, ...]:
    boxes = packed(rectList, np.int32)
    if boxes.size and boxes.shape[-1] != 4:
        raise InvalidInputError(f"rectList has shape {boxes.shape}, but must be N x 4")
    boxes = boxes.reshape(-1, 4)
    if groupThreshold <= 0:
        return _or_nothing(boxes.copy(), np.ones(len(boxes), np.int32))
    return _or_nothing(*_lanner.group_rectangles(boxes, groupThreshold, eps))
