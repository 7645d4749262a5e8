"""Evicting jobs at the request of an administrator or the defrag daemon: `condor_vacate` and draining.

An empty machine takes two evaluations of its policy to finish a drain: one finds every slot drained, and the
next does what the request asked for. The startd stops polling once it has no claim and its jobs' load has
died away, so that can take up to UPDATE_INTERVAL.
"""

from collections.abc import Iterable

from ...classads.ads import Ad, string
from ...classads.evaluation import evaluate
from ...codes import Hold
from ...messages import claims, directory
from ...messages.claims import Reason
from ...world.connection import Connection
from ...world.timers import NO_TIMER
from ..core import events
from ..core.daemon import command
from .costs import DrainCosts
from .machine import Drain, Machine
from .slot import CLAIMED, DRAINED, DRAINING, Slot
from .slots import Slots

_DRAINING = Reason("Startd was draining", Hold.StartdDraining)
_VACATED = Reason("Claim vacated by the administrator", Hold.StartdVacateCommand)
_IN_PROGRESS, _NO_SUCH_REQUEST, _CHECK_FAILED = (f"error code {code}:" for code in (10001, 10002, 10003))


def evict(slots: Iterable[Slot], reason: Reason, why: str, fast: bool, reversible: bool = False) -> None:
    """End the slots' claims: at once if `fast`, and otherwise after each job's retirement time."""
    for slot in list(slots):
        if fast:
            slot.end_claim(reason, why, soft=False)
        else:
            slot.retire(reason, why, reversible)


class Draining:
    def __init__(self, machine: Machine, slots: Slots) -> None:
        self._machine, self._startd, self._slots = machine, machine.startd, slots
        self.costs = DrainCosts(machine)
        self._request_id = 0  # of the latest drain
        self._poll = NO_TIMER

    @command(claims.VacateClaims, "ADMINISTRATOR")
    def _vacate(self, connection: Connection, message: claims.VacateClaims) -> None:
        slots = [slot for slot in self._slots if message.slot.partition("@")[0] in ("", slot.label)]
        connection.send(
            directory.Acknowledged("" if slots else f"there is no slot {message.slot}"), close=True
        )
        evict(slots, _VACATED, "received VACATE_ALL_CLAIMS command", message.fast)

    @command(claims.DrainJobs, "ADMINISTRATOR")
    def _drain(self, connection: Connection, message: claims.DrainJobs) -> None:
        self.costs.refresh(self._slots)
        refusal = self._refusal(message)
        connection.send(directory.Acknowledged(refusal), close=True)
        if refusal:
            self._startd.note(f"Failed to start draining, {refusal}")
            return
        startd, host, graceful = self._startd, self._machine.host, message.how == "graceful"
        start = startd.config.expr("DEFAULT_DRAINING_START_EXPR") if message.start is None else message.start
        self._request_id += 1
        asker = connection.remote
        host.journal.add(
            events.DrainBegan(
                startd.now, host.name, asker.host.name, asker.service, message.how, message.on_completion
            )
        )
        self._set(Drain(start if graceful else None, graceful, message.on_completion), message.reason)
        evict(self._slots, _DRAINING, "draining", message.how == "fast", graceful)
        self._poll_while_loaded()

    def _refusal(self, message: claims.DrainJobs) -> str:
        """Return the reason for refusing the request, or "" if there is none."""
        if self._machine.drain is not None:
            return f"{_IN_PROGRESS} Draining already in progress."
        if message.check is None:
            return ""
        for slot in self._slots:
            result = evaluate(message.check, slot.published(), now=self._startd.time())
            if result is not True:
                problem = "is false" if result is False else "does not evaluate to a bool"
                return f"{_CHECK_FAILED} Draining check expression {problem} on {slot.name}."
        return ""

    @command(claims.CancelDrain, "ADMINISTRATOR")
    def _cancel(self, connection: Connection, message: claims.CancelDrain) -> None:
        if message.request_id not in ("", str(self._request_id)):
            refusal = f"{_NO_SUCH_REQUEST} No matching draining request id {message.request_id}."
            connection.send(directory.Acknowledged(refusal), close=True)
            return
        connection.send(directory.Acknowledged(), close=True)
        if self._machine.drain is not None:
            self._record_end(completed=False)
            self._set(None, "")

    def _original_claims(self) -> list[Slot]:
        """The slots whose claims began before the drain."""
        return [slot for slot in self._slots if slot.claim and not slot.claim.accepted_while_draining]

    def left_s(self) -> float:
        """The longest retirement time that any job from before a graceful drain has left."""
        drain = self._machine.drain
        if drain is None or not drain.graceful:
            return 0
        return max((slot.retirement_left_s() for slot in self._original_claims()), default=0)

    def claim_ended(self) -> None:
        """Once the jobs from before the drain are gone, evict those that the drain admitted."""
        drain = self._machine.drain
        if drain is None:
            return
        if self._original_claims():
            self._slots.watch_all()  # the others may now have less time
            return
        drain.start = None
        for slot in list(self._slots):
            slot.show_availability()
            if slot.state in CLAIMED:
                slot.retire(_DRAINING, "the drain is ending", reversible=True)
        if not self._poll.pending:
            self._poll = self._startd.after(self._machine.until_poll_s(), self._on_poll)

    def slot_drained(self, slot: Slot) -> None:
        if self._all_in(DRAINING, DRAINED):
            slot.move(DRAINED, "draining is complete.")

    def _all_in(self, *states: str) -> bool:
        return all(slot.state in states for slot in self._slots)

    def _on_poll(self) -> None:
        self.advance()
        self._poll_while_loaded()

    def _poll_while_loaded(self) -> None:
        machine = self._machine
        empty = machine.drain is not None and not machine.claimed
        if empty and not self._poll.pending and machine.gauges.load.average(self._startd.now) > 0:
            self._poll = self._startd.after(machine.until_poll_s(), self._on_poll)

    def advance(self) -> None:
        """One periodic evaluation of a draining machine."""
        drain = self._machine.drain
        if drain is None or drain.complete or not self._all_in(DRAINING, DRAINED):
            return
        for slot in self._slots:
            if slot.state == DRAINING:
                slot.move(DRAINED, "draining is complete.")
            elif self._all_in(DRAINED):
                self._complete(drain)
                return

    def _complete(self, drain: Drain) -> None:
        self._record_end(completed=True)
        drain.complete = True
        if drain.on_completion in ("exit", "restart"):
            self._startd.stop_itself("graceful", restart=drain.on_completion == "restart")
        elif drain.on_completion != "nothing":
            self._set(None, "")
            if drain.on_completion == "reconfig":
                self._startd.signal("reconfig")

    def _record_end(self, completed: bool) -> None:
        host, drain = self._machine.host, self._machine.drain
        if drain is not None and not drain.complete:
            host.journal.add(events.DrainEnded(host.kernel.now, host.name, completed))

    def _set(self, drain: Drain | None, reason: str) -> None:
        self._machine.drain = drain
        self._machine.ad["LastDrainStartTime" if drain else "LastDrainStopTime"] = self._startd.time()
        shown: Ad = {
            "Draining": True,
            "DrainReason": string(reason),
            "DrainingRequestId": str(self._request_id),
        }
        if drain is not None and drain.start is not None:
            shown["Start"] = drain.start
        for slot in list(self._slots):
            slot.advert.reconfigure(slot.rules)
            slot.advert.set_layer("drain", shown if drain else {})
            slot.show_availability()
            slot.watch()
            if drain is None or slot.claim is None:
                slot.evaluate()
