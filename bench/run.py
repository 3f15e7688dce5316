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
from functools import partial
from pathlib import Path

import lanner
import peers
import workloads
from cases import Case, Target, all_cases, require

ROOT = Path(__file__).resolve().parent.parent
HEADER = ["work", "device", "Rust", "Python", "command", "fastest peer here", "ratio", "target"]


def median_ms(call: Callable[[], object]) -> float:
    """The median of up to 101 warm runs, or of a second's worth but at least three."""
    call()
    times: list[float] = []
    while len(times) < 3 or (len(times) < 101 and sum(times) < 1):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")


def verdict(label: str, ms: float, target: Target) -> str:
    outcome = "goal met" if ms <= target.goal else "met" if ms <= target.must else "**missed**"
    return f"{label} {target.must:g} (goal {target.goal:g}): {outcome}"


def measure(case: Case, info: lanner.DeviceInfo, device: lanner.Device, threads: int, binaries: Path) -> list[str]:
    is_gpu = info.name != "cpu"
    count = case.check(case.call(device))
    python = median_ms(partial(case.call, device))
    timed = subprocess.check_output([binaries / "lanner-bench", info.name, str(threads), case.job], text=True).split()
    rust = float(timed[0])
    require(int(timed[1]) == count, f"{case.name}: Rust counts {timed[1]} but Python {count}")
    command = [str(binaries / "lanner"), *case.command, "--device", info.name, "--threads", str(threads)]
    whole_process = figure(median_ms(partial(subprocess.check_output, command))) if case.command else ""

    rivals = sorted((median_ms(peer.prepare()), peer.name) for peer in case.peers if peer.is_on_gpu == is_gpu)
    # A GPU peer keeps its data on the card, as the Rust timer does; a CPU peer is called from Python.
    ratio = rivals[0][0] / (rust if is_gpu else python) if rivals else 0
    verdicts = []
    if info.name.startswith("cuda") and "H100" in info.description:
        targets = [("Rust", rust, case.rust_target), ("Python", python, case.python_target)]
        verdicts = [verdict(label, ms, target) for label, ms, target in targets if target]
    elif not is_gpu and rivals and case.cpu_speedup:
        needs_vnni = case.job.startswith("knn") and info.variants[0] not in ("avx512", "avx-vnni")
        outcome = "only with VNNI" if needs_vnni else "met" if ratio >= case.cpu_speedup else "**missed**"
        verdicts = [f"{case.cpu_speedup:g}x: {outcome}"]
    rival = [f"{figure(rivals[0][0])} {rivals[0][1]}", f"{ratio:.1f}x"] if rivals else ["", ""]
    return [case.name, info.name, figure(rust), figure(python), whole_process, *rival, "; ".join(verdicts)]


def write_section(page: Path, title: str, rows: list[list[str]]) -> None:
    """Replaces this machine's section of the page, or adds it at the end."""
    table = "".join(f"| {' | '.join(row)} |\n" for row in [HEADER, ["---"] * len(HEADER), *rows])
    section = f"### {title}\n\n{table}"
    text = page.read_text() if page.exists() else ""
    old = re.search(rf"### {re.escape(title)}\n\n(\|.*\n)+", text)
    page.write_text(text.replace(old[0], section) if old else f"{text}\n{section}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=os.cpu_count(), help="for Lanner and its peers alike")
    parser.add_argument("--binaries", type=Path, default=ROOT / "target/release", help="holds lanner and lanner-bench")
    parser.add_argument("--inputs", type=Path, default=ROOT / "bench/inputs", help="where the inputs are written")
    parser.add_argument("--page", type=Path, default=ROOT / "docs/benchmark.md", help="the page to update")
    options = parser.parse_args()

    workloads.write(options.inputs)
    peers.set_threads(options.threads)
    # The best device of each back end.
    infos = {info.name[:4]: info for info in reversed(lanner.devices()) if not info.is_software}
    devices = [(info, lanner.Device(info.name, threads=options.threads)) for info in reversed(infos.values())]
    rows = []
    for case in all_cases(options.inputs):
        for info, device in devices:
            if info.name != "cpu" or not case.is_for_gpus_only:
                rows.append(measure(case, info, device, options.threads, options.binaries))
                print(" | ".join(rows[-1]), flush=True)

    cpu = infos["cpu"]
    title = f"{cpu.description}, {options.threads} threads, {cpu.variants[0]}"
    write_section(options.page, title if len(devices) == 1 else f"{devices[0][0].description}; {title}", rows)


if __name__ == "__main__":
    main()
