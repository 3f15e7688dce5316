"""The OpenCV that may be installed, and what the layer's functions share."""

from collections.abc import Callable
from functools import cache, wraps
from importlib import import_module
from importlib.util import find_spec
from typing import Any, ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray

from lanner import _lanner
from lanner._arrays import Image, as_image
from lanner._devices import DeviceLike, device_of, resolve
from lanner._errors import LannerError
from lanner._lanner import Device, DeviceArray

Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned")

opencv: Any = import_module("cv2") if find_spec("cv2") else None
error: type[Exception] = opencv.error if opencv else LannerError
_chosen: Device | None = None
_chosen_cpu: Device | None = None


def setDevice(device: DeviceLike) -> None:
    """Where all later calls run: a `lanner.Device`, its name, or `None` for `auto`. OpenCV has no such function."""
    global _chosen, _chosen_cpu
    _chosen = None if device is None else resolve(device)
    _chosen_cpu = _chosen if _chosen and _chosen.name.startswith("cpu") else None


def device_for(*inputs: object) -> Device:
    return device_of(*inputs) or _chosen or resolve(None)


def cpu() -> Device:
    """For work that takes less time than copying it to a GPU."""
    return _chosen_cpu or resolve("cpu")


def pass_through(namespace: dict[str, Any]) -> Callable[[str], Any]:
    """A module's `__getattr__`, which takes names from OpenCV's module of the same name."""
    path = namespace["__name__"].split(".")[2:3]

    def lookup(name: str) -> Any:
        theirs = getattr(opencv, path[0], None) if path else opencv
        if not hasattr(theirs, name) or (name.startswith("__") and name != "__version__"):
            hint = "nor has OpenCV" if opencv else "install opencv-python for OpenCV's other names"
            raise AttributeError(f"{namespace['__name__']} has no {name!r}; {hint}")
        return namespace.setdefault(name, getattr(theirs, name))

    return lookup


@cache
def _also_error(kind: type) -> type[Exception]:
    """No module has this class, so it is pickled as Lanner's."""
    members = {"__module__": kind.__module__, "__reduce__": lambda failure: (kind, failure.args)}
    return type(kind.__name__, (kind, error), members)


def raises_error(function: Callable[Parameters, Returned]) -> Callable[Parameters, Returned]:
    """Makes Lanner's exceptions instances of `cv2.error` too."""

    @wraps(function)
    def guarded(*arguments: Parameters.args, **options: Parameters.kwargs) -> Returned:
        try:
            return function(*arguments, **options)
        except LannerError as failure:
            if isinstance(failure, error):
                raise
            kind: type = type(failure)
            raise _also_error(kind)(*failure.args).with_traceback(failure.__traceback__) from None

    return guarded


def gray(image: Any) -> Image | DeviceArray:
    """From gray, BGR or BGRA."""
    pixels = as_image(image, "image")
    return pixels if len(pixels.shape) == 2 else _lanner.bgr_to_gray(pixels)


def is_empty(array: Any) -> bool:
    return array is None or 0 in np.shape(array)


def into(target: Any, result: NDArray[Any]) -> NDArray[Any]:
    """As OpenCV does, fills an output argument that has the right shape and type."""
    if isinstance(target, np.ndarray) and (target.shape, target.dtype) == (result.shape, result.dtype):
        target[...] = result
        return target
    return result
