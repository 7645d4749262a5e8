"""Bundles that wait until a job, a slot or a starter is in some state, and interrupt it there.

Between them they make the rarer moves of the state tables, which chance alone would seldom meet.
"""

from collections.abc import Sequence
from typing import NamedTuple

import attrs

from ....emulator.spec import Program
from ...scenarios.scenario import Inject, Run, Scenario, Step
from ..drawing import Draw, pick
from .bundle import (
    NODE,
    ON_NODE,
    WHOLE_MACHINE,
    Feature,
    Reaction,
    as_root,
    batch,
    bundle,
    configure,
    frequent,
    submit,
)

_TWO_SLOTS = {
    "NUM_CPUS": "2",
    "MEMORY": "2048",
    "SLOT_TYPE_1": "cpus=1",
    "NUM_SLOTS_TYPE_1": "2",
    "SLOT_TYPE_1_PARTITIONABLE": "False",
    "MACHINEMAXVACATETIME": "20",
    "UPDATE_INTERVAL": "30",
    "ASKED": "False",
    "STARTD_ATTRS": "Asked",
}
_HOLDS = {"PREEMPT": "Asked", "WANT_HOLD": "Asked"}
_SUSPENDS = {"WANT_SUSPEND": "True", "SUSPEND": "Asked", "CONTINUE": "!Asked"}
_RETIRES = {"MAXJOBRETIREMENTTIME": "300"}
_BUSY, _RUNNING, _STOPPED = "slot: Claimed/Busy", "starter: Running", "slot: Claimed/Suspended"
_JOB = Program(seconds=70, stdout="done")
_STUBBORN = attrs.evolve(_JOB, ignores_sigterm=True)
_SHORT_LEASE = {"job_lease_duration": "20"}


class _Case(NamedTuple):
    state: str
    then: Sequence[Step]  # each with its delay after the state is entered
    settings: dict[str, str] = {}  # noqa: RUF012
    first: Sequence[Step] = ()  # at their own seconds
    commands: dict[str, str] = {}  # noqa: RUF012
    program: Program = _JOB


def _act(at: float, verb: str) -> Run:
    return Run(at, f"condor_{verb} {{job}}", "submit", "root")


def _ask(at: float, value: bool = True) -> Step:
    return configure(at, "Asked", str(value))


def _kill(at: float, daemon: str) -> Inject:
    return Inject(at, "kill-daemon", {"host": NODE if daemon == "starter" else "submit", "daemon": daemon})


def _late(message: str) -> Inject:
    return Inject(0, "latency", {"host": NODE, "message": message, "seconds": 8, "nth": 1}, 200)


def _feature(name: str, case: _Case, everywhere: dict[str, str] | None = None) -> Feature:
    return Feature(
        everywhere=everywhere or {},
        on_node=_TWO_SLOTS | case.settings,
        programs={f"{name}.sh": case.program},
        submits={f"{name}.sub": batch(f"{name}.sh", 1, requirements=ON_NODE, **case.commands)},
        steps=(*case.first, submit(0, f"{name}.sub")),
        reactions=[Reaction(case.state, case.then)],
    )


@bundle
def interrupted_start(draw: Draw, pool: Scenario) -> Feature:
    """Something befalls a job between its match and the start of its program."""
    slow = [_late("FILETRANS_UPLOAD_DATA")]
    cases = (
        _Case(_BUSY, [_act(1, "suspend"), _act(20, "continue")], first=slow),
        _Case(_BUSY, [as_root(1, "condor_vacate")], first=slow),
        _Case(_BUSY, [_ask(1)], _HOLDS | {"POLLING_INTERVAL": "1"}, slow),
        _Case(_BUSY, [], commands=_SHORT_LEASE, program=Program(format="missing-interpreter")),
        _Case("slot: Claimed/Idle", [as_root(1, "condor_vacate")], first=[_late("ACTIVATE_CLAIM")]),
        _Case(
            "slot: Claimed/Idle", [_ask(1), _ask(40, False)], {"START": "!Asked"}, [_late("ACTIVATE_CLAIM")]
        ),
    )
    return _feature("starting", pick(draw, cases))


@bundle
def interrupted_suspension(draw: Draw, pool: Scenario) -> Feature:
    """A suspended job is held, evicted, or loses its starter."""
    too_long = 'Activity == "Suspended" && time() - EnteredCurrentActivity > 8'
    cases = (
        _Case(_STOPPED, [_act(3, "hold")]),
        _Case(_STOPPED, [_act(3, "rm")], {"CLAIM_WORKLIFE": "0"}),
        _Case(_STOPPED, [_kill(3, "starter")]),
        _Case(_STOPPED, [as_root(3, "condor_vacate -fast")]),
        _Case(_STOPPED, [], {"PREEMPT": too_long, "WANT_HOLD": "Asked"}),
    )
    case = pick(draw, cases)
    feature = _feature(
        "stopped", case._replace(settings=_SUSPENDS | case.settings, then=[*case.then, _ask(25, False)])
    )
    return attrs.evolve(feature, reactions=[Reaction(_RUNNING, [_ask(5)]), *feature.reactions])


