"""`findHomography` and `perspectiveTransform`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import lanner
from lanner import _lanner
from lanner._arrays import as_points, packed
from lanner._errors import InvalidInputError
from lanner._homography import Homography
from lanner.cv2._constants import LMEDS, RANSAC, RHO, USAC_DEFAULT, USAC_MAGSAC
from lanner.cv2._opencv import cpu, into, raises_error

# OpenCV's default of 2000 misses a model that one pair in ten supports.
_LEAST_ITERATIONS = 250_000


def _least_median(src: NDArray[np.float64], dst: NDArray[np.float64]) -> Homography | None:
    """Doubles the threshold until half the pairs are within it, and then keeps those near the median error."""
    for threshold in (float(np.ptp(dst, axis=0).max()) or 1.0) * 2.0 ** np.arange(-9, -1):
        found = lanner.find_homography(src, dst, threshold, max_iterations=2000, device=cpu())
        if found and found.inliers.mean() >= 0.5:
            errors = np.linalg.norm(found.transform(src) - dst, axis=1)
            # Rousseeuw's estimate of the standard deviation, 2.5 times.
            limit = max(2.5 * 1.4826 * (1 + 5 / max(len(src) - 4, 1)) * np.median(errors), 1e-3)
            return Homography(found.matrix, errors <= limit)
    return None


@raises_error
def findHomography(
    srcPoints: Any,
    dstPoints: Any,
    method: Any = 0,
    ransacReprojThreshold: float = 3.0,
    mask: Any = None,
    maxIters: int = 2000,
    confidence: float = 0.995,
) -> tuple[NDArray[np.float64] | None, NDArray[np.uint8]]:
    src, dst = as_points(srcPoints, "srcPoints"), as_points(dstPoints, "dstPoints")
    if hasattr(method, "threshold"):
        method, ransacReprojThreshold, maxIters, confidence = (
            RANSAC,
            method.threshold,
            method.maxIterations,
            method.confidence,
        )
    if method == 0 or len(src) <= 4:
        matrix = _lanner.fit_homography(src, dst)
        found = None if matrix is None else Homography(matrix.reshape(3, 3), np.ones(len(src), bool))
    elif method == LMEDS:
        found = _least_median(src, dst)
    elif method in (RANSAC, RHO) or USAC_DEFAULT <= method <= USAC_MAGSAC:
        threshold, most = ransacReprojThreshold if ransacReprojThreshold > 0 else 3.0, max(maxIters, _LEAST_ITERATIONS)
        found = lanner.find_homography(src, dst, threshold, confidence=confidence, max_iterations=most, device=cpu())
    else:
        raise InvalidInputError(f"method is {method}, but must be 0, RANSAC, LMEDS, RHO or one of USAC's")
    inliers = found.inliers.view(np.uint8) if found else np.zeros(len(src), np.uint8)
    return found.matrix if found else None, into(mask, inliers[:, None])


@raises_error
def perspectiveTransform(src: Any, m: Any, dst: Any = None) -> NDArray[Any]:
    points = packed(src, np.float32 if getattr(src, "dtype", None) == np.float32 else np.float64)
    return into(dst, _lanner.perspective_transform(points, packed(m, np.float64)))
