from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from lanner import _lanner
from lanner._devices import Progress
from lanner._errors import InvalidInputError
from lanner._lanner import Device

Path: TypeAlias = str | os.PathLike[str]


class Job(NamedTuple):
    folder: Path
    database: Path
    window: int | None
    pairs: Path | None
    max_features: int
    max_size: int
    ratio: float
    threshold: float
    single_camera: bool


@dataclass(frozen=True)
class Collected:
    """What a database holds after a run, and how much of that is new."""

    photos: int
    new_photos: int
    pairs: int
    """Pairs that have been tried."""
    new_pairs: int
    verified_pairs: int
    """Pairs that show the same scene."""
    skipped: dict[str, str]
    """Files that could not be read, each with the reason. The next run tries them again."""


def collect(
    folder: Path,
    colmap: Path,
    *,
    window: int | None = None,
    pairs: Path | None = None,
    max_features: int = 14_000,
    max_size: int = 3200,
    ratio: float = 0.8,
    threshold: float = 4.0,
    single_camera: bool = False,
    device: Device | str | Sequence[Device | str] | None = None,
    memory_limit: int | str | None = None,
    threads: int | None = None,
    ray: bool | str = False,
    progress: Progress = None,
) -> Collected:
    """Describes, matches and verifies the photos in a folder, as far as the database does not have them yet.

    A file that cannot be read is skipped, with a warning.

    Args:
        folder: The photos, in it and below it.
        colmap: The database to make, or to go on with.
        window: Match each photo only with this many that follow it by name.
        pairs: Match only the pairs in this text file, which has two names on each line.
        max_features: The most features of a photo.
        max_size: A photo with a longer side is shrunk to this before its features are found.
        ratio: Of the ratio test, which holds in both directions.
        threshold: The largest error of a verified match, in pixels.
        single_camera: All photos of one size are from one camera, whatever their EXIF data say.
        device: One or several. The default, `auto`, is all GPUs, as are `cuda` and `wgpu` for their back ends.
        memory_limit: For each device that is given by name.
        threads: The CPU threads to use, if the devices are given by name.
        ray: The address of a Ray cluster to run on, or `True` for the one that `ray.init` has found or finds.
    """
    if window is not None and pairs is not None:
        raise InvalidInputError("pass a window or a list of pairs, not both")
    job = Job(folder, colmap, window, pairs, max_features, max_size, ratio, threshold, single_camera)
    devices = ["auto"] if device is None else [device] if isinstance(device, (Device, str)) else list(device)
    opened, named = (
        [one for one in devices if isinstance(one, Device)],
        [one for one in devices if not isinstance(one, Device)],
    )
    if opened and (memory_limit, threads) != (None, None):
        raise InvalidInputError("a Device has its own memory_limit and threads; set them there, or pass its name")
    if not ray:
        counts = _lanner.collect(job, opened, named, memory_limit, threads, progress)
    elif opened or named not in (["auto"], ["cpu"], ["cuda"], ["wgpu"]):
        raise InvalidInputError("Ray chooses the cards, so device must be 'auto', 'cpu', 'cuda' or 'wgpu'")
    else:
        from lanner._cluster import Worker, collect_on_ray

        counts = collect_on_ray(job, None if ray is True else ray, Worker(named[0], memory_limit, threads), progress)
    for name, reason in counts[5]:
        warnings.warn(f"skipped {name}: {reason}", stacklevel=2)
    return Collected(*counts[:5], dict(counts[5]))
