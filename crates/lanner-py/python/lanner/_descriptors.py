"""Brings the sides of a search to bytes or float32."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lanner import _lanner
from lanner._arrays import Image, as_descriptors, as_mask, is_flexible
from lanner._devices import DeviceLike, device_of, resolve
from lanner._errors import InvalidInputError
from lanner._features import Features
from lanner._lanner import Device, DeviceArray
from lanner._tensors import as_array

NativeSide: TypeAlias = Image | DeviceArray | _lanner.Features | _lanner.TrainSet


class TrainSet:
    """The descriptors of one image or many, joined, checked and put on a device once. Threads may share it.

    Args:
        images: An array of rows or `Features`, or a list of either.
    """

    def __init__(
        self,
        images: NDArray[Any] | DeviceArray | Features | Iterable[ArrayLike | DeviceArray | Features],
        *,
        device: DeviceLike = None,
    ) -> None:
        is_one = isinstance(images, DeviceArray | Features) or getattr(images, "ndim", 3) < 3
        listed: list[Any] = [images] if is_one else list(images)  # type: ignore[arg-type]
        self._device: Device = resolve(device, device_of(*listed))
        names = [f"image {index}" for index in range(len(listed))]
        self._native: _lanner.TrainSet = _lanner.TrainSet(self._device, as_sides(listed, names, None))
        self._starts = self._native.starts()

    def locate(self, indices: ArrayLike) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """For rows of the whole set, as `knn` gives them, their images and their rows in those. -1 stays -1."""
        rows = np.asarray(indices)
        if rows.size and (rows.dtype.kind not in "iu" or rows.min() < -1 or rows.max() >= len(self)):
            raise InvalidInputError(f"indices must be integers from -1 to {len(self) - 1}")
        images = np.searchsorted(self._starts, rows, side="right") - 1
        return np.asarray(images, np.int32), np.where(images < 0, -1, rows - self._starts[images]).astype(np.int32)

    def __len__(self) -> int:
        return len(self._native)

    def __repr__(self) -> str:
        return f"<TrainSet: {len(self)} rows in {len(self._starts)} images>"


Side: TypeAlias = ArrayLike | DeviceArray | Features | TrainSet


def as_sides(sides: Sequence[Side], names: Sequence[str], metric: str | None) -> list[NativeSide]:
    """Integers other than uint8, as in a plain list, follow the other sides: bytes if all can be, or else floats."""
    metric = metric or next((side.metric for side in sides if isinstance(side, Features)), None)
    natives: list[NativeSide] = []
    flexible = []
    for side, name in zip(sides, names, strict=True):
        if isinstance(side, Features | TrainSet):
            natives.append(side._native)
        elif isinstance(array := as_array(side), DeviceArray):
            natives.append(array)
        else:
            if is_flexible(array):
                flexible.append(len(natives))
            natives.append(as_descriptors(array if array.ndim else side, name, metric))
    if flexible and any(map(_lanner.holds_floats, natives)):
        for index in flexible:
            natives[index] = np.asarray(natives[index], np.float32)
    return natives


def search_arguments(
    sides: Sequence[Side], names: Sequence[str], metric: str | None, mask: ArrayLike | DeviceArray | None
) -> tuple[NativeSide, NativeSide, str | None, Image | DeviceArray | None]:
    query, train = as_sides(sides, names, metric)
    return query, train, metric, None if mask is None else as_mask(mask)
