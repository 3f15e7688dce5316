import subprocess
import sys
import textwrap
import threading

import lanner
import numpy as np
import pytest

MANY = np.random.default_rng(0).integers(0, 256, (1000, 128), np.uint8)


def run_python(code):
    program = "import os, signal, threading, numpy as np, lanner\n" + textwrap.dedent(code)
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=30).stdout


def test_devices_are_listed_and_opened_by_name():
    listed = lanner.devices()
    assert listed[-1].name == "cpu"
    assert lanner.Device().name == next(info.name for info in listed if not info.is_software)
    assert lanner.Device(" CPU ", "256MB").memory_limit == 256_000_000
    with pytest.raises(lanner.DeviceError, match="cuda:99"):
        lanner.Device("cuda:99")
    with pytest.raises(ValueError, match="auto, cpu"):
        lanner.Device("gpu")
    with pytest.raises(ValueError, match="lots"):
        lanner.Device("cpu", "lots")


def test_a_job_that_cannot_fit_is_a_memory_error(device):
    with pytest.raises(MemoryError, match=r"\d+ bytes are needed but only 1000000"):
        lanner.sift(np.zeros((900, 900), np.uint8), device=lanner.Device(device.name, "1MB"))


def test_stats_count_the_work(photo, device):
    fresh = lanner.Device(device.name)
    lanner.sift(photo, device=fresh)
    stats = fresh.stats()
    assert min(stats.peak_bytes, stats.launches, stats.longest_launch_ms) > 0


def test_progress_ends_at_one_and_can_cancel(device):
    reports = []
    lanner.knn(MANY[:10], MANY, device=device, progress=reports.append)
    assert reports[-1] == 1
    with pytest.raises(ZeroDivisionError):
        lanner.knn(MANY, np.tile(MANY, (10, 1)), device=device, progress=lambda share: share / 0)


def test_other_threads_run_during_a_call():
    """The call can end only after a line that another thread runs while it is in progress."""
    released, rows = threading.Event(), np.tile(MANY, (1000, 1))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)

    def stop_once_released(_):
        if released.is_set():
            raise StopIteration

    timer = threading.Timer(0.2, released.set)
    timer.start()
    try:
        with pytest.raises(StopIteration):
            lanner.knn(rows[:50_000], rows, device="cpu", progress=stop_once_released)
    finally:
        sys.setswitchinterval(interval)


def test_ctrl_c_stops_a_long_call(device):
    code = f"""
        device, rows = lanner.Device("{device.name}"), np.zeros((3_000_000, 8), np.uint8)
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits it ignored.
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            lanner.knn(rows, rows, device=device, progress=lambda share: share < 1 or print("finished"))
        except KeyboardInterrupt:
            print("stopped", lanner.knn([[1]], [[3], [2]], device=device)[0])
    """
    assert run_python(code) == "stopped [[1 0]]\n"


def test_a_forked_child_can_use_the_cpu_and_is_told_about_the_gpu(device):
    code = f"""
        rows = np.zeros((2000, 8), np.uint8)
        device = lanner.Device("{device.name}")
        lanner.knn(rows, rows, device=device)
        if os.fork() == 0:
            print(lanner.knn(rows, rows, device="cpu")[0].sum(), flush=True)
            try:
                lanner.knn(rows, rows, device=device)
            except lanner.DeviceError as error:
                print("spawn" in str(error), flush=True)
            del device
            os._exit(0)  # As multiprocessing does: some drivers' exit handlers hang in a child.
        print(os.wait()[1])
    """
    assert run_python(code) == ("2000\n0\n" if device.name == "cpu" else "2000\nTrue\n0\n")


def test_importing_loads_no_driver_and_no_other_package():
    script = (
        "import sys, lanner; print(open('/proc/self/maps').read() if sys.platform == 'linux' else '', *sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert not [name for name in ("libcuda", "libvulkan", "cv2", "torch") if name in loaded]
    assert "lanner._lanner" in loaded


def test_the_interpreter_can_exit_with_work_in_flight(device):
    code = f"""
import threading, time, numpy as np, lanner
device, rows = lanner.Device("{device.name}"), np.zeros((3_000_000, 8), np.uint8)
for _ in range(3):
    threading.Thread(target=lanner.knn, args=(rows, rows), kwargs={{"device": device}}, daemon=True).start()
time.sleep(0.5)
"""
    outcome = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=30)
    assert (outcome.returncode, outcome.stderr) == (0, "")
