from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lanner import _lanner
from lanner._devices import DeviceLike, Progress
from lanner._matching import Matches
from lanner._point_pairs import point_pairs
from lanner._results import Arrays, Result


@dataclass(frozen=True, eq=False)
class Fundamental(Result):
    """The epipolar geometry of two views, and the pairs that support it."""

    matrix: NDArray[np.float64]
    """3 x 3, from a source point to the line on which its destination lies. It has rank 2 and norm 1."""
    inliers: NDArray[np.bool_]
    """For each pair, whether its error is within the threshold."""

    def _arrays(self) -> Arrays:
        return {"fundamental": self.matrix, "inliers": self.inliers}

    @classmethod
    def _from_arrays(cls, arrays: Arrays) -> Fundamental:
        return cls(arrays["fundamental"], arrays["inliers"])

    def __repr__(self) -> str:
        return f"<Fundamental: {self.inliers.sum()} inliers of {len(self.inliers)}>"


def find_fundamental(
    src: Matches | ArrayLike,
    dst: ArrayLike | None = None,
    threshold: float = 3.0,
    *,
    confidence: float = 0.995,
    max_iterations: int = 250_000,
    seed: int = 0,
    device: DeviceLike = None,
    progress: Progress = None,
) -> Fundamental | None:
    """Finds the fundamental matrix that the most pairs agree on, or `None` if none has more support than chance.

    It takes eight pairs, and the arguments of `find_homography`. `threshold` bounds Sampson's error: how far a pair's
    two points must move in all to fit. Many matrices fit a flat scene; the result is then one of them.
    """
    chosen, pairs = point_pairs(src, dst, device, fit_by_any=7)
    found = _lanner.find_fundamental(chosen, progress, pairs, (threshold, confidence, max_iterations, seed))
    return None if found is None else Fundamental(found[0].reshape(3, 3), found[1])
