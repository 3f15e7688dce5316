"""Searches sets far larger than a memory limit, checks a sample, and times how soon Ctrl-C stops such a search."""

import os
import signal
import threading
import time
from pathlib import Path

import lanner
import numpy as np
from cases import require
from search_cases import direct_distances, first_k, load, sample_of
from search_peers import Rows

LIMIT = "256MB"
HEADER = ["search under 256 MB", "device", "Python", "peak MB", "longest launch", "stopped by Ctrl-C in"]


def stopping_ms(query: Rows, train: Rows, k: int, device: lanner.Device, after_seconds: float) -> float:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    start = time.perf_counter()
    threading.Timer(after_seconds, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        while True:
            lanner.knn(query, train, k, device=device)
    except KeyboardInterrupt:
        return 1e3 * (time.perf_counter() - start - after_seconds)


def rows_for(inputs: Path, name: str) -> list[list[str]]:
    million, table = load(inputs, "sift_1x1M")[2], []
    for title, count, k in [("SIFT 400k", 400_000, 2), ("SIFT 1M", 1_000_000, 2), ("SIFT 400k, k=10", 400_000, 10)]:
        train, device = million[:count], lanner.Device(name, LIMIT)
        query = train[::-1] ^ np.uint8(5)
        start = time.perf_counter()
        indices, _ = lanner.knn(query, train, k, device=device)
        seconds, stats, sample = time.perf_counter() - start, device.stats(), sample_of(query, 40)
        expected = first_k(direct_distances(query[sample], train), k)
        require(np.array_equal(indices[sample], expected), f"{title}: the neighbours are not a direct search's")
        stopped = stopping_ms(query, train, k, device, min(seconds / 3, 0.2))
        figures = 1e3 * seconds, stats.peak_bytes / 1e6, stats.longest_launch_ms, stopped
        table.append([title, name, *(f"{figure:.0f}" if figure >= 10 else f"{figure:.1f}" for figure in figures)])
    return table
