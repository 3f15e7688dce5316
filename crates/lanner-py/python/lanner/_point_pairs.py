"""The input of the robust estimators."""

from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lanner import _lanner
from lanner._arrays import as_points
from lanner._devices import DeviceLike, resolve
from lanner._errors import InvalidInputError
from lanner._matching import Matches

Pairs: TypeAlias = _lanner.Matches | tuple[NDArray[np.float64], NDArray[np.float64]]


def point_pairs(
    src: Matches | ArrayLike, dst: ArrayLike | None, device: DeviceLike, fit_by_any: int
) -> tuple[_lanner.Device, Pairs]:
    """`fit_by_any` matches fit a model whatever they are, so they are no evidence of one."""
    if not isinstance(src, Matches) and dst is not None:
        return resolve(device), (as_points(src, "src"), as_points(dst, "dst"))
    if not isinstance(src, Matches) or dst is not None:
        raise InvalidInputError("pass src and dst points, or Matches alone with threshold by name")
    if src._native is not None:
        return resolve(device, src._device), src._native
    if len(np.unique(src.images)) > 1:
        raise InvalidInputError("these matches are into several images; pass the points of those into one")
    first, second = (as_points(points if len(points) > fit_by_any else [], "points") for points in src.points())
    return resolve(device, src._device), (first, second)
