"""What results that are made of arrays have in common."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, TypeAlias, TypeVar

from numpy.typing import NDArray

from lanner._devices import DeviceLike, device_of, resolve
from lanner._errors import DecodeError
from lanner._lanner import DeviceArray
from lanner._tensors import upload_any

Arrays: TypeAlias = Mapping[str, NDArray[Any]]
Kind = TypeVar("Kind", bound="Result")


class Result(ABC):
    @abstractmethod
    def _arrays(self) -> Arrays:
        """All that it holds, as it is saved and pickled."""

    @classmethod
    @abstractmethod
    def _from_arrays(cls: type[Kind], arrays: Arrays) -> Kind: ...

    def __reduce__(self) -> tuple[Any, ...]:
        return self._from_arrays, (self._arrays(),)

    def to_device(self, device: DeviceLike = None) -> dict[str, DeviceArray]:
        """Its arrays by name, for `from_dlpack`. The default device is the one that made it."""
        chosen = resolve(device, device_of(self))
        return {name: upload_any(chosen, array) for name, array in self._arrays().items()}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a `.npz` file, whole or not at all."""
        from lanner._archives import save

        save(path, self)

    @classmethod
    def load(cls: type[Kind], path: str | os.PathLike[str]) -> Kind:
        """Reads what `save` has written."""
        from lanner._archives import load

        if not isinstance(result := load(path), cls):
            raise DecodeError(f"{os.fspath(path)} holds {type(result).__name__}, not {cls.__name__}")
        return result


def nested(prefix: str, arrays: Arrays) -> dict[str, NDArray[Any]]:
    return {f"{prefix}_{name}": array for name, array in arrays.items()}


def part_of(arrays: Arrays, prefix: str) -> Arrays:
    return {name.removeprefix(f"{prefix}_"): array for name, array in arrays.items() if name.startswith(f"{prefix}_")}
