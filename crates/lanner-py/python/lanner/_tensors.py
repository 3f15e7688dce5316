"""Tensors of PyTorch, CuPy and JAX, in and out by DLPack."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lanner import _lanner
from lanner._devices import card_of, resolve
from lanner._lanner import Device, DeviceArray

_INPUT_TYPES = "uint8", "uint16", "float32"


def _type_of(tensor: Any) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def packed_copy(tensor: Any) -> Any:
    """Made on the card, by the tensor's own library."""
    return tensor.new_empty(tensor.shape).copy_(tensor) if hasattr(tensor, "new_empty") else tensor.copy()


def _borrow(tensor: Any, narrows_floats: bool) -> DeviceArray | NDArray[Any]:
    device, dtype = resolve(f"cuda:{card_of(tensor)}"), _type_of(tensor)
    tensor = tensor.detach() if hasattr(tensor, "detach") else tensor
    if "float" in dtype and dtype != "float32" and (narrows_floats or dtype != "float64"):
        tensor = tensor.float() if hasattr(tensor, "float") else tensor.astype("float32")
    if 0 in tensor.shape:
        return np.empty(tensor.shape, _type_of(tensor))
    return _lanner.borrow_tensor(device, tensor) or _borrow(packed_copy(tensor), narrows_floats)


def as_array(values: ArrayLike | DeviceArray) -> NDArray[Any] | DeviceArray:
    """What is on a GPU stays there, if operations can read it."""
    if type(values) is np.ndarray:
        return values
    array = values if card_of(values) is None else _borrow(values, narrows_floats=True)
    if isinstance(array, DeviceArray) and array.dtype.name in _INPUT_TYPES and len(array.shape) in (2, 3):
        return array
    return np.asarray(array)


def on_host(values: ArrayLike | DeviceArray) -> NDArray[Any]:
    if type(values) is np.ndarray:
        return values
    return np.asarray(values if card_of(values) is None else _borrow(values, narrows_floats=False))


def is_resident(values: object) -> bool:
    return isinstance(values, DeviceArray) or card_of(values) is not None


def upload_any(device: Device, array: NDArray[Any]) -> DeviceArray:
    """As `Device.upload`, for numbers of any type and shape."""
    if array.dtype.name in _INPUT_TYPES and (array.ndim == 2 or (array.ndim == 3 and 2 <= array.shape[2] <= 4)):
        return device.upload(array)
    values = np.ascontiguousarray(array, array.dtype.name)
    return _lanner.upload_bytes(device, values.reshape(-1).view(np.uint8), array.dtype.name, array.shape)


def capsule_of(
    array: DeviceArray,
    *,
    stream: int | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
    **options: Any,
) -> object:
    """`DeviceArray.__dlpack__`. Unless the values are on a CUDA card and wanted there, NumPy gives a copy."""
    place = array.__dlpack_device__()
    if place != (1, 0) and dl_device in (None, place):
        return _lanner.lend_tensor(upload_any(array.device, array.numpy()) if copy else array)
    if copy is False or dl_device not in (None, (1, 0)):
        raise BufferError(f"{array} can only be copied to the host")
    return array.numpy().__dlpack__(**options)
