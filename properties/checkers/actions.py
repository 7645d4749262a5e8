"""The property that a hold, release or removal of many jobs is all or nothing, judged by the queue."""

from collections.abc import Callable, Mapping

import msgspec

from ...emulator import codes, journal
from ...emulator.journal import JobName
from ..base import Property
from ..running.observer import some_jobs

# For each action, whether a job's status shows that it was applied. A job that has left has the status None.
_SHOWS: dict[str, Callable[[int | None], bool]] = {
    "hold": lambda status: status == codes.HELD,
    "release": lambda status: status != codes.HELD,
    "remove": lambda status: status in (codes.REMOVED, None),
}


class BulkActionAtomic(Property, name="bulk-action-atomic"):
    """One hold, release or remove changes all its eligible jobs or none, across a restart too."""

    def __init__(self) -> None:
        self._open: dict[str, journal.ActionBegun] = {}  # by host: the action that its schedd has begun
        self._last: dict[str, journal.ActionBegun] = {}  # by job: its last action, until its status changes

    def on_begun(self, event: journal.ActionBegun) -> None:
        if shows := _SHOWS.get(event.action):
            # A job that is held already can be held again by its user, which leaves its status as it was.
            jobs = [job for job in event.jobs if not shows(self.observer.ad(job)["JobStatus"])]
            self._open[event.host] = msgspec.structs.replace(event, jobs=jobs)

    def on_ended(self, event: journal.ActionEnded) -> None:
        action = self._open.pop(event.host, None)
        queue = self.pool.queue(self.pool.host(event.host))
        if action is None or queue is None:
            return
        ids = (JobName.parse(job).id for job in action.jobs)
        statuses = {job: queue[job]["JobStatus"] for job in ids if job in queue}
        if self._judge(action, action.jobs, statuses, "") and event.committed:
            self._last.update(dict.fromkeys(action.jobs, action))

    def on_status(self, event: journal.JobStatusChanged) -> None:
        if self._last:
            self._last.pop(event.job, None)

    def on_recovered(self, event: journal.QueueRecovered) -> None:
        when = " after the schedd's restart"
        if action := self._open.pop(event.host, None):
            self._judge(action, action.jobs, event.statuses, when)
        untouched: dict[int, list[str]] = {}
        for job, action in self._last.items():
            if action.host == event.host:
                untouched.setdefault(id(action), []).append(job)
        for jobs in untouched.values():
            self._judge(self._last[jobs[0]], jobs, event.statuses, when)
            for job in jobs:
                del self._last[job]

    def finish(self) -> None:
        for host, action in self._open.items():
            if (host, "schedd") in self.observer.down:
                stored = self.pool.stored_queue(self.pool.host(host))
                statuses = {job: ad["JobStatus"] for job, ad in stored.items()}
                self._judge(action, action.jobs, statuses, " on the dead schedd's disk")

    def _judge(
        self, action: journal.ActionBegun, jobs: list[str], statuses: Mapping[str, int], when: str
    ) -> bool:
        self.checked(len(jobs) > 1)
        shows = _SHOWS[action.action]
        missed = [job for job in jobs if not shows(statuses.get(JobName.parse(job).id))]
        if len(missed) in (0, len(jobs)):
            return True
        self.fail(
            f"One {action.action} of {len(jobs):,} jobs changed only {len(jobs) - len(missed):,}{when}: "
            f"it left out {some_jobs(missed, self.pool)}.",
            jobs=missed,
            hosts=[action.host],
            advice=f"After a {action.action} that reports an error, repeat it for the jobs left out.",
        )
        return False
