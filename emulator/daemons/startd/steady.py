"""The steady slots: those whose ads only time changes, so that one `Tick` tells of them all.

A slot becomes steady at a periodic update. It stops being steady before anything reads or changes its ad, and
the ad is then brought up to the last tick, as if every update had been made in full.
"""

import functools
import math
from collections.abc import Callable

from ...classads.ads import Ad
from ...messages.directory import Clocks, Tick
from .machine import Machine
from .slot import BUSY, Slot
from .slots import Slots, SteadyJob

_OWN_LIMITS = ("MaxJobRetirementTime", "JobMaxVacateTime", "KillSigTimeout")
_MOST_SHOWN_S = 2**31 - 1


def _clocks_of(slot: Slot, now: float) -> Clocks | None:
    """Return None if the slot's ad can change in a way that a tick does not tell."""
    job, second = slot.activation, math.floor(now)
    if slot.rules.latches or not slot.advert.load.is_steady(now):
        return None
    if job is None:
        return Clocks(None, 0)
    allowed_s = slot.rules.fixed_retirement_s
    if slot.state != BUSY or job.peaceful or not job.given.keys().isdisjoint(_OWN_LIMITS):
        return None
    if allowed_s is None or allowed_s % 1 or allowed_s > _MOST_SHOWN_S:
        return None
    if job.max_vacate_s % 1 or abs(job.max_vacate_s) > _MOST_SHOWN_S or slot.resources["Cpus"] % 1:
        return None
    began = second - int(job.age_s(now))
    return Clocks(began, began + int(allowed_s))


class SteadySlots:
    def __init__(self, machine: Machine, slots: Slots, on_end: Callable[[Slot, Ad], None]) -> None:
        """`on_end` is called with a slot that is steady no more, and the attributes that the ticks set."""
        self._machine, self._slots, self._on_end = machine, slots, on_end
        self.clocks: dict[Slot, Clocks] = {}
        self.resized: dict[Slot, Ad] = {}  # the sizes that their jobs have reported since the last tick
        self._tick = Tick(0, {})
        self._surroundings: tuple[float, dict[str, bool]] = (0, {})  # what all steady slots have in common

    def end(self, slot: Slot) -> None:
        if (clocks := self.clocks.pop(slot, None)) is not None:
            self._slots.set_steady_job(slot, None)
            self.resized.pop(slot, None)
            slot.advert.before_use = slot.advert.on_resize = None
            slot.ad.update(aged := self._tick.attributes(clocks))
            self._on_end(slot, aged)

    def advance(self) -> Tick:
        """Return the tick of this periodic update. A slot of which it would not tell all ends before it."""
        first, second, last = next(iter(self._slots)), math.floor(self._machine.startd.now), self._tick.second
        surroundings = first.advert.other_load(), first.rules.connected
        if surroundings == self._surroundings:
            # The negotiator must be told when a retirement ends, since the slot can then be preempted.
            ending = self._slots.steady_jobs.retiring(last, second)
        else:
            ending, self._surroundings = list(self.clocks), surroundings
        for slot in ending:
            self.end(slot)
        self._tick = Tick(second, self._machine.drain_costs | first.advert.shared())
        return self._tick

    def admit(self, slot: Slot) -> Clocks | None:
        """Make the slot steady if it can be. Its ad must be that of the present tick."""
        clocks = _clocks_of(slot, self._machine.startd.now)
        if clocks is None or slot.rules.connected != self._surroundings[1]:
            return None
        self.clocks[slot] = clocks
        slot.advert.before_use = functools.partial(self.end, slot)
        slot.advert.on_resize = functools.partial(self.resized.__setitem__, slot)
        if (job := slot.activation) is not None and clocks.began is not None:
            cpus = slot.resources["Cpus"]
            self._slots.set_steady_job(slot, SteadyJob(cpus, clocks.began, clocks.retires, job.max_vacate_s))
        return clocks
