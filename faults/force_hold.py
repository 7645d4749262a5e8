"""A hold of the tester's choosing, for clients that must cope with a given code."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Annotated, Any

import msgspec

from ..emulator import codes, journal
from ..emulator.messages.claims import Reason
from ..emulator.pool import Pool
from ..emulator.spec import PoolSpec
from ..emulator.world.host import Host
from . import draws
from .aim import Seconds
from .base import Fault

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

_ACTIVE = (codes.RUNNING, codes.SUSPENDED)
_RETRY_S = 5  # of a release, while the job is still stopping or the schedd is down


def check_job(job: str, schedd_host: str | None, scenario: PoolSpec) -> None:
    if not re.fullmatch(r"[1-9][0-9]*(\.(0|[1-9][0-9]*))?", job):
        raise ValueError(f'`job` is an id such as "1.0", or a cluster such as "1", not {job!r}')
    if any(host.name == schedd_host and "submit" not in host.roles for host in scenario.hosts):
        raise ValueError(f"{schedd_host} runs no schedd")


class ForceHold(Fault, name="force-hold", harms=[]):
    """A job, or each job of a cluster, is held once with a chosen code: now, or as soon as it is queued."""

    job: str  # "1.0", or "1" for the cluster
    code: Annotated[int, msgspec.Meta(ge=1, le=999)] = int(codes.Hold.JobPolicy)
    subcode: Annotated[int, msgspec.Meta(gt=codes.TRY_AGAIN_SUBCODE, lt=2**31)] = 0
    reason: Annotated[str, msgspec.Meta(min_length=1)] = "Held by the fault force-hold"
    running: bool = False  # wait until the job runs
    host: str | None = None  # the schedd's host; by default the first submit host
    release_after: Seconds | None = None  # by default the job stays held

    @classmethod
    def strategy(cls, scenario: PoolSpec) -> SearchStrategy[dict[str, Any]]:
        return draws.fields(job=["1.0", "1", "1.1", "2.0"], code=[None, 1, 13, 34], running=[None, True])

    def validate(self, scenario: PoolSpec) -> None:
        check_job(self.job, self.host, scenario)

    def inject(self, pool: Pool) -> None:
        _Watch(self, pool.submit_hosts[0] if self.host is None else pool.host(self.host))


class _Watch:
    """Tries the hold when the job is queued, starts or is released, and when its schedd comes back."""

    def __init__(self, fault: ForceHold, host: Host) -> None:
        self._fault, self._host = fault, host
        self._reason = Reason(fault.reason, fault.code, fault.subcode)
        self._held: set[str] = set()
        host.journal.subscribe(journal.JobQueued, self._on_job)
        host.journal.subscribe(journal.JobEvent, self._on_job)
        host.journal.subscribe(journal.QueueRecovered, self._on_recovery)
        self._try_soon(None)

    def _wants(self, job: str) -> bool:
        return self._fault.job in (job, job.partition(".")[0]) and job not in self._held

    def _on_job(self, event: journal.JobQueued | journal.JobEvent) -> None:
        host, job = journal.JobName.parse(event.job)
        fits = (
            event.code in (codes.EXECUTE, codes.JOB_RELEASED) if isinstance(event, journal.JobEvent) else True
        )
        if fits and host == self._host.name and self._wants(job):
            self._try_soon(job)

    def _on_recovery(self, event: journal.QueueRecovered) -> None:
        if event.host == self._host.name:
            self._try_soon(None)

    def _try_soon(self, job: str | None) -> None:
        for schedd in self._host.find("schedd"):
            self._host.kernel.call_at(self._host.kernel.now, 0, schedd.post, self._try, schedd, job)

    def _try(self, schedd: Any, only: str | None) -> None:
        """Hold the jobs that fit. The schedd's own task runs this, between two of its commands."""
        jobs = schedd.queue.jobs
        fitting = _ACTIVE if self._fault.running else (codes.IDLE, *_ACTIVE)
        for job in list(jobs) if only is None else [only]:
            if self._wants(job) and job in jobs and jobs[job]["JobStatus"] in fitting:
                self._held.add(job)
                self._fault.took_effect(f"job {job} was held with code {self._reason.code}")
                schedd.hold(job, self._reason)
                if self._fault.release_after is not None:
                    self._release_in(self._fault.release_after, job)

    def _release_in(self, seconds: float, job: str) -> None:
        def release(schedd: Any) -> None:
            if schedd.queue.jobs.get(job, {}).get("JobStatus") != codes.HELD:
                return
            if job in schedd.lifecycle.executions:
                self._release_in(_RETRY_S, job)
            else:
                schedd.lifecycle.release(job, "Released by the fault force-hold")

        def due() -> None:
            if schedds := self._host.find("schedd"):
                schedds[0].post(release, schedds[0])
            else:
                self._release_in(_RETRY_S, job)

        self._host.kernel.call_at(self._host.kernel.now + seconds, 0, due)
