"""Brings what callers pass to the few forms that the native code takes."""

import os
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from lanner import _lanner
from lanner._devices import card_of
from lanner._errors import InvalidInputError
from lanner._lanner import DeviceArray
from lanner._tensors import as_array, on_host, packed_copy

Image: TypeAlias = NDArray[np.uint8] | NDArray[np.uint16] | NDArray[np.float32]
Size: TypeAlias = int | tuple[int, int] | None


def packed(array: ArrayLike, dtype: DTypeLike) -> NDArray[Any]:
    """The array in C order, aligned and in this machine's byte order; copied only if it is not."""
    result = np.asarray(array, dtype, order="C")
    return result if result.flags.aligned else result.copy()


def as_image(image: ArrayLike | DeviceArray, name: str) -> Image | DeviceArray:
    array = as_array(image)
    if isinstance(array, DeviceArray):
        return array
    if array.ndim not in (2, 3):
        got = f"has shape {array.shape}" if array.ndim else f"is {type(image).__name__}"
        raise InvalidInputError(f"{name} {got}, but must be an array of height x width, or height x width x channels")
    if array.dtype.kind == "f":
        return packed(array, np.float32)
    if array.dtype.kind == "u" and array.itemsize <= 2:
        return packed(array, np.uint8 if array.itemsize == 1 else np.uint16)
    raise InvalidInputError(f"{name} holds {array.dtype}, but must hold uint8, uint16 or floats")


def as_upload(array: ArrayLike | DeviceArray) -> Image | DeviceArray:
    """A tensor is copied, since its owner may change it."""
    return as_image(array if card_of(array) is None else packed_copy(array), "array")


def as_images(images: Iterable[ArrayLike | DeviceArray]) -> list[Image | DeviceArray]:
    if len(shape := tuple(getattr(images, "shape", ()))) == 3 and shape[2] <= 4:
        raise InvalidInputError(f"images has shape {shape}, which is one colour image; put it in a list")
    return [as_image(image, "image") for image in images]


def as_numbers(values: ArrayLike | DeviceArray) -> NDArray[Any] | DeviceArray:
    """Booleans and integers of a type that images do not have, as in a plain list, become floats."""
    array = as_array(values)
    if isinstance(array, DeviceArray):
        return array
    return (
        array.astype(np.float32)
        if array.dtype.kind in "bi" or (array.dtype.kind == "u" and array.itemsize > 2)
        else array
    )


def as_mask(mask: ArrayLike | DeviceArray) -> Image | DeviceArray:
    array = as_array(mask)
    if array.dtype != np.uint8 and array.shape:
        array = np.asarray(array).astype(bool, copy=False).view(np.uint8)
    return as_image(array, "mask")


def is_flexible(array: NDArray[Any]) -> bool:
    """Whether its type does not say if it is meant as bytes or as floats."""
    return array.dtype.kind in "biu" and array.dtype != np.uint8


def as_descriptors(rows: ArrayLike, name: str, metric: str | None) -> NDArray[np.uint8] | NDArray[np.float32]:
    """Integers become bytes if they all fit. Booleans are bits for the Hamming metrics."""
    array = on_host(rows)
    if array.ndim != 2 or array.dtype.kind not in "biuf":
        got = f"{array.dtype} of shape {array.shape}" if array.ndim else type(rows).__name__
        raise InvalidInputError(f"{name} is {got}, but must be rows of numbers")
    if array.dtype == bool and "hamming" in str(metric).lower():
        array = np.packbits(array, axis=1)
    if array.dtype == np.uint8 or (is_flexible(array) and array.min(initial=0) >= 0 and array.max(initial=0) <= 255):
        return packed(array, np.uint8)
    # The search names any value that is too large.
    with np.errstate(over="ignore"):
        return packed(array, np.float32)


def as_points(points: ArrayLike, name: str) -> NDArray[np.float64]:
    """N x 2, from that shape or OpenCV's N x 1 x 2."""
    array = packed(on_host(points), np.float64)
    if array.size and array.shape[1:] not in ((2,), (1, 2)):
        raise InvalidInputError(f"{name} has shape {array.shape}, but must be N x 2")
    return array.reshape(-1, 2)


def as_size(size: Size, name: str) -> tuple[int, int] | None:
    if size is None:
        return None
    if np.shape(size) not in ((), (2,)) or np.asarray(size).dtype.kind not in "iu":
        raise InvalidInputError(f"{name} is {size}, but must be a side, or a width and a height, in whole pixels")
    width, height = np.broadcast_to(size, 2).tolist()
    return width, height


def imread(path: str | os.PathLike[str], color: bool = False, *, alpha: bool = False) -> Image:
    """Reads an image as gray, RGB or with `alpha` RGBA, at the file's depth and upright by its EXIF orientation."""
    return _lanner.imread(path, bool(color), bool(alpha))
