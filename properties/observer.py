"""What the properties of one run share: what they have found, and what anybody watching the pool knows."""

import posixpath

from ..emulator import journal
from ..emulator.ads import Ad
from ..emulator.files import ROOT, Content, ModelFiles
from ..emulator.host import Host
from ..emulator.pool import Pool
from ..emulator.programs import NULL
from ..faults import Injector
from .scenario import Scenario, Violation


def short_name(job: str, pool: Pool) -> str:
    """A job as users name it: with its schedd's host only if that is not the first."""
    return job.removeprefix(f"{pool.submit_hosts[0].name}#")


def schedd_of(job: str, pool: Pool) -> Host:
    return pool.hosts[job.partition("#")[0]]


def stream_path(ad: Ad, attribute: str) -> str | None:
    """Where the submitter looks for the job's Out or Err."""
    name = ad.get(attribute, NULL)
    return None if name == NULL else posixpath.join(ad["Iwd"], name)


def peek(host: Host, path: str) -> Content | None:
    """A file, whatever fault is in force."""
    if isinstance(host.files, ModelFiles):
        return host.files.peek(path)
    try:
        return host.files.read(path, ROOT)
    except OSError:
        return None


def queue_of(host: Host) -> dict[str, Ad]:
    """The schedd's jobs, or those that it will find when it is back."""
    live = host.pool.queue(host)
    return host.pool.stored_queue(host) if live is None else live


class Observer:
    def __init__(self, pool: Pool, scenario: Scenario, faults: Injector) -> None:
        self.pool, self.scenario, self.faults = pool, scenario, faults
        self.found: list[Violation] = []
        self.waiting: dict[str, str] = {}
        self.ads: dict[str, Ad] = {}  # every job, as it was when it was queued or when it left
        pool.journal.subscribe(journal.JobQueued, self._on_job)
        pool.journal.subscribe(journal.JobLeft, self._on_job)

    def _on_job(self, event: journal.JobQueued | journal.JobLeft) -> None:
        self.ads[event.job] = event.ad
