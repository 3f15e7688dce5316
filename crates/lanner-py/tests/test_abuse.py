"""Absurd options and damaged files give a result or a typed error: never a panic, a NaN or a hang."""

import gzip
import inspect
import io
import re
from contextlib import suppress
from functools import partial

import cv2
import lanner
import numpy as np
import pytest
import tifffile
from conftest import ROOT
from lanner import _lanner
from lanner._archives import _arrays_of
from terrain import exif, write_jpeg

NUMBERS = [0, -1, 1, 2**31, 2**32, 2**63, 2**64, -(2**64), 1e-300, 1e-9, 1e300, np.nan, np.inf, -np.inf]
IMAGE = lanner.imread(ROOT / "samples/photos/camera.png")[100:180, 200:290]
POINTS = np.random.default_rng(0).uniform(0, 100, (30, 2))
CALLS = {
    "sift": partial(lanner.sift, IMAGE),
    "orb": partial(lanner.orb, IMAGE),
    "surf": partial(lanner.surf, IMAGE),
    "knn": partial(lanner.knn, IMAGE, IMAGE),
    "radius_search": partial(lanner.radius_search, IMAGE, IMAGE, radius=100),
    "match": partial(lanner.match, IMAGE, IMAGE),
    "match_images": partial(lanner.match_images, IMAGE, IMAGE),
    "find_homography": partial(lanner.find_homography, POINTS, 2 * POINTS),
    "find_fundamental": partial(lanner.find_fundamental, POINTS, 2 * POINTS),
    "match_template": partial(lanner.match_template, IMAGE, IMAGE[:9, :9]),
    "correlate": partial(lanner.correlate, IMAGE, IMAGE[:9, :9]),
    "find": partial(lanner.find, IMAGE, IMAGE[20:60, 20:60]),
    "detect": partial(lanner.Cascade("eye").detect, IMAGE),
}


@pytest.mark.parametrize("name", CALLS)
def test_any_number_in_any_option(name):
    tried = 0
    for option in inspect.signature(CALLS[name]).parameters.values():
        kind = str(option.annotation)
        if not re.search(r"\b(int|float|Range|Size)\b", kind) or "Callable" in kind:
            continue
        values = (
            [(one, other) for one in NUMBERS for other in (one, 1)] if re.search("tuple|Range|Size", kind) else NUMBERS
        )
        for value in values:
            tried += 1
            try:
                result = CALLS[name](**{option.name: value}, device="cpu")
            except lanner.LannerError:
                continue
            except TypeError:
                assert np.array(value).dtype == float, (option.name, value)
                continue
            for array in _arrays_of(result).values() if result is not None else []:
                assert not np.isnan(array).any(), (option.name, value)
    assert tried


def mutants(content, count):
    """With bytes replaced, most of them near the start, with a stretch left out or doubled, or cut short."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        damaged, (start, end) = bytearray(content), sorted(rng.integers(len(content), size=2))
        for place in (len(content) * rng.random(rng.integers(1, 4)) ** 2).astype(int):
            damaged[place] = rng.choice([0, 1, 255, *b"-9e. ", rng.integers(256)])
        spliced = [content[:start] + content[end:], content[:end] + content[start:], content[:end]]
        yield bytes(damaged) if rng.random() < 0.6 else spliced[rng.integers(3)]


def accepted(path, content, count, read):
    """How many of a file's mutants are read."""
    total = 0
    for mutant in mutants(content, count):
        path.write_bytes(mutant)
        with suppress(lanner.LannerError):
            total += read(path) is not False
    return total


def test_damaged_cascades(tmp_path):
    text = gzip.decompress((ROOT / "crates/lanner/cascades/haarcascade_eye.xml.gz").read_bytes()).decode()
    text = re.sub(r"<!--.*?-->|(?<=>)\s+", "", text, flags=re.DOTALL)
    # The first stage, and the features that it uses.
    text = re.sub(r"(</weakClassifiers></_>).*(</stages>)", r"\1\2", text, count=1, flags=re.DOTALL)
    text = re.sub(r"((?:<_><rects>.*?</rects></_>){6}).*(</features>)", r"\1\2", text, count=1, flags=re.DOTALL)
    content = re.sub(r"<stageNum>\d+", "<stageNum>1", text).encode()
    assert (
        accepted(
            tmp_path / "a.xml", content, 1500, lambda path: lanner.Cascade(path).detect(IMAGE[:40, :40], device="cpu")
        )
        > 10
    )


@pytest.mark.parametrize(
    "options",
    [
        {"photometric": "palette", "colormap": np.zeros((3, 256), np.uint16)},
        {"photometric": "rgb", "planarconfig": "separate", "tile": (16, 16)},
        {"photometric": "minisblack", "bigtiff": True},
    ],
)
def test_damaged_tiffs(tmp_path, options):
    tifffile.imwrite(content := io.BytesIO(), np.squeeze([IMAGE[:7, :9]] * (3 if "tile" in options else 1)), **options)
    assert accepted(tmp_path / "a.tif", content.getvalue(), 300, lanner.imread) > 10


def test_damaged_arrays(tmp_path):
    def search(path):
        return _lanner.run_command(["lanner", "knn", str(path), str(path), "--json", "--device", "cpu"]) < 2

    np.save(content := io.BytesIO(), IMAGE[:3, :4])
    assert accepted(tmp_path / "a.npy", content.getvalue(), 400, search) > 3
    lanner.orb(IMAGE, 3, device="cpu").save(tmp_path / "b.npz")
    assert accepted(tmp_path / "a.npz", (tmp_path / "b.npz").read_bytes(), 400, search) > 3
    assert accepted(tmp_path / "a.npz", (tmp_path / "b.npz").read_bytes(), 400, lanner.load) > 10


@pytest.mark.filterwarnings("ignore:skipped")
def test_damaged_photos_and_lists_of_a_collection(tmp_path):
    write_jpeg(tmp_path / "a.jpg", cv2.resize(IMAGE, (16, 16)), exif({0xA210: 3}, {0x920A: 8.5, 0xA20E: 600}))
    for index, mutant in enumerate(mutants((tmp_path / "a.jpg").read_bytes(), 100)):
        (tmp_path / f"{index}.jpg").write_bytes(mutant)
    collect = partial(lanner.collect, tmp_path, tmp_path / "a.db", max_size=64, device="cpu")
    found = collect(window=1)
    assert found.photos + len(found.skipped) == 101
    content = '"1.jpg", ./2.jpg\r\n# é\n3.jpg 4.jpg 0.5'.encode()
    assert accepted(tmp_path / "pairs.txt", content, 60, lambda path: collect(pairs=path)) > 3
