"""Bundles in which a machine's owner takes the machine back: PREEMPT, suspension and the keyboard."""

from ....emulator.spec import Program
from ...scenarios.scenario import Inject, Scenario
from ..drawing import Draw, chance, pick
from .bundle import NODE, ON_NODE, Feature, batch, bundle, configure, frequent, submit

_WANTED = "MachineIsWanted"  # a machine attribute that a change of config flips


def guest(draw: Draw, seconds: float = 300) -> Program:
    """A program that runs long enough to be evicted, and may ignore the request to leave."""
    return Program(seconds=seconds, stdout="UID: {uid}", ignores_sigterm=chance(draw, 50))


def grace(draw: Draw) -> dict[str, str]:
    """How long a machine lets an evicted job go on."""
    return {
        "MAXJOBRETIREMENTTIME": pick(draw, ("0", "0", "120", "200")),
        "MACHINEMAXVACATETIME": pick(draw, ("30", "15", "60")),
    }


def own_grace(draw: Draw) -> dict[str, str]:
    """Submit commands by which a job asks for less time, or for another signal."""
    return pick(
        draw,
        (
            {},
            {},
            {"max_job_retirement_time": "80"},
            {"job_max_vacate_time": "8"},
            {"kill_sig": "SIGINT"},
            {"remove_kill_sig": "SIGHUP"},
        ),
    )


@frequent
def preempt(draw: Draw, pool: Scenario) -> Feature:
    """PREEMPT turns true while a job runs."""
    harshness: dict[str, str] = pick(
        draw,
        (
            {},
            {},
            {"WANT_VACATE": "False"},
            {"KILL": "CurrentTime - EnteredCurrentActivity > 7"},
            {"WANT_HOLD": _WANTED, "WANT_HOLD_SUBCODE": "7"},
        ),
    )
    policy = {_WANTED.upper(): "False", "STARTD_ATTRS": _WANTED, "START": f"!{_WANTED}", "PREEMPT": _WANTED}
    at = pick(draw, (40, 25, 90))
    return Feature(
        on_node=policy | grace(draw) | harshness,
        programs={"preempt.sh": guest(draw)},
        submits={"preempt.sub": batch("preempt.sh", 2, requirements=ON_NODE, **own_grace(draw))},
        steps=(
            submit(0, "preempt.sub"),
            configure(at, _WANTED, "True"),
            configure(at + pick(draw, (200, 20)), _WANTED, "False"),
        ),
    )


@bundle
def suspension(draw: Draw, pool: Scenario) -> Feature:
    """A job is suspended, and then either continues or has been suspended for too long."""
    policy = {
        _WANTED.upper(): "False",
        "STARTD_ATTRS": _WANTED,
        "START": f"!{_WANTED}",
        "WANT_SUSPEND": "True",
        "SUSPEND": _WANTED,
        "CONTINUE": f"!{_WANTED}",
        "PREEMPT": 'Activity == "Suspended" && CurrentTime - EnteredCurrentActivity > 60',
    }
    at = pick(draw, (40, 25, 70))
    return Feature(
        on_node=policy | grace(draw),
        programs={"suspension.sh": guest(draw, 120)},
        submits={"suspension.sub": batch("suspension.sh", 2, requirements=ON_NODE)},
        steps=(
            submit(0, "suspension.sub"),
            configure(at, _WANTED, "True"),
            configure(at + pick(draw, (30, 30, 130)), _WANTED, "False"),
        ),
    )


@bundle
def keyboard(draw: Draw, pool: Scenario) -> Feature:
    """A desktop runs jobs only while its keyboard is idle, and its owner comes back."""
    busy = "KeyboardIdle < 20"
    reaction = pick(
        draw,
        (
            {"PREEMPT": busy},
            {"PREEMPT": busy, "IS_OWNER": busy},
            {"PREEMPT": "False", "WANT_SUSPEND": "True", "SUSPEND": busy, "CONTINUE": "KeyboardIdle > 30"},
        ),
    )
    return Feature(
        on_node={"SLOTS_CONNECTED_TO_KEYBOARD": "100", "START": "KeyboardIdle > 40", "UPDATE_INTERVAL": "60"}
        | reaction
        | grace(draw),
        programs={"keyboard.sh": guest(draw, 150)},
        submits={"keyboard.sub": batch("keyboard.sh", 3, requirements=ON_NODE)},
        steps=(
            submit(0, "keyboard.sub"),
            Inject(pick(draw, (40, 10, 100)), "owner-returns", {"host": NODE}, pick(draw, (45, 150))),
        ),
    )
