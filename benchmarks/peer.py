"""The peer: lapis-sim, a scheduling simulator with no messages, ClassAds or faults.

Its pins clash with dask's, so it is installed in a folder of its own and run in a process of its own.
"""

import contextlib
import functools
import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path

REQUIREMENT = "lapis-sim==0.4.2"
FOLDER = Path(__file__).with_name(".peer")
JOB_S, CORES = 300, 8


def measure(jobs, nodes):
    """CPU seconds of the simulation alone, and the process's peak MiB."""
    if not FOLDER.exists():
        subprocess.run(
            [sys.executable, "-m", "pip", "install", "-q", "--target", FOLDER, REQUIREMENT], check=True
        )
    command = [sys.executable, __file__, str(jobs), str(nodes)]
    return json.loads(subprocess.check_output(command, env={**os.environ, "PYTHONPATH": str(FOLDER)}))


def cpu_seconds(jobs, nodes):
    return measure(jobs, nodes)["cpu_s"]


def _simulate(count, nodes):
    from lapis.job import Job
    from lapis.pool import StaticPool
    from lapis.scheduler import CondorJobScheduler
    from lapis.simulator import Simulator

    def read_pools(iterable, pool_type, make_drone):
        resources = {"cores": CORES, "memory": CORES * 2048}
        yield pool_type(capacity=nodes, make_drone=functools.partial(make_drone, resources))

    began = time.process_time()
    wants = {"cores": 1, "memory": 128, "walltime": JOB_S}
    jobs = [Job(resources=dict(wants), used_resources=dict(wants)) for _ in range(count)]
    simulator = Simulator()
    simulator.create_job_generator(jobs, iter)
    simulator.create_scheduler(CondorJobScheduler)
    simulator.create_pools(None, read_pools, StaticPool)
    with contextlib.redirect_stdout(None):
        simulator.run()
    cpu_s = time.process_time() - began
    assert all(job.successful for job in jobs)
    return {"cpu_s": cpu_s, "mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}


if __name__ == "__main__":
    print(json.dumps(_simulate(*map(int, sys.argv[1:]))))
