"""Other libraries doing the same work. Those that are not installed are left out."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Peer:
    name: str
    prepare: Callable[[], Callable[[], object]]
    """Puts the inputs in the peer's own form, and gives the call to time."""
    is_on_gpu: bool = False
    share: float = 1
    """Of its work, that the call does."""


Peers = list[Peer]


def installed(peers: dict[str, Peer]) -> Peers:
    return [peer for module, peer in peers.items() if find_spec(module)]


def set_threads(threads: int) -> None:
    cv2.setNumThreads(threads)
    if find_spec("faiss"):
        import faiss

        faiss.omp_set_num_threads(threads)


def sift_peers(image: NDArray[Any]) -> Peers:
    sift = cv2.SIFT_create()

    def with_kornia() -> Callable[[], object]:
        """OpenCV's algorithm on CUDA. Its descriptors stay on the card, and its keypoints come as a Python list."""
        import kornia_rs

        detector = kornia_rs.imgproc.Sift(max_keypoints=image.size // 100)
        resident = kornia_rs.image.Image.from_numpy(image[..., None].astype(np.float32)).to_cuda()
        return lambda: detector.detect_and_compute(resident)

    opencv = Peer(f"OpenCV {cv2.__version__}", lambda: lambda: sift.detectAndCompute(image, None))
    return installed({"cv2": opencv, "kornia_rs": Peer("kornia-rs", with_kornia, is_on_gpu=True)})


def opencv_detector(kind: str, setting: int) -> Any:
    """None for SURF if this build leaves it out."""
    try:
        return cv2.ORB_create(setting) if kind == "orb" else cv2.xfeatures2d.SURF_create(setting)
    except (AttributeError, cv2.error):
        return None


def magsac(src: NDArray[Any], dst: NDArray[Any]) -> object:
    return cv2.findHomography(src, dst, cv2.USAC_MAGSAC, 3.0, maxIters=100_000, confidence=0.995)


def homography_peers(src: NDArray[np.float64], dst: NDArray[np.float64]) -> Peers:
    def prepare() -> Callable[[], object]:
        # Its seed is fixed, so the median is taken over orders of the rows.
        orders = [np.random.default_rng(seed).permutation(len(src)) for seed in range(21)]
        shuffled = itertools.cycle([(src[order], dst[order]) for order in orders])
        return lambda: magsac(*next(shuffled))

    return [Peer("OpenCV USAC_MAGSAC", prepare)]


def pipeline_peers(a: NDArray[Any], b: NDArray[Any]) -> Peers:
    def with_opencv() -> object:
        (points_a, rows_a), (points_b, rows_b) = (cv2.SIFT_create().detectAndCompute(image, None) for image in (a, b))
        distances, indices = cv2.batchDistance(rows_a, rows_b, cv2.CV_32F, K=2)
        kept = distances[:, 0] < 0.8 * distances[:, 1]
        return magsac(cv2.KeyPoint_convert(points_a)[kept], cv2.KeyPoint_convert(points_b)[indices[kept, 0]])

    return [Peer(f"OpenCV {cv2.__version__}", lambda: with_opencv)]
