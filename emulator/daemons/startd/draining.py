"""Evicting jobs at the administrator's request: `condor_vacate` and `condor_drain`."""

from collections.abc import Iterable

from ...classads.ads import string
from ...codes import Hold
from ...messages import claims, directory
from ...messages.claims import Reason
from ...world.network import Connection
from ..core.daemon import command
from .machine import Drain, Machine
from .slot import CLAIMED, DRAINED, DRAINING, Slot
from .slots import Slots

_DRAINING = Reason("Startd was draining", Hold.StartdDraining)
_VACATED = Reason("Claim vacated by the administrator", Hold.StartdVacateCommand)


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

    @command(claims.VacateClaims, "ADMINISTRATOR")
    def _vacate(self, connection: Connection, message: claims.VacateClaims) -> None:
        slots = [slot for slot in self._slots if message.slot.partition("@")[0] in ("", slot.label)]
        connection.send(
            directory.Acknowledged("" if slots else f"there is no slot {message.slot}"), close=True
        )
        evict(slots, _VACATED, "received VACATE_ALL_CLAIMS command", message.fast)

    @command(claims.DrainJobs, "ADMINISTRATOR")
    def _drain(self, connection: Connection, message: claims.DrainJobs) -> None:
        busy = self._machine.drain is not None
        connection.send(directory.Acknowledged("Draining already in progress." if busy else ""), close=True)
        if busy:
            return
        graceful = message.how == "graceful"
        start = graceful and (message.start or self._startd.config.expr("DEFAULT_DRAINING_START_EXPR"))
        self._set(Drain(start or False, graceful, message.resume_on_completion), string(message.reason))
        evict(self._slots, _DRAINING, "draining", message.how == "fast", graceful)

    @command(claims.CancelDrain, "ADMINISTRATOR")
    def _cancel(self, connection: Connection, message: claims.CancelDrain) -> None:
        connection.send(directory.Acknowledged(), close=True)
        if self._machine.drain is not None:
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

    def check(self) -> None:
        """A slot has become free, so the drain may be complete."""
        if self._machine.drain is not None:
            self._startd.post(self._finish)

    def _finish(self) -> None:
        drain = self._machine.drain
        if drain is None or self._original_claims():
            return
        drain.start = False
        for slot in list(self._slots):
            slot.show_availability()
            if slot.state in CLAIMED:
                slot.retire(_DRAINING, "the drain is ending", reversible=True)
        if all(slot.state in (DRAINING, DRAINED) for slot in self._slots):
            for slot in self._slots:
                slot.move(DRAINED, "draining is complete.")
            if drain.resumes:
                self._set(None, "")

    def _set(self, drain: Drain | None, reason: str) -> None:
        self._machine.drain = drain
        self._machine.ad["LastDrainStartTime" if drain else "LastDrainStopTime"] = self._startd.time()
        for slot in list(self._slots):
            slot.advert.reconfigure(slot.rules)
            slot.advert.set_layer("drain", {"Draining": True, "DrainReason": reason} if drain else {})
            slot.show_availability()
            if drain is None or slot.claim is None:
                slot.evaluate()
