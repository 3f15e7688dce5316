"""`GpuMat` and `Stream`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lanner._errors import InvalidInputError
from lanner._lanner import DeviceArray
from lanner._tensors import on_host, upload_any
from lanner.cv2._constants import CV_8UC2
from lanner.cv2._opencv import device_for, into, raises_error

_DEPTHS = ["uint8", "int8", "uint16", "int16", "int32", "float32", "float64"]


class Stream:
    """Every call has ended when it returns, so a stream is always complete. Threads make calls overlap."""

    def __init__(self, *flags: Any) -> None: ...

    @staticmethod
    def Null() -> Stream:
        return Stream()

    def waitForCompletion(self) -> None: ...

    def queryIfComplete(self) -> bool:
        return True

    def cudaPtr(self) -> int:
        return 0


class GpuMat:
    """An array on the device: `GpuMat()`, `(array)`, `(rows, cols, type)` or `(size, type)`."""

    def __init__(self, *arguments: Any) -> None:
        self._array: DeviceArray | None = None
        if len(arguments) == 1:
            self.upload(arguments[0])
        elif arguments:
            self.create(*arguments)

    @raises_error
    def upload(self, arr: Any, stream: Stream | None = None) -> None:
        if arr is None:
            raise InvalidInputError("the array to upload is None")
        if isinstance(arr, GpuMat | DeviceArray):
            self._array = arr._array if isinstance(arr, GpuMat) else arr
        else:
            values = on_host(arr)
            is_plane = values.ndim == 1 or values.shape[2:] == (1,)
            self._array = upload_any(
                device_for(), values.reshape(len(values), -1) if is_plane and values.size else values
            )

    def download(self, *arguments: Any, dst: Any = None, stream: Stream | None = None) -> NDArray[Any] | None:
        target = next((one for one in arguments if isinstance(one, np.ndarray)), dst)
        return None if self._array is None else into(target, self._array.numpy())

    def create(self, *arguments: Any) -> None:
        """`(rows, cols, type)` or `(size, type)`, perhaps followed by a value. The default is zeros."""
        sides = arguments[:2] if np.isscalar(arguments[0]) else arguments[0][::-1]
        kind, *value = arguments[2:] if np.isscalar(arguments[0]) else arguments[1:]
        extra, depth = divmod(kind, CV_8UC2)
        pixel = [*np.ravel(value), 0, 0, 0, 0][: extra + 1]
        self.upload(np.full((*sides, extra + 1), pixel, _DEPTHS[depth]))

    def release(self) -> None:
        self._array = None

    def clone(self) -> GpuMat:
        """The values are never changed in place, so they can be shared."""
        return GpuMat(self)

    def _shape(self) -> tuple[int, ...]:
        return (0, 0) if self._array is None else self._array.shape

    def empty(self) -> bool:
        return 0 in self._shape()

    def size(self) -> tuple[int, int]:
        return self._shape()[1], self._shape()[0]

    def channels(self) -> int:
        return (*self._shape(), 1)[2]

    def depth(self) -> int:
        return 0 if self._array is None else _DEPTHS.index(self._array.dtype.name)

    def type(self) -> int:
        return self.depth() + (self.channels() - 1) * CV_8UC2

    def isContinuous(self) -> bool:
        return True

    def __dlpack__(self, **options: Any) -> Any:
        return content(self).__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return content(self).__dlpack_device__()

    def __repr__(self) -> str:
        return f"<GpuMat: {self._array or 'empty'}>"


def content(value: Any) -> Any:
    """What Lanner's operations take in place of a `GpuMat`."""
    return value._array if isinstance(value, GpuMat) else value


def output(target: Any, values: Any) -> GpuMat:
    """Puts a result into an output argument, if there is one."""
    result = target if isinstance(target, GpuMat) else GpuMat()
    result.upload(values)
    return result
