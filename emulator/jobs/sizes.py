"""A quick test of whether a job is too large for a slot, which spares evaluating their Requirements.

It only ever rules a pair out. A pair that passes is still matched in full.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

from ..classads.ads import MARK, Ad
from ..classads.evaluation import evaluate, reads_clock, references

_RESOURCES = ("Cpus", "Memory", "Disk")
REQUESTS = tuple(f"Request{name}" for name in _RESOURCES)
# What a startd advertises unless its config replaces them. Clauses for custom resources follow the limits.
_REQUIREMENTS = f"{MARK}Start && WithinResourceLimits)/"
_LIMITS = MARK + " && ".join(f"MY.{name} > 0 && TARGET.Request{name} <= MY.{name}" for name in _RESOURCES)


class Size(NamedTuple):
    cpus: float
    memory: float
    disk: float

    def within(self, room: "Size") -> bool:
        return self[0] <= room[0] and self[1] <= room[1] and self[2] <= room[2]


def _size(values: Iterable[object], unknown: float) -> Size:
    return Size(*[value if type(value) is int or type(value) is float else unknown for value in values])


def _request(job: Ad, name: str) -> object:
    value = job.get(name)
    if type(value) is not str:
        return value
    own = all(found.value is not None for found in references(value, job)) and not reads_clock(value, job)
    return evaluate(value, job) if own else None


def needs_of(job: Ad) -> Size:
    """The least that the job asks for. A request that may depend on the slot or the time sets no bound."""
    return _size([_request(job, name) for name in REQUESTS], -math.inf)


def room_of(slot: Ad) -> Size:
    """The most that a job may ask of the slot. A slot with other than the usual limits sets no bound."""
    limits = str(slot.get("WithinResourceLimits")).removeprefix(_LIMITS)
    usual = slot.get("Requirements") == _REQUIREMENTS and limits.startswith((")/", " && (TARGET.Request"))
    return _size([slot.get(name) if usual else None for name in _RESOURCES], math.inf)


def largest(rooms: Iterable[Size]) -> list[Size]:
    """A few sizes such that whatever fits one of the rooms fits one of them."""
    found: list[Size] = []
    for cpus, memory, _ in sorted(rooms, reverse=True):
        if not found or memory > found[-1].memory:
            found.append(Size(cpus, memory, math.inf))
    return found
