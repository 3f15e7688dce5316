from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from lanner import _lanner
from lanner._arrays import Image, Size, as_image, as_mask, as_numbers, as_size
from lanner._devices import DeviceLike, Progress, device_of, resolve
from lanner._lanner import DeviceArray
from lanner._tensors import as_array


class Location(NamedTuple):
    """Where a template fits best: the pixel of the image under its first, and the score there."""

    x: int
    y: int
    score: float


def _as_weights(mask: ArrayLike | DeviceArray) -> Image | DeviceArray:
    array = as_array(mask)
    return as_image(array, "mask") if array.dtype.kind == "f" else as_mask(array)


class Template:
    """A template that is checked, measured and put on a device once, for any number of images and threads.

    Args:
        template: Up to 4 channels of uint8, uint16 or floats. Images must have the same.
        method: `sqdiff`, `ccorr` or `ccoeff`, with or without `_normed`, as in OpenCV.
        mask: Of the template's size. Floats are weights; any other type leaves out the pixels where it is 0.
        algorithm: `auto`, `direct` or `fft`.
        tile: The width and height of the FFT's tiles, in place of the planner's.
    """

    def __init__(
        self,
        template: ArrayLike | DeviceArray,
        method: str = "ccoeff_normed",
        mask: ArrayLike | DeviceArray | None = None,
        *,
        algorithm: str = "auto",
        tile: Size = None,
    ) -> None:
        pixels, weights = as_image(as_numbers(template), "template"), None if mask is None else _as_weights(mask)
        self._native = _lanner.Template(pixels, method, weights, (algorithm, as_size(tile, "tile")))
        self._device, self._name = device_of(template), f"{pixels.shape[1]}x{pixels.shape[0]}, {method}"

    def scores(self, image: ArrayLike | DeviceArray, *, device: DeviceLike = None, progress: Progress = None) -> Any:
        """A float32 score for each place where the template lies inside the image.

        The result is a NumPy array, or a `DeviceArray` if the image is on a device.
        """
        return self._native.scores(
            resolve(device, device_of(image, self)), progress, as_image(as_numbers(image), "image")
        )

    def best(self, image: ArrayLike | DeviceArray, *, device: DeviceLike = None, progress: Progress = None) -> Location:
        """The best of the scores, which are never all stored. Ties go to the first in row order."""
        chosen = resolve(device, device_of(image, self))
        return Location(*self._native.best(chosen, progress, as_image(as_numbers(image), "image")))

    def __repr__(self) -> str:
        return f"<Template: {self._name}>"


def match_template(
    image: ArrayLike | DeviceArray,
    template: ArrayLike | DeviceArray,
    method: str = "ccoeff_normed",
    mask: ArrayLike | DeviceArray | None = None,
    *,
    algorithm: str = "auto",
    tile: Size = None,
    device: DeviceLike = None,
    progress: Progress = None,
) -> Any:
    """The `scores` of a `Template` that is used once."""
    return Template(template, method, mask, algorithm=algorithm, tile=tile).scores(
        image, device=device, progress=progress
    )
