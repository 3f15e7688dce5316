"""The benchmark's inputs: 8-bit gray PGM images and .npy arrays.

Everything is seeded, so one build of NumPy and OpenCV always gives the same bytes.
"""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator, default_rng
from numpy.typing import NDArray

U8 = NDArray[np.uint8]
F32 = NDArray[np.float32]

PHOTOS = Path(__file__).resolve().parent.parent / "samples" / "photos"
NAMES = 3 * ["astronaut.png", "brick.png", "camera.png", "chelsea.png", "coffee.png", "coins.png", "rocket.jpg"]
NAMES += ["gravel.png"]  # drawn less often: it is far denser in features than an ordinary photo
TILE, FADE = 240, 16
HOMOGRAPHY = np.array([[0.92, -0.12, 110.0], [0.09, 0.97, -45.0], [-4e-5, 3e-5, 1.0]])
ALL_ANGLES = (-180, 180)
# The sizes of the scene and the template, the instances, and their angles and scales.
PARTS: dict[str, tuple[tuple[int, int], tuple[int, int], int, tuple[float, float], tuple[float, float]]] = {
    "large": ((4024, 3036), (762, 521), 3, ALL_ANGLES, (1, 1)),
    "many": ((1920, 1080), (32, 32), 200, ALL_ANGLES, (1, 1)),
    "scaled": ((1920, 1080), (200, 150), 3, ALL_ANGLES, (0.5, 2)),
    "small": ((640, 480), (100, 80), 4, ALL_ANGLES, (1, 1)),
    "upright": ((1920, 1080), (64, 64), 20, (0, 0), (1, 1)),
}


def photo(name: str) -> U8:
    return np.asarray(cv2.cvtColor(cv2.imread(str(PHOTOS / name)), cv2.COLOR_BGR2GRAY))


def mosaic(width: int, height: int, seed: int, names: list[str] = NAMES) -> U8:
    """Randomly rotated, scaled and flipped crops, cross-faded so that seams add few features."""
    rng = default_rng(seed)
    photos = [photo(name) for name in names]
    side = TILE + FADE
    ramp = np.minimum(1, np.minimum(np.arange(side) + 0.5, np.arange(side)[::-1] + 0.5) / FADE)
    weight = np.outer(ramp, ramp).astype(np.float32)
    out = np.zeros((height + 2 * side, width + 2 * side), np.float32)
    for y in range(0, height + FADE, TILE):
        for x in range(0, width + FADE, TILE):
            src = photos[rng.integers(len(photos))]
            warp = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), rng.uniform(0.55, 1.1))
            warp[:, 0] *= rng.choice([-1, 1])
            warp[:, 2] = rng.uniform(0.35, 0.65, 2) * src.shape[::-1] - warp[:, :2] @ [side / 2, side / 2]
            flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
            crop = cv2.warpAffine(src, warp, (side, side), flags=flags, borderMode=cv2.BORDER_REFLECT)
            out[y : y + side, x : x + side] += weight * crop
    return to_u8(out[FADE : FADE + height, FADE : FADE + width])


def faces() -> U8:
    """Eight faces of 56 to 480 pixels, on a mosaic without people."""
    frame = mosaic(1920, 1080, 5, [name for name in NAMES if name not in ("astronaut.png", "camera.png")])
    head, lefts = photo("astronaut.png")[36:196, 144:304], [80, 320, 600, 900, 1300, 120, 700, 1500]
    tops, sides = [80, 120, 60, 100, 60, 520, 480, 640], [56, 80, 120, 170, 240, 340, 480, 100]
    for index, (x, y, side) in enumerate(zip(lefts, tops, sides, strict=True)):
        face = cv2.resize(head, (side, side), interpolation=cv2.INTER_AREA if side < len(head) else cv2.INTER_CUBIC)
        frame[y : y + side, x : x + side] = face[:, ::-1] if index % 2 else face
    return frame


def to_u8(values: NDArray[np.floating]) -> U8:
    return np.asarray(np.rint(values).clip(0, 255), np.uint8)


def noisy(values: U8, sigma: float, rng: Generator) -> U8:
    return to_u8(values + sigma * rng.standard_normal(values.shape, np.float32))


def unit(rows: F32) -> F32:
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))


