import subprocess
import sys

import lanner
from databases import content

# Two workers of one core each. Midway, one that is running a task is killed.
ON_RAY = """
import sys, lanner, ray
import psutil  # Ray brings its own.

killed = []

def kill_one(share):
    if share > 0.4 and not killed:
        family = psutil.Process().children(recursive=True)
        for worker in [one for one in family if one.name().startswith("ray::run_tasks")][:1]:
            worker.kill()
            killed.append(share)

ray.init("local", num_cpus=2, num_gpus=0, include_dashboard=False, object_store_memory=100_000_000)
found = lanner.collect(*sys.argv[1:], max_features=150, ray=True, progress=kill_one)
assert killed[0] < 1 and found.new_pairs == 2415 and ray.is_initialized()
"""


def test_a_cluster_that_loses_a_worker_gives_the_same_database(flight, tmp_path):
    subprocess.run([sys.executable, "-c", ON_RAY, flight, tmp_path / "cluster.db"], check=True, timeout=300)
    lanner.collect(flight, tmp_path / "single.db", max_features=150, device="cpu")
    assert content(tmp_path / "cluster.db") == content(tmp_path / "single.db")
