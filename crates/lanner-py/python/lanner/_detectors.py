from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lanner import _lanner
from lanner._arrays import as_image, as_images
from lanner._devices import DeviceLike, Progress, device_of, resolve
from lanner._errors import InvalidInputError
from lanner._features import Features
from lanner._lanner import DeviceArray
from lanner._settings import OrbSettings, Settings, SiftSettings, SurfSettings, settings_of
from lanner._tensors import on_host


def _as_keypoints(keypoints: Features | ArrayLike) -> NDArray[np.float32]:
    if isinstance(keypoints, Features):
        return keypoints._keypoints
    rows = on_host(keypoints).astype(np.float32)
    if rows.size and rows.shape[1:] != (4,):
        raise InvalidInputError(f"keypoints has shape {rows.shape}, but must be N x 4 of x, y, size and angle")
    return np.column_stack([rows.reshape(-1, 4), np.zeros(rows.size // 4, np.float32)]).copy()


def _detect(
    image: ArrayLike | DeviceArray,
    keypoints: Features | ArrayLike | None,
    settings: Settings,
    device: DeviceLike,
    progress: Progress,
) -> Features:
    chosen, given = resolve(device, device_of(image)), None if keypoints is None else _as_keypoints(keypoints)
    return Features._wrap(_lanner.detect_features(chosen, progress, as_image(image, "image"), given, settings), chosen)


def sift(
    image: ArrayLike | DeviceArray,
    max_features: int | None = None,
    mask: ArrayLike | DeviceArray | None = None,
    *,
    spread: bool = False,
    keypoints: Features | ArrayLike | None = None,
    layers: int = SiftSettings.layers,
    contrast_threshold: float = SiftSettings.contrast_threshold,
    edge_threshold: float = SiftSettings.edge_threshold,
    sigma: float = SiftSettings.sigma,
    root: bool = SiftSettings.root,
    white_level: float | None = None,
    keep_unsettled: bool = SiftSettings.keep_unsettled,
    device: DeviceLike = None,
    progress: Progress = None,
) -> Features:
    """Detects and describes SIFT features, ordered by scale and then position.

    Args:
        image: Gray or RGB, of uint8, uint16 or floats.
        max_features: Keep only this many, the strongest.
        mask: Drop features where this is 0, before `max_features` applies.
        spread: Choose the `max_features` evenly over the image.
        keypoints: Describe these instead of detecting: `Features`, or N x 4 of x, y, size and angle.
        layers: Scales searched in each octave.
        contrast_threshold: The least contrast; lower finds more features.
        edge_threshold: The greatest ratio of curvatures; higher keeps more points on edges.
        sigma: The blur of each octave's first plane.
        root: Give RootSIFT descriptors.
        white_level: The value of white. The default is 255 for uint8, 65535 for uint16 and 1 for floats.
        keep_unsettled: Also keep extrema whose refinement does not settle on a pixel, which OpenCV drops.
    """
    own = layers, contrast_threshold, edge_threshold, sigma, root, keep_unsettled
    return _detect(image, keypoints, SiftSettings(max_features, mask, spread, white_level, *own), device, progress)


def orb(
    image: ArrayLike | DeviceArray,
    max_features: int | None = OrbSettings.max_features,
    mask: ArrayLike | DeviceArray | None = None,
    *,
    spread: bool = False,
    keypoints: Features | ArrayLike | None = None,
    scale_factor: float = OrbSettings.scale_factor,
    levels: int = OrbSettings.levels,
    edge_threshold: int = OrbSettings.edge_threshold,
    first_level: int = OrbSettings.first_level,
    wta_k: int = OrbSettings.wta_k,
    score: str = OrbSettings.score,
    patch_size: int = OrbSettings.patch_size,
    fast_threshold: int = OrbSettings.fast_threshold,
    white_level: float | None = None,
    device: DeviceLike = None,
    progress: Progress = None,
) -> Features:
    """Detects and describes ORB features, ordered by level and then position. Other arguments are as for `sift`.

    Args:
        max_features: The most features, which the levels share.
        scale_factor: The ratio of one level's size to the next.
        levels: Of the pyramid.
        edge_threshold: The border of a level that has no features.
        first_level: The level that is the image itself; earlier ones are enlarged.
        wta_k: Pixels in each comparison. With 3 or 4 the metric is `hamming2`.
        score: What ranks the corners: `harris` or `fast`.
        patch_size: The side of the pattern.
        fast_threshold: By how many grey levels a corner must differ from its arc.
    """
    own = scale_factor, levels, edge_threshold, first_level, wta_k, score, patch_size, fast_threshold
    return _detect(image, keypoints, OrbSettings(max_features, mask, spread, white_level, *own), device, progress)


def surf(
    image: ArrayLike | DeviceArray,
    hessian_threshold: float = SurfSettings.hessian_threshold,
    max_features: int | None = None,
    mask: ArrayLike | DeviceArray | None = None,
    *,
    spread: bool = False,
    keypoints: Features | ArrayLike | None = None,
    octaves: int = SurfSettings.octaves,
    layers: int = SurfSettings.layers,
    extended: bool = False,
    upright: bool = False,
    white_level: float | None = None,
    device: DeviceLike = None,
    progress: Progress = None,
) -> Features:
    """Detects and describes SURF features, ordered by scale and then position. Other arguments are as for `sift`.

    A build without the Cargo feature `surf` raises an error that says how to get one with it.

    Args:
        hessian_threshold: The least determinant; lower finds more features.
        octaves: Each doubles the filters' size.
        layers: Sizes searched in each octave.
        extended: Give 128 values in place of 64.
        upright: Find no angles: all are 270.
    """
    own = hessian_threshold, octaves, layers, extended, upright
    return _detect(image, keypoints, SurfSettings(max_features, mask, spread, white_level, *own), device, progress)


def batch_features(
    images: Iterable[ArrayLike | DeviceArray],
    features: str = "sift",
    *,
    device: DeviceLike = None,
    progress: Progress = None,
    **options: Any,
) -> list[Features]:
    """What `sift`, `orb` or `surf` gives for each image with these options, working on several at once."""
    frames = as_images(images)
    chosen = resolve(device, device_of(*frames))
    found = _lanner.batch_features(chosen, progress, frames, settings_of(features, **options))
    return [Features._wrap(native, chosen) for native in found]
