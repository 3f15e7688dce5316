from collections.abc import Callable
from typing import TypeAlias

from lanner._lanner import Device, DeviceArray

DeviceLike: TypeAlias = Device | str | None
Progress: TypeAlias = Callable[[float], object] | None

# Opening a GPU takes a moment, so a device given by name stays open. All names of a device share it.
_opened: dict[str, Device] = {}


def device_of(*inputs: object) -> Device | None:
    """The device of the first input that was uploaded to one or made on one."""
    for one in inputs:
        home = one.device if isinstance(one, DeviceArray) else getattr(one, "_device", None)
        if isinstance(home, Device):
            return home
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
