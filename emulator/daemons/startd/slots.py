"""The startd's table of slots, by label and by claim id."""

import bisect
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from .machine import Machine
from .slot import Slot


class SteadyJob(NamedTuple):
    """What the cost of a drain depends on, for the job of a steady slot."""

    cpus: float
    began: int  # this and the next are as in `directory.Clocks`
    retires: int
    vacate_s: float


class SteadyJobs(dict[Slot, SteadyJob]):
    """The jobs by slot, with sums over them. All figures are whole numbers, so the sums do not drift."""

    def __init__(self) -> None:
        self.cpus: float = 0
        # Each of these three is weighted by the cores.
        self.began: float = 0
        self.retires: float = 0
        self.vacate_s: float = 0
        self.retirements: list[int] = []  # this and the next are sorted
        self.vacate_times: list[float] = []

    def add(self, slot: Slot, job: SteadyJob) -> None:
        self[slot] = job
        self._count(job, job.cpus)
        bisect.insort(self.retirements, job.retires)
        bisect.insort(self.vacate_times, job.vacate_s)

    def remove(self, slot: Slot) -> None:
        job = self.pop(slot)
        self._count(job, -job.cpus)
        del self.retirements[bisect.bisect_left(self.retirements, job.retires)]
        self.vacate_times.remove(job.vacate_s)

    def _count(self, job: SteadyJob, cpus: float) -> None:
        self.cpus += cpus
        self.began += cpus * job.began
        self.retires += cpus * job.retires
        self.vacate_s += cpus * job.vacate_s

    def retiring(self, after: int, until: int) -> list[Slot]:
        """The slots whose job's retirement ends in that time."""
        if bisect.bisect(self.retirements, after) == bisect.bisect(self.retirements, until):
            return []
        return [slot for slot, job in self.items() if after < job.retires <= until]


class Slots:
    def __init__(self, machine: Machine, service: str) -> None:
        self._machine = machine
        self._service = service  # the part of each claim id that says where the startd listens
        self._read_gauges = False
        self.by_label: dict[str, Slot] = {}
        self.by_claim_id: dict[str, Slot] = {}  # the ids of offers, claims and preempting claims
        self.steady_jobs = SteadyJobs()  # see `steady`
        self._places: dict[Slot, int] = {}  # they rise in the order of `by_label`
        self._next_place = itertools.count()
        self._unsteady: set[Slot] = set()

    def __iter__(self) -> Iterator[Slot]:
        return iter(self.by_label.values())

    def __len__(self) -> int:
        return len(self.by_label)

    def add(self, slot: Slot) -> None:
        self.by_label[slot.label], self._places[slot] = slot, next(self._next_place)
        self._unsteady.add(slot)

    def remove(self, slot: Slot) -> None:
        del self.by_label[slot.label], self._places[slot]
        self._unsteady.discard(slot)

    def set_steady_job(self, slot: Slot, job: SteadyJob | None) -> None:
        if job is not None:
            self.steady_jobs.add(slot, job)
            self._unsteady.remove(slot)
        elif slot in self.steady_jobs:
            self.steady_jobs.remove(slot)
            if slot in self._places:
                self._unsteady.add(slot)

    def without_steady_job(self) -> list[Slot]:
        return sorted(self._unsteady, key=self._places.__getitem__)

    def claimed_by(self, claim_id: str) -> Slot | None:
        """The slot whose present claim has this id."""
        slot = self.by_claim_id.get(claim_id)
        return slot if slot is not None and slot.claim is not None and slot.claim.id == claim_id else None

    def make_offer(self, slot: Slot, keep_old: bool = False) -> None:
        """Give the slot a new claim id. The old id stops working, unless a claim has just taken it."""
        host = self._machine.host
        if not keep_old:
            self.by_claim_id.pop(slot.offer, None)
        slot.offer = f"{host.name} {self._service} {host.serial()}"
        self.by_claim_id[slot.offer] = slot
        slot.changed()

    def watch_all(self) -> None:
        """Have every slot evaluate its policy at the next poll."""
        for slot in self:
            slot.watch()

    def rules_changed(self) -> None:
        self._read_gauges = any(slot.rules.reads_gauges for slot in self)

    def count(self, statistic: str, value: float = 1) -> None:
        """Add to one of the machine's statistics of jobs."""
        self._machine.gauges.statistics.add(statistic, self._machine.startd.now, value)
        self.gauges_moved()

    def gauges_moved(self) -> None:
        """The load or a statistic changed, which matters to a policy that refers to it."""
        if self._read_gauges:
            self.watch_all()
