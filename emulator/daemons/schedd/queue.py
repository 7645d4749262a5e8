"""The job queue: the ads in memory, and the transaction log from which a restarted schedd reads them."""

import itertools
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from ... import codes, journal
from ...classads.ads import Ad, is_expr
from ...classads.evaluation import evaluate, is_true
from ...jobs import checkpoints, queue_log
from ...jobs.joblog import log_event
from ...jobs.queue_log import Changes, submitter_of
from ...jobs.universes import runs_on_submit_host
from ...messages.queue import Selection
from ...world.process import Fatal, Process
from ..core import states

PRIVATE = "ClaimId"
_SPARE_RECORDS = 1000
_JOBS_A_RECORD = 1000


def public(ad: Ad) -> Ad:
    if PRIVATE in ad:
        ad = ad.copy()
        del ad[PRIVATE]
    return ad


def selects(selection: Selection, ad: Ad, now: int) -> bool:
    """Whether the selection includes a job, or a factory, whose cluster ad has no ProcId."""
    named = (
        not (selection.ids or selection.owners)
        or str(ad["ClusterId"]) in selection.ids
        or ad["Owner"] in selection.owners
        or ad["User"] in selection.owners
        or ("ProcId" in ad and queue_log.job_id(ad) in selection.ids)
    )
    return named and is_true(evaluate(selection.constraint, ad, now=now))


class JobQueue:
    def __init__(self, schedd: Process, changed: Callable[[str], None]) -> None:
        """`changed` is called with a job's id after the job is added, changed or destroyed."""
        self._schedd, self.changed = schedd, changed
        self._host = host = schedd.host
        self._log, self.history = host.records(queue_log.QUEUE_LOG), host.records(queue_log.HISTORY)
        self.next_cluster, self.jobs = queue_log.replay(self._log.read())
        # The number of jobs in each status, by user and submitter. A job that runs on the submit host has
        # the number of its universe in place of a submitter, since the negotiator never hears of it.
        self.counts: defaultdict[tuple[str, str | int], Counter[int]] = defaultdict(Counter)
        self.left_since_count: Counter[str] = Counter()  # by user, since the schedd last advertised itself
        self._present: Counter[str] = Counter()  # by user
        for ad in self.jobs.values():
            self._count(ad, 1)

    def name(self, job: str) -> str:
        """Return the job's name in the journal. It is interned, as every event of the job holds it."""
        return sys.intern(journal.JobName.text(self._host.name, job))

    def log(self, job: str, code: int, /, **data: Any) -> None:
        """Write an event to the job's user log."""
        log_event(self._host, self.name(job), self.jobs[job], code, data)

    def _count(self, ad: Ad, step: int) -> None:
        charged = ad["JobUniverse"] if runs_on_submit_host(ad) else submitter_of(ad)
        self.counts[ad["User"], charged][ad["JobStatus"]] += step
        self._present[ad["User"]] += step

    def counted_for(self, user: str) -> int:
        """Return what counts against MAX_JOBS_PER_OWNER. A job that has left counts until the next advert."""
        return self._present[user] + self.left_since_count[user]

    def totals(self) -> dict[str, dict[int, int]]:
        totals: defaultdict[str, Counter[int]] = defaultdict(Counter)
        for (user, _), counts in self.counts.items():
            totals[user] += counts
        return {user: dict(counts) for user, counts in totals.items() if counts}

    def select(self, selection: Selection) -> Iterator[str]:
        now = self._host.time()
        exact = selection.ids and not selection.owners and all("." in job for job in selection.ids)
        for job in dict.fromkeys(selection.ids) if exact else self.jobs:
            if job in self.jobs and selects(selection, self.jobs[job], now):
                yield job

    def write(self, changes: Changes, sync: bool) -> None:
        """Append one transaction to the queue log, compacting the log first if it has grown long."""
        try:
            if len(self._log) > _SPARE_RECORDS + 4 * len(self.jobs):
                self._log.rewrite(self._snapshot())
            self._log.append((self.next_cluster, changes), sync)
        except OSError as error:
            raise Fatal(f"write to {error.filename} failed, errno = {error.errno}") from error

    def _snapshot(self) -> Iterator[tuple[int, dict[str, Ad]]]:
        """Yield the queue as records, in pieces, since one record of a long queue would double its memory."""
        jobs = iter(self.jobs.items())
        for _ in range(len(self.jobs) // _JOBS_A_RECORD + 1):
            yield self.next_cluster, dict(itertools.islice(jobs, _JOBS_A_RECORD))

    def add(self, new: dict[str, Ad]) -> None:
        self.write({**new}, True)
        for job, ad in new.items():
            self.jobs[job] = ad
            self._count(ad, 1)
            self._host.journal.add(journal.JobQueued(self._host.kernel.now, self.name(job), ad.copy()))
            self.changed(job)

    def commit(self, changes: dict[str, Ad], sync: bool = True, action: int = 0) -> None:
        """Change jobs in one transaction. A value of None deletes the attribute."""
        self.write({**changes}, sync)
        for job, change in changes.items():
            ad = self.jobs[job]
            old = ad["JobStatus"]
            recount = (
                "JobStatus" in change or "AccountingGroup" in change or is_expr(ad.get("AccountingGroup"))
            )
            if recount:
                self._count(ad, -1)
            queue_log.apply(ad, change)
            if recount:
                self._count(ad, 1)
            if (new := ad["JobStatus"]) != old:
                name = self.name(job)
                states.check_move(states.JOB_MOVES, name, old, new)
                hold = None
                if new == codes.HELD:
                    hold = (ad["HoldReasonCode"], ad.get("HoldReasonSubCode", 0), ad["HoldReason"])
                self._host.journal.add(
                    journal.JobStatusChanged(self._host.kernel.now, name, old, new, hold, action)
                )
            self.changed(job)

    def destroy(self, job: str) -> None:
        """Move a job to the history. As in HTCondor, a history that cannot be written stops nothing."""
        ad = public(self.jobs[job])
        try:
            self.history.append(ad)
        except OSError as error:
            text = f"ERROR: failed to write job class ad to history file {error.filename}: {error.strerror}"
            self._host.journal.add(
                journal.Note(self._host.kernel.now, self._host.name, "schedd", text, self.name(job))
            )
        self.write({job: None}, True)
        checkpoints.discard(self._host, ad)
        self._count(self.jobs.pop(job), -1)
        self.left_since_count[ad["User"]] += 1
        self._host.journal.add(journal.JobLeft(self._host.kernel.now, self.name(job), ad))
        self.changed(job)
