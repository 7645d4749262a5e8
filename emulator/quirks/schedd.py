"""Old behaviours of the schedd."""

from ..classads.ads import Ad
from ..daemons.schedd.actions import Actions, StatusChange
from ..daemons.schedd.periodic import PeriodicPolicy
from ..daemons.schedd.queue import JobQueue
from ..jobs.queue_log import Changes
from ..world.process import Fatal
from .quirk import Quirk


class PartialRelease(Actions):
    def open_transaction(self, accepted: StatusChange) -> dict[str, Ad]:
        change = super().open_transaction(accepted)
        *earlier, last = change
        for job in earlier:
            self._queue.commit({job: change[job]}, action=accepted.number)
        return {last: change[last]}


class NoAbortEvent(PeriodicPolicy):
    def examine_ended(self, job: str) -> int | None:
        self._lifecycle.retire(job)
        return 1 if job in self._queue.jobs else None


class TornQueueLog(JobQueue):
    def write(self, changes: Changes, sync: bool) -> None:
        try:
            super().write(changes, sync)
        except Fatal as fatal:
            error = fatal.__cause__
            assert isinstance(error, OSError)
            self._schedd.note(f"A write to {error.filename} failed and was ignored: {error.strerror}")


QUIRKS = {
    "partial-release": Quirk(
        "The schedd commits a hold, release or remove job by job, so an aborted one undoes only the last job",
        PartialRelease,
    ),
    "no-abort-event": Quirk(
        "The schedd's periodic sweep destroys a removed job before its event 009 is logged", NoAbortEvent
    ),
    "torn-queue-log": Quirk("The schedd ignores a failed write to its queue log", TornQueueLog),
}
