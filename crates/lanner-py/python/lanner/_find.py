import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lanner import _lanner
from lanner._arrays import Image, as_image, as_mask, as_numbers, imread
from lanner._devices import DeviceLike, Progress, device_of, resolve
from lanner._errors import InvalidInputError
from lanner._lanner import DeviceArray

Range: TypeAlias = float | tuple[float, float]
Picture: TypeAlias = ArrayLike | DeviceArray | os.PathLike[str]


@dataclass(frozen=True, slots=True)
class Hit:
    """An instance of a template."""

    x: float
    """The column of the template's centre in the image."""
    y: float
    """Its row."""
    angle: float
    """Degrees, clockwise on screen, within the range that was searched."""
    scale: float
    """The instance's size over the template's."""
    score: float
    """The normed correlation with the image's pixels, at most 1."""
    corners: NDArray[np.float64] = field(repr=False, compare=False)
    """4 x 2, of the template's outer edge: top left, top right, bottom right and bottom left."""


_NUMBERS = "x", "y", "angle", "scale", "score"


def arrays_of_hits(hits: list[Hit]) -> dict[str, NDArray[np.float64]]:
    arrays = {name: np.array([getattr(hit, name) for hit in hits], np.float64) for name in (*_NUMBERS, "corners")}
    return arrays | {"corners": arrays["corners"].reshape(-1, 4, 2)}


def hits_from_arrays(arrays: Mapping[str, NDArray[np.float64]]) -> list[Hit]:
    return _hits_of(np.column_stack([*(arrays[name] for name in _NUMBERS), arrays["corners"].reshape(-1, 8)]))


def _as_range(ends: Range, name: str) -> tuple[float, float]:
    array = np.asarray(ends)
    if array.shape not in ((), (2,)) or array.dtype.kind not in "iuf":
        raise InvalidInputError(f"{name} is {ends!r}, but must be the least and the greatest, or one number")
    return float(array.flat[0]), float(array.flat[-1])


def _as_search(
    angles: Range, scales: Range, mask: ArrayLike | DeviceArray | None
) -> tuple[tuple[float, float], tuple[float, float], Image | DeviceArray | None]:
    return _as_range(angles, "angles"), _as_range(scales, "scales"), None if mask is None else as_mask(mask)


def _as_pixels(picture: Picture, name: str) -> Image | DeviceArray:
    if isinstance(picture, str | os.PathLike):
        return imread(picture, alpha=name == "template")
    return as_image(as_numbers(picture), name)


def _hits_of(rows: NDArray[np.float64]) -> list[Hit]:
    return list(map(Hit, *rows[:, :5].T.tolist(), rows[:, 5:].reshape(-1, 4, 2)))


class Finder:
    """A template that is prepared once, for any number of images, devices and threads.

    Args:
        template: Gray or RGB pixels, or the path of a picture. Alpha, as a last channel or in the file, is its mask.
        min_score: The least score of a hit, from 0 to 1.
        max_hits: Gives only so many, the best.
        angles: The least and the greatest angle, in degrees clockwise on screen. `(-180, 180)` is all.
        scales: The least and the greatest scale.
        mask: Of the template's size. Pixels where it is 0 are left out.
        max_overlap: A hit is dropped if it shares more than this of its area, or of a smaller one's, with a better hit.
    """

    def __init__(
        self,
        template: Picture,
        min_score: float = 0.8,
        max_hits: int | None = None,
        angles: Range = (0, 0),
        scales: Range = (1, 1),
        mask: ArrayLike | DeviceArray | None = None,
        *,
        max_overlap: float = 0.5,
    ) -> None:
        pixels, search = _as_pixels(template, "template"), _as_search(angles, scales, mask)
        self._native = _lanner.Finder(pixels, (min_score, max_hits, max_overlap, *search))
        self._device, self._size, self._ranges = device_of(template), pixels.shape[1::-1], search[0] + search[1]

    def find(self, image: Picture, *, device: DeviceLike = None, progress: Progress = None) -> list[Hit]:
        """The instances in a gray or RGB image, best first."""
        return find_many(image, [self], device=device, progress=progress)[0]

    def __repr__(self) -> str:
        text = "<Finder: {}x{}, angles {:g} to {:g}, scales {:g} to {:g}>"
        return text.format(*self._size, *self._ranges)


def find_many(
    image: Picture, finders: Iterable[Finder], *, device: DeviceLike = None, progress: Progress = None
) -> list[list[Hit]]:
    """What each finder finds. The image is copied and halved once for all."""
    finders = list(finders)
    if strays := [type(one).__name__ for one in finders if not isinstance(one, Finder)]:
        raise InvalidInputError(f"finders holds {strays[0]}, but must hold only lanner.Finder")
    chosen, natives = resolve(device, device_of(image, *finders)), [finder._native for finder in finders]
    return list(map(_hits_of, _lanner.find_many(chosen, progress, _as_pixels(image, "image"), natives)))


def find(
    image: Picture,
    template: Picture,
    min_score: float = 0.8,
    max_hits: int | None = None,
    angles: Range = (0, 0),
    scales: Range = (1, 1),
    mask: ArrayLike | DeviceArray | None = None,
    *,
    max_overlap: float = 0.5,
    device: DeviceLike = None,
    progress: Progress = None,
) -> list[Hit]:
    """The instances of a template that is used once, best first. `Finder` explains the arguments."""
    pictures = _as_pixels(image, "image"), _as_pixels(template, "template")
    options = min_score, max_hits, max_overlap, *_as_search(angles, scales, mask)
    return _hits_of(_lanner.find(resolve(device, device_of(*pictures)), progress, *pictures, options))
