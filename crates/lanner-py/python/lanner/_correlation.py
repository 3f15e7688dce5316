from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from lanner import _lanner
from lanner._arrays import as_image, as_numbers
from lanner._devices import DeviceLike, Progress, device_of, resolve
from lanner._errors import InvalidInputError
from lanner._lanner import DeviceArray

Tile: TypeAlias = int | tuple[int, int] | None


def as_choice(algorithm: str, tile: Tile) -> tuple[str, tuple[int, int] | None]:
    if tile is None:
        return algorithm, None
    if np.shape(tile) not in ((), (2,)):
        raise InvalidInputError(f"tile is {tile}, but must be a side, or a width and a height")
    width, height = np.broadcast_to(tile, 2).tolist()
    return algorithm, (width, height)


def apply_kernel(
    image: ArrayLike | DeviceArray,
    kernel: ArrayLike | DeviceArray,
    mode: str,
    algorithm: str,
    tile: Tile,
    device: DeviceLike,
    progress: Progress,
    *,
    turned: bool,
) -> Any:
    inputs = as_image(as_numbers(image), "image"), as_image(as_numbers(kernel), "kernel")
    return _lanner.correlate(
        resolve(device, device_of(*inputs)), progress, *inputs, mode, as_choice(algorithm, tile), turned
    )


def correlate(
    image: ArrayLike | DeviceArray,
    kernel: ArrayLike | DeviceArray,
    mode: str = "valid",
    *,
    algorithm: str = "auto",
    tile: Tile = None,
    device: DeviceLike = None,
    progress: Progress = None,
) -> Any:
    """At each position, the sum of the products of the kernel and the pixels under it, as float32.

    The result is a NumPy array, or a `DeviceArray` if the image is one.

    Args:
        image: Up to 4 channels of numbers, each of which is filtered by itself.
        kernel: Rows of numbers.
        mode: `valid`, `same` or `full`, as in SciPy.
        algorithm: `auto`, `direct` or `fft`.
        tile: The width and height of the FFT's tiles, in place of the planner's.
    """
    return apply_kernel(image, kernel, mode, algorithm, tile, device, progress, turned=False)


def convolve(
    image: ArrayLike | DeviceArray,
    kernel: ArrayLike | DeviceArray,
    mode: str = "valid",
    *,
    algorithm: str = "auto",
    tile: Tile = None,
    device: DeviceLike = None,
    progress: Progress = None,
) -> Any:
    """As `correlate`, with the kernel turned by 180 degrees."""
    return apply_kernel(image, kernel, mode, algorithm, tile, device, progress, turned=True)
