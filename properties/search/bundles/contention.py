"""Bundles in which jobs compete: preemption by rank and by priority, and concurrency limits."""

from ....emulator.spec import Program
from ...scenarios.scenario import Scenario
from ..drawing import Draw, chance, pick
from .bundle import ON_NODE, Feature, as_root, batch, bundle, node_of, submit
from .owners import grace, guest


def one_core_slots(pool: Scenario) -> dict[str, str]:
    return {
        "SLOT_TYPE_1": "cpus=1",
        "NUM_SLOTS_TYPE_1": str(node_of(pool).cpus),
        "SLOT_TYPE_1_PARTITIONABLE": "False",
    }


@bundle
def rank_preemption(draw: Draw, pool: Scenario) -> Feature:
    """One user fills a machine that prefers bob, and then the other user submits."""
    first, second = pick(draw, (("alice", "bob"), ("alice", "bob"), ("bob", "alice")))
    early = {"NEGOTIATOR_CONSIDER_EARLY_PREEMPTION": "True"} if chance(draw, 50) else {}
    return Feature(
        everywhere=early,
        on_node={"RANK": 'TARGET.Owner == "bob"'} | grace(draw),
        programs={"rank.sh": guest(draw, 250)},
        submits={"rank.sub": batch("rank.sh", node_of(pool).cpus, requirements=ON_NODE)},
        steps=(
            submit(0, "rank.sub", first),
            submit(pick(draw, (40, 100)), "rank.sub", second),
        ),
    )


@bundle
def priority_preemption(draw: Draw, pool: Scenario) -> Feature:
    """Alice fills a machine, and then bob submits, with a priority that may or may not be enough better."""
    user = pick(draw, ("alice", "alice", "alice", "bob"))
    factor = pick(draw, (100_000, 100_000, 1100))
    manager = next(host.name for host in pool.hosts if "manager" in host.roles)
    return Feature(
        everywhere={"PREEMPTION_REQUIREMENTS": "RemoteUserPrio > SubmitterUserPrio * 1.2"},
        on_node=one_core_slots(pool) | grace(draw),
        programs={"priority.sh": guest(draw, 250)},
        submits={"priority.sub": batch("priority.sh", node_of(pool).cpus, requirements=ON_NODE)},
        steps=(
            submit(0, "priority.sub"),
            as_root(20, f"condor_userprio -setfactor {user}@example.org {factor}", manager),
            submit(pick(draw, (40, 100)), "priority.sub", "bob"),
        ),
    )


@bundle
def concurrency_limit(draw: Draw, pool: Scenario) -> Feature:
    """More jobs want a licence than there are licences, and some jobs want none."""
    knob, wanted = pick(
        draw,
        (
            ("SOLVER_LIMIT", "solver"),
            ("SOLVER_LIMIT", "SOLVER:2"),
            ("SOLVER_LIMIT", "other, solver"),
            ("CONCURRENCY_LIMIT_DEFAULT_DB", "db.big"),
        ),
    )
    return Feature(
        everywhere={knob: pick(draw, ("2", "3") if ":2" in wanted else ("1", "2", "1"))},
        on_node={"NUM_CPUS": "4", "MEMORY": "4096"} | (FOUR_SLOTS if chance(draw, 60) else {}),
        programs={"limit.sh": Program(seconds=pick(draw, (100, 150))), "free.sh": Program(seconds=20)},
        submits={"limit.sub": batch("limit.sh", 3, concurrency_limits=wanted), "free.sub": batch("free.sh")},
        steps=(submit(0, "free.sub"), submit(0, "limit.sub")),
    )


FOUR_SLOTS = {"SLOT_TYPE_1": "cpus=1", "NUM_SLOTS_TYPE_1": "4", "SLOT_TYPE_1_PARTITIONABLE": "False"}
