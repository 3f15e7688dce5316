from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from lanner import _lanner
from lanner._arrays import as_image
from lanner._devices import DeviceLike, Progress, device_of, resolve
from lanner._features import Features
from lanner._homography import Homography, as_homography
from lanner._lanner import DeviceArray
from lanner._matching import Matches
from lanner._results import Arrays, Result, nested, part_of
from lanner._settings import settings_of


@dataclass(frozen=True, eq=False)
class ImageMatches(Result):
    """The result of `match_images`."""

    features: tuple[Features, Features]
    matches: Matches
    homography: Homography | None
    """From the first image to the second, unless no model has more support than chance would give."""

    def _arrays(self) -> Arrays:
        arrays = nested("homography", self.homography._arrays()) if self.homography else {}
        for name, part in [("a", self.features[0]), ("b", self.features[1]), ("matches", self.matches)]:
            arrays |= nested(name, part._arrays())
        return arrays

    @classmethod
    def _from_arrays(cls, arrays: Arrays) -> ImageMatches:
        a, b = (Features._from_arrays(part_of(arrays, name)) for name in "ab")
        model, matches = part_of(arrays, "homography"), Matches._from_arrays(part_of(arrays, "matches"))
        return cls((a, b), matches, Homography._from_arrays(model) if model else None)


def match_images(
    a: ArrayLike | DeviceArray,
    b: ArrayLike | DeviceArray,
    ratio: float | None = 0.8,
    cross_check: bool = False,
    threshold: float = 3.0,
    *,
    features: str = "sift",
    mask_a: ArrayLike | DeviceArray | None = None,
    mask_b: ArrayLike | DeviceArray | None = None,
    confidence: float = 0.995,
    max_iterations: int = 250_000,
    seed: int = 0,
    device: DeviceLike = None,
    progress: Progress = None,
    **options: Any,
) -> ImageMatches:
    """Gives what the detector named by `features`, `match` and `find_homography` give in turn, with their options.

    With SIFT, a GPU works on both images at once, and returns nothing to the host before the homography.
    """
    chosen = resolve(device, device_of(a, b))
    images = [
        (as_image(image, name), settings_of(features, mask=mask, **options))
        for image, name, mask in [(a, "a", mask_a), (b, "b", mask_b)]
    ]
    settings = threshold, confidence, max_iterations, seed
    first, second, matches, found = _lanner.match_images(chosen, progress, images, ratio, bool(cross_check), settings)
    both = Features._wrap(first, chosen), Features._wrap(second, chosen)
    return ImageMatches(both, Matches._wrap(matches, chosen), as_homography(found))
