from typing import Any

from numpy.typing import ArrayLike, NDArray

from lanner import _lanner
from lanner._descriptors import Side, search_arguments
from lanner._devices import DeviceLike, Progress, device_of, resolve
from lanner._lanner import Device, DeviceArray
from lanner._tensors import is_resident, upload_any


def _beside(query: Side, device: Device, *tables: NDArray[Any]) -> tuple[Any, ...]:
    return tuple(upload_any(device, table) for table in tables) if is_resident(query) else tables


def knn(
    query: Side,
    train: Side,
    k: int = 2,
    metric: str | None = None,
    *,
    mask: ArrayLike | DeviceArray | None = None,
    device: DeviceLike = None,
    progress: Progress = None,
) -> tuple[Any, ...]:
    """Finds each query's nearest train rows, exactly.

    Args:
        query: Rows of uint8 or of floats, or `Features`.
        train: Rows of the same length and type, `Features` or a `TrainSet`.
        metric: `l2`, `l1`, `hamming`, `hamming2` or `dot`. The default is that of the features, or else `l2`.
        mask: Queries x train rows. A query cannot have the rows where it is 0.

    Returns:
        Indices and distances, each N x k, nearest first. Ties go to the lowest index. A missing neighbour is -1 at
        infinity. With `dot` the distances are products, greatest first, and a missing one is minus infinity.
        They are int32 and float32, in NumPy arrays or, if the query is an array on a device, in a `DeviceArray` each.
    """
    arguments = search_arguments((query, train), ("query", "train"), metric, mask)
    chosen = resolve(device, device_of(train, query))
    indices, distances = _lanner.knn(chosen, progress, *arguments, k)
    return _beside(query, chosen, indices.reshape(-1, k), distances.reshape(-1, k))


def radius_search(
    query: Side,
    train: Side,
    radius: float,
    metric: str | None = None,
    *,
    mask: ArrayLike | DeviceArray | None = None,
    device: DeviceLike = None,
    progress: Progress = None,
) -> tuple[Any, ...]:
    """Finds every train row at most `radius` from a query, or with `dot` every product of at least that.

    The other arguments are those of `knn`.

    Returns:
        Offsets, indices and distances. Query `q` has the entries `offsets[q]:offsets[q + 1]`, nearest first.
    """
    arguments = search_arguments((query, train), ("query", "train"), metric, mask)
    chosen = resolve(device, device_of(train, query))
    return _beside(query, chosen, *_lanner.radius_search(chosen, progress, *arguments, radius))
