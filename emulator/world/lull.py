"""Skipping the messages that one process repeats to another, for as long as nobody could tell.

Two things make that safe. Whoever plays the pool promises that no fault, command or look will come before a
certain second, and a silence ends well before it. And as soon as either process has anything else to do, the
silence is made up for first: the receiver gets the last message that it missed, with the time at which that
was due, and the sender's timer runs on in its old phase.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from ..messages import Message, queue
from .connection import Connection
from .network import LATENCY_S
from .process import Process
from .timers import Timer

# Whoever overhears reports is told of the last that was skipped. Of these, nobody would be told.
_SKIPPED = (queue.UpdateJob, queue.JobUpdated)


class Routine(NamedTuple):
    """A message that a process sends on a timer, and whose content only the time will change."""

    sender: Process
    timer: Timer
    interval_s: float
    until: float  # from when it may have news
    message_at: Callable[[float], Message]
    resume: Callable[[float], None]  # sets the timer again, for that second


Missed = Callable[[Message | None, float], None]  # takes the last message that was skipped, and its time


def offered(end: Connection) -> Routine | None:
    """Return the routine that the other end could skip, if the line is sound and nobody watches it."""
    sender = end.network.undisturbed_peer(end, _SKIPPED)
    return sender.routine() if isinstance(sender, Process) and sender.routine is not None else None


def begin(routine: Routine, receiver: Process, end: Connection, until: float, missed: Missed) -> bool:
    """Skip the routine's messages to this end, unless none is due before `until` or a process is busy.

    Return whether a silence began. If so, `missed` is called once, when it ends.
    """
    if routine.until < until:  # the silence can last until just before the first message that may have news
        skipped = math.ceil((routine.until - routine.timer.due) / routine.interval_s)
        until = min(until, routine.timer.due + skipped * routine.interval_s - LATENCY_S)
    if routine.timer.due >= until or not routine.timer.pending:
        return False
    if receiver.has_work or not routine.sender.is_waiting:
        return False
    _Silence(routine, receiver, end, until, missed)
    return True


class _Silence:
    def __init__(
        self, routine: Routine, receiver: Process, end: Connection, until: float, missed: Missed
    ) -> None:
        self._routine, self._receiver, self._end, self._missed = routine, receiver, end, missed
        self._over = False
        routine.timer.cancel()
        routine.sender.on_wake = receiver.on_wake = self._make_up
        self._limit = receiver.kernel.call_at(until, 0, self._make_up)

    def _make_up(self) -> None:
        if self._over:
            return
        routine, end, kernel = self._routine, self._end, self._receiver.kernel
        self._over = True
        routine.sender.on_wake = self._receiver.on_wake = None
        kernel.withdraw(self._limit)
        del self._limit  # it refers back to this silence
        salt, due, last = routine.sender.salt, routine.timer.due, None
        while kernel.is_past(due + LATENCY_S, salt):
            last, due = due, due + routine.interval_s
        if last is None:
            self._missed(None, 0)
        else:
            arrived_at = last + LATENCY_S
            self._missed(end.network.fetch_missed(end, routine.message_at(last), arrived_at), arrived_at)
        if kernel.is_past(due, salt):  # one would be on its way
            end.network.send_missed(end, routine.message_at(due), due + LATENCY_S, salt)
            due += routine.interval_s
        routine.resume(due)
