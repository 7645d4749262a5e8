"""The startd's table of slots, by label and by claim id."""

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


class Slots:
    def __init__(self, machine: Machine, service: str) -> None:
        self._machine = machine
        self._service = service  # the part of each claim id that says where the startd listens
        self._read_gauges = False
        self.by_label: dict[str, Slot] = {}
        self.by_claim_id: dict[str, Slot] = {}  # the ids of offers, claims and preempting claims
        self.steady_jobs: dict[Slot, SteadyJob] = {}  # see `steady`

    def __iter__(self) -> Iterator[Slot]:
        return iter(self.by_label.values())

    def __len__(self) -> int:
        return len(self.by_label)

    def without_steady_job(self) -> list[Slot]:
        steady = self.steady_jobs
        return [slot for slot in self.by_label.values() if slot not in steady]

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
