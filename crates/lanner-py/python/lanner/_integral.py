from typing import Any

from numpy.typing import ArrayLike

from lanner import _lanner
from lanner._arrays import as_image
from lanner._devices import DeviceLike, Progress, device_of, resolve
from lanner._lanner import DeviceArray


def integral(
    image: ArrayLike | DeviceArray,
    kind: str = "sums",
    *,
    wrap: bool = False,
    device: DeviceLike = None,
    progress: Progress = None,
) -> Any:
    """The integral image of each channel, one row and one column larger: int64 for integers, float64 for floats.

    The result is a NumPy array, or a `DeviceArray` if the image is on a device.

    Args:
        image: Up to 4 channels of uint8, uint16 or floats.
        kind: `sums`, `squares`, or `tilted` for the sums at 45 degrees.
        wrap: Keep only the low 32 bits, as uint32. Wrapping arithmetic then still gives any box whose own sum fits.
    """
    pixels = as_image(image, "image")
    return _lanner.integral(resolve(device, device_of(pixels)), progress, pixels, kind, bool(wrap), False)
