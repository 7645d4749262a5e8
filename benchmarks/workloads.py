"""The pools that are measured. One measurement: python benchmarks/workloads.py NAME JOBS NODES TRANSPORT"""

import json
import resource
import sys
import time

from peer import CORES, JOB_S

from poolemu.emulator import journal
from poolemu.emulator.classads import bindings
from poolemu.emulator.spec import HostSpec, JobGroup, Program, Variant
from poolemu.properties.running.player import play
from poolemu.properties.scenarios.scenario import Run, Scenario

DAY_S = 86_400
PER_SUBMIT = 20_000  # MAX_JOBS_PER_SUBMISSION
JOB = {
    "executable": "job.sh",
    "output": "out.$(Cluster).$(Process)",
    "log": "job.log",
    "should_transfer_files": "YES",
}


def pool(jobs, nodes, commands=(), settings=(), program=None, steps=(), until=None):
    common = {"users": {"alice": 2001}, "settings": {"UID_DOMAIN": "example.org", **dict(settings)}}
    hosts = [HostSpec("cm", ("manager",), **common), HostSpec("submit", ("submit",), **common)]
    hosts += [
        HostSpec(f"node{n}", ("execute",), cpus=CORES, memory=CORES * 2048, **common) for n in range(nodes)
    ]
    counts = [min(PER_SUBMIT, jobs - first) for first in range(0, jobs, PER_SUBMIT)]
    return Scenario(
        hosts=tuple(hosts),
        programs={"job.sh": program or Program(seconds=JOB_S, stdout="done\n")},
        submits={f"{count}.sub": (JobGroup(JOB | dict(commands), count),) for count in counts},
        steps=(*(Run(0, f"condor_submit {count}.sub") for count in counts), *steps),
        until=until,
    )


def release(jobs, nodes):
    return pool(jobs, nodes, {"hold": "True"}, steps=[Run(10, "condor_release -all")], until=20)


def unmatched(jobs, nodes):
    return pool(jobs, nodes, {"request_memory": "1 TB"}, until=3600)


def month(jobs, nodes, days=30):
    """Jobs of two hours. Each tenth never ends, is held after a day, and is removed four weeks later."""
    endless = tuple(Variant(proc=proc, seconds=1000 * DAY_S) for proc in range(0, jobs, 10))
    policy = {
        "SYSTEM_PERIODIC_HOLD": f"JobStatus == 2 && time() - EnteredCurrentStatus > {DAY_S}",
        "SYSTEM_PERIODIC_REMOVE": f"JobStatus == 5 && time() - EnteredCurrentStatus > {28 * DAY_S}",
    }
    program = Program(seconds=7200, stdout="done\n", variants=endless)
    return pool(jobs, nodes, settings=policy, program=program, until=days * DAY_S)


WORKLOADS = {
    "batch": pool,
    "release": release,
    "unmatched": unmatched,
    "month": month,
    "three-days": lambda jobs, nodes: month(jobs, nodes, days=3),
}


def peak_mib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure(name, jobs, nodes, transport):
    scenario = WORKLOADS[name](jobs, nodes)
    bindings.classad2()
    began = time.process_time()
    outcome = play(scenario, transport)
    cpu_s, mib = time.process_time() - began, peak_mib()
    assert not outcome.violations, outcome.violations[0]
    left = len(outcome.pool.journal.of(journal.JobLeft))
    assert left == jobs or name not in ("batch", "month"), f"only {left} jobs ended"
    messages = outcome.pool.network.delivered / jobs
    return {
        "cpu_s": cpu_s,
        "mib": mib,
        "messages": messages,
        "seconds": outcome.seconds,
        "digest": outcome.digest,
    }


if __name__ == "__main__":
    name, jobs, nodes, transport = sys.argv[1:]
    print(json.dumps(measure(name, int(jobs), int(nodes), transport)))
