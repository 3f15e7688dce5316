"""Runs a collection's tasks on Ray, which places them and repeats those whose worker dies.

This process is the one writer, and the only one that needs the photos and the database.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

from lanner import _lanner
from lanner._collect import Job
from lanner._devices import Progress
from lanner._errors import DeviceError

try:
    import ray
except ImportError as error:
    raise ImportError("running on Ray needs the extra: pip install 'lanner[ray]'") from error

Task: TypeAlias = tuple[bytes, list[int]]
Counts: TypeAlias = tuple[int, int, int, int, int, list[tuple[str, str]]]
# More than this many threads do not keep a GPU any busier.
_MOST_THREADS = 16


class Worker(NamedTuple):
    device: str
    memory_limit: int | str | None
    threads: int | None
    version: str = _lanner.version


@cache
def _open(worker: Worker) -> _lanner.Device:
    if worker.version != _lanner.version:
        raise DeviceError(f"a worker has Lanner {_lanner.version}, but the writer has {worker.version}")
    return _lanner.Device(worker.device, worker.memory_limit, 1)


def run_tasks(worker: Worker, tasks: list[Task], photos: list[int], *features: bytes) -> list[bytes]:
    """Each on a thread of its own, so that some decode or verify while others wait for the GPU."""
    device, of_photo = _open(worker), dict(zip(photos, features, strict=True))
    with ThreadPoolExecutor(len(tasks)) as pool:
        return list(pool.map(lambda task: _lanner.run_task(device, task[0], [of_photo[one] for one in task[1]]), tasks))


def _shares(worker: Worker) -> tuple[int, int]:
    """The GPUs and the cores of a worker: one card with its share of its machine's cores, or else one core."""
    machines = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("GPU")]
    if worker.device == "cpu" or (worker.device == "auto" and not machines):
        return 0, worker.threads or 1
    cores = min((int(machine.get("CPU", 0) // machine["GPU"]) for machine in machines), default=1)
    return 1, worker.threads or min(cores, _MOST_THREADS)


def collect_on_ray(job: Job, address: str | None, worker: Worker, progress: Progress) -> Counts:
    is_connected = ray.is_initialized()
    if not is_connected:
        ray.init(address)
    try:
        gpus, cores = _shares(worker)
        collection = _lanner.Collection(job, 16 if gpus else 4)
        try:
            _lead(collection, worker if gpus else worker._replace(device="cpu"), gpus, cores, progress)
        finally:
            counts = collection.close()
        assert counts is not None
        return counts
    finally:
        if not is_connected:
            ray.shutdown()


def _lead(collection: _lanner.Collection, worker: Worker, gpus: int, cores: int, progress: Progress) -> None:
    # By default Ray would start a new process, and so open the GPU anew, for each task.
    remote = ray.remote(num_gpus=gpus, num_cpus=cores, max_calls=0, max_retries=10)(run_tasks)
    # A machine keeps the features that it has been sent for as long as they are referred to.
    shared = lru_cache(collection.worth_keeping())(lambda photo: ray.put(collection.features(photo)))
    running: list[Any] = []
    try:
        while True:
            resources = ray.cluster_resources()
            workers = resources.get("GPU", 0) if gpus else resources.get("CPU", 0) // cores
            # More tasks than workers hide the transfers, and let an autoscaler see the demand.
            while len(running) <= 2 * workers and (tasks := list(islice(iter(collection.next_task, None), cores or 1))):
                photos = sorted({photo for _, needed in tasks for photo in needed})
                running.append(remote.remote(worker, tasks, photos, *map(shared, photos)))
            if progress:
                progress(collection.fraction())
            if not running:
                return
            ray.wait(running, timeout=0.5)
            done, running = ray.wait(running, num_returns=len(running), timeout=0)
            for outcomes in ray.get(done):
                for outcome in outcomes:
                    collection.store(outcome)
    finally:
        for task in running:
            ray.cancel(task)
