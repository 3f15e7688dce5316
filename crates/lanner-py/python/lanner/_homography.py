from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lanner import _lanner
from lanner._arrays import as_points
from lanner._devices import DeviceLike, Progress
from lanner._matching import Matches
from lanner._point_pairs import point_pairs
from lanner._results import Arrays, Result


@dataclass(frozen=True, eq=False)
class Homography(Result):
    """A plane-to-plane mapping and the pairs that support it."""

    matrix: NDArray[np.float64]
    """3 x 3, from source to destination."""
    inliers: NDArray[np.bool_]
    """For each pair, whether the matrix maps it within the threshold."""

    def transform(self, points: ArrayLike) -> NDArray[np.float64]:
        """Maps N x 2 source points."""
        mapped = as_points(points, "points") @ self.matrix[:, :2].T + self.matrix[:, 2]
        return mapped[:, :2] / mapped[:, 2:]

    def _arrays(self) -> Arrays:
        return {"matrix": self.matrix, "inliers": self.inliers}

    @classmethod
    def _from_arrays(cls, arrays: Arrays) -> Homography:
        return cls(arrays["matrix"], arrays["inliers"])

    def __repr__(self) -> str:
        return f"<Homography: {self.inliers.sum()} inliers of {len(self.inliers)}>"


def as_homography(found: tuple[NDArray[np.float64], NDArray[np.bool_]] | None) -> Homography | None:
    return None if found is None else Homography(found[0].reshape(3, 3), found[1])


def find_homography(
    src: Matches | ArrayLike,
    dst: ArrayLike | None = None,
    threshold: float = 3.0,
    *,
    confidence: float = 0.995,
    max_iterations: int = 250_000,
    seed: int = 0,
    device: DeviceLike = None,
    progress: Progress = None,
) -> Homography | None:
    """Finds the homography that the most pairs agree on, or `None` if none has more support than chance would give.

    Args:
        src: `Matches`, or N x 2 points.
        dst: The N x 2 points that `src` maps to; left out with `Matches`.
        threshold: The farthest that a mapped point may lie from its partner, in the units of `dst`.
        confidence: Stop when a better model would have been sampled with this probability.
        max_iterations: The most samples.
        seed: The seed of the samples.
    """
    chosen, pairs = point_pairs(src, dst, device, fit_by_any=4)
    return as_homography(
        _lanner.find_homography(chosen, progress, pairs, (threshold, confidence, max_iterations, seed))
    )