@bundle
def interrupted_retirement(draw: Draw, pool: Scenario) -> Feature:
    """A job retires for a drain, which is then cancelled, hurried, or lets another job in."""
    drain, cancel = as_root(5, f"condor_drain {NODE}"), as_root(20, f"condor_drain -cancel {NODE}")
    later = as_root(150, f"condor_drain -cancel {NODE}")
    admitting = as_root(2, f"condor_drain -start True -resume-on-completion {NODE}")
    cases = (
        _Case(_RUNNING, [drain, cancel], {"MAXJOBRETIREMENTTIME": "60"}),
        _Case(_RUNNING, [drain, _act(10, "suspend"), _act(30, "continue"), later], _RETIRES),
        _Case(_RUNNING, [drain, as_root(10, "condor_vacate -fast"), later], _RETIRES),
        _Case(_RUNNING, [admitting, submit(3, "retiring.sub")], _RETIRES, program=Program(seconds=150)),
        _Case(_RUNNING, [_act(5, "vacate_job"), _ask(8)], _HOLDS, program=_STUBBORN),
    )
    return _feature("retiring", pick(draw, cases))


@frequent
def interrupted_end(draw: Draw, pool: Scenario) -> Feature:
    """A command or a failure comes between a program's end and its job's leaving the queue."""
    slow, reporting = [_late("JOB_EXIT_REPLY")], "starter: Reporting"
    cases = (
        _Case(reporting, [_act(1, "hold"), _act(3, "release")], first=slow),
        _Case(reporting, [_act(1, "rm")], first=slow),
        _Case(reporting, [as_root(1, "condor_vacate -fast")], first=slow),
        _Case(reporting, [_act(30, "rm")], commands={"leave_in_queue": "JobStatus == 4"}),
        _Case(_RUNNING, [_ask(5)], _HOLDS),
    )
    return _feature("ending", pick(draw, cases))


@bundle
def lost_shadow(draw: Draw, pool: Scenario) -> Feature:
    """The schedd dies, or the network is cut, while a job runs, ends, is suspended or is evicted."""
    crash = _kill(12, "schedd")

    def cut(at: float, lasts: float) -> Inject:
        return Inject(at, "partition", {"host": NODE}, lasts)

    watchful = {"TCP_KEEPALIVE_INTERVAL": "10", "STARTER_UPDATE_INTERVAL": "5"}
    cases = (
        _Case(_RUNNING, [_ask(1), crash, _ask(13, False)], _SUSPENDS),
        _Case(_RUNNING, [_ask(1), cut(12, 90), _ask(110, False)], _SUSPENDS | watchful, (), _SHORT_LEASE),
        _Case(_RUNNING, [crash, as_root(13, "condor_vacate -fast")]),
        _Case(_RUNNING, [_kill(66, "schedd")]),
        _Case(_RUNNING, [_act(1, "suspend"), cut(4, 150)], watchful, (), _SHORT_LEASE),
        _Case(_RUNNING, [cut(12, 200)], watchful, (), {"job_lease_duration": "150"}, Program(seconds=250)),
    )
    case = pick(draw, cases)
    return _feature("alone", case, watchful if case.settings == watchful else None)


@bundle
def owned_machine(draw: Draw, pool: Scenario) -> Feature:
    """A machine is in the Owner state when it is matched, claimed or drained, or a match is never claimed."""
    unless_claimed = {"IS_OWNER": "TARGET.Owner =?= undefined && JobStarts == 0"}
    drain = as_root(5, f"condor_drain -resume-on-completion {NODE}")
    lost = Inject(0, "message-loss", {"host": NODE, "message": "REQUEST_CLAIM"})
    cases = (
        (_Case(_BUSY, [], unless_claimed), False),
        (_Case(_BUSY, [], unless_claimed), True),
        (
            _Case(
                _RUNNING,
                [_ask(5), as_root(120, drain.run), _ask(200, False)],
                WHOLE_MACHINE | {"IS_OWNER": "Asked"},
            ),
            False,
        ),
        (_Case(_BUSY, [], {"MATCH_TIMEOUT": "30"}, [lost]), True),
        (_Case(_RUNNING, [_ask(5), _ask(100, False)], {"IS_OWNER": "Asked"}), True),
    )
    case, informed = pick(draw, cases)
    told = {"NEGOTIATOR_INFORM_STARTD": "True", "REQUEST_CLAIM_TIMEOUT": "60"}
    return _feature("owned", case, told if informed else None)


@frequent
def hurried_preemption(draw: Draw, pool: Scenario) -> Feature:
    """A preempting claim waits for a job that retires, and the job ends, is killed, or the claim is
    dropped."""
    one_slot = {"NUM_SLOTS_TYPE_1": "1", "RANK": 'TARGET.Owner == "bob"'} | {"MAXJOBRETIREMENTTIME": "110"}
    then = pick(draw, ([as_root(5, "condor_vacate -fast")], [], [_act(5, "hold")]))
    case = _Case("slot: Claimed/Retiring", then, one_slot, [submit(30, "hurried.sub", "bob")])
    early = {"NEGOTIATOR_CONSIDER_EARLY_PREEMPTION": "True", "SCHEDD_INTERVAL": "30"}
    return _feature("hurried", case._replace(program=Program(seconds=130)), early)
