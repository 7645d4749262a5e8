"""Small scenarios, already resolved, for tests of faults and properties."""

import attrs

from poolemu.emulator import journal
from poolemu.emulator.spec import HostSpec, JobGroup, Program
from poolemu.properties.running import player
from poolemu.properties.scenarios.scenario import Inject, Run, Scenario

USERS = {"alice": 2001, "bob": 2002}
SUBMIT = Run(0, "condor_submit job.sub")
DAY_S = 86400
UNHURRIED = dict.fromkeys(
    (
        "NEGOTIATOR_INTERVAL", "UPDATE_INTERVAL", "SCHEDD_INTERVAL", "PERIODIC_EXPR_INTERVAL",
        "POLLING_INTERVAL", "MASTER_UPDATE_INTERVAL",
    ),
    "21600",
) | {"CLASSAD_LIFETIME": "86400"}  # fmt: skip
SHARED = {"FILESYSTEM_DOMAIN": "example.org"}


def fault(at, name, lasts=None, **fields):
    return Inject(at, name, fields, lasts)


def jobs(count=1, **commands):
    plain = {"executable": "job.sh", "output": "out.$(Cluster).$(Process)", "log": "job.log"}
    return (JobGroup({**plain, "should_transfer_files": "YES", **commands}, count),)


def scenario(*steps, job=None, program=None, settings=None, nodes=({},), submits=None, **more):
    """The hosts cm, submit, node1... Each of `nodes` is how that node differs. job.sub is submitted at 0."""
    common = {"UID_DOMAIN": "example.org", **(settings or {})}
    hosts = [HostSpec("cm", ("manager",), settings=common)]
    hosts.append(HostSpec("submit", ("submit",), users=USERS, settings=common))
    for number, node in enumerate(nodes, 1):
        own = {"users": USERS, **node, "settings": common | node.get("settings", {})}
        hosts.append(HostSpec(f"node{number}", ("execute",), **own))
    more.setdefault("programs", {"job.sh": Program(**{"seconds": 100, "stdout": "done", **(program or {})})})
    before = tuple(step for step in steps if step.at == 0)
    return Scenario(
        hosts=tuple(hosts),
        submits={"job.sub": job or jobs(), **(submits or {})},
        steps=(*before, SUBMIT, *steps[len(before) :]),
        **more,
    )


def play(*steps, **more):
    return player.play(scenario(*steps, **more), "memory")


def replay(outcome, **changes):
    return player.play(attrs.evolve(outcome.scenario, **changes), "memory")


def events(outcome, job="1.0", code=None):
    found = [event for event in outcome.pool.journal.of(journal.JobEvent) if event.job == f"submit#{job}"]
    return [event for event in found if event.code == code or (code is None and event.code not in (6, 40))]


def log(outcome, job="1.0"):
    return " ".join(f"{event.code:03}" for event in events(outcome, job))


def ad(outcome, job="1.0"):
    return next(entry["ad"] for entry in outcome.to_json()["jobs"] if entry["id"] == job)


def broken(outcome):
    return list(dict.fromkeys(violation.property for violation in outcome.violations))
