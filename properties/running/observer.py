"""What the properties and the drain share: what has been found, and what anybody watching the pool knows.

None of it depends on which properties are judged, so that choice never changes a run.
"""

import math
import posixpath
from typing import NamedTuple

import attrs

from ...emulator import codes, journal
from ...emulator.classads.ads import Ad
from ...emulator.pool import Pool
from ...emulator.world.files import ROOT, Content, ModelFiles
from ...emulator.world.host import Host
from ...emulator.world.programs import NULL
from ...faults import FaultHealed, Injector
from ..scenarios.scenario import Scenario, Violation
from .loops import Loops

DAY_S = 86400
_PER_JOB_DAEMONS = ("shadow", "starter")


def short_name(job: str, pool: Pool) -> str:
    """A job as users name it: with its schedd's host only if that is not the first."""
    return job.removeprefix(f"{pool.submit_hosts[0].name}#")


def some_jobs(jobs: list[str], pool: Pool) -> str:
    """ "job 1.0", or "jobs 1.0, 1.1, 1.2 and 40 more"."""
    names = ", ".join(short_name(job, pool) for job in jobs[:3])
    return f"job{'s' * (len(jobs) > 1)} {names}" + (f" and {len(jobs) - 3:,} more" if jobs[3:] else "")


def schedd_of(job: str, pool: Pool) -> Host:
    return pool.hosts[job.partition("#")[0]]


def host_of(slot: str, pool: Pool) -> Host:
    return pool.host(slot.rpartition("@")[2])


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


class Wait(NamedTuple):
    """Why a job is still in the queue. Unless the pool has `stated` it, the job should not be."""

    reason: str
    stated: bool = True
    hosts: tuple[str, ...] = ()
    advice: str = ""
    known: str = ""
    hopeless: bool = False  # the job is idle, and no machine of the pool will take it as it is


@attrs.define
class Run:
    """A program that has started and not ended."""

    due: float  # when it ends if nothing stops it
    suspended_at: float | None = None


class Observer:
    def __init__(self, pool: Pool, scenario: Scenario, faults: Injector) -> None:
        self.pool, self.scenario, self.faults = pool, scenario, faults
        self.found: list[Violation] = []
        self.waits: dict[str, Wait] = {}  # filled in when the drain ends
        self.ads: dict[str, Ad] = {}  # every job, as it was when it was queued or when it left
        self.runs: dict[tuple[str, str], Run] = {}  # by job and host: a cut can leave a job running twice
        self.down: dict[tuple[str, str], int] = {}  # exit statuses of the masters and their daemons, by host
        self.daemons_changed_at: dict[str, float] = {}  # by host
        self.loops = Loops(pool, scenario.bounds)  # since the last fault
        self.progress_at = 0.0  # when a job that is not looping last got anywhere
        self.matches: dict[str, tuple[int, float]] = {}  # since each job last moved: how many, and the last
        self.hopeless: dict[str, tuple[float, Wait]] = {}  # idle jobs that the drain saw no machine for
        self.swept: dict[str, Wait] = {}  # those of them that a policy held or removed over a day later
        self.clock_jump_s = 0.0  # the furthest that a host's clock has been set back or ahead
        self._counted_since = -math.inf
        subscribe = pool.journal.subscribe
        subscribe(journal.JobQueued, self._on_queued)
        subscribe(journal.JobLeft, self._on_left)
        subscribe(journal.JobStatusChanged, self._on_status)
        subscribe(journal.PolicyFired, self._on_policy)
        subscribe(journal.Matched, self._on_match)
        subscribe(journal.ProgramStarted, self._on_start)
        subscribe(journal.ProgramExited, self._on_exit)
        subscribe(journal.SlotChanged, self._on_slot)
        subscribe(FaultHealed, self._on_healing)
        subscribe(journal.DaemonStarted, self._on_daemon)
        subscribe(journal.DaemonExited, self._on_daemon)

    @property
    def looping(self) -> dict[str, float]:
        """The jobs that go round and are no longer waited for, and when each last moved."""
        return self.loops.abandoned

    def ad(self, job: str) -> Ad:
        """The job as it is now, or as it was last seen."""
        host, _, number = job.partition("#")
        return (self.pool.queue(self.pool.hosts[host]) or {}).get(number) or self.ads[job]

    def _on_queued(self, event: journal.JobQueued) -> None:
        self.ads[event.job], self.progress_at = event.ad, event.at

    def _on_left(self, event: journal.JobLeft) -> None:
        self.ads[event.job], self.progress_at = event.ad, event.at
        self.loops.forget(event.job)

    def _on_status(self, event: journal.JobStatusChanged) -> None:
        job = event.job
        if self._counted_since != self.faults.disturbed_at:
            self._counted_since = self.faults.disturbed_at
            self.loops = Loops(self.pool, self.scenario.bounds)
        if self.faults.calm:
            self.loops.moved(event, schedd_of(job, self.pool), self.ad(job))
        if job not in self.looping:
            self.progress_at = event.at
        self.matches.pop(job, None)
        since, wait = self.hopeless.pop(job, (math.inf, None))
        if event.new == codes.RUNNING:
            self.swept.pop(job, None)
        elif wait is not None and not event.action and event.at > since + DAY_S:
            self.swept[job] = wait

    def _on_policy(self, event: journal.PolicyFired) -> None:
        self.loops.policy_fired(event)

    def _on_match(self, event: journal.Matched) -> None:
        self.matches[event.job] = self.matches.get(event.job, (0, 0))[0] + 1, event.at

    def _on_start(self, event: journal.ProgramStarted) -> None:
        self.runs[event.job, event.host] = Run(
            event.at + (math.inf if event.seconds is None else event.seconds)
        )

    def _on_exit(self, event: journal.ProgramExited) -> None:
        self.runs.pop((event.job, event.host), None)
        if event.job not in self.looping:
            self.progress_at = event.at

    def _on_slot(self, event: journal.SlotChanged) -> None:
        if event.job and (run := self.runs.get((event.job, event.host))):
            if run.suspended_at is not None:
                run.due += event.at - run.suspended_at
            run.suspended_at = event.at if event.state == "Claimed/Suspended" else None

    def _on_healing(self, event: FaultHealed) -> None:
        true_time = int(self.scenario.epoch + event.at)
        skews = (abs(host.time() - true_time) for host in self.pool.hosts.values())
        self.clock_jump_s = max(self.clock_jump_s, *skews)

    def _on_daemon(self, event: journal.DaemonStarted | journal.DaemonExited) -> None:
        if event.daemon not in _PER_JOB_DAEMONS:
            self.daemons_changed_at[event.host] = event.at
            if isinstance(event, journal.DaemonExited):
                self.down[event.host, event.daemon] = event.status
            else:
                self.down.pop((event.host, event.daemon), None)
