"""The property that a master keeps its daemons running, or off, as it has been told."""

import math
from typing import NamedTuple

from ...emulator import journal
from ...emulator.daemons.core import events
from ...emulator.daemons.core.kinds import KINDS, LASTING
from ...emulator.journal.subscriptions import only
from ...emulator.messages import admin, directory
from ...emulator.world.network import Sent
from ...faults import FaultBegan
from ...faults.base import HARMS
from ..base import Property
from ..running.troubles import BLOCKED_S, DELAYS
from .expressions import A_DAEMONS_BUG

_Command = directory.DaemonsOff | directory.DaemonsOn | directory.Restart
_ORDERLY_S = 30  # for a daemon that has no job to wait for


def _concerns(command: _Command, daemon: str) -> bool:
    return isinstance(command, directory.Restart) or command.daemon in ("", daemon)


class _Due(NamedTuple):
    """When a daemon that is down is to be started again."""

    since: float
    earliest: float
    latest: float


class DaemonsKeptUp(Property, name="daemons-kept-up"):
    """A daemon exits only for a cause. It is restarted after its back-off, unless it was turned off."""

    def __init__(self) -> None:
        self._asked: dict[int, _Command | None] = {}  # by line, until it is answered
        self._commands: dict[
            str, list[tuple[float, _Command | None]]
        ] = {}  # by host; None is any other cause
        self._due: dict[tuple[str, str], _Due] = {}  # these four by host and daemon
        self._started_at: dict[tuple[str, str], float] = {}
        self._deaths: dict[tuple[str, str], int] = {}
        self._counted_since: dict[tuple[str, str], float] = {}  # the start that ended in the first of those

    def on_command(self, sent: Sent[_Command]) -> None:
        self._asked[sent.line] = sent.message

    def on_answer(self, sent: Sent[directory.Acknowledged]) -> None:
        if sent.line in self._asked:
            self._told(sent.source, self._asked.pop(sent.line))

    def on_policy(self, event: journal.PolicyFired) -> None:
        if not event.job and not event.slot:
            self._told(event.host, None)

    def on_other_order(self, sent: Sent[admin.DaemonOff | admin.DrainThen]) -> None:
        self._asked[sent.line] = None

    def on_drain(self, event: events.DrainBegan) -> None:
        if event.on_completion not in ("nothing", "resume"):
            self._told(event.host, None)

    def on_shutdown(self, event: events.ShutdownPolicyFired) -> None:
        self._told(event.host, None)

    def on_fatal(self, event: events.PolicyFatal) -> None:
        self._told(event.host, None)

    def on_host(self, event: journal.HostChanged) -> None:
        if event.at >= 0:
            self._told(event.host, None)

    def on_fault(self, event: FaultBegan) -> None:
        if event.fault == "node-join":
            self._told(event.fields["host"], None)

    def _told(self, host: str, command: _Command | None) -> None:
        for key in [key for key in self._due if key[0] == host]:
            self._judge_absence(key)
            del self._due[key]
        self._commands.setdefault(host, []).append((self.pool.now, command))

    @only(daemon=LASTING)
    def on_exit(self, event: journal.DaemonExited) -> None:
        key, at = (event.host, event.daemon), event.at
        if not KINDS[event.daemon].start_order or not self.pool.hosts[event.host].up:
            return
        self.checked()
        started_at, commands = self._started_at.get(key, -math.inf), self._commands.get(event.host, [])
        recent = [command for when, command in commands if when >= started_at]
        if not recent:
            if (
                not self.observer.troubles.find([event.host], started_at, set(HARMS) - {event.daemon})
                and event.status >= 0
            ):
                self._broken(
                    key, f"exited with status {event.status}, though nothing had failed or asked it to"
                )
            self._expect_restart(key, at, started_at, exact=not commands)
            return
        self._deaths[key] = self._deaths.get(key, 0) + 1  # at most: a command may have reset the count
        if len(commands) == 1 and (command := recent[0]) and _concerns(command, event.daemon):
            if isinstance(command, directory.DaemonsOff):
                self._due[key] = _Due(at, math.inf, math.inf)
            elif isinstance(command, directory.Restart) and not event.status:
                alone = len(self.pool.hosts[event.host].spec.roles) == 1
                self._due[key] = _Due(
                    at, at, at + _ORDERLY_S if alone and command.how != "peaceful" else math.inf
                )

    def _expect_restart(self, key: tuple[str, str], at: float, started_at: float, exact: bool) -> None:
        config = self.pool.hosts[key[0]].config("master")

        def knob(name: str) -> float:
            return config.float(f"MASTER_{key[1].upper()}_{name}", config.float(f"MASTER_{name}"))

        deaths = 0 if at - started_at >= knob("RECOVER_FACTOR") else self._deaths.get(key, 0)
        self._deaths[key] = deaths + 1
        if not deaths:
            self._counted_since[key] = started_at
        wait_s = min(
            knob("BACKOFF_CEILING"), knob("BACKOFF_CONSTANT") + knob("BACKOFF_FACTOR") ** min(deaths, 40)
        )
        self._due[key] = _Due(at, at + wait_s - 1 if exact else at, at + wait_s + 2)

    @only(daemon=LASTING)
    def on_start(self, event: journal.DaemonStarted) -> None:
        key = event.host, event.daemon
        if KINDS[event.daemon].start_order:
            self._started_at[key] = event.at
            if key in self._due:
                self._judge_absence(key)
                due = self._due.pop(key)
                if event.at < due.earliest and not self._excused(
                    key, self._counted_since.get(key, due.since)
                ):
                    early = (
                        "though it was turned off"
                        if due.earliest == math.inf
                        else "before its back-off was over"
                    )
                    self._broken(key, f"was started {event.at - due.since:.0f} s after its exit, {early}")

    def finish(self) -> None:
        for key in self._due:
            self._judge_absence(key)
        for host, commands in self._commands.items():
            at, command = commands[0]
            stops = isinstance(command, directory.DaemonsOff | directory.Restart) and command.how == "fast"
            if command and stops and len(commands) == 1 and self.pool.now > at + 2 * _ORDERLY_S + 300:
                for key, started_at in self._started_at.items():
                    named = key[0] == host and _concerns(command, key[1]) and key not in self.observer.down
                    if named and started_at < at and not self._excused(key, at):
                        self._broken(key, "still runs, though it was told to stop at once")

    def _judge_absence(self, key: tuple[str, str]) -> None:
        due = self._due[key]
        if self.pool.now > due.latest and not self._excused(key, self._counted_since.get(key, due.since)):
            self._broken(key, f"was not restarted within {due.latest - due.since:.0f} s of its exit")

    def _excused(self, key: tuple[str, str], since: float) -> bool:
        """A back-off grows with each death in a row, so a trouble at any of them bears on it.

        A negotiator obeys no signal while it waits for a schedd, and a restart waits for the negotiator.
        """
        peers = self.pool.submit_hosts if key[0] == self.pool.manager.name else ()
        hosts = [key[0], *(host.name for host in peers)]
        return self.exempt(self.observer.troubles.find(hosts, since - BLOCKED_S, DELAYS | {"master"}))

    def _broken(self, key: tuple[str, str], what: str) -> None:
        self.fail(f"The {key[1]} on {key[0]} {what}.", hosts=[key[0]], advice=A_DAEMONS_BUG)
