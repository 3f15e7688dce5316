"""Detectors and the matcher, with their inputs and descriptors on the device."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from lanner.cv2 import _detectors
from lanner.cv2._constants import NORM_L2
from lanner.cv2._matcher import BFMatcher
from lanner.cv2._opencv import device_for, raises_error
from lanner.cv2._records import keypoints_of, matches_of
from lanner.cv2.cuda._memory import GpuMat, Stream, content, output

# Tables on the device are of float64, which holds indices and packed octaves exactly.


class _Asynchronous(_detectors.Feature2D):
    """On the device, keypoints are a row for each argument of `KeyPoint`."""

    def _features(self, image: Any, mask: Any) -> Any:
        return super()._features(content(image), content(mask))

    def _rows(self, features: Any) -> Any:
        return GpuMat(features._native.descriptors_on(device_for(features)))

    def compute(self, image: Any, keypoints: Any, descriptors: Any = None) -> tuple[Any, Any]:
        return super().compute(content(image), keypoints)

    @raises_error
    def detectAndComputeAsync(
        self,
        image: Any,
        mask: Any = None,
        keypoints: Any = None,
        descriptors: Any = None,
        useProvidedKeypoints: bool = False,
        stream: Stream | None = None,
    ) -> tuple[GpuMat, GpuMat]:
        if useProvidedKeypoints:
            return self.computeAsync(image, keypoints, descriptors)
        features = self._features(image, mask)
        return output(keypoints, np.array(self._columns(features), float)), output(descriptors, self._rows(features))

    def detectAsync(self, image: Any, keypoints: Any = None, mask: Any = None, stream: Stream | None = None) -> GpuMat:
        return self.detectAndComputeAsync(image, mask, keypoints)[0]

    def computeAsync(
        self, image: Any, keypoints: Any, descriptors: Any = None, stream: Stream | None = None
    ) -> tuple[GpuMat, GpuMat]:
        kept, rows = self.compute(image, self.convert(keypoints))
        table = [(*one.pt, one.size, one.angle, one.response, one.octave, one.class_id) for one in kept]
        return output(keypoints, np.reshape(table, (-1, 7)).T), output(descriptors, rows)

    def convert(self, gpu_keypoints: GpuMat) -> tuple[Any, ...]:
        table = gpu_keypoints.download()
        return () if table is None else keypoints_of(*table[:5], *table[5:].astype(int))


class SIFT(_Asynchronous, _detectors.SIFT):
    """OpenCV has none on the GPU. Its descriptors are bytes."""


class ORB(_Asynchronous, _detectors.ORB):
    @classmethod
    def create(cls, *arguments: Any, blurForDescriptor: bool = True, **options: Any) -> ORB:
        """It always blurs, as on the CPU."""
        return cls(*arguments[:9], **options)


class SURF_CUDA(_Asynchronous, _detectors.SURF):
    @classmethod
    def create(
        cls,
        _hessianThreshold: float,
        _nOctaves: int = 4,
        _nOctaveLayers: int = 2,
        _extended: bool = False,
        _keypointsRatio: float = 0.01,
        _upright: bool = False,
    ) -> SURF_CUDA:
        """There is no limit on the number of keypoints, so their ratio is ignored."""
        return cls(_hessianThreshold, _nOctaves, _nOctaveLayers, _extended, _upright)

    def detect(self, img: Any, mask: Any = None, keypoints: Any = None) -> Any:
        return self.detectAsync(img, keypoints, mask)

    def detectWithDescriptors(self, img: Any, *arguments: Any, **options: Any) -> tuple[GpuMat, GpuMat]:
        return self.detectAndComputeAsync(img, *arguments, **options)

    def downloadKeypoints(self, keypointsGPU: GpuMat) -> tuple[Any, ...]:
        return self.convert(keypointsGPU)


def _table_of(lists: Iterable[Iterable[Any]]) -> Any:
    """A row for each match, and one with a train index of -1 for a query that has none."""
    rows = [
        row
        for query, matches in enumerate(lists)
        for row in [(one.queryIdx, one.trainIdx, one.imgIdx, one.distance) for one in matches] or [(query, -1, -1, 0)]
    ]
    return np.reshape(rows, (-1, 4)).astype(float)


class DescriptorMatcher(BFMatcher):
    @classmethod
    def createBFMatcher(cls, normType: int = NORM_L2) -> DescriptorMatcher:
        return cls(normType)

    def add(self, descriptors: Iterable[Any]) -> None:
        super().add(map(content, descriptors))

    def _parse(self, query: Any, rest: tuple[Any, ...], named: dict[str, Any], number: str | None) -> Any:
        def plain(value: Any) -> Any:
            return list(map(content, value)) if isinstance(value, list | tuple) else content(value)

        arguments = tuple(plain(one) for one in rest if not isinstance(one, Stream))
        options = {name: plain(one) for name, one in named.items() if name not in ("stream", "matches")}
        return super()._parse(content(query), arguments, options, number)

    def matchAsync(self, *arguments: Any, **options: Any) -> GpuMat:
        return output(options.get("matches"), _table_of(zip(self.match(*arguments, **options))))

    def knnMatchAsync(self, *arguments: Any, **options: Any) -> GpuMat:
        return output(options.get("matches"), _table_of(self.knnMatch(*arguments, **options)))

    def radiusMatchAsync(self, *arguments: Any, **options: Any) -> GpuMat:
        return output(options.get("matches"), _table_of(self.radiusMatch(*arguments, **options)))

    def matchConvert(self, gpu_matches: GpuMat) -> tuple[Any, ...]:
        table = np.asarray(content(gpu_matches))
        queries, rows, images, distances = table[table[:, 1] >= 0].T
        return matches_of(queries.astype(int), rows.astype(int), images.astype(int), distances)

    def knnMatchConvert(self, gpu_matches: GpuMat, compactResult: bool = False) -> tuple[tuple[Any, ...], ...]:
        lists: dict[int, list[Any]] = {int(query): [] for query in np.asarray(content(gpu_matches))[:, 0]}
        for match in self.matchConvert(gpu_matches):
            lists[match.queryIdx].append(match)
        return tuple(tuple(matches) for matches in lists.values() if matches or not compactResult)

    radiusMatchConvert = knnMatchConvert
