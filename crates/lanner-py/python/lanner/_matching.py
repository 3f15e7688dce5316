from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lanner import _lanner
from lanner._arrays import as_descriptors
from lanner._devices import DeviceLike, Progress, resolve
from lanner._errors import InvalidInputError
from lanner._features import Features
from lanner._lanner import Device, DeviceArray


def knn(
    query: ArrayLike | DeviceArray,
    train: ArrayLike | DeviceArray,
    k: int = 2,
    metric: str = "l2",
    *,
    device: DeviceLike = None,
    progress: Progress = None,
) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """Finds each query's nearest train rows, exactly. Rows are up to 128 integers from 0 to 255, and `k` is 1 or 2.

    Returns:
        Indices and distances, each N x k, nearest first. Ties go to the lowest index. A missing neighbour is -1 at
        infinity.
    """
    home = next((rows.device for rows in (train, query) if isinstance(rows, DeviceArray)), None)
    indices, distances = _lanner.knn(
        resolve(device, home), progress, as_descriptors(query, "query"), as_descriptors(train, "train"), k, metric
    )
    return indices.reshape(-1, k), distances.reshape(-1, k)


class Matches:
    """The result of `match`, in the order of the first set. Made on a GPU, it stays there until it is read."""

    def __init__(self, native: _lanner.Matches, device: Device) -> None:
        self._native, self._device = native, device

    @cached_property
    def pairs(self) -> NDArray[np.int32]:
        """N x 2: a feature's index in the first set, and its partner's in the second."""
        return self._native.pairs().reshape(-1, 2)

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
    a: Features,
    b: Features,
    ratio: float | None = 0.8,
    cross_check: bool = False,
    *,
    device: DeviceLike = None,
    progress: Progress = None,
) -> Matches:
    """Matches each feature of `a` to its nearest in `b`, and keeps those that pass the tests.

    Args:
        ratio: Keep a match if its distance is less than this times the second neighbour's. `None` turns that off.
        cross_check: Keep a match only if each of its features is the other's nearest.
    """
    for name, features in (("a", a), ("b", b)):
        if not isinstance(features, Features):
            raise InvalidInputError(f"{name} is {type(features).__name__}, not Features; `knn` takes bare descriptors")
    chosen = resolve(device, a._device or b._device)
    return Matches(_lanner.match_features(chosen, progress, a._native, b._native, ratio, bool(cross_check)), chosen)
