"""What the player promises the pool, so that its daemons may skip messages that tell nothing new.

The player knows when its next step comes. Until then only the pool acts on the pool, provided that no fault
is in force and no command is running. See `emulator/world/lull.py` for what the daemons make of that.
"""

import contextlib
import math
import re
from collections.abc import Callable, Iterable, Iterator

from ...emulator.pool import Pool
from ..scenarios.scenario import Configure, Inject, Run, Step
from .observer import Observer
from .prospects import horizon_s

_BUNDLED = __name__.partition(".")[0] + "."
# After these, a schedd may stop or refuse its shadows at a moment that the player does not know.
_STOPS_DAEMONS = re.compile(r"condor_(off|restart)")
_AFTERMATH_S = 300  # a schedd whose master was killed takes up to two minutes to notice, and then stops


def _is_bundled(part: object) -> bool:
    return type(part).__module__.startswith(_BUNDLED)


class Promises:
    def __init__(
        self, pool: Pool, observer: Observer, checkers: Iterable[object], busy: Callable[[], bool]
    ) -> None:
        """`busy` tells whether a step's command is running. A plugin's property may look at any moment."""
        self._pool, self._observer, self._busy = pool, observer, busy
        self._horizon_s = horizon_s(observer.scenario.bounds)
        self._until = -math.inf
        self._never = bool(observer.scenario.quirks) or not all(map(_is_bundled, checkers))
        pool.kernel.undisturbed_until = self._promised

    def step_played(self, step: Step) -> None:
        match step:
            case Configure():
                self._never = True
            case Run():
                self._never |= _STOPS_DAEMONS.search(step.run) is not None
            case Inject():
                self._never |= step.lasts == math.inf

    def fault_built(self, fault: object) -> None:
        self._never |= not _is_bundled(fault)

    @contextlib.contextmanager
    def no_step_before(self, second: float) -> Iterator[None]:
        """The block must let time pass up to that second, or if it is infinite, to the end of the drain."""
        before, self._until = self._until, second
        try:
            yield
        finally:
            self._until = before

    def _promised(self, job: str, host: str) -> float:
        observer, pool = self._observer, self._pool
        if self._never or pool.kernel.in_full or self._busy() or not observer.faults.calm:
            return -math.inf
        if pool.now < observer.faults.disturbed_at + _AFTERMATH_S:
            return -math.inf
        if self._until < math.inf:
            return self._until
        # The drain looks at the pool, and may end the run, only when it waits for no program.
        runs, by = observer.placements.programs.get(job, ()), pool.now + self._horizon_s
        awaited = any(run.hosts[0] == host and run.due <= by for run in runs) and job not in observer.looping
        return math.inf if awaited else -math.inf
