"""The observer follows the journal, and keeps what the properties and the drain both need to know of a run.

What it keeps does not depend on which properties are judged, so choosing properties never changes a run.
"""

import math
import posixpath
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from ...emulator import codes, journal
from ...emulator.classads.ads import Ad
from ...emulator.classads.evaluation import attribute, number
from ...emulator.daemons.core.daemon import DAEMON_NO_RESTART
from ...emulator.daemons.core.events import RestartScheduled
from ...emulator.daemons.core.kinds import LASTING
from ...emulator.journal import JobName
from ...emulator.journal.subscriptions import only
from ...emulator.pool import Pool
from ...emulator.storage.shelf import ShelvedAds
from ...emulator.world.files import ROOT, Content, ModelFiles
from ...emulator.world.host import Host
from ...emulator.world.programs import NULL
from ...faults import FaultHealed, Injector
from ..scenarios.scenario import Scenario, Violation
from .headroom import Headroom
from .loops import Loops
from .meter import Meter
from .orders import Orders
from .placements import Placements
from .troubles import Troubles

DAY_S = 86400
T = TypeVar("T")


def short_name(job: str, pool: Pool) -> str:
    """Return a job's name as users write it: its id, after its schedd's host unless that is the first."""
    return job.removeprefix(f"{pool.submit_hosts[0].name}#")


def some_jobs(jobs: list[str], pool: Pool) -> str:
    """Name the jobs in a message, as in "job 1.0" or "jobs 1.0, 1.1, 1.2 and 40 more"."""
    names = ", ".join(short_name(job, pool) for job in jobs[:3])
    return f"job{'s' * (len(jobs) > 1)} {names}" + (f" and {len(jobs) - 3:,} more" if jobs[3:] else "")


def schedd_of(job: str, pool: Pool) -> Host:
    return pool.hosts[JobName.parse(job).host]


def host_of(slot: str, pool: Pool) -> Host:
    return pool.host(slot.rpartition("@")[2])


def stream_path(ad: Ad, stream: str) -> str | None:
    """Return the path of the job's Out or Err on the submit host, or None if it has none."""
    name = ad.get(stream, NULL)
    return None if name == NULL else posixpath.join(ad["Iwd"], name)


def peek(host: Host, path: str) -> Content | None:
    """Return a host's file, or None if there is none. Faults do not hinder this read."""
    if isinstance(host.files, ModelFiles):
        return host.files.peek(path)
    try:
        return host.files.read(path, ROOT)
    except OSError:
        return None


class Wait(NamedTuple):
    """Why a job is still in the queue. If the pool has not `stated` a reason, the job is stranded."""

    reason: str
    stated: bool = True
    hosts: tuple[str, ...] = ()
    advice: str = ""
    known: str = ""
    hopeless: bool = False  # the job is idle, and no machine of the pool will take it as it is


class Observer:
    def __init__(self, pool: Pool, scenario: Scenario, faults: Injector) -> None:
        self.pool, self.scenario, self.faults = pool, scenario, faults
        self.found: list[Violation] = []
        self.unlisted: dict[str, list[str]] = {}  # by property: the jobs of violations past the most kept
        self.exemptions: Counter[str] = Counter()  # the lapses that a trouble explained, by property
        self.troubles, self.placements = Troubles(pool), Placements(pool)
        self.orders = Orders(pool, self.placements)
        self.meter = Meter(pool)
        Headroom(pool)
        self.waits: dict[str, Wait] = {}  # filled in when the drain ends
        self.ads = ShelvedAds()  # every job, as it was when it was queued or when it left
        self._last_kept: dict[str, Ad] = {}  # the newest of them, for which checkers are about to ask
        self.longest_lease_s = 0.0  # of any of those ads
        self.down: dict[tuple[str, str], int] = {}  # exit statuses of the masters and their daemons, by host
        self.daemons_changed_at: dict[str, float] = {}  # by host
        self.loops = Loops(pool, scenario.bounds)  # since the last fault
        self.progress_at = 0.0  # when a job that is not looping last got anywhere
        self.matches: dict[str, tuple[int, float]] = {}  # by job: count and last time, since it moved
        self.hopeless: dict[str, tuple[float, Wait]] = {}  # idle jobs that the drain saw no machine for
        self.swept: dict[str, Wait] = {}  # those of them that a policy held or removed over a day later
        self.clock_jump_s = 0.0  # the furthest that a host's clock has been set back or ahead
        self._counted_since = -math.inf
        self._shared: dict[object, Any] = {}
        subscribe = pool.journal.subscribe
        subscribe(journal.JobQueued, self._keep_ad)
        subscribe(journal.JobLeft, self._on_left)
        subscribe(journal.JobStatusChanged, self._on_status)
        subscribe(journal.PolicyFired, self._on_policy)
        subscribe(journal.Matched, self._on_match)
        subscribe(journal.ProgramStarted, self._on_start)
        subscribe(journal.ProgramExited, self._on_exit)
        subscribe(FaultHealed, self._on_healing)
        subscribe(journal.DaemonStarted, self._on_daemon)
        subscribe(journal.DaemonExited, self._on_daemon)
        subscribe(RestartScheduled, self._on_restart)

    @property
    def looping(self) -> dict[str, float]:
        """The jobs that are retried so often that the drain no longer waits, and when each last moved."""
        return self.loops.abandoned

    def shared(self, tracker: Callable[["Observer"], T]) -> T:
        """Return this run's one tracker of a kind that only some properties need."""
        if tracker not in self._shared:
            self._shared[tracker] = tracker(self)
        found: T = self._shared[tracker]
        return found

    def ad(self, job: str) -> Ad:
        """Return the job's ad as it is now, or as it was last seen if its schedd is down or it has left."""
        return self.queued(job) or self._last_kept.get(job) or self.ads[job]

    def queued(self, job: str) -> Ad | None:
        """Return the job's ad as condor_q would show it now, or None if it would not."""
        host, id_ = JobName.parse(job)
        jobs = self.pool.queue(self.pool.hosts[host])
        return None if jobs is None else jobs.get(id_)

    def name(self, job: str) -> str:
        """Return a job's name as a message should give it."""
        return short_name(job, self.pool)

    def _keep_ad(self, event: journal.JobQueued | journal.JobLeft) -> None:
        self.ads.put(event.job, event.ad)
        self._last_kept = {event.job: event.ad}
        self.longest_lease_s = max(self.longest_lease_s, number(attribute(event.ad, "JobLeaseDuration")))
        self.progress_at = event.at

    def _on_left(self, event: journal.JobLeft) -> None:
        self._keep_ad(event)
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
        self.loops.program_started(event)

    def _on_exit(self, event: journal.ProgramExited) -> None:
        if event.job not in self.looping:
            self.progress_at = event.at

    def _on_healing(self, event: FaultHealed) -> None:
        true_time = int(self.scenario.epoch + event.at)
        skews = (abs(host.time() - true_time) for host in self.pool.hosts.values())
        self.clock_jump_s = max(self.clock_jump_s, *skews)

    def _on_restart(self, event: RestartScheduled) -> None:
        """In `down`, 0 means that a daemon is off. One that exited cleanly and will be back is not."""
        key = event.host, event.daemon
        self.down[key] = self.down.get(key) or 1

    @only(daemon=LASTING)
    def _on_daemon(self, event: journal.DaemonStarted | journal.DaemonExited) -> None:
        self.daemons_changed_at[event.host] = event.at
        if isinstance(event, journal.DaemonExited):
            self.down[event.host, event.daemon] = 0 if event.status == DAEMON_NO_RESTART else event.status
        else:
            self.down.pop((event.host, event.daemon), None)
