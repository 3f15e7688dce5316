import os
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, final

import numpy as np
from numpy.typing import ArrayLike, NDArray
from typing_extensions import Self

from lanner._settings import Settings

_Image: TypeAlias = NDArray[np.uint8] | NDArray[np.uint16] | NDArray[np.float32]
_Input: TypeAlias = _Image | DeviceArray
_Side: TypeAlias = _Input | Features | TrainSet
_Progress: TypeAlias = Callable[[float], object] | None
_FindOptions: TypeAlias = tuple[float, int | None, float, tuple[float, float], tuple[float, float], _Input | None]
_Choice: TypeAlias = tuple[str, tuple[int, int] | None]
_Map: TypeAlias = NDArray[np.float32] | DeviceArray
_HomographySettings: TypeAlias = tuple[float, float, int, int]
_Homography: TypeAlias = tuple[NDArray[np.float64], NDArray[np.bool_]] | None

__all__ = [
    "Cascade",
    "Device",
    "DeviceArray",
    "DeviceInfo",
    "Features",
    "Matches",
    "Stats",
    "Template",
    "TrainSet",
    "batch_features",
    "correlate",
    "detect_features",
    "devices",
    "find_homography",
    "holds_floats",
    "imread",
    "integral",
    "knn",
    "match_features",
    "match_images",
    "radius_search",
    "run_command",
    "version",
]

version: str

@final
class Device:
    def __new__(cls, name: str = "auto", memory_limit: int | str | None = None, threads: int | None = None) -> Self: ...
    @property
    def name(self) -> str: ...
    @property
    def memory_limit(self) -> int: ...
    def stats(self) -> Stats: ...
    def upload(self, array: ArrayLike | DeviceArray) -> DeviceArray: ...

@final
class DeviceArray:
    @property
    def device(self) -> Device: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    def numpy(self) -> _Image: ...

@final
class DeviceInfo:
    @property
    def name(self) -> str: ...
    @property
    def description(self) -> str: ...
    @property
    def memory_bytes(self) -> int | None: ...
    @property
    def is_software(self) -> bool: ...
    @property
    def variants(self) -> list[str]: ...

@final
class Stats:
    @property
    def peak_bytes(self) -> int: ...
    @property
    def launches(self) -> int: ...
    @property
    def longest_launch_ms(self) -> float: ...
    @property
    def uploaded_bytes(self) -> int: ...
    @property
    def downloaded_bytes(self) -> int: ...

@final
class Features:
    def __new__(cls, keypoints: NDArray[np.float32], descriptors: _Input, metric: str) -> Self: ...
    def __len__(self) -> int: ...
    def keypoints(self) -> NDArray[np.float32]: ...
    def descriptors(self) -> NDArray[np.uint8] | NDArray[np.float32]: ...
    def laplacians(self) -> NDArray[np.int8] | None: ...
    def metric(self) -> str: ...

@final
class TrainSet:
    def __new__(cls, device: Device, images: Sequence[_Side]) -> Self: ...
    def __len__(self) -> int: ...
    def starts(self) -> NDArray[np.int32]: ...

@final
class Matches:
    def __len__(self) -> int: ...
    def pairs(self) -> NDArray[np.int32]: ...
    def distances(self) -> NDArray[np.float32]: ...
    def images(self) -> NDArray[np.int32]: ...
    def points(self) -> NDArray[np.float32]: ...

@final
class Cascade:
    def __new__(cls, source: str | os.PathLike[str]) -> Cascade: ...
    @property
    def window_size(self) -> tuple[int, int]: ...
    def detect(
        self,
        device: Device,
        progress: _Progress,
        images: Sequence[_Input],
        options: tuple[float, int, tuple[int, int] | None, tuple[int, int] | None, bool, float | None],
    ) -> list[tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.float64]]]: ...

@final
class Template:
    def __new__(cls, template: _Input, method: str, mask: _Input | None, choice: _Choice) -> Self: ...
    def scores(self, device: Device, progress: _Progress, image: _Input) -> _Map: ...
    def best(self, device: Device, progress: _Progress, image: _Input) -> tuple[int, int, float]: ...

@final
class Finder:
    def __new__(cls, template: _Input, options: _FindOptions) -> Self: ...

def find(
    device: Device, progress: _Progress, image: _Input, template: _Input, options: _FindOptions
) -> NDArray[np.float64]: ...
def find_many(
    device: Device, progress: _Progress, image: _Input, finders: Sequence[Finder]
) -> list[NDArray[np.float64]]: ...
def correlate(
    device: Device, progress: _Progress, image: _Input, kernel: _Input, mode: str, choice: _Choice, flips: bool
) -> _Map: ...
def devices() -> list[DeviceInfo]: ...
def imread(path: str | os.PathLike[str], color: bool, alpha: bool) -> _Image: ...
def batch_features(
    device: Device, progress: _Progress, images: Sequence[_Input], settings: Settings
) -> list[Features]: ...
def detect_features(
    device: Device,
    progress: _Progress,
    image: _Input,
    keypoints: NDArray[np.float32] | None,
    settings: Settings,
) -> Features: ...
def integral(device: Device, progress: _Progress, image: _Input, kind: str, wrap: bool) -> NDArray[Any]: ...
def holds_floats(side: _Side) -> bool: ...
def knn(
    device: Device, progress: _Progress, query: _Side, train: _Side, metric: str | None, mask: _Input | None, k: int
) -> tuple[NDArray[np.int32], NDArray[np.float32]]: ...
def radius_search(
    device: Device,
    progress: _Progress,
    query: _Side,
    train: _Side,
    metric: str | None,
    mask: _Input | None,
    radius: float,
) -> tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.float32]]: ...
def match_features(
    device: Device,
    progress: _Progress,
    a: _Side,
    b: _Side,
    metric: str | None,
    mask: _Input | None,
    ratio: float | None,
    cross_check: bool,
) -> Matches: ...
def find_homography(
    device: Device,
    progress: _Progress,
    pairs: Matches | tuple[NDArray[np.float64], NDArray[np.float64]],
    settings: _HomographySettings,
) -> _Homography: ...
def match_images(
    device: Device,
    progress: _Progress,
    images: Sequence[tuple[_Input, Settings]],
    ratio: float | None,
    cross_check: bool,
    settings: _HomographySettings,
) -> tuple[Features, Features, Matches, _Homography]: ...
def run_command(command_line: Sequence[str]) -> int: ...
