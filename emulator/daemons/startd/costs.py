"""What a drain of the machine would cost, and what its drains have cost. Every slot's ad shows both.

Badput is the core-seconds of work that evictions throw away. The forecasts assume that no job ends by itself.
"""

import math

from ...classads.ads import Ad
from .machine import Machine
from .slot import DRAINED, DRAINING
from .slots import Slots

_MOST = 2**31 - 1


class DrainCosts:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._badput = self._unclaimed = 0.0
        self._idle_cpus, self._counted_at = 0.0, machine.startd.now
        self._empty_since: int | None = None

    def add_badput(self, core_seconds: float) -> None:
        self._badput += core_seconds

    def refresh(self, slots: Slots) -> None:
        """Work out the attributes anew, and leave them in `Machine.drain_costs`."""
        now, time = self._machine.startd.now, self._machine.startd.time()
        self._unclaimed += self._idle_cpus * (now - self._counted_at)
        self._idle_cpus, self._counted_at = 0.0, now
        second = math.floor(now)
        jobs: list[tuple[float, float, float, float]] = []
        graceful_s = quick_s = graceful_badput = quick_badput = 0.0
        if (steady := slots.steady_jobs) and steady.retirements[0] - second > steady.vacate_times[-1] >= 0:
            # Each retirement outlasts the time to vacate, so the sums tell all.
            graceful_s, quick_s = steady.retirements[-1] - second, steady.vacate_times[-1]
            graceful_badput = steady.retires - steady.began
            quick_badput = steady.cpus * second - steady.began + steady.vacate_s
        else:
            jobs += steady.values()
        for slot in slots.without_steady_job():
            if (job := slot.activation) is not None:
                began, retires = second - job.age_s(now), second + slot.policy.retirement_left_s(job)
                jobs.append((slot.resources["Cpus"], began, retires, slot.policy.max_vacate_s(job)))
            elif slot.state in (DRAINING, DRAINED):
                self._idle_cpus += slot.resources["Cpus"]
        for cpus, began, retires, vacate_s in jobs:  # `max` would double the cost of this loop
            ran_s, left_s = second - began, retires - second if retires - second > vacate_s else vacate_s
            graceful_s = left_s if left_s > graceful_s else graceful_s
            quick_s = vacate_s if vacate_s > quick_s else quick_s
            graceful_badput += cpus * (ran_s + left_s)
            quick_badput += cpus * (ran_s + vacate_s)
        self._empty_since = None if jobs or steady else self._empty_since or time
        start = self._empty_since or time
        costs: Ad = {
            "ExpectedMachineGracefulDrainingBadput": graceful_badput,
            "ExpectedMachineQuickDrainingBadput": quick_badput,
            "ExpectedMachineGracefulDrainingCompletion": start + graceful_s,
            "ExpectedMachineQuickDrainingCompletion": start + quick_s,
        }
        if self._badput >= 1:
            costs["TotalMachineDrainingBadput"] = self._badput
        if self._unclaimed >= 1:
            costs["TotalMachineDrainingUnclaimedTime"] = self._unclaimed
        self._machine.drain_costs = {
            name: int(value) if value < _MOST else _MOST for name, value in costs.items()
        }
