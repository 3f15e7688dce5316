"""Times every operation through Rust, Python and the command line beside its peers, and writes the table.

The exit status is 1 if a result is wrong. A missed target only shows in the table.
"""

import argparse
import os
import re
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import collection_tables
import lanner
import scale
import sharing
import workloads
from cascade_cases import cascade_cases
from cases import Case, Target, image_cases, require
from detector_tables import INPUTS_HEADER, TILING_HEADER, input_rows, tiling_rows
from find_cases import find_cases
from opencv_tables import CALLS_HEADER, COMMANDS_HEADER, call_rows, command_rows
from page import update_table
from peers import Peer, set_threads
from search_cases import search_cases
from template_cases import template_cases

ROOT = Path(__file__).resolve().parent.parent
HEADER = ["work", "device", "Rust", "Python", "command", "fastest peer here", "ratio", "target"]


def median_ms(call: Callable[[], object]) -> float:
    """The median of up to 101 warm runs, or of 0.3 seconds' worth but three if they take under a second."""
    times: list[float] = []
    while len(times) < 2 or (len(times) < 4 and sum(times[1:]) < 1) or (len(times) < 102 and sum(times[1:]) < 0.3):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[1:])


Table = tuple[str, list[str], Callable[[Path, str], list[list[str]]], str]


def tables(binaries: Path) -> list[Table]:
    """Each one's subject, its header, what measures its rows, and the back ends that have it."""
    return [
        ("under a memory limit", scale.HEADER, partial(scale.rows_for, median_ms=median_ms), "cuda wgpu"),
        ("features in tiles", TILING_HEADER, partial(tiling_rows, median_ms=median_ms), "cuda wgpu cpu"),
        ("features of other inputs", INPUTS_HEADER, partial(input_rows, median_ms=median_ms), "cuda wgpu cpu"),
        ("shared", sharing.HEADER, sharing.rows_for, "cuda wgpu"),
        ("OpenCV's names", CALLS_HEADER, partial(call_rows, median_ms=median_ms), "cuda cpu"),
        ("commands", COMMANDS_HEADER, partial(command_rows, median_ms=median_ms, binaries=binaries), "cpu"),
        (
            "collections",
            collection_tables.HEADER,
            partial(collection_tables.rows_for, binaries=binaries),
            "cuda wgpu cpu",
        ),
    ]


def figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")


def verdict(label: str, ms: float, target: Target) -> str:
    outcome = "goal met" if ms <= target.goal else "met" if ms <= target.must else "**missed**"
    return f"{label} {target.must:g} (goal {target.goal:g}): {outcome}"


@cache
def peer_ms(peer: Peer) -> float:
    return median_ms(peer.prepare()) / peer.share


def time_in_rust(cases: list[Case], name: str, options: argparse.Namespace) -> list[tuple[float, int]]:
    """Each case's time, and the count to check."""
    command = [options.binaries / "lanner-bench", name, str(options.threads), *(case.job for case in cases)]
    lines = map(str.split, subprocess.check_output(command, text=True).splitlines())
    return [(float(words[0]), int(words[1])) for words in lines]


def measure(
    case: Case, info: lanner.DeviceInfo, device: lanner.Device, in_rust: tuple[float, int], options: argparse.Namespace
) -> list[str]:
    if case.memory_limit:
        device = lanner.Device(info.name, case.memory_limit, options.threads)
    is_gpu, (rust, rust_count), count = info.name != "cpu", in_rust, case.check(case.call(device))
    require(rust_count == count, f"{case.name}: Rust counts {rust_count} but Python {count}")
    python = median_ms(partial(case.call, device))
    command = [options.binaries / "lanner", *case.command, "--device", info.name, "--threads", str(options.threads)]
    times_command = case.command and not info.name.startswith("wgpu")
    whole_process = figure(median_ms(partial(subprocess.check_output, command))) if times_command else ""

    rivals = sorted((peer_ms(peer), peer.name) for peer in case.peers if peer.is_on_gpu == is_gpu)
    # A GPU peer keeps its data on the card, as the Rust timer does; a CPU peer is called from Python.
    ratio = rivals[0][0] / (rust if is_gpu else python) if rivals else 0
    verdicts = []
    if "H100" in info.description:
        on_cuda = [("Rust", rust, case.rust_target), ("Python", python, case.python_target)]
        targets = on_cuda if info.name.startswith("cuda") else [("Rust", rust, case.wgpu_target)]
        verdicts = [verdict(label, ms, target) for label, ms, target in targets if target]
        if case.host_peer and info.name.startswith("cuda"):
            theirs = peer_ms(case.host_peer)
            outcome = "met" if theirs >= 1.5 * python else "**missed**"
            verdicts.append(f"Python 1.5x {case.host_peer.name}'s {figure(theirs)}: {outcome}")
    elif not is_gpu and rivals and case.cpu_speedup:
        needs_vnni = case.job.startswith("knn") and info.variants[0] not in ("avx512", "avx-vnni")
        outcome = "met" if ratio >= case.cpu_speedup else "only with VNNI" if needs_vnni else "**missed**"
        verdicts = [f"{case.cpu_speedup:g}x: {outcome}"]
    rival = [f"{figure(rivals[0][0])} {rivals[0][1]}", f"{ratio:.1f}x"] if rivals else ["", ""]
    row = [case.name, info.name, figure(rust), figure(python), whole_process, *rival, "; ".join(verdicts)]
    print(" | ".join(row), flush=True)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="run the work whose name has this")
    parser.add_argument("--devices", nargs="+", default=["cuda", "wgpu", "cpu"], help="back ends to run")
    parser.add_argument("--threads", type=int, default=os.cpu_count(), help="for Lanner and its peers alike")
    parser.add_argument("--binaries", type=Path, default=ROOT / "target/release", help="holds lanner and lanner-bench")
    parser.add_argument("--inputs", type=Path, default=ROOT / "bench/inputs", help="where the inputs are kept")
    parser.add_argument("--page", type=Path, default=ROOT / "docs/benchmark.md", help="the page to update")
    options = parser.parse_args()

    workloads.write(options.inputs)
    set_threads(options.threads)
    kinds = image_cases, search_cases, template_cases, find_cases, cascade_cases
    cases = [case for kind in kinds for case in kind(options.inputs) if re.search(options.only, case.name)]
    hardware = [info for info in lanner.devices() if not info.is_software]
    for backend in options.devices:
        # The first device of a back end is its best.
        for info in [info for info in hardware if info.name.startswith(backend)][:1]:
            is_gpu, device = backend != "cpu", lanner.Device(info.name, threads=options.threads)
            title = info.description if is_gpu else f"{info.description}, {options.threads} threads, {info.variants[0]}"
            own = [case for case in cases if is_gpu or not case.is_for_gpus_only]
            for case, in_rust in zip(own, time_in_rust(own, info.name, options), strict=True):
                update_table(options.page, title, HEADER, [measure(case, info, device, in_rust, options)])
            for subject, header, rows_for, backends in tables(options.binaries.resolve()):
                if backend in backends and re.search(options.only, header[0]):
                    rows = rows_for(options.inputs, info.name)
                    print(*map(" | ".join, rows), sep="\n", flush=True)
                    update_table(options.page, f"{title}, {subject}", header, rows)


if __name__ == "__main__":
    main()
