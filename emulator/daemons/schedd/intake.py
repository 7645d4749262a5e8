"""Putting new jobs into the queue, whether a client submits them or a factory materializes them."""

import sys

from ... import codes, journal
from ...classads.ads import Ad
from ...codes import HELD, IDLE, Hold
from ...jobs.queue_log import job_id
from ...world.host import Host
from ...world.process import Process
from . import changes
from .admission import Admitted, Refused
from .queue import JobQueue
from .spooling import awaits_input, move_to_spool

Groups = list[tuple[Ad, list[Ad]]]  # as in CommitJobs


def new_ad(host: Host, user: str, cluster: int, proc: int, written: Ad) -> Ad:
    """Add to the ad that the client wrote what the schedd sets, and return it."""
    ad = changes.rounded(written)
    ad.update(ClusterId=cluster, Owner=user, User=sys.intern(f"{user}@{host.uid_domain}"), ProcId=proc)
    ad["GlobalJobId"] = f"{host.fqdn}#{cluster}.{proc}#{host.time()}"
    if ad.get("JobStatus") != HELD:
        ad["JobStatus"] = IDLE
    return ad


def warning_text(warnings: list[str]) -> str:
    """Return the warnings of the submit requirements as HTCondor prints them, the last first."""
    return "|".join(f"QMGMT:0:{text}" for text in reversed(dict.fromkeys(warnings)))


class Intake:
    def __init__(self, schedd: Process, queue: JobQueue) -> None:
        self._schedd, self._queue = schedd, queue

    def enqueue(self, admitted: list[Admitted]) -> None:
        """Queue the jobs in one transaction, and log their submit events."""
        host = self._schedd.host
        for ad, _, records in admitted:
            if awaits_input(ad):
                move_to_spool(host, ad)
            elif ad["JobStatus"] == HELD:
                ad |= changes.counted({}, "Holds", Hold.SubmittedOnHold)
            for record in records:
                host.journal.add(record)
        self._queue.add({job_id(ad): ad for ad, _, _ in admitted})
        for ad, warnings, _ in admitted:
            warned = {"warning": warning_text(warnings)} if warnings else {}
            self._queue.log(job_id(ad), codes.SUBMIT, address=host.sinful, **warned)

    def record_refusal(self, cluster: int, user: str, refusal: Refused) -> None:
        host, origin = self._schedd.host, self._schedd.config.origin(refusal.knob)
        event = journal.SubmitRefused(
            host.kernel.now, host.name, cluster, user, refusal.knob, origin, str(refusal)
        )
        host.journal.add(event)
