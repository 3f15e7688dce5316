from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lanner import _lanner
from lanner._descriptors import Side, TrainSet, search_arguments
from lanner._devices import DeviceLike, Progress, device_of, resolve
from lanner._errors import InvalidInputError
from lanner._lanner import Device, DeviceArray
from lanner._results import Arrays, Result


class Matches(Result):
    """The result of `match`, in the order of the first set. Made on a GPU, it stays there until it is read."""

    _native: _lanner.Matches | None = None
    _device: Device | None = None
    _stored: dict[str, NDArray[Any]]

    @classmethod
    def _wrap(cls, native: _lanner.Matches, device: Device) -> Matches:
        matches = cls()
        matches._native, matches._device, matches._stored = native, device, {}
        return matches

    @classmethod
    def _from_arrays(cls, arrays: Arrays) -> Matches:
        matches = cls()
        names = "pairs", "distances", "images", *("points",) * ("points" in arrays)
        matches._stored = {name: arrays[name] for name in names}
        return matches

    def _array(self, name: str) -> NDArray[Any]:
        if name not in self._stored:
            if self._native is None:
                raise InvalidInputError("these matches are of bare descriptors, which have no points")
            self._stored[name] = getattr(self._native, name)()
        return self._stored[name]

    def _arrays(self) -> Arrays:
        arrays = {"pairs": self.pairs, "distances": self.distances, "images": self.images}
        has_points = "points" in self._stored if self._native is None else self._native.has_points()
        return {**arrays, "points": self._array("points")} if has_points else arrays

    @property
    def pairs(self) -> NDArray[np.int32]:
        """N x 2: a feature's index in the first set, and its partner's in the second or in a `TrainSet`'s image."""
        return self._array("pairs").reshape(-1, 2)

    @property
    def images(self) -> NDArray[np.int32]:
        """Each partner's image in a `TrainSet`, or else 0."""
        return self._array("images")

    @property
    def distances(self) -> NDArray[np.float32]:
        """The distance between the two descriptors of each match."""
        return self._array("distances")

    def points(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The matched points in the first image and in the second, each N x 2."""
        both = self._array("points")
        return both[:, 0].copy(), both[:, 1].copy()

    def __len__(self) -> int:
        return len(self.distances if self._native is None else self._native)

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
    return Matches._wrap(_lanner.match_features(chosen, progress, *arguments, ratio, bool(cross_check)), chosen)
