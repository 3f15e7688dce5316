from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from lanner._lanner import Device, DeviceArray

DeviceLike: TypeAlias = Device | str | None
Progress: TypeAlias = Callable[[float], object] | None

# Opening a GPU takes a moment, so a device given by name stays open. All names of a device share it.
_opened: dict[str, Device] = {}
# DLPack's codes of plain and of managed memory.
_CUDA_KINDS = 2, 13


def card_of(value: object) -> int | None:
    """CUDA's number of the card that holds another library's tensor."""
    locate = None if isinstance(value, (np.ndarray, DeviceArray)) else getattr(value, "__dlpack_device__", None)
    kind, card = locate() if locate else (None, None)
    return card if kind in _CUDA_KINDS else None


def device_of(*inputs: object) -> Device | None:
    """The device of the first input that is on one or was made on one."""
    for one in inputs:
        home = one.device if isinstance(one, DeviceArray) else getattr(one, "_device", None)
        if isinstance(home, Device):
            return home
        if (card := card_of(one)) is not None:
            return resolve(f"cuda:{card}")
    return None


def resolve(device: DeviceLike, default: Device | None = None) -> Device:
    """The device for a call. With none given it is `default`, where the inputs are, or else `auto`."""
    if isinstance(device, Device):
        return device
    if device is None and default is not None:
        return default
    name = "auto" if device is None else device
    if name not in _opened:
        opened = Device(name)
        _opened[name] = _opened.setdefault(opened.name, opened)
    return _opened[name]
