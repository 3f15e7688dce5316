"""`BFMatcher`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import lanner
from lanner._descriptors import TrainSet
from lanner._errors import InvalidInputError
from lanner.cv2._constants import NORM_HAMMING, NORM_HAMMING2, NORM_L1, NORM_L2, NORM_L2SQR
from lanner.cv2._opencv import device_for, is_empty, opencv, raises_error
from lanner.cv2._records import matches_of

_METRICS = {NORM_L1: "l1", NORM_L2: "l2", NORM_L2SQR: "l2", NORM_HAMMING: "hamming", NORM_HAMMING2: "hamming2"}
# In the order of OpenCV's constants, from 2 on.
_NORMS = {
    "BruteForce": NORM_L2,
    "BruteForce-L1": NORM_L1,
    "BruteForce-Hamming": NORM_HAMMING,
    "BruteForce-HammingLUT": NORM_HAMMING,
    "BruteForce-SL2": NORM_L2SQR,
    "BruteForce-Hamming(2)": NORM_HAMMING2,
}
# Of queries, rows of the whole train side, and distances.
Entries = tuple[NDArray[Any], NDArray[Any], NDArray[Any]]


class _Search(NamedTuple):
    query: Any
    train: Any
    """`None` if there is nothing to search."""
    mask: Any
    starts: NDArray[Any]
    """The first row of each image, and the end."""


class BFMatcher:
    """An exact search. Each call takes train descriptors and a mask, or else masks for the images that were added."""

    def __init__(self, normType: int = NORM_L2, crossCheck: bool = False) -> None:
        self._norm, self._cross_check = normType, crossCheck
        self.clear()

    @classmethod
    def create(cls, normType: int = NORM_L2, crossCheck: bool = False) -> Any:
        return cls(normType, crossCheck)

    def clear(self) -> None:
        self._images: list[NDArray[Any]] = []
        self._joined: TrainSet | None = None

    def add(self, descriptors: Iterable[Any]) -> None:
        self._images += [np.empty((0, 0)) if rows is None else np.array(rows, ndmin=2) for rows in descriptors]
        self._joined = None

    @raises_error
    def train(self) -> None:
        if self._joined is None and (images := [rows for rows in self._images if rows.size]):
            self._joined = TrainSet(images, device=device_for())

    def getTrainDescriptors(self) -> tuple[NDArray[Any], ...]:
        return tuple(self._images)

    def empty(self) -> bool:
        return not self._images

    def isMaskSupported(self) -> bool:
        return True

    def clone(self, emptyTrainData: bool = False) -> BFMatcher:
        twin = type(self)(self._norm, self._cross_check)
        twin.add([] if emptyTrainData else self._images)
        return twin

    @raises_error
    def match(self, queryDescriptors: Any, *rest: Any, **named: Any) -> tuple[Any, ...]:
        """`(query, train[, mask])` or `(query[, masks])`."""
        search, _, _ = self._parse(queryDescriptors, rest, named, None)
        return self._matches(search, self._nearest(search, 1))

    @raises_error
    def knnMatch(self, queryDescriptors: Any, *rest: Any, **named: Any) -> tuple[tuple[Any, ...], ...]:
        """`(query, train, k[, mask[, compactResult]])` or `(query, k[, masks[, compactResult]])`."""
        search, k, is_compact = self._parse(queryDescriptors, rest, named, "k")
        return self._lists(search, self._nearest(search, k), is_compact)

    @raises_error
    def radiusMatch(self, queryDescriptors: Any, *rest: Any, **named: Any) -> tuple[tuple[Any, ...], ...]:
        """As `knnMatch`, with `maxDistance` in the place of `k`."""
        search, radius, is_compact = self._parse(queryDescriptors, rest, named, "maxDistance")
        if search.train is None:
            return ()
        radius = np.sqrt(radius) if self._norm == NORM_L2SQR else radius
        offsets, rows, distances = map(np.asarray, self._run(partial(lanner.radius_search, radius=radius), search))
        return self._lists(
            search, (np.repeat(np.arange(len(offsets) - 1), np.diff(offsets)), rows, distances), is_compact
        )

    def _parse(
        self, query: Any, rest: tuple[Any, ...], named: dict[str, Any], number: str | None
    ) -> tuple[_Search, Any, bool]:
        """Tells OpenCV's two overloads apart."""
        has_train = "trainDescriptors" in named or (
            bool(rest) and (rest[0] is None or len(getattr(rest[0], "shape", ())) == 2)
        )
        names = ["trainDescriptors"] * has_train + [number or ""] * bool(number) + ["mask" if has_train else "masks"]
        names += ["compactResult"] * bool(number)
        given = dict(zip(names, rest, strict=False)) | named
        if len(given) != len(rest) + len(named) or set(given) - set(names) or (number and number not in given):
            raise InvalidInputError(f"the arguments after the query must be {', '.join(names)}")
        if has_train:
            train, mask = (None if is_empty(given.get(name)) else given[name] for name in ("trainDescriptors", "mask"))
            starts = np.array([0, 0 if train is None else train.shape[0]])
        else:
            self.train()
            train, starts = self._joined, np.cumsum([0, *(len(rows) if rows.size else 0 for rows in self._images)])
            mask = None if is_empty(query) else _joined_mask(given.get("masks"), query.shape[0], np.diff(starts))
        search = _Search(query, None if is_empty(query) else train, mask, starts)
        return search, given.get(number or ""), bool(given.get("compactResult"))

    def _run(self, operation: Callable[..., Any], search: _Search) -> Any:
        if self._norm not in _METRICS:
            raise InvalidInputError(f"normType is {self._norm}, but must be NORM_L1, L2, L2SQR, HAMMING or HAMMING2")
        device = device_for(search.train, search.query)
        return operation(search.query, search.train, metric=_METRICS[self._norm], mask=search.mask, device=device)

    def _nearest(self, search: _Search, k: int) -> Entries:
        if search.train is None:
            return np.empty(0, int), np.empty(0, int), np.empty(0)
        if self._cross_check and k == 1:
            found = self._run(partial(lanner.match, ratio=None, cross_check=True), search)
            firsts = np.unique(search.starts)[found.images]
            return found.pairs[:, 0], firsts + found.pairs[:, 1], found.distances
        rows, distances = map(np.asarray, self._run(partial(lanner.knn, k=min(k, int(search.starts[-1]))), search))
        if self._cross_check:
            # A query whose nearest row has another nearest query gets no neighbours.
            rows[np.isin(np.arange(len(rows)), self._nearest(search, 1)[0], invert=True)] = -1
        is_found = rows >= 0
        return is_found.nonzero()[0], rows[is_found], distances[is_found]

    def _matches(self, search: _Search, entries: Entries) -> tuple[Any, ...]:
        queries, rows, distances = entries
        images = search.starts.searchsorted(rows, "right") - 1
        distances = np.square(distances) if self._norm == NORM_L2SQR else distances
        return matches_of(queries, rows - search.starts[images], images, distances)

    def _lists(self, search: _Search, entries: Entries, is_compact: bool) -> tuple[tuple[Any, ...], ...]:
        if search.train is None:
            return ()
        matches, offsets = self._matches(search, entries), entries[0].searchsorted(np.arange(search.query.shape[0] + 1))
        return tuple(matches[start:end] for start, end in pairwise(offsets.tolist()) if start < end or not is_compact)


def _joined_mask(masks: Any, queries: int, widths: NDArray[Any]) -> NDArray[Any] | None:
    if masks is None or len(masks) == 0:
        return None
    wanted = [(queries, width) for width in widths.tolist()]
    parts = [
        np.ones(shape, bool) if is_empty(mask) else np.asarray(mask, bool)
        for mask, shape in zip(masks, wanted, strict=False)
    ]
    if len(masks) != len(wanted) or [part.shape for part in parts] != wanted:
        raise InvalidInputError(f"the masks have shapes {[np.shape(mask) for mask in masks]}, but must have {wanted}")
    return np.hstack(parts)


@raises_error
def DescriptorMatcher_create(descriptorMatcherType: str | int) -> Any:
    """The brute-force kinds are Lanner's, and FLANN is OpenCV's."""
    kinds: dict[str | int, int] = dict([*_NORMS.items(), *enumerate(_NORMS.values(), 2)])
    if descriptorMatcherType in kinds:
        return BFMatcher(kinds[descriptorMatcherType])
    if opencv is None:
        raise InvalidInputError(f"the matcher is {descriptorMatcherType!r}, but must be one of {', '.join(_NORMS)}")
    return opencv.DescriptorMatcher_create(descriptorMatcherType)
