from typing import Any

from numpy.typing import ArrayLike

from lanner import _lanner
from lanner._arrays import Size, as_image, as_numbers, as_size
from lanner._devices import DeviceLike, Progress, device_of, resolve
from lanner._lanner import DeviceArray


def apply_kernel(
    image: ArrayLike | DeviceArray,
    kernel: ArrayLike | DeviceArray,
    mode: str,
    algorithm: str,
    tile: Size,
    device: DeviceLike,
    progress: Progress,
    *,
    turned: bool,
) -> Any:
    inputs = as_image(as_numbers(image), "image"), as_image(as_numbers(kernel), "kernel")
    return _lanner.correlate(
        resolve(device, device_of(*inputs)), progress, *inputs, mode, (algorithm, as_size(tile, "tile")), turned
    )


def correlate(
    image: ArrayLike | DeviceArray,
    kernel: ArrayLike | DeviceArray,
    mode: str = "valid",
    *,
    algorithm: str = "auto",
    tile: Size = None,
    device: DeviceLike = None,
    progress: Progress = None,
) -> Any:
    """At each position, the sum of the products of the kernel and the pixels under it, as float32.

    The result is a NumPy array, or a `DeviceArray` if the image is on a device.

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
    tile: Size = None,
    device: DeviceLike = None,
    progress: Progress = None,
) -> Any:
    """As `correlate`, with the kernel turned by 180 degrees."""
    return apply_kernel(image, kernel, mode, algorithm, tile, device, progress, turned=True)
