"""How far a run has come, for whoever shows that. Watching changes nothing in the run."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import NamedTuple

from ...emulator import journal
from ...emulator.pool import Pool
from ..scenarios.scenario import Run, Scenario, is_submit


class Pace(NamedTuple):
    seconds: float  # of the run
    ended: int  # jobs that have left the queue
    jobs: int  # that the scenario submits
    share: float  # of the whole run, from 0 to 1; an estimate


Listener = Callable[[Pace | None], None]  # None says that a run is over
LISTENER: ContextVar[Listener | None] = ContextVar("listener", default=None)


def _jobs_of(scenario: Scenario) -> int:
    submits = (
        step.run.partition(" ")[2] for step in scenario.steps if isinstance(step, Run) and is_submit(step)
    )
    arrivals = scenario.workload.arrivals if scenario.workload else ()
    written = sum(group.count for name in submits for group in scenario.submits.get(name, ()))
    return written + sum(len(arrival.jobs) for arrival in arrivals)


@contextlib.contextmanager
def pacing(pool: Pool, scenario: Scenario) -> Iterator[None]:
    """Tell the listener, if there is one, whenever a job leaves the queue or a negotiation cycle ends."""
    if (listener := LISTENER.get()) is None:
        yield
        return
    jobs, ended = _jobs_of(scenario), 0

    def tell(event: journal.JobLeft | journal.CycleEnded) -> None:
        nonlocal ended
        ended += isinstance(event, journal.JobLeft)
        share = max(ended / max(1, jobs), event.at / scenario.until if scenario.until else 0)
        listener(Pace(max(0, event.at), ended, max(jobs, ended), min(1, share)))

    pool.journal.subscribe(journal.JobLeft, tell)
    pool.journal.subscribe(journal.CycleEnded, tell)
    try:
        yield
    finally:
        listener(None)
