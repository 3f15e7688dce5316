"""Many threads on one cascade and device, and several processes on one GPU. Every result must be the serial one."""

import multiprocessing
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lanner
import numpy as np
from cases import require

HEADER = ["sharing one cascade", "device", "frames", "frames a second", "peak MB after half", "peak MB"]
SIZES = [(1920, 1080), (640, 480), (1280, 720), (320, 240), (801, 603), (1024, 768), (450, 1000), (1600, 400)]
FRAMES_EACH = 200


def share(inputs: Path, name: str, threads: int, limit: str | None = None) -> tuple[float, float, int, int]:
    """When the threads started and ended, and the peak memory after half of their frames and after all."""
    scene, cascade = lanner.imread(inputs / "faces_1920x1080.pgm"), lanner.Cascade("face")
    frames, device = [scene[:height, :width].copy() for width, height in SIZES], lanner.Device(name, limit)
    serial = [cascade.detect(frame, details=True, device=device) for frame in frames]

    def work(thread: int, count: int = FRAMES_EACH // 2) -> None:
        for index in np.random.default_rng(thread).permutation(count) % len(frames):
            found = cascade.detect(frames[index], details=True, device=device)
            require(all(map(np.array_equal, found, serial[index])), "a result differs from the serial one")

    with ThreadPoolExecutor(threads) as pool:
        # Each thread's first call opens a stream.
        list(pool.map(work, range(threads), [len(frames)] * threads))
        start, peaks = time.time(), []
        for half in range(2):
            list(pool.map(work, range(half * threads, (half + 1) * threads)))
            peaks.append(device.stats().peak_bytes)
        return start, time.time(), peaks[0], peaks[1]


def rows_for(inputs: Path, name: str) -> list[list[str]]:
    def row(title: str, threads: int, runs: list[tuple[float, float, int, int]]) -> list[str]:
        starts, ends, *peaks = zip(*runs, strict=True)
        frames = len(runs) * threads * FRAMES_EACH
        figures = frames, frames / (max(ends) - min(starts)), *(sum(peak) / 1e6 for peak in peaks)
        return [title, name, *(f"{figure:.0f}" for figure in figures)]

    table = [row(f"threads: {threads}", threads, [share(inputs, name, threads)]) for threads in (1, 2, 4, 8, 32)]
    table.append(row("threads: 32, under 32MB", 32, [share(inputs, name, 32, "32MB")]))
    with multiprocessing.get_context("spawn").Pool(4) as processes:
        runs = processes.starmap(share, [(inputs, name, 8)] * 4, chunksize=1)
    return [*table, row("4 processes of 8 threads", 8, runs)]
