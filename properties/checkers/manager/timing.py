"""The property that negotiation cycles begin when their knobs say."""

import math

from ....emulator import journal
from ....emulator.messages import directory
from ....emulator.world.network import Sent
from ...base import Property
from ..lapses import lapse
from ..upsets import upset

_SLACK_S = 1.1


class CyclesOnTime(Property, name="cycles-on-time", small=True):
    """A cycle begins after NEGOTIATOR_INTERVAL or at a schedd's request, once its delays allow."""

    def __init__(self) -> None:
        self._last: journal.CycleEnded | None = None  # until the next one begins
        self._asked_at = math.inf

    def on_cycle(self, event: journal.CycleEnded) -> None:
        self._last, self._asked_at = event, math.inf

    def on_command(self, event: journal.CommandReceived) -> None:
        if event.command == "RESCHEDULE" and event.daemon == "negotiator" and not event.refusal:
            self._asked_at = min(self._asked_at, event.at)

    def on_exit(self, event: journal.DaemonExited) -> None:
        if event.daemon == "negotiator":
            self._judge(began=False)

    def on_query(self, sent: Sent[directory.QueryChanges]) -> None:
        self._judge(began=True)

    def finish(self) -> None:
        self._judge(began=False)

    def _judge(self, began: bool) -> None:
        last, self._last, manager, now = self._last, None, self.pool.manager, self.pool.now
        if last is None or manager.name in self.observer.troubles.configured_at:
            return
        self.checked()
        config, start, end = manager.config("negotiator"), math.floor(last.started_at), math.floor(last.at)
        earliest = max(
            end + config.int("NEGOTIATOR_CYCLE_DELAY"), start + config.int("NEGOTIATOR_MIN_INTERVAL")
        )
        due = max(earliest, min(start + config.interval("NEGOTIATOR_INTERVAL"), self._asked_at))
        if now > due + _SLACK_S or (began and now < due - 0.01):
            what = f"{'began a' if began else 'had begun no'} cycle {now - start:.0f} s after the last"
            message = f"The negotiator {what}, though one was due after {due - start:.0f} s."
            if not self.exempt(upset(self, [self.pool.manager.name])):
                lapse(self, message, [manager.name], last.at, harms={"speed"})
