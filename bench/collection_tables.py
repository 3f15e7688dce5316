"""Times whole collections: the pairs of 500 photos on a GPU, and 20 photos beside pycolmap on the CPU."""

import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Any

from cases import require
from terrain import Terrain

HEADER = ["collect", "device", "seconds", "pairs a second", "verified matches", "peak MB", "target"]
SIZE = 1600, 1200
LAYOUTS = {20: (5, 4), 50: (10, 5), 500: (25, 20)}
IN_PYTHON = "import lanner, sys; lanner.collect(*sys.argv[1:3], device=sys.argv[3])"
IN_COLMAP = """import pycolmap, sys
pycolmap.extract_features(sys.argv[2], sys.argv[1], device="cpu")
pycolmap.match_exhaustive(sys.argv[2], device="cpu")"""


def photos(inputs: Path, count: int) -> Path:
    folder = inputs / f"terrain_{count}"
    if len(list(folder.glob("*.jpg"))) != count:
        Terrain(*LAYOUTS[count], SIZE).write(folder)
    return folder


def measure(command: list[Any], database: Path) -> tuple[float, int, int, float]:
    """The seconds of the whole process, the pairs and verified matches that it has left, and its peak of memory."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | {"GLOG_minloglevel": "2"})
    peak = 0
    while process.poll() is None:
        # Linux keeps the peak only while the process lives.
        status = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2]
        peak = int(status.split()[0]) if status else peak
        time.sleep(0.005)
    seconds = time.perf_counter() - start
    require(process.returncode == 0, f"{command} failed")
    with closing(sqlite3.connect(database)) as connection:
        pairs, matches = connection.execute("SELECT count(*), sum(rows) FROM two_view_geometries").fetchone()
    return seconds, pairs, matches, peak * 1024 / 1e6


def rows_for(inputs: Path, name: str, binaries: Path) -> list[list[str]]:
    rows: list[list[str]] = []
    database = Path(tempfile.mkdtemp(dir=inputs)) / "photos.db"

    def run(title: str, command: list[Any], is_fresh: bool = True) -> tuple[float, int, int, float]:
        if is_fresh:
            database.unlink(missing_ok=True)
        seconds, pairs, matches, peak = figures = measure(command, database)
        rows.append([title, name, f"{seconds:.2f}", f"{pairs / seconds:,.0f}", f"{matches:,}", f"{peak:.0f}", ""])
        return figures

    def ours(count: int) -> list[Any]:
        flags = ["--device", name] + ["--max-features", "8192"] * (name != "cpu")
        return [binaries / "lanner", "collect", photos(inputs, count), "--colmap", database, *flags]

    if name == "cpu":
        theirs = run("20 photos, pycolmap", [sys.executable, "-c", IN_COLMAP, photos(inputs, 20), database])
        seconds, _, matches, _ = run("20 photos", ours(20))
        speedup, share = theirs[0] / seconds, matches / theirs[2]
        outcome = "met" if speedup >= 3 and share >= 0.95 else "**missed**"
        rows[-1][-1] = f"3x with 95% of the matches: {speedup:.1f}x with {share:.0%}, {outcome}"
        run("20 photos, from Python", [sys.executable, "-c", IN_PYTHON, photos(inputs, 20), database, name])
    else:
        run("50 photos", ours(50))
        run("500 photos", ours(500))
        with closing(sqlite3.connect(database)) as connection:
            require(connection.execute("SELECT min(rows) FROM keypoints").fetchone()[0] == 8192, "too few features")
            connection.executescript("DELETE FROM matches; DELETE FROM two_view_geometries")
        seconds, pairs, _, _ = run("500 photos, the pairs alone", ours(500), is_fresh=False)
        if name.startswith("cuda"):
            outcome = "goal met" if pairs >= 20_000 * seconds else "met" if pairs >= 8000 * seconds else "**missed**"
            rows[-1][-1] = f"8,000 (goal 20,000): {outcome}"
    shutil.rmtree(database.parent)
    return rows
