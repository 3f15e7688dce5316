"""Results to and from `.npz` files. The names of its arrays tell what a file holds."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from lanner import _lanner
from lanner._cascade import Detections
from lanner._errors import DecodeError, InvalidInputError
from lanner._features import Features
from lanner._find import Hit, arrays_of_hits, hits_from_arrays
from lanner._fundamental import Fundamental
from lanner._homography import Homography
from lanner._image_matching import ImageMatches
from lanner._lanner import DeviceArray
from lanner._matching import Matches
from lanner._results import Result
from lanner._template import Location

FORMAT_VERSION = 1
_NEIGHBORS = "offsets", "indices", "distances"
_READERS: dict[str, Callable[[Any], Any]] = {
    "descriptors": Features._from_arrays,
    "pairs": Matches._from_arrays,
    "matrix": Homography._from_arrays,
    "fundamental": Fundamental._from_arrays,
    "matches_pairs": ImageMatches._from_arrays,
    "corners": hits_from_arrays,
    "boxes": lambda arrays: Detections(*(arrays[name] for name in Detections._fields)),
    "score": lambda arrays: Location(*(arrays[name].item() for name in Location._fields)),
    "indices": lambda arrays: tuple(arrays[name] for name in (*_NEIGHBORS, "images") if name in arrays),
    "values": lambda arrays: arrays["values"],
}


def _arrays_of(result: Any) -> dict[str, Any]:
    match result:
        case Result():
            return dict(result._arrays())
        case Detections() | Location():
            return result._asdict()
        case np.ndarray() | DeviceArray():
            return {"values": result}
        case list() if all(isinstance(hit, Hit) for hit in result):
            return arrays_of_hits(result)
        case tuple() if len(result) in (2, 3) and all(isinstance(one, np.ndarray | DeviceArray) for one in result):
            return dict(zip(_NEIGHBORS[-len(result) :], result, strict=True))
    raise InvalidInputError(f"{type(result).__name__} is not the result of an operation")


def save(path: str | os.PathLike[str], result: object) -> None:
    """Writes the result of any operation as a `.npz` file, whole or not at all."""
    arrays = _arrays_of(result)

    def write(temporary: Path) -> None:
        with temporary.open("wb") as file:
            np.savez(file, format_version=np.uint32(FORMAT_VERSION), **arrays)

    _lanner.replace_file(path, write)


def load(path: str | os.PathLike[str]) -> Any:
    """Reads a result that `save`, or the command's `-o`, has written."""
    with Path(path).open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file) as archive:
                arrays = dict(archive)
        except Exception as error:  # Damage shows as an error of almost any type.
            raise DecodeError(f"cannot load {os.fspath(path)}: {error}") from error
    try:
        if (version := arrays["format_version"]) != FORMAT_VERSION:
            raise ValueError(f"its format is {version}, and this Lanner reads {FORMAT_VERSION}")
        if not (readers := [reader for name, reader in _READERS.items() if name in arrays]):
            raise ValueError("it holds no result")
        return readers[0](arrays)
    except KeyError as error:
        raise DecodeError(f"cannot load {os.fspath(path)}: it has no array {error}") from error
    except ValueError as error:
        raise DecodeError(f"cannot load {os.fspath(path)}: {error}") from error
