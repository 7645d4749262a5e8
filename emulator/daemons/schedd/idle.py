"""The idle jobs, sorted into autoclusters: groups of jobs that agree in all that matchmaking reads."""

import heapq
from collections.abc import Iterable
from typing import Any

from ...classads.ads import Ad
from ...classads.evaluation import number, references
from ...jobs.queue_log import submitter_of

_ALWAYS = ("Requirements", "Rank", "ConcurrencyLimits", "JobPrio", "User", "AccountingGroup")


class Autocluster:
    def __init__(self, number_: int, key: tuple[Any, ...], ad: Ad) -> None:
        self.number, self.key, self.submitter = number_, key, submitter_of(ad)
        self.priority = number(ad.get("JobPrio"))
        self.members: set[str] = set()
        self.order: list[tuple[int, int, str]] = []  # a heap, which may still hold jobs that have left

    def first(self) -> tuple[int, int, str]:
        while self.order[0][2] not in self.members:
            heapq.heappop(self.order)
        return self.order[0]


class IdleJobs:
    def __init__(self, jobs: dict[str, Ad]) -> None:
        self._jobs = jobs
        self._significant = {name.lower() for name in _ALWAYS}
        self._spellings: dict[str, None] = {}  # every attribute that any job has had
        self._columns: list[str] = []
        self._by_key: dict[tuple[Any, ...], Autocluster] = {}
        self._of_job: dict[str, Autocluster] = {}
        self._unsorted: dict[str, None] = {}
        self._made = 0

    def put(self, job: str) -> None:
        self.discard(job)
        self._unsorted[job] = None

    def discard(self, job: str) -> None:
        self._unsorted.pop(job, None)
        if (group := self._of_job.pop(job, None)) is not None:
            group.members.remove(job)
            if not group.members:
                del self._by_key[group.key]

    def watch(self, names: Iterable[str]) -> bool:
        """Make these attributes significant. Return whether the jobs must now be sorted again."""
        self._significant.update(name.lower() for name in names)
        columns = [name for name in self._spellings if name.lower() in self._significant]
        if columns == self._columns:
            return False
        self._columns = columns
        self._unsorted.update(dict.fromkeys(self._of_job))
        self._by_key, self._of_job = {}, {}
        return True

    def _sort(self) -> None:
        while self._unsorted:
            job = next(reversed(self._unsorted))
            ad = self._jobs[job]
            if not ad.keys() <= self._spellings.keys():
                self._spellings.update(dict.fromkeys(ad))
                self.watch(())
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
            heapq.heappush(group.order, (ad["ClusterId"], ad["ProcId"], job))

    def of(self, submitter: str) -> list[Autocluster]:
        """Return the submitter's autoclusters in starting order: by priority, then by their oldest job."""
        self._sort()
        groups = [group for group in self._by_key.values() if group.submitter == submitter]
        return sorted(groups, key=lambda group: (-group.priority, group.first()))

    def all(self) -> list[Autocluster]:
        self._sort()
        return list(self._by_key.values())

    def first_of(self, group: Autocluster) -> str | None:
        """Return the group's oldest job, or None if the group is empty or the jobs were sorted again."""
        return group.first()[2] if self._by_key.get(group.key) is group else None
