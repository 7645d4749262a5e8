"""The idle jobs, sorted into autoclusters: groups of jobs that agree in all that matchmaking reads."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from ...classads.ads import Ad
from ...classads.evaluation import references
from ...jobs.sizes import REQUESTS, room_of
from .lineup import Autocluster, Lineup

_ALWAYS = ("Requirements", "Rank", "ConcurrencyLimits", "JobPrio", "User", "AccountingGroup", *REQUESTS)


class IdleJobs:
    def __init__(self, jobs: dict[str, Ad]) -> None:
        self._jobs = jobs
        self._significant = {name.lower() for name in _ALWAYS}
        self._spellings: dict[str, None] = {}  # every attribute that any job has had
        self._columns: list[str] = []
        self._by_key: dict[tuple[Any, ...], Autocluster] = {}
        self._of_job: dict[str, Autocluster] = {}
        self._lineups: defaultdict[str, Lineup] = defaultdict(Lineup)  # by submitter
        self._unsorted: dict[str, None] = {}
        self._made = 0

    def put(self, job: str) -> None:
        self.discard(job)
        self._unsorted[job] = None

    def discard(self, job: str) -> None:
        self._unsorted.pop(job, None)
        if (group := self._of_job.pop(job, None)) is not None:
            group.members.remove(job)
            self._lineups[group.submitter].changed[group] = None
            if not group.members:
                del self._by_key[group.key]

    def watch(self, names: Iterable[str]) -> bool:
        """Make these attributes significant. Return whether the jobs must now be sorted again."""
        known = len(self._significant)
        self._significant.update(map(str.lower, names))
        return len(self._significant) > known and self._choose_columns()

    def _choose_columns(self) -> bool:
        columns = [name for name in self._spellings if name.lower() in self._significant]
        if columns == self._columns:
            return False
        self._columns = columns
        self._unsorted.update(dict.fromkeys(self._of_job))
        for group in self._by_key.values():
            group.members.clear()
        self._by_key, self._of_job = {}, {}
        self._lineups.clear()
        return True

    def _sort(self) -> None:
        while self._unsorted:
            job = next(reversed(self._unsorted))
            ad = self._jobs[job]
            if not ad.keys() <= self._spellings.keys():
                self._spellings.update(dict.fromkeys(ad))
                self._choose_columns()
                continue
            values = tuple(map(ad.get, self._columns))
            # The types are in the key because 1, 1.0 and True are equal in Python and not in ClassAds.
            key = (values, tuple(map(type, values)))
            if (group := self._by_key.get(key)) is None:
                if self.watch(found.name for value in values if value for found in references(value, ad)):
                    continue
                self._made += 1
                group = self._by_key[key] = Autocluster(self._made, key, ad)
            self._unsorted.popitem()
            self._of_job[job] = group
            group.members.add(job)
            self._lineups[group.submitter].changed[group] = None
            heapq.heappush(group.order, (ad["ClusterId"], ad["ProcId"], job))

    def of(self, submitter: str) -> list[Autocluster]:
        """Return the submitter's autoclusters in starting order: by priority, then by their oldest job."""
        self._sort()
        return self._lineups[submitter].all()

    def small_enough(self, submitter: str, slot: Ad) -> Iterator[Autocluster]:
        """Yield the same, without those that plainly ask for more than the slot has."""
        self._sort()
        return self._lineups[submitter].within(room_of(slot))

    def all(self) -> list[Autocluster]:
        self._sort()
        return list(self._by_key.values())

    def first_of(self, group: Autocluster) -> str | None:
        """Return the group's oldest job, or None if the group is empty or the jobs were sorted again."""
        return group.first()[2] if group.members else None
