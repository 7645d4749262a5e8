"""The lines of a user's own files that can make a daemon act, and which of them did in a run."""

import re
from collections.abc import Callable
from typing import NamedTuple

from ...emulator import journal
from ...emulator.daemons.core import events
from ...emulator.pool import Pool
from ...emulator.spec import HostSpec, JobGroup, PoolSpec

POLICY = "policy"
_OF_A_SLOT = r"(SLOT_TYPE_\d+_)?(PREEMPT|SUSPEND|CONTINUE|KILL|WANT_HOLD|IS_OWNER|RANK)(_VANILLA)?"
_LIST_OR_DETAIL = r"(?!\w*(NAMES|REASON|SUBCODE|IS_WARNING)$)"
# The knobs that act, by the role of the hosts that read them.
_KNOBS = {
    "execute": re.compile(rf"{_OF_A_SLOT}|STARTD_NOCLAIM_SHUTDOWN"),
    "submit": re.compile(
        rf"{_LIST_OR_DETAIL}(SYSTEM_PERIODIC_(HOLD|RELEASE|REMOVE)(_\w+)?|JOB_TRANSFORM_\w+"
        r"|SUBMIT_REQUIREMENT_\w+|SYSTEM_ON_VACATE_COOL_DOWN)"
    ),
    "manager": re.compile("PREEMPTION_REQUIREMENTS"),
}
# The submit commands that act, by the attribute that each sets.
_COMMANDS = {
    "PeriodicHold": "periodic_hold",
    "PeriodicRelease": "periodic_release",
    "PeriodicRemove": "periodic_remove",
    "PeriodicVacate": "periodic_vacate",
    "OnExitHold": "on_exit_hold",
    "OnExitRemove": "on_exit_remove",
    "AllowedJobDuration": "allowed_job_duration",
    "AllowedExecuteDuration": "allowed_execute_duration",
}


class Line(NamedTuple):
    name: str  # the knob or the submit command
    text: str


def _target(name: str, origin: str) -> str:
    return f"{POLICY}: {name} at {origin}"


def _can_act(name: str, text: str) -> bool:
    """A line that only switches a policy off is not meant to fire."""
    off = ("true",) if name == "on_exit_remove" or name.startswith("SUBMIT_REQ") else ("false", "0")
    constant_continue = name.endswith("CONTINUE") and text.lower() == "true"
    return text.strip("() ").lower() not in ("", *off) and not constant_continue


def _of_host(host: HostSpec) -> dict[str, Line]:
    return {
        _target(name, origin): Line(name, text)
        for knob, origin in host.origins.items()
        if any(_KNOBS[role].fullmatch(name := knob.rpartition(".")[2]) for role in host.roles)
        and _can_act(name, text := host.settings.get(knob, ""))
        and host.settings.get(f"{knob}_IS_WARNING", "").lower() != "true"
    }


def _of_group(group: JobGroup) -> dict[str, Line]:
    return {
        _target(name, group.origins[name]): Line(name, group.commands[name])
        for name in _COMMANDS.values()
        if name in group.origins and _can_act(name, group.commands.get(name, ""))
    }


def policy_lines(spec: PoolSpec) -> dict[str, Line]:
    """Return the lines, by the name under which the search counts each."""
    found = [*map(_of_host, spec.hosts), *(_of_group(one) for file in spec.submits.values() for one in file)]
    return {target: line for lines in found for target, line in lines.items()}


class PolicyWatch:
    """Calls `fired` with the name of each line that makes a daemon act."""

    def __init__(self, pool: Pool, fired: Callable[[str], object]) -> None:
        self._pool, self._fired = pool, fired
        self._lines = {host.name: _of_host(host) for host in pool.spec.hosts if host.origins}
        self._files: dict[str, str] = {}  # by cluster: the key of its submit file
        self._suspended: set[str] = set()  # the slots that SUSPEND has suspended
        subscribe = pool.journal.subscribe
        subscribe(journal.ClusterGranted, self._on_cluster)
        subscribe(journal.PolicyFired, self._on_policy)
        subscribe(journal.SlotChanged, self._on_slot)
        subscribe(journal.Matched, self._on_match)
        subscribe(journal.SubmitRefused, lambda event: self._knob(event.host, event.knob))
        subscribe(events.ShutdownPolicyFired, lambda event: self._knob(event.host, event.knob))
        subscribe(journal.CoolDownBegan, lambda event: self._of_schedd(event.job, event.knob))
        subscribe(journal.JobTransformed, lambda event: self._of_schedd(event.job, event.name))

    def _knob(self, host: str, pattern: str) -> None:
        for target, line in self._lines.get(host, {}).items():
            if re.fullmatch(pattern, line.name, re.I):
                self._fired(target)

    def _of_schedd(self, job: str, name: str) -> None:
        self._knob(journal.JobName.parse(job).host, re.escape(name))

    def _on_cluster(self, event: journal.ClusterGranted) -> None:
        self._files[f"{event.host}#{event.cluster}"] = event.arguments

    def _on_policy(self, event: journal.PolicyFired) -> None:
        self._knob(event.host, re.escape(event.name))
        if event.slot and "SUSPEND" in event.name:
            self._suspended.add(event.slot)
        if event.name in _COMMANDS:
            for group in self._pool.spec.submits.get(self._files.get(event.job.rpartition(".")[0], ""), ()):
                for target, line in _of_group(group).items():
                    if line.name == _COMMANDS[event.name]:
                        self._fired(target)

    def _on_slot(self, event: journal.SlotChanged) -> None:
        if event.slot in self._suspended and event.state != "Claimed/Suspended":
            self._suspended.remove(event.slot)
            if event.state == "Claimed/Busy":
                self._knob(event.host, r"\w*CONTINUE\w*")

    def _on_match(self, event: journal.Matched) -> None:
        if event.preempts == "rank":
            self._knob(self._pool.host(event.slot.rpartition("@")[2]).name, r"\w*RANK")
        elif event.preempts:
            self._knob(self._pool.manager.name, "PREEMPTION_REQUIREMENTS")
