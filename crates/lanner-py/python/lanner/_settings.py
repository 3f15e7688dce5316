"""Each detector's options with their defaults, as the native code reads them."""

from dataclasses import dataclass
from typing import Any, ClassVar

from numpy.typing import ArrayLike

from lanner._arrays import as_mask
from lanner._errors import InvalidInputError
from lanner._lanner import DeviceArray


@dataclass
class Settings:
    kind: ClassVar[str]
    max_features: int | None = None
    mask: ArrayLike | DeviceArray | None = None
    spread: bool = False
    white_level: float | None = None

    def __post_init__(self) -> None:
        self.mask, self.spread = None if self.mask is None else as_mask(self.mask), bool(self.spread)


@dataclass
class SiftSettings(Settings):
    kind = "sift"
    layers: int = 3
    contrast_threshold: float = 0.04
    edge_threshold: float = 10.0
    sigma: float = 1.6
    root: bool = False
    keep_unsettled: bool = True


@dataclass
class OrbSettings(Settings):
    kind = "orb"
    max_features: int | None = 500
    scale_factor: float = 1.2
    levels: int = 8
    edge_threshold: int = 31
    first_level: int = 0
    wta_k: int = 2
    score: str = "harris"
    patch_size: int = 31
    fast_threshold: int = 20


@dataclass
class SurfSettings(Settings):
    kind = "surf"
    hessian_threshold: float = 100.0
    octaves: int = 4
    layers: int = 3
    extended: bool = False
    upright: bool = False


def settings_of(features: str, **options: Any) -> Settings:
    for settings in (SiftSettings, OrbSettings, SurfSettings):
        if settings.kind == str(features).lower():
            return settings(**options)
    raise InvalidInputError(f"{features!r} is not a kind of features; use sift, orb or surf")
