"""Bundles in which a machine leaves service by itself or by a drain: defrag, restarts and idle shutdown."""

import attrs

from ....emulator.spec import Program
from ...scenarios.scenario import Scenario
from ..drawing import Draw, pick
from .bundle import NODE, ON_NODE, Feature, as_root, batch, bundle, submit
from .owners import grace, guest

_SHORT_GRACE = {"MAXJOBRETIREMENTTIME": "130", "MACHINEMAXVACATETIME": "30"}


def _with_partitionable_nodes(pool: Scenario) -> Scenario:
    """Return the pool with three more execute hosts, each of which is a single partitionable slot of two
    cores."""
    node = next(host for host in pool.hosts if host.name == NODE)
    shared = {name: value for name, value in node.settings.items() if name.endswith("_DOMAIN")}
    added = (
        attrs.evolve(
            node, name=f"fragmented{number}", address="", cpus=2, memory=4096, settings=shared | _SHORT_GRACE
        )
        for number in (1, 2, 3)
    )
    return attrs.evolve(pool, hosts=(*pool.hosts, *added))


@bundle
def defrag(draw: Draw, pool: Scenario) -> Feature:
    """The defrag daemon drains a machine of small jobs, for which a large job waits."""
    policy = {
        "DAEMON_LIST": "MASTER, DEFRAG",
        "DEFRAG_INTERVAL": "60",
        "DEFRAG_DRAINING_MACHINES_PER_HOUR": pick(draw, ("60", "120", "60", "2")),
        "DEFRAG_MAX_CONCURRENT_DRAINING": pick(draw, ("1", "-1")),
        "DEFRAG_MAX_WHOLE_MACHINES": pick(draw, ("-1", "1", "3")),
        "DEFRAG_DRAINING_SCHEDULE": pick(draw, ("graceful", "graceful", "quick", "fast")),
        "DEFRAG_DRAINING_START_EXPR": pick(draw, ("FALSE", "FALSE", "RequestCpus == 1")),
        # Each machine is drained once. Otherwise defrag would rightly evict a long job for ever.
        "DEFRAG_REQUIREMENTS": 'LastDrainStartTime =?= undefined && regexp("fragmented[12]", Machine)',
    }
    there = 'regexp("fragmented", TARGET.Machine)'
    return Feature(
        everywhere=policy
        | {"DEFRAG_WHOLE_MACHINE_EXPR": 'Cpus == TotalCpus && regexp("fragmented", Machine)'},
        programs={"defrag-small.sh": guest(draw, 160), "defrag-large.sh": Program(seconds=30)},
        submits={
            "defrag-small.sub": batch("defrag-small.sh", pick(draw, (4, 4, 5)), requirements=there),
            "defrag-large.sub": batch("defrag-large.sh", request_cpus="2", requirements=there),
        },
        steps=(submit(0, "defrag-small.sub"), submit(30, "defrag-large.sub", "bob")),
        reshape=_with_partitionable_nodes,
    )


@bundle
def drain_then_restart(draw: Draw, pool: Scenario) -> Feature:
    """An administrator drains a busy machine, whose daemons then restart or read their config again."""
    command = pick(
        draw,
        (
            f"condor_drain -restart-on-completion {NODE}",
            f"condor_drain -reconfig-on-completion -start True {NODE}",
            f"condor_drain -quick -resume-on-completion {NODE}",
            "condor_restart -drain",
            f"condor_drain -fast -resume-on-completion {NODE}",
        ),
    )
    return Feature(
        on_node=grace(draw),
        programs={"drained.sh": guest(draw, 100)},
        submits={"drained.sub": batch("drained.sh", 3, requirements=ON_NODE)},
        steps=(submit(0, "drained.sub"), as_root(pick(draw, (40, 16, 90)), command)),
    )


@bundle
def pilot(draw: Draw, pool: Scenario) -> Feature:
    """A machine leaves the pool when it has been idle for a while, or when its time is up."""
    policy = pick(
        draw,
        (
            {"STARTD_NOCLAIM_SHUTDOWN": "90"},
            {"STARTD.DAEMON_SHUTDOWN": 'Activity == "Busy" && time() - EnteredCurrentActivity > 45'},
            {
                "STARTD.DAEMON_SHUTDOWN_FAST": "JobStarts > 1",
                "MASTER.DAEMON_SHUTDOWN": "STARTD_StartTime == 0",
            },
        ),
    )
    return Feature(
        on_node={"UPDATE_INTERVAL": "30"} | policy | grace(draw),
        programs={"pilot.sh": guest(draw, 80)},
        submits={"pilot.sub": batch("pilot.sh", 2, requirements=ON_NODE)},
        steps=(submit(0, "pilot.sub"),),
    )
