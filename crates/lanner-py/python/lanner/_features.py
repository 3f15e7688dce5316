from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lanner import _lanner
from lanner._arrays import as_descriptors, as_image, as_mask, as_points, packed
from lanner._devices import DeviceLike, Progress, device_of, resolve
from lanner._errors import InvalidInputError
from lanner._lanner import Device, DeviceArray


class Features:
    """Keypoints and their descriptors. Made on a GPU, they stay there; the read-only arrays are fetched on first use.

    `features[index]` takes a subset by a slice, indices or a boolean array.
    """

    _native: _lanner.Features
    _device: Device | None = None

    def __init__(
        self,
        points: ArrayLike,
        sizes: ArrayLike,
        angles: ArrayLike,
        responses: ArrayLike,
        descriptors: ArrayLike,
        metric: str = "l2",
    ) -> None:
        xy = as_points(points, "points")
        columns = {"sizes": sizes, "angles": angles, "responses": responses}
        for name, column in columns.items():
            if np.shape(column) != (len(xy),):
                raise InvalidInputError(f"there are {len(xy)} points, but {name} has shape {np.shape(column)}")
        keypoints = packed(np.column_stack([xy, *columns.values()]), np.float32)
        self._native = _lanner.Features(keypoints, as_descriptors(descriptors, "descriptors", metric), metric)

    @classmethod
    def _wrap(cls, native: _lanner.Features, device: Device) -> Features:
        features = cls.__new__(cls)
        features._native, features._device = native, device
        return features

    @cached_property
    def _keypoints(self) -> NDArray[np.float32]:
        return self._native.keypoints()

    @property
    def points(self) -> NDArray[np.float32]:
        """N x 2 of x and y."""
        return self._keypoints[:, :2]

    @property
    def sizes(self) -> NDArray[np.float32]:
        """Diameters in pixels."""
        return self._keypoints[:, 2]

    @property
    def angles(self) -> NDArray[np.float32]:
        """Degrees from 0 up to 360, clockwise on screen."""
        return self._keypoints[:, 3]

    @property
    def responses(self) -> NDArray[np.float32]:
        """Strengths; larger is stronger."""
        return self._keypoints[:, 4]

    @cached_property
    def descriptors(self) -> NDArray[Any]:
        """One row for each keypoint, of uint8 or float32."""
        return self._native.descriptors()

    @property
    def metric(self) -> str:
        """How the descriptors are compared, unless a call says otherwise."""
        return self._native.metric()

    def __len__(self) -> int:
        return len(self._native)

    def __getitem__(self, index: slice | ArrayLike) -> Features:
        rows = np.atleast_1d(np.arange(len(self))[index])  # type: ignore[index]
        columns = self.points[rows], self.sizes[rows], self.angles[rows], self.responses[rows], self.descriptors[rows]
        return Features(*columns, self.metric)

    def __repr__(self) -> str:
        return f"<Features: {len(self)}>"


@dataclass
class SiftSettings:
    """The options of `sift`, for the native code."""

    max_features: int | None
    mask: ArrayLike | DeviceArray | None
    layers: int
    contrast_threshold: float
    edge_threshold: float
    sigma: float
    root: bool
    white_level: float | None
    keep_unsettled: bool

    def __post_init__(self) -> None:
        self.mask = None if self.mask is None else as_mask(self.mask)
        self.root, self.keep_unsettled = bool(self.root), bool(self.keep_unsettled)


def _as_keypoints(keypoints: Features | ArrayLike) -> NDArray[np.float32]:
    if isinstance(keypoints, Features):
        return keypoints._keypoints
    rows = np.asarray(keypoints, np.float32)
    if rows.size and rows.shape[1:] != (4,):
        raise InvalidInputError(f"keypoints has shape {rows.shape}, but must be N x 4 of x, y, size and angle")
    return packed(np.pad(rows.reshape(-1, 4), ((0, 0), (0, 1))), np.float32)


def sift(
    image: ArrayLike | DeviceArray,
    max_features: int | None = None,
    mask: ArrayLike | DeviceArray | None = None,
    *,
    keypoints: Features | ArrayLike | None = None,
    layers: int = 3,
    contrast_threshold: float = 0.04,
    edge_threshold: float = 10.0,
    sigma: float = 1.6,
    root: bool = False,
    white_level: float | None = None,
    keep_unsettled: bool = True,
    device: DeviceLike = None,
    progress: Progress = None,
) -> Features:
    """Detects and describes SIFT features, ordered by scale and then position.

    Args:
        image: Gray or RGB, of uint8, uint16 or floats.
        max_features: Keep only this many, the strongest.
        mask: Drop features where this is 0, before `max_features` applies.
        keypoints: Describe these instead of detecting: `Features`, or N x 4 of x, y, size and angle.
        layers: Scales searched in each octave.
        contrast_threshold: The least contrast; lower finds more features.
        edge_threshold: The greatest ratio of curvatures; higher keeps more points on edges.
        sigma: The blur of each octave's first plane.
        root: Give RootSIFT descriptors.
        white_level: The value of white. The default is 255 for uint8, 65535 for uint16 and 1 for floats.
        keep_unsettled: Also keep extrema whose refinement does not settle on a pixel, which OpenCV drops.
    """
    chosen = resolve(device, device_of(image))
    settings = SiftSettings(
        max_features, mask, layers, contrast_threshold, edge_threshold, sigma, root, white_level, keep_unsettled
    )
    given = None if keypoints is None else _as_keypoints(keypoints)
    return Features._wrap(_lanner.sift(chosen, progress, as_image(image, "image"), given, settings), chosen)