def sift_pair(pool: U8, n: int, rng: Generator) -> tuple[U8, U8]:
    """(query, train): real descriptors, then blends of two; half the queries are noisy train rows."""
    rows = pool[rng.permutation(len(pool))[: 2 * n]]
    a, b = rng.integers(len(pool), size=(2, 2 * n - len(rows)))
    share = rng.uniform(0.3, 0.7, (len(a), 1)).astype(np.float32)
    rows = rng.permutation(np.vstack([rows, to_u8(512 * unit(share * pool[a] + (1 - share) * pool[b]))]))
    query, train = rows[:n], rows[n:]
    query[::2] = noisy(train[rng.permutation(n)[: len(query[::2])]], 8, rng)
    return query, train


def float_pair(n: int, width: int, rng: Generator) -> tuple[F32, F32]:
    """Unit rows; half the queries are noisy train rows."""
    query, train = rng.standard_normal((2, n, width), np.float32)
    query[::2] = train[rng.permutation(n)[: n // 2]] + 0.3 * query[::2]
    return unit(query), unit(train)


def bits_pair(n: int, width: int, rng: Generator) -> tuple[U8, U8]:
    """Half the queries are train rows with a tenth of their bits flipped."""
    query, train = rng.integers(0, 256, (2, n, width), np.uint8)
    query[::2] = train[rng.permutation(n)[: n // 2]] ^ np.packbits(rng.random((n // 2, 8 * width)) < 0.1, axis=1)
    return query, train


def correspondences(inlier_percent: int, rng: Generator) -> F32:
    """2000 rows of (x, y, x', y', is_inlier) in a 1920x1080 frame; inliers have 0.5 px of noise."""
    src, dst = rng.uniform(0, [1920, 1080], (2, 2000, 2))
    inlier = rng.permutation(2000) < 20 * inlier_percent
    mapped = cv2.perspectiveTransform(src[None], HOMOGRAPHY)[0] + rng.normal(0, 0.5, src.shape)
    return np.column_stack([src, np.where(inlier[:, None], mapped, dst), inlier]).astype(np.float32)


def best_template(image: U8, size: str, rng: Generator) -> tuple[slice, slice]:
    """The most textured of 32 random windows."""
    width, height = map(int, size.split("x"))
    corners = rng.integers(0, [image.shape[1] - width, image.shape[0] - height], (32, 2)).tolist()
    return max((np.s_[y : y + height, x : x + width] for x, y in corners), key=lambda window: image[window].std())


def template_inputs(images: dict[str, U8]) -> dict[str, NDArray[Any]]:
    """Scenes, their templates with noise added, a round mask, and kernels."""
    rng, gray = default_rng(10), images["scene_1920x1080"]
    scenes = {"1920x1080": gray, "22000x1000": mosaic(22000, 1000, 3), "640x480": images["scene_640x480"]}
    arrays: dict[str, NDArray[Any]] = dict(scenes)
    chosen = [("1920x1080", "16x16"), ("1920x1080", "64x64"), ("22000x1000", "792x408"), ("640x480", "32x32")]
    for scene, size in chosen + [("1920x1080", size) for size in ("5x5", "32x32", "45x45", "200x150", "800x400")]:
        arrays[f"{scene}_template_{size}"] = noisy(scenes[scene][best_template(scenes[scene], size, rng)], 2, rng)
    arrays["1000x22000"] = arrays["22000x1000"].T
    arrays["1000x22000_template_408x792"] = arrays["22000x1000_template_792x408"].T
    kinds = {
        "floats": gray / np.float32(255),
        "deep": gray * np.uint16(256) + rng.integers(0, 256, gray.shape, np.uint16),
        "colour": np.dstack([gray, gray[::-1], gray[:, ::-1]]),
    }
    window = best_template(gray, "64x64", rng)
    for kind, image in kinds.items():
        arrays[f"1920x1080_{kind}"], arrays[f"1920x1080_{kind}_template_64x64"] = image, image[window]
    arrays["disc_64x64"] = (np.hypot(*np.mgrid[-31.5:32, -31.5:32]) < 32).view(np.uint8)
    arrays["4096x4096_floats"] = images["scene_8192x8192"][:4096, :4096] / np.float32(255)
    for width, height in [(129, 129), (5, 5), (11, 11), (21, 21), (32, 32), (800, 400)]:
        arrays[f"kernel_{width}x{height}"] = rng.standard_normal((height, width), np.float32) / np.float32(width)
    return arrays


def parts(name: str) -> tuple[U8, U8, NDArray[np.float64]]:
    """A mosaic with dimmed, noisy copies of a cup, each in a cell of its own; the cup; and their poses."""
    (size, part, count, angles, scales), rng = PARTS[name], default_rng(14)
    scene = mosaic(*size, 7, [name for name in NAMES if name != "coffee.png"]).astype(np.float32)
    cup = cv2.resize(photo("coffee.png"), part, interpolation=cv2.INTER_AREA if part[0] < 600 else cv2.INTER_CUBIC)
    cell, centre = np.hypot(*part) * scales[1] + 2, np.array(part) / 2 - 0.5
    across, down = (int(side / cell) for side in size)
    cells = np.column_stack(np.divmod(rng.permutation(across * down)[:count], down))
    poses = np.column_stack([(cells + 0.5) * cell, rng.uniform(*angles, count), np.geomspace(*scales, count + 2)[1:-1]])
    for x, y, angle, scale in poses:
        left, top, side = int(x - cell / 2), int(y - cell / 2), int(cell)
        matrix = cv2.getRotationMatrix2D(centre, -angle, scale)
        matrix[:, 2] += [x - left, y - top] - centre
        copy = cv2.warpAffine(cup, matrix, (side, side), flags=cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REPLICATE)
        window = scene[top : top + side, left : left + side]
        window += cv2.warpAffine(np.ones(cup.shape, np.float32), matrix, (side, side)) * (0.8 * copy + 20 - window)
    return noisy(to_u8(scene), 2, rng), np.asarray(cup), poses


def write(out: Path) -> None:
    """Does nothing if this very file wrote them before."""
    stamp, source = out / "workloads.txt", Path(__file__).read_text()
    if stamp.exists() and stamp.read_text() == source:
        return
    out.mkdir(parents=True, exist_ok=True)
    images = {f"scene_{w}x{h}": mosaic(w, h, seed) for seed, (w, h) in enumerate([(1920, 1080), (3840, 2160)])}
    images["scene_8192x8192"] = np.tile(images["scene_3840x2160"][:2048, :2048], (4, 4))
    images["scene_640x480"] = mosaic(640, 480, 6)
    images["faces_1920x1080"] = faces()
    images["faces_640x480"] = images["faces_1920x1080"][:480, :640]
    warped = cv2.warpPerspective(images["scene_1920x1080"], HOMOGRAPHY, (1920, 1080), flags=cv2.INTER_CUBIC)
    images["warped_1920x1080"] = noisy(warped, 1, default_rng(13))
    for name in PARTS:
        images[f"parts_{name}"], images[f"parts_{name}_template"], poses = parts(name)
        np.save(out / f"parts_{name}_poses.npy", poses)
    for name, image in images.items():
        cv2.imwrite(str(out / f"{name}.pgm"), image)
    for name, array in template_inputs(images).items():
        np.save(out / f"{name}.npy", np.ascontiguousarray(array))

    rng = default_rng(11)
    pool = to_u8(cv2.SIFT_create().detectAndCompute(images["scene_3840x2160"], None)[1])
    pairs: dict[str, tuple[NDArray[Any], NDArray[Any]]]
    pairs = {f"sift_{thousands}k": sift_pair(pool, 1000 * thousands, rng) for thousands in (2, 8, 35, 200)}
    pairs |= {f"float{width}_35k": float_pair(35_000, width, rng) for width in (64, 256)}
    pairs["bits256_35k"] = bits_pair(35_000, 32, rng)
    pairs["bits488_35k"] = bits_pair(35_000, 61, rng)
    pairs |= {f"float{width}_8k": float_pair(8000, width, rng) for width in (61, 128, 512)}
    # Five copies of 200k rows, each with its columns turned by another step.
    million = np.vstack([np.roll(pairs["sift_200k"][1], 8 * turn, axis=1) for turn in range(5)])
    few, floats = pairs["sift_200k"][0][:100], rng.standard_normal((1_000_100, 64), np.float32)
    pairs |= {"sift_1x1M": (few[:1], million), "sift_100x1M": (few, million), "sift_1Mx100": (million, few)}
    pairs |= {"float64_1x1M": (floats[:1], floats[100:]), "float64_1Mx100": (floats[100:], floats[:100])}
    for name, (query, train) in pairs.items():
        np.save(out / f"{name}_query.npy", query)
        np.save(out / f"{name}_train.npy", train)
    for percent in (50, 1):
        np.save(
            out / f"mask_{percent}.npy", (rng.integers(100, size=(8000, 8000), dtype=np.uint8) < percent).view(np.uint8)
        )

    rng = default_rng(12)
    for percent in (50, 15):
        np.save(out / f"homography_{percent}.npy", correspondences(percent, rng))
    stamp.write_text(source)
