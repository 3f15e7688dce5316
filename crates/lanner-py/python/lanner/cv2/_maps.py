"""`matchTemplate`, `minMaxLoc` and the integral images."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import lanner
from lanner import _lanner
from lanner._arrays import Image, as_image, as_mask, packed
from lanner._errors import InvalidInputError
from lanner._tensors import on_host
from lanner.cv2._constants import CV_32F, CV_32S, CV_64F
from lanner.cv2._opencv import cpu, device_for, into, is_empty, raises_error

_METHODS = dict(enumerate(["sqdiff", "sqdiff_normed", "ccorr", "ccorr_normed", "ccoeff", "ccoeff_normed"]))
_INT32_MAX = 2**31 - 1
_BYTES = np.dtype(np.uint8)


def scores_of(image: Any, templ: Any, method: int, mask: Any) -> Any:
    if method not in _METHODS:
        raise InvalidInputError(f"method is {method}, but must be one of the TM_ constants, 0 to 5")
    device, image, templ = device_for(image), as_image(image, "image"), as_image(templ, "templ")
    if is_empty(mask):
        mask = None
        if templ.shape[0] >= image.shape[0] and templ.shape[1] >= image.shape[1]:
            image, templ = templ, image
    return lanner.match_template(image, templ, _METHODS[method], mask, device=device)


@raises_error
def matchTemplate(image: Any, templ: Any, method: int, result: Any = None, mask: Any = None) -> NDArray[Any]:
    return into(result, np.asarray(scores_of(image, templ, method, mask)))


@raises_error
def minMaxLoc(src: Any, mask: Any = None) -> tuple[float, float, tuple[int, int], tuple[int, int]]:
    # Any check here would take as long as a small search.
    if mask is None and (found := _lanner.min_max_loc(src, None)):
        return found
    values, flags = on_host(src), None if is_empty(mask) else np.asarray(as_mask(mask), np.uint8)
    if values.ndim not in (1, 2) and values.shape[2:] != (1,):
        raise InvalidInputError(f"src has shape {values.shape}, but must have one channel")
    values = packed(values, values.dtype.newbyteorder("=")).reshape(len(values), *values.shape[1:2] or (1,))
    if flags is not None and flags.shape != values.shape:
        raise InvalidInputError(f"the mask has shape {flags.shape} but src has {values.shape}")
    if not (found := _lanner.min_max_loc(values, flags)):
        raise InvalidInputError(f"src holds {values.dtype}, which OpenCV's images cannot")
    return found


def _sums(image: Image, kind: str, depth: int) -> NDArray[Any]:
    """Of bytes they are int32 by default, unless they would overflow it."""
    if depth <= 0 or depth == CV_32S:
        if image.dtype == _BYTES and kind != "squares" and _fits_int32(image):
            return _lanner.integral(cpu(), None, image, kind, True, False).view(np.int32)  # type: ignore[no-any-return]
    elif depth not in (CV_32F, CV_64F):
        raise InvalidInputError(f"the depth is {depth}, but must be CV_32S, CV_32F or CV_64F")
    sums: NDArray[Any] = _lanner.integral(cpu(), None, image, kind, False, True)
    return sums.astype(np.float32) if depth == CV_32F else sums


def _fits_int32(image: Image) -> bool:
    is_small = 255 * image.shape[0] * image.shape[1] <= _INT32_MAX
    return is_small or bool(image.sum(0, np.uint32).sum(0, np.int64).max() <= _INT32_MAX)


def _pixels(src: Any) -> NDArray[Any]:
    if type(src) is np.ndarray and src.dtype is _BYTES and src.ndim == 2 and src.flags.c_contiguous:
        return src
    array = on_host(src)
    return np.asarray(
        as_image(array.astype(np.float32) if array.dtype.kind == "i" and array.itemsize <= 2 else array, "src")
    )


@raises_error
def integral(src: Any, sum: Any = None, sdepth: int = -1) -> NDArray[Any]:
    return into(sum, _sums(_pixels(src), "sums", sdepth))


@raises_error
def integral2(
    src: Any, sum: Any = None, sqsum: Any = None, sdepth: int = -1, sqdepth: int = -1
) -> tuple[NDArray[Any], NDArray[Any]]:
    image = _pixels(src)
    return into(sum, _sums(image, "sums", sdepth)), into(sqsum, _sums(image, "squares", sqdepth))


@raises_error
def integral3(
    src: Any, sum: Any = None, sqsum: Any = None, tilted: Any = None, sdepth: int = -1, sqdepth: int = -1
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    image = _pixels(src)
    return *integral2(image, sum, sqsum, sdepth, sqdepth), into(tilted, _sums(image, "tilted", sdepth))
