"""Old behaviours of the schedd."""

from ..classads.ads import Ad
from ..daemons.schedd import Schedd
from .quirk import Quirk


class PartialRelease(Schedd):
    def open_transaction(self, change: dict[str, Ad], number: int) -> dict[str, Ad]:
        *earlier, last = change
        for job in earlier:
            self.queue.commit({job: change[job]}, action=number)
        return {last: change[last]}


class NoAbortEvent(Schedd):
    def sweep_away(self, job: str) -> None:
        self.finish(job, log_abort=False)


class TornQueueLog(Schedd):
    def log_write_failed(self, error: OSError) -> None:
        self.note(f"A write to {error.filename} failed and was ignored: {error.strerror}")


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
