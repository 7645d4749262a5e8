"""Autoclusters, and the order in which one submitter's start: by priority, then by their oldest job."""

import bisect
import heapq
from collections.abc import Iterator
from typing import Any

from ...classads.ads import Ad
from ...classads.evaluation import number
from ...jobs.queue_log import submitter_of
from ...jobs.sizes import Size, needs_of

_BLOCK = 64
_Place = tuple[float, tuple[int, int, str]]


class Autocluster:
    __slots__ = (
        "key", "members", "needs", "number", "order", "place", "priority", "rejection", "submitter",
        "told_on", "weight",
    )  # fmt: skip

    def __init__(self, number_: int, key: tuple[Any, ...], ad: Ad) -> None:
        self.number, self.key, self.submitter = number_, key, submitter_of(ad)
        self.priority, self.needs = number(ad.get("JobPrio")), needs_of(ad)
        self.members: set[str] = set()
        self.order: list[tuple[int, int, str]] = []  # a heap, which may still hold jobs that have left
        self.place: _Place | None = None  # where its lineup has it
        self.told_on: int | None = None  # the connection that last told of its first job, unless that changed
        self.rejection: Ad = {}  # what the negotiator's last refusal has put in that job's ad
        self.weight: tuple[object, int] | None = None  # of each job, after the config that gave it

    def first(self) -> tuple[int, int, str]:
        while self.order[0][2] not in self.members:
            heapq.heappop(self.order)
        return self.order[0]


class _Block:
    def __init__(self, places: list[_Place], least: Size) -> None:
        self.places = places
        self.least = least  # no autocluster of the block needs less of any resource


class Lineup:
    """The order is kept in blocks, so a search can pass over a whole block of jobs that are too large."""

    def __init__(self) -> None:
        self.changed: dict[Autocluster, None] = {}  # those that have gained or lost a job
        self._at: dict[_Place, Autocluster] = {}
        self._blocks: list[_Block] = []

    def all(self) -> list[Autocluster]:
        self._settle()
        return [self._at[place] for block in self._blocks for place in block.places]

    def within(self, room: Size) -> Iterator[Autocluster]:
        """Yield, in order, those that are not too large for the room. The jobs must not change meanwhile."""
        self._settle()
        for block in self._blocks:
            if block.least.within(room):
                groups = [self._at[place] for place in block.places]
                yield from (group for group in groups if group.needs.within(room))
                block.least = Size(*map(min, zip(*(group.needs for group in groups), strict=True)))

    def _settle(self) -> None:
        # A job may have gone from one autocluster to another, so every old place is freed first.
        for group in self.changed:
            group.told_on, group.rejection = None, {}
            if group.place is not None:
                self._remove(group.place)
                group.place = None
        for group in self.changed:
            if group.members:
                group.place = -group.priority, group.first()
                self._insert(group.place, group)
        self.changed.clear()

    def _index_of(self, place: _Place) -> int:
        last = len(self._blocks) - 1
        return bisect.bisect_left(self._blocks, place, hi=last, key=lambda block: block.places[-1])

    def _remove(self, place: _Place) -> None:
        index = self._index_of(place)
        places = self._blocks[index].places
        del self._at[place], places[bisect.bisect_left(places, place)]
        if not places:
            del self._blocks[index]

    def _insert(self, place: _Place, group: Autocluster) -> None:
        self._at[place] = group
        if not self._blocks:
            self._blocks.append(_Block([place], group.needs))
            return
        index = self._index_of(place)
        block = self._blocks[index]
        bisect.insort(block.places, place)
        block.least = Size(*map(min, block.least, group.needs))
        if len(block.places) > 2 * _BLOCK:
            self._blocks.insert(index + 1, _Block(block.places[_BLOCK:], block.least))
            del block.places[_BLOCK:]
