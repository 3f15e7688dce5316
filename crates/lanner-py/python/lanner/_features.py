from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lanner import _lanner
from lanner._arrays import as_descriptors, as_points, packed
from lanner._devices import DeviceLike, resolve
from lanner._errors import InvalidInputError
from lanner._lanner import Device, DeviceArray
from lanner._results import Arrays, Result
from lanner._tensors import on_host, upload_any


class Features(Result):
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
        columns = {"sizes": on_host(sizes), "angles": on_host(angles), "responses": on_host(responses)}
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

    @cached_property
    def laplacians(self) -> NDArray[np.int8] | None:
        """For features that SURF has detected: 1 for a dark blob, and -1 for a light one."""
        return self._native.laplacians()

    @property
    def metric(self) -> str:
        """How the descriptors are compared, unless a call says otherwise."""
        return self._native.metric()

    def __len__(self) -> int:
        return len(self._native)

    def __getitem__(self, index: slice | ArrayLike) -> Features:
        rows = np.atleast_1d(np.arange(len(self))[index])  # type: ignore[index]
        columns = self.points[rows], self.sizes[rows], self.angles[rows], self.responses[rows], self.descriptors[rows]
        subset = Features(*columns, self.metric)
        subset.laplacians = None if self.laplacians is None else self.laplacians[rows]
        return subset

    def _columns(self) -> dict[str, NDArray[Any]]:
        columns = {"points": self.points, "sizes": self.sizes, "angles": self.angles, "responses": self.responses}
        return columns if self.laplacians is None else {**columns, "laplacians": self.laplacians}

    def _arrays(self) -> Arrays:
        metric = np.frombuffer(self.metric.encode(), np.uint8)
        return {**self._columns(), "descriptors": self.descriptors, "metric": metric}

    @classmethod
    def _from_arrays(cls, arrays: Arrays) -> Features:
        points, sizes, angles, responses = (arrays[name] for name in ("points", "sizes", "angles", "responses"))
        features = cls(points, sizes, angles, responses, arrays["descriptors"], arrays["metric"].tobytes().decode())
        features.laplacians = arrays.get("laplacians")
        return features

    def to_device(self, device: DeviceLike = None) -> dict[str, DeviceArray]:
        """Its arrays by name, for `from_dlpack`. Descriptors that are on the device are not copied."""
        chosen = resolve(device, self._device)
        columns = {name: upload_any(chosen, column) for name, column in self._columns().items()}
        return {**columns, "descriptors": self._native.descriptors_on(chosen)}

    def __repr__(self) -> str:
        return f"<Features: {len(self)} of {self._native.row_type()}, by {self.metric}>"
