"""`SIFT`, `ORB` and `SURF`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray

import lanner
from lanner._features import Features
from lanner.cv2._constants import CV_8U, CV_32F, NORM_HAMMING, NORM_HAMMING2, NORM_L2, ORB_FAST_SCORE
from lanner.cv2._opencv import device_for, gray, is_empty, raises_error
from lanner.cv2._properties import Properties
from lanner.cv2._records import KeyPoint_convert, column_of, keypoints_of

Kind = TypeVar("Kind", bound="Feature2D")


class Feature2D(Properties, ABC):
    @classmethod
    def create(cls: type[Kind], *arguments: Any, **options: Any) -> Kind:
        return cls(*arguments, **options)

    @abstractmethod
    def _run(self, image: Any, **options: Any) -> Features:
        """Takes a mask or keypoints, and a device."""

    @abstractmethod
    def _octaves(self, sizes: NDArray[np.float32]) -> NDArray[Any]: ...

    @abstractmethod
    def descriptorSize(self) -> int: ...

    def descriptorType(self) -> int:
        return CV_32F

    def defaultNorm(self) -> int:
        return NORM_L2

    def getDefaultName(self) -> str:
        return f"Feature2D.{type(self).__name__}"

    def empty(self) -> bool:
        return False

    def _sizes_of(self, keypoints: Sequence[Any]) -> NDArray[Any]:
        return column_of(keypoints, "size")

    def _features(self, image: Any, mask: Any) -> Features:
        return self._run(gray(image), mask=None if is_empty(mask) else mask, device=device_for(image))

    def _columns(self, features: Features) -> list[NDArray[Any]]:
        """The arguments of `KeyPoint`."""
        classes = np.full(len(features), -1) if features.laplacians is None else features.laplacians
        octaves = self._octaves(features.sizes).astype(int)
        return [*features.points.T, features.sizes, features.angles, features.responses, octaves, classes]

    def _rows(self, features: Features) -> NDArray[Any]:
        return features.descriptors.astype(np.uint8 if self.descriptorType() == CV_8U else np.float32)

    @raises_error
    def detect(self, image: Any, mask: Any = None) -> tuple[Any, ...]:
        if isinstance(image, list | tuple):
            return tuple(map(self.detect, image, [None] * len(image) if mask is None else mask))
        return keypoints_of(*self._columns(self._features(image, mask)))

    @raises_error
    def compute(self, image: Any, keypoints: Sequence[Any], descriptors: Any = None) -> tuple[Any, Any]:
        """Keypoints outside the image are dropped."""
        if isinstance(image, list | tuple):
            pairs = list(map(self.compute, image, keypoints))
            return tuple(pair[0] for pair in pairs), tuple(pair[1] for pair in pairs)
        pixels = gray(image)
        points = np.reshape(KeyPoint_convert(keypoints), (-1, 2))
        rows = np.column_stack([points, self._sizes_of(keypoints), column_of(keypoints, "angle") % 360])
        is_inside = ((points >= -0.5) & (points <= np.subtract(pixels.shape[::-1], 0.5))).all(1)
        features = self._run(pixels, keypoints=rows[is_inside], device=device_for(image))
        return tuple(compress(keypoints, np.ravel(is_inside).tolist())), self._rows(features)

    @raises_error
    def detectAndCompute(
        self, image: Any, mask: Any = None, descriptors: Any = None, useProvidedKeypoints: bool = False
    ) -> tuple[tuple[Any, ...], NDArray[Any]]:
        if useProvidedKeypoints:
            raise lanner.InvalidInputError("detectAndCompute has no way to take keypoints; call compute")
        features = self._features(image, mask)
        return keypoints_of(*self._columns(features)), self._rows(features)


@dataclass(eq=False)
class SIFT(Feature2D):
    nfeatures: int = 0
    nOctaveLayers: int = 3
    contrastThreshold: float = 0.04
    edgeThreshold: float = 10.0
    sigma: float = 1.6
    type: int = CV_32F

    @classmethod
    def create(
        cls, *arguments: Any, descriptorType: int = CV_32F, enable_precise_upscale: bool = True, **options: Any
    ) -> "SIFT":
        """The upscale is always precise."""
        is_type = len(arguments) > 5 and not isinstance(arguments[5], bool)
        return cls(*arguments[:5], **options, type=arguments[5] if is_type else descriptorType)  # type: ignore[misc]

    def descriptorSize(self) -> int:
        return 128

    def descriptorType(self) -> int:
        return self.type

    def _run(self, image: Any, **options: Any) -> Features:
        options |= {"layers": self.nOctaveLayers, "sigma": self.sigma, "keep_unsettled": False}
        options |= {"contrast_threshold": self.contrastThreshold, "edge_threshold": self.edgeThreshold}
        return lanner.sift(image, self.nfeatures if self.nfeatures > 0 and "mask" in options else None, **options)

    def _octaves(self, sizes: NDArray[np.float32]) -> NDArray[Any]:
        """A byte each for the octave, the layer, and the offset from that."""
        layers = np.log2(sizes / (2 * self.sigma)) * self.nOctaveLayers
        nearest = np.maximum(layers.round(), 1 - self.nOctaveLayers)
        octaves, within = np.divmod(nearest.astype(int) - 1, self.nOctaveLayers)
        offsets = ((layers - nearest + 0.5).clip(0, 1) * 255).round().astype(int)
        return np.asarray((octaves & 255) | (within + 1) << 8 | offsets << 16)


@dataclass(eq=False)
class ORB(Feature2D):
    _aliases: ClassVar[dict[str, str]] = {"maxfeatures": "nfeatures"}
    nfeatures: int = 500
    scaleFactor: float = 1.2
    nlevels: int = 8
    edgeThreshold: int = 31
    firstLevel: int = 0
    WTA_K: int = 2
    scoreType: int = 0
    patchSize: int = 31
    fastThreshold: int = 20

    def descriptorSize(self) -> int:
        return 32

    def descriptorType(self) -> int:
        return CV_8U

    def defaultNorm(self) -> int:
        return NORM_HAMMING if self.WTA_K == 2 else NORM_HAMMING2

    def _run(self, image: Any, **options: Any) -> Features:
        options |= {"scale_factor": self.scaleFactor, "levels": self.nlevels, "first_level": self.firstLevel}
        options |= {"edge_threshold": self.edgeThreshold, "patch_size": self.patchSize, "wta_k": self.WTA_K}
        options |= {"score": "fast" if self.scoreType == ORB_FAST_SCORE else "harris"}
        options |= {"max_features": self.nfeatures} if "mask" in options else {}
        return lanner.orb(image, fast_threshold=self.fastThreshold, **options)

    def _octaves(self, sizes: NDArray[np.float32]) -> NDArray[Any]:
        return np.asarray((np.log(sizes / self.patchSize) / np.log(self.scaleFactor)).round() + self.firstLevel)

    def _sizes_of(self, keypoints: Sequence[Any]) -> NDArray[Any]:
        """The level is in `octave`, unless another detector has put something else there."""
        levels = column_of(keypoints, "octave")
        if not ((levels >= 0) & (levels < self.nlevels)).all():
            return super()._sizes_of(keypoints)
        return np.asarray(self.patchSize * self.scaleFactor ** (levels - self.firstLevel))


@dataclass(eq=False)
class SURF(Feature2D):
    hessianThreshold: float = 100.0
    nOctaves: int = 4
    nOctaveLayers: int = 3
    extended: bool = False
    upright: bool = False

    def descriptorSize(self) -> int:
        return 128 if self.extended else 64

    def _run(self, image: Any, **options: Any) -> Features:
        options |= {"octaves": self.nOctaves, "layers": self.nOctaveLayers}
        features = lanner.surf(image, self.hessianThreshold, extended=self.extended, upright=self.upright, **options)
        return features[np.argsort(-features.responses, kind="stable")] if "mask" in options else features

    def _octaves(self, sizes: NDArray[np.float32]) -> NDArray[Any]:
        """Octaves overlap. This is the last whose first searched filter, of 15 pixels, is about as large."""
        return np.asarray(np.floor(np.log2(sizes / 13)).clip(0, self.nOctaves - 1))
