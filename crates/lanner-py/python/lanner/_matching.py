from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lanner import _lanner
from lanner._descriptors import Side, TrainSet, search_arguments
from lanner._devices import DeviceLike, Progress, device_of, resolve
from lanner._lanner import Device, DeviceArray


class Matches:
    """The result of `match`, in the order of the first set. Made on a GPU, it stays there until it is read."""

    def __init__(self, native: _lanner.Matches, device: Device) -> None:
        self._native, self._device = native, device

    @cached_property
    def pairs(self) -> NDArray[np.int32]:
        """N x 2: a feature's index in the first set, and its partner's in the second or in a `TrainSet`'s image."""
        return self._native.pairs().reshape(-1, 2)

    @cached_property
    def images(self) -> NDArray[np.int32]:
        """Each partner's image in a `TrainSet`, or else 0."""
        return self._native.images()

    @cached_property
    def distances(self) -> NDArray[np.float32]:
        """The distance between the two descriptors of each match."""
        return self._native.distances()

    def points(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The matched points in the first image and in the second, each N x 2."""
        both = self._native.points()
        return both[:, 0].copy(), both[:, 1].copy()

    def __len__(self) -> int:
        return len(self._native)

    def __repr__(self) -> str:
        return f"<Matches: {len(self)}>"


def match(
    a: Side,
    b: Side,
    ratio: float | None = 0.8,
    cross_check: bool = False,
    *,
    metric: str | None = None,
    mask: ArrayLike | DeviceArray | None = None,
    device: DeviceLike = None,
    progress: Progress = None,
) -> Matches:
    """Matches each feature of `a` to its nearest in `b`, and keeps those that pass the tests.

    Args:
        a: `Features`, or bare rows.
        b: The same, or a `TrainSet`.
        ratio: Keep a match if its distance is less than this times the second neighbour's. `None` turns that off.
        cross_check: Keep a match only if each of its features is the other's nearest.
        metric: As in `knn`.
        mask: As in `knn`. It holds in both directions of the cross-check.
    """
    chosen = resolve(device, device_of(b, a) if isinstance(b, TrainSet) else device_of(a, b))
    arguments = search_arguments((a, b), ("a", "b"), metric, mask)
    return Matches(_lanner.match_features(chosen, progress, *arguments, ratio, bool(cross_check)), chosen)
