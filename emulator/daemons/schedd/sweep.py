"""The timetable of the schedd's periodic expressions.

HTCondor sweeps over every job without a shadow each PERIODIC_EXPR_INTERVAL. The model keeps the same times,
but each sweep examines only the jobs for which the answer can have changed.
"""

import heapq
from collections.abc import Callable

from ...classads.foresight import polls_so_far
from ...world.process import Process
from ...world.timers import NO_TIMER


class Sweep:
    def __init__(self, schedd: Process, examine: Callable[[str], int | None]) -> None:
        """`examine` returns after how many sweeps the job is due again, or None if only a change matters."""
        self._schedd, self._examine = schedd, examine
        self.interval_s = schedd.config.int("PERIODIC_EXPR_INTERVAL")
        self._origin = schedd.now
        self._due: dict[str, int] = {}
        self._jobs: dict[int, dict[str, None]] = {}  # by the number of the sweep
        self._numbers: list[int] = []
        self._timer = NO_TIMER

    def soon(self, job: str) -> None:
        if self.interval_s > 0:
            self._plan(job, self._present() + 1)

    def forget(self, job: str) -> None:
        if job in self._due:
            self._jobs.get(self._due.pop(job), {}).pop(job, None)

    def stop(self) -> None:
        self._timer.cancel()

    def _present(self) -> int:
        return polls_so_far(self._schedd.now, self._origin, self.interval_s)

    def _plan(self, job: str, sweep: int) -> None:
        self.forget(job)
        self._due[job] = sweep
        if sweep not in self._jobs:
            self._jobs[sweep] = {}
            heapq.heappush(self._numbers, sweep)
            if self._numbers[0] == sweep:
                self._arm()
        self._jobs[sweep][job] = None

    def _arm(self) -> None:
        self._timer.cancel()
        if self._numbers:
            due = self._origin + self._numbers[0] * self.interval_s
            self._timer = self._schedd.after(due - self._schedd.now, self._run)

    def _run(self) -> None:
        sweep = heapq.heappop(self._numbers)
        for job in self._jobs.pop(sweep):
            del self._due[job]
            if (steps := self._examine(job)) is not None:
                self._plan(job, max(sweep, self._present()) + steps)
        self._arm()
