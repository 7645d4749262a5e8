"""The pools that are measured. One measurement: python benchmarks/workloads.py NAME SIZE... [--days N]"""

import argparse
import cProfile
import json
import resource
import tempfile
import time
from pathlib import Path

import attrs
import site_week
from peer import CORES, JOB_S

from poolemu import reports
from poolemu.emulator.classads import bindings
from poolemu.emulator.errors import BadInput
from poolemu.emulator.spec import HostSpec, JobGroup, Program, Variant
from poolemu.loading import site_scenario
from poolemu.properties.running.player import play
from poolemu.properties.scenarios.loading.sites import Nodes, Site
from poolemu.properties.scenarios.scenario import Run, Scenario
from poolemu.properties.scenarios.workloads.plan import WorkloadPlan

DAY_S = 86_400
PER_SUBMIT = 20_000  # MAX_JOBS_PER_SUBMISSION
JOB = {
    "executable": "job.sh",
    "output": "out.$(Cluster).$(Process)",
    "log": "job.log",
    "should_transfer_files": "YES",
}


def pool(jobs, nodes, commands=(), settings=(), program=None, steps=(), until=None, memory=CORES * 2048):
    common = {"users": {"alice": 2001}, "settings": {"UID_DOMAIN": "example.org", **dict(settings)}}
    hosts = [HostSpec("cm", ("manager",), **common), HostSpec("submit", ("submit",), **common)]
    hosts += [HostSpec(f"node{n}", ("execute",), cpus=CORES, memory=memory, **common) for n in range(nodes)]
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


def month(jobs, nodes):
    """Jobs of two hours. Each tenth never ends, is held after a day, and is removed four weeks later."""
    endless = tuple(Variant(proc=proc, seconds=1000 * DAY_S) for proc in range(0, jobs, 10))
    policy = {
        "SYSTEM_PERIODIC_HOLD": f"JobStatus == 2 && time() - EnteredCurrentStatus > {DAY_S}",
        "SYSTEM_PERIODIC_REMOVE": f"JobStatus == 5 && time() - EnteredCurrentStatus > {28 * DAY_S}",
    }
    program = Program(seconds=7200, stdout="done\n", variants=endless)
    return pool(jobs, nodes, settings=policy, program=program, until=30 * DAY_S)


def differing(jobs, nodes):
    """Each job asks for its own memory. The nodes have enough, so the cores are the limit at any size."""
    return pool(jobs, nodes, {"request_memory": "1000 + $(Process)"}, memory=CORES * (2048 + jobs))


def users(count, nodes):
    """Each user submits ten jobs at once."""
    scenario, names = pool(10, nodes), {f"user{n}": 2001 + n for n in range(count)}
    return attrs.evolve(
        scenario,
        hosts=tuple(attrs.evolve(host, users=names) for host in scenario.hosts),
        steps=tuple(Run(0, "condor_submit 10.sub", user=name) for name in names),
    )


def trickle(jobs, nodes):
    """Each quarter of an hour brings 50 jobs, so the queue stays short however many pass through it."""
    steps = tuple(Run(900 * number, "condor_submit 50.sub") for number in range(jobs // 50))
    return attrs.evolve(pool(50, nodes), steps=steps)


def flood(jobs, nodes):
    """One submit of all the jobs, to a schedd whose limits allow it."""
    scenario = pool(
        1, nodes, settings={"MAX_JOBS_PER_OWNER": str(jobs), "MAX_JOBS_PER_SUBMISSION": str(jobs)}
    )
    return attrs.evolve(scenario, submits={"1.sub": (JobGroup(JOB, jobs),)})


def site(scale):
    """The site's week, loaded as `poolemu run --config --history --nodes` loads it."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        site_week.write(folder, scale)
        scenario = site_scenario(
            [folder / "site.conf"],
            nodes=[Nodes.parse(f"{scale}x64x256G")],
            site=Site(workload=WorkloadPlan(history=[folder / "history.jsonl"])),
        )
    return attrs.evolve(scenario, also_properties=("jobs-can-start",))


WORKLOADS = {
    "batch": pool,
    "differing": differing,
    "users": users,
    "trickle": trickle,
    "flood": flood,
    "site": site,
    "release": release,
    "unmatched": unmatched,
    "month": month,
}


def peak_mib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def report_s(outcome):
    """Do what `run --out` does once the run is over, then `why` on its first job. Return the CPU seconds."""
    began = time.process_time()
    with tempfile.TemporaryDirectory() as name:
        report = reports.Report(outcome, reports.save_run(outcome, Path(name)))
        report.write(Path(name))
        assert report.summary() and report.why("1.0")
    return time.process_time() - began


def measure(name, sizes, transport="memory", days=None, out=False, address_space=None, profile=None):
    if address_space:
        resource.setrlimit(resource.RLIMIT_AS, (address_space * 2**20,) * 2)
    scenario = WORKLOADS[name](*sizes)
    if days is not None:
        scenario = attrs.evolve(scenario, until=days * DAY_S)
    bindings.classad2()
    profiler = cProfile.Profile()
    began = time.process_time()
    try:
        outcome = (
            profiler.runcall(play, scenario, transport, out) if profile else play(scenario, transport, out)
        )
    except BadInput as refusal:
        if not address_space:
            raise
        return {"cpu_s": time.process_time() - began, "mib": peak_mib(), "refusal": str(refusal)}
    cpu_s = time.process_time() - began
    if profile:
        profiler.dump_stats(profile)
    assert not outcome.violations, outcome.violations[0]
    jobs = len(outcome.ads)
    left = jobs - sum(len(outcome.pool.latest_queue(host)) for host in outcome.pool.submit_hosts)
    assert left == jobs or days or name in ("release", "unmatched"), f"only {left} of {jobs} jobs ended"
    return {
        "cpu_s": cpu_s,
        **({"report_s": report_s(outcome)} if out else {}),
        "mib": peak_mib(),
        "jobs": jobs,
        "messages": outcome.pool.network.delivered / jobs,
        "seconds": outcome.seconds,
        "digest": outcome.digest,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Play one workload, and print what it cost.")
    parser.add_argument("name", choices=WORKLOADS)
    parser.add_argument("sizes", nargs="+", type=int, help="jobs or users, and nodes; or the site's scale")
    parser.add_argument("--transport", default="memory")
    parser.add_argument("--days", type=float, help="stop after this many days")
    parser.add_argument("--out", action="store_true", help="also write the report, and ask `why`")
    parser.add_argument("--address-space", type=int, help="a limit in MiB, as `ulimit -v` sets")
    parser.add_argument("--profile", help="a file for cProfile's statistics")
    print(json.dumps(measure(**vars(parser.parse_args()))))
