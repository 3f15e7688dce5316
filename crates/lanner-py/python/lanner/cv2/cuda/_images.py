"""Templates, sums and cascades, with their images on the device."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

import lanner
from lanner import cv2
from lanner.cv2 import _cascade, _maps
from lanner.cv2._opencv import device_for, raises_error
from lanner.cv2._properties import Properties
from lanner.cv2.cuda._memory import GpuMat, Stream, content, output


@dataclass
class TemplateMatching:
    srcType: int
    method: int
    user_block_size: Any = None

    @raises_error
    def match(self, image: Any, templ: Any, result: Any = None, stream: Stream | None = None) -> GpuMat:
        return output(result, _maps.scores_of(content(image), content(templ), self.method, None))


@dataclass
class Convolution:
    user_block_size: Any = None

    @raises_error
    def convolve(
        self, image: Any, templ: Any, result: Any = None, ccorr: bool = False, stream: Stream | None = None
    ) -> GpuMat:
        operation = lanner.correlate if ccorr else lanner.convolve
        return output(result, operation(content(image), content(templ), device=device_for(content(image))))


def integral(src: Any, sum: Any = None, stream: Stream | None = None) -> GpuMat:
    return output(sum, _maps.integral(content(src)))


def sqrIntegral(src: Any, sqsum: Any = None, stream: Stream | None = None) -> GpuMat:
    return output(sqsum, _maps.integral2(content(src))[1])


def minMaxLoc(src: Any, mask: Any = None) -> tuple[float, float, tuple[int, int], tuple[int, int]]:
    return _maps.minMaxLoc(content(src), content(mask))


def minMax(src: Any, mask: Any = None) -> tuple[float, float]:
    return minMaxLoc(src, mask)[:2]


def cvtColor(src: Any, code: int, dst: Any = None, dcn: int = 0, stream: Stream | None = None) -> GpuMat:
    """OpenCV's, on the host."""
    return output(dst, cv2.cvtColor(np.asarray(content(src)), code, None, dcn))


def resize(
    src: Any,
    dsize: Any,
    dst: Any = None,
    fx: float = 0,
    fy: float = 0,
    interpolation: int = 1,
    stream: Stream | None = None,
) -> GpuMat:
    """OpenCV's, on the host."""
    return output(dst, cv2.resize(np.asarray(content(src)), dsize, None, fx, fy, interpolation))


class CascadeClassifier(Properties):
    """There is no limit on the number of objects, so `maxNumObjects` is ignored."""

    def __init__(self, filename: str) -> None:
        self._classifier = _cascade.CascadeClassifier(filename)
        self.scaleFactor, self.minNeighbors, self.findLargestObject = 1.2, 4, False
        self.minObjectSize, self.maxObjectSize, self.maxNumObjects = (0, 0), (0, 0), 100

    @classmethod
    def create(cls, filename: str) -> CascadeClassifier:
        return cls(filename)

    def getClassifierSize(self) -> tuple[int, int]:
        return self._classifier.getOriginalWindowSize()

    def detectMultiScale(self, image: Any, objects: Any = None, stream: Stream | None = None) -> GpuMat:
        options = self.scaleFactor, self.minNeighbors, 0, self.minObjectSize, self.maxObjectSize, self.findLargestObject
        return output(objects, self._classifier._detect(content(image), *options).boxes[None])

    def convert(self, gpu_objects: GpuMat) -> Any:
        return () if gpu_objects.empty() else np.asarray(content(gpu_objects))[0]
