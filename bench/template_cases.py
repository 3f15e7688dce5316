"""Template matching and convolution: the calls, their checks and their peers."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import lanner
import numpy as np
from cases import Case, Target, require
from numpy.typing import NDArray
from peers import Peer, Peers, installed

Pixels = NDArray[Any]
METHODS = ["sqdiff", "sqdiff_normed", "ccorr", "ccorr_normed", "ccoeff", "ccoeff_normed"]
SAMPLED = 50


def exact_score(window: Pixels, template: Pixels, method: str, mask: Pixels | None) -> tuple[float, float]:
    """A score in float64, and the error that it may have."""
    a, b = (np.asarray(side if mask is None else side[mask > 0], float) for side in (window, template))
    if method == "ccoeff_normed":
        is_flat = window.std() < (0.5 if window.dtype.kind == "u" else 0.002)
        a, b = (side - side.mean((0, 1) if mask is None else 0) for side in (a, b))
        return (0, 1) if is_flat else ((a * b).sum() / np.sqrt((a * a).sum() * (b * b).sum()), 1e-4)
    score = np.square(a - b).sum() if method == "sqdiff" else (a * b).sum()
    return score, 1e-6 * (255 if window.dtype == np.uint8 else 1) * np.abs(b).sum()


def check_scores(scores: Pixels, image: Pixels, template: Pixels, method: str, mask: Pixels | None = None) -> int:
    """Gives the place of the best score."""
    height, width = template.shape[:2]
    require(scores.shape == (len(image) - height + 1, image.shape[1] - width + 1), "the shape is wrong")
    best = int(scores.argmin() if method == "sqdiff" else scores.argmax())
    for place in [best, scores.size - 1, *np.random.default_rng(0).integers(scores.size, size=SAMPLED).tolist()]:
        y, x = divmod(place, scores.shape[1])
        expected, tolerance = exact_score(image[y : y + height, x : x + width], template, method, mask)
        require(abs(scores[y, x] - expected) <= tolerance, f"({x}, {y}) is {scores[y, x]}, not {expected}")
    return best


def torch_scores(image: Any, template: Any, method: str) -> Any:
    """One FFT of the whole image, with window sums from float64 cumulative sums."""
    import torch

    (height, width), size = template.shape, [cv2.getOptimalDFTSize(side) for side in image.shape]
    pixels, weights = image.float(), template.float()
    if method != "ccorr":
        mean = weights.mean()
        pixels, weights = pixels - mean, weights - mean
    spectrum = torch.fft.rfft2(pixels, size) * torch.fft.rfft2(weights, size).conj()
    products = torch.fft.irfft2(spectrum, size)[: len(image) - height + 1, : image.shape[1] - width + 1]
    if method == "ccorr":
        return products.contiguous()

    def window_sums(values: Any) -> Any:
        sums = torch.nn.functional.pad(values.cumsum(1, dtype=torch.float64), (1, 0))
        sums = torch.nn.functional.pad((sums[:, width:] - sums[:, :-width]).T.contiguous().cumsum(1), (1, 0))
        return (sums[:, height:] - sums[:, :-height]).T

    squares = window_sums(pixels.square())
    if method == "sqdiff":
        return squares.float() - 2 * products + weights.square().sum()
    energies = (squares - window_sums(pixels).square() / template.numel()).float()
    return products * (energies * weights.square().sum()).clamp(min=1e-12).rsqrt()


def template_peers(image: Pixels, template: Pixels, method: str, mask: Pixels | None = None) -> Peers:
    def with_opencv() -> Callable[[], object]:
        # It has no 16-bit form.
        sides = [np.float32(side) if side.dtype == np.uint16 else side for side in (image, template)]
        return lambda: cv2.matchTemplate(*sides, METHODS.index(method), mask=mask)

    def with_torch() -> Callable[[], object]:
        import torch

        sides = [torch.from_numpy(side).cuda() for side in (image, template)]

        def call() -> None:
            torch_scores(sides[0], sides[1], method)
            torch.cuda.synchronize()

        return call

    peers = {"cv2": Peer(f"OpenCV {cv2.__version__}", with_opencv)}
    if image.ndim == 2 and mask is None:
        peers["torch"] = Peer("PyTorch", with_torch, is_on_gpu=True)
    return installed(peers)


def host_peer(image: Pixels, template: Pixels, method: str) -> Peer | None:
    """Copies in and out of pageable memory, which it uses again."""

    def prepare() -> Callable[[], object]:
        import torch

        result = torch.empty(len(image) - len(template) + 1, image.shape[1] - template.shape[1] + 1)
        pixels, weights = torch.from_numpy(image), torch.from_numpy(template)
        return lambda: result.copy_(torch_scores(pixels.cuda(), weights.cuda(), method))

    return next(iter(installed({"torch": Peer("PyTorch", prepare, is_on_gpu=True)})), None)


@cache
def load(path: Path) -> Pixels:
    return np.asarray(np.load(path))


def template_case(
    inputs: Path, scene: str, name: str, method: str, is_masked: bool = False, limit: str = "", **targets: Any
) -> Case:
    paths = [inputs / f"{scene}.npy", inputs / f"{scene}_template_{name}.npy", inputs / f"disc_{name}.npy"][
        : 2 + is_masked
    ]
    image, template, mask = load(paths[0]), load(paths[1]), load(paths[2]) if is_masked else None
    return Case(
        f"{method} {scene.replace('_', ' ')}, {name}{', masked' * is_masked}{limit and f', under {limit}'}",
        ":".join(["template", method, "auto", *map(str, paths)]) + (limit and f"@{limit}"),
        lambda device: lanner.match_template(image, template, method, mask, device=device),
        lambda scores: check_scores(scores, image, template, method, mask),
        template_peers(image, template, method, mask),
        cpu_speedup=2,
        memory_limit=limit or None,
        host_peer=host_peer(image, template, method) if targets else None,
        **targets,
    )


def convolve_case(inputs: Path, scene: str, name: str, **targets: Any) -> Case:
    paths = [inputs / f"{scene}.npy", inputs / f"kernel_{name}.npy"]
    image, kernel = map(load, paths)
    turned = kernel[::-1, ::-1].copy()
    with_filter = Peer(
        "OpenCV filter2D", lambda: lambda: cv2.filter2D(image, -1, turned, borderType=cv2.BORDER_CONSTANT)
    )
    return Case(
        f"convolve {scene.replace('_', ' ')}, {name}",
        ":".join(["convolve", "auto", *map(str, paths)]),
        lambda device: lanner.convolve(image, kernel, device=device),
        lambda sums: check_scores(sums, image, turned, "ccorr"),
        [*template_peers(image, turned, "ccorr"), with_filter],
        cpu_speedup=2,
        host_peer=host_peer(image, turned, "ccorr") if targets else None,
        **targets,
    )


def template_cases(inputs: Path) -> list[Case]:
    def case(scene: str, name: str, method: str, rust: tuple[float, float], limit: str = "") -> Case:
        return template_case(inputs, scene, name, method, limit=limit, rust_target=Target(*rust))

    return [
        case("1920x1080", "16x16", "ccoeff_normed", (0.12, 0.05)),
        case("1920x1080", "64x64", "ccoeff_normed", (0.25, 0.12)),
        case("1920x1080", "16x16", "sqdiff", (0.075, 0.04)),
        case("1920x1080", "64x64", "sqdiff", (0.18, 0.1)),
        case("22000x1000", "792x408", "ccoeff_normed", (2, 1), "256MB"),
        case("1000x22000", "408x792", "ccoeff_normed", (2, 1), "256MB"),
        convolve_case(inputs, "4096x4096_floats", "129x129", rust_target=Target(0.45, 0.3)),
        *(template_case(inputs, "1920x1080", name, "ccoeff_normed") for name in ("5x5", "200x150", "800x400")),
        *(template_case(inputs, "1920x1080", name, "ccorr") for name in ("5x5", "32x32", "45x45", "64x64", "800x400")),
        *(
            template_case(inputs, f"1920x1080_{kind}", "64x64", "ccoeff_normed")
            for kind in ("floats", "deep", "colour")
        ),
        template_case(inputs, "1920x1080", "64x64", "ccoeff_normed", is_masked=True),
        template_case(inputs, "640x480", "32x32", "ccoeff_normed"),
        *(convolve_case(inputs, "1920x1080_floats", name) for name in ("5x5", "11x11", "21x21", "32x32", "800x400")),
    ]
