"""The property that a valid command succeeds if it is tried a few times."""

import shlex

from ...emulator import journal
from ...emulator.journal.subscriptions import only
from ..base import Property


class CommandsComplete(Property, name="commands-complete", liveness=True):
    """A valid command succeeds within a few tries."""

    def __init__(self) -> None:
        self._failed: dict[tuple[str, str, str], list[journal.CommandRun]] = {}  # the failures in a row
        self._denied_at: dict[tuple[str, str], float] = {}  # by host and user

    @only(refusal=bool)
    def on_denial(self, event: journal.CommandReceived) -> None:
        self._denied_at[event.peer, event.identity.partition("@")[0]] = event.at

    def on_command(self, event: journal.CommandRun) -> None:
        key = event.host, event.user, event.command
        if not event.exit:
            self.checked()
            self._failed.pop(key, None)
            return
        if not event.valid or not self._had_a_fair_try(event):
            return
        self.checked()
        tries = self._failed.setdefault(key, [])
        if tries and event.started_at < tries[-1].at:
            return
        tries.append(event)
        if len(tries) == self.scenario.bounds.command_tries:
            took_s = event.at - event.started_at
            advice = "Its daemon's log says why it did not answer."
            if took_s >= 1:
                advice = "If it timed out, raise TOOL_TIMEOUT_MULTIPLIER, or act on fewer jobs at a time."
            self.fail(
                f"`{event.command}` failed {len(tries)} times in a row, the last after {took_s:.0f} s: "
                f"{' '.join(event.output.split())}",
                hosts=[event.host],
                advice=advice,
            )

    def _had_a_fair_try(self, event: journal.CommandRun) -> bool:
        """Whether the failure counts.

        It does not if a fault was in force, the command was denied, or a daemon that it may need was down.
        """
        observer, pool = self.observer, self.pool
        if not observer.faults.calm or observer.faults.disturbed_at >= event.started_at:
            return False
        if self._denied_at.get((event.host, event.user), -1) >= event.started_at:
            return False
        words = {word.rpartition("@")[2] for word in shlex.split(event.command)}
        for host in pool.hosts.values():
            if host.name == event.host or host is pool.manager or words & {host.name, host.fqdn}:
                down = not host.up or any(name == host.name for name, _ in observer.down)
                if down or observer.daemons_changed_at[host.name] >= event.started_at:
                    return False
        return True
